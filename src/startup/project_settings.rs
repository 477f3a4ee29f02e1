//! A project's own configuration, MCP servers and skills, which load only if the user trusts them.

use crate::config::{Config, trust};
use crate::context::skills::SkillSet;
use crate::event::{Cancelled, Decision, Detail, EventSink, TurnContext};
use crate::mcp::config::{ServerConfigs, load_servers};
use crate::text;
use crate::workspace::Workspace;
use serde_json::json;

#[derive(Default)]
pub struct ProjectSettings {
    pub config: Option<Config>,
    pub mcp_servers: ServerConfigs,
    pub skill_set: SkillSet,
}

impl ProjectSettings {
    /// Returns empty settings unless the user trusts them, now or earlier, or gave `--trust`.
    pub async fn load_if_trusted(
        workspace: &Workspace,
        has_trust_flag: bool,
        context: &TurnContext<'_>,
    ) -> Result<Self, Cancelled> {
        if !workspace.is_project() {
            return Ok(Self::default());
        }
        let mut warnings = Vec::new();
        let settings = Self::load(workspace, &mut warnings);
        context.notify_all(warnings);
        let description = settings.describe();
        if description.is_empty()
            || has_trust_flag
            || settings
                .request_trust(description, workspace, context)
                .await?
        {
            return Ok(settings);
        }
        context.notify(
            "this project's own settings, servers and skills are skipped: --trust loads them"
                .into(),
        );
        Ok(Self::default())
    }

    fn load(workspace: &Workspace, warnings: &mut Vec<String>) -> Self {
        let loom_directory = workspace.root.join(".loom");
        let mut mcp_servers = load_servers(&workspace.root, ".mcp.json", warnings);
        if loom_directory == workspace.loom_home {
            return Self {
                mcp_servers,
                ..Self::default()
            };
        }
        mcp_servers.extend(load_servers(&loom_directory, "mcp.json", warnings));
        let config =
            Config::load_project_config(&workspace.root, warnings).unwrap_or_else(|error| {
                warnings.push(format!("skipped {error:#}"));
                None
            });
        Self {
            config,
            mcp_servers,
            skill_set: SkillSet::load_project_skills(workspace, warnings),
        }
    }

    fn check_command(&self) -> Option<&str> {
        self.config.as_ref()?.check.as_deref()
    }

    fn describe(&self) -> String {
        let mut lines = Vec::new();
        if self.config.is_some() {
            lines.push("settings in .loom/config.toml".to_owned());
        }
        if let Some(command) = self.check_command() {
            lines.push(format!("a check that runs after changes: {command}"));
        }
        for (name, server) in &self.mcp_servers {
            lines.push(format!("MCP server {name}, which starts now: {server}"));
        }
        for (label, entries) in [
            ("skills", &self.skill_set.skills),
            ("templates", &self.skill_set.templates),
        ] {
            if !entries.is_empty() {
                let names: Vec<_> = entries.iter().map(|entry| &entry.name).collect();
                lines.push(format!("{label}: {}", text::format_list(&names, 20)));
            }
        }
        lines.join("\n")
    }

    /// Returns the stored decision, or else asks the user and stores theirs.
    async fn request_trust(
        &self,
        description: String,
        workspace: &Workspace,
        context: &TurnContext<'_>,
    ) -> Result<bool, Cancelled> {
        // The digest of this text is stored, so its form must not change.
        let executable_settings =
            json!({"check": self.check_command(), "servers": self.mcp_servers}).to_string();
        match trust::load_decision(workspace, &executable_settings) {
            Ok(Some(is_trusted)) => return Ok(is_trusted),
            Ok(None) => {}
            Err(error) => context.notify(format!("{error:#}")),
        }
        let question = "This project brings the above. Trust it and load them?";
        let decision = context.confirm(question, Detail::Text(description)).await?;
        let is_trusted = decision == Decision::Allow;
        if decision != Decision::NonInteractive
            && let Err(error) = trust::save_decision(workspace, &executable_settings, is_trusted)
        {
            context.notify(format!("{error:#}"));
        }
        Ok(is_trusted)
    }
}
