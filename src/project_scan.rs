//! Finds the project's secrets and protected paths, before each sandboxed command.

use crate::workspace::{PROTECTED_NAMES, Workspace};
use crate::{git, secrets};
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// These contain many test keys, and no secret of the user's.
const DEPENDENCY_DIRECTORIES: &[&str] = &["node_modules", "site-packages", "__pycache__"];
/// The number of files that are read to find secret content: those with a suspicious name first,
/// and then those nearest to the root.
const MAX_READ_FILES: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct ProjectScan {
    pub protected_paths: Vec<PathBuf>,
    /// Regular files.
    pub secrets: Vec<PathBuf>,
    /// The files that only their content can show to be secret, each with its rank.
    unread_files: Vec<(usize, PathBuf)>,
}

impl ProjectScan {
    pub fn new(workspace: &Workspace) -> Self {
        let mut scan = Self::scan_directory(&workspace.root, workspace, 1);
        let mut files = std::mem::take(&mut scan.unread_files);
        files.sort_by_key(|(rank, _)| *rank);
        files.truncate(MAX_READ_FILES);
        let git_directories = scan
            .protected_paths
            .iter()
            .filter(|path| path.ends_with(".git"));
        files.extend(git_directories.map(|path| (0, path.join("config"))));
        let paths = files.into_par_iter().map(|(_, path)| path);
        scan.secrets
            .par_extend(paths.filter(|path| secrets::has_secret_content(path)));
        scan.secrets.sort();
        scan.secrets.dedup();
        scan
    }

    /// Makes `Workspace::is_secret` know the target of each symlink that has a secret's name.
    pub fn register_secret_links(workspace: &Workspace) {
        register_links_in(&workspace.root, workspace);
    }

    /// Removes the committed certificates and settings that test suites need.
    pub fn remove_tracked_fixtures(&mut self, root: &Path) {
        let fixtures = self
            .secrets
            .iter()
            .filter(|path| secrets::is_fixture_name(path));
        let fixtures: Vec<_> = fixtures.cloned().collect();
        if !fixtures.is_empty() {
            let tracked: HashSet<_> = git::list_tracked_files(root, &fixtures)
                .into_iter()
                .collect();
            self.secrets
                .retain(|path| !(secrets::is_fixture_name(path) && tracked.contains(path)));
        }
    }

    /// This does not use `Workspace::walk`, since most secrets are ignored files.
    fn scan_directory(directory: &Path, workspace: &Workspace, depth: usize) -> Self {
        let mut scan = Self::default();
        let mut subdirectories = Vec::new();
        let is_secret_directory = workspace.has_secret_name(&directory.join("file"));
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let Ok(file_type) = entry.file_type() else {
                continue;
            };
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if PROTECTED_NAMES
                .iter()
                .any(|protected| name.eq_ignore_ascii_case(protected))
            {
                scan.protected_paths.push(entry.path());
            } else if file_type.is_dir() {
                let path = entry.path();
                if is_scanned_directory(&path, workspace) {
                    subdirectories.push(path);
                }
            } else if secrets::is_secret_file_name(&name)
                || (is_secret_directory && workspace.has_secret_name(&entry.path()))
            {
                let target = workspace.resolve_path(entry.path());
                if target.is_file() && workspace.contains(&target) {
                    scan.secrets.push(target);
                }
            } else if file_type.is_file() && !secrets::is_source_or_media(&name) {
                let rank = if secrets::has_suspicious_name(&name) {
                    0
                } else {
                    depth
                };
                scan.unread_files.push((rank, entry.path()));
            }
        }
        let children: Vec<_> = subdirectories
            .par_iter()
            .map(|path| Self::scan_directory(path, workspace, depth + 1))
            .collect();
        for child in children {
            scan.protected_paths.extend(child.protected_paths);
            scan.secrets.extend(child.secrets);
            scan.unread_files.extend(child.unread_files);
        }
        scan
    }
}

/// Unlike `scan_directory`, this matches only the names of symlinks, since each search waits for it.
fn register_links_in(directory: &Path, workspace: &Workspace) {
    let mut subdirectories = Vec::new();
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(file_type) if file_type.is_dir() && entry.file_name() != ".git" => {
                subdirectories.push(entry.path())
            }
            Ok(file_type) if file_type.is_symlink() && workspace.has_secret_name(&entry.path()) => {
                workspace.resolve_path(entry.path());
            }
            _ => {}
        }
    }
    subdirectories.retain(|path| is_scanned_directory(path, workspace));
    subdirectories
        .par_iter()
        .for_each(|path| register_links_in(path, workspace));
}

fn is_scanned_directory(path: &Path, workspace: &Workspace) -> bool {
    !is_dependency_directory(path) && path != workspace.loom_home
}

pub fn is_dependency_directory(path: &Path) -> bool {
    let has_build_file = || {
        ["Cargo.toml", "pom.xml", "build.sbt"]
            .iter()
            .any(|name| path.with_file_name(name).exists())
    };
    let name = path.file_name().unwrap_or_default();
    DEPENDENCY_DIRECTORIES.iter().any(|known| name == *known)
        || (name == "target" && has_build_file())
}
