//! One interface to a model server, for both wire formats. It asks the user no questions.

pub mod address;
mod client;
mod error;
pub mod http;
mod info;
mod ollama;
mod openai;
mod optional;
mod prompted_tools;
mod stream;

pub use client::{ModelClient, Protocol};
pub use error::{ModelError, ServerErrorKind};
pub use info::{
    Capabilities, DEFAULT_CONTEXT_WINDOW, InstalledModel, LoadedModel, ModelDetails, ModelInfo,
    get_recommended_model, is_same_model,
};
pub use stream::{Delta, StreamSummary, Usage};

use crate::message::{Message, ToolSchema};
use serde_json::Value;

/// Tokens are shorter on average, so a longer response is from a server that ignores the limit.
const MAX_BYTES_PER_TOKEN: usize = 64;

#[derive(Debug)]
pub struct ChatRequest<'a> {
    pub system_prompt: &'a str,
    pub messages: &'a [&'a Message],
    pub tools: &'a [&'a ToolSchema],
    pub max_tokens: usize,
    /// A JSON schema that constrains the response.
    pub response_schema: Option<&'a Value>,
    /// Overrides the user's options and the server's defaults.
    pub sampling: Option<Sampling>,
}

impl ChatRequest<'_> {
    pub fn get_max_bytes(&self) -> usize {
        self.max_tokens.saturating_mul(MAX_BYTES_PER_TOKEN)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub temperature: f64,
    pub seed: u32,
}
