//! Interprets a complete response: its text, and its calls in repaired form.

use super::calls::{CallRepairer, RepairedCall};
use super::parse::stream_parser::{ParsedResponse, ResponseParser};
use super::retry::{ANSWER_KEY, Retry, extract_string};
use super::{RepairMode, guided};
use crate::conversation::Conversation;
use crate::event::NullSink;
use crate::message::RawCall;
use crate::tools::ToolRegistry;
use crate::workspace::Workspace;

#[derive(Debug, Default)]
pub struct Response {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<RepairedCall>,
    /// It has call markup that could not be parsed.
    pub has_unparsable_call: bool,
    /// It started with the markup of a tool result.
    pub has_tool_result_markup: bool,
    /// `text` is the answer field of a retry's schema.
    pub is_schema_answer: bool,
    /// The action that it selected in a guided retry.
    pub action_name: Option<String>,
}

pub struct ResponseReader<'a> {
    pub mode: RepairMode,
    /// The retry that the response is for.
    pub retry: Option<&'a Retry>,
    pub tools: &'a ToolRegistry,
    pub workspace: &'a Workspace,
    pub conversation: &'a Conversation,
}

impl ResponseReader<'_> {
    /// `parsed` comes from `raw_text`. The server's `native_calls` take precedence over its calls.
    pub fn read_response(
        &self,
        raw_text: &str,
        mut parsed: ParsedResponse,
        native_calls: Vec<RawCall>,
    ) -> Response {
        let mut response = Response {
            thinking: std::mem::take(&mut parsed.thinking),
            has_tool_result_markup: raw_text.trim_start().starts_with("<tool_response>"),
            ..Response::default()
        };
        let guided_retry = if self.mode == RepairMode::Guided {
            self.retry
        } else {
            None
        };
        if self.retry.is_some()
            && let Some(answer) = extract_string(raw_text, ANSWER_KEY)
                .or_else(|| extract_string(&parsed.text, ANSWER_KEY))
        {
            parsed = parse_answer(&answer);
            response.is_schema_answer = true;
        } else if let Some(retry) = guided_retry
            && let Some(selection) = guided::parse_selection(&parsed.text, retry, self.workspace)
        {
            parsed = ParsedResponse {
                calls: selection.calls,
                ..ParsedResponse::default()
            };
            response.action_name = Some(selection.action_name);
        }
        response.text = parsed.text;
        response.has_unparsable_call = parsed.has_unparsable_call;

        let repairer = CallRepairer {
            is_enabled: self.mode != RepairMode::Off,
            tools: self.tools,
            workspace: self.workspace,
            conversation: self.conversation,
        };
        if !native_calls.is_empty() {
            response.calls = repairer.repair_calls(native_calls);
            return response;
        }
        response.calls = repairer.repair_calls(parsed.calls);
        for call in &mut response.calls {
            call.is_repaired = true;
            call.may_be_example = parsed.may_be_example;
            if let Some(retry) = guided_retry {
                guided::adjust_retried_call(call, retry, self.tools);
            }
        }
        response
    }
}

/// Removes the stray tags from `answer`. A call in it stays text.
fn parse_answer(answer: &str) -> ParsedResponse {
    let mut parser = ResponseParser::new(None, &NullSink);
    parser.push(answer);
    parser.finish(false)
}
