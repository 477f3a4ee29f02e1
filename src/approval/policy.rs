//! What runs without approval: the mode, the allow and deny rules, and the user's grants.

use super::command_rules::CommandMatcher;
use super::grants::{self, Grant, GrantSource};
use super::{CallAttributes, CommandEffect, Denial, Effect, HostPolicy};
use crate::config::{Config, Mode};
use crate::shell::{PathResolver, Requirement};
use crate::workspace::Workspace;
use anyhow::Result;
use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq)]
pub(super) enum PolicyDecision {
    Allow,
    /// With the grants that an "always" decision would add.
    Ask(Vec<Grant>),
    Deny(Denial),
}

#[derive(Debug)]
pub struct Policy {
    mode: Cell<Mode>,
    workspace: Workspace,
    /// Paths outside the project that are readable without approval.
    readable_paths: Vec<PathBuf>,
    grants: RefCell<Vec<(Grant, GrantSource)>>,
    deny_rules: Vec<String>,
    pub hosts: HostPolicy,
}

impl Policy {
    pub fn new(
        config: &Config,
        workspace: &Workspace,
        readable_paths: Vec<PathBuf>,
    ) -> Result<Self> {
        let policy = Self {
            mode: Cell::new(config.mode.unwrap_or_default()),
            workspace: workspace.clone(),
            readable_paths,
            grants: RefCell::default(),
            deny_rules: config.denylist.clone(),
            hosts: HostPolicy::default(),
        };
        for rule in config
            .denylist
            .iter()
            .filter_map(|rule| rule.clone().try_into().ok())
        {
            policy.hosts.add_denied(rule);
        }
        policy.add_grants(
            config
                .allowlist
                .iter()
                .map(|rule| Grant::Prefix(rule.clone())),
            GrantSource::Settings,
        );
        policy.add_grants(
            config.allowed_hosts.iter().cloned().map(Grant::Host),
            GrantSource::Settings,
        );
        policy.add_grants(grants::load_saved_grants(workspace)?, GrantSource::Saved);
        Ok(policy)
    }

    pub fn mode(&self) -> Mode {
        self.mode.get()
    }

    pub fn set_mode(&self, mode: Mode) {
        self.mode.set(mode);
    }

    /// Returns true if `mode` allows something that the current mode does not.
    pub fn is_escalation(&self, mode: Mode) -> bool {
        let get_rank = |mode| match mode {
            Mode::ReadOnly | Mode::Plan => 0,
            Mode::Ask => 1,
            Mode::Auto => 2,
            Mode::Full => 3,
        };
        get_rank(mode) > get_rank(self.mode())
    }

    /// Returns true if `auto` mode is in effect, which needs a project.
    pub fn is_auto(&self) -> bool {
        self.mode() == Mode::Auto && self.workspace.is_project()
    }

    /// Returns false if nothing that could change a file can run, even with approval.
    pub fn allows_changes(&self) -> bool {
        !matches!(self.mode(), Mode::ReadOnly | Mode::Plan)
    }

    /// Returns true if nothing needs approval, not even reading a secret.
    pub fn is_unrestricted(&self) -> bool {
        self.mode() == Mode::Full
    }

    /// Returns true if `command` runs in the sandbox, provided that there is one.
    pub fn uses_sandbox(&self, command: &CommandEffect) -> bool {
        if self.is_auto() {
            return match command.script.find_requirement() {
                Requirement::None | Requirement::GitWrite => true,
                Requirement::GitHost => {
                    let attributes = CallAttributes {
                        is_sandboxed: true,
                        needs_git_write: true,
                        ..CallAttributes::default()
                    };
                    let has_exact_grant =
                        self.has_grant(&Grant::ExactCommand(command.format_line(&self.workspace)));
                    !has_exact_grant && self.get_command_grants(command, &attributes).is_empty()
                }
                Requirement::Host => false,
            };
        }
        command.is_read_only && !self.is_unrestricted() && self.workspace.is_project()
    }

    /// Returns true if `path` is readable without approval.
    pub fn can_read(&self, path: &Path) -> bool {
        let workspace = &self.workspace;
        let is_in_project = workspace.contains(path) && !path.starts_with(&workspace.loom_home);
        let is_listed = self
            .readable_paths
            .iter()
            .any(|readable| path.starts_with(readable));
        self.is_unrestricted()
            || workspace.is_saved_output(path)
            || ((is_in_project || is_listed || workspace.is_in_private_temp(path))
                && !workspace.is_secret(path))
            || self.has_grant(&Grant::Read(path.to_owned()))
    }

    pub fn list_grants(&self) -> Vec<(Grant, GrantSource)> {
        self.grants.borrow().clone()
    }

    pub fn deny_rules(&self) -> &[String] {
        &self.deny_rules
    }

    /// A grant from the settings returns in the next run.
    pub fn revoke_grant(&self, grant: &Grant) -> Result<()> {
        if self
            .grants
            .borrow()
            .contains(&(grant.clone(), GrantSource::Saved))
        {
            grants::update_saved_grants(&self.workspace, |saved| {
                saved.retain(|other| other != grant)
            })?;
        }
        self.grants.borrow_mut().retain(|(other, _)| other != grant);
        self.update_hosts();
        Ok(())
    }

    /// Fails if a deny rule names the tool, or a command in `effect`.
    pub fn check_deny_rules(&self, tool_name: &str, effect: &Effect) -> Result<(), Denial> {
        let is_match = |rule: &&String| match effect {
            _ if *rule == tool_name => true,
            Effect::Command(command) => {
                command.line.trim() == rule.trim() || command.script.has_command(rule)
            }
            Effect::External { tool_name, .. } => *rule == tool_name,
            _ => false,
        };
        match self.deny_rules.iter().find(is_match) {
            Some(rule) => Err(Denial::Rule(rule.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub(super) fn add_grants(&self, grants: impl IntoIterator<Item = Grant>, source: GrantSource) {
        self.grants
            .borrow_mut()
            .extend(grants.into_iter().map(|grant| (grant, source)));
        self.update_hosts();
    }

    pub(super) fn evaluate_effect(
        &self,
        effect: &Effect,
        attributes: &CallAttributes,
    ) -> PolicyDecision {
        let is_change = !effect.is_read_only();
        if is_change && self.mode() == Mode::Plan {
            return PolicyDecision::Deny(Denial::PlanMode);
        }
        if is_change && !self.allows_changes() {
            return PolicyDecision::Deny(Denial::ReadOnlyMode);
        }
        let mut missing_grants = self.get_required_grants(effect, attributes);
        missing_grants.retain(|grant| !self.has_grant(grant));
        if !missing_grants.is_empty() {
            return PolicyDecision::Ask(missing_grants);
        }
        // No grant covers a change that the model may not have intended.
        match effect {
            Effect::Write(write) if write.is_overwrite && attributes.is_inferred => {
                if self.is_unrestricted() {
                    PolicyDecision::Deny(Denial::InferredOverwrite {
                        path: self.workspace.format_path(&write.path),
                    })
                } else {
                    PolicyDecision::Ask(Vec::new())
                }
            }
            _ if is_change && attributes.may_be_example && !self.is_unrestricted() => {
                PolicyDecision::Ask(Vec::new())
            }
            _ => PolicyDecision::Allow,
        }
    }

    fn has_grant(&self, grant: &Grant) -> bool {
        self.grants.borrow().iter().any(|(other, _)| other == grant)
    }

    fn update_hosts(&self) {
        let rules = self
            .list_grants()
            .into_iter()
            .filter_map(|(grant, _)| match grant {
                Grant::Host(rule) => Some(rule),
                _ => None,
            });
        self.hosts.set_allowed(rules.collect());
    }

    fn get_required_grants(&self, effect: &Effect, attributes: &CallAttributes) -> Vec<Grant> {
        if self.is_unrestricted() {
            return Vec::new();
        }
        match effect {
            Effect::None => Vec::new(),
            Effect::Read(path) if self.can_read(path) => Vec::new(),
            Effect::Read(path) => vec![Grant::Read(path.clone())],
            Effect::Write(write)
                if self.is_auto() && self.workspace.is_in_private_temp(&write.path) =>
            {
                Vec::new()
            }
            Effect::Write(write) if !self.workspace.is_unprotected_project_path(&write.path) => {
                vec![Grant::Write(write.path.clone())]
            }
            Effect::Write(_) if self.is_auto() => Vec::new(),
            Effect::Write(_) => vec![Grant::ProjectEdits],
            Effect::Command(command) => self.get_command_grants(command, attributes),
            Effect::External { tool_name, .. } => vec![Grant::Prefix(tool_name.clone())],
        }
    }

    /// Returns a grant for each runner in `command`, or else one for exactly its line.
    fn get_command_grants(
        &self,
        command: &CommandEffect,
        attributes: &CallAttributes,
    ) -> Vec<Grant> {
        let is_covered = attributes.is_sandboxed
            && attributes.paths_at_risk.is_empty()
            && attributes.exposed_secrets.is_empty();
        if is_covered && !attributes.needs_git_write {
            return Vec::new();
        }
        let line = command.format_line(&self.workspace);
        let granted_prefixes: Vec<_> = self
            .list_grants()
            .into_iter()
            .filter_map(|(grant, _)| match grant {
                Grant::Prefix(prefix) => Some(prefix),
                _ => None,
            })
            .collect();
        let exact_grant = Grant::ExactCommand(line.clone());
        if self.has_grant(&exact_grant) || granted_prefixes.contains(&line) {
            return Vec::new();
        }
        if !attributes.exposed_secrets.is_empty() {
            return vec![exact_grant];
        }
        let matcher = CommandMatcher {
            script: &command.script,
            resolver: &PathResolver::new(&command.script, &command.directory, &self.workspace),
            workspace: &self.workspace,
            granted_prefixes,
        };
        let runners = if is_covered {
            matcher.find_missing_git_runners()
        } else {
            matcher.find_missing_runners()
        };
        match runners {
            Some(runners) => runners
                .into_iter()
                .map(|runner| Grant::Prefix(runner.into()))
                .collect(),
            None => vec![exact_grant],
        }
    }
}
