//! Changes files back to recorded states, without destroying any content.

use super::index::Content;
use super::store::Store;
use crate::file_change::{FileChange, FileState};
use crate::file_stat::FileStat;
use crate::workspace::resolve_symlinks;
use crate::{atomic, text};
use anyhow::{Context, Result, bail, ensure};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Appended to the name of a file that undo must replace and cannot copy.
const KEPT_SUFFIX: &str = ".loom-kept";

#[derive(Debug, Default)]
pub struct RestoreReport<'a> {
    pub failures: Vec<(&'a FileChange, anyhow::Error)>,
    /// The copies of the versions that were replaced or removed.
    pub copies: Vec<PathBuf>,
}

pub(super) struct Restorer<'a> {
    pub store: &'a Store,
    pub root: &'a Path,
    /// Gets each file version that a command made, since it may hold content from elsewhere.
    pub copy_directory: PathBuf,
    pub copies: Vec<PathBuf>,
}

impl Restorer<'_> {
    /// Changes each path from `before` to `after`.
    pub fn apply_changes(mut self, changes: &[FileChange]) -> RestoreReport<'_> {
        let has_unrestorable_path = changes
            .iter()
            .any(|change| !self.is_restorable(&change.after) && !change.path.exists());
        // Removals go first, deepest first, so that a file can replace a directory and the reverse.
        let mut ordered: Vec<_> = changes.iter().collect();
        ordered.sort_by_key(|change| {
            let depth = change.path.iter().count() as isize;
            if change.after == FileState::Absent {
                -depth
            } else {
                depth
            }
        });
        let mut failures = Vec::new();
        for change in ordered {
            if let Err(error) = self.apply_change(change, has_unrestorable_path) {
                failures.push((change, error));
            }
        }
        RestoreReport {
            failures,
            copies: self.copies,
        }
    }

    fn is_restorable(&self, state: &FileState) -> bool {
        match state {
            FileState::File { digest, .. } => self.store.get_path(digest).exists(),
            _ => *state != FileState::Unknown,
        }
    }

    /// With `has_unrestorable_path`, some path cannot come back, so a command's new file may be its only copy.
    fn apply_change(&mut self, change: &FileChange, has_unrestorable_path: bool) -> Result<()> {
        let FileChange {
            path,
            before,
            after,
            ..
        } = change;
        ensure!(
            *after != FileState::Unknown,
            "undo has no copy of its earlier state"
        );
        let parent = path.parent().unwrap_or(path);
        ensure!(
            resolve_symlinks(parent) == parent,
            "a directory above it has become a symlink"
        );
        let current = capture_state(path, self.store);
        if current.is_equivalent(after) {
            return Ok(());
        }
        ensure!(current.is_equivalent(before), "it was changed since");
        if *after == FileState::Absent && !current.is_directory() {
            ensure!(
                current != FileState::Unknown,
                "it is too large for undo to keep a copy"
            );
            ensure!(
                !(has_unrestorable_path && change.is_from_command),
                "it may be the only copy of a file that undo cannot restore"
            );
        }
        let content = load_content(after, self.store)
            .context("its content is no longer in the undo store")?;
        if change.is_from_command && matches!(current, FileState::File { .. } | FileState::Unknown)
        {
            self.keep_current_version(change, &current)?;
        }
        write_state(path, after, &content)
    }

    fn keep_current_version(&mut self, change: &FileChange, current: &FileState) -> Result<()> {
        let path = &change.path;
        let copy_path = self
            .copy_directory
            .join(path.strip_prefix(self.root).unwrap_or(Path::new("file")));
        let copy_file = || {
            atomic::create_private_directory(copy_path.parent().unwrap_or(&copy_path))
                .and_then(|()| std::fs::copy(path, &copy_path))
        };
        if *current != FileState::Unknown && copy_file().is_ok() {
            self.copies.push(copy_path);
            return Ok(());
        }
        let _ = std::fs::remove_file(&copy_path);
        ensure!(
            change.after != FileState::Absent,
            "undo cannot keep a copy of it, since its store is full"
        );
        let mut kept_path = path.clone();
        while kept_path.symlink_metadata().is_ok() {
            kept_path.as_mut_os_string().push(KEPT_SUFFIX);
        }
        std::fs::rename(path, &kept_path)?;
        self.copies.push(kept_path);
        Ok(())
    }
}

/// Returns the state of `path`, and stores its content if the store can take it.
pub(super) fn capture_state(path: &Path, store: &Store) -> FileState {
    match FileStat::read(rustix::fs::CWD, path) {
        Some(stat) => Content::read_and_store(path, stat, store).to_state(stat),
        None => FileState::Absent,
    }
}

/// Returns `None` if the content of `state` is not in `store`.
pub(super) fn load_content(state: &FileState, store: &Store) -> Option<Vec<u8>> {
    match state {
        FileState::File { digest, .. } => store.get(digest),
        FileState::Link(target) => Some(format!("link to {}\n", target.display()).into_bytes()),
        FileState::Absent | FileState::Directory { .. } => Some(Vec::new()),
        FileState::Unknown => None,
    }
}

fn write_state(path: &Path, state: &FileState, content: &[u8]) -> Result<()> {
    match (path.symlink_metadata(), state) {
        (Ok(metadata), FileState::Directory { .. }) if metadata.is_dir() => {}
        (Ok(metadata), _) if metadata.is_dir() => std::fs::remove_dir(path)
            .ok()
            .context("it still contains other files")?,
        (Err(_), _) | (_, FileState::File { .. }) => {}
        _ => std::fs::remove_file(path)?,
    }
    match state {
        FileState::File { mode, owner, .. } => {
            atomic::write(path, content, Some(*mode))?;
            // Only root may change the owner, and that clears setuid.
            if let Some(owner) = owner
                && std::os::unix::fs::chown(path, Some(owner.uid), Some(owner.gid)).is_ok()
            {
                std::fs::set_permissions(path, Permissions::from_mode(*mode))?;
            }
        }
        FileState::Link(target) => std::os::unix::fs::symlink(target, path)?,
        FileState::Directory { mode } => {
            std::fs::create_dir_all(path)?;
            // It must be writable, since its files are restored next.
            std::fs::set_permissions(path, Permissions::from_mode(mode | 0o700))?;
        }
        FileState::Absent => {}
        FileState::Unknown => bail!("it is over {}", text::format_size(super::MAX_FILE_BYTES)),
    }
    Ok(())
}
