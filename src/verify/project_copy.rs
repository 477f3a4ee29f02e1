//! Copies a project so that its check can run in the copy.

use crate::undo::MAX_FILE_BYTES;
use crate::workspace::Workspace;
use anyhow::{Result, ensure};
use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use tokio_util::sync::CancellationToken;

const MAX_COPIED_BYTES: u64 = 2 << 30;
/// A directory with one of these is a build directory, which refers to the original's path.
const BUILD_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "CMakeCache.txt"];

/// Dependencies, large files and `secrets` become symlinks. Git's data and build directories are omitted.
pub(super) fn copy_project(
    workspace: &Workspace,
    destination: &Path,
    secrets: &[PathBuf],
    cancel_token: &CancellationToken,
) -> Result<()> {
    let mut pending_directories = vec![workspace.root.clone()];
    let mut copied_bytes = 0;
    while let Some(directory) = pending_directories.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            ensure!(!cancel_token.is_cancelled(), "interrupted");
            let source = entry.path();
            let target = destination.join(source.strip_prefix(&workspace.root)?);
            let metadata = entry.metadata()?;
            if source.ends_with(".git")
                || source == workspace.loom_home
                || destination.starts_with(&source)
            {
                continue;
            }
            if metadata.is_symlink() {
                symlink(source.read_link()?, target)?;
            } else if is_dependency(&source)
                || metadata.len() > MAX_FILE_BYTES
                || secrets.contains(&source)
            {
                symlink(source, target)?;
            } else if metadata.is_dir() && !is_build_directory(&source) {
                std::fs::create_dir(target)?;
                pending_directories.push(source);
            } else if metadata.is_file() && std::fs::copy(&source, &target).is_ok() {
                File::open(target)?.set_modified(metadata.modified()?)?;
                copied_bytes += metadata.len();
                ensure!(
                    copied_bytes <= MAX_COPIED_BYTES,
                    "it is over {}",
                    crate::text::format_size(MAX_COPIED_BYTES)
                );
            }
        }
    }
    Ok(())
}

/// `node_modules` and its scopes are real directories, so that a link to a workspace package leads
/// into the copy.
fn is_dependency(path: &Path) -> bool {
    let is_scope = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"))
    };
    let mut parents = path
        .ancestors()
        .skip(1)
        .skip_while(|parent| is_scope(parent));
    let is_package = !is_scope(path)
        && parents
            .next()
            .is_some_and(|parent| parent.ends_with("node_modules"));
    is_package || path.join("pyvenv.cfg").is_file()
}

fn is_build_directory(path: &Path) -> bool {
    path.ends_with("__pycache__")
        || BUILD_MARKERS
            .iter()
            .any(|marker| path.join(marker).exists())
}
