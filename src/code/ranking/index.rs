//! The postings of a project's files. They are cached on disk, and each use checks every file's metadata.

use super::postings::Postings;
use crate::code::file_kind::FileKind;
use crate::code::notebook;
use crate::file_stat::FileStat;
use crate::workspace::Workspace;
use crate::{atomic, project_scan};
use anyhow::{Result, ensure};
use ignore::WalkState;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use tokio_util::sync::CancellationToken;

const MAX_FILES: usize = 500_000;
/// Of a larger file, only the path is indexed.
const MAX_SOURCE_BYTES: u64 = 4 << 20;
const MAX_OTHER_BYTES: u64 = 256 << 10;
/// A file is binary if this many bytes at its start have a NUL.
const SAMPLE_BYTES: usize = 4096;
/// A file with longer lines is minified.
const MAX_MEAN_LINE_BYTES: usize = 4096;
/// Indexing fewer bytes again is faster than writing the cache.
const MIN_UNSAVED_BYTES: u64 = 256 << 10;
const MAX_CACHE_AGE: Duration = Duration::from_hours(30 * 24);

#[derive(Deserialize, Serialize)]
pub struct IndexedFile<'a> {
    /// Relative to the root.
    #[serde(with = "serde_bytes")]
    path: &'a [u8],
    /// `None` if the file could have changed since without changing its metadata.
    stat: Option<FileStat>,
    #[serde(borrow)]
    pub postings: Postings<'a>,
}

impl IndexedFile<'_> {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path).as_ref()
    }
}

/// The working tree's files and the cache's bytes, from which the postings borrow.
pub struct Index<'a> {
    workspace: &'a Workspace,
    files: Vec<(PathBuf, FileStat)>,
    scan_time: SystemTime,
    cache: Vec<u8>,
}

impl<'a> Index<'a> {
    pub fn open(workspace: &'a Workspace, cancel_token: &CancellationToken) -> Result<Self> {
        ensure!(
            workspace.is_project(),
            "ranked search needs a project: change to its directory"
        );
        let scan_time = SystemTime::now();
        let files = list_files(workspace, cancel_token);
        ensure!(
            files.len() <= MAX_FILES,
            "the project has over {MAX_FILES} files: exclude some in .gitignore or .ignore"
        );
        Ok(Self {
            workspace,
            files,
            scan_time,
            cache: std::fs::read(get_cache_path(workspace)).unwrap_or_default(),
        })
    }

    /// Returns the current postings of every file, and updates the cache if that is worth it.
    pub fn load_files(&self, cancel_token: &CancellationToken) -> Result<Vec<IndexedFile<'_>>> {
        let cached_files = decode_cache(&self.cache).unwrap_or_default();
        let mut cached_files: FxHashMap<_, _> = cached_files
            .into_iter()
            .map(|file| (file.path, file))
            .collect();
        let mut files = Vec::with_capacity(self.files.len());
        let mut changed_files = Vec::new();
        for (path, stat) in &self.files {
            match cached_files.remove(path.as_os_str().as_bytes()) {
                Some(file) if file.stat == Some(*stat) => files.push(file),
                _ => changed_files.push((path, *stat)),
            }
        }
        let unsaved_bytes: u64 = changed_files.iter().map(|(_, stat)| stat.size).sum();
        files.par_extend(
            changed_files
                .into_par_iter()
                .take_any_while(|_| !cancel_token.is_cancelled())
                .filter(|(path, _)| !self.workspace.has_secret_name(path))
                .map(|(path, stat)| self.index_file(path, stat)),
        );
        ensure!(!cancel_token.is_cancelled(), "interrupted");
        if unsaved_bytes >= MIN_UNSAVED_BYTES
            && let Err(error) = save_cache(&files, &get_cache_path(self.workspace))
        {
            tracing::warn!(?error, "cannot write the search cache");
        }
        Ok(files)
    }

    fn index_file<'b>(&self, path: &'b Path, stat: FileStat) -> IndexedFile<'b> {
        let text = read_text(&self.workspace.root.join(path));
        IndexedFile {
            path: path.as_os_str().as_bytes(),
            stat: (!stat.is_racy(self.scan_time)).then_some(stat),
            postings: text.map_or_else(Postings::default, |text| Postings::new(path, &text)),
        }
    }
}

/// Returns `None` for a binary or unreadable file, and no text for a large or minified one.
pub fn read_text(path: &Path) -> Option<String> {
    if let Some(cells) = notebook::read_cells(path) {
        return Some(cells);
    }
    let max_bytes = match FileKind::from_path(path) {
        FileKind::Source => MAX_SOURCE_BYTES,
        FileKind::Prose | FileKind::Data => MAX_OTHER_BYTES,
    };
    let mut file = std::fs::File::open(path).ok()?.take(SAMPLE_BYTES as u64);
    let mut bytes = Vec::with_capacity(SAMPLE_BYTES);
    file.read_to_end(&mut bytes).ok()?;
    let sample = encoding_rs::UTF_8.decode(&bytes).0;
    if sample.contains('\0') {
        return None;
    }
    if bytes.len() == SAMPLE_BYTES {
        let size = file.get_ref().metadata().ok()?.len();
        if size > max_bytes {
            return Some(String::new());
        }
        bytes.reserve(size as usize);
        file.set_limit(max_bytes);
        file.read_to_end(&mut bytes).ok()?;
    }
    let line_count = memchr::memchr_iter(b'\n', &bytes).count() + 1;
    if bytes.len() > line_count * MAX_MEAN_LINE_BYTES {
        return Some(String::new());
    }
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Returns the regular files that no ignore rule hides, up to one more than `MAX_FILES`.
fn list_files(workspace: &Workspace, cancel_token: &CancellationToken) -> Vec<(PathBuf, FileStat)> {
    let files = Mutex::new(Vec::new());
    let builder = workspace.walk_filtered(&workspace.root, |path| {
        !project_scan::is_dependency_directory(path)
    });
    builder.build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && let Some(stat) = FileStat::read(CWD, entry.path())
                && let Ok(path) = entry.path().strip_prefix(&workspace.root)
            {
                let mut files = files.lock().unwrap_or_else(PoisonError::into_inner);
                files.push((path.to_owned(), stat));
                if files.len() > MAX_FILES || cancel_token.is_cancelled() {
                    return WalkState::Quit;
                }
            }
            WalkState::Continue
        })
    });
    files.into_inner().unwrap_or_else(PoisonError::into_inner)
}

fn get_cache_path(workspace: &Workspace) -> PathBuf {
    let directory = workspace.loom_home.join("search");
    directory.join(workspace.compute_key())
}

/// Covers loom's own binary too, since another build may derive other terms.
fn compute_checksum(payload: &[u8]) -> [u8; 8] {
    let binary = std::env::current_exe().and_then(std::fs::metadata).ok();
    let version = binary.map(|metadata| (metadata.len(), metadata.modified().ok()));
    FxBuildHasher.hash_one((version, payload)).to_le_bytes()
}

/// Returns `None` if `bytes` is damaged or from another build.
fn decode_cache(bytes: &[u8]) -> Option<Vec<IndexedFile<'_>>> {
    let (payload, checksum) = bytes.split_last_chunk()?;
    if *checksum != compute_checksum(payload) {
        return None;
    }
    postcard::from_bytes(payload).ok()
}

/// Also deletes the caches of other projects that are older than `MAX_CACHE_AGE`.
fn save_cache(files: &[IndexedFile], path: &Path) -> Result<()> {
    let mut bytes = postcard::to_vec(files).map_err(|error| anyhow::anyhow!("{error:?}"))?;
    bytes.extend(compute_checksum(&bytes));
    atomic::write_private(path, &bytes)?;
    atomic::remove_old_files(&path.with_file_name(""), MAX_CACHE_AGE);
    Ok(())
}
