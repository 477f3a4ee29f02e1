//! Stores the file contents that calls overwrite, and restores them.
//!
//! Around a command: `plan_snapshot`, the permission decision, `take_snapshot`, the command, and
//! `find_changes`. The first stores nothing, so a declined command leaves no copy of any file.

mod index;
mod journal;
mod restore;
mod scan;
mod snapshot;
mod store;

pub use restore::RestoreReport;
pub use snapshot::Coverage;
pub use store::MAX_FILE_BYTES;

use crate::file_change::{FileChange, FileState};
use crate::workspace::Workspace;
use crate::{git, text};
use anyhow::{Result, ensure};
use index::Index;
use journal::Journal;
use restore::Restorer;
use scan::{Scan, Scanner};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use store::Store;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Debug)]
pub struct Undo {
    workspace: Workspace,
    store: Arc<Store>,
    journal: Journal,
    tracker: Arc<Mutex<Tracker>>,
}

#[derive(Debug, Default)]
struct Tracker {
    /// Loaded at its first use.
    index: Option<Index>,
    /// Files to cover even in a generated directory, relative to the root.
    extra_paths: HashSet<PathBuf>,
    has_listed_tracked_files: bool,
}

#[derive(Debug)]
pub struct SnapshotPlan {
    scan: Scan,
    pub coverage: Coverage,
}

#[derive(Debug)]
pub struct Snapshot {
    pub coverage: Coverage,
    /// The command's supervisor sets its time. `None` if a kill would lose the command's changes.
    pub end_marker: Option<PathBuf>,
    time: SystemTime,
}

impl Undo {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            store: Arc::new(Store::new(&workspace.loom_home)),
            journal: Journal {
                directory: workspace.loom_home.join("undo"),
            },
            tracker: Arc::default(),
        }
    }

    /// Stores the current and the new `content` of `path` before a write.
    /// Returns the changes that the write will make, new directories included.
    pub fn prepare_write(&self, path: &Path, content: &[u8]) -> Result<Vec<FileChange>> {
        let mut tracker = self.lock_tracker();
        self.prune_if_due(&mut tracker);
        tracker.extra_paths.extend(self.to_index_path(path));
        let store_version = self.store.get_version();
        let before = restore::capture_state(path, &self.store);
        let (mode, owner) = match &before {
            FileState::File {
                digest,
                mode,
                owner,
            } => {
                ensure!(
                    self.store.get_path(digest).exists(),
                    "the disk is full or read-only"
                );
                (*mode, *owner)
            }
            _ => (apply_umask(0o666), None),
        };
        let digest = text::compute_digest(content);
        // Only a redo needs this content.
        let _ = self.store.put(&digest, content);
        // These additions have removed nothing, so the next scan need not list the store.
        if let Some(index) = tracker
            .index
            .as_mut()
            .filter(|index| index.store_version == store_version)
        {
            index.store_version = self.store.get_version();
        }
        let new_directories = path
            .ancestors()
            .skip(1)
            .take_while(|directory| !directory.exists());
        let create_directory = |path| {
            FileChange::new(
                path,
                FileState::Absent,
                FileState::Directory {
                    mode: apply_umask(0o777),
                },
            )
        };
        let mut changes: Vec<_> = new_directories.map(create_directory).collect();
        let change = FileChange::new(
            path,
            before,
            FileState::File {
                digest,
                mode,
                owner,
            },
        );
        self.journal.record_edit(&change);
        changes.push(change);
        Ok(changes)
    }

    /// Finds what a snapshot would cover. It blocks, and fails if there can be no snapshot.
    pub fn plan_snapshot(&self) -> Result<SnapshotPlan> {
        ensure!(
            self.workspace.is_project(),
            "the home directory and the directories above it are not tracked"
        );
        let mut tracker = self.lock_tracker();
        let mut plan = self.scan_project(&mut tracker)?;
        if !tracker.has_listed_tracked_files && !plan.coverage.generated_paths.is_empty() {
            tracker.has_listed_tracked_files = true;
            let tracked_files =
                git::list_tracked_files(&self.workspace.root, &plan.coverage.generated_paths);
            let is_generated = |path: &&PathBuf| {
                plan.coverage
                    .generated_paths
                    .iter()
                    .any(|generated| path.starts_with(generated))
            };
            tracker.extra_paths.extend(
                tracked_files
                    .iter()
                    .filter(is_generated)
                    .filter_map(|path| self.to_index_path(path)),
            );
            if !tracker.extra_paths.is_empty() {
                plan = self.scan_project(&mut tracker)?;
            }
        }
        Ok(plan)
    }

    /// Stores what `plan` has found, before a command of the session `session_id`. It blocks.
    pub fn take_snapshot(
        &self,
        plan: SnapshotPlan,
        session_id: &str,
        cancel_token: &CancellationToken,
    ) -> Result<Snapshot> {
        let mut tracker = self.lock_tracker();
        let root = &self.workspace.root;
        let index_path = self.get_index_path();
        let index = tracker.index.get_or_insert_default();
        let needs_save = !plan.scan.candidates.is_empty() || !index_path.exists();
        index.apply_scan(plan.scan, root, &self.store, false, cancel_token)?;
        let coverage = index.predict_coverage(&[], root);
        let is_saved = !needs_save || index.save(&index_path).is_ok();
        tracker.extra_paths.clear();
        self.prune_if_due(&mut tracker);
        let end_marker = if is_saved {
            self.journal.start_command(session_id, &index_path).ok()
        } else {
            None
        };
        Ok(Snapshot {
            coverage,
            end_marker,
            time: SystemTime::now() - crate::file_stat::CLOCK_TICK,
        })
    }

    /// Returns the changes since `snapshot`, except another loom's edits. It blocks, and cannot be
    /// cancelled, since the changes of a cancelled command must be undoable too.
    pub fn find_changes(&self, snapshot: &Snapshot) -> Result<Vec<FileChange>> {
        let mut tracker = self.lock_tracker();
        let index = tracker.index.get_or_insert_default();
        let mut changes = self.compare_with_disk(index)?;
        if !changes.is_empty() {
            let _ = index.save(&self.get_index_path());
        }
        changes.retain(|change| !self.journal.has_edit_since(change, snapshot.time));
        Ok(changes)
    }

    /// Returns the changes since the last snapshot or command, if there has been one. It blocks.
    pub fn find_changes_since_last_scan(&self) -> Result<Vec<FileChange>> {
        let scan_time = self
            .lock_tracker()
            .index
            .as_ref()
            .and_then(|index| index.scan_time);
        scan_time.map_or(Ok(Vec::new()), |time| {
            self.find_changes(&Snapshot {
                coverage: Coverage::default(),
                end_marker: None,
                time,
            })
        })
    }

    /// Call this once the changes of the session's command are recorded.
    pub fn finish_command(&self, session_id: &str) {
        self.journal.finish_command(session_id);
    }

    /// Returns the changes of a command during which the session's loom was killed.
    pub fn recover_changes(&self, session_id: &str) -> Result<Vec<FileChange>> {
        let Some(mut command) = self.journal.find_interrupted_command(session_id) else {
            return Ok(Vec::new());
        };
        let mut changes = self.compare_with_disk(&mut command.index)?;
        changes.retain(|change| command.may_have_made(change));
        Ok(changes)
    }

    /// Returns `None` if the content of `state` is not in the store.
    pub fn load_content(&self, state: &FileState) -> Option<Vec<u8>> {
        restore::load_content(state, &self.store)
    }

    /// Returns the file in the store that has the content of `state`.
    pub fn get_content_path(&self, state: &FileState) -> Option<PathBuf> {
        match state {
            FileState::File { digest, .. } => {
                Some(self.store.get_path(digest)).filter(|path| path.exists())
            }
            _ => None,
        }
    }

    /// Changes each path from `before` to `after`.
    pub fn apply_changes<'a>(&self, changes: &'a [FileChange]) -> RestoreReport<'a> {
        let directory_name = jiff::Timestamp::now()
            .strftime("%Y%m%d-%H%M%S%.3f")
            .to_string();
        let restorer = Restorer {
            store: &self.store,
            root: &self.workspace.root,
            copy_directory: self.journal.directory.join("replaced").join(directory_name),
            copies: Vec::new(),
        };
        restorer.apply_changes(changes)
    }

    fn scan_project(&self, tracker: &mut Tracker) -> Result<SnapshotPlan> {
        let extra_paths: Vec<_> = tracker.extra_paths.iter().cloned().collect();
        let index = self.load_index(tracker);
        let scan = Scanner::scan(&self.workspace, index, &self.store, &extra_paths)?;
        Ok(SnapshotPlan {
            coverage: index.predict_coverage(&scan.candidates, &self.workspace.root),
            scan,
        })
    }

    fn compare_with_disk(&self, index: &mut Index) -> Result<Vec<FileChange>> {
        // A command can delete the project's own directory, and every file must then count as deleted.
        std::fs::create_dir_all(&self.workspace.root)?;
        let scan = Scanner::scan(&self.workspace, index, &self.store, &[])?;
        let changes = index.apply_scan(
            scan,
            &self.workspace.root,
            &self.store,
            true,
            &CancellationToken::new(),
        )?;
        // The index no longer protects these contents from pruning.
        for change in &changes {
            if let FileState::File { digest, .. } = &change.before {
                self.store.mark_used(digest);
            }
        }
        Ok(changes)
    }

    fn load_index<'a>(&self, tracker: &'a mut Tracker) -> &'a mut Index {
        tracker
            .index
            .get_or_insert_with(|| Index::load(&self.get_index_path()).unwrap_or_default())
    }

    fn prune_if_due(&self, tracker: &mut Tracker) {
        if self.store.start_pruning() {
            self.store
                .prune(&self.load_index(tracker).collect_digests());
            self.journal.remove_expired_entries();
        }
    }

    fn get_index_path(&self) -> PathBuf {
        self.journal
            .directory
            .join("index")
            .join(self.workspace.compute_key())
    }

    fn to_index_path(&self, path: &Path) -> Option<PathBuf> {
        Some(Path::new(".").join(path.strip_prefix(&self.workspace.root).ok()?))
    }

    fn lock_tracker(&self) -> MutexGuard<'_, Tracker> {
        self.tracker.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[allow(
    clippy::useless_conversion,
    reason = "the type of a mode differs between systems"
)]
fn apply_umask(mode: u32) -> u32 {
    // The umask can be read only by setting it.
    let umask = rustix::process::umask(rustix::fs::Mode::RWXG | rustix::fs::Mode::RWXO);
    rustix::process::umask(umask);
    mode & !u32::from(umask.bits())
}
