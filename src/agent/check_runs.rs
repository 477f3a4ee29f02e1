//! Runs the check: in the working tree, and in a scratch version with the turn's changes reverted.

use super::turn::TurnState;
use super::{Agent, AgentError, Services};
use crate::event::{Activity, CallStatus, Event, EventSink, TurnContext};
use crate::file_change::FileState;

use crate::tools::{Bash, BuiltInTool, CallOrigin};
use crate::verify::test_changes::find_test_changes;
use crate::verify::{Check, FileVersions, Report, Scratch, durations};
use std::time::Duration;

/// A scratch version may have to be built from nothing.
const MIN_SCRATCH_TIMEOUT: Duration = Duration::from_secs(120);
/// If the check has hung, a run in a scratch version only has to show whether that hangs too.
const HANG_TIMEOUT: Duration = Duration::from_secs(15);

impl Agent {
    /// Returns `None` if the check has not run. `is_approved` means that the user has allowed it.
    pub(super) async fn run_check(
        &mut self,
        check: &Check,
        is_approved: bool,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Option<Report>, AgentError> {
        let max_silence = check
            .get_max_silence()
            .filter(|_| !self.services.config.has_timeout());
        let origin = CallOrigin::Check {
            is_approved,
            max_silence,
        };
        let max_tokens = self
            .window
            .get_max_result_tokens(self.session.messages(), 0);
        let outcome = self
            .create_executor(context)
            .execute_synthetic_call(Bash::new(&check.command).to_call(), origin, max_tokens)
            .await;
        context.check_cancelled()?;
        // Nobody has asked for a detected check, so its refusal is a failure only if a fix depends on it.
        if !outcome.declined_calls.is_empty()
            && (outcome.status != CallStatus::Denied
                || check.is_configured
                || self.is_fix_requested(state, context).await?)
        {
            state.declined_calls.extend(outcome.declined_calls);
        }
        let Some(result) = outcome.output.command_result else {
            return Ok(None);
        };
        let report = Report::parse(&result, check, &self.services.workspace);
        if report.passed_count != Some(0) && !report.has_timed_out() {
            durations::save_duration(check, &self.services.workspace, report.duration);
        }
        Ok(Some(report))
    }

    /// Returns the content of each changed file before the turn, or `None` if undo lacks one.
    pub(super) fn load_earlier_versions(&self) -> Option<FileVersions> {
        let mut versions = FileVersions::new();
        for change in self
            .session
            .conversation()
            .undo_entries()
            .last()?
            .file_changes
            .values()
        {
            let content = match (&change.before, &change.after) {
                _ if !self.services.workspace.contains(&change.path)
                    || self.services.workspace.is_secret(&change.path) =>
                {
                    continue;
                }
                (FileState::File { .. } | FileState::Unknown, _) => {
                    Some(self.services.undo.load_content(&change.before)?)
                }
                (FileState::Absent, FileState::File { .. }) => None,
                _ => continue,
            };
            versions.insert(change.path.clone(), content);
        }
        Some(versions)
    }

    /// Returns the result of `check` before the turn, if it can be found. `report` is the current one.
    pub(super) async fn find_baseline(
        &self,
        check: &Check,
        report: &Report,
        earlier_versions: Option<&FileVersions>,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Option<Report>, AgentError> {
        if let Some((known_check, baseline)) = &state.verification.baseline
            && known_check == check
        {
            return Ok(baseline.clone());
        }
        let mut baseline = None;
        if let Some(versions) = earlier_versions.filter(|_| !check.needs_host()) {
            context.emit(Event::Waiting(Activity::CheckingEarlierVersion));
            baseline = run_in_scratch(&self.services, check, report, versions, context).await?;
        }
        state.verification.baseline = Some((check.clone(), baseline.clone()));
        Ok(baseline)
    }

    /// Returns the names of the changed test files if `check` fails without their changes, and
    /// those changes remove tests or change one that failed.  `report` is the current one.
    pub(super) async fn find_weakened_tests(
        &mut self,
        check: &Check,
        report: &Report,
        earlier_versions: Option<&FileVersions>,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Vec<String>, AgentError> {
        let workspace = self.services.workspace.clone();
        let changes = earlier_versions
            .map(|versions| find_test_changes(versions, &check.command, &workspace))
            .unwrap_or_default();
        if changes.earlier_tests.is_empty() {
            return Ok(Vec::new());
        }
        context.emit(Event::Waiting(Activity::CheckingEarlierVersion));
        let with_earlier_tests = run_in_scratch(
            &self.services,
            check,
            report,
            &changes.earlier_tests,
            context,
        )
        .await?;
        let hidden_failures = with_earlier_tests.map(|earlier| earlier.list_new_failures(report));
        if hidden_failures.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let names: Vec<_> = changes
            .earlier_tests
            .keys()
            .map(|path| workspace.format_path(path))
            .collect();
        let baseline = self
            .find_baseline(check, report, earlier_versions, state, context)
            .await?;
        let has_failed_before =
            baseline
                .zip(hidden_failures)
                .is_some_and(|(baseline, failures)| {
                    failures
                        .iter()
                        .any(|failure| failure.is_in(&baseline.failures))
                });
        if has_failed_before {
            self.is_fix_requested(state, context).await?;
        } else if !changes.has_weakening {
            context.notify(format!(
                "the earlier tests in {} fail with the new code: review their changes",
                names.join(", ")
            ));
            return Ok(Vec::new());
        }
        Ok(names)
    }
}

/// The commands run in the sandbox if there is one, unless the mode or `check` excludes that.
pub(super) async fn create_scratch<'a>(
    services: &'a Services,
    check: &Check,
    context: &'a TurnContext<'a>,
) -> anyhow::Result<Scratch<'a>> {
    let is_confined = !services.policy.is_unrestricted() && !check.needs_host();
    anyhow::ensure!(
        services.workspace.is_project(),
        "{} is not a project: start loom in a directory below it",
        services.workspace.root.display()
    );
    let sandbox = if is_confined {
        services.initialize_sandbox(context).await
    } else {
        None
    };
    Scratch::create(&services.workspace, sandbox, context).await
}

/// Returns the time for a first run in a scratch version. `report` is from the working tree.
pub(super) fn compute_scratch_timeout(
    services: &Services,
    check: &Check,
    report: &Report,
) -> Duration {
    if !report.has_timed_out() {
        return MIN_SCRATCH_TIMEOUT.max(report.duration * 5);
    }
    match durations::load_duration(check, &services.workspace) {
        Some(duration) => HANG_TIMEOUT.max(duration * 3),
        None => HANG_TIMEOUT,
    }
    .min(report.duration)
}

/// Reports an error to the user, and then returns `None`.
async fn run_in_scratch(
    services: &Services,
    check: &Check,
    report: &Report,
    versions: &FileVersions,
    context: &TurnContext<'_>,
) -> Result<Option<Report>, AgentError> {
    let timeout = compute_scratch_timeout(services, check, report);
    let run = async {
        create_scratch(services, check, context)
            .await?
            .run_check(check, versions, timeout)
            .await
    };
    let result = run.await;
    context.check_cancelled()?;
    Ok(result
        .inspect_err(|error| {
            context.notify(format!(
                "cannot run the check on the earlier files: {error:#}"
            ))
        })
        .ok())
}
