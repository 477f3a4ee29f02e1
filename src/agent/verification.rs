//! The end of a turn: the check, the question whether its failures count, and the verdict.

use super::fixing::FixRequest;
use super::turn::TurnState;
use super::{Agent, AgentError};
use crate::code::Language;
use crate::config::Profile;
use crate::event::TurnContext;
use crate::repair::named_files;
use crate::verify::{self, Check, CheckPlan, Failure, FileVersions, Outcome, Report, Verdict, fix};
use std::path::PathBuf;

const MAX_FEEDBACK_TOKENS: usize = 500;
const MAX_FEEDBACK_COUNT: usize = 5;

/// What verification remembers during one turn.
#[derive(Debug, Default)]
pub(super) struct VerificationState {
    /// The check at the turn's start, which applies if the turn deletes the tests.
    pub initial_check: Option<Check>,
    pub named_paths: Vec<PathBuf>,
    pub has_run_command: bool,
    pub is_fix_requested: Option<bool>,
    /// The result of a check before the turn. `None` inside if it could not be found.
    pub baseline: Option<(Check, Option<Report>)>,
    /// The number of failures in each report to the model.
    feedback_sizes: Vec<usize>,
    has_reported_weakening: bool,
    pub verdict: Option<Verdict>,
}

impl VerificationState {
    /// Returns true if the turn must end with an error.
    pub fn has_failed(&self) -> bool {
        match self.verdict.as_ref().map(|verdict| &verdict.outcome) {
            Some(Outcome::Failed(_)) => true,
            Some(Outcome::Weakened(_) | Outcome::Unavailable | Outcome::NoTests) => {
                self.is_fix_requested == Some(true)
            }
            _ => false,
        }
    }

    fn set_verdict(&mut self, command: &str, outcome: Outcome) -> NextStep {
        self.verdict = Some(Verdict {
            command: command.into(),
            outcome,
        });
        NextStep::End
    }
}

/// What the turn has done when it is verified.
struct TurnWork {
    has_changes: bool,
    /// The files that it has changed, and those that the prompt names.
    hinted_paths: Vec<PathBuf>,
    /// `None` if undo lacks one of them.
    earlier_versions: Option<FileVersions>,
    accepts_feedback: bool,
}

pub(super) enum NextStep {
    End,
    /// The turn continues with this message to the model.
    Feedback(String),
    /// The fix loop has done the work, and this replaces the model's answer.
    Fixed(String),
}

impl Agent {
    /// Returns the configured check, or else the detected one for a turn that concerns `paths`.
    pub(super) fn find_check(&self, paths: &[PathBuf]) -> Option<Check> {
        let workspace = &self.services.workspace;
        match self.services.config.check.as_deref() {
            Some(command) if command.trim().is_empty() => None,
            Some(command) => Some(Check::from_command(command, workspace)),
            None => verify::detect_check(workspace, paths),
        }
    }

    /// Finds the check at the start of a turn.
    pub(super) fn prepare_verification(&self, state: &mut TurnState) {
        let workspace = &self.services.workspace;
        let names = named_files::iter_named_files(&state.prompt, workspace);
        let verification = &mut state.verification;
        verification.named_paths = names.map(|name| workspace.resolve_path(name)).collect();
        verification.initial_check = self.find_check(&verification.named_paths);
    }

    /// Verifies the turn so far. Without `accepts_feedback`, the model's own loop has failed.
    pub(super) async fn verify_turn(
        &mut self,
        accepts_feedback: bool,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<NextStep, AgentError> {
        state.verification.verdict = None;
        self.create_executor(context).record_job_changes().await;
        let changed_paths = self.list_changed_paths();
        let has_changes = !changed_paths.is_empty();
        let hinted_paths = [&changed_paths[..], &state.verification.named_paths].concat();
        let check = self.select_check(has_changes, &hinted_paths, &state.verification);
        let Some(check) = check.filter(|_| self.services.policy.allows_changes()) else {
            return Ok(if has_changes {
                state.verification.set_verdict("", Outcome::NoCheck)
            } else {
                NextStep::End
            });
        };
        let may_have_attempted_fix =
            self.get_profile() == Profile::Small || state.verification.has_run_command;
        let needs_check = has_changes
            || (may_have_attempted_fix && self.is_fix_requested(state, context).await?);
        if !needs_check {
            return Ok(NextStep::End);
        }
        let work = TurnWork {
            earlier_versions: self.load_earlier_versions(),
            accepts_feedback: accepts_feedback
                && state.verification.feedback_sizes.len() < MAX_FEEDBACK_COUNT,
            has_changes,
            hinted_paths,
        };
        let plan = CheckPlan::new(&check, &work.hinted_paths, &self.services.workspace);
        let may_skip =
            context.frontend.is_interactive() && state.verification.is_fix_requested != Some(true);
        let skipped_duration = plan.slow_duration.filter(|_| may_skip);
        if let Some(affected_tests) = &plan.affected_tests {
            let step = self
                .assess_check(affected_tests, false, &work, state, context)
                .await?;
            let outcome = state
                .verification
                .verdict
                .as_ref()
                .map(|verdict| &verdict.outcome);
            match (&step, outcome, skipped_duration) {
                (NextStep::Feedback(_), ..)
                | (_, Some(Outcome::Declined | Outcome::Unavailable), _) => return Ok(step),
                (_, Some(Outcome::Passed), Some(duration)) => {
                    return Ok(state
                        .verification
                        .set_verdict(&affected_tests.command, Outcome::PassedInPart(duration)));
                }
                (_, Some(Outcome::FailedBefore(_)), Some(_)) => return Ok(step),
                _ => {}
            }
        } else if let Some(duration) = skipped_duration {
            return Ok(state
                .verification
                .set_verdict(&check.command, Outcome::Skipped(duration)));
        }
        self.assess_check(&check, true, &work, state, context).await
    }

    /// The turn's own files, such as a new script, do not replace the check that it started with.
    fn select_check(
        &self,
        has_changes: bool,
        paths: &[PathBuf],
        state: &VerificationState,
    ) -> Option<Check> {
        let initial_check = state.initial_check.clone();
        let has_replaced_check =
            || initial_check.is_some() && self.find_check(&state.named_paths) != initial_check;
        if !has_changes || has_replaced_check() {
            return initial_check;
        }
        self.find_check(paths).or(initial_check)
    }

    /// Runs `check` and sets the verdict. The fix loop starts only if `is_whole_check`.
    async fn assess_check(
        &mut self,
        check: &Check,
        is_whole_check: bool,
        work: &TurnWork,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<NextStep, AgentError> {
        let Some(report) = self.run_check(check, false, state, context).await? else {
            return Ok(state
                .verification
                .set_verdict(&check.command, Outcome::Declined));
        };
        if report.is_unavailable {
            self.is_fix_requested(state, context).await?;
            return Ok(state
                .verification
                .set_verdict(&check.command, Outcome::Unavailable));
        }
        let earlier_versions = work.earlier_versions.as_ref();
        let mut baseline = Some(report.clone());
        if work.has_changes && !report.has_passed() {
            baseline = self
                .find_baseline(check, &report, earlier_versions, state, context)
                .await?;
        }
        let targets = self
            .select_targets(&report, baseline.as_ref(), work, state, context)
            .await?;
        let is_fix_requested = state.verification.is_fix_requested == Some(true);
        let has_fixed_any = baseline
            .as_ref()
            .is_some_and(|baseline| report.passed_count > baseline.passed_count);
        let is_progress = match state.verification.feedback_sizes.last() {
            Some(&size) => targets.len() < size,
            // A small model that has missed a requested fix does better in the fix loop.
            None => self.get_profile() == Profile::Standard || !is_fix_requested || has_fixed_any,
        };
        let failed = Outcome::Failed(Failure::list_names(&targets));
        if !targets.is_empty() && work.accepts_feedback && is_progress {
            state.verification.set_verdict(&check.command, failed);
            state.verification.feedback_sizes.push(targets.len());
            let failures =
                Failure::format_list(&targets, &self.services.workspace, MAX_FEEDBACK_TOKENS);
            return Ok(NextStep::Feedback(format!(
                "[The check `{}` fails. Fix the cause.]\n{failures}",
                check.command
            )));
        }

        let weakened_names = self
            .find_weakened_tests(check, &report, earlier_versions, state, context)
            .await?;
        if targets.is_empty() && !weakened_names.is_empty() {
            return Ok(report_weakening(
                check,
                weakened_names,
                work,
                &mut state.verification,
            ));
        }
        let had_tests =
            baseline.is_some_and(|baseline| !baseline.failures.is_empty() || baseline.has_passed());
        let outcome = match Outcome::from_report(&report) {
            Outcome::Failed(_) if !targets.is_empty() => failed,
            Outcome::Failed(names) => Outcome::FailedBefore(names),
            Outcome::NoTests if had_tests => {
                Outcome::Failed(vec!["the tests no longer run".into()])
            }
            outcome => outcome,
        };
        state.verification.set_verdict(&check.command, outcome);
        if targets.is_empty() || !is_whole_check || !weakened_names.is_empty() {
            return Ok(NextStep::End);
        }
        let request = FixRequest {
            check: check.clone(),
            report,
            targets,
            hinted_paths: work.hinted_paths.clone(),
            earlier_versions: work.earlier_versions.clone().unwrap_or_default(),
            is_fix_requested,
            has_fixed_any,
            is_approved: false,
        };
        Ok(self
            .run_fix_loop(request, state, context)
            .await?
            .map_or(NextStep::End, NextStep::Fixed))
    }

    /// Returns the failures that the turn has caused, and those that the user has asked to have fixed.
    /// A request that names source files is about the failures that involve them. If none does and
    /// the model has changed nothing, the relation is probably one that loom cannot find.
    async fn select_targets(
        &mut self,
        report: &Report,
        baseline: Option<&Report>,
        work: &TurnWork,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Vec<Failure>, AgentError> {
        let Some(baseline) = baseline
            .filter(|baseline| !baseline.failures.is_empty() && !report.failures.is_empty())
        else {
            return Ok(report.failures.clone());
        };
        let mut targets = report.list_new_failures(baseline);
        if !self.is_fix_requested(state, context).await? {
            return Ok(targets);
        }
        let mut named_paths = state.verification.named_paths.clone();
        named_paths.retain(|path| Language::from_path(path).is_some());
        if named_paths.is_empty() {
            return Ok(report.failures.clone());
        }
        let mut related =
            fix::select_related_failures(&report.failures, &named_paths, &self.services.workspace);
        if related.is_empty() && !work.has_changes {
            return Ok(report.failures.clone());
        }
        related.retain(|failure| !targets.contains(failure));
        targets.extend(related);
        Ok(targets)
    }

    fn list_changed_paths(&self) -> Vec<PathBuf> {
        let changes = self
            .session
            .conversation()
            .undo_entries()
            .last()
            .into_iter()
            .flat_map(|entry| entry.file_changes.values());
        changes
            .filter(|change| {
                !change.is_directory() && self.services.workspace.contains(&change.path)
            })
            .map(|change| change.path.clone())
            .collect()
    }
}

/// The model gets one chance to restore the tests.
fn report_weakening(
    check: &Check,
    names: Vec<String>,
    work: &TurnWork,
    state: &mut VerificationState,
) -> NextStep {
    let content = format!(
        "[The check `{}` passes only with your changes to {}. Unless the user asked for those, restore the tests and fix the code.]",
        check.command,
        names.join(", ")
    );
    state.set_verdict(&check.command, Outcome::Weakened(names));
    if !work.accepts_feedback || state.has_reported_weakening {
        return NextStep::End;
    }
    state.has_reported_weakening = true;
    NextStep::Feedback(content)
}
