//! What loom knows about source code without running it.

pub mod definitions;
mod file_kind;
pub mod functions;
mod language;
pub mod notebook;
pub mod outline;
pub mod ranking;
pub mod syntax;
mod test_paths;

pub use language::{Language, iter_nodes};
pub use test_paths::{is_project_test, is_test_path};
