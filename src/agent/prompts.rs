//! Builds the user's messages: a turn's prompt, and the steering messages that are queued during it.

use super::attachments::{self, MessageBuilder, Prompt};
use super::turn::TurnState;
use super::{Agent, AgentError, subagent};
use crate::config::Mode;
use crate::context::environment::{self, EnvironmentSources};
use crate::conversation::{Record, UndoEntryKind};
use crate::event::{Event, EventSink, TurnContext};
use crate::message::Message;
use crate::repair::loops::LoopDetector;
use crate::steering::QueuedLine;
use crate::tokens;

impl Agent {
    pub(super) async fn begin_turn(
        &mut self,
        prompt: &Prompt,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        self.start_hint_search(&prompt.text);
        self.prepare_requests(context).await?;
        let mut message = self.build_message(prompt, state, context).await?;
        if !self.is_subagent {
            self.prepare_verification(state);
        }
        let check = state.verification.initial_check.as_ref();
        let sources = EnvironmentSources {
            workspace: &self.services.workspace,
            profile: self.get_profile(),
            mode: if self.is_subagent {
                Mode::ReadOnly
            } else {
                self.services.policy.mode()
            },
            check_command: check.map(|check| check.command.as_str()),
            includes_file_list: self.services.config.is_repair_enabled(),
        };
        environment::append_environment(
            &mut message,
            sources.list_changes(self.session.messages()),
        );
        self.append_hints(&mut message, context).await?;
        if self.is_subagent {
            message.content += subagent::INSTRUCTION;
        }
        message.content += &self.report_ended_jobs(context);
        self.begin_entry(UndoEntryKind::Prompt(prompt.text.clone()), message, context)
            .await
    }

    /// Adds the queued messages to the open undo entry. One that cannot be sent stays queued for
    /// the read loop.
    pub(super) async fn append_steering(
        &mut self,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        let Some(queue) = context.steering else {
            return Ok(());
        };
        while let Some(text) = queue.take_message() {
            if let Err(error) = self.append_steering_message(&text, state, context).await {
                queue.push(QueuedLine {
                    text,
                    waits_for_turn: true,
                });
                context.check_cancelled()?;
                context.notify(format!(
                    "your message waits for the end of the turn: {error}"
                ));
            }
        }
        Ok(())
    }

    async fn append_steering_message(
        &mut self,
        text: &str,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        context.emit(Event::Steered(text.into()));
        let mut message = self
            .build_message(&text.to_owned().into(), state, context)
            .await?;
        message.is_steering = true;
        self.create_compactor(context)
            .compact_if_needed(Some(&message))
            .await?;
        self.session.append(message.into(), context);
        state.prompt += &format!("\n{text}");
        // The user may have asked for a call again, or have withdrawn the request for a fix.
        state.loop_detector = LoopDetector::default();
        state.verification.is_fix_requested = None;
        Ok(())
    }

    async fn build_message(
        &mut self,
        prompt: &Prompt,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Message, AgentError> {
        let message = attachments::create_prompt_message(prompt);
        self.check_message_size(tokens::estimate(&message.content))?;
        let builder = MessageBuilder {
            message_capacity: self.window.get_message_capacity(),
            model: self.model.clone(),
            executor: self.create_executor(context),
            declined_calls: &mut state.declined_calls,
            message,
        };
        builder.attach_files(&prompt.text).await
    }

    /// Opens an undo entry that starts with `message`. If that cannot fit, nothing is recorded.
    pub(super) async fn begin_entry(
        &mut self,
        kind: UndoEntryKind,
        message: Message,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        self.check_message_size(message.estimate_tokens())?;
        self.record_model(context);
        self.session.append(Record::Begin(kind), context);
        let result = self
            .create_compactor(context)
            .compact_if_needed(Some(&message))
            .await;
        let record = if result.is_ok() {
            message.into()
        } else {
            Record::Discard
        };
        self.session.append(record, context);
        result
    }

    /// Rejects a message of `estimated_tokens` that would not fit after any compaction.
    fn check_message_size(&self, estimated_tokens: usize) -> Result<(), AgentError> {
        let token_count = self.window.to_server_tokens(estimated_tokens);
        if self.window.fits_alone(token_count) {
            return Ok(());
        }
        Err(AgentError::MessageTooLarge {
            token_count,
            context_window: self.window.size(),
            cause: None,
        })
    }
}
