//! The tools that one agent offers its model.

use super::task::Task;
use super::update_plan::UpdatePlan;
use super::{
    Bash, CallSignature, EditFile, ListFiles, ReadFile, Search, Tool, ToolError, ToolKind,
    WriteFile,
};
use crate::config::Profile;
use crate::message::{ToolCall, ToolSchema};
use crate::text::is_same_identifier;

/// What a chat template adds around the tool schemas.
const PREAMBLE_TOKENS: usize = 50;

#[derive(Clone)]
pub struct ToolRegistry {
    tools: Vec<Tool>,
}

impl ToolRegistry {
    pub fn with_built_in_tools() -> Self {
        let tools = vec![
            Tool::from_built_in::<Bash>(),
            Tool::from_built_in::<ReadFile>(),
            Tool::from_built_in::<ListFiles>(),
            Tool::from_built_in::<Search>(),
            Tool::from_built_in::<WriteFile>(),
            Tool::from_built_in::<EditFile>(),
        ];
        Self { tools }
    }

    /// Replaces the tools of kind `External`, which follow the built-in ones.
    pub fn set_external_tools(&mut self, external_tools: Vec<Tool>) {
        self.tools.retain(|tool| tool.kind != ToolKind::External);
        self.tools.extend(external_tools);
    }

    /// Selects the built-in tools, and the descriptions and the arguments that they offer.
    pub fn set_profile(&mut self, profile: Profile) {
        self.tools
            .retain(|tool| !matches!(tool.kind, ToolKind::Plan | ToolKind::Task));
        if profile == Profile::Standard {
            let index = self
                .tools
                .partition_point(|tool| tool.kind != ToolKind::External);
            self.tools.splice(
                index..index,
                [
                    Tool::from_built_in::<UpdatePlan>(),
                    Tool::from_built_in::<Task>(),
                ],
            );
        }
        for tool in &mut self.tools {
            tool.offered_schema = match (profile, &tool.short_schema) {
                (Profile::Small, Some(short_schema)) => short_schema.clone(),
                _ => tool.schema.clone(),
            };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter()
    }

    pub fn schemas(&self) -> Vec<&ToolSchema> {
        self.iter().map(|tool| &tool.offered_schema).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.iter().find(|tool| tool.name() == name)
    }

    pub fn get_kind(&self, name: &str) -> Option<ToolKind> {
        self.get(name).map(|tool| tool.kind)
    }

    /// Like `get`, with an error for the model that lists the tools.
    pub fn require(&self, name: &str) -> Result<&Tool, ToolError> {
        self.get(name).ok_or_else(|| ToolError::UnknownTool {
            name: name.into(),
            known_names: self.iter().map(|tool| tool.name().into()).collect(),
        })
    }

    /// Like `get`, but it also accepts an alias, another letter case, a `functions.` prefix and
    /// control tokens such as `<|channel|>`.
    pub fn find_by_alias(&self, name: &str) -> Option<&Tool> {
        let mut parts = name
            .split("<|")
            .map(|part| part.rsplit("|>").next().unwrap_or(part).trim());
        let bare_name = parts
            .find(|part| !part.is_empty())?
            .trim_start_matches("functions.");
        let has_alias = |tool: &&Tool| {
            tool.aliases
                .iter()
                .any(|alias| is_same_identifier(alias, bare_name))
        };
        self.get(name)
            .or_else(|| {
                self.iter()
                    .find(|tool| is_same_identifier(tool.name(), bare_name))
            })
            .or_else(|| self.iter().find(has_alias))
    }

    pub fn compute_signature(&self, call: &ToolCall) -> CallSignature {
        let signature = self
            .get(&call.name)
            .and_then(|tool| (tool.compute_signature)(&call.arguments));
        signature.unwrap_or_else(|| CallSignature::new(call, false))
    }

    /// Estimates what the tools add to each request.
    pub fn estimate_tokens(&self) -> usize {
        PREAMBLE_TOKENS + super::estimate_schema_tokens(&self.tools)
    }
}
