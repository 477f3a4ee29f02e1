//! Finds well-formed responses of a small model that are probably mistakes.

use super::actions;
use crate::approval::Effect;
use crate::message::{Message, Role, ToolCall};
use crate::repair::calls::RepairedCall;
use crate::repair::loops::LoopDetector;
use crate::repair::parse::text_calls;
use crate::repair::response::Response;
use crate::repair::retry::Retry;
use crate::tools::{EditFile, PrepareContext, ToolKind, ToolRegistry, parse_call};
use std::collections::HashSet;
use std::rc::Rc;

/// The text is the cause of a retry, for the model and the user.
/// A `fingerprint` identifies a valid call, which runs if the model repeats it in the retry.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GuidedDefect {
    #[error("that job does not fit")]
    InvalidAction { action_name: String },
    #[error("the reply named a job, but called no tool")]
    BareActionName,
    #[error("the answer was empty")]
    EmptyAnswer,
    #[error("the reply only quoted a call")]
    QuotedCall,
    #[error("the reply imitated a tool")]
    ImitatedResult,
    #[error("the call to {tool_name} lacked `{argument}`")]
    MissingArgument { tool_name: String, argument: String },
    /// The call equals the last one. It has a `fingerprint` if that one changed files.
    #[error("the call was a repeat")]
    RepeatedCall { fingerprint: Option<String> },
    /// The last step has run a repeated call, or the call is one that an earlier retry replaced.
    #[error("the call was a repeat")]
    NoProgress,
    #[error("the file has not been read")]
    UnreadFile { fingerprint: String },
    #[error("old_string is empty")]
    EmptyOldString,
    #[error("the change does not fit the file")]
    InvalidEdit,
    #[error("the change does not fit the file")]
    RemovesMostLines { fingerprint: String },
}

/// What guided validation has learned in the current turn.
#[derive(Debug, Default)]
pub struct GuidedState {
    /// The model has needed a retry or a mapped path, so its edits and repeats are validated.
    pub strict_validation: bool,
    /// The fingerprints of the calls that the model was stuck on, since the last file change.
    excluded_calls: HashSet<String>,
    /// The fingerprint of the last call, if it was denied as inferred. A repeat confirms it.
    pub unconfirmed_call: Option<String>,
}

impl GuidedState {
    /// Records that the `response` to a first request or to `retry` was accepted.
    pub fn record_response(
        &mut self,
        response: &Response,
        retry: Option<&Retry>,
        loop_detector: &LoopDetector,
    ) {
        if retry.is_some() || response.calls.iter().any(|call| call.is_inferred) {
            self.strict_validation = true;
        }
        if retry.is_some_and(|retry| retry.guided.excludes_last_call)
            && let Some(last_call) = loop_detector.last_call()
        {
            self.excluded_calls.insert(last_call.fingerprint.clone());
        }
    }

    /// After a file change, an excluded call can give a new result.
    pub fn record_file_change(&mut self) {
        self.excluded_calls.clear();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditValidity {
    Valid,
    EmptyOldString,
    /// The tool rejects the call, or the call changes nothing.
    Invalid,
    /// It overwrites a file with far fewer lines, which is usually a failed append.
    RemovesMostLines,
}

/// What a dry run has shown about one call to an edit tool.
#[derive(Clone, Debug)]
pub struct EditInspection {
    pub fingerprint: String,
    pub validity: EditValidity,
    /// The file exists, and the context has neither its content nor the text to replace.
    pub edits_unread_file: bool,
}

pub struct GuidedContext<'a> {
    pub state: &'a GuidedState,
    pub tools: &'a ToolRegistry,
    pub loop_detector: &'a LoopDetector,
    pub messages: &'a [Rc<Message>],
    /// One for each edit in the response.
    pub edits: Vec<EditInspection>,
    /// Without a retry left, a suspect call runs or gets its error.
    pub can_retry: bool,
}

/// Prepares each edit in `response` without running it.
pub fn inspect_edits(
    response: &Response,
    tools: &ToolRegistry,
    context: &PrepareContext,
) -> Vec<EditInspection> {
    // loom builds the edit of an action from the file itself.
    let is_from_action = response
        .action_name
        .as_deref()
        .is_some_and(actions::is_action_name);
    let mut inspections = Vec::new();
    for RepairedCall {
        call, is_inferred, ..
    } in &response.calls
    {
        let Some(tool) = tools
            .get(&call.name)
            .filter(|tool| tool.kind == ToolKind::Edit)
        else {
            continue;
        };
        let old_string = parse_call::<EditFile>(call).map(|edit| edit.old_string);
        let validity = match tool
            .prepare(&call.arguments, context)
            .map(|prepared| prepared.effect)
        {
            // The approval policy handles an inferred overwrite.
            Ok(Effect::Write(write))
                if write.is_overwrite && write.removes_most_lines && !is_inferred =>
            {
                EditValidity::RemovesMostLines
            }
            Ok(Effect::Write(_)) => EditValidity::Valid,
            _ if old_string.as_deref() == Some("") => EditValidity::EmptyOldString,
            _ => EditValidity::Invalid,
        };
        inspections.push(EditInspection {
            fingerprint: tools.compute_signature(call).fingerprint,
            validity,
            edits_unread_file: !is_from_action
                && edits_unread_file(call, old_string.as_deref(), context),
        });
    }
    inspections
}

fn edits_unread_file(call: &ToolCall, old_string: Option<&str>, context: &PrepareContext) -> bool {
    let path = context
        .workspace
        .resolve_path(call.get_string_argument("path").unwrap_or_default());
    if !path.exists() || !context.conversation.find_read_versions(&path).is_empty() {
        return false;
    }
    // A search or a command may have shown only some lines, each with a prefix.
    let lines = old_string.unwrap_or_default().lines().map(str::trim);
    let Some(longest_line) = lines
        .filter(|line| !line.is_empty())
        .max_by_key(|line| line.len())
    else {
        return true;
    };
    let mut inputs = context
        .conversation
        .messages()
        .iter()
        .filter(|message| message.role != Role::Assistant);
    !inputs.any(|message| message.content.contains(longest_line))
}

pub fn validate_response(
    response: &Response,
    retry: Option<&Retry>,
    context: &GuidedContext,
) -> Result<(), GuidedDefect> {
    if response.calls.is_empty() {
        return validate_text(response, retry.is_some(), context);
    }
    if !context.can_retry {
        return Ok(());
    }
    validate_arguments(&response.calls, context.tools)?;
    validate_tool_calls(&response.calls, retry, context)
}

fn validate_text(
    response: &Response,
    is_retry: bool,
    context: &GuidedContext,
) -> Result<(), GuidedDefect> {
    let text = &response.text;
    if let Some(action_name) = response.action_name.clone() {
        return Err(GuidedDefect::InvalidAction { action_name });
    }
    if is_retry && actions::is_action_name(text) {
        return Err(GuidedDefect::BareActionName);
    }
    if response.is_schema_answer && text.is_empty() {
        return Err(GuidedDefect::EmptyAnswer);
    }
    if context.can_retry && quotes_last_call(text, context.messages) {
        return Err(GuidedDefect::QuotedCall);
    }
    if context.can_retry && response.has_tool_result_markup && text.starts_with(['{', '[']) {
        return Err(GuidedDefect::ImitatedResult);
    }
    Ok(())
}

/// Returns true if `text` starts with a call to a tool that the previous response called.
fn quotes_last_call(text: &str, messages: &[Rc<Message>]) -> bool {
    let Some((quoted_calls, _)) = text_calls::parse_calls(text) else {
        return false;
    };
    let previous = messages.iter().rfind(|message| message.role != Role::Tool);
    let mut previous_calls = previous.into_iter().flat_map(|message| &message.calls);
    previous_calls.any(|call| {
        quoted_calls
            .first()
            .is_some_and(|quoted| quoted.name == call.name)
    })
}

fn validate_arguments(calls: &[RepairedCall], tools: &ToolRegistry) -> Result<(), GuidedDefect> {
    for RepairedCall { call, .. } in calls {
        if let Some(tool) = tools.get(&call.name)
            && let Some(argument) = tool.schema.find_missing_argument(&call.arguments)
        {
            return Err(GuidedDefect::MissingArgument {
                tool_name: call.name.clone(),
                argument: argument.into(),
            });
        }
    }
    Ok(())
}

fn validate_tool_calls(
    calls: &[RepairedCall],
    retry: Option<&Retry>,
    context: &GuidedContext,
) -> Result<(), GuidedDefect> {
    let signatures: Vec<_> = calls
        .iter()
        .map(|call| context.tools.compute_signature(&call.call))
        .collect();
    if retry.is_some_and(|retry| {
        signatures
            .iter()
            .any(|signature| retry.is_confirmed_by(signature))
    }) {
        return Ok(());
    }
    let Some(signature) = signatures.first() else {
        return Ok(());
    };
    if context.state.unconfirmed_call.as_ref() == Some(&signature.fingerprint) {
        return Ok(());
    }
    let is_last_call = !signature.is_polling && context.loop_detector.is_last_call(signature);
    if is_last_call
        && context
            .loop_detector
            .last_call()
            .is_some_and(|last_call| last_call.has_changed_files)
    {
        return Err(GuidedDefect::RepeatedCall {
            fingerprint: Some(signature.fingerprint.clone()),
        });
    }
    let is_suspect = calls.iter().any(|call| call.is_inferred)
        || context
            .edits
            .iter()
            .any(|edit| edit.validity == EditValidity::EmptyOldString);
    if !context.state.strict_validation && retry.is_none() && !is_suspect {
        return Ok(());
    }
    if is_last_call {
        return Err(GuidedDefect::RepeatedCall { fingerprint: None });
    }
    if !signature.is_polling
        && context
            .state
            .excluded_calls
            .contains(&signature.fingerprint)
    {
        return Err(GuidedDefect::NoProgress);
    }
    validate_edits(&context.edits)
}

/// Only the first edit must be valid, since a later one may depend on it.
fn validate_edits(edits: &[EditInspection]) -> Result<(), GuidedDefect> {
    if let Some(edit) = edits.iter().find(|edit| edit.edits_unread_file) {
        return Err(GuidedDefect::UnreadFile {
            fingerprint: edit.fingerprint.clone(),
        });
    }
    let Some(edit) = edits.first() else {
        return Ok(());
    };
    match edit.validity {
        EditValidity::Valid => Ok(()),
        EditValidity::EmptyOldString => Err(GuidedDefect::EmptyOldString),
        EditValidity::Invalid => Err(GuidedDefect::InvalidEdit),
        EditValidity::RemovesMostLines => Err(GuidedDefect::RemovesMostLines {
            fingerprint: edit.fingerprint.clone(),
        }),
    }
}
