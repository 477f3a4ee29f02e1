//! The request of `/v1/chat/completions`.

use super::ReasoningField;
use crate::config::ThinkingLevel;
use crate::message::{Arguments, Message, Role, ToolCall};
use crate::model::{ChatRequest, ModelInfo};
use serde_json::{Value, json};

/// The body is a map, since the user's `sampling_options` may add any top-level key.
pub fn encode_request(
    model: &ModelInfo,
    request: &ChatRequest,
    sampling_options: &Arguments,
) -> serde_json::Result<Vec<u8>> {
    let mut body = Value::Object(sampling_options.clone());
    body["model"] = model.name.as_str().into();
    body["messages"] = encode_messages(model, request).into();
    body["max_tokens"] = request.max_tokens.into();
    body["stream"] = true.into();
    body["stream_options"] = json!({"include_usage": true});
    if model.capabilities.prompt_progress {
        body["return_progress"] = true.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request
            .tools
            .iter()
            .map(|tool| tool.to_declaration())
            .collect();
    }
    if let Some(schema) = request.response_schema {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    }
    match model.thinking_level {
        None => {}
        Some(ThinkingLevel::Off) => {
            body["chat_template_kwargs"] = json!({"enable_thinking": false})
        }
        Some(ThinkingLevel::On) => body["chat_template_kwargs"] = json!({"enable_thinking": true}),
        Some(ThinkingLevel::Max) => body["reasoning_effort"] = "high".into(),
        Some(level) => body["reasoning_effort"] = level.to_string().into(),
    }
    serde_json::to_vec(&body)
}

fn encode_messages(model: &ModelInfo, request: &ChatRequest) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": request.system_prompt})];
    let mut previous_role = Role::Assistant;
    for message in request.messages {
        if model.requires_alternating_roles
            && message.role == Role::User
            && previous_role != Role::Assistant
        {
            messages.push(json!({"role": "assistant", "content": "…"}));
        }
        messages.push(encode_message(message, model));
        previous_role = message.role;
    }
    messages
}

fn encode_message(message: &Message, model: &ModelInfo) -> Value {
    let mut json = json!({"role": message.role, "content": message.content});
    if model.capabilities.vision && !message.images.is_empty() {
        let mut parts = vec![json!({"type": "text", "text": message.content})];
        for image in &message.images {
            let url = format!("data:{};base64,{}", image.media_type, image.base64);
            parts.push(json!({"type": "image_url", "image_url": {"url": url}}));
        }
        json["content"] = parts.into();
    }
    if !message.thinking.is_empty() {
        let key = match model.reasoning_field {
            ReasoningField::ReasoningContent => "reasoning_content",
            ReasoningField::Reasoning => "reasoning",
        };
        json[key] = message.thinking.as_str().into();
    }
    if !message.calls.is_empty() {
        json["tool_calls"] = message.calls.iter().map(encode_call).collect();
    }
    if let Some(call_ref) = &message.call_ref {
        json["tool_call_id"] = call_ref.id.as_str().into();
    }
    json
}

fn encode_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": json!(call.arguments).to_string()});
    json!({"id": call.id, "type": "function", "function": function})
}
