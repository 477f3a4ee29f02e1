//! Runs a compaction: it requests the summary, and falls back to pruning if there is none.

use super::AgentError;
use super::chat::{Chat, RequestOptions};
use crate::context::compaction::{self, CompactionPlan, CompactionPlanner};
use crate::context::{ContextWindow, MIN_RESPONSE_TOKENS};
use crate::conversation::{Compaction, Record, UndoEntryKind};
use crate::event::{Activity, EventSink};
use crate::message::{Message, Role, estimate_total_tokens};
use crate::repair::retry;
use crate::session::Session;
use crate::text;
use anyhow::anyhow;
use std::rc::Rc;

pub(super) const NOTHING_TO_COMPACT: &str =
    "nothing to compact: the conversation is too short to gain from a summary";
/// A thinking model spends part of its response before the summary starts.
const THINKING_TOKENS: usize = 2000;
const SUMMARY_KEY: &str = "summary";
const MISSING_SUMMARY: &str =
    "(No summary could be made. The earlier messages are gone from the context.)";

pub(super) struct Compactor<'a> {
    pub chat: Chat<'a>,
    pub session: &'a mut Session,
    pub window: &'a mut ContextWindow,
}

impl Compactor<'_> {
    pub fn can_free_tokens(&self) -> bool {
        self.create_plan(self.window.get_compaction_target(0), false)
            .is_some()
    }

    /// Compacts as an undo entry of its own, and returns a report.
    pub async fn compact_manually(&mut self, focus: &str) -> Result<String, AgentError> {
        let used_tokens = self.count_used_tokens();
        let target_tokens = self.window.get_compaction_target(0);
        let Some(plan) = self.create_plan(target_tokens, false) else {
            return Ok(NOTHING_TO_COMPACT.into());
        };
        let compaction = self.build_compaction(&plan, target_tokens, focus).await?;
        self.session
            .append(Record::Begin(UndoEntryKind::Compaction), self.chat.context);
        Ok(self.apply_compaction(compaction, used_tokens))
    }

    /// Compacts if the conversation, with `incoming`, is over the threshold.
    /// Fails if it then still leaves too few tokens for a response.
    pub async fn compact_if_needed(
        &mut self,
        incoming: Option<&Message>,
    ) -> Result<(), AgentError> {
        if self
            .window
            .needs_compaction(self.count_used_tokens() + self.count_tokens(incoming))
        {
            self.compact_in_turn(incoming).await?;
        }
        let used_tokens = self.count_used_tokens() + self.count_tokens(incoming);
        if self.window.fits(used_tokens) {
            return Ok(());
        }
        Err(AgentError::ContextFull {
            used_tokens,
            context_window: self.window.size(),
        })
    }

    /// Compacts as part of the open undo entry. Returns true if that freed any tokens.
    pub async fn compact_in_turn(
        &mut self,
        incoming: Option<&Message>,
    ) -> Result<bool, AgentError> {
        let initial_estimate = estimate_total_tokens(self.session.messages());
        let incoming_tokens = self.count_tokens(incoming);
        let target_tokens = self.window.get_compaction_target(incoming_tokens);
        if let Some(plan) = self.create_plan(
            target_tokens,
            incoming.is_none_or(|message| message.is_steering),
        ) {
            let used_tokens = self.count_used_tokens();
            let compaction = self
                .build_automatic_compaction(&plan, target_tokens, incoming_tokens)
                .await?;
            if compaction.summary.is_some() && plan.drops_piped_input {
                self.notify(
                    "the piped input no longer fits, so only a summary of it remains: raise --ctx",
                );
            }
            if !compaction.is_empty() {
                let report = self.apply_compaction(compaction, used_tokens);
                self.notify(&report);
            }
        }
        self.window
            .defer_compaction(self.count_used_tokens() + incoming_tokens);
        Ok(estimate_total_tokens(self.session.messages()) < initial_estimate)
    }

    /// Fails only if the user cancels.
    async fn build_automatic_compaction(
        &mut self,
        plan: &CompactionPlan,
        target_tokens: usize,
        incoming_tokens: usize,
    ) -> Result<Compaction, AgentError> {
        // Piped input cannot be read again, so it is kept while pruning frees enough.
        if plan.drops_piped_input
            && let Some(pruning) = self.prune_if_sufficient(target_tokens, self.window.size() / 20)
        {
            return Ok(pruning);
        }
        let error = match self.build_compaction(plan, target_tokens, "").await {
            Ok(compaction) => return Ok(compaction),
            Err(error @ AgentError::Cancelled(_)) => return Err(error),
            Err(error) => error,
        };
        self.notify(&format!("the summary failed: {error}"));
        if let Some(pruning) = self.prune_if_sufficient(target_tokens, incoming_tokens) {
            return Ok(pruning);
        }
        self.notify("dropping the oldest messages, except for your prompts");
        Ok(plan.to_compaction(MISSING_SUMMARY))
    }

    /// Returns a pruning of old results if that leaves space for a response and `extra_tokens`.
    fn prune_if_sufficient(&self, target_tokens: usize, extra_tokens: usize) -> Option<Compaction> {
        let messages = self.session.messages();
        let pruning = compaction::prune_results(messages, target_tokens);
        let freed_estimate =
            estimate_total_tokens(messages) - estimate_total_tokens(&pruning.apply_to(messages));
        let used_tokens = (self.count_used_tokens() + extra_tokens)
            .saturating_sub(self.window.to_server_tokens(freed_estimate));
        self.window.fits(used_tokens).then_some(pruning)
    }

    async fn build_compaction(
        &mut self,
        plan: &CompactionPlan,
        target_tokens: usize,
        focus: &str,
    ) -> Result<Compaction, AgentError> {
        let instruction = Message::new(
            Role::User,
            compaction::format_instruction(focus, plan.max_summary_tokens),
        );
        let mut input = self.session.messages().to_vec();
        let request_tokens = self.count_used_tokens() + self.count_tokens(Some(&instruction));
        if !self
            .window
            .fits(request_tokens + plan.max_summary_tokens / 4)
        {
            let pruning = compaction::prune_results(&input, target_tokens);
            input = pruning.apply_to(&input);
            if estimate_total_tokens(&input) <= target_tokens && !pruning.is_empty() {
                return Ok(pruning);
            }
            let reserved_tokens =
                instruction.estimate_tokens() + plan.max_summary_tokens + MIN_RESPONSE_TOKENS;
            let token_budget = self
                .window
                .get_summary_input_budget(self.session.messages(), reserved_tokens);
            input = compaction::take_newest_messages(&input, token_budget).to_vec();
            self.notify("the window is too full to summarize all of it: the summary leaves the oldest parts out");
        }
        let summary = self
            .request_summary(&input, &instruction, plan.max_summary_tokens)
            .await?;
        let compaction = plan.to_compaction(&summary);
        let messages = self.session.messages();
        if estimate_total_tokens(&compaction.apply_to(messages)) >= estimate_total_tokens(messages)
        {
            return Err(anyhow!("the summary is no shorter than what it would replace").into());
        }
        Ok(compaction)
    }

    /// Appends `instruction` to the cached `messages`, so that the server reads only that.
    /// A response without a summary is retried once, under a schema.
    async fn request_summary(
        &mut self,
        messages: &[Rc<Message>],
        instruction: &Message,
        max_summary_tokens: usize,
    ) -> Result<String, AgentError> {
        let thinking_tokens = if self.chat.model.capabilities.thinking {
            THINKING_TOKENS
        } else {
            0
        };
        let remaining_tokens = self
            .window
            .get_max_response_tokens(messages, Some(instruction));
        let schema = retry::build_string_schema(SUMMARY_KEY);
        let mut has_call = false;
        for response_schema in [None, Some(&schema)] {
            let options = RequestOptions {
                system_prompt: &self.session.conversation().system_prompt().text,
                messages,
                ephemeral_message: Some(instruction),
                response_schema,
                max_tokens: remaining_tokens
                    .min(max_summary_tokens + thinking_tokens)
                    .max(1),
                activity: Activity::Summarizing,
            };
            let result = self.chat.send_request(options).await;
            if let Some(error) = result.error {
                return Err(error);
            }
            has_call |= !result.summary.calls.is_empty()
                || !result.parsed.calls.is_empty()
                || result.parsed.has_unparsable_call;
            let summary = match response_schema {
                Some(_) => retry::extract_string(&result.raw_text, SUMMARY_KEY).unwrap_or_default(),
                None if has_call => continue,
                None => result.parsed.text,
            };
            if !summary.trim().is_empty() {
                return Ok(summary
                    + if result.summary.is_truncated {
                        " [cut]"
                    } else {
                        ""
                    });
            }
        }
        let cause = if has_call {
            "the model answered with a tool call"
        } else {
            "the model's summary was empty"
        };
        Err(anyhow!(cause).into())
    }

    /// Returns a report that compares the new count with `initial_tokens`.
    fn apply_compaction(&mut self, compaction: Compaction, initial_tokens: usize) -> String {
        if !compaction.pruned_results.is_empty() {
            let results = text::pluralize(compaction.pruned_results.len(), "old tool result");
            self.notify(&format!("replaced {results} with one-line stubs"));
        }
        self.session
            .append(Record::Compaction(compaction), self.chat.context);
        self.window.cache.invalidate();
        format!(
            "compacted: ~{initial_tokens} → ~{} tokens",
            self.count_used_tokens()
        )
    }

    fn create_plan(&self, target_tokens: usize, is_mid_turn: bool) -> Option<CompactionPlan> {
        let workspace = &self.chat.services.workspace;
        let entries = self.session.conversation().undo_entries().iter().rev();
        let changed_files =
            workspace.format_changed_files(entries.flat_map(|entry| entry.file_changes.values()));
        CompactionPlanner {
            messages: self.session.messages(),
            target_tokens,
            is_mid_turn,
            changed_files,
            workspace,
        }
        .create_plan()
    }

    fn count_used_tokens(&self) -> usize {
        self.window.count_used_tokens(self.session.messages())
    }

    fn count_tokens(&self, message: Option<&Message>) -> usize {
        self.window
            .to_server_tokens(message.map_or(0, Message::estimate_tokens))
    }

    fn notify(&self, text: &str) {
        self.chat.context.notify(text.into());
    }
}
