//! Everything between preparing a call and running it: the sandbox, the permission and the snapshot.

use super::Services;
use crate::approval::{self, CallAttributes, CommandEffect, Effect, Permission};
use crate::event::{Activity, Cancelled, Event, EventSink, TurnContext};
use crate::project_scan::ProjectScan;
use crate::repair::calls::RepairedCall;
use crate::sandbox::{Access, Sandbox};
use crate::shell::PathResolver;
use crate::text;
use crate::tools::ToolError;
use crate::undo::{Coverage, Snapshot, SnapshotPlan};
use anyhow::Result;
use std::path::{Path, PathBuf};

const MAX_LISTED_PATHS: usize = 3;

/// How a call that has its permission runs.
#[derive(Default)]
pub(super) struct Authorization<'a> {
    pub sandbox: Option<&'a Sandbox>,
    pub access: Access,
    /// With it, the call's changes can be found afterwards.
    pub snapshot: Option<Snapshot>,
    pub was_shown_to_user: bool,
    /// The secrets that the command needs without a mask.
    exposed_secrets: Vec<PathBuf>,
}

impl Authorization<'_> {
    pub fn exposes_secrets(&self) -> bool {
        !self.exposed_secrets.is_empty()
    }
}

pub(super) struct Authorizer<'a, 'b> {
    pub services: &'a Services,
    pub context: &'a TurnContext<'a>,
    pub session_id: &'b str,
    pub call: &'b RepairedCall,
    pub effect: &'b Effect,
    /// The user has already agreed to this call.
    pub is_approved: bool,
}

impl<'a> Authorizer<'a, '_> {
    /// The user learns what undo cannot cover before deciding, and files are copied only afterwards.
    pub async fn authorize(&self) -> Result<Authorization<'a>, ToolError> {
        let policy = &self.services.policy;
        policy
            .check_deny_rules(&self.call.call.name, self.effect)
            .map_err(ToolError::Denied)?;
        let mut authorization = self.select_sandbox().await?;
        let has_unknown_changes =
            matches!(self.effect, Effect::Command(_) | Effect::External { .. });
        if !has_unknown_changes || authorization.access.is_read_only || !policy.allows_changes() {
            self.request_permission(&mut authorization, None).await?;
            return Ok(authorization);
        }
        let mut plan = self.plan_snapshot().await?;
        let planned_risk = self.find_paths_at_risk(plan.as_ref().map(|plan| &plan.coverage));
        self.request_permission(&mut authorization, Some(planned_risk.clone()))
            .await?;
        if authorization.was_shown_to_user && plan.is_some() {
            // The user may have saved files before deciding.
            plan = self.plan_snapshot().await?;
        }
        authorization.snapshot = self.take_snapshot(plan).await?;

        let coverage = authorization
            .snapshot
            .as_ref()
            .map(|snapshot| &snapshot.coverage);
        let paths_at_risk = self.find_paths_at_risk(coverage);
        authorization.access.read_only_paths = self.list_read_only_paths(coverage, &paths_at_risk);
        // The store may have been unable to take a file.
        if paths_at_risk
            .iter()
            .any(|path| !planned_risk.contains(path))
        {
            self.request_permission(&mut authorization, Some(paths_at_risk.clone()))
                .await?;
        }
        authorization.access.approved_paths = paths_at_risk;
        Ok(authorization)
    }

    fn get_command(&self) -> Option<&CommandEffect> {
        match self.effect {
            Effect::Command(command) => Some(command),
            _ => None,
        }
    }

    async fn select_sandbox(&self) -> Result<Authorization<'a>, ToolError> {
        let Services {
            policy, workspace, ..
        } = self.services;
        let Some(command) = self
            .get_command()
            .filter(|command| policy.uses_sandbox(command))
        else {
            return Ok(Authorization::default());
        };
        let Some(sandbox) = self.services.initialize_sandbox(self.context).await else {
            return Ok(Authorization::default());
        };
        let is_read_only = command.is_read_only && !policy.is_auto();
        let mut scan = self.scan_project(command.is_read_only).await?;
        let copied_paths =
            PathResolver::new(&command.script, &command.directory, workspace).find_copied_paths();
        let is_copied =
            |secret: &mut PathBuf| copied_paths.iter().any(|path| secret.starts_with(path));
        let exposed_secrets = scan.secrets.extract_if(.., is_copied).collect();
        let access = Access {
            is_read_only,
            can_write_git: command.script.find_requirement().writes_git_directory()
                && workspace.root.join(".git").exists(),
            scan,
            ..Access::default()
        };
        Ok(Authorization {
            sandbox: Some(sandbox),
            access,
            exposed_secrets,
            ..Authorization::default()
        })
    }

    /// A command that only prints has no use for the tests' committed keys.
    async fn scan_project(&self, masks_fixtures: bool) -> Result<ProjectScan, ToolError> {
        let workspace = self.services.workspace.clone();
        let scan = move |_: &_| {
            let mut scan = ProjectScan::new(&workspace);
            if !masks_fixtures {
                scan.remove_tracked_fixtures(&workspace.root);
            }
            scan.secrets
                .retain(|path| !workspace.is_generated_secret(path));
            Ok(scan)
        };
        Ok(self.context.run_blocking(scan).await??)
    }

    async fn request_permission(
        &self,
        authorization: &mut Authorization<'_>,
        paths_at_risk: Option<Vec<PathBuf>>,
    ) -> Result<(), ToolError> {
        if self.is_approved {
            return Ok(());
        }
        let attributes = CallAttributes {
            is_sandboxed: authorization.sandbox.is_some(),
            needs_git_write: authorization.access.can_write_git,
            paths_at_risk: paths_at_risk.unwrap_or_default(),
            exposed_secrets: authorization.exposed_secrets.clone(),
            may_be_example: self.call.may_be_example,
            is_inferred: self.call.is_inferred,
        };
        match approval::request_permission(
            &self.services.policy,
            &self.call.call.id,
            self.effect,
            &attributes,
            self.context,
        )
        .await?
        {
            Permission::Denied(denial) => return Err(ToolError::Denied(denial)),
            Permission::GrantedByUser => authorization.was_shown_to_user = true,
            Permission::GrantedByPolicy => {}
        }
        Ok(())
    }

    async fn plan_snapshot(&self) -> Result<Option<SnapshotPlan>, Cancelled> {
        self.context.emit(Event::Waiting(Activity::TakingSnapshot));
        let undo = self.services.undo.clone();
        let result = self
            .context
            .run_blocking(move |_| undo.plan_snapshot())
            .await?;
        if let Ok(plan) = &result {
            self.report_uncovered_paths(&plan.coverage);
        }
        Ok(self.report_failure(result))
    }

    async fn take_snapshot(
        &self,
        plan: Option<SnapshotPlan>,
    ) -> Result<Option<Snapshot>, Cancelled> {
        let Some(plan) = plan else {
            return Ok(None);
        };
        let undo = self.services.undo.clone();
        let session_id = self.session_id.to_owned();
        let result = self
            .context
            .run_blocking(move |cancel_token| undo.take_snapshot(plan, &session_id, cancel_token))
            .await?;
        self.context.check_cancelled()?;
        if let Ok(snapshot) = &result {
            self.report_uncovered_paths(&snapshot.coverage);
        }
        Ok(self.report_failure(result))
    }

    fn report_failure<T>(&self, result: Result<T>) -> Option<T> {
        let report = |error: &anyhow::Error| {
            self.context.notify(format!(
                "/undo cannot restore what a command changes here: {error:#}"
            ))
        };
        result.inspect_err(report).ok()
    }

    fn report_uncovered_paths(&self, coverage: &Coverage) {
        let mut names: Vec<_> = coverage
            .uncovered_paths
            .iter()
            .map(|path| self.services.workspace.format_path(path))
            .collect();
        if !names.is_empty() {
            names.sort();
            let list = text::format_list(&names, MAX_LISTED_PATHS);
            self.services.warn_once(format!("/undo has no copy of these, which exceed a size limit or its disk space: {list}"), self.context);
        }
    }

    /// Returns what the command's text shows it to destroy and undo cannot restore.
    /// Without `coverage` that may be the whole project.
    fn find_paths_at_risk(&self, coverage: Option<&Coverage>) -> Vec<PathBuf> {
        let workspace = &self.services.workspace;
        let Some(command) = self.get_command().filter(|command| !command.is_read_only) else {
            return Vec::new();
        };
        let Some(coverage) = coverage else {
            return vec![workspace.root.clone()];
        };
        let resolver = PathResolver::new(&command.script, &command.directory, workspace);
        let deleted_paths = resolver.find_deleted_paths();
        let mut overwritten_paths = resolver.find_overwritten_paths();
        let destroyed_paths = [&overwritten_paths[..], &deleted_paths].concat();
        overwritten_paths.retain(|path| self.predates_run(path));
        let overlaps = |path: &PathBuf, targets: &[PathBuf]| {
            targets.iter().any(|target| {
                path.starts_with(target) || (target.starts_with(path) && target.exists())
            })
        };
        let git_directory = Some(workspace.root.join(".git"))
            .filter(|path| deleted_paths.contains(path) && path.exists());
        let uncovered = coverage
            .uncovered_paths
            .iter()
            .filter(|path| overlaps(path, &destroyed_paths));
        let generated = coverage.generated_paths.iter().filter(|path| {
            overlaps(path, &deleted_paths) || (path.is_dir() && overlaps(path, &overwritten_paths))
        });
        uncovered
            .chain(generated)
            .cloned()
            .chain(git_directory)
            .collect()
    }

    /// Returns true if a file exists at `path` that is older than this run, or of unknown age.
    fn predates_run(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| {
            !metadata
                .created()
                .is_ok_and(|time| time > self.services.start_time)
        })
    }

    /// A program can destroy a file that its command line does not name, so the sandbox prevents that.
    fn list_read_only_paths(
        &self,
        coverage: Option<&Coverage>,
        paths_at_risk: &[PathBuf],
    ) -> Vec<PathBuf> {
        let writable_paths = &self.services.extra_paths.writable;
        let is_approved = |path: &PathBuf| {
            paths_at_risk.contains(path)
                || writable_paths
                    .iter()
                    .any(|writable| path.starts_with(writable))
        };
        let uncovered_paths = coverage
            .iter()
            .flat_map(|coverage| &coverage.uncovered_paths);
        uncovered_paths
            .filter(|path| !is_approved(path))
            .cloned()
            .collect()
    }
}
