//! The event stream of `/v1/chat/completions`.

use super::ReasoningField;
use crate::event::Progress;
use crate::message::RawCall;
use crate::model::info::ReadSpeed;
use crate::model::optional::ignore_invalid;
use crate::model::stream::{Delta, to_token_count};
use crate::model::{StreamSummary, Usage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::time::Duration;

/// Bounds the memory that a wrong `index` can take.
const MAX_CALL_INDEX: usize = 1024;
/// With these finish reasons the response is incomplete.
const ABORT_REASONS: [&str; 5] = [
    "abort",
    "error",
    "cancelled",
    "content_filter",
    "repetition",
];

#[derive(Deserialize)]
pub struct Chunk {
    error: Option<IgnoredAny>,
    object: Option<String>,
    choices: Option<Vec<Choice>>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    usage: Option<TokenCounts>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    timings: Option<Timings>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    prompt_progress: Option<PromptProgress>,
}

/// Only llama.cpp sends this. `processed` includes `cache`.
#[derive(Deserialize)]
struct PromptProgress {
    total: usize,
    cache: usize,
    processed: usize,
    time_ms: u64,
}

impl PromptProgress {
    /// Returns `None` until the server has read something.
    fn estimate_remainder(self) -> Option<Progress> {
        let mut speed = ReadSpeed::default();
        speed.record(
            self.processed.saturating_sub(self.cache),
            Duration::from_millis(self.time_ms),
        );
        let token_count = self.total.saturating_sub(self.processed);
        Some(Progress::Reading {
            token_count,
            time_left: speed.estimate_duration(token_count)?,
        })
    }
}

#[derive(Default, Deserialize)]
struct TokenCounts {
    prompt_tokens: Option<i64>,
    completion_tokens: Option<i64>,
}

/// Only llama.cpp sends these.
#[derive(Default, Deserialize)]
struct Timings {
    prompt_ms: Option<f64>,
    predicted_ms: Option<f64>,
}

#[derive(Default, Deserialize)]
struct Choice {
    delta: Option<ChoiceDelta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct ChoiceDelta {
    content: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<CallFragment>>,
}

#[derive(Deserialize)]
struct CallFragment {
    #[serde(default, deserialize_with = "ignore_invalid")]
    index: Option<i64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    id: Option<String>,
    function: Option<FunctionFragment>,
}

#[derive(Default, Deserialize)]
struct FunctionFragment {
    name: Option<String>,
    /// A part of a JSON text, or from some servers the whole object.
    #[serde(default)]
    arguments: Value,
}

/// Returns the JSON in one `line` of server-sent events, or "" if it has none.
pub fn extract_payload<'a>(line: &'a str, summary: &mut StreamSummary) -> &'a str {
    match line.split_once(':') {
        Some(("data", data)) if data.trim() == "[DONE]" => {
            summary.is_closed = true;
            ""
        }
        Some(("data", data)) => data.trim(),
        Some(("" | "event" | "id" | "retry", _)) => "",
        _ => line,
    }
}

/// Adds the calls and the usage in `chunk` to `summary`, and sets `reasoning_field` to the field
/// that it uses. Returns `None` if `chunk` is an error.
pub fn decode_chunk(
    chunk: Chunk,
    summary: &mut StreamSummary,
    reasoning_field: &mut ReasoningField,
) -> Option<Delta> {
    if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
        return None;
    }
    update_usage(
        &mut summary.usage,
        chunk.usage.unwrap_or_default(),
        chunk.timings.unwrap_or_default(),
    );
    let choice = chunk
        .choices
        .into_iter()
        .flatten()
        .next()
        .unwrap_or_default();
    if let Some(reason) = choice.finish_reason
        && !reason.is_empty()
    {
        summary.has_finish_reason = true;
        summary.is_truncated = reason == "length";
        if ABORT_REASONS.contains(&reason.as_str()) {
            summary.abort_reason = Some(reason);
        }
    }
    let delta = choice.delta.unwrap_or_default();
    let has_call_fragment = delta
        .tool_calls
        .as_ref()
        .is_some_and(|fragments| !fragments.is_empty());
    for fragment in delta.tool_calls.unwrap_or_default() {
        add_fragment(fragment, &mut summary.calls);
    }
    if delta.reasoning_content.is_some() {
        *reasoning_field = ReasoningField::ReasoningContent;
    } else if delta.reasoning.is_some() {
        *reasoning_field = ReasoningField::Reasoning;
    }
    Some(Delta {
        has_call_fragment,
        prompt_progress: chunk
            .prompt_progress
            .and_then(PromptProgress::estimate_remainder),
        text: delta.content.unwrap_or_default(),
        thinking: delta
            .reasoning_content
            .or(delta.reasoning)
            .unwrap_or_default(),
    })
}

fn update_usage(usage: &mut Usage, counts: TokenCounts, timings: Timings) {
    let to_duration =
        |milliseconds: Option<f64>| Duration::try_from_secs_f64(milliseconds? / 1000.0).ok();
    usage.prompt_tokens = to_token_count(counts.prompt_tokens).unwrap_or(usage.prompt_tokens);
    usage.completion_tokens =
        to_token_count(counts.completion_tokens).unwrap_or(usage.completion_tokens);
    usage.prefill_duration = to_duration(timings.prompt_ms).unwrap_or(usage.prefill_duration);
    usage.generation_duration =
        to_duration(timings.predicted_ms).unwrap_or(usage.generation_duration);
}

fn add_fragment(fragment: CallFragment, calls: &mut Vec<RawCall>) {
    let id = fragment.id.unwrap_or_default();
    let function = fragment.function.unwrap_or_default();
    let name = function.name.unwrap_or_default();
    let index = find_call_index(fragment.index, &id, &name, calls).min(MAX_CALL_INDEX);
    if calls.len() <= index {
        calls.resize_with(index + 1, RawCall::default);
    }
    let call = &mut calls[index];
    if call.id.is_empty() {
        call.id = id;
    }
    if call.name != name {
        call.name += &name;
    }
    match (&mut call.arguments, function.arguments) {
        (_, Value::Null) => {}
        (Value::String(received), Value::String(more)) => received.push_str(&more),
        (_, Value::String(more)) if more.is_empty() => {}
        (arguments, first) => *arguments = first,
    }
}

/// Returns the index in `calls` of the call that a fragment with `id` and `name` belongs to.
fn find_call_index(reported_index: Option<i64>, id: &str, name: &str, calls: &[RawCall]) -> usize {
    // Some servers give every call the index 0.
    let is_other_call =
        |call: &RawCall| !id.is_empty() && !name.is_empty() && !call.id.is_empty() && call.id != id;
    if let Some(index) = reported_index.and_then(|index| usize::try_from(index).ok())
        && !calls.get(index).is_some_and(is_other_call)
    {
        return index;
    }
    // Without a usable index, a new id or a name after arguments starts the next call.
    let continues_last_call = calls.last().is_some_and(|last| {
        if id.is_empty() {
            name.is_empty() || last.arguments.is_null()
        } else {
            id == last.id
        }
    });
    calls.len() - usize::from(continues_last_call)
}
