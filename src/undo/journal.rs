//! Small files that outlive a kill and that other looms can see: running commands and recent edits.

use super::index::Index;
use crate::file_change::{FileChange, FileState};
use crate::workspace::get_modified_time;
use crate::{atomic, text};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Each subdirectory of the undo directory, and how long an unused entry in it is kept.
const RETENTION_PERIODS: [(&str, Duration); 4] = [
    ("edits", DAY),
    ("running", DAY.saturating_mul(30)),
    ("index", DAY.saturating_mul(30)),
    ("replaced", DAY.saturating_mul(30)),
];

#[derive(Clone, Debug)]
pub(super) struct Journal {
    pub directory: PathBuf,
}

/// What is known of a command during which loom was killed.
pub(super) struct InterruptedCommand {
    pub index: Index,
    /// `None` if its supervisor was killed too.
    end_time: Option<SystemTime>,
}

impl InterruptedCommand {
    /// Returns false if `change` is later than the command's end.
    pub fn may_have_made(&self, change: &FileChange) -> bool {
        let (Some(end_time), Ok(metadata)) = (self.end_time, change.path.symlink_metadata()) else {
            return true;
        };
        let change_time =
            Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH + change_time <= end_time
    }
}

impl Journal {
    /// Keeps the index at `index_path` until `finish_command`. Returns the command's end marker.
    pub fn start_command(&self, session_id: &str, index_path: &Path) -> io::Result<PathBuf> {
        self.finish_command(session_id);
        let (kept_index_path, marker_path) = self.get_command_paths(session_id);
        atomic::write_private(&marker_path, b"")?;
        File::open(&marker_path)?.set_modified(SystemTime::UNIX_EPOCH)?;
        // A save replaces the index file, so the link keeps this version.
        std::fs::hard_link(index_path, kept_index_path)?;
        Ok(marker_path)
    }

    pub fn finish_command(&self, session_id: &str) {
        let (index_path, marker_path) = self.get_command_paths(session_id);
        let _ = std::fs::remove_file(index_path);
        let _ = std::fs::remove_file(marker_path);
    }

    pub fn find_interrupted_command(&self, session_id: &str) -> Option<InterruptedCommand> {
        let (index_path, marker_path) = self.get_command_paths(session_id);
        let end_time =
            get_modified_time(&marker_path).filter(|&time| time > SystemTime::UNIX_EPOCH);
        Some(InterruptedCommand {
            index: Index::load(&index_path)?,
            end_time,
        })
    }

    pub fn record_edit(&self, change: &FileChange) {
        if let Some(path) = self.get_edit_path(change) {
            let _ = atomic::write_private(&path, &std::process::id().to_le_bytes());
        }
    }

    /// Returns true if another loom's edit tool has written the result of `change` since `time`.
    pub fn has_edit_since(&self, change: &FileChange, time: SystemTime) -> bool {
        let Some(path) = self.get_edit_path(change) else {
            return false;
        };
        get_modified_time(&path).is_some_and(|edit_time| edit_time >= time)
            && std::fs::read(&path).is_ok_and(|pid| pid != std::process::id().to_le_bytes())
    }

    pub fn remove_expired_entries(&self) {
        for (name, period) in RETENTION_PERIODS {
            for entry in self
                .directory
                .join(name)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
            {
                let change_time = entry.metadata().map(|metadata| {
                    SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0) as u64)
                });
                if change_time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > period)) {
                    let _ = std::fs::remove_file(entry.path())
                        .or_else(|_| std::fs::remove_dir_all(entry.path()));
                }
            }
        }
    }

    fn get_command_paths(&self, session_id: &str) -> (PathBuf, PathBuf) {
        let index_path = self.directory.join("running").join(session_id);
        let marker_path = index_path.with_extension("end");
        (index_path, marker_path)
    }

    fn get_edit_path(&self, change: &FileChange) -> Option<PathBuf> {
        let FileState::File { digest, .. } = &change.after else {
            return None;
        };
        let key = [
            change.path.as_os_str().as_encoded_bytes(),
            digest.as_bytes(),
        ]
        .concat();
        Some(self.directory.join("edits").join(text::compute_digest(key)))
    }
}
