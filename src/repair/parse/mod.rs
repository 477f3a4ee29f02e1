//! Parsers for calls that a model wrote as text, or with invalid arguments.

pub mod arguments;
pub mod literal;
mod quoting;
pub mod stream_parser;
pub mod text_calls;
