//! Counts the tokens of a request: the server's last count, plus an estimate for later messages.

use crate::message::{Message, estimate_total_tokens};
use std::rc::Rc;

/// Added to both sides of the calibration ratio, so that one short message cannot swing it.
const CALIBRATION_PRIOR: f64 = 200.0;

/// The server's count for a request, with loom's estimate for the same request.
#[derive(Clone, Copy, Debug)]
struct Measurement {
    message_count: usize,
    estimated_tokens: usize,
    server_tokens: usize,
}

/// In every method, `fixed_tokens` is the estimate for the system prompt and the tools.
#[derive(Debug, Default)]
pub(super) struct TokenCounter {
    last_measurement: Option<Measurement>,
    /// Decaying sums for recent messages, by the server's count and by the estimate.
    recent_server_tokens: f64,
    recent_estimated_tokens: f64,
    /// One version of Ollama counts only the tokens that it had not cached.
    does_server_undercount: bool,
}

impl TokenCounter {
    pub fn count_tokens(&self, fixed_tokens: usize, messages: &[Rc<Message>]) -> usize {
        let base = self.get_base(fixed_tokens, messages);
        base.server_tokens
            + self.to_server_tokens(estimate_total_tokens(&messages[base.message_count..]))
    }

    /// Returns the part of `count_tokens` that the server has not confirmed.
    pub fn count_unconfirmed_tokens(&self, fixed_tokens: usize, messages: &[Rc<Message>]) -> usize {
        let measurement = self.find_valid_measurement(fixed_tokens, messages);
        self.count_tokens(fixed_tokens, messages)
            - measurement.map_or(0, |measurement| measurement.server_tokens)
    }

    /// Records the server's count for `messages` if it is plausible. Zero means "not reported".
    pub fn observe_count(
        &mut self,
        fixed_tokens: usize,
        messages: &[Rc<Message>],
        server_tokens: usize,
    ) {
        if server_tokens == 0 {
            return;
        }
        let is_measured = self
            .find_valid_measurement(fixed_tokens, messages)
            .is_some();
        let base = self.get_base(fixed_tokens, messages);
        let added_tokens = estimate_total_tokens(&messages[base.message_count..]);
        // Some tokenizers need far fewer tokens than the estimate. Many templates drop thinking.
        let min_base_tokens = base.server_tokens * if is_measured { 9 } else { 3 } / 10;
        let thinking_tokens = messages
            .iter()
            .map(|message| message.thinking.len() / 3)
            .sum();
        let min_tokens = (min_base_tokens + added_tokens * 3 / 10).saturating_sub(thinking_tokens);
        if server_tokens < min_tokens {
            self.does_server_undercount |= is_measured;
        } else if !self.does_server_undercount
            || server_tokens > self.count_tokens(fixed_tokens, messages)
        {
            self.set_count(fixed_tokens, messages, server_tokens);
        }
    }

    /// Records the server's count for `messages` unconditionally.
    pub fn set_count(
        &mut self,
        fixed_tokens: usize,
        messages: &[Rc<Message>],
        server_tokens: usize,
    ) {
        let base = self.get_base(fixed_tokens, messages);
        let added_tokens = estimate_total_tokens(&messages[base.message_count..]);
        if added_tokens as f64 > CALIBRATION_PRIOR / 2.0 {
            let added_server_tokens = server_tokens.saturating_sub(base.server_tokens);
            self.recent_server_tokens =
                self.recent_server_tokens / 2.0 + added_server_tokens as f64;
            self.recent_estimated_tokens = self.recent_estimated_tokens / 2.0 + added_tokens as f64;
        }
        self.last_measurement = Some(Measurement {
            message_count: messages.len(),
            estimated_tokens: base.estimated_tokens + added_tokens,
            server_tokens,
        });
    }

    pub fn to_server_tokens(&self, estimated_tokens: usize) -> usize {
        (estimated_tokens as f64 * self.get_calibration_ratio()) as usize
    }

    pub fn to_estimated_tokens(&self, server_tokens: usize) -> usize {
        (server_tokens as f64 / self.get_calibration_ratio()) as usize
    }

    fn get_calibration_ratio(&self) -> f64 {
        let ratio = (self.recent_server_tokens + CALIBRATION_PRIOR)
            / (self.recent_estimated_tokens + CALIBRATION_PRIOR);
        ratio.clamp(1.0, 4.0)
    }

    /// Returns the last measurement if its request is still a prefix of `messages`.
    fn find_valid_measurement(
        &self,
        fixed_tokens: usize,
        messages: &[Rc<Message>],
    ) -> Option<Measurement> {
        let measurement = self.last_measurement?;
        let prefix = messages.get(..measurement.message_count)?;
        (fixed_tokens + estimate_total_tokens(prefix) == measurement.estimated_tokens)
            .then_some(measurement)
    }

    /// Returns the valid measurement, or else the estimate for the fixed part.
    fn get_base(&self, fixed_tokens: usize, messages: &[Rc<Message>]) -> Measurement {
        let fixed_part = Measurement {
            message_count: 0,
            estimated_tokens: fixed_tokens,
            server_tokens: fixed_tokens,
        };
        self.find_valid_measurement(fixed_tokens, messages)
            .unwrap_or(fixed_part)
    }
}
