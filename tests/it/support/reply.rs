//! The scripted server's replies, and their encoding in both wire formats.

use super::{Protocol, Value, json};

#[derive(Clone, Default, PartialEq)]
pub enum StreamEnd {
    #[default]
    Stop,
    Length,
    /// The connection closes before the last line.
    Drop,
    /// The server sends nothing more until the client closes the connection.
    Hang,
    /// This line replaces the last line.
    Line(String),
    /// Like `Line`, and then like `Hang`.
    HangAfter(String),
}

#[derive(Clone, Default)]
pub struct Reply {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<(String, Value)>,
    pub end: StreamEnd,
    /// A status and a body that replace the stream.
    pub plain_response: Option<(u16, String)>,
    pub prompt_tokens: Option<usize>,
}

pub fn text_reply(text: &str) -> Reply {
    Reply {
        text: text.into(),
        ..Reply::default()
    }
}

/// The reply to a request with a response schema.
pub fn json_reply(value: Value) -> Reply {
    text_reply(&value.to_string())
}

pub fn tool_call(name: &str, arguments: Value) -> Reply {
    Reply::default().with_call(name, arguments)
}

pub fn read_call(path: &str) -> Reply {
    tool_call("read_file", json!({"path": path}))
}

pub fn edit_call(path: &str, old: &str, new: &str) -> Reply {
    tool_call(
        "edit_file",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

pub fn write_call(path: &str, content: &str) -> Reply {
    tool_call("write_file", json!({"path": path, "content": content}))
}

pub fn bash_call(command: &str) -> Reply {
    tool_call("bash", json!({"command": command}))
}

pub fn background_call(command: &str) -> Reply {
    tool_call("bash", json!({"command": command, "background": true}))
}

/// Prints "waiting", and runs `command` after `Project::release_waiting_call`.
pub fn waiting_call(command: &str) -> Reply {
    bash_call(&format!(
        "echo wait''ing; until [ -e ~/go ]; do sleep 0.01; done; {command}"
    ))
}

pub fn task_call(prompt: &str) -> Reply {
    tool_call("task", json!({"prompt": prompt}))
}

pub fn search_call(pattern: &str) -> Reply {
    tool_call("search", json!({"pattern": pattern}))
}

pub fn http_error(status: u16, message: &str) -> Reply {
    let body = json!({"error": message}).to_string();
    Reply {
        plain_response: Some((status, body)),
        ..Reply::default()
    }
}

impl Reply {
    pub fn with_call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    pub fn with_thinking(self, thinking: &str) -> Self {
        Self {
            thinking: thinking.into(),
            ..self
        }
    }

    pub fn with_end(self, end: StreamEnd) -> Self {
        Self { end, ..self }
    }

    pub fn with_prompt_tokens(self, token_count: usize) -> Self {
        Self {
            prompt_tokens: Some(token_count),
            ..self
        }
    }

    /// Returns the lines of the stream, with text in chunks of about one token.
    pub(super) fn encode(
        &self,
        protocol: Protocol,
        prompt_tokens: usize,
        request_index: usize,
    ) -> Vec<String> {
        let prompt_tokens = self.prompt_tokens.unwrap_or(prompt_tokens);
        let completion_tokens = self.text.len() / 4;
        let encode_frame = |chunk: Value| match protocol {
            Protocol::Ollama => format!("{chunk}\n"),
            Protocol::OpenAi => format!("data: {chunk}\r\n\r\n"),
        };
        let encode_delta = |delta: Value| match protocol {
            Protocol::Ollama => encode_frame(json!({"message": delta, "done": false})),
            Protocol::OpenAi => encode_frame(json!({
                "id": "c",
                "object": "chat.completion.chunk",
                "choices": [{"index": 0, "delta": delta}],
            })),
        };
        let mut lines: Vec<_> = self
            .build_deltas(protocol, request_index)
            .into_iter()
            .map(encode_delta)
            .collect();
        let reason = match &self.end {
            StreamEnd::Drop | StreamEnd::Hang => return lines,
            StreamEnd::Line(line) | StreamEnd::HangAfter(line) => {
                lines.push(match protocol {
                    Protocol::Ollama => format!("{line}\n"),
                    Protocol::OpenAi => format!("data: {line}\n\n"),
                });
                return lines;
            }
            StreamEnd::Length => "length",
            StreamEnd::Stop if protocol == Protocol::OpenAi && !self.calls.is_empty() => {
                "tool_calls"
            }
            StreamEnd::Stop => "stop",
        };
        match protocol {
            Protocol::Ollama => lines.push(encode_frame(json!({
                "done": true,
                "done_reason": reason,
                "prompt_eval_count": prompt_tokens,
                "eval_count": completion_tokens,
            }))),
            Protocol::OpenAi => {
                let choice = json!({"index": 0, "delta": {}, "finish_reason": reason});
                let usage =
                    json!({"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens});
                lines.push(": keep-alive\n".into());
                lines.push(encode_frame(json!({"choices": [choice]})));
                lines.push(encode_frame(json!({"choices": [], "usage": usage})));
                lines.push("data: [DONE]\n\n".into());
            }
        }
        lines
    }

    fn build_deltas(&self, protocol: Protocol, request_index: usize) -> Vec<Value> {
        let thinking_field = match protocol {
            Protocol::Ollama => "thinking",
            Protocol::OpenAi => "reasoning",
        };
        let mut deltas = Vec::new();
        for chunk in split_into_chunks(&self.thinking) {
            deltas.push(json!({thinking_field: chunk}));
        }
        for chunk in split_into_chunks(&self.text) {
            deltas.push(json!({"role": "assistant", "content": chunk}));
        }
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            if protocol == Protocol::Ollama {
                let function = json!({"name": name, "arguments": arguments});
                deltas.push(json!({"tool_calls": [{"function": function}]}));
                continue;
            }
            let id = format!("c{request_index}_{index}");
            let header =
                json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
            deltas.push(json!({"tool_calls": [header]}));
            for chunk in split_into_chunks(&arguments.to_string()) {
                let fragment = json!({"index": index, "function": {"arguments": chunk}});
                deltas.push(json!({"tool_calls": [fragment]}));
            }
        }
        deltas
    }
}

fn split_into_chunks(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.ceil_char_boundary(4));
        chunks.push(chunk);
        text = rest;
    }
    chunks
}
