//! The token budget: how the window is divided among the conversation, a result and a response.
//!
//! A count is in the server's tokens, unless its name or its comment says that it is an estimate.

use super::prefill::PromptCache;
use super::token_counter::TokenCounter;
use crate::message::{Message, estimate_total_tokens};
use std::rc::Rc;

/// No request is sent that leaves fewer tokens for the response.
pub const MIN_RESPONSE_TOKENS: usize = 128;
const MIN_RESULT_TOKENS: usize = 40;
/// For the frame of a result, and for the note in a truncated one.
const RESULT_OVERHEAD_TOKENS: usize = 50;
/// A template may render a past turn with more tokens than the server counted at the time.
const TEMPLATE_MARGIN_TOKENS: usize = 32;

#[derive(Debug)]
pub struct ContextWindow {
    size: usize,
    /// The estimate for the system prompt and the tools.
    fixed_tokens: usize,
    counter: TokenCounter,
    /// After a compaction that freed too little, the next one waits for this many tokens.
    min_compaction_tokens: usize,
    pub cache: PromptCache,
}

impl ContextWindow {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            fixed_tokens: 0,
            counter: TokenCounter::default(),
            min_compaction_tokens: 0,
            cache: PromptCache::default(),
        }
    }

    /// Discards all counts, for a new session or model.
    pub fn reset(&mut self, size: usize) {
        self.cache.invalidate();
        *self = Self::new(size);
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn limit_size(&mut self, max_size: usize) {
        self.size = self.size.min(max_size);
    }

    pub fn set_fixed_tokens(&mut self, estimated_tokens: usize) {
        self.fixed_tokens = estimated_tokens;
    }

    /// Records that another conversation with the same system prompt and tools has used the cache.
    pub fn keep_only_fixed_cache(&mut self) {
        self.cache.cached_tokens = self.fixed_tokens;
    }

    /// Returns the count behind `/context`, `[ctx N/M]` and the compaction trigger.
    pub fn count_used_tokens(&self, messages: &[Rc<Message>]) -> usize {
        self.counter.count_tokens(self.fixed_tokens, messages)
    }

    pub fn to_server_tokens(&self, estimated_tokens: usize) -> usize {
        self.counter.to_server_tokens(estimated_tokens)
    }

    /// Records the count that the server reported for `messages`, if it is plausible.
    pub fn observe_count(&mut self, messages: &[Rc<Message>], server_tokens: usize) {
        self.counter
            .observe_count(self.fixed_tokens, messages, server_tokens);
    }

    /// Records that `messages` overflowed the window, with the `prompt_tokens` that the error gave.
    pub fn record_overflow(&mut self, messages: &[Rc<Message>], prompt_tokens: Option<usize>) {
        let min_tokens = self
            .size
            .max(self.count_used_tokens(messages))
            .min(u32::MAX as usize);
        self.counter.set_count(
            self.fixed_tokens,
            messages,
            prompt_tokens.unwrap_or(min_tokens),
        );
    }

    /// Returns true if a request of `used_tokens` leaves enough tokens for a response.
    pub fn fits(&self, used_tokens: usize) -> bool {
        self.get_remaining_tokens(used_tokens) >= MIN_RESPONSE_TOKENS
    }

    /// Returns true if a message of `token_count` fits beside the system prompt and the tools.
    pub fn fits_alone(&self, token_count: usize) -> bool {
        self.fits(self.fixed_tokens + token_count)
    }

    /// Returns the response limit. vLLM rejects a request if that and the prompt exceed the window.
    pub fn get_max_response_tokens(
        &self,
        messages: &[Rc<Message>],
        ephemeral_message: Option<&Message>,
    ) -> usize {
        let ephemeral_tokens = ephemeral_message.map_or(0, Message::estimate_tokens);
        let remaining_tokens =
            self.get_remaining_tokens(self.count_used_tokens(messages) + ephemeral_tokens);
        let unconfirmed_tokens = self
            .counter
            .count_unconfirmed_tokens(self.fixed_tokens, messages)
            + ephemeral_tokens;
        let margin = TEMPLATE_MARGIN_TOKENS + unconfirmed_tokens / 4;
        // For Ollama, 0 means no limit.
        remaining_tokens
            .saturating_sub(margin)
            .max(remaining_tokens / 2)
            .max(1)
    }

    /// Returns the estimated tokens for a result that `later_call_count` other results will follow.
    pub fn get_max_result_tokens(
        &self,
        messages: &[Rc<Message>],
        later_call_count: usize,
    ) -> usize {
        let reserved_tokens =
            self.size / 10 + later_call_count * (MIN_RESULT_TOKENS + RESULT_OVERHEAD_TOKENS);
        let remaining_tokens = self.get_remaining_tokens(self.count_used_tokens(messages));
        let token_budget = remaining_tokens
            .saturating_sub(reserved_tokens)
            .min(self.size / 4);
        let estimated_budget = self.counter.to_estimated_tokens(token_budget);
        estimated_budget
            .saturating_sub(RESULT_OVERHEAD_TOKENS)
            .max(MIN_RESULT_TOKENS)
    }

    /// Returns the estimated tokens that all messages together can have.
    pub fn get_message_capacity(&self) -> usize {
        self.counter
            .to_estimated_tokens(self.get_remaining_tokens(self.fixed_tokens))
    }

    /// Returns the estimated tokens of `messages` that fit in a summary request, beside
    /// `reserved_tokens` for the instruction and the summary.
    pub fn get_summary_input_budget(
        &self,
        messages: &[Rc<Message>],
        reserved_tokens: usize,
    ) -> usize {
        let token_budget = self.get_remaining_tokens(self.fixed_tokens + reserved_tokens) * 9 / 10;
        // After an overflow, the server's total is more reliable than the recent calibration.
        let message_tokens = self
            .count_used_tokens(messages)
            .saturating_sub(self.fixed_tokens)
            .max(1);
        let scaled_budget = token_budget * estimate_total_tokens(messages) / message_tokens;
        self.counter
            .to_estimated_tokens(token_budget)
            .min(scaled_budget)
    }

    pub fn get_compaction_threshold(&self) -> usize {
        self.size * 4 / 5
    }

    pub fn needs_compaction(&self, used_tokens: usize) -> bool {
        used_tokens
            >= self
                .get_compaction_threshold()
                .max(self.min_compaction_tokens)
            || !self.fits(used_tokens)
    }

    /// Returns the estimated tokens of messages that a compaction aims for, so that half of the
    /// window is free after `incoming_tokens`.
    pub fn get_compaction_target(&self, incoming_tokens: usize) -> usize {
        let free_tokens = self
            .size
            .saturating_sub(self.fixed_tokens + incoming_tokens);
        let target = free_tokens
            .saturating_sub(self.size / 2)
            .max(free_tokens / 4);
        self.counter.to_estimated_tokens(target)
    }

    /// Defers the next compaction until half of the space above `used_tokens` is used.
    pub fn defer_compaction(&mut self, used_tokens: usize) {
        self.min_compaction_tokens = used_tokens.midpoint(self.size);
    }

    pub fn reset_compaction_threshold(&mut self) {
        self.min_compaction_tokens = 0;
    }

    /// Keeps 2% of `used_tokens` as a margin for the error of the estimate.
    fn get_remaining_tokens(&self, used_tokens: usize) -> usize {
        self.size.saturating_sub(used_tokens + used_tokens / 50)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{FRAME_TOKENS, Role};

    /// Returns a message with an estimate of exactly `token_count`.
    fn create_message(token_count: usize) -> Rc<Message> {
        Rc::new(Message::new(
            Role::User,
            "1".repeat(token_count - FRAME_TOKENS),
        ))
    }

    fn create_window() -> ContextWindow {
        let mut window = ContextWindow::new(8000);
        window.set_fixed_tokens(500);
        window
    }

    #[test]
    fn the_budgets_follow_the_used_tokens() {
        for (message_tokens, later_calls, response, result, needs_compaction) in [
            (500, 0, 6698, 1950, false),
            (5000, 0, 1195, 1540, false),
            (5000, 10, 1195, 640, false),
            (5899, 0, 737, 624, false),
            (5900, 0, 736, 622, true),
            (9000, 0, 1, 40, true),
        ] {
            let window = create_window();
            let messages = [create_message(message_tokens)];
            let actual = (
                window.get_max_response_tokens(&messages, None),
                window.get_max_result_tokens(&messages, later_calls),
                window.needs_compaction(window.count_used_tokens(&messages)),
            );
            assert_eq!(
                actual,
                (response, result, needs_compaction),
                "{message_tokens} tokens"
            );
        }
    }

    #[test]
    fn only_a_plausible_server_count_replaces_the_estimate() {
        // Each row has the server's counts after each of two messages of 1,000 estimated tokens.
        for (server_counts, expected) in [
            ([0, 0], 2500),
            ([1400, 2300], 2300),
            ([100, 0], 2500),
            ([1500, 20], 2500),
            // The first count doubles the calibration ratio.
            ([2700, 0], 4700),
        ] {
            let mut window = create_window();
            let mut messages = Vec::new();
            for server_tokens in server_counts {
                messages.push(create_message(1000));
                window.observe_count(&messages, server_tokens);
            }
            assert_eq!(
                window.count_used_tokens(&messages),
                expected,
                "{server_counts:?}"
            );
        }
    }

    #[test]
    fn a_deferred_compaction_waits_unless_no_response_fits() {
        let mut window = create_window();
        window.defer_compaction(7000);
        assert_eq!(
            [7000, 7500].map(|tokens| window.needs_compaction(tokens)),
            [false, true]
        );
        window.defer_compaction(7700);
        assert_eq!(
            [7700, 7750].map(|tokens| window.needs_compaction(tokens)),
            [false, true]
        );
    }
}
