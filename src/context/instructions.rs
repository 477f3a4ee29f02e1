//! Instruction files: the user's, then the project's from its root down to the working directory.

use crate::text_file;
use crate::workspace::{Workspace, resolve_symlinks};
use anyhow::{Result, ensure};
use std::path::Path;

/// In each directory, the first of these that has any text is used.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

#[derive(Debug)]
pub(super) struct InstructionFile {
    pub name: String,
    pub text: String,
}

/// A file that cannot be read adds a warning.
pub(super) fn load_instructions(
    workspace: &Workspace,
    warnings: &mut Vec<String>,
) -> Vec<InstructionFile> {
    let ancestors = workspace.working_directory.ancestors();
    let mut directories: Vec<_> = ancestors
        .take_while(|directory| workspace.contains(directory))
        .collect();
    directories.push(&workspace.loom_home);
    let mut files = Vec::new();
    for directory in directories.into_iter().rev() {
        for name in FILE_NAMES {
            match read_file(directory, name, workspace) {
                Ok(Some(file)) => {
                    files.push(file);
                    break;
                }
                Ok(None) => {}
                Err(error) => warnings.push(format!("{error:#}")),
            }
        }
    }
    files
}

fn read_file(
    directory: &Path,
    name: &str,
    workspace: &Workspace,
) -> Result<Option<InstructionFile>> {
    let Some(path) = text_file::find_ignoring_case(directory, name) else {
        return Ok(None);
    };
    let name = workspace.format_path(&path);
    // A cloned repository must not put the user's other files into a prompt.
    let is_safe = directory == workspace.loom_home
        || workspace.is_unprotected_project_path(&resolve_symlinks(&path));
    ensure!(
        is_safe,
        "{name} is skipped: it is a link out of the project, or to a secret"
    );
    let text = text_file::read(&path)?
        .unwrap_or_default()
        .trim()
        .to_owned();
    Ok((!text.is_empty()).then_some(InstructionFile { name, text }))
}
