//! Removes the cause of a failed or truncated request. `Ok` means that it can be sent again.

use super::error::DROPPED_CALL_NOTE;
use super::{Agent, AgentError};
use crate::conversation::Record;
use crate::event::{EventSink, TurnContext};
use crate::message::{Message, Role};
use crate::model::{ModelError, Protocol, ServerErrorKind};
use crate::repair::parse::stream_parser::ParsedResponse;

const MIN_AUTOMATIC_WINDOW: usize = 2048;

/// The recoveries that are allowed only once for one response.
#[derive(Debug, Default)]
pub(super) struct RecoveryState {
    has_handled_overflow: bool,
    has_handled_crash: bool,
}

impl Agent {
    pub(super) async fn recover_from_truncation(
        &mut self,
        partial: &ParsedResponse,
        state: &mut RecoveryState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        // With half of the window free, the response is too long and not the conversation.
        if self.count_used_tokens() > self.window.size() / 2 && !state.has_handled_overflow {
            state.has_handled_overflow = true;
            if self.create_compactor(context).compact_in_turn(None).await? {
                context.notify(
                    "the reply was truncated because the window was full: asking again".into(),
                );
                return Ok(());
            }
        }
        let has_dropped_call = partial.has_unparsable_call;
        let note = if has_dropped_call {
            DROPPED_CALL_NOTE
        } else {
            ""
        };
        self.append_partial_response(
            &partial.text,
            &format!("[This reply was cut off at the length limit.{note}]"),
            context,
        );
        Err(AgentError::ResponseTruncated { has_dropped_call })
    }

    pub(super) async fn recover_from_error(
        &mut self,
        error: ModelError,
        partial_text: &str,
        state: &mut RecoveryState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        match error.server_error_kind().cloned() {
            Some(ServerErrorKind::ContextOverflow {
                prompt_tokens,
                context_window,
            }) => {
                if let Some(size) = context_window {
                    self.limit_window(size, context);
                }
                self.window
                    .record_overflow(self.session.messages(), prompt_tokens);
                self.recover_from_overflow(error, state, context).await?;
            }
            Some(ServerErrorKind::ToolsUnsupported) if self.model.capabilities.tools => {
                self.model.capabilities.tools = false;
                context.notify(format!(
                    "{} does not support tools, so they go in its prompt",
                    self.model.name
                ));
            }
            Some(ServerErrorKind::ThinkingUnsupported) if self.model.capabilities.thinking => {
                self.model.capabilities.thinking = false;
            }
            Some(ServerErrorKind::RolesMustAlternate) if !self.model.requires_alternating_roles => {
                self.model.requires_alternating_roles = true;
            }
            Some(ServerErrorKind::OutOfMemory) if self.can_halve_window() => {
                self.model.requested_context_window /= 2;
                self.window.limit_size(self.model.requested_context_window);
                context.notify(format!(
                    "the model does not fit in memory: the window is halved to {}",
                    self.window.size()
                ));
                self.create_compactor(context)
                    .compact_if_needed(None)
                    .await?;
            }
            Some(ServerErrorKind::Crashed) if !state.has_handled_crash => {
                state.has_handled_crash = true;
                context.notify("the model's process stopped: trying once more".into());
            }
            _ => return Err(self.keep_partial_text(partial_text, error.into(), context)),
        }
        Ok(())
    }

    /// Records the `text` that the user saw before `error`, and returns `error`.
    pub(super) fn keep_partial_text(
        &mut self,
        text: &str,
        error: AgentError,
        events: &dyn EventSink,
    ) -> AgentError {
        let marker = match error {
            AgentError::Cancelled(_) => "[Interrupted by the user.]",
            _ => "[This reply broke off.]",
        };
        if !text.is_empty() {
            self.append_partial_response(text, marker, events);
        }
        error
    }

    /// Asks Ollama once how it has loaded the model, which can reduce the window.
    pub(super) async fn check_loaded_model(&mut self, context: &TurnContext<'_>) {
        if self.model.is_placement_checked {
            return;
        }
        self.model.is_placement_checked = true;
        let lookup = self
            .services
            .model_client
            .find_loaded_model(&self.model.name, context);
        let Ok(Some(loaded)) = context.run_cancellable(lookup).await else {
            return;
        };
        if let Some(size) = loaded.context_window {
            self.limit_window(size, context);
        }
        if let percent @ 1..100 = loaded.gpu_percent {
            context.notify(format!(
                "only {percent}% of {} is on the GPU and the rest runs on the CPU: a lower --ctx would be faster",
                self.model.name
            ));
        }
    }

    async fn recover_from_overflow(
        &mut self,
        error: ModelError,
        state: &mut RecoveryState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        if !state.has_handled_overflow {
            state.has_handled_overflow = true;
            let has_freed_tokens = self.create_compactor(context).compact_in_turn(None).await?;
            // vLLM also rejects a prompt that fits, if the response limit does not.
            if has_freed_tokens || self.window.fits(self.count_used_tokens()) {
                return Ok(());
            }
        }
        let Some(prompt) = self
            .session
            .messages()
            .last()
            .filter(|message| message.prompt_text().is_some())
        else {
            return Err(error.into());
        };
        let token_count = self.window.to_server_tokens(prompt.estimate_tokens());
        self.session.append(Record::Discard, context);
        Err(AgentError::MessageTooLarge {
            token_count,
            context_window: self.window.size(),
            cause: Some(Box::new(error)),
        })
    }

    /// Only Ollama can change its window, and one that the user configured is kept.
    fn can_halve_window(&self) -> bool {
        self.services.model_client.protocol() == Protocol::Ollama
            && self.services.config.context_window.is_none()
            && self.model.requested_context_window >= 2 * MIN_AUTOMATIC_WINDOW
    }

    fn limit_window(&mut self, real_size: usize, events: &dyn EventSink) {
        let size = self.window.size();
        if real_size < size {
            events.notify(format!(
                "the server's real window is {real_size} tokens, not {size}: using that"
            ));
            self.window.limit_size(real_size);
        }
    }

    fn append_partial_response(&mut self, text: &str, marker: &str, events: &dyn EventSink) {
        let message = Message::new(Role::Assistant, format!("{text}\n{marker}").trim_start());
        self.session.append(message.into(), events);
    }
}
