//! The fix loop as a part of a turn: its approval, and the writing of its result.

use super::fix_search::FileEdit;
use super::turn::{TurnResult, TurnState};
use super::{Agent, AgentError};
use crate::conversation::UndoEntryKind;
use crate::event::{CallStatus, Decision, Detail, EventSink, TurnContext};
use crate::message::{Message, Role};
use crate::tools::edit::format_unified_diff;
use crate::tools::{BuiltInTool, CallOrigin, EditFile};
use crate::verify::{Check, Failure, FileVersions, Outcome, Report, Verdict};
use anyhow::{Context, anyhow};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A slower check does not run again in the working tree after it has passed in an overlay.
const MAX_REPEATED_DURATION: Duration = Duration::from_secs(10);
const MAX_SUMMARY_TOKENS: usize = 400;

pub(super) struct FixRequest {
    pub check: Check,
    /// The result in the working tree.
    pub report: Report,
    pub targets: Vec<Failure>,
    pub hinted_paths: Vec<PathBuf>,
    /// The changed files as they were before the turn.
    pub earlier_versions: FileVersions,
    pub is_fix_requested: bool,
    /// The turn's own changes have made a test pass.
    pub has_fixed_any: bool,
    /// The user has agreed to the loop.
    pub is_approved: bool,
}

impl Agent {
    /// Runs the fix loop as a turn of its own, for `command` or else the project's check.
    pub async fn run_fix(&mut self, command: &str, context: &TurnContext<'_>) -> TurnResult {
        let entry_index = self.session.conversation().undo_entries().len();
        let mut state = TurnState::default();
        state.verification.is_fix_requested = Some(true);
        let answer = self.fix_check(command, &mut state, context).await;
        let has_entry = self.session.conversation().undo_entries().len() > entry_index;
        let lacks_answer = self
            .session
            .messages()
            .last()
            .is_some_and(|message| message.role == Role::User);
        if let Some(verdict) = state
            .verification
            .verdict
            .as_ref()
            .filter(|_| has_entry && lacks_answer)
        {
            self.session.append(
                Message::new(Role::Assistant, format!("[{verdict}]")).into(),
                context,
            );
        }
        self.finish_turn(answer, state, entry_index, context)
    }

    async fn fix_check(
        &mut self,
        command: &str,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<String, AgentError> {
        let check = match command.trim() {
            "" => self.find_check(&[]).context("this project has no test command that loom knows: name one, as in `/fix make test` or `loom fix 'make test'`")?,
            command => Check::from_command(command, &self.services.workspace),
        };
        if !self.services.policy.allows_changes() {
            return Err(anyhow!(
                "the fix loop cannot run in {} mode: choose another mode",
                self.services.policy.mode()
            )
            .into());
        }
        self.ensure_connected(context).await?;
        let needs_approval = self.needs_fix_approval(&check, context).await;
        if needs_approval && !request_fix_approval(&check, state, context).await? {
            return Err(AgentError::CheckFailed(create_verdict(&check, None)));
        }
        let message = Message::new(
            Role::User,
            format!("Make the check `{}` pass.", check.command),
        );
        self.begin_entry(
            UndoEntryKind::Prompt(message.content.clone()),
            message,
            context,
        )
        .await?;
        let report = self
            .run_check(&check, needs_approval, state, context)
            .await?;
        let verdict = state
            .verification
            .verdict
            .insert(create_verdict(&check, report.as_ref()));
        let report = report.ok_or_else(|| AgentError::CheckFailed(verdict.clone()))?;
        if report.failures.is_empty() || report.is_unavailable {
            return Ok("No file was changed.".into());
        }
        let request = FixRequest {
            targets: report.failures.clone(),
            check,
            report,
            hinted_paths: Vec::new(),
            earlier_versions: FileVersions::new(),
            is_fix_requested: true,
            has_fixed_any: false,
            is_approved: needs_approval,
        };
        Ok(self
            .run_fix_loop(request, state, context)
            .await?
            .unwrap_or_default())
    }

    /// Returns a summary if the loop has changed files. It then also updates the verdict.
    pub(super) async fn run_fix_loop(
        &mut self,
        request: FixRequest,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Option<String>, AgentError> {
        let needs_approval = self.needs_fix_approval(&request.check, context).await;
        if self.services.config.get_fix_attempts() == 0
            || (needs_approval
                && !request.is_approved
                && !request_fix_approval(&request.check, state, context).await?)
        {
            return Ok(None);
        }
        self.window.cache.invalidate();
        let result = self.search_for_fix(&request, &state.prompt, context).await;
        context.check_cancelled()?;
        let Ok(Some(fix)) = result
            .inspect_err(|error| context.notify(format!("the fix loop cannot run: {error:#}")))
        else {
            return Ok(None);
        };
        let mut summary = String::new();
        for FileEdit {
            path,
            old_text,
            new_text,
        } in &fix.edits
        {
            if !self
                .write_fix(path, old_text, new_text, state, context)
                .await?
            {
                return Ok(None);
            }
            summary += &format!(
                "I changed {}:\n```diff\n{}```\n",
                self.services.workspace.format_path(path),
                format_unified_diff(old_text, new_text)
            );
        }
        let mut report = Some(fix.report.clone());
        if !fix.is_overlay || fix.report.duration <= MAX_REPEATED_DURATION {
            report = self
                .run_check(&request.check, needs_approval, state, context)
                .await?;
        }
        if report
            .as_ref()
            .is_some_and(|report| !report.list_new_failures(&fix.report).is_empty())
        {
            context.notify("the fix fails in the working tree, so it is reverted".into());
            for FileEdit {
                path,
                old_text,
                new_text,
            } in &fix.edits
            {
                self.write_fix(path, new_text, old_text, state, context)
                    .await?;
            }
            return Ok(None);
        }
        let mut verdict = create_verdict(&request.check, report.as_ref());
        if let Outcome::Failed(names) = &verdict.outcome
            && report
                .iter()
                .flat_map(|report| &report.failures)
                .all(|failure| failure.is_in(&fix.unrelated_failures))
        {
            verdict.outcome = Outcome::FailedBefore(names.clone());
        }
        state.verification.verdict = Some(verdict);
        let summary = crate::tokens::truncate(summary.trim_end(), MAX_SUMMARY_TOKENS, "");
        if self
            .session
            .messages()
            .last()
            .is_some_and(|message| message.role == Role::Assistant)
        {
            self.session.append(
                Message::new(
                    Role::User,
                    format!("[The check `{}` fails.]", request.check.command),
                )
                .into(),
                context,
            );
        }
        self.session
            .append(Message::new(Role::Assistant, &summary).into(), context);
        Ok(Some(summary))
    }

    /// The loop runs code that the user has not seen, which only `full` and a sandboxed `auto` allow.
    async fn needs_fix_approval(&self, check: &Check, context: &TurnContext<'_>) -> bool {
        let policy = &self.services.policy;
        !policy.is_unrestricted()
            && (!policy.is_auto()
                || check.needs_host()
                || self.services.initialize_sandbox(context).await.is_none())
    }

    /// Writes the change as an edit, which keeps what the user has saved elsewhere in the file.
    async fn write_fix(
        &mut self,
        path: &Path,
        old_text: &str,
        new_text: &str,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<bool, AgentError> {
        let edit = EditFile::from_texts(
            self.services.workspace.format_path(path),
            old_text,
            new_text,
        );
        let outcome = self
            .create_executor(context)
            .execute_synthetic_call(edit.to_call(), CallOrigin::FixLoop, 0)
            .await;
        state.declined_calls.extend(outcome.declined_calls);
        context.check_cancelled()?;
        if outcome.status == CallStatus::Invalid {
            context.notify(format!(
                "this fix passed, but was not written:\n{}",
                format_unified_diff(old_text, new_text)
            ));
        }
        Ok(outcome.status == CallStatus::Succeeded)
    }
}

async fn request_fix_approval(
    check: &Check,
    state: &mut TurnState,
    context: &TurnContext<'_>,
) -> Result<bool, AgentError> {
    let question =
        "Search for a fix? This command runs on each candidate, and you see the one that passes.";
    let decision = context
        .confirm(question, Detail::Text(check.command.clone()))
        .await?;
    if decision == Decision::NonInteractive {
        context.notify("declined the fix loop: there is no terminal to ask on. See --mode".into());
        state.declined_calls.push(format!("fix({})", check.command));
    }
    Ok(decision == Decision::Allow)
}

fn create_verdict(check: &Check, report: Option<&Report>) -> Verdict {
    Verdict {
        command: check.command.clone(),
        outcome: report.map_or(Outcome::Declined, Outcome::from_report),
    }
}
