//! The actions that a guided retry offers. A model that cannot compose a call can still select an
//! action by name and fill in its parameters. Each action becomes calls to real tools.
//!
//! No action deletes or overwrites a file: the model has to write such a call itself.

use super::PromptAnalysis;
use super::line_edits::{self, LineEdit};
use super::prompt_analysis::MAX_CHOICES;
use crate::message::ToolCall;
use crate::repair::retry::build_object_schema;
use crate::tools::{Bash, BuiltInTool, EditFile, ListFiles, Search, WriteFile, parse_call};
use crate::workspace::Workspace;
use serde_json::{Value, json};
use std::path::Path;

/// The key under which a response names its action.
pub(super) const ACTION_KEY: &str = "task";
const INTERPRETERS: &[(&str, &str)] = &[
    ("py", "python3"),
    ("js", "node"),
    ("sh", "bash"),
    ("rb", "ruby"),
    ("pl", "perl"),
    ("go", "go run"),
];

#[derive(Clone, Copy, Debug)]
enum ParameterKind {
    Text,
    /// Any text, but only if the prompt names no file.
    SearchTerm,
    /// A word of the prompt.
    Word,
    /// A word of the prompt that is not an existing path.
    NewName,
    File,
    Script,
    NewFile,
    /// A new file or an existing directory.
    Destination,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Search,
    ListFiles,
    RunCommand,
    RunScript,
    CreateFile,
    CreateDirectory,
    CopyFile,
    MoveFile,
    RenameFile,
    ChangeLine,
    AppendLine,
    AppendFunction,
    DeleteLine,
    RenameIdentifier,
}

/// A name for the model, the operation, and the name and kind of each parameter.
type Action = (
    &'static str,
    Operation,
    &'static [(&'static str, ParameterKind)],
);

/// A model commits to the verb first. So actions that are easy to confuse share a verb, and an
/// operation that users name in two ways is listed twice.
const ACTIONS: &[Action] = {
    use ParameterKind::*;
    &[
        (
            "find something",
            Operation::Search,
            &[("keyword", SearchTerm)],
        ),
        (
            "list files",
            Operation::ListFiles,
            &[("folder", SearchTerm)],
        ),
        ("run a command", Operation::RunCommand, &[("command", Text)]),
        ("run a script", Operation::RunScript, &[("file", Script)]),
        (
            "create a file",
            Operation::CreateFile,
            &[("path", NewFile), ("text", Text)],
        ),
        (
            "create a directory",
            Operation::CreateDirectory,
            &[("path", NewName)],
        ),
        (
            "create a copy",
            Operation::CopyFile,
            &[("file", File), ("to", Destination)],
        ),
        (
            "change a line",
            Operation::ChangeLine,
            &[("file", File), ("old_line", Text), ("new_line", Text)],
        ),
        (
            "add a line",
            Operation::AppendLine,
            &[("file", File), ("line", Text)],
        ),
        (
            "append a line",
            Operation::AppendLine,
            &[("file", File), ("line", Text)],
        ),
        (
            "add a function",
            Operation::AppendFunction,
            &[("file", File), ("definition", Text)],
        ),
        (
            "delete a line",
            Operation::DeleteLine,
            &[("file", File), ("line", Text)],
        ),
        // It changes every named file. `file` only makes the action depend on there being one.
        (
            "rename a function",
            Operation::RenameIdentifier,
            &[("old_name", Word), ("new_name", Word), ("file", File)],
        ),
        (
            "rename a file",
            Operation::RenameFile,
            &[("file", File), ("new_name", NewFile)],
        ),
        (
            "move a file",
            Operation::MoveFile,
            &[("file", File), ("to", Destination)],
        ),
        (
            "copy a file",
            Operation::CopyFile,
            &[("file", File), ("to", Destination)],
        ),
    ]
};

/// The actions that one prompt allows.
#[derive(Debug)]
pub(super) struct ActionSet {
    analysis: PromptAnalysis,
}

impl ActionSet {
    pub fn new(analysis: &PromptAnalysis) -> Self {
        Self {
            analysis: analysis.clone(),
        }
    }

    /// Returns the name and the schema of each action that has a value for every parameter.
    pub fn build_schemas(&self) -> impl Iterator<Item = (&'static str, Value)> {
        ACTIONS.iter().filter_map(|&(name, _, parameters)| {
            let mut properties = Vec::new();
            for &(key, kind) in parameters {
                let schema = match self.get_choices(kind) {
                    None => json!({"type": "string"}),
                    Some(choices) if choices.is_empty() => return None,
                    Some(choices) => json!({"enum": choices}),
                };
                properties.push((key, schema));
            }
            Some((name, build_action_schema(name, properties)))
        })
    }

    /// Returns `None` if `selection` is not an offered action, or does not apply to the files.
    /// The values are validated, since some servers ignore the schema.
    pub fn build_calls(&self, selection: &Value, workspace: &Workspace) -> Option<Vec<ToolCall>> {
        let &(_, operation, parameters) = ACTIONS
            .iter()
            .find(|(name, ..)| selection[ACTION_KEY] == *name)?;
        for &(key, kind) in parameters {
            let value = selection[key].as_str()?;
            if self
                .get_choices(kind)
                .is_some_and(|choices| !choices.contains(&value))
            {
                return None;
            }
        }
        let get = |key: &str| selection[key].as_str().unwrap_or_default();
        let file = get("file");
        let call = match operation {
            Operation::Search => Search {
                pattern: get("keyword").into(),
                path: None,
                glob: None,
                context: None,
            }
            .to_call(),
            Operation::ListFiles => ListFiles {
                path: Some(get("folder").into()),
            }
            .to_call(),
            Operation::RunCommand => Bash::new(get("command").trim_end()).to_call(),
            Operation::RunScript => build_shell_call(find_interpreter(file)?, &[file])?,
            Operation::CreateFile => WriteFile {
                path: get("path").into(),
                content: get("text").into(),
            }
            .to_call(),
            Operation::CreateDirectory => build_shell_call("mkdir -p", &[get("path")])?,
            Operation::CopyFile => build_shell_call("cp -n", &[file, get("to")])?,
            Operation::MoveFile => build_shell_call("mv -n", &[file, get("to")])?,
            Operation::RenameFile => build_rename_call(file, get("new_name"))?,
            Operation::ChangeLine => build_edit_call(file, workspace, |text| {
                Some(line_edits::change_line(
                    text,
                    get("old_line"),
                    get("new_line"),
                ))
            })?,
            Operation::AppendLine => {
                build_append_call(file, get("line").trim_start_matches('\n'), workspace)?
            }
            Operation::AppendFunction => {
                build_append_call(file, &format!("\n{}", get("definition")), workspace)?
            }
            Operation::DeleteLine => build_edit_call(file, workspace, |text| {
                line_edits::delete_line(text, get("line"))
            })?,
            Operation::RenameIdentifier => {
                let rename = |text: &str| {
                    line_edits::rename_identifier(text, get("old_name"), get("new_name"))
                };
                let files = self.analysis.files.iter();
                return Some(
                    files
                        .filter_map(|file| build_edit_call(file, workspace, rename))
                        .collect(),
                );
            }
        };
        Some(vec![call])
    }

    /// Returns `None` if any text is valid.
    fn get_choices(&self, kind: ParameterKind) -> Option<Vec<&str>> {
        let PromptAnalysis {
            words,
            new_names,
            files,
            new_files,
            directories,
            ..
        } = &self.analysis;
        let choices: Vec<&String> = match kind {
            ParameterKind::Text => return None,
            ParameterKind::SearchTerm if files.is_empty() => return None,
            ParameterKind::SearchTerm => Vec::new(),
            ParameterKind::Word => words.iter().collect(),
            ParameterKind::NewName => new_names.iter().collect(),
            ParameterKind::File => files.iter().collect(),
            ParameterKind::Script => files
                .iter()
                .filter(|file| find_interpreter(file).is_some())
                .collect(),
            ParameterKind::NewFile => new_files.iter().collect(),
            ParameterKind::Destination => new_files
                .iter()
                .chain(directories)
                .take(MAX_CHOICES)
                .collect(),
        };
        Some(choices.into_iter().map(String::as_str).collect())
    }
}

/// Returns the schema of an object that selects the action `name` and has `properties`.
pub(super) fn build_action_schema(name: &str, properties: Vec<(&str, Value)>) -> Value {
    build_object_schema(
        [(ACTION_KEY, json!({"enum": [name]}))]
            .into_iter()
            .chain(properties),
    )
}

/// Returns true if `text` is only the name of an action.
pub(super) fn is_action_name(text: &str) -> bool {
    let text = text.trim_matches(|c: char| !c.is_alphabetic());
    ACTIONS
        .iter()
        .any(|(name, ..)| name.eq_ignore_ascii_case(text))
}

/// Returns the name of the action that is only a call to the tool of `call`.
pub(super) fn find_equivalent_action(call: &ToolCall) -> Option<&'static str> {
    let operation = if parse_call::<Search>(call).is_some() {
        Operation::Search
    } else if parse_call::<ListFiles>(call).is_some() {
        Operation::ListFiles
    } else if parse_call::<Bash>(call).is_some() {
        Operation::RunCommand
    } else {
        return None;
    };
    ACTIONS
        .iter()
        .find(|(_, other, _)| *other == operation)
        .map(|(name, ..)| *name)
}

/// Returns `None` if one of `paths` would be parsed as an option.
fn build_shell_call(program: &str, paths: &[&str]) -> Option<ToolCall> {
    if paths.iter().any(|path| path.starts_with('-')) {
        return None;
    }
    let arguments = shlex::try_join(paths.iter().copied()).ok()?;
    Some(Bash::new(format!("{program} {arguments}")).to_call())
}

/// A `new_name` without a directory stays in the directory of `file`.
fn build_rename_call(file: &str, new_name: &str) -> Option<ToolCall> {
    let sibling = Path::new(file).with_file_name(new_name);
    let destination = if new_name.contains('/') {
        new_name
    } else {
        sibling.to_str()?
    };
    build_shell_call("mv -n", &[file, destination])
}

fn build_append_call(file: &str, addition: &str, workspace: &Workspace) -> Option<ToolCall> {
    // Any text after the last bracket makes a JSON file invalid.
    if file.ends_with(".json") {
        return None;
    }
    build_edit_call(file, workspace, |text| {
        line_edits::append_text(text, addition)
    })
}

fn build_edit_call(
    file: &str,
    workspace: &Workspace,
    build_edit: impl Fn(&str) -> Option<LineEdit>,
) -> Option<ToolCall> {
    let edit = build_edit(&line_edits::read_text(&workspace.resolve_path(file))?)?;
    let all = edit.replaces_all.then_some(true);
    Some(
        EditFile {
            path: file.into(),
            old_string: edit.old,
            new_string: edit.new,
            all,
        }
        .to_call(),
    )
}

fn find_interpreter(file: &str) -> Option<&'static str> {
    let extension = Path::new(file).extension()?;
    INTERPRETERS
        .iter()
        .find(|(known, _)| extension == *known)
        .map(|(_, interpreter)| *interpreter)
}
