//! Repairs the id, the tool name, the arguments and the path of each call in a response.

use super::parse::arguments;
use super::paths;
use crate::conversation::Conversation;
use crate::message::{RawCall, ToolCall};
use crate::tools::{PathRole, ToolRegistry, list_glob};
use crate::workspace::Workspace;

/// A call in the form that the history stores, with what is known about its source.
#[derive(Clone, Debug, Default)]
pub struct RepairedCall {
    pub call: ToolCall,
    pub is_repaired: bool,
    /// The call was text beside prose.
    pub may_be_example: bool,
    /// Its path was mapped into the project, or a guided retry made the model pick it.
    pub is_inferred: bool,
    /// The invented path that was mapped into the project.
    pub original_path: Option<String>,
    /// Its arguments were not a JSON object.
    pub has_invalid_arguments: bool,
}

impl From<ToolCall> for RepairedCall {
    fn from(call: ToolCall) -> Self {
        Self {
            call,
            ..Self::default()
        }
    }
}

pub(super) struct CallRepairer<'a> {
    /// If false, only ids are repaired.
    pub is_enabled: bool,
    pub tools: &'a ToolRegistry,
    pub workspace: &'a Workspace,
    pub conversation: &'a Conversation,
}

impl CallRepairer<'_> {
    pub fn repair_calls(&self, raw_calls: Vec<RawCall>) -> Vec<RepairedCall> {
        let mut calls: Vec<RepairedCall> = Vec::new();
        // A gap in a stream's call indexes leaves an empty call.
        for mut raw_call in raw_calls
            .into_iter()
            .filter(|call| *call != RawCall::default())
        {
            if raw_call.id.is_empty() || calls.iter().any(|earlier| earlier.call.id == raw_call.id)
            {
                // Mistral's templates accept only nine letters and digits.
                raw_call.id = format!(
                    "call{:05}",
                    self.conversation.call_count() + calls.len() + 1
                );
            }
            calls.push(self.repair_call(raw_call));
        }
        calls
    }

    fn repair_call(&self, raw_call: RawCall) -> RepairedCall {
        let arguments = arguments::parse_arguments(raw_call.arguments, self.is_enabled);
        let has_invalid_arguments = arguments.is_none();
        let original = ToolCall {
            id: raw_call.id,
            name: raw_call.name,
            arguments: arguments.unwrap_or_default(),
        };
        let mut call = original.clone();
        let mut original_path = None;
        if self.is_enabled
            && let Some(tool) = self.tools.find_by_alias(&call.name)
        {
            call.name = tool.name().into();
            call.arguments = arguments::normalize_arguments(call.arguments, &tool.schema);
            if let Some(path) = tool.path_role.and_then(|role| self.map_path(&call, role)) {
                original_path = call.get_string_argument("path").map(String::from);
                call.arguments.insert("path".into(), path.into());
            }
        }
        RepairedCall {
            is_repaired: call != original,
            call,
            may_be_example: false,
            is_inferred: original_path.is_some(),
            original_path,
            has_invalid_arguments,
        }
    }

    fn map_path(&self, call: &ToolCall, role: PathRole) -> Option<String> {
        let path = call
            .get_string_argument("path")
            .filter(|path| path.starts_with('/') && !list_glob::has_wildcard(path))?;
        let entries = self.conversation.undo_entries().iter();
        let prompts: Vec<_> = entries.map(|entry| entry.kind.to_string()).collect();
        paths::map_invented_path(path.as_ref(), role, &prompts, self.workspace)
    }
}
