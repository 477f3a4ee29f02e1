//! Ollama's native API.

mod chat;
mod models;

pub(super) use chat::{decode_chunk, encode_request};
pub(super) use models::{describe_model, get_version, list_loaded_models, list_models, pull_model};
