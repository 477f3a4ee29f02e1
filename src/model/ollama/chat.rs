//! The requests and the stream of `/api/chat`.

use crate::config::ThinkingLevel;
use crate::message::{Arguments, Message, RawCall, Role};
use crate::model::optional::ignore_invalid;
use crate::model::stream::{Delta, to_token_count};
use crate::model::{ChatRequest, ModelInfo, StreamSummary, Usage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

#[derive(Serialize)]
struct RequestBody<'a> {
    model: &'a str,
    messages: Vec<RequestMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    options: Arguments,
    truncate: bool,
    shift: bool,
    keep_alive: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    think: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'a Value>,
}

#[derive(Default, Serialize)]
struct RequestMessage<'a> {
    role: Role,
    content: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    thinking: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<RequestCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct RequestCall<'a> {
    id: &'a str,
    function: RequestFunction<'a>,
}

#[derive(Serialize)]
struct RequestFunction<'a> {
    name: &'a str,
    arguments: &'a Arguments,
}

pub fn encode_request(
    model: &ModelInfo,
    request: &ChatRequest,
    sampling_options: &Arguments,
    keep_alive: Duration,
) -> serde_json::Result<Vec<u8>> {
    let system = RequestMessage {
        role: Role::System,
        content: request.system_prompt,
        ..RequestMessage::default()
    };
    let mut messages = vec![system];
    messages.extend(
        request
            .messages
            .iter()
            .map(|message| encode_message(message, model)),
    );
    let mut options = sampling_options.clone();
    options.insert("num_ctx".into(), model.requested_context_window.into());
    options.insert("num_predict".into(), request.max_tokens.into());
    serde_json::to_vec(&RequestBody {
        model: &model.name,
        messages,
        tools: request
            .tools
            .iter()
            .map(|tool| tool.to_declaration())
            .collect(),
        options,
        // By default Ollama silently drops old messages, and shifts a full window.
        truncate: false,
        shift: false,
        keep_alive: keep_alive.as_secs(),
        think: encode_thinking_level(model),
        format: request.response_schema,
    })
}

fn encode_thinking_level(model: &ModelInfo) -> Option<Value> {
    if !model.capabilities.thinking {
        return None;
    }
    Some(match model.thinking_level? {
        ThinkingLevel::Off => false.into(),
        ThinkingLevel::On => true.into(),
        level => level.to_string().into(),
    })
}

fn encode_message<'a>(message: &'a Message, model: &ModelInfo) -> RequestMessage<'a> {
    let images = if model.capabilities.vision {
        &message.images[..]
    } else {
        &[]
    };
    let calls = message.calls.iter().map(|call| RequestCall {
        id: &call.id,
        function: RequestFunction {
            name: &call.name,
            arguments: &call.arguments,
        },
    });
    RequestMessage {
        role: message.role,
        content: &message.content,
        thinking: &message.thinking,
        images: images.iter().map(|image| image.base64.as_str()).collect(),
        tool_calls: calls.collect(),
        tool_name: message
            .call_ref
            .as_ref()
            .map(|call_ref| call_ref.name.as_str()),
        tool_call_id: message
            .call_ref
            .as_ref()
            .map(|call_ref| call_ref.id.as_str()),
    }
}

#[derive(Deserialize)]
pub struct Chunk {
    error: Option<IgnoredAny>,
    message: Option<ChunkMessage>,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    prompt_eval_count: Option<i64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    eval_count: Option<i64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    prompt_eval_duration: Option<i64>,
    #[serde(default, deserialize_with = "ignore_invalid")]
    eval_duration: Option<i64>,
}

#[derive(Default, Deserialize)]
struct ChunkMessage {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<ChunkCall>>,
}

#[derive(Deserialize)]
struct ChunkCall {
    #[serde(default, deserialize_with = "ignore_invalid")]
    id: Option<String>,
    function: ChunkFunction,
}

#[derive(Deserialize)]
struct ChunkFunction {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

/// Adds the calls and the usage in `chunk` to `summary`. Returns `None` if `chunk` is an error.
pub fn decode_chunk(chunk: Chunk, summary: &mut StreamSummary) -> Option<Delta> {
    if chunk.error.is_some() {
        return None;
    }
    let message = chunk.message.unwrap_or_default();
    let has_call_fragment = message.tool_calls.is_some();
    for call in message.tool_calls.unwrap_or_default() {
        summary.calls.push(RawCall {
            id: call.id.unwrap_or_default(),
            name: call.function.name.unwrap_or_default(),
            arguments: call.function.arguments,
        });
    }
    if chunk.done {
        let to_duration =
            |nanoseconds: Option<i64>| Duration::from_nanos(nanoseconds.unwrap_or(0).max(0) as u64);
        summary.has_finish_reason = true;
        summary.is_closed = true;
        summary.is_truncated = chunk.done_reason.as_deref() == Some("length");
        summary.usage = Usage {
            prompt_tokens: to_token_count(chunk.prompt_eval_count).unwrap_or(0),
            completion_tokens: to_token_count(chunk.eval_count).unwrap_or(0),
            prefill_duration: to_duration(chunk.prompt_eval_duration),
            generation_duration: to_duration(chunk.eval_duration),
        };
    }
    Some(Delta {
        text: message.content.unwrap_or_default(),
        thinking: message.thinking.unwrap_or_default(),
        has_call_fragment,
        prompt_progress: None,
    })
}
