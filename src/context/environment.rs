//! What the model is told about the project. It follows a prompt, so that the system message is the
//! same in every project and stays cached.

use crate::config::{Mode, Profile};
use crate::message::{Environment, EnvironmentKey, Message};
use crate::workspace::{Workspace, is_directory_entry};
use crate::{git, tokens};
use std::rc::Rc;

const MAX_FILE_LIST_TOKENS: usize = 70;
/// The walk stops here, so that a large tree takes no longer than a small one.
const MAX_FILE_LIST_ENTRIES: usize = 40;
/// The value of an entry that the model was told, and that no longer exists.
const NO_VALUE: &str = "none";

pub struct EnvironmentSources<'a> {
    pub workspace: &'a Workspace,
    pub profile: Profile,
    pub mode: Mode,
    pub check_command: Option<&'a str>,
    pub includes_file_list: bool,
}

impl EnvironmentSources<'_> {
    /// Returns the entries that differ from what `messages` have told the model.
    pub fn list_changes(&self, messages: &[Rc<Message>]) -> Environment {
        let mut known = merge_environments(messages);
        known.remove(&EnvironmentKey::Plan);
        let mut current = self.describe(&known);
        for &key in known.keys() {
            current.entry(key).or_insert_with(|| NO_VALUE.into());
        }
        current.retain(|key, value| known.get(key) != Some(value));
        current
    }

    fn describe(&self, known: &Environment) -> Environment {
        let workspace = self.workspace;
        let mut entries = Vec::new();
        // A small model would write the whole directory in every path.
        if self.profile == Profile::Standard {
            entries.push((
                EnvironmentKey::Directory,
                workspace.working_directory.display().to_string(),
            ));
            let platform = format!("{}, {}", std::env::consts::OS, std::env::consts::ARCH);
            entries.push((EnvironmentKey::Platform, platform));
            entries.push((EnvironmentKey::Branch, git::read_branch(&workspace.root)));
        }
        if self.profile == Profile::Standard
            || self.mode == Mode::Plan
            || known.contains_key(&EnvironmentKey::Mode)
        {
            entries.push((EnvironmentKey::Mode, describe_mode(self.mode).into()));
        }
        if self.includes_file_list && workspace.is_project() {
            entries.push((EnvironmentKey::Files, format_file_list(workspace)));
        }
        entries.push((
            EnvironmentKey::Check,
            self.check_command.unwrap_or_default().into(),
        ));
        entries.retain(|(_, value)| !value.is_empty());
        entries.into_iter().collect()
    }
}

/// Returns the latest value of each entry in `messages`.
pub fn merge_environments(messages: &[Rc<Message>]) -> Environment {
    let entries = messages.iter().flat_map(|message| &message.environment);
    entries.map(|(&key, value)| (key, value.clone())).collect()
}

/// Appends `environment` to the text of `message`, and records that it has it.
pub fn append_environment(message: &mut Message, environment: Environment) {
    if !environment.is_empty() {
        message.content.push('\n');
    }
    for (key, value) in &environment {
        let label = match key {
            EnvironmentKey::Directory => "Directory",
            EnvironmentKey::Platform => "Platform",
            EnvironmentKey::Branch => "Git branch",
            EnvironmentKey::Mode => "Mode",
            EnvironmentKey::Files => "Files",
            EnvironmentKey::Plan => "Your plan",
            EnvironmentKey::Check => "To test this project",
        };
        message.content += &format!("\n[{label}: {value}]");
    }
    message.environment = environment;
}

fn describe_mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Plan => {
            "plan. Change nothing yet. Read what you need, then answer with a short numbered plan for the user to approve"
        }
        Mode::ReadOnly => {
            "read-only. Edits are refused, and so is a command that could change anything"
        }
        Mode::Ask => {
            "ask. The user approves each edit, and each command that could change anything"
        }
        Mode::Auto => {
            "auto. Edits in the project need no approval. Commands run in a sandbox that writes only \
            to the project and /tmp, hides secrets, and asks the user before it connects to a host"
        }
        Mode::Full => "full. Nothing needs approval and there is no sandbox",
    }
}

/// Lists every file of a very small project, and else the top level.
fn format_file_list(workspace: &Workspace) -> String {
    let mut all_names = list_names(workspace, None);
    if all_names.len() <= MAX_FILE_LIST_ENTRIES {
        all_names.retain(|name| !name.ends_with('/'));
        let list = all_names.join(", ");
        if tokens::estimate(&list) <= MAX_FILE_LIST_TOKENS {
            return list;
        }
    }
    let top_names = list_names(workspace, Some(1));
    let list = top_names.join(", ");
    let prefix = tokens::take_prefix(&list, MAX_FILE_LIST_TOKENS);
    if prefix.len() == list.len() && top_names.len() <= MAX_FILE_LIST_ENTRIES {
        return list;
    }
    format!(
        "{}, …",
        prefix
            .rsplit_once(", ")
            .map_or("", |(whole_names, _)| whole_names)
    )
}

/// Returns up to `MAX_FILE_LIST_ENTRIES + 1` paths, with directories first and dotfiles last.
fn list_names(workspace: &Workspace, max_depth: Option<usize>) -> Vec<String> {
    let walk = workspace
        .walk(&workspace.working_directory)
        .max_depth(max_depth)
        .build();
    let mut names = Vec::new();
    for entry in walk.flatten().skip(1).take(MAX_FILE_LIST_ENTRIES + 1) {
        let suffix = if is_directory_entry(&entry) { "/" } else { "" };
        names.push(workspace.format_path(entry.path()) + suffix);
    }
    names.sort_by_key(|name| (name.starts_with('.'), !name.ends_with('/'), name.clone()));
    names
}
