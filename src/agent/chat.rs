//! Sends one chat request, and parses its response as it streams.

use super::progress::ProgressReporter;
use super::{AgentError, Services};
use crate::config::Profile;
use crate::event::{Activity, Event, EventSink, NullSink, Progress, TurnContext};
use crate::message::Message;
use crate::model::{ChatRequest, ModelInfo, StreamSummary};
use crate::repair::parse::stream_parser::{ParsedResponse, ResponseParser};
use crate::repair::repetition::RepetitionDetector;
use crate::tools::ToolRegistry;
use serde_json::Value;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Ollama hides what follows a call unless that is another call. A small model often continues
/// with invented results until the token limit, so its response ends after this time.
const MAX_SILENCE_AFTER_CALL: Duration = Duration::from_secs(2);

/// A small model that describes more calls than this, and makes none, seldom stops by itself.
const MAX_EXAMPLE_CALLS: usize = 1;

pub(super) struct RequestOptions<'a> {
    pub system_prompt: &'a str,
    pub messages: &'a [Rc<Message>],
    /// A last user message that stays out of the history. The response to it is not shown.
    pub ephemeral_message: Option<&'a Message>,
    pub response_schema: Option<&'a Value>,
    pub max_tokens: usize,
    /// Shown until the first token arrives.
    pub activity: Activity,
}

/// Everything that arrived, also if the stream failed.
#[derive(Debug)]
pub(super) struct StreamResult {
    pub raw_text: String,
    pub parsed: ParsedResponse,
    pub summary: StreamSummary,
    pub error: Option<AgentError>,
}

/// The part of a response that has arrived.
struct PartialResponse<'a> {
    parser: ResponseParser<'a>,
    raw_text: String,
    progress: ProgressReporter,
}

pub(super) struct Chat<'a> {
    pub services: &'a Services,
    pub tools: &'a ToolRegistry,
    pub model: &'a mut ModelInfo,
    pub context: &'a TurnContext<'a>,
}

impl Chat<'_> {
    pub async fn send_request(&mut self, options: RequestOptions<'_>) -> StreamResult {
        let context = self.context;
        let messages: Vec<&Message> = options
            .messages
            .iter()
            .map(Rc::as_ref)
            .chain(options.ephemeral_message)
            .collect();
        let request = ChatRequest {
            system_prompt: options.system_prompt,
            messages: &messages,
            tools: &self.tools.schemas(),
            max_tokens: options.max_tokens,
            response_schema: options.response_schema,
            sampling: None,
        };
        // A model without native tools can only write its calls as text.
        let parses_calls =
            self.services.config.is_repair_enabled() || !self.model.capabilities.tools;
        let events: &dyn EventSink = if options.ephemeral_message.is_some() {
            &NullSink
        } else {
            context
        };
        let mut response = PartialResponse {
            parser: ResponseParser::new(parses_calls.then_some(self.tools), events),
            raw_text: String::new(),
            progress: ProgressReporter::default(),
        };
        // After a result, such a response usually quotes the call that it answers.
        response.parser.runs_explained_reads = self.services.get_profile(self.model)
            == Profile::Small
            && messages
                .last()
                .is_some_and(|message| message.prompt_text().is_some());
        self.report_start(options.activity);
        let start_time = Instant::now();
        let (mut summary, error) = match context
            .run_cancellable(self.read_stream(&request, &mut response))
            .await
        {
            Ok(Ok(summary)) => (summary, None),
            Ok(Err(error)) => (StreamSummary::default(), Some(error)),
            Err(cancelled) => (StreamSummary::default(), Some(cancelled.into())),
        };

        // Some servers report no timings.
        let usage = &mut summary.usage;
        if let Some(first_token_time) = response.progress.first_token_time
            && usage.prefill_duration.is_zero()
            && usage.generation_duration.is_zero()
        {
            usage.prefill_duration = first_token_time - start_time;
            usage.generation_duration = first_token_time.elapsed();
        }
        // A response that loom ends early has no count from the server.
        if usage.prompt_tokens == 0 && usage.completion_tokens == 0 {
            usage.completion_tokens = response.progress.token_count;
        }
        self.services.record_request(summary.usage);
        if error.is_none() {
            self.model.is_loaded = true;
        }
        tracing::info!(usage = ?summary.usage, truncated = summary.is_truncated, ?error, elapsed = ?start_time.elapsed(), "chat");
        tracing::debug!(text = response.raw_text, calls = ?summary.calls, "response");

        let is_complete = error.is_none() && !summary.is_truncated;
        let parsed = if is_complete {
            response.parser.finish(summary.calls.is_empty())
        } else {
            response.parser.abort()
        };
        StreamResult {
            raw_text: response.raw_text,
            parsed,
            summary,
            error,
        }
    }

    fn report_start(&self, activity: Activity) {
        if !self.model.is_loaded {
            return self.context.emit(Event::Waiting(Activity::LoadingModel));
        }
        self.context.emit(Event::Waiting(activity.clone()));
        if let Activity::ReadingPrompt { token_count } = activity
            && let Some(time_left) = self.model.read_speed.estimate_duration(token_count)
        {
            self.context.emit(Event::Progress(Progress::Reading {
                token_count,
                time_left,
            }));
        }
    }

    async fn read_stream(
        &mut self,
        request: &ChatRequest<'_>,
        response: &mut PartialResponse<'_>,
    ) -> Result<StreamSummary, AgentError> {
        let mut stream = self
            .services
            .model_client
            .start_chat(self.model, request, self.context)
            .await?;
        let mut detector = RepetitionDetector::default();
        let mut byte_count = 0;
        let is_small = self.services.get_profile(self.model) == Profile::Small;
        loop {
            let max_silence = if is_small && stream.has_complete_call() {
                MAX_SILENCE_AFTER_CALL
            } else {
                Duration::MAX
            };
            let result = tokio::time::timeout(max_silence, stream.read_delta(self.model)).await;
            let Some(delta) = result.unwrap_or(Ok(None))? else {
                break;
            };
            response.progress.record_delta(&delta, self.context);
            response.parser.push_thinking(&delta.thinking);
            response.parser.push(&delta.text);
            response.raw_text.push_str(&delta.text);
            if detector.detect_repetition(&delta.thinking)
                || detector.detect_repetition(&delta.text)
            {
                return Err(AgentError::RepetitiveResponse);
            }
            if is_small && response.parser.example_count > MAX_EXAMPLE_CALLS {
                break;
            }
            byte_count += delta.thinking.len() + delta.text.len();
            if byte_count > request.get_max_bytes() {
                let mut summary = stream.into_summary();
                summary.is_truncated = true;
                return Ok(summary);
            }
        }
        Ok(stream.into_summary())
    }
}
