//! Updates the index from a scan, which stores the new contents and yields the changes.

use super::index::{Content, Entry, Index};
use super::scan::{Candidate, Scan};
use super::store::Store;
use crate::file_change::{FileChange, FileState};
use crate::file_stat::CLOCK_TICK;
use anyhow::{Result, ensure};
use rayon::prelude::*;
use std::collections::HashSet;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use tokio_util::sync::CancellationToken;

/// The paths that undo could not restore.
#[derive(Debug, Default)]
pub struct Coverage {
    /// The user's data: files and directories that are over a limit, or that the store could not take.
    pub uncovered_paths: Vec<PathBuf>,
    /// Dependencies, build products and nested `.git` directories.
    pub generated_paths: Vec<PathBuf>,
}

impl Index {
    /// Returns the coverage that the index has after `candidates` are applied, if storing succeeds.
    pub fn predict_coverage(&self, candidates: &[Candidate], root: &Path) -> Coverage {
        let replaced: HashSet<_> = candidates
            .iter()
            .filter_map(|candidate| candidate.entry_index)
            .collect();
        let is_skipped =
            |content: &Content| content.is_uncovered() || *content == Content::Generated;
        let entries = self
            .entries
            .iter()
            .enumerate()
            .filter(|(index, entry)| is_skipped(&entry.content) && !replaced.contains(index));
        let old_paths = entries.map(|(_, entry)| (entry.as_path(), &entry.content));
        let new_paths = candidates.iter().filter_map(|candidate| {
            Some((candidate.path.as_path(), candidate.skipped_as.as_ref()?))
        });
        let mut coverage = Coverage::default();
        for (path, content) in old_paths.chain(new_paths) {
            let paths = if content.is_uncovered() {
                &mut coverage.uncovered_paths
            } else {
                &mut coverage.generated_paths
            };
            paths.push(to_absolute_path(root, path));
        }
        coverage
    }

    /// Stores the contents that `scan` has found, and returns the changes since the previous scan.
    /// With `follows_command`, a large path that the command has created counts as generated.
    /// After an error the index is unchanged.
    pub fn apply_scan(
        &mut self,
        scan: Scan,
        root: &Path,
        store: &Store,
        follows_command: bool,
        cancel_token: &CancellationToken,
    ) -> Result<Vec<FileChange>> {
        let capture = |candidate: &Candidate| {
            ensure!(!cancel_token.is_cancelled(), "interrupted");
            let read_content = |stat| {
                candidate.skipped_as.clone().unwrap_or_else(|| {
                    Content::read_and_store(&root.join(&candidate.path), stat, store)
                })
            };
            Ok(candidate.stat.map(read_content))
        };
        let contents: Vec<_> = scan
            .candidates
            .par_iter()
            .map(capture)
            .collect::<Result<_>>()?;
        let old_entries = scan
            .candidates
            .iter()
            .filter_map(|candidate| self.entries.get(candidate.entry_index?));
        let has_changed_uncovered_path = old_entries
            .clone()
            .any(|entry| entry.content == Content::Uncovered);
        let known_inodes: HashSet<_> = old_entries.map(|entry| entry.stat.inode).collect();

        let mut changes = Vec::new();
        let mut removed_indexes = Vec::new();
        for (candidate, content) in scan.candidates.into_iter().zip(contents) {
            let path = to_absolute_path(root, &candidate.path);
            let mut entry = candidate.stat.zip(content).map(|(stat, content)| Entry {
                path: candidate.path.into_os_string().into_vec(),
                stat,
                content,
            });
            if follows_command {
                let is_uncovered = entry
                    .as_ref()
                    .is_some_and(|entry| entry.content == Content::Uncovered);
                let before = self.find_previous_state(
                    candidate.entry_index,
                    entry.as_mut(),
                    &path,
                    &known_inodes,
                );
                // It may hold the content of that path, as after `gzip`.
                if let Some(entry) = entry
                    .as_mut()
                    .filter(|_| is_uncovered && has_changed_uncovered_path)
                {
                    entry.content = Content::Uncovered;
                }
                let after = entry.as_ref().map_or(FileState::Absent, |entry| {
                    entry.content.to_state(entry.stat)
                });
                changes.extend(before.map(|before| FileChange {
                    path,
                    before,
                    after,
                    is_from_command: true,
                }));
            }
            match (candidate.entry_index, entry) {
                (Some(index), Some(entry)) => self.entries[index] = entry,
                (Some(index), None) => removed_indexes.push(index),
                (None, entry) => self.entries.extend(entry),
            }
        }
        removed_indexes.sort_unstable();
        for index in removed_indexes.into_iter().rev() {
            self.entries.swap_remove(index);
        }
        self.scan_time = Some(scan.start_time);
        self.store_version = store.get_version();
        Ok(changes)
    }

    /// Returns the state that `path` had at the previous scan, or `None` if it has no change to report.
    fn find_previous_state(
        &self,
        entry_index: Option<usize>,
        new: Option<&mut Entry>,
        path: &Path,
        known_inodes: &HashSet<u64>,
    ) -> Option<FileState> {
        let Some(old) = entry_index.map(|index| &self.entries[index]) else {
            return self.classify_new_entry(new?, path, known_inodes);
        };
        let before = if old.content.is_uncovered() {
            FileState::Unknown
        } else {
            old.content.to_state(old.stat)
        };
        let is_changed = match (&old.content, new) {
            (Content::Special, None) => false,
            (Content::Generated | Content::Special, Some(new)) if new.content == old.content => {
                false
            }
            (Content::Uncovered, Some(new)) => new.stat != old.stat,
            (_, Some(new)) => new.content.to_state(new.stat) != old.content.to_state(old.stat),
            (_, None) => true,
        };
        is_changed.then_some(before)
    }

    fn classify_new_entry(
        &self,
        entry: &mut Entry,
        path: &Path,
        known_inodes: &HashSet<u64>,
    ) -> Option<FileState> {
        let creation_time = path
            .symlink_metadata()
            .and_then(|metadata| metadata.created());
        let is_old = creation_time
            .is_ok_and(|time| time + CLOCK_TICK < self.scan_time.unwrap_or(SystemTime::UNIX_EPOCH));
        let is_directory = entry.stat.get_file_type().is_dir();
        if matches!(entry.content, Content::Generated | Content::Special) {
            return None;
        }
        if !is_old && entry.content == Content::Uncovered {
            entry.content = Content::Generated;
        }
        if !is_old || known_inodes.contains(&entry.stat.inode) {
            return Some(FileState::Absent);
        }
        // It was moved here from a path that is not in the index, so removing it would lose it.
        (!is_directory).then_some(FileState::Unknown)
    }
}

fn to_absolute_path(root: &Path, relative_path: &Path) -> PathBuf {
    root.join(relative_path).components().collect()
}
