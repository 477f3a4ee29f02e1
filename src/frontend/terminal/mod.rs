//! Renders events as terminal text, and reads the keys that are pressed during a turn.

mod clipboard;
mod console;
mod context_report;
mod diff;
mod highlight;
mod inline;
mod input_line;
mod key_parser;
mod keyboard;
pub mod markdown;
pub mod modes;
mod output_buffer;
mod pastes;
mod permission_prompt;
mod picker;
mod questions;
mod screen;
pub mod shutdown;
mod status;
mod style;
mod table;
mod transcript;

pub use console::Console;
pub use pastes::Pastes;
pub use screen::Stream;
pub use style::Style;
