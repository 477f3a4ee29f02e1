//! What loom has observed about a turn's work.

use super::{Failure, Report};
use crate::text;
use std::fmt;
use std::time::Duration;

const MAX_LISTED_NAMES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// Only the affected tests ran, since the whole check takes this long.
    PassedInPart(Duration),
    /// With the names of the failures.
    Failed(Vec<String>),
    /// The turn has not caused these failures, and the user has not asked about them.
    FailedBefore(Vec<String>),
    /// The check passes only with the turn's changes to these files.
    Weakened(Vec<String>),
    NoTests,
    /// The check's program is not installed.
    Unavailable,
    Declined,
    /// No test is known to be affected, and the whole check takes this long.
    Skipped(Duration),
    NoCheck,
}

impl Outcome {
    /// Returns the outcome of one run, without regard to earlier failures.
    pub fn from_report(report: &Report) -> Self {
        if report.is_unavailable {
            Self::Unavailable
        } else if report.has_passed() {
            Self::Passed
        } else if report.failures.is_empty() {
            Self::NoTests
        } else {
            Self::Failed(Failure::list_names(&report.failures))
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub command: String,
    pub outcome: Outcome,
}

impl Verdict {
    pub fn has_passed(&self) -> bool {
        matches!(self.outcome, Outcome::Passed | Outcome::PassedInPart(_))
    }

    pub fn has_run(&self) -> bool {
        !matches!(
            self.outcome,
            Outcome::Declined | Outcome::Skipped(_) | Outcome::NoCheck
        )
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let command = &self.command;
        let list = |names| text::format_list::<String>(names, MAX_LISTED_NAMES);
        match &self.outcome {
            Outcome::Passed => write!(f, "check passed: {command}"),
            Outcome::PassedInPart(duration) => write!(
                f,
                "check passed: {command} (the affected tests; /fix runs all, in {} s)",
                duration.as_secs()
            ),
            Outcome::Failed(names) => write!(f, "check failed: {command} ({})", list(names)),
            Outcome::FailedBefore(names) => write!(
                f,
                "not verified: {command} fails as it did before this turn ({})",
                list(names)
            ),
            Outcome::Weakened(names) => write!(
                f,
                "not verified: {command} passes only with the changes to {}",
                list(names)
            ),
            Outcome::NoTests => write!(f, "not verified: {command} ran no tests"),
            Outcome::Unavailable => write!(
                f,
                "not verified: {command} needs a program that is not installed. Install it, or use --check"
            ),
            Outcome::Declined => write!(f, "not verified: {command} was declined"),
            Outcome::Skipped(duration) => write!(
                f,
                "not verified: {command} takes {} s. /fix runs it",
                duration.as_secs()
            ),
            Outcome::NoCheck => f.write_str("not verified: there is no check"),
        }
    }
}
