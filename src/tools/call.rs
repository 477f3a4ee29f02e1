//! The stages of one call: its contexts, its prepared form, and its output or error.

use super::search::SearchFallback;
use super::{TaskRunner, paths};
use crate::approval::{Denial, Effect, Policy};
use crate::confusable;
use crate::conversation::Conversation;
use crate::event::{CallStatus, Cancelled, TurnContext};
use crate::message::{FileRead, Image};
use crate::process::CommandResult;
use crate::process::jobs::{JobOwner, Jobs};
use crate::sandbox::{Access, Sandbox};
use crate::workspace::{Workspace, resolve_symlinks};
use futures_util::future::LocalBoxFuture;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallOrigin {
    Model,
    /// The check. It counts as hung after `max_silence` without output.
    Check {
        is_approved: bool,
        max_silence: Option<Duration>,
    },
    /// The edit that the fix loop has found.
    FixLoop,
    /// A file that is attached to a prompt.
    Attachment,
    /// A `!command` that the user typed.
    User,
}

pub struct PrepareContext<'a> {
    pub workspace: &'a Workspace,
    pub policy: &'a Policy,
    pub conversation: &'a Conversation,
    pub origin: CallOrigin,
    pub max_result_tokens: usize,
    pub context_window: usize,
    pub default_timeout: Duration,
    pub search_fallback: SearchFallback,
}

impl PrepareContext<'_> {
    /// Resolves a call's `path` argument. A name that only looks like an existing one matches it.
    pub fn resolve_path(&self, path: &str) -> PathBuf {
        let resolved = self.workspace.resolve_path(path);
        if resolved.exists() {
            return resolved;
        }
        // A new file under `/tmp` must be where the sandboxed commands see it.
        let private_path = self
            .workspace
            .to_private_temp_path(&resolved)
            .filter(|_| self.policy.is_auto());
        self.workspace
            .resolve_path(confusable::match_path(&private_path.unwrap_or(resolved)))
    }
}

#[derive(Clone, Copy)]
pub struct ExecutionContext<'a> {
    pub turn: &'a TurnContext<'a>,
    pub call_id: &'a str,

    pub policy: &'a Policy,
    /// Confines any command that the call runs.
    pub confinement: Option<(&'a Sandbox, &'a Access)>,
    /// The file that records when a command ends.
    pub end_marker: Option<&'a Path>,
    pub jobs: &'a Jobs,
    /// The owner of a job that the call starts.
    pub job_owner: &'a JobOwner,
    pub task_runner: &'a dyn TaskRunner,
}

type RunFn =
    dyn for<'a> FnOnce(ExecutionContext<'a>) -> LocalBoxFuture<'a, Result<ToolOutput, ToolError>>;

/// A validated call, which has had no effect yet.
pub struct PreparedCall {
    pub effect: Effect,
    run: Box<RunFn>,
}

impl PreparedCall {
    pub fn new(
        effect: Effect,
        run: impl AsyncFnOnce(ExecutionContext) -> Result<ToolOutput, ToolError> + 'static,
    ) -> Self {
        Self {
            effect,
            run: Box::new(move |context| Box::pin(run(context))),
        }
    }

    /// Returns a call that has no effect and yields `output`.
    pub fn from_output(output: ToolOutput) -> Self {
        Self::new(Effect::None, async |_| Ok(output))
    }

    /// Returns a call that runs `read` on another thread, with the resolved `path`, if that exists.
    pub(super) fn from_read(
        path: &str,
        context: &PrepareContext,
        read: impl FnOnce(&Path, &Workspace, &CancellationToken) -> anyhow::Result<ToolOutput>
        + Send
        + 'static,
    ) -> Self {
        let path = context.resolve_path(path);
        let workspace = context.workspace.clone();
        Self::new(Effect::Read(path.clone()), async move |context| {
            let task = move |cancel_token: &CancellationToken| match path.try_exists() {
                _ if resolve_symlinks(&path) != path => Err(anyhow::anyhow!(
                    "the path has changed since it was approved. Try again."
                )),
                Ok(false) => Err(paths::build_not_found_error(&path, &workspace)),
                _ => read(&path, &workspace, cancel_token),
            };
            Ok(context.turn.run_blocking(task).await??)
        })
    }

    pub async fn run(self, context: ExecutionContext<'_>) -> Result<ToolOutput, ToolError> {
        (self.run)(context).await
    }
}

#[derive(Debug, Default)]
pub struct ToolOutput {
    /// The result for the model.
    pub content: String,
    /// A few words for the user.
    pub summary: String,
    /// The call ran and reported a failure, such as a non-zero exit code.
    pub is_failure: bool,
    /// The call printed nothing, and `content` only says so.
    pub is_empty: bool,
    pub file_read: Option<FileRead>,
    pub image: Option<Image>,
    /// The hosts that needed approval while there was no user to ask.
    pub declined_hosts: Vec<String>,
    /// The same for the calls of a sub-agent.
    pub declined_calls: Vec<String>,
    /// The text of a new plan, which a compaction keeps.
    pub checklist: Option<String>,
    /// Only the check has one.
    pub command_result: Option<CommandResult>,
}

impl ToolOutput {
    pub fn new(content: impl Into<String>, summary: impl Into<String>) -> Self {
        Self {
            content: content.into(),
            summary: summary.into(),
            ..Self::default()
        }
    }
}

/// Why a call has no output. The text is for the model.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("there is no tool named {name}. The tools are: {}", known_names.join(", "))]
    UnknownTool {
        name: String,
        known_names: Vec<String>,
    },
    #[error("the arguments were not a valid JSON object. Call it again.")]
    ArgumentsNotAnObject,
    #[error("the argument `{argument}` is missing. Call {tool_name} again with it.")]
    MissingArgument { tool_name: String, argument: String },
    #[error("{tool_name} has no argument `{argument}`, so it did not run. Its arguments are: {}", known_names.join(", "))]
    UnknownArgument {
        tool_name: String,
        argument: String,
        known_names: Vec<String>,
    },
    #[error("`{argument}` must be a string. Call it again with the value in quotes.")]
    NotAString { argument: String },
    #[error("bad arguments: {0}. Call it again.")]
    InvalidArguments(serde_json::Error),
    /// The tool rejected the call while preparing it.
    #[error("{0:#}")]
    Rejected(anyhow::Error),
    #[error(transparent)]
    Denied(Denial),
    #[error(
        "the connection to {0} was declined: it needs approval, and nobody is there to give it."
    )]
    HostNeedsApproval(String),
    #[error("interrupted by the user")]
    Cancelled(#[from] Cancelled),
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

impl ToolError {
    pub fn to_status(&self) -> CallStatus {
        match self {
            Self::UnknownTool { .. }
            | Self::ArgumentsNotAnObject
            | Self::MissingArgument { .. }
            | Self::UnknownArgument { .. }
            | Self::NotAString { .. }
            | Self::InvalidArguments(_)
            | Self::Rejected(_) => CallStatus::Invalid,
            Self::Denied(_) | Self::HostNeedsApproval(_) => CallStatus::Denied,
            Self::Cancelled(_) => CallStatus::Cancelled,
            Self::Failed(_) => CallStatus::Failed,
        }
    }
}
