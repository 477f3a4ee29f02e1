//! Why a turn or a command of the agent ends.

use crate::event::Cancelled;
use crate::model::ModelError;
use crate::repair::validation::Defect;
use crate::verify::Verdict;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Completed,
    Cancelled,
    MaxSteps,
    MaxTokens,
    CheckFailed,
    Error,
}

/// The text has no hint: a front end adds that with `format_with_hint`.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("{address} lists no model")]
    NoModelListed { address: String },
    #[error("no local model that can call tools is installed")]
    NoModelInstalled { recommended_name: &'static str },
    #[error("{model_name} cannot see images, so nothing was sent")]
    VisionUnsupported { model_name: String, path: String },
    #[error(
        "{}this message has ~{token_count} tokens and does not fit in the window of {context_window}, \
         beside the fixed prompt and a reply",
        cause.as_ref().map(|cause| format!("{cause}\n")).unwrap_or_default()
    )]
    MessageTooLarge {
        token_count: usize,
        context_window: usize,
        cause: Option<Box<ModelError>>,
    },
    #[error(
        "after a compaction, ~{used_tokens} tokens still leave too few for a reply in the window of {context_window}"
    )]
    ContextFull {
        used_tokens: usize,
        context_window: usize,
    },
    #[error("the model gave no answer: {}", .0.describe_failure())]
    InvalidResponse(Defect),
    #[error("the reply was stopped, since it repeats itself without end")]
    RepetitiveResponse,
    #[error("the reply was cut off at the length limit.{}", if *has_dropped_call { DROPPED_CALL_NOTE } else { "" })]
    ResponseTruncated { has_dropped_call: bool },
    #[error("stopped at the limit of {step_count} steps")]
    StepLimit { step_count: usize },
    #[error("{0}")]
    CheckFailed(Verdict),
    #[error("{0:#}")]
    Other(#[from] anyhow::Error),
}

pub(super) const DROPPED_CALL_NOTE: &str = " Its tool call did not run.";

impl AgentError {
    pub fn stop_reason(&self) -> StopReason {
        match self {
            Self::Cancelled(_) => StopReason::Cancelled,
            Self::StepLimit { .. } => StopReason::MaxSteps,
            Self::ResponseTruncated { .. } => StopReason::MaxTokens,
            Self::CheckFailed(_) => StopReason::CheckFailed,
            _ => StopReason::Error,
        }
    }

    /// Returns true if the server works, and only the model's response is at fault.
    pub(super) fn is_unusable_response(&self) -> bool {
        matches!(
            self,
            Self::InvalidResponse(_) | Self::RepetitiveResponse | Self::ResponseTruncated { .. }
        )
    }

    /// Returns the error's text, and the next step for the user on a second line.
    pub fn format_with_hint(&self) -> String {
        match self.format_hint() {
            Some(hint) => format!("{self}\nhint: {hint}"),
            None => self.to_string(),
        }
    }

    fn format_hint(&self) -> Option<String> {
        Some(match self {
            Self::Cancelled(_) | Self::CheckFailed(_) | Self::Other(_) => return None,
            Self::Model(error) => error.format_hint(),
            Self::NoModelListed { .. } => "load one there, or use --model".into(),
            Self::NoModelInstalled { recommended_name } => {
                format!("run `ollama pull {recommended_name}`, or use --model")
            }
            Self::VisionUnsupported { path, .. } => {
                format!("remove @{path}, or choose a model with vision by /model")
            }
            Self::MessageTooLarge { .. } => {
                "shorten it, put it in a file that the model can search, or raise --ctx".into()
            }
            Self::ContextFull { .. } => "use /clear, or raise --ctx".into(),
            Self::InvalidResponse(_) => "reword the prompt, or try a larger model".into(),
            Self::RepetitiveResponse => "reword the prompt, or use /retry".into(),
            Self::ResponseTruncated { .. } => "ask for less at a time, or raise --ctx".into(),
            Self::StepLimit { .. } => "tell it to continue, or split the task".into(),
        })
    }
}
