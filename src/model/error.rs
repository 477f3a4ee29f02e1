//! The errors of a model server. Their text is classified here and nowhere else.

use super::http::MAX_LINE_BYTES;
use crate::text;
use serde_json::Value;
use std::fmt;

const MAX_MESSAGE_BYTES: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("cannot reach {} at {address}: {cause}", if *is_ollama { "Ollama" } else { "the server" })]
    Unreachable {
        address: String,
        cause: String,
        is_ollama: bool,
    },
    #[error("no response from {address}: {cause}")]
    NoResponse { address: String, cause: String },
    #[error("LOOM_API_KEY contains characters that are not valid in an HTTP header")]
    InvalidApiKey,
    #[error("{address} does not respond like a model server: {cause}")]
    UnexpectedResponse { address: String, cause: String },
    #[error("{address} sent a line that is not JSON: {line}")]
    InvalidLine { address: String, line: String },
    #[error("the server sent a line of over {} MiB", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error("the stream ended before the reply was done")]
    IncompleteStream,
    #[error("the server stopped the reply before it was done (finish reason: {reason})")]
    Aborted { reason: String },
    #[error("the server has no model \"{name}\"")]
    ModelNotFound {
        name: String,
        installed_names: Vec<String>,
        can_pull: bool,
    },
    #[error("cannot pull {name}: {message}")]
    PullFailed {
        name: String,
        message: String,
        needs_upgrade: bool,
    },
    #[error("the pull of {name} was interrupted")]
    PullInterrupted { name: String },
    #[error(transparent)]
    Server(#[from] ServerError),
}

impl ModelError {
    pub fn server_error_kind(&self) -> Option<&ServerErrorKind> {
        match self {
            Self::Server(error) => Some(&error.kind),
            _ => None,
        }
    }

    /// Returns the next step for the user.
    pub fn format_hint(&self) -> String {
        match self {
            Self::Unreachable {
                is_ollama: true, ..
            } => "start it with `ollama serve`, or set OLLAMA_HOST to where it runs".into(),
            Self::Unreachable { .. } => "start it, or check --host".into(),
            Self::NoResponse { .. } | Self::IncompleteStream | Self::Aborted { .. } => {
                "see the server's log, then use /retry".into()
            }
            Self::InvalidApiKey => "check LOOM_API_KEY".into(),
            Self::UnexpectedResponse { .. } | Self::LineTooLong => "check --host".into(),
            Self::InvalidLine { .. } => "check --host and any proxy, then use /retry".into(),
            Self::ModelNotFound {
                name,
                installed_names,
                can_pull,
            } => {
                let remedy = if *can_pull {
                    format!("run `ollama pull {name}`")
                } else {
                    "load it there".into()
                };
                let choices = match &installed_names[..] {
                    [] => "none".into(),
                    names => text::format_list(names, 12),
                };
                format!("{remedy}, or choose an installed one: {choices}")
            }
            Self::PullFailed {
                name,
                needs_upgrade: true,
                ..
            } => {
                format!("upgrade Ollama, then run `ollama pull {name}`")
            }
            Self::PullFailed { name, .. } => {
                format!("check the connection, then run `ollama pull {name}`")
            }
            Self::PullInterrupted { name } => format!("run `ollama pull {name}` to continue it"),
            Self::Server(error) => error.format_hint(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServerErrorKind {
    /// With the sizes that the message gives.
    ContextOverflow {
        prompt_tokens: Option<usize>,
        context_window: Option<usize>,
    },
    /// The server could not parse the model's call. `raw_call` is its text, if the message has it.
    InvalidToolCall {
        raw_call: Option<String>,
    },
    ToolsUnsupported,
    ThinkingUnsupported,
    ChatUnsupported,
    RolesMustAlternate,
    OutOfMemory,
    Crashed,
    UnknownModel,
    Other,
}

/// An error that the server reported.
#[derive(Debug, thiserror::Error)]
pub struct ServerError {
    pub kind: ServerErrorKind,
    /// `None` for an error inside a stream.
    status: Option<u16>,
    message: String,
    signin_url: Option<String>,
}

impl ServerError {
    /// Parses an error `body` in the shape of any supported server, or as plain text.
    pub fn parse(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let fields = [&json["error"], &json["error"]["message"], &json["message"]];
        let message = fields
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or(body)
            .trim();
        Self {
            kind: classify_message(status, message),
            status,
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
            signin_url: json["signin_url"].as_str().map(String::from),
        }
    }

    fn format_hint(&self) -> String {
        if let Some(url) = &self.signin_url {
            return format!("sign in at {url}");
        }
        let hint = match (&self.kind, self.status) {
            (ServerErrorKind::Crashed, _) => {
                "too little memory is the likely cause: try a lower --ctx or a smaller model"
            }
            (ServerErrorKind::OutOfMemory, _) => "try a lower --ctx or a smaller model",
            (ServerErrorKind::ContextOverflow { .. }, _) => {
                "use /compact or /clear, or set --ctx to the server's real window"
            }
            (ServerErrorKind::InvalidToolCall { .. }, _) => {
                "the model keeps writing invalid tool calls: reword the prompt or try another model"
            }
            (_, Some(401)) => "check LOOM_API_KEY",
            (_, Some(403)) if self.message.is_empty() => {
                "a proxy or tunnel must send the Host header `localhost` to Ollama"
            }
            (_, Some(404)) => "check --host: an OpenAI-compatible server's address ends in /v1",
            (ServerErrorKind::ChatUnsupported, _) => "choose another model with --model or /model",
            _ => "see the server's log, then use /retry",
        };
        hint.into()
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "the server reports (HTTP {status}): {}", self.message),
            None => write!(f, "the server reports: {}", self.message),
        }
    }
}

/// These messages quote the model's output, which may contain any other pattern.
const QUOTED_CALL_PATTERNS: &[&str] = &[
    "error parsing tool call",
    "invalid tool call arguments",
    "failed to parse tool call",
];
const OVERFLOW_PATTERNS: &[&str] = &[
    "context length",
    "context size",
    "exceed_context_size",
    "context the overflows",
];
const ERROR_PATTERNS: &[(ServerErrorKind, &[&str])] = &[
    (
        ServerErrorKind::ToolsUnsupported,
        &[
            "does not support tools",
            "requires --jinja",
            "requires --enable-auto-tool-choice",
        ],
    ),
    (
        ServerErrorKind::ThinkingUnsupported,
        &["does not support thinking"],
    ),
    (ServerErrorKind::ChatUnsupported, &["does not support chat"]),
    (
        ServerErrorKind::RolesMustAlternate,
        &["roles must alternate"],
    ),
    (
        ServerErrorKind::OutOfMemory,
        &[
            "requires more system memory",
            "out of memory",
            "out of device memory",
            "malloc failed",
            "failed to allocate",
            "allocation failed",
            "not enough memory",
            "insufficient memory",
        ],
    ),
    (
        ServerErrorKind::Crashed,
        &[
            "process has terminated",
            "unexpectedly stopped",
            "while running the model",
        ],
    ),
];
const PARSER_PATTERNS: &[&str] = &[
    "xml syntax error",
    "expected element type",
    "failed to parse json",
    "failed to parse xml",
    "empty function name",
    "incomplete glm tool call",
    "mismatched arg_key",
    "tool '",
    "invalid character",
    "unexpected end of json input",
];
const PROMPT_TOKENS_PREFIXES: &[&str] = &[
    "n_prompt_tokens\":",
    "request (",
    "request has",
    " tokens (",
    "keep the first",
];
const CONTEXT_WINDOW_PREFIXES: &[&str] = &[
    "n_ctx\":",
    "context size (",
    "context length is",
    "context length of only",
];

fn classify_message(status: Option<u16>, message: &str) -> ServerErrorKind {
    let lowercase = message.to_lowercase();
    let matches_any =
        |patterns: &[&str]| patterns.iter().any(|pattern| lowercase.contains(pattern));
    let invalid_call = || ServerErrorKind::InvalidToolCall {
        raw_call: extract_raw_call(message).map(String::from),
    };
    if matches_any(QUOTED_CALL_PATTERNS) {
        return invalid_call();
    }
    if matches_any(OVERFLOW_PATTERNS) {
        return ServerErrorKind::ContextOverflow {
            prompt_tokens: parse_token_count(message, PROMPT_TOKENS_PREFIXES),
            context_window: parse_token_count(message, CONTEXT_WINDOW_PREFIXES),
        };
    }
    if let Some((kind, _)) = ERROR_PATTERNS
        .iter()
        .find(|(_, patterns)| matches_any(patterns))
    {
        return kind.clone();
    }
    if matches_any(PARSER_PATTERNS) || lowercase == "eof" {
        return invalid_call();
    }
    if status == Some(404) && lowercase.contains("model") {
        return ServerErrorKind::UnknownModel;
    }
    ServerErrorKind::Other
}

/// Returns the positive number after the first of `prefixes` that has one.
fn parse_token_count(message: &str, prefixes: &[&str]) -> Option<usize> {
    prefixes.iter().find_map(|prefix| {
        let (_, rest) = message.split_once(prefix)?;
        let digits = rest
            .trim_start()
            .split(|c: char| !c.is_ascii_digit())
            .next()?;
        let count: u32 = digits.parse().ok()?;
        (count > 0).then_some(count as usize)
    })
}

fn extract_raw_call(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("raw='")?;
    let (raw_call, _) = rest.rsplit_once("', err=")?;
    Some(raw_call)
}

#[test]
fn messages_are_classified_with_their_data() {
    use ServerErrorKind::*;
    let overflow = |prompt_tokens, context_window| ContextOverflow {
        prompt_tokens,
        context_window,
    };
    for (status, body, expected) in [
        (
            400,
            r#"{"error":"the input length exceeds the context length"}"#,
            overflow(None, None),
        ),
        (
            400,
            r#"{"error":{"message":"request (9000 tokens) exceeds the available context size (4096 tokens)"}}"#,
            overflow(Some(9000), Some(4096)),
        ),
        (
            400,
            r#"{"message":"maximum context length is 0 tokens"}"#,
            overflow(None, None),
        ),
        (
            500,
            "error parsing tool call: raw='{out of memory', err=unexpected end",
            InvalidToolCall {
                raw_call: Some("{out of memory".into()),
            },
        ),
        (500, "EOF", InvalidToolCall { raw_call: None }),
        (500, "CUDA error: out of memory", OutOfMemory),
        (404, "model 'x' not found", UnknownModel),
        (404, "404 page not found", Other),
    ] {
        assert_eq!(
            ServerError::parse(Some(status), body).kind,
            expected,
            "{body}"
        );
    }
}
