//! The parts of a git directory that matter to the sandbox.

use std::path::{Path, PathBuf};

/// Through one of these, a write could make the user's own git run a program.
const EXECUTABLE_SETTINGS: [&str; 5] =
    ["config", "config.worktree", "hooks", "commondir", "gitdir"];
/// These hold further git directories.
const NESTED_DIRECTORIES: [&str; 2] = ["modules", "worktrees"];

/// Returns the git directory that the file `root/.git` names, or that directory's common one.
/// It must be one that git made for `root`, since a command could have written the file.
pub(super) fn find_external_directories(root: &Path) -> Vec<PathBuf> {
    let read_path = |file: &Path| {
        let content = std::fs::read_to_string(file).ok()?;
        file.parent()?
            .join(content.trim_start_matches("gitdir:").trim())
            .canonicalize()
            .ok()
    };
    let Some(directory) = read_path(&root.join(".git")) else {
        return Vec::new();
    };
    let is_submodule = root
        .ancestors()
        .skip(1)
        .any(|parent| directory.starts_with(parent.join(".git/modules")));
    if is_submodule {
        return vec![directory];
    }
    let is_work_tree = read_path(&directory.join("gitdir")) == Some(root.join(".git"));
    let common_directory = read_path(&directory.join("commondir"));
    common_directory
        .filter(|common| is_work_tree && directory.starts_with(common))
        .into_iter()
        .collect()
}

/// Returns the paths in `git_directory` that stay read-only when the rest is writable.
pub(super) fn list_executable_settings(git_directory: &Path) -> Vec<PathBuf> {
    let mut settings = Vec::new();
    let mut pending_directories = vec![git_directory.to_owned()];
    while let Some(directory) = pending_directories.pop() {
        let mut parents = vec![directory.clone()];
        if directory.join("HEAD").is_file() {
            // Only an existing path can be made read-only.
            let _ = std::fs::create_dir(directory.join("hooks"));
            settings.extend(
                EXECUTABLE_SETTINGS
                    .iter()
                    .map(|name| directory.join(name))
                    .filter(|path| path.exists()),
            );
            parents = NESTED_DIRECTORIES
                .iter()
                .map(|name| directory.join(name))
                .collect();
        }
        let entries = parents
            .iter()
            .flat_map(|parent| parent.read_dir())
            .flatten()
            .flatten();
        let children =
            entries.filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()));
        pending_directories.extend(children.map(|entry| entry.path()));
    }
    settings
}

/// Git creates `commondir` only for a linked work tree. Elsewhere it would select other hooks.
pub(super) fn remove_redirection(git_directory: &Path) {
    let _ = std::fs::remove_file(git_directory.join("commondir"));
}
