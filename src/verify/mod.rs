//! The check: finding it, reading its result, running it on other versions of the project, and the
//! search for a change that makes it pass. `agent/verification.rs` decides when each of these runs.

mod check;
mod detection;
pub mod durations;
pub mod fix;
mod project_copy;
mod report;
mod scratch;
mod source_file;
pub mod test_changes;
mod verdict;

pub use check::{Check, CheckPlan};
pub use detection::detect_check;
pub use report::{Failure, Report};
pub use scratch::{FileVersions, Scratch};
pub use verdict::{Outcome, Verdict};
