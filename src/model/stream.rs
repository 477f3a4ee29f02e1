//! A streamed chat response, independent of the wire format.

use super::http::{HttpClient, LineReader};
use super::{ModelError, ModelInfo, Protocol, ollama, openai};
use crate::event::Progress;
use crate::message::RawCall;
use crate::text;
use serde::de::DeserializeOwned;
use std::ops::AddAssign;
use std::time::Duration;

/// The time allowed for the end of a finished response, so that its connection can be reused.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
    pub prefill_duration: Duration,
    pub generation_duration: Duration,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt_tokens += other.prompt_tokens;
        self.completion_tokens += other.completion_tokens;
        self.prefill_duration = self.prefill_duration.saturating_add(other.prefill_duration);
        self.generation_duration = self
            .generation_duration
            .saturating_add(other.generation_duration);
    }
}

#[derive(Debug, Default)]
pub struct Delta {
    pub text: String,
    pub thinking: String,
    pub has_call_fragment: bool,
    pub prompt_progress: Option<Progress>,
}

/// What a stream carries besides text.
#[derive(Debug, Default)]
pub struct StreamSummary {
    pub calls: Vec<RawCall>,
    pub usage: Usage,
    /// The response reached the token limit.
    pub is_truncated: bool,
    /// The server has sent a finish reason. The usage may still follow.
    pub(super) has_finish_reason: bool,
    /// The finish reason, if it means that the server stopped the response.
    pub(super) abort_reason: Option<String>,
    /// The server has sent its last line.
    pub(super) is_closed: bool,
}

/// Dropping it closes the connection, which stops the generation.
pub struct ResponseStream<'a> {
    reader: LineReader,
    http: &'a HttpClient,
    protocol: Protocol,
    summary: StreamSummary,
}

impl<'a> ResponseStream<'a> {
    pub(super) fn new(reader: LineReader, http: &'a HttpClient, protocol: Protocol) -> Self {
        Self {
            reader,
            http,
            protocol,
            summary: StreamSummary::default(),
        }
    }

    /// Returns the next delta, which may be empty, or `None` at the end of a complete response.
    /// Records in `model` which field the server uses for thinking.
    pub async fn read_delta(&mut self, model: &mut ModelInfo) -> Result<Option<Delta>, ModelError> {
        if self.summary.is_closed {
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.reader.read_to_end()).await;
            return Ok(None);
        }
        match self.reader.read_line().await? {
            Some(line) => self.decode_line(&line, model).map(Some),
            None if self.summary.has_finish_reason => Ok(None),
            None => Err(ModelError::IncompleteStream),
        }
    }

    /// Only Ollama sends each call whole.
    pub fn has_complete_call(&self) -> bool {
        self.protocol == Protocol::Ollama && !self.summary.calls.is_empty()
    }

    pub fn into_summary(self) -> StreamSummary {
        self.summary
    }

    fn decode_line(&mut self, line: &str, model: &mut ModelInfo) -> Result<Delta, ModelError> {
        let payload = match self.protocol {
            Protocol::Ollama => line,
            Protocol::OpenAi => openai::extract_payload(line, &mut self.summary),
        };
        if payload.is_empty() {
            return Ok(Delta::default());
        }
        let delta = match self.protocol {
            Protocol::Ollama => ollama::decode_chunk(self.parse_chunk(payload)?, &mut self.summary),
            Protocol::OpenAi => openai::decode_chunk(
                self.parse_chunk(payload)?,
                &mut self.summary,
                &mut model.reasoning_field,
            ),
        };
        if let Some(reason) = self.summary.abort_reason.take() {
            return Err(ModelError::Aborted { reason });
        }
        delta.ok_or_else(|| self.http.parse_error(None, payload).into())
    }

    fn parse_chunk<T: DeserializeOwned>(&self, payload: &str) -> Result<T, ModelError> {
        serde_json::from_str(payload).map_err(|error| {
            let address = self.http.address.clone();
            if error.is_data() {
                ModelError::UnexpectedResponse {
                    address,
                    cause: text::format_preview(&error.to_string(), 200),
                }
            } else {
                ModelError::InvalidLine {
                    address,
                    line: text::format_preview(payload, 80),
                }
            }
        })
    }
}

/// Converts a server's token count. Zero, a negative count and an absurd one mean "not reported".
pub(super) fn to_token_count(count: Option<i64>) -> Option<usize> {
    let count = u32::try_from(count?).ok()?;
    (count > 0).then_some(count as usize)
}
