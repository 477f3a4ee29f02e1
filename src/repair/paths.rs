//! Maps an absolute path that a model invented, such as `/home/user/app/a.txt`, into the project.

use crate::tools::PathRole;
use crate::workspace::Workspace;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 64;
/// A path in one of these is never mapped, even if it does not exist.
const SYSTEM_DIRECTORIES: &[&str] = &[
    "/tmp", "/var/tmp", "/var/log", "/etc", "/proc", "/sys", "/dev",
];

/// Returns the project path that the absolute `path` stands for. Returns `None` if `path` may be
/// real, if one of the user's `prompts` has it, or if no project path matches.
pub(super) fn map_invented_path(
    path: &Path,
    role: PathRole,
    prompts: &[String],
    workspace: &Workspace,
) -> Option<String> {
    let parent = path.parent()?;
    let names: Vec<_> = path.iter().skip(1).collect();
    if names.len() > MAX_DEPTH || names.contains(&"..".as_ref()) {
        return None;
    }
    if workspace.contains(path) || may_be_real(path, parent) || is_in_prompts(path, prompts) {
        return None;
    }
    // The longest suffix comes first, since it is the most specific.
    let mut candidates = (0..names.len()).map(|index| {
        workspace
            .working_directory
            .join(names[index..].iter().collect::<PathBuf>())
    });
    let mut mapped = if role == PathRole::NewFile {
        find_named_suffix(path, prompts)
            .map(|suffix| workspace.working_directory.join(suffix))
            .or_else(|| candidates.find(|candidate| candidate.parent().is_some_and(Path::is_dir)))
    } else {
        candidates
            .find(|candidate| candidate.exists())
            .or_else(|| workspace.find_unique_file(path.file_name()?.as_ref()))
    };
    // An unknown directory under an invented parent stands for the project itself.
    if mapped.is_none()
        && role == PathRole::Directory
        && parent != "/"
        && path.extension().is_none()
    {
        mapped = Some(workspace.working_directory.clone());
    }
    mapped.map(|path| workspace.format_path(&path))
}

fn may_be_real(path: &Path, parent: &Path) -> bool {
    path.symlink_metadata().is_ok()
        || (parent != "/" && parent.exists())
        || SYSTEM_DIRECTORIES
            .iter()
            .any(|directory| path.starts_with(directory))
}

/// Returns true if a prompt has `path`, or one of its ancestors below the top level.
fn is_in_prompts(path: &Path, prompts: &[String]) -> bool {
    let mut ancestors = path
        .ancestors()
        .filter(|ancestor| ancestor.iter().count() > 2 || *ancestor == path);
    ancestors.any(|ancestor| {
        prompts
            .iter()
            .any(|prompt| prompt.contains(ancestor.to_string_lossy().as_ref()))
    })
}

/// Returns the file name in the last prompt that `path` ends with.
fn find_named_suffix<'a>(path: &Path, prompts: &'a [String]) -> Option<&'a str> {
    let words = prompts.last()?.split([' ', '\n', '`', '"', ',']);
    let names = words.filter(|word| word.len() > 2 && word.contains('.'));
    names
        .map(|word| word.trim_end_matches('.'))
        .find(|name| path.ends_with(name))
}
