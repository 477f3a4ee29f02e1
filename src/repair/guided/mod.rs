//! Guidance for models below 4 billion parameters. It is active only in the `small` profile, and
//! it is tuned to SmolLM2-1.7B.
//!
//! Such a model cannot correct a call from an error message, and copies a wrong call once that is
//! in the history. So a suspect response is retried, and the retry offers simple actions.
//!
//! The words of the prompt select only a hint and the offered actions. A retry still allows every
//! tool, and a valid change that the model repeats in it runs.

mod actions;
pub mod line_edits;
mod near_misses;
mod prompt_analysis;
mod retry;
pub(super) mod validation;

pub use near_misses::find_near_misses;
pub use prompt_analysis::PromptAnalysis;
pub use retry::GuidedRetry;
pub(super) use retry::choose_retry;
pub(super) use validation::validate_response;
pub use validation::{GuidedContext, GuidedDefect, GuidedState, inspect_edits};

use super::calls::RepairedCall;
use super::parse::{literal, text_calls};
use super::retry::Retry;
use crate::message::RawCall;
use crate::tools::ToolRegistry;
use crate::workspace::Workspace;
use actions::ACTION_KEY;

pub(super) struct Selection {
    pub action_name: String,
    /// Empty if the action was not offered, or does not apply.
    pub calls: Vec<RawCall>,
}

/// Converts the action that `text` selects into calls. Returns `None` if it selects none.
pub(super) fn parse_selection(
    text: &str,
    retry: &Retry,
    workspace: &Workspace,
) -> Option<Selection> {
    let selection = literal::parse_value(text)?;
    let action_name = selection
        .get(ACTION_KEY)?
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let action_calls = retry
        .guided
        .actions
        .as_ref()
        .and_then(|actions| actions.build_calls(&selection, workspace));
    let calls = match action_calls {
        Some(calls) => calls.into_iter().map(RawCall::from).collect(),
        None => text_calls::parse_calls(text)
            .map(|(calls, _)| calls)
            .unwrap_or_default(),
    };
    Some(Selection { action_name, calls })
}

/// Adjusts a `call` that the model wrote under the schema of `retry`, where it may be a guess.
pub(super) fn adjust_retried_call(call: &mut RepairedCall, retry: &Retry, tools: &ToolRegistry) {
    let has_project_path = tools
        .get(&call.call.name)
        .is_some_and(|tool| tool.path_role.is_some());
    if has_project_path && call.call.get_string_argument("path") == Some("/") {
        call.call.arguments.insert("path".into(), ".".into());
    }
    let is_confirmed = retry.is_confirmed_by(&tools.compute_signature(&call.call));
    if !is_confirmed && !retry.completes_call() {
        call.is_inferred = true;
    }
}
