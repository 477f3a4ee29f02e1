//! Decides whether a response is usable. It has no side effects.

use super::guided::{self, GuidedContext, GuidedDefect};
use super::response::Response;
use super::retry::Retry;

/// Why a response is not usable. The text is the cause of a retry, for the model and the user.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Defect {
    #[error("the reply was empty")]
    Empty,
    #[error("the tool call could not be parsed")]
    UnparsableCall,
    #[error("the model keeps repeating its calls")]
    Loop,
    #[error(transparent)]
    Guided(GuidedDefect),
}

impl Defect {
    /// Describes a model that has had this defect in its last retry.
    pub fn describe_failure(&self) -> &'static str {
        match self {
            Self::Empty | Self::Guided(GuidedDefect::EmptyAnswer) => "its replies were empty",
            Self::UnparsableCall => "its tool calls cannot be read",
            Self::Loop => "it was stopped in a loop, repeating the same calls",
            Self::Guided(_) => "it selects no action that can run",
        }
    }

    /// Returns true if the response only repeated an earlier call.
    pub fn is_repeat(&self) -> bool {
        matches!(
            self,
            Self::Guided(GuidedDefect::RepeatedCall { .. } | GuidedDefect::NoProgress)
        )
    }
}

/// Validates the `response` to a first request or to `retry`.
///
/// Without `guided`, a response that has a call is rejected only if the model is in a loop.
pub fn validate_response(
    response: &Response,
    retry: Option<&Retry>,
    guided: Option<&GuidedContext>,
) -> Result<(), Defect> {
    let has_calls = !response.calls.is_empty();
    if retry.is_some_and(|retry| retry.defect == Defect::Loop)
        && (has_calls || response.text.is_empty())
    {
        return Err(Defect::Loop);
    }
    if response.has_unparsable_call && !has_calls {
        return Err(Defect::UnparsableCall);
    }
    if let Some(context) = guided {
        guided::validate_response(response, retry, context).map_err(Defect::Guided)?;
    }
    if response.text.is_empty() && !has_calls {
        return Err(Defect::Empty);
    }
    Ok(())
}
