//! The state of the server's prompt cache, and the request that fills it while the user types.

use crate::message::{FRAME_TOKENS, Message, Role};
use crate::model::{ChatRequest, ModelClient, ModelError, ModelInfo, Protocol};
use futures_util::FutureExt;
use std::rc::Rc;
use std::time::{Duration, SystemTime};
use tokio::task::JoinHandle;

#[derive(Debug)]
struct PrefillTask {
    /// Yields the server's count for the request.
    handle: JoinHandle<Result<usize, ModelError>>,
    has_placeholder_message: bool,
}

#[derive(Debug, Default)]
pub struct PromptCache {
    /// The server has read the conversation in the form that the next request will have.
    is_current: bool,
    pub cached_tokens: usize,
    /// Wall-clock time, which also advances while the machine sleeps.
    last_request_time: Option<SystemTime>,
    task: Option<PrefillTask>,
}

impl PromptCache {
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    pub fn has_expired(&self, keep_alive: Duration) -> bool {
        self.last_request_time
            .is_some_and(|time| time.elapsed().is_ok_and(|idle| idle >= keep_alive))
    }

    /// Call this after a change to the start of the prompt.
    pub fn invalidate(&mut self) {
        self.is_current = false;
        self.cached_tokens = 0;
        if let Some(task) = self.task.take() {
            task.handle.abort();
        }
    }

    pub fn record_request(&mut self, cached_tokens: usize) {
        self.cached_tokens = cached_tokens;
        self.last_request_time = Some(SystemTime::now());
    }

    /// Most templates drop a turn's thinking at the next user message, which changes the prompt.
    pub fn record_response(&mut self, messages: &[Rc<Message>]) {
        let mut turn = messages
            .iter()
            .rev()
            .take_while(|message| message.role != Role::User);
        self.is_current = turn.all(|message| message.thinking.is_empty());
    }

    /// Sends `request` in the background.
    pub fn start_prefill(
        &mut self,
        client: &ModelClient,
        model: &ModelInfo,
        request: &ChatRequest,
    ) {
        // Without a final user message, a server would continue the last answer, or refuse.
        let has_placeholder_message =
            !request.messages.is_empty() || client.protocol() == Protocol::OpenAi;
        let placeholder_message = Message::new(Role::User, ".");
        let mut messages = request.messages.to_vec();
        if has_placeholder_message {
            messages.push(&placeholder_message);
        }
        let prefill = client.prefill(
            model,
            &ChatRequest {
                messages: &messages,
                ..*request
            },
        );
        self.task = Some(PrefillTask {
            handle: tokio::spawn(prefill),
            has_placeholder_message,
        });
        self.is_current = true;
        self.last_request_time = Some(SystemTime::now());
    }

    /// Returns the server's count for the conversation if the prefill has succeeded.
    /// An unfinished prefill continues in the background.
    pub fn take_prefill_count(&mut self) -> Option<usize> {
        let task = self.task.take()?;
        let token_count = task.handle.now_or_never()?.ok()?.ok()?;
        let placeholder_tokens = if task.has_placeholder_message {
            FRAME_TOKENS
        } else {
            0
        };
        Some(token_count.saturating_sub(placeholder_tokens))
    }
}
