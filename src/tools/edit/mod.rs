//! What `edit_file` and `write_file` share.

pub mod cells;
mod diff;
mod document;
pub(super) mod escapes;
mod indentation;
pub(super) mod line_numbers;
pub mod matching;
mod mismatch;
pub(super) mod placeholder;
mod target_file;

pub use diff::format_unified_diff;
pub use document::{Document, Replacement};
pub(super) use target_file::{TargetFile, WriteKind};
