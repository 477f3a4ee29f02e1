//! The OpenAI chat API, as llama.cpp, vLLM and LM Studio implement it.

mod models;
mod request;
mod response;

pub(super) use models::{describe_model, list_models};
pub(super) use request::encode_request;
pub(super) use response::{decode_chunk, extract_payload};

/// The field of a message that holds thinking.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ReasoningField {
    #[default]
    ReasoningContent,
    Reasoning,
}
