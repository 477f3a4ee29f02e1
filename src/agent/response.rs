//! Gets one usable response: it sends the request, and retries an invalid response.

use super::chat::{Chat, RequestOptions, StreamResult};
use super::executor::create_prepare_context;
use super::recovery::RecoveryState;
use super::turn::TurnState;
use super::{Agent, AgentError};
use crate::event::{Activity, Event, EventSink, TurnContext};
use crate::message::{FRAME_TOKENS, Message, Role};
use crate::model::{ModelError, ServerErrorKind, Usage};
use crate::repair::RepairMode;
use crate::repair::guided::{self, GuidedContext, GuidedDefect, PromptAnalysis};
use crate::repair::loops::Progress;
use crate::repair::parse::stream_parser::ParsedResponse;
use crate::repair::parse::text_calls;
use crate::repair::response::{Response, ResponseReader};
use crate::repair::retry::{self, Retry, RetryContext};
use crate::repair::validation::{Defect, validate_response};
use crate::tools::CallOrigin;

const MAX_RETRIES: usize = 2;
/// The time for fewer tokens is mostly overhead.
const MIN_MEASURED_TOKENS: usize = 15;

/// The result of one request that the server completed.
struct Completion {
    response: Response,
    usage: Usage,
    /// The server's parser rejected the model's call.
    parser_error: Option<ModelError>,
}

impl Agent {
    /// Adds the model's next response to the conversation, and returns it.
    pub(super) async fn request_response(
        &mut self,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<Response, AgentError> {
        let mode = self.get_repair_mode();
        let progress = state.loop_detector.finish_step();
        let mut retry = match progress {
            Progress::LoopDetected => Some(self.choose_retry(Defect::Loop, state)),
            Progress::RepeatedLastCall if mode == RepairMode::Guided => {
                Some(self.choose_retry(Defect::Guided(GuidedDefect::NoProgress), state))
            }
            _ => None,
        };
        let mut remaining_retries = if mode == RepairMode::Off || progress == Progress::LoopDetected
        {
            0
        } else {
            MAX_RETRIES
        };
        let mut recovery = RecoveryState::default();
        loop {
            let Completion {
                response,
                usage,
                parser_error,
            } = self
                .request_completion(retry.as_ref(), &mut recovery, context)
                .await?;
            let validation = self.validate(&response, retry.as_ref(), remaining_retries > 0, state);
            if validation.is_ok() && retry.is_some() && !response.text.is_empty() {
                context.emit(Event::Text(response.text.clone()));
            }
            context.emit(Event::ResponseEnded);
            let Err(defect) = validation else {
                state
                    .guided
                    .record_response(&response, retry.as_ref(), &state.loop_detector);
                self.record_response(&response, usage, retry.is_some(), context)
                    .await;
                return Ok(response);
            };
            if remaining_retries == 0 {
                return Err(
                    parser_error.map_or(AgentError::InvalidResponse(defect), AgentError::Model)
                );
            }
            remaining_retries -= 1;
            if defect.is_repeat() {
                state.loop_detector.record_discarded_repeat();
            }
            retry = Some(self.choose_retry(defect, state));
        }
    }

    fn validate(
        &self,
        response: &Response,
        retry: Option<&Retry>,
        can_retry: bool,
        state: &TurnState,
    ) -> Result<(), Defect> {
        // A server can ignore the answer-only schema, and a new call ends the loop.
        let mut signatures = response
            .calls
            .iter()
            .map(|repaired| self.tools.compute_signature(&repaired.call));
        if retry.is_some_and(|retry| retry.defect == Defect::Loop)
            && signatures.any(|signature| state.loop_detector.is_new_call(&signature))
        {
            return Ok(());
        }
        if self.get_repair_mode() != RepairMode::Guided {
            return validate_response(response, retry, None);
        }
        let prepare_context = create_prepare_context(
            &self.services,
            self.session.conversation(),
            CallOrigin::Model,
            0,
            self.window.size(),
        );
        let guided_context = GuidedContext {
            state: &state.guided,
            tools: &self.tools,
            loop_detector: &state.loop_detector,
            messages: self.session.messages(),
            edits: guided::inspect_edits(response, &self.tools, &prepare_context),
            can_retry,
        };
        validate_response(response, retry, Some(&guided_context))
    }

    fn choose_retry(&self, defect: Defect, state: &TurnState) -> Retry {
        let is_guided = self.get_repair_mode() == RepairMode::Guided;
        let prompt_analysis =
            is_guided.then(|| PromptAnalysis::new(&state.prompt, &self.services.workspace));
        let context = RetryContext {
            tools: &self.tools,
            prompt: &state.prompt,
            loop_detector: &state.loop_detector,
            has_changed_files: self.session.conversation().has_changed_files(),
            prompt_analysis: prompt_analysis.as_ref(),
        };
        retry::choose_retry(defect, &context)
    }

    async fn record_response(
        &mut self,
        response: &Response,
        usage: Usage,
        is_retry: bool,
        context: &TurnContext<'_>,
    ) {
        let mut message = Message::new(Role::Assistant, &response.text);
        message.thinking = response.thinking.clone();
        message.calls = response
            .calls
            .iter()
            .map(|repaired| repaired.call.clone())
            .collect();
        // The server's count applies only if the template renders the message as it was generated.
        let is_verbatim = !is_retry && message.calls.is_empty() && message.thinking.is_empty();
        self.session.append(message.into(), context);
        if is_verbatim && usage.prompt_tokens > 0 {
            let token_count = usage.prompt_tokens + usage.completion_tokens + FRAME_TOKENS;
            self.window
                .observe_count(self.session.messages(), token_count);
        }
        self.window.cache.record_response(self.session.messages());
        self.check_loaded_model(context).await;
    }

    /// Sends the request again after each error whose cause it can remove.
    async fn request_completion(
        &mut self,
        retry: Option<&Retry>,
        recovery: &mut RecoveryState,
        context: &TurnContext<'_>,
    ) -> Result<Completion, AgentError> {
        loop {
            let StreamResult {
                raw_text,
                mut parsed,
                summary,
                error,
            } = self.send_request(retry, context).await;
            let usage = summary.usage;
            if error.is_none() && !summary.is_truncated {
                let response =
                    self.create_reader(retry)
                        .read_response(&raw_text, parsed, summary.calls);
                return Ok(Completion {
                    response,
                    usage,
                    parser_error: None,
                });
            }
            context.emit(Event::ResponseEnded);
            if retry.is_some() {
                // The user has not seen this text, so it is not kept.
                parsed.text.clear();
            }
            match error {
                None => {
                    self.recover_from_truncation(&parsed, recovery, context)
                        .await?
                }
                Some(AgentError::Model(error)) => {
                    if let Some(ServerErrorKind::InvalidToolCall { raw_call }) =
                        error.server_error_kind()
                    {
                        let response = self.parse_rejected_call(raw_call.as_deref(), parsed);
                        return Ok(Completion {
                            response,
                            usage,
                            parser_error: Some(error),
                        });
                    }
                    self.recover_from_error(error, &parsed.text, recovery, context)
                        .await?;
                }
                Some(error) => return Err(self.keep_partial_text(&parsed.text, error, context)),
            }
        }
    }

    async fn send_request(
        &mut self,
        retry: Option<&Retry>,
        context: &TurnContext<'_>,
    ) -> StreamResult {
        if let Some(retry) = retry {
            context.notify(format!("{}: asking again", retry.defect));
        }
        let hint = retry.map(|retry| Message::new(Role::User, &retry.hint));
        let messages = self.session.messages();
        let used_tokens =
            self.count_used_tokens() + hint.as_ref().map_or(0, Message::estimate_tokens);
        let new_tokens = used_tokens.saturating_sub(self.window.cache.cached_tokens);
        // Before its first request, loom cannot know what a loaded model has cached.
        let is_measurable = new_tokens >= MIN_MEASURED_TOKENS
            && (self.window.cache.cached_tokens > 0 || !self.model.is_loaded);
        let options = RequestOptions {
            system_prompt: &self.session.conversation().system_prompt().text,
            messages,
            ephemeral_message: hint.as_ref(),
            response_schema: retry.map(|retry| &retry.response_schema),
            max_tokens: self.window.get_max_response_tokens(messages, hint.as_ref()),
            activity: Activity::ReadingPrompt {
                token_count: new_tokens,
            },
        };
        let mut chat = Chat {
            services: &self.services,
            tools: &self.tools,
            model: &mut self.model,
            context,
        };
        let result = chat.send_request(options).await;
        let usage = result.summary.usage;
        if is_measurable && !usage.prefill_duration.is_zero() {
            self.model
                .read_speed
                .record(new_tokens, usage.prefill_duration);
        }
        if retry.is_none() {
            self.window.observe_count(messages, usage.prompt_tokens);
        }
        let cached_tokens = self.count_used_tokens() + usage.completion_tokens;
        self.window.cache.record_request(cached_tokens);
        result
    }

    fn create_reader<'a>(&'a self, retry: Option<&'a Retry>) -> ResponseReader<'a> {
        ResponseReader {
            mode: self.get_repair_mode(),
            retry,
            tools: &self.tools,
            workspace: &self.services.workspace,
            conversation: self.session.conversation(),
        }
    }

    /// Parses the `raw_call` that the server's parser rejected.
    fn parse_rejected_call(&self, raw_call: Option<&str>, parsed: ParsedResponse) -> Response {
        match raw_call.and_then(text_calls::parse_calls) {
            Some((calls, _)) if self.get_repair_mode() != RepairMode::Off => {
                let parsed = ParsedResponse {
                    calls,
                    may_be_example: true,
                    ..parsed
                };
                self.create_reader(None)
                    .read_response("", parsed, Vec::new())
            }
            _ => Response {
                has_unparsable_call: true,
                ..Response::default()
            },
        }
    }
}
