//! `execute_call`, the only way that anything runs: the model's calls, the check, attachments and
//! the user's `!command`.

use super::authorization::{Authorization, Authorizer};
use super::command_paths::CommandPaths;
use super::subagent::Parent;
use super::{Services, jobs};
use crate::approval::{Denial, Effect, FileWrite};
use crate::conversation::{Conversation, Record};
use crate::event::{CallStatus, Event, EventSink, TurnContext};
use crate::file_change::{FileChange, FileState};
use crate::message::ToolCall;
use crate::model::ModelInfo;
use crate::repair::calls::RepairedCall;
use crate::repair::{RepairMode, guided};
use crate::session::Session;
use crate::tools::search::phrases;
use crate::tools::{
    CallOrigin, ExecutionContext, PrepareContext, PreparedCall, ToolError, ToolKind, ToolOutput,
    ToolRegistry,
};
use crate::undo::Snapshot;
use crate::{git, tokens};

use std::rc::Rc;
use std::time::Instant;

const MIN_ERROR_TOKENS: usize = 100;

#[derive(Debug)]
pub(super) struct ToolOutcome {
    pub status: CallStatus,
    /// After an error, it reports that error.
    pub output: ToolOutput,
    pub has_changed_files: bool,
    /// What needed approval while there was no user to ask: the call, or its connections.
    pub declined_calls: Vec<String>,
    /// A change that no permission request has shown.
    diff: Option<String>,
}

impl ToolOutcome {
    fn from_output(output: ToolOutput) -> Self {
        let status = if output.is_failure {
            CallStatus::Failed
        } else {
            CallStatus::Succeeded
        };
        Self {
            status,
            output,
            has_changed_files: false,
            declined_calls: Vec::new(),
            diff: None,
        }
    }

    fn from_error(error: &ToolError, max_tokens: usize) -> Self {
        let cause = tokens::truncate(&error.to_string(), max_tokens.max(MIN_ERROR_TOKENS), "");
        let summary = cause.lines().next().unwrap_or_default();
        let declined_hosts = match error {
            ToolError::HostNeedsApproval(host) => vec![host.clone()],
            _ => Vec::new(),
        };
        let output = ToolOutput {
            is_failure: true,
            declined_hosts,
            ..ToolOutput::new(format!("Error: {cause}"), summary)
        };
        Self {
            status: error.to_status(),
            ..Self::from_output(output)
        }
    }
}

pub(super) struct Executor<'a> {
    pub services: &'a Rc<Services>,
    pub model: &'a ModelInfo,
    pub context_window: usize,
    pub is_subagent: bool,
    pub tools: &'a ToolRegistry,
    pub session: &'a mut Session,
    pub context: &'a TurnContext<'a>,
    pub repair_mode: RepairMode,
}

impl<'a> Executor<'a> {
    /// Prepares, authorizes and runs a call, and records its file changes.
    /// It cannot fail: every error becomes the call's output.
    pub async fn execute_call(
        &mut self,
        repaired: &RepairedCall,
        origin: CallOrigin,
        max_result_tokens: usize,
    ) -> ToolOutcome {
        let call = &repaired.call;
        let start_time = Instant::now();
        if let Some(original_path) = &repaired.original_path {
            let path = call.get_string_argument("path").unwrap_or_default();
            self.context.notify(format!(
                "{original_path} does not exist, so the call uses {path}"
            ));
        }
        if !matches!(origin, CallOrigin::User | CallOrigin::Attachment) {
            self.context.emit(Event::CallStarted {
                call_id: call.id.clone(),
                tool_name: call.name.clone(),
                arguments: call.arguments.clone(),
                title: match self.tools.get_kind(&call.name) {
                    Some(ToolKind::Plan) => call.name.clone(),
                    _ => call.to_string(),
                },
                is_repaired: repaired.is_repaired,
            });
        }
        let outcome = match self.try_execute(repaired, origin, max_result_tokens).await {
            Ok(outcome) => outcome,
            Err(error) => self.handle_refusal(call, &error, max_result_tokens),
        };
        tracing::info!(id = call.id, tool = call.name, ?origin, status = ?outcome.status, elapsed = ?start_time.elapsed(), "call");
        if origin != CallOrigin::Attachment {
            self.context.emit(Event::CallFinished {
                call_id: call.id.clone(),
                tool_name: call.name.clone(),
                status: outcome.status,
                summary: outcome.output.summary.clone(),
                content: outcome.output.content.clone(),
                diff: outcome.diff.clone(),
            });
        }
        outcome
    }

    /// Gives an id to a `call` that loom makes itself, and executes it.
    pub async fn execute_synthetic_call(
        &mut self,
        mut call: ToolCall,
        origin: CallOrigin,
        max_result_tokens: usize,
    ) -> ToolOutcome {
        call.id = self.services.create_call_id();
        self.execute_call(&call.into(), origin, max_result_tokens)
            .await
    }

    /// Fails if the call does not start.
    async fn try_execute(
        &mut self,
        repaired: &RepairedCall,
        origin: CallOrigin,
        max_result_tokens: usize,
    ) -> Result<ToolOutcome, ToolError> {
        let tool = self.tools.require(&repaired.call.name)?;
        if repaired.has_invalid_arguments {
            return Err(ToolError::ArgumentsNotAnObject);
        }
        // Such a path is resolved in the sandbox's own `/tmp`.
        let names_temp_path = repaired
            .call
            .arguments
            .values()
            .any(|value| value.as_str().is_some_and(|text| text.starts_with("/tmp")));
        if names_temp_path && self.services.policy.is_auto() {
            self.services.initialize_sandbox(self.context).await;
        }
        let mut prepare_context = create_prepare_context(
            self.services,
            self.session.conversation(),
            origin,
            max_result_tokens,
            self.context_window,
        );
        if self.repair_mode == RepairMode::Guided {
            prepare_context.search_fallback = guided::find_near_misses;
        }
        let prepared = tool.prepare(&repaired.call.arguments, &prepare_context)?;
        if self.is_subagent && !is_allowed_in_subagent(tool.kind, &prepared.effect) {
            return Err(ToolError::Denied(Denial::Subagent));
        }
        if origin != CallOrigin::User && !matches!(prepared.effect, Effect::None | Effect::Read(_))
        {
            self.record_job_changes().await;
        }
        let authorization = match origin {
            // The user's own command is neither confined nor undoable.
            CallOrigin::User => Authorization::default(),
            _ => {
                let authorizer = Authorizer {
                    services: self.services,
                    context: self.context,
                    session_id: self.session.id(),
                    call: repaired,
                    effect: &prepared.effect,
                    is_approved: matches!(
                        origin,
                        CallOrigin::Check {
                            is_approved: true,
                            ..
                        }
                    ),
                };
                let result = authorizer.authorize().await;
                result.inspect_err(|_| self.services.undo.finish_command(self.session.id()))?
            }
        };
        Ok(self
            .run_prepared(
                &repaired.call.id,
                prepared,
                authorization,
                max_result_tokens,
            )
            .await)
    }

    async fn run_prepared(
        &mut self,
        call_id: &str,
        prepared: PreparedCall,
        authorization: Authorization<'_>,
        max_result_tokens: usize,
    ) -> ToolOutcome {
        let mut planned_changes = Vec::new();
        let mut diff = None;
        if let Effect::Write(write) = &prepared.effect {
            self.record_head_commit();
            planned_changes = self.record_planned_write(write);
            diff = (!authorization.was_shown_to_user).then(|| write.diff.clone());
        } else if authorization.snapshot.is_some() {
            self.record_head_commit();
        }
        let paths = match &prepared.effect {
            Effect::Command(command) => {
                CommandPaths::new(command, &authorization, &self.services.workspace)
            }
            _ => CommandPaths::default(),
        };
        let job_count = self.services.jobs.list().len();
        let parent = Parent {
            services: self.services,
            model: self.model,
            tools: self.tools,
            system_prompt: self.session.conversation().system_prompt(),
            context_window: self.context_window,
        };
        let context = ExecutionContext {
            jobs: &self.services.jobs,
            job_owner: &jobs::get_current_owner(self.session),
            task_runner: &parent,
            turn: self.context,
            call_id,

            policy: &self.services.policy,
            confinement: authorization
                .sandbox
                .map(|sandbox| (sandbox, &authorization.access)),
            end_marker: authorization
                .snapshot
                .as_ref()
                .and_then(|snapshot| snapshot.end_marker.as_deref()),
        };
        let mut outcome = match prepared.run(context).await {
            Ok(output) => ToolOutcome {
                has_changed_files: !planned_changes.is_empty(),
                diff,
                ..ToolOutcome::from_output(output)
            },
            Err(error) => {
                self.record_changes(planned_changes.iter().map(FileChange::reversed).collect());
                ToolOutcome::from_error(&error, max_result_tokens)
            }
        };
        for path in &paths.creatable {
            self.services.workspace.add_generated_secret(path);
        }
        let mut changes = Vec::new();
        if let Some(snapshot) = authorization.snapshot {
            changes = self.record_observed_changes(snapshot, &paths).await;
            outcome.has_changed_files = !changes.is_empty();
        }
        if let Some(new_job) = self.services.jobs.list().get(job_count) {
            let created = changes
                .into_iter()
                .filter(|change| change.before == FileState::Absent && !change.is_directory());
            new_job.written_paths.replace(
                created
                    .map(|change| change.path)
                    .chain(paths.redirected)
                    .collect(),
            );
        }
        outcome
            .declined_calls
            .append(&mut outcome.output.declined_calls);
        for host in &outcome.output.declined_hosts {
            self.context.notify(format!("declined a connection to {host}: there is no terminal to ask on. See `allow_hosts` in the config"));
            outcome.declined_calls.push(format!("connect({host})"));
        }
        outcome
    }

    fn handle_refusal(
        &self,
        call: &ToolCall,
        error: &ToolError,
        max_result_tokens: usize,
    ) -> ToolOutcome {
        let mut outcome = ToolOutcome::from_error(error, max_result_tokens);
        if matches!(error, ToolError::Denied(Denial::NonInteractive)) {
            self.context.notify(format!(
                "declined {call}: there is no terminal to ask on. See --allow and --mode"
            ));
            outcome.declined_calls.push(call.to_string());
        }
        outcome
    }

    /// The changes are recorded before the write, so that undo knows of them after a kill.
    fn record_planned_write(&mut self, write: &FileWrite) -> Vec<FileChange> {
        let changes = self
            .services
            .undo
            .prepare_write(&write.path, &write.content)
            .unwrap_or_else(|error| {
                let warning =
                    format!("/undo cannot restore edits: its store cannot be written: {error}");
                self.services.warn_once(warning, self.context);
                vec![FileChange::new(
                    &write.path,
                    FileState::Unknown,
                    FileState::Unknown,
                )]
            });
        self.record_changes(changes.clone());
        changes
    }

    /// Records the changes since `snapshot` that are not another process's, and returns them.
    async fn record_observed_changes(
        &mut self,
        snapshot: Snapshot,
        paths: &CommandPaths,
    ) -> Vec<FileChange> {
        let undo = self.services.undo.clone();
        let result = tokio::task::spawn_blocking(move || undo.find_changes(&snapshot)).await;
        let mut changes = result
            .map_err(Into::into)
            .flatten()
            .unwrap_or_else(|error| {
                self.context.notify(format!(
                    "/undo cannot restore what this command changed: {error:#}"
                ));
                Vec::new()
            });
        self.separate_job_changes(&mut changes, paths);
        self.record_changes(changes.clone());
        self.services.undo.finish_command(self.session.id());
        changes
    }

    pub fn record_changes(&mut self, changes: Vec<FileChange>) {
        if !changes.is_empty() {
            self.session.append(Record::Files(changes), self.context);
        }
    }

    fn record_head_commit(&mut self) {
        let entry = self.session.conversation().undo_entries().last();
        if entry.is_some_and(|entry| entry.head_commit.is_none()) {
            let commit = git::get_head_commit(&self.services.workspace.root);
            self.session.append(Record::Head(commit), self.context);
        }
    }
}

fn is_allowed_in_subagent(kind: ToolKind, effect: &Effect) -> bool {
    let starts_job = matches!(effect, Effect::Command(command) if command.is_background);
    effect.is_read_only() && !starts_job && !matches!(kind, ToolKind::Plan | ToolKind::Task)
}

pub(super) fn create_prepare_context<'a>(
    services: &'a Services,
    conversation: &'a Conversation,
    origin: CallOrigin,
    max_result_tokens: usize,
    context_window: usize,
) -> PrepareContext<'a> {
    PrepareContext {
        workspace: &services.workspace,
        policy: &services.policy,
        conversation,
        origin,
        max_result_tokens,
        context_window,
        default_timeout: services.config.timeout(),
        search_fallback: phrases::find_related,
    }
}
