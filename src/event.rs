//! The boundary between the core and a front end: events, permission requests and cancellation.
//!
//! Events and requests own their data, so they can cross a channel.

use crate::checklist::PlanStep;
use crate::steering::SteeringQueue;
use crate::verify::Verdict;
use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The core waits for this until the next event.
    Waiting(Activity),
    /// How far the current activity has come.
    Progress(Progress),
    Thinking(String),
    Text(String),
    ResponseEnded,
    Attached {
        path: String,
        summary: String,
    },
    /// Ranked search has added these matches to the prompt.
    HintsAdded(Vec<String>),
    CallStarted {
        call_id: String,
        tool_name: String,
        arguments: Map<String, Value>,
        /// The tool and the arguments that identify its target.
        title: String,
        is_repaired: bool,
    },
    /// Output of a command that is still running.
    CallOutput {
        call_id: String,
        text: String,
    },
    CallFinished {
        call_id: String,
        tool_name: String,
        status: CallStatus,
        summary: String,
        /// The result as the model gets it.
        content: String,
        /// The change, unless a permission request has shown it.
        diff: Option<String>,
    },
    /// A call event of the sub-agent that the call `call_id` runs.
    Nested {
        call_id: String,
        event: Box<Event>,
    },
    PlanUpdated(Vec<PlanStep>),
    /// A queued message is being sent to the model.
    Steered(String),
    Notice(String),
    /// One line about a candidate of the fix loop.
    FixAttempt(String),
    TurnEnded {
        changed_files: Vec<String>,
        verdict: Option<Verdict>,
        used_tokens: usize,
        context_window: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Connecting,
    WaitingForBusyServer,
    Pulling {
        completed_bytes: u64,
        total_bytes: u64,
    },
    LoadingModel,
    ReadingPrompt {
        token_count: usize,
    },
    Thinking,
    Writing,
    Summarizing,
    StartingMcpServers,
    CallingMcpServer {
        name: String,
    },
    TakingSnapshot,
    RunningCommand,
    Downloading,
    CheckingEarlierVersion,
    SearchingForFix,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The server has `token_count` tokens left to read.
    Reading {
        token_count: usize,
        time_left: Duration,
    },
    /// It has written `token_count` tokens, the first of them `elapsed` ago.
    Writing {
        token_count: usize,
        elapsed: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallStatus {
    Succeeded,
    /// The call ran and failed.
    Failed,
    /// The call did not run, since its tool or its arguments are invalid.
    Invalid,
    /// The call did not run, since the policy or the user denied it.
    Denied,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Detail {
    #[default]
    None,
    Text(String),
    Diff(String),
}

#[derive(Clone, Debug, Default)]
pub struct PermissionRequest {
    /// The call that waits for the decision, if there is one.
    pub call_id: Option<String>,
    pub title: String,
    pub detail: Detail,
    /// What `Decision::AllowAlways` would grant. `None` if that decision is not offered.
    pub grant_description: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow,
    AllowAlways,
    /// Like `AllowAlways`, and the grant is saved for the project.
    AllowAndSave,
    Deny {
        reason: String,
    },
    /// There is no user to ask.
    NonInteractive,
}

pub trait EventSink {
    fn emit(&self, event: Event);

    fn notify(&self, text: String) {
        tracing::info!(text, "notice");
        self.emit(Event::Notice(text));
    }

    fn notify_all(&self, texts: Vec<String>) {
        for text in texts {
            self.notify(text);
        }
    }
}

/// Discards every event.
pub struct NullSink;

impl EventSink for NullSink {
    fn emit(&self, _: Event) {}
}

pub trait Frontend: EventSink {
    /// Returns false if `request_permission` always yields `Decision::NonInteractive`.
    fn is_interactive(&self) -> bool;

    fn request_permission(&self, request: PermissionRequest) -> LocalBoxFuture<'_, Decision>;

    /// Returns the index of the option that the user chooses, or `None` if there is no picker.
    fn select(&self, _title: String, _options: Vec<String>) -> LocalBoxFuture<'_, Option<usize>> {
        Box::pin(async { None })
    }
}

/// The error of an operation that the user cancelled.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

/// What a front end supplies for one turn or one command.
pub struct TurnContext<'a> {
    pub frontend: &'a dyn Frontend,
    pub cancel_token: CancellationToken,
    /// `None` if the user cannot send a message during the turn.
    pub steering: Option<&'a SteeringQueue>,
}

impl EventSink for TurnContext<'_> {
    fn emit(&self, event: Event) {
        self.frontend.emit(event);
    }
}

impl TurnContext<'_> {
    pub async fn request_permission(
        &self,
        request: PermissionRequest,
    ) -> Result<Decision, Cancelled> {
        let call_id = request.call_id.clone();
        let title = request.title.clone();
        let decision = self
            .run_cancellable(self.frontend.request_permission(request))
            .await?;
        tracing::info!(call_id, title, ?decision, "permission");
        Ok(decision)
    }

    /// Asks a yes-or-no question that belongs to no call.
    pub async fn confirm(&self, title: &str, detail: Detail) -> Result<Decision, Cancelled> {
        let request = PermissionRequest {
            title: title.into(),
            detail,
            ..PermissionRequest::default()
        };
        self.request_permission(request).await
    }

    /// Returns the index of the option that the user chooses, or `None` if there is no picker.
    pub async fn select(
        &self,
        title: &str,
        options: Vec<String>,
    ) -> Result<Option<usize>, Cancelled> {
        self.run_cancellable(self.frontend.select(title.into(), options))
            .await
    }

    pub fn check_cancelled(&self) -> Result<(), Cancelled> {
        if self.cancel_token.is_cancelled() {
            Err(Cancelled)
        } else {
            Ok(())
        }
    }

    /// Awaits `future`, and drops it if the user cancels.
    pub async fn run_cancellable<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> Result<T, Cancelled> {
        self.cancel_token
            .run_until_cancelled(future)
            .await
            .ok_or(Cancelled)
    }

    /// Runs `task` on another thread, so that the front end still reads keys.
    /// `task` should return early once the token that it gets is cancelled.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        task: impl FnOnce(&CancellationToken) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<anyhow::Result<T>, Cancelled> {
        let cancel_token = self.cancel_token.clone();
        let handle = tokio::task::spawn_blocking(move || task(&cancel_token));
        self.run_cancellable(async { handle.await? }).await
    }
}
