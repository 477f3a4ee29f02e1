//! Requests candidates from the model, and stops each response at the end of its code block.

use super::suspects::Suspect;
use super::{Candidate, prompt, reply};
use crate::event::{Activity, Event, EventSink};
use crate::message::{Message, Role};
use crate::model::{ChatRequest, ModelClient, ModelError, ModelInfo, Sampling, Usage};
use crate::repair::repetition::RepetitionDetector;
use crate::tokens;
use std::time::Instant;

/// The tokens allowed for the explanation, and for thinking unless that is off.
const MAX_EXPLANATION_TOKENS: usize = 200;
const MAX_THINKING_TOKENS: usize = 4096;

pub struct Sampler<'a> {
    pub client: &'a ModelClient,
    pub model: &'a ModelInfo,
    pub context_window: usize,
    /// Is called once for each request.
    pub record_usage: &'a dyn Fn(Usage),
}

/// Records a request's usage also if the request is dropped before the server has reported it.
struct UsageGuard<'a> {
    usage: Usage,
    first_token_time: Option<Instant>,
    record_usage: &'a dyn Fn(Usage),
}

impl Drop for UsageGuard<'_> {
    fn drop(&mut self) {
        self.usage.generation_duration = self
            .first_token_time
            .map(|time| time.elapsed())
            .unwrap_or_default();
        (self.record_usage)(self.usage);
    }
}

impl Sampler<'_> {
    /// Returns `None` if the response has no code for one of the `suspects`.
    pub(super) async fn request_candidate(
        &self,
        text: &str,
        suspects: &[Suspect],
        sampling: Sampling,
        events: &dyn EventSink,
    ) -> Result<Option<Candidate>, ModelError> {
        let message = Message::new(Role::User, text);
        let code_tokens: usize = suspects
            .iter()
            .map(|suspect| tokens::estimate(suspect.get_text()))
            .sum();
        let thinking_tokens = if self.model.may_think() {
            MAX_THINKING_TOKENS
        } else {
            0
        };
        let free_tokens = self
            .context_window
            .saturating_sub(message.estimate_tokens() * 3 / 2);
        let request = ChatRequest {
            system_prompt: prompt::SYSTEM_PROMPT,
            messages: &[&message],
            tools: &[],
            max_tokens: (MAX_EXPLANATION_TOKENS + 2 * code_tokens + thinking_tokens)
                .min(free_tokens)
                .max(1),
            response_schema: None,
            sampling: Some(sampling),
        };
        let usage = Usage {
            prompt_tokens: message.estimate_tokens(),
            ..Usage::default()
        };
        let mut guard = UsageGuard {
            usage,
            first_token_time: None,
            record_usage: self.record_usage,
        };
        events.emit(Event::Waiting(Activity::SearchingForFix));
        let mut model = self.model.clone();
        let mut stream = self.client.start_chat(&model, &request, events).await?;
        let mut detector = RepetitionDetector::default();
        let mut response = String::new();
        let mut block_count = 0;
        while let Some(delta) = stream.read_delta(&mut model).await? {
            guard.first_token_time.get_or_insert_with(Instant::now);
            guard.usage.completion_tokens +=
                usize::from(!delta.text.is_empty() || !delta.thinking.is_empty());
            response += &delta.text;
            if delta.text.contains('`') {
                let blocks = reply::list_code_blocks(&response);
                let candidate = (block_count..blocks.len())
                    .find_map(|index| reply::splice_last_block(&blocks[..=index], suspects));
                block_count = blocks.len();
                // A model may quote the faulty function before it corrects it.
                if candidate.as_ref().is_some_and(|candidate| {
                    candidate.text != candidate.file.text || block_count > 1
                }) {
                    tracing::debug!(response, "candidate");
                    return Ok(candidate);
                }
            }
            if detector.detect_repetition(&delta.thinking)
                || detector.detect_repetition(&delta.text)
                || response.len() > request.get_max_bytes()
            {
                break;
            }
        }
        tracing::debug!(response, "no new candidate");
        Ok(reply::list_code_blocks(&response)
            .iter()
            .find_map(|block| reply::splice_block(block, suspects)))
    }
}
