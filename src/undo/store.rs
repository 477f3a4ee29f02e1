//! A content-addressed store of file contents, with a size limit.

use crate::{atomic, text};
use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

pub const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_STORE_BYTES: u64 = 2 << 30;
const BLOCK_BYTES: u64 = 4096;
/// Pruning lists the whole store, so it runs only after this many new bytes or `PRUNE_INTERVAL`.
const PRUNE_AFTER_BYTES: u64 = MAX_STORE_BYTES / 8;
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

/// Changes whenever a content is added to the store or removed from it.
pub type StoreVersion = Option<(i64, i64)>;

#[derive(Debug)]
pub struct Store {
    directory: PathBuf,
    /// The bytes written since the last pruning.
    added_bytes: AtomicU64,
}

impl Store {
    pub fn new(loom_home: &Path) -> Self {
        Self {
            directory: loom_home.join("undo/v1"),
            added_bytes: AtomicU64::new(0),
        }
    }

    /// Stores `bytes`, whose digest is `digest`.
    pub fn put(&self, digest: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.get_path(digest);
        // A crash can leave a short file.
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.len() == bytes.len() as u64)
        {
            self.mark_used(digest);
            return Ok(());
        }
        atomic::write_private(&path, bytes)?;
        self.added_bytes
            .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    /// Returns `None` if the content for `digest` is missing or damaged.
    pub fn get(&self, digest: &str) -> Option<Vec<u8>> {
        let bytes = std::fs::read(self.get_path(digest)).ok()?;
        (text::compute_digest(&bytes) == digest).then_some(bytes)
    }

    pub fn get_path(&self, digest: &str) -> PathBuf {
        self.directory
            .join(Path::new(digest).file_name().unwrap_or_default())
    }

    /// The modification time orders the pruning.
    pub fn mark_used(&self, digest: &str) {
        let _ =
            File::open(self.get_path(digest)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub fn get_version(&self) -> StoreVersion {
        let metadata = self.directory.metadata().ok()?;
        Some((metadata.ctime(), metadata.ctime_nsec()))
    }

    pub fn list_digests(&self) -> HashSet<u128> {
        let entries = self.directory.read_dir().into_iter().flatten().flatten();
        entries
            .filter_map(|entry| text::parse_digest(entry.file_name().to_str()?))
            .collect()
    }

    /// Returns true if it is time to prune, and then restarts the interval.
    pub fn start_pruning(&self) -> bool {
        let marker_path = self.directory.with_file_name("pruned");
        let pruned_time = marker_path
            .metadata()
            .and_then(|metadata| metadata.modified());
        let is_recent =
            pruned_time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PRUNE_INTERVAL));
        if is_recent && self.added_bytes.load(Ordering::Relaxed) < PRUNE_AFTER_BYTES {
            return false;
        }
        self.added_bytes.store(0, Ordering::Relaxed);
        let _ = atomic::write_private(&marker_path, b"");
        true
    }

    /// Deletes contents until the store is within its limit, and never one of `needed_digests`.
    pub fn prune(&self, needed_digests: &HashSet<u128>) {
        self.prune_to_size(MAX_STORE_BYTES, needed_digests);
    }

    /// Of the other contents, the most recently used that still fit are kept.
    fn prune_to_size(&self, max_bytes: u64, needed_digests: &HashSet<u128>) {
        let mut files = Vec::new();
        for entry in self.directory.read_dir().into_iter().flatten().flatten() {
            let digest = entry.file_name().to_str().and_then(text::parse_digest);
            let is_needed = digest.is_some_and(|digest| needed_digests.contains(&digest));
            files.extend(
                entry
                    .metadata()
                    .map(|metadata| (is_needed, metadata, entry.path())),
            );
        }
        files.sort_by_key(|(is_needed, metadata, _)| {
            Reverse((*is_needed, metadata.modified().ok()))
        });
        let mut total_bytes = 0;
        for (is_needed, metadata, path) in files {
            let size = metadata.len().next_multiple_of(BLOCK_BYTES);
            if is_needed || total_bytes + size <= max_bytes {
                total_bytes += size;
            } else {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

#[test]
fn pruning_keeps_the_needed_and_the_most_recently_used_contents() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::new(home.path());
    let large = "e".repeat(4 * BLOCK_BYTES as usize);
    let contents = ["needed", "used again", "old", "recent", &large];
    let digests = contents.map(text::compute_digest);
    for (index, digest) in digests.iter().enumerate() {
        store.put(digest, contents[index].as_bytes()).unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(index as u64);
        File::open(store.get_path(digest))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }
    store.mark_used(&digests[1]);
    store.prune_to_size(
        3 * BLOCK_BYTES,
        &text::parse_digest(&digests[0]).into_iter().collect(),
    );
    assert_eq!(
        digests.map(|digest| store.get(&digest).is_some()),
        [true, true, false, true, false]
    );
}
