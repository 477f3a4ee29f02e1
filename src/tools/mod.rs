//! Tools. A call is first prepared, which has no side effect, and runs only after approval.
//!
//! A built-in tool is one type that implements [`BuiltInTool`], and one entry in `registry.rs`.

mod background;
mod bash;
mod call;
pub mod edit;
mod edit_file;
pub mod image;
mod list_files;
pub mod list_glob;
mod paths;
mod read;
mod read_file;
mod registry;
mod saved_output;
pub mod schema;
pub mod search;
mod shell_command;
mod task;
mod update_plan;
mod write_file;

pub use bash::Bash;
pub use call::{CallOrigin, ExecutionContext, PrepareContext, PreparedCall, ToolError, ToolOutput};
pub use edit_file::EditFile;
pub use list_files::ListFiles;
pub use read_file::ReadFile;
pub use registry::ToolRegistry;
pub use search::Search;
pub use task::TaskRunner;
pub use write_file::WriteFile;

use crate::message::{Arguments, ToolCall, ToolSchema};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::rc::Rc;

/// Other agents' tools take these as comments, which ask for nothing.
const COMMENT_ARGUMENTS: [&str; 4] = ["description", "explanation", "justification", "reason"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Execute,
    /// It only shows the user a checklist.
    Plan,
    /// It runs a sub-agent.
    Task,
    /// A tool of an MCP server.
    External,
}

impl ToolKind {
    /// Returns true if a call of this kind cannot modify files or start a process.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Read | Self::Search)
    }
}

/// What a tool's `path` argument names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathRole {
    ExistingFile,
    NewFile,
    Directory,
}

/// The arguments of a built-in tool, from which its schema is derived.
/// A doc comment on a field is sent to the model as the argument's description.
pub trait BuiltInTool: DeserializeOwned + JsonSchema + Serialize + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// For the `small` profile, whose models copy what they read.
    const SHORT_DESCRIPTION: &str = Self::DESCRIPTION;
    const KIND: ToolKind;
    /// Other agents' names for the tool. Letter case, `_` and `-` are ignored.
    const ALIASES: &[&str] = &[];
    const PATH_ROLE: Option<PathRole> = None;
    /// Optional arguments that the `small` profile accepts and does not offer, to keep its prompt short.
    const ADVANCED_ARGUMENTS: &[&str] = &[];

    /// Validates the call and determines its effect. The text of an error is for the model.
    fn prepare(self, context: &PrepareContext) -> anyhow::Result<PreparedCall>;

    /// Returns true if the call waits for something, so that repeating it is not a loop.
    fn is_polling(&self) -> bool {
        false
    }

    /// Rewrites the arguments so that equivalent calls are equal. This is only for comparison.
    fn canonicalize(&mut self) {}

    /// Returns a call to this tool, without an id.
    fn to_call(&self) -> ToolCall {
        let mut arguments = match serde_json::to_value(self) {
            Ok(Value::Object(arguments)) => arguments,
            _ => Arguments::new(),
        };
        arguments.retain(|_, value| !value.is_null());
        ToolCall {
            id: String::new(),
            name: Self::NAME.into(),
            arguments,
        }
    }
}

/// A call in the form that loop detection compares.
#[derive(Clone, Debug, PartialEq)]
pub struct CallSignature {
    /// Equal for equivalent calls.
    pub fingerprint: String,
    pub is_polling: bool,
}

impl CallSignature {
    fn new(call: &ToolCall, is_polling: bool) -> Self {
        let mut json = call.to_json();
        json.sort_all_objects();
        Self {
            fingerprint: json.to_string(),
            is_polling,
        }
    }
}

type PrepareFn = dyn Fn(&Arguments, &PrepareContext) -> Result<PreparedCall, ToolError>;

#[derive(Clone)]
pub struct Tool {
    /// Every argument that the tool accepts.
    pub schema: ToolSchema,
    /// What the model is told.
    pub offered_schema: ToolSchema,
    /// What the `small` profile offers, if that differs from `schema`.
    short_schema: Option<ToolSchema>,
    pub kind: ToolKind,
    pub aliases: &'static [&'static str],
    pub path_role: Option<PathRole>,
    prepare: Rc<PrepareFn>,
    /// Returns `None` if the tool has no canonical form for these arguments.
    compute_signature: fn(&Arguments) -> Option<CallSignature>,
}

impl Tool {
    /// Returns a tool that is defined at run time, with arguments of type `A`.
    pub fn new<A: DeserializeOwned>(
        schema: ToolSchema,
        kind: ToolKind,
        prepare: impl Fn(A, &PrepareContext) -> Result<PreparedCall, ToolError> + 'static,
    ) -> Self {
        let prepare = move |arguments: &Arguments, context: &PrepareContext| {
            prepare(
                A::deserialize(arguments).map_err(ToolError::InvalidArguments)?,
                context,
            )
        };
        Self {
            offered_schema: schema.clone(),
            short_schema: None,
            schema,
            kind,
            aliases: &[],
            path_role: None,
            prepare: Rc::new(prepare),
            compute_signature: |_| None,
        }
    }

    fn from_built_in<T: BuiltInTool>() -> Self {
        let schema = schema::derive_tool_schema::<T>(T::NAME, T::DESCRIPTION);
        let mut short_schema = ToolSchema {
            description: T::SHORT_DESCRIPTION.into(),
            ..schema.clone()
        };
        if let Some(properties) = short_schema.parameters["properties"].as_object_mut() {
            properties.retain(|name, _| !T::ADVANCED_ARGUMENTS.contains(&name.as_str()));
        }
        let prepare =
            |call: T, context: &PrepareContext| call.prepare(context).map_err(ToolError::Rejected);
        let compute_signature = |arguments: &Arguments| {
            let mut call = T::deserialize(arguments).ok()?;
            let is_polling = call.is_polling();
            call.canonicalize();
            Some(CallSignature::new(&call.to_call(), is_polling))
        };
        Self {
            aliases: T::ALIASES,
            short_schema: Some(short_schema),
            path_role: T::PATH_ROLE,
            compute_signature,
            ..Self::new(schema, T::KIND, prepare)
        }
    }

    pub fn name(&self) -> &str {
        &self.schema.name
    }

    pub fn prepare(
        &self,
        arguments: &Arguments,
        context: &PrepareContext,
    ) -> Result<PreparedCall, ToolError> {
        if let Some(argument) = self.schema.find_missing_argument(arguments) {
            return Err(ToolError::MissingArgument {
                tool_name: self.name().into(),
                argument: argument.into(),
            });
        }
        // An MCP server validates its own arguments, and may accept undeclared ones.
        if self.kind != ToolKind::External {
            self.validate_arguments(arguments)?;
        }
        (self.prepare)(arguments, context)
    }

    fn validate_arguments(&self, arguments: &Arguments) -> Result<(), ToolError> {
        for (name, value) in arguments {
            match self.schema.get_property(name) {
                _ if value.is_null() => {}
                Some(property) if property["type"] == "string" && !value.is_string() => {
                    return Err(ToolError::NotAString {
                        argument: name.clone(),
                    });
                }
                None if !COMMENT_ARGUMENTS.contains(&name.as_str()) => {
                    return Err(ToolError::UnknownArgument {
                        tool_name: self.name().into(),
                        argument: name.clone(),
                        known_names: self.schema.argument_names().map(String::from).collect(),
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Returns the arguments of `call` if it is a valid call to the tool `T`.
pub fn parse_call<T: BuiltInTool>(call: &ToolCall) -> Option<T> {
    if call.name != T::NAME {
        return None;
    }
    T::deserialize(&call.arguments).ok()
}

pub fn estimate_schema_tokens(tools: &[Tool]) -> usize {
    tools
        .iter()
        .map(|tool| tool.offered_schema.estimate_tokens())
        .sum()
}
