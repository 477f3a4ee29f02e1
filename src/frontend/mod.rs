//! The front ends: everything that prints, or reads from the user.

pub mod doctor;
pub mod headless;
pub mod repl;
pub mod stdin;
pub mod terminal;

use crate::agent::{AgentError, StopReason};
use crate::event::Cancelled;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitStatus {
    Success = 0,
    Failure = 1,
    BadUsage = 2,
    Interrupted = 130,
}

/// An error as the user sees it.
#[derive(Debug)]
pub struct ErrorReport {
    /// Includes the hint.
    pub text: String,
    pub stop_reason: StopReason,
}

impl ErrorReport {
    pub fn is_cancellation(&self) -> bool {
        self.stop_reason == StopReason::Cancelled
    }

    pub fn exit_status(&self) -> ExitStatus {
        if self.is_cancellation() {
            ExitStatus::Interrupted
        } else {
            ExitStatus::Failure
        }
    }
}

impl From<&AgentError> for ErrorReport {
    fn from(error: &AgentError) -> Self {
        Self {
            text: error.format_with_hint(),
            stop_reason: error.stop_reason(),
        }
    }
}

impl From<&anyhow::Error> for ErrorReport {
    /// Start-up and commands return `anyhow` errors. This is the only place that downcasts them.
    fn from(error: &anyhow::Error) -> Self {
        if let Some(error) = error.downcast_ref::<AgentError>() {
            return error.into();
        }
        let stop_reason = if error.is::<Cancelled>() {
            StopReason::Cancelled
        } else {
            StopReason::Error
        };
        Self {
            text: format!("{error:#}"),
            stop_reason,
        }
    }
}
