//! Static analysis of a shell command line. It selects questions and limits, and confines nothing.

mod git;
mod paths;
mod programs;
mod syntax;

pub use paths::PathResolver;
pub use programs::Requirement;
pub use syntax::{Script, SimpleCommand};
