//! Compares the index with the disk. It reads only metadata, and stores nothing.

use super::index::{Content, Index};
use super::store::{MAX_FILE_BYTES, Store};
use crate::file_stat::FileStat;
use crate::workspace::Workspace;
use anyhow::{Result, ensure};
use ignore::{IncrementalIgnore, WalkBuilder};
use rayon::prelude::*;
use rustix::fs::FileType;
use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_PATHS: usize = 200_000;
/// An ignored directory with more paths than this is not covered.
const MAX_IGNORED_DIRECTORY_PATHS: usize = 20_000;
/// The smallest files are covered first.
const MAX_COVERED_BYTES: u64 = 1 << 30;
/// These are never in the index.
const CACHE_NAMES: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// An ignored directory is generated if it has one of these names, or one of the `GENERATED_MARKERS`.
#[rustfmt::skip]
const GENERATED_NAMES: &[&str] = &[
    "node_modules", "bower_components", "Pods", "target", "build", "_build", "dist", ".cache",
    ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo",
    ".parcel-cache", ".angular", ".tox", ".nox", ".venv", "venv", ".terraform", ".dart_tool",
    ".stack-work", ".zig-cache", "zig-out", ".build", "DerivedData",
];
/// An ignored directory with one of these names may hold the user's work. It is generated only if
/// it is over one of the two limits.
const AMBIGUOUS_NAMES: &[&str] = &["vendor", "deps", "out", "obj", "coverage"];
const MAX_AMBIGUOUS_PATHS: usize = 2000;
const MAX_AMBIGUOUS_BYTES: u64 = 32 << 20;
const GENERATED_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];
/// A large ignored file is generated if it has one of these extensions, or is an executable without one.
const GENERATED_EXTENSIONS: &[&str] = &[
    "o", "a", "so", "dylib", "exe", "jar", "war", "wasm", "whl", "log", "map", "test",
];

/// A path that may have changed since the last scan.
#[derive(Debug)]
pub struct Candidate {
    /// Its index in `Index::entries`, or `None` for a new path.
    pub entry_index: Option<usize>,
    /// Relative to the root, and starting with `.`.
    pub path: PathBuf,
    /// `None` if it is gone.
    pub stat: Option<FileStat>,
    /// `Some` if it is not to be read.
    pub skipped_as: Option<Content>,
}

#[derive(Debug)]
pub struct Scan {
    pub start_time: SystemTime,
    pub candidates: Vec<Candidate>,
}

pub struct Scanner<'a> {
    workspace: &'a Workspace,
    index: &'a Index,
    root: File,
    /// Built at its first use.
    ignore_matcher: Option<IncrementalIgnore>,
    candidates: Vec<Candidate>,
}

impl<'a> Scanner<'a> {
    /// `extra_paths` are added even if they are in a generated directory.
    pub fn scan(
        workspace: &'a Workspace,
        index: &'a Index,
        store: &Store,
        extra_paths: &[PathBuf],
    ) -> Result<Scan> {
        let start_time = SystemTime::now();
        let mut scanner = Self {
            workspace,
            index,
            root: File::open(&workspace.root)?,
            ignore_matcher: None,
            candidates: Vec::new(),
        };
        scanner.add_modified_entries(store);
        scanner.add_new_paths(extra_paths)?;
        scanner.apply_size_limits();
        Ok(Scan {
            start_time,
            candidates: scanner.candidates,
        })
    }

    fn add_modified_entries(&mut self, store: &Store) {
        let Some(scan_time) = self.index.scan_time else {
            return;
        };
        let stored_digests =
            (store.get_version() != self.index.store_version).then(|| store.list_digests());
        let root = &self.root;
        let entries = self.index.entries.par_iter().enumerate();
        self.candidates
            .par_extend(entries.filter_map(|(entry_index, entry)| {
                let stat = FileStat::read(root, entry.as_path());
                let is_missing = match entry.content {
                    Content::File { digest, is_stored } => {
                        !is_stored
                            || stored_digests
                                .as_ref()
                                .is_some_and(|digests| !digests.contains(&digest))
                    }
                    _ => false,
                };
                if stat == Some(entry.stat) && !entry.stat.is_racy(scan_time) && !is_missing {
                    return None;
                }
                let is_same_kind =
                    stat.is_some_and(|stat| stat.get_file_type() == entry.stat.get_file_type());
                let stays_skipped = entry.content == Content::Generated
                    || (entry.content == Content::Uncovered && entry.stat.get_file_type().is_dir());
                let skipped_as = (is_same_kind && stays_skipped).then(|| entry.content.clone());
                Some(Candidate {
                    entry_index: Some(entry_index),
                    path: entry.as_path().into(),
                    stat,
                    skipped_as,
                })
            }));
    }

    /// Lists each changed or new directory. Ignored ones come last, so that they cannot exhaust the limit.
    fn add_new_paths(&mut self, extra_paths: &[PathBuf]) -> Result<()> {
        if self.index.entries.is_empty() {
            self.candidates.push(self.create_candidate(".".into()));
        }
        let listed = self
            .candidates
            .iter()
            .filter(|candidate| is_indexed_directory(candidate));
        let mut pending_directories: VecDeque<_> =
            listed.map(|candidate| candidate.path.clone()).collect();
        if pending_directories.is_empty() && extra_paths.is_empty() {
            return Ok(());
        }
        let known_paths: HashSet<&OsStr> = self
            .index
            .entries
            .iter()
            .map(|entry| OsStr::from_bytes(&entry.path))
            .collect();
        let mut ignored_directories = Vec::new();
        while let Some(directory) = pending_directories.pop_front() {
            for candidate in self.list_new_children(&directory, &known_paths) {
                if is_indexed_directory(&candidate) && self.is_ignored(&candidate) {
                    ignored_directories.push(candidate);
                    continue;
                }
                pending_directories
                    .extend(is_indexed_directory(&candidate).then(|| candidate.path.clone()));
                self.candidates.push(candidate);
            }
            ensure!(
                self.count_paths() <= MAX_PATHS,
                "it has more than {MAX_PATHS} files and directories"
            );
        }
        for directory in ignored_directories {
            self.add_ignored_directory(directory, &known_paths);
        }
        let new_paths: HashSet<_> = self
            .candidates
            .iter()
            .map(|candidate| candidate.path.clone())
            .collect();
        for path in extra_paths
            .iter()
            .filter(|path| !known_paths.contains(path.as_os_str()) && !new_paths.contains(*path))
        {
            self.candidates.push(self.create_candidate(path.clone()));
        }
        Ok(())
    }

    fn add_ignored_directory(&mut self, directory: Candidate, known_paths: &HashSet<&OsStr>) {
        let max_count =
            MAX_IGNORED_DIRECTORY_PATHS.min((2 * MAX_PATHS).saturating_sub(self.count_paths()));
        let mut subtree = vec![directory];
        let mut next_index = 0;
        while next_index < subtree.len() && subtree.len() <= max_count {
            let candidate = &mut subtree[next_index];
            next_index += 1;
            if is_indexed_directory(candidate) && self.is_generated_directory(&candidate.path) {
                candidate.skipped_as = Some(Content::Generated);
            } else if is_indexed_directory(candidate) {
                let children = self.list_new_children(&candidate.path, known_paths);
                subtree.extend(children);
            }
        }
        if subtree.len() > max_count.max(1) {
            subtree.truncate(1);
            subtree[0].skipped_as = Some(Content::Uncovered);
        }
        self.candidates.append(&mut subtree);
    }

    fn list_new_children(&self, directory: &Path, known_paths: &HashSet<&OsStr>) -> Vec<Candidate> {
        let mut children = Vec::new();
        for entry in self
            .workspace
            .root
            .join(directory)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name();
            let path = directory.join(&name);
            if known_paths.contains(path.as_os_str())
                || CACHE_NAMES.iter().any(|cache| name == *cache)
                || path == Path::new("./.git")
            {
                continue;
            }
            let mut candidate = self.create_candidate(path);
            if is_indexed_directory(&candidate)
                && (name == ".git" || entry.path() == self.workspace.loom_home)
            {
                candidate.skipped_as = Some(Content::Generated);
            }
            children.push(candidate);
        }
        children
    }

    fn apply_size_limits(&mut self) {
        let mut candidates = std::mem::take(&mut self.candidates);
        let get_file_size = |stat: FileStat| {
            if stat.get_file_type() == FileType::RegularFile {
                stat.size
            } else {
                0
            }
        };
        let covered_entries = self
            .index
            .entries
            .iter()
            .filter(|entry| matches!(entry.content, Content::File { .. }));
        let mut covered_bytes: u64 = covered_entries.map(|entry| entry.stat.size).sum();
        for entry in candidates
            .iter()
            .filter_map(|candidate| self.index.entries.get(candidate.entry_index?))
        {
            if matches!(entry.content, Content::File { .. }) {
                covered_bytes -= entry.stat.size;
            }
        }
        candidates.sort_by_key(|candidate| candidate.stat.map(get_file_size));
        for candidate in candidates
            .iter_mut()
            .filter(|candidate| candidate.skipped_as.is_none())
        {
            let size = candidate.stat.map_or(0, get_file_size);
            // A source file is covered even if larger files have used the budget.
            let is_small = size < 1 << 20 && covered_bytes < 2 * MAX_COVERED_BYTES;
            if size <= MAX_FILE_BYTES
                && (covered_bytes + size <= MAX_COVERED_BYTES
                    || size == 0
                    || (is_small && self.index.scan_time.is_some()))
            {
                covered_bytes += size;
            } else if is_build_product(candidate) && self.is_ignored(candidate) {
                candidate.skipped_as = Some(Content::Generated);
            } else {
                candidate.skipped_as = Some(Content::Uncovered);
            }
        }
        self.candidates = candidates;
    }

    fn create_candidate(&self, path: PathBuf) -> Candidate {
        Candidate {
            entry_index: None,
            stat: FileStat::read(&self.root, &path),
            path,
            skipped_as: None,
        }
    }

    fn count_paths(&self) -> usize {
        self.candidates.len() + self.index.entries.len().min(MAX_PATHS / 2)
    }

    fn is_generated_directory(&self, path: &Path) -> bool {
        let is_ambiguous = AMBIGUOUS_NAMES.iter().any(|name| path.ends_with(name));
        GENERATED_NAMES.iter().any(|name| path.ends_with(name))
            || (is_ambiguous && is_large_tree(&self.workspace.root.join(path)))
            || GENERATED_MARKERS
                .iter()
                .any(|marker| FileStat::read(&self.root, &path.join(marker)).is_some())
    }

    /// Dependencies and tagged caches count as ignored even without a rule.
    fn is_ignored(&mut self, candidate: &Candidate) -> bool {
        let is_directory = is_indexed_directory(candidate);
        if is_directory
            && (candidate.path.ends_with("node_modules")
                || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|marker| {
                    FileStat::read(&self.root, &candidate.path.join(marker)).is_some()
                }))
        {
            return true;
        }
        if self.ignore_matcher.is_none() {
            // `.ignore` only hides files from searches.
            self.ignore_matcher = self
                .workspace
                .walk(&self.workspace.root)
                .ignore(false)
                .build_matchers()
                .pop();
        }
        let path = candidate.path.strip_prefix(".").unwrap_or(&candidate.path);
        self.ignore_matcher
            .as_mut()
            .is_some_and(|matcher| matcher.matched(path, is_directory).is_ignore())
    }
}

/// Returns true for a directory whose children belong in the index.
fn is_indexed_directory(candidate: &Candidate) -> bool {
    candidate.skipped_as.is_none()
        && candidate
            .stat
            .is_some_and(|stat| stat.get_file_type().is_dir())
}

fn is_build_product(candidate: &Candidate) -> bool {
    match candidate.path.extension() {
        Some(extension) => GENERATED_EXTENSIONS
            .iter()
            .any(|generated| extension == *generated),
        None => candidate.stat.is_some_and(|stat| stat.mode & 0o100 != 0),
    }
}

fn is_large_tree(directory: &Path) -> bool {
    let entries = WalkBuilder::new(directory)
        .standard_filters(false)
        .build()
        .flatten();
    let sizes: Vec<_> = entries
        .take(MAX_AMBIGUOUS_PATHS)
        .map(|entry| entry.metadata().map_or(0, |metadata| metadata.len()))
        .collect();
    sizes.len() == MAX_AMBIGUOUS_PATHS || sizes.iter().sum::<u64>() > MAX_AMBIGUOUS_BYTES
}
