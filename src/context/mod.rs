//! What goes into the context window, how full it is, and what a compaction keeps.

pub mod compaction;
pub mod environment;
mod instructions;
mod prefill;
pub mod skills;
pub mod system_prompt;
mod token_counter;
mod window;

pub use window::{ContextWindow, MIN_RESPONSE_TOKENS};
