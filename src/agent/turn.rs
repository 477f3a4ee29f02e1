//! The turn loop: request a response, execute its calls, and repeat until the model answers.

use super::attachments::Prompt;

use super::verification::{NextStep, VerificationState};
use super::{Agent, AgentError, StopReason};

use crate::conversation::UndoEntryKind;
use crate::event::{CallStatus, Decision, Detail, Event, EventSink, TurnContext};
use crate::message::{EnvironmentKey, Message, Role};
use crate::repair::calls::RepairedCall;
use crate::repair::guided::GuidedState;
use crate::repair::loops::{LoopDetector, REPEAT_WARNING};

use crate::tools::{Bash, BuiltInTool, CallOrigin, ToolKind};
use crate::verify::Verdict;
use std::time::Instant;

/// After each multiple of this many steps, the user decides whether the turn continues.
const MAX_STEPS: usize = 250;
const MAX_SUBAGENT_STEPS: usize = 50;

/// The state of one turn.
#[derive(Debug, Default)]
pub(super) struct TurnState {
    pub prompt: String,
    pub loop_detector: LoopDetector,
    pub guided: GuidedState,
    step_count: usize,
    pub verification: VerificationState,
    pub declined_calls: Vec<String>,
}

#[derive(Debug)]
pub struct TurnResult {
    pub answer: Result<String, AgentError>,
    /// What loom observed, whatever the model claims.
    pub changed_files: Vec<String>,
    /// The calls that needed approval while there was no user to ask.
    pub declined_calls: Vec<String>,
    pub verdict: Option<Verdict>,
}

impl TurnResult {
    pub fn stop_reason(&self) -> StopReason {
        self.answer
            .as_ref()
            .map_or_else(AgentError::stop_reason, |_| StopReason::Completed)
    }
}

impl Agent {
    /// Sends `prompt`, and executes the model's calls until it answers.
    pub async fn run_turn(&mut self, prompt: Prompt, context: &TurnContext<'_>) -> TurnResult {
        let start_time = Instant::now();
        let entry_index = self.session.conversation().undo_entries().len();
        let mut state = TurnState {
            prompt: prompt.text.clone(),
            ..TurnState::default()
        };
        let answer = match self.begin_turn(&prompt, &mut state, context).await {
            Ok(()) => self.run_loop(&mut state, context).await,
            Err(error) => Err(error),
        };
        if self.session.conversation().undo_entries().len() == entry_index {
            self.session.set_unsent_prompt(prompt.text);
        } else if answer.is_err() {
            self.create_executor(context).record_job_changes().await;
        }
        let step_count = state.step_count;
        let result = self.finish_turn(answer, state, entry_index, context);
        tracing::info!(stop_reason = ?result.stop_reason(), steps = step_count, elapsed = ?start_time.elapsed(), "turn");
        result
    }

    /// Reports what loom has observed in the turn whose undo entry is at `entry_index`.
    pub(super) fn finish_turn(
        &mut self,
        mut answer: Result<String, AgentError>,
        state: TurnState,
        entry_index: usize,
        context: &TurnContext<'_>,
    ) -> TurnResult {
        self.session.close_pending_calls();
        let has_failed = state.verification.has_failed();
        let verdict = state.verification.verdict;
        if let Some(verdict) = verdict.as_ref().filter(|_| has_failed && answer.is_ok()) {
            answer = Err(AgentError::CheckFailed(verdict.clone()));
        }
        let mut changed_files = Vec::new();
        if let Some(entry) = self.session.conversation().undo_entries().get(entry_index) {
            changed_files = self
                .services
                .workspace
                .format_changed_files(entry.file_changes.values());
            context.emit(Event::TurnEnded {
                changed_files: changed_files.clone(),
                // The error shows that verdict.
                verdict: verdict
                    .clone()
                    .filter(|_| !matches!(answer, Err(AgentError::CheckFailed(_)))),
                used_tokens: self.count_used_tokens(),
                context_window: self.window.size(),
            });
        }
        TurnResult {
            answer,
            changed_files,
            declined_calls: state.declined_calls,
            verdict,
        }
    }

    /// Runs a `!command` that the user typed, and adds its output to the conversation.
    pub async fn run_user_command(
        &mut self,
        command: &str,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        let max_tokens = self
            .window
            .get_max_result_tokens(self.session.messages(), 0);
        let outcome = self
            .create_executor(context)
            .execute_synthetic_call(Bash::new(command).to_call(), CallOrigin::User, max_tokens)
            .await;
        if outcome.status == CallStatus::Invalid {
            return Ok(());
        }
        let content = format!(
            "[I ran this command myself: {command}]\n{}",
            outcome.output.content
        );
        self.begin_entry(
            UndoEntryKind::Shell(command.into()),
            Message::new(Role::User, content),
            context,
        )
        .await
    }

    async fn run_loop(
        &mut self,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<String, AgentError> {
        loop {
            if self.is_subagent && state.step_count == MAX_SUBAGENT_STEPS {
                return Err(AgentError::StepLimit {
                    step_count: state.step_count,
                });
            }
            check_step_limit(state.step_count, context).await?;
            state.step_count += 1;
            match self.request_response(state, context).await {
                Ok(response) if !response.calls.is_empty() => {
                    self.execute_calls(response.calls, state, context).await?
                }
                Err(error) if !error.is_unusable_response() => return Err(error),
                result if self.is_subagent => return result.map(|response| response.text),
                result => match self.verify_turn(result.is_ok(), state, context).await? {
                    NextStep::End => return result.map(|response| response.text),
                    NextStep::Fixed(summary) => return Ok(summary),
                    NextStep::Feedback(text) => self
                        .session
                        .append(Message::new(Role::User, text).into(), context),
                },
            }
            self.create_compactor(context)
                .compact_if_needed(None)
                .await?;
            self.append_steering(state, context).await?;
        }
    }

    /// Executes `calls` in order, and records one result for each.
    async fn execute_calls(
        &mut self,
        calls: Vec<RepairedCall>,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        for (index, repaired) in calls.iter().enumerate() {
            let later_call_count = calls.len() - index - 1;
            let max_tokens = self
                .window
                .get_max_result_tokens(self.session.messages(), later_call_count);
            let outcome = self
                .create_executor(context)
                .execute_call(repaired, CallOrigin::Model, max_tokens)
                .await;

            let call = &repaired.call;
            let kind = self.tools.get_kind(&call.name);
            state.verification.has_run_command |= kind == Some(ToolKind::Execute);
            if kind == Some(ToolKind::Task) {
                self.window.keep_only_fixed_cache();
            }
            let mut signature = self.tools.compute_signature(call);
            // The command may wait for a job's port or file.
            signature.is_polling |=
                kind == Some(ToolKind::Execute) && !self.services.jobs.list_running().is_empty();
            let needs_confirmation = repaired.is_inferred && outcome.status == CallStatus::Denied;
            state.guided.unconfirmed_call =
                needs_confirmation.then(|| signature.fingerprint.clone());
            let is_repeat = !self.is_job_poll(call)
                && state.loop_detector.record_call(
                    call,
                    signature,
                    &outcome.output,
                    outcome.has_changed_files,
                );
            if outcome.has_changed_files {
                state.guided.record_file_change();
            }
            state.declined_calls.extend(outcome.declined_calls);

            let mut result = Message::from_tool_result(call, outcome.output.content);
            if is_repeat {
                result.content += REPEAT_WARNING;
            }
            result.content += &self.report_ended_jobs(context);
            result.environment.extend(
                outcome
                    .output
                    .checklist
                    .map(|checklist| (EnvironmentKey::Plan, checklist)),
            );
            result.file_reads.extend(outcome.output.file_read);
            self.session.append(result.into(), context);
            context.check_cancelled()?;
        }
        Ok(())
    }
}

async fn check_step_limit(step_count: usize, context: &TurnContext<'_>) -> Result<(), AgentError> {
    if step_count == 0 || !step_count.is_multiple_of(MAX_STEPS) {
        return Ok(());
    }
    let question = format!("The model has taken {step_count} steps. Continue?");
    match context.confirm(&question, Detail::None).await? {
        Decision::Allow => Ok(()),
        _ => Err(AgentError::StepLimit { step_count }),
    }
}
