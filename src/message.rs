//! Messages, calls and tool schemas, independent of any wire format.
//!
//! The serialized form of a message is a stored format: see `docs/formats.md`.

use crate::tokens;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

/// The tokens that a chat template adds around each message.
pub const FRAME_TOKENS: usize = 5;
const IMAGE_TOKENS: usize = 800;
/// The conventional names of arguments that identify a call's target.
const TARGET_ARGUMENTS: [&str; 6] = ["command", "cwd", "pattern", "path", "glob", "prompt"];

pub type Arguments = Map<String, Value>;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

/// A call as the model made it, before any repair. `arguments` may be any JSON value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Arguments,
}

impl ToolCall {
    pub fn get_string_argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    /// Returns the name and the arguments, without the id.
    pub fn to_json(&self) -> Value {
        json!({"name": self.name, "arguments": self.arguments})
    }
}

impl From<ToolCall> for RawCall {
    fn from(call: ToolCall) -> Self {
        Self {
            id: call.id,
            name: call.name,
            arguments: call.arguments.into(),
        }
    }
}

impl fmt::Display for ToolCall {
    /// Writes the tool's name and the arguments that identify the target, or else all arguments.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let targets: Vec<_> = TARGET_ARGUMENTS
            .iter()
            .filter_map(|name| self.get_string_argument(name))
            .collect();
        if targets.is_empty() && !self.arguments.is_empty() {
            write!(f, "{}({})", self.name, json!(self.arguments))
        } else {
            write!(f, "{}({})", self.name, targets.join(", "))
        }
    }
}

/// Identifies the call that a tool result belongs to.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ToolCallRef {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// The part of one version of a file that a message showed the model.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileRead {
    pub path: String,
    /// The digest of the file's bytes.
    pub version: String,
    #[serde(rename = "part")]
    pub range: ReadRange,
}

impl FileRead {
    pub fn has_all_lines(&self) -> bool {
        matches!(self.range, ReadRange::Lines { first: 1, last, total } if last == total)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadRange {
    /// The model wrote the whole file.
    Whole,
    Lines {
        first: usize,
        last: usize,
        total: usize,
    },
    /// The difference from the named version.
    EditOf(String),
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvironmentKey {
    Directory,
    Platform,
    Branch,
    Mode,
    Files,
    Check,
    /// The checklist of `update_plan`.
    Plan,
}

pub type Environment = BTreeMap<EnvironmentKey, String>;

/// What a summary keeps verbatim, stored so that the next summary can keep it too.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RetainedContext {
    #[serde(rename = "typed")]
    pub prompts: Vec<String>,
    /// The number of prompts that exceeded the token budget.
    #[serde(rename = "left_out")]
    pub omitted_count: usize,
    #[serde(rename = "read")]
    pub read_paths: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(rename = "caller", skip_serializing_if = "Option::is_none")]
    pub call_ref: Option<ToolCallRef>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The length in bytes of the prompt at the start of `content`. Attachments follow it.
    #[serde(rename = "typed_bytes", skip_serializing_if = "Option::is_none")]
    pub prompt_length: Option<usize>,
    /// The user typed it during a turn, so it opens no undo entry.
    #[serde(
        rename = "steering",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_steering: bool,
    #[serde(rename = "views", default, skip_serializing_if = "Vec::is_empty")]
    pub file_reads: Vec<FileRead>,
    #[serde(rename = "carried", skip_serializing_if = "Option::is_none")]
    pub retained: Option<Box<RetainedContext>>,
    /// What `content` tells the model about the project.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: Environment,
    /// `content` includes stdin, which cannot be read again. This matters only during its turn.
    #[serde(skip)]
    pub has_piped_input: bool,

    #[serde(skip)]
    token_estimate: OnceCell<usize>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            ..Self::default()
        }
    }

    pub fn from_tool_result(call: &ToolCall, content: impl Into<String>) -> Self {
        let call_ref = ToolCallRef {
            id: call.id.clone(),
            name: call.name.clone(),
        };
        Self {
            call_ref: Some(call_ref),
            ..Self::new(Role::Tool, content)
        }
    }

    /// Returns a copy with `content` and without file reads.
    pub fn with_content(&self, content: String) -> Self {
        Self {
            content,
            file_reads: Vec::new(),
            token_estimate: OnceCell::new(),
            ..self.clone()
        }
    }

    /// Returns the text that the user typed, if this message is a prompt.
    pub fn prompt_text(&self) -> Option<&str> {
        self.content.get(..self.prompt_length?)
    }

    /// Returns true for the prompt that has started a turn.
    pub fn starts_turn(&self) -> bool {
        self.prompt_text().is_some() && !self.is_steering
    }

    /// The first result is cached, so call this only on a complete message.
    pub fn estimate_tokens(&self) -> usize {
        *self.token_estimate.get_or_init(|| {
            let tag_pair_count = self.calls.len() + usize::from(self.role == Role::Tool);
            let call_tokens = self
                .calls
                .iter()
                .map(|call| tokens::estimate(&call.to_json().to_string()));
            FRAME_TOKENS
                + tokens::estimate(&self.content)
                + tokens::estimate(&self.thinking)
                + call_tokens.sum::<usize>()
                + tag_pair_count * 2 * FRAME_TOKENS
                + self.images.len() * IMAGE_TOKENS
        })
    }
}

pub fn estimate_total_tokens(messages: &[Rc<Message>]) -> usize {
    messages
        .iter()
        .map(|message| message.estimate_tokens())
        .sum()
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSchema {
    pub name: String,
    pub description: String,
    /// The JSON schema of the arguments object.
    pub parameters: Value,
}

impl ToolSchema {
    pub fn get_property(&self, argument: &str) -> Option<&Value> {
        self.parameters["properties"].get(argument)
    }

    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        let properties = self.parameters["properties"]
            .as_object()
            .into_iter()
            .flatten();
        properties.map(|(name, _)| name.as_str())
    }

    /// Returns the first required argument that `arguments` lacks.
    pub fn find_missing_argument(&self, arguments: &Arguments) -> Option<&str> {
        let required = self.parameters["required"].as_array()?;
        required
            .iter()
            .filter_map(Value::as_str)
            .find(|name| !arguments.contains_key(*name))
    }

    /// Returns the declaration that both wire formats use.
    pub fn to_declaration(&self) -> Value {
        json!({"type": "function", "function": self})
    }

    pub fn estimate_tokens(&self) -> usize {
        tokens::estimate(&self.to_declaration().to_string())
    }
}
