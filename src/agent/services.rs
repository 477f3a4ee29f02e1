//! The state that all agents in one workspace share.

use crate::approval::Policy;
use crate::config::{Config, Profile};
use crate::context::skills::Skill;
use crate::event::EventSink;
use crate::mcp::McpServers;
use crate::mcp::config::ServerConfigs;
use crate::model::{ModelClient, ModelInfo, Usage};
use crate::process::ProcessManager;
use crate::process::jobs::Jobs;
use crate::sandbox::{self, ExtraPaths, Sandbox};
use crate::undo::Undo;
use crate::workspace::{Workspace, resolve_symlinks};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::SystemTime;
use tokio::sync::OnceCell;

/// The sum of all requests except prefills.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageTotals {
    pub request_count: usize,
    pub usage: Usage,
}

pub struct Services {
    pub workspace: Workspace,
    pub config: Config,
    pub model_client: ModelClient,
    pub mcp: McpServers,
    pub policy: Policy,
    pub jobs: Jobs,

    pub extra_paths: ExtraPaths,
    pub(super) start_time: SystemTime,
    pub(super) undo: Undo,
    pub(super) skills: Vec<Skill>,
    /// Started at its first use. The error is the cause why no sandbox works.
    sandbox: OnceCell<Result<Sandbox, String>>,
    usage_totals: Cell<UsageTotals>,
    reported_warnings: RefCell<HashSet<String>>,
    synthetic_call_count: Cell<usize>,
}

impl Services {
    /// Starts the `mcp_servers` in the background.
    pub fn new(
        workspace: Workspace,
        config: Config,
        skills: Vec<Skill>,
        mcp_servers: ServerConfigs,
    ) -> anyhow::Result<Self> {
        // A skill's file and its directory may each be a symlink.
        let skill_paths = skills
            .iter()
            .flat_map(|skill| skill.path.ancestors().take(2));
        let resolve_paths = |paths: &[String]| {
            paths
                .iter()
                .map(|path| workspace.resolve_path(path))
                .collect()
        };
        let mut extra_paths = ExtraPaths {
            readable: resolve_paths(&config.sandbox_read),
            writable: resolve_paths(&config.sandbox_write),
        };
        for path in skill_paths {
            extra_paths
                .readable
                .extend([path.to_owned(), resolve_symlinks(path)]);
        }
        let processes = ProcessManager::new(&workspace);
        Ok(Self {
            model_client: ModelClient::new(&config)?,
            mcp: McpServers::start(mcp_servers, &processes),
            policy: Policy::new(&config, &workspace, extra_paths.readable.clone())?,
            jobs: Jobs::default(),
            extra_paths,
            start_time: SystemTime::now(),
            undo: Undo::new(&workspace),
            sandbox: OnceCell::new(),
            usage_totals: Cell::default(),
            reported_warnings: RefCell::default(),
            synthetic_call_count: Cell::new(0),
            workspace,
            config,
            skills,
        })
    }

    pub(super) fn get_profile(&self, model: &ModelInfo) -> Profile {
        self.config
            .profile
            .unwrap_or(Profile::from_parameter_count(model.parameter_count))
    }

    pub fn usage_totals(&self) -> UsageTotals {
        self.usage_totals.get()
    }

    pub(super) fn record_request(&self, usage: Usage) {
        let mut totals = self.usage_totals.get();
        totals.request_count += 1;
        totals.usage += usage;
        self.usage_totals.set(totals);
    }

    /// Returns a new id for a call that does not come from the model.
    pub(super) fn create_call_id(&self) -> String {
        self.synthetic_call_count.update(|count| count + 1);
        format!("loom{:05}", self.synthetic_call_count.get())
    }

    pub(super) fn warn_once(&self, warning: String, events: &dyn EventSink) {
        let is_new = self.reported_warnings.borrow_mut().insert(warning.clone());
        if is_new {
            events.notify(warning);
        }
    }

    /// Starts the sandbox unless that has been tried. The error is the cause of the failure.
    pub async fn start_sandbox(&self) -> Result<&Sandbox, &String> {
        let start = async || {
            let result = Sandbox::start(
                &self.workspace,
                &self.extra_paths,
                self.policy.hosts.clone(),
            )
            .await;
            result.map_err(|error| format!("{error:#}"))
        };
        self.sandbox.get_or_init(start).await.as_ref()
    }

    /// Like `start_sandbox`. In `auto` mode a failure is reported once.
    pub(super) async fn initialize_sandbox(&self, events: &dyn EventSink) -> Option<&Sandbox> {
        let result = self.start_sandbox().await;
        if let Err(cause) = result
            && self.policy.is_auto()
        {
            let hint = sandbox::INSTALLATION_HINT;
            self.warn_once(
                format!("no working sandbox ({cause}), so commands ask. To get one, {hint}"),
                events,
            );
        }
        result.ok()
    }
}
