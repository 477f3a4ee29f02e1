//! The project, loom's home directory, and the resolution and classification of paths.

use crate::file_change::FileChange;
use crate::{git, secrets, text};
use anyhow::{Context, Result};
use ignore::WalkBuilder;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

const MAX_SYMLINK_HOPS: usize = 40;
/// A search by file name visits at most this many paths.
const MAX_INDEXED_PATHS: usize = 20_000;
/// A write to one of these could make git or loom run a program later.
pub const PROTECTED_NAMES: [&str; 3] = [".git", ".loom", ".mcp.json"];

#[derive(Clone, Debug)]
pub struct Workspace {
    pub working_directory: PathBuf,
    /// The enclosing git repository, else `working_directory`.
    pub root: PathBuf,
    pub user_home: PathBuf,
    pub loom_home: PathBuf,
    /// All clones share it.
    cache: Arc<Mutex<PathCache>>,
}

/// What loom has learned about paths during this run.
#[derive(Debug, Default)]
struct PathCache {
    /// The directory that sandboxed commands see as `/tmp`.
    private_temp_directory: Option<PathBuf>,
    /// The targets of symlinks that have a secret's name.
    secret_targets: HashSet<PathBuf>,
    /// The files that a sandboxed command has named and created, each with its modification time.
    generated_secrets: HashSet<(PathBuf, SystemTime)>,
    /// With the modification time of git's index for which they were listed.
    tracked_ignored_files: Option<(Option<SystemTime>, Arc<HashSet<PathBuf>>)>,
}

impl Workspace {
    /// Builds the workspace of the process's current directory.
    pub fn discover() -> Result<Self> {
        let working_directory = std::env::current_dir()
            .context("the current directory does not exist: change to one that does")?;
        let user_home = resolve_symlinks(&std::env::home_dir().unwrap_or_else(|| "/".into()));
        let loom_home = match std::env::var_os("LOOM_HOME") {
            Some(path) if !path.is_empty() => working_directory.join(path),
            _ => user_home.join(".loom"),
        };
        // A repository of dotfiles does not make the whole home directory one project.
        let root = working_directory
            .ancestors()
            .take_while(|directory| !user_home.starts_with(directory))
            .find(|directory| directory.join(".git").exists())
            .unwrap_or(&working_directory)
            .to_owned();
        Ok(Self {
            working_directory,
            root,
            user_home,
            loom_home: resolve_symlinks(&loom_home),
            cache: Arc::default(),
        })
    }

    /// Returns false in the home directory and above it, which are too large for `auto` mode and
    /// for snapshots.
    pub fn is_project(&self) -> bool {
        !self.user_home.starts_with(&self.root)
    }

    /// Returns the key that names this project's files in `loom_home`.
    pub fn compute_key(&self) -> String {
        text::compute_digest(self.root.as_os_str().as_encoded_bytes())[..12].to_owned()
    }

    /// Returns `path` as an absolute path with `~`, `..` and symlinks resolved. It need not exist.
    /// A path under `/tmp` is the sandbox's, if it exists there.
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = match path.as_ref().strip_prefix("~") {
            Ok(relative) => self.user_home.join(relative),
            Err(_) => self.working_directory.join(path),
        };
        let path = self
            .to_private_temp_path(&path)
            .filter(|private| private.symlink_metadata().is_ok())
            .unwrap_or(path);
        let mut has_secret_link = false;
        let resolved = resolve_symlinks_with(&path, &mut |link| {
            has_secret_link |= secrets::has_secret_name(link)
        });
        if has_secret_link {
            self.lock_cache().secret_targets.insert(resolved.clone());
        }
        resolved
    }

    pub fn set_private_temp_directory(&self, directory: &Path) {
        self.lock_cache().private_temp_directory = Some(directory.to_owned());
    }

    /// Returns where a sandboxed command's `path` really is, if that is in its private `/tmp`.
    pub fn to_private_temp_path(&self, path: &Path) -> Option<PathBuf> {
        let relative = path.strip_prefix("/tmp").ok()?;
        let directory = self.lock_cache().private_temp_directory.clone()?;
        // The sandbox mounts these at their real paths.
        let is_mounted = |real: &&PathBuf| {
            relative
                .iter()
                .next()
                .is_some_and(|name| real.starts_with(Path::new("/tmp").join(name)))
        };
        let is_real = self.contains(path)
            || [&self.root, &self.user_home, &self.loom_home, &directory]
                .iter()
                .any(is_mounted);
        (!is_real
            && !relative
                .components()
                .any(|component| component == Component::ParentDir))
        .then(|| directory.join(relative))
    }

    /// The inverse of `to_private_temp_path`. Any other `path` is returned as it is.
    pub fn to_sandbox_path(&self, path: &Path) -> PathBuf {
        let directory = self.lock_cache().private_temp_directory.clone();
        match directory.and_then(|directory| path.strip_prefix(directory).ok()) {
            Some(relative) => Path::new("/tmp").join(relative).components().collect(),
            None => path.to_owned(),
        }
    }

    pub fn is_in_private_temp(&self, path: &Path) -> bool {
        self.lock_cache()
            .private_temp_directory
            .as_ref()
            .is_some_and(|directory| path.starts_with(directory))
    }

    /// Holds the whole output of commands whose result was truncated.
    pub fn get_output_directory(&self) -> PathBuf {
        self.loom_home.join("output").join(self.compute_key())
    }

    pub fn is_saved_output(&self, path: &Path) -> bool {
        path.starts_with(&self.loom_home) && path.starts_with(self.get_output_directory())
    }

    /// Returns the files that git tracks although an ignore rule hides them from `walk`.
    pub fn list_tracked_ignored_files(&self) -> Arc<HashSet<PathBuf>> {
        let index_time = get_modified_time(&self.root.join(".git/index"));
        if let Some((time, files)) = &self.lock_cache().tracked_ignored_files
            && *time == index_time
        {
            return Arc::clone(files);
        }
        let files = Arc::new(
            git::list_tracked_ignored_files(&self.root)
                .into_iter()
                .collect(),
        );
        self.lock_cache().tracked_ignored_files = Some((index_time, Arc::clone(&files)));
        files
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Formats `path` relative to the working directory if it is in the project, else as it is.
    pub fn format_path(&self, path: &Path) -> String {
        let bases = self
            .working_directory
            .ancestors()
            .take_while(|base| self.contains(base));
        for (depth, base) in bases.enumerate() {
            if let Ok(suffix) = path.strip_prefix(base) {
                let relative = "../".repeat(depth) + &suffix.to_string_lossy();
                return if relative.is_empty() {
                    ".".into()
                } else {
                    relative
                };
            }
        }
        self.to_sandbox_path(path).display().to_string()
    }

    /// Formats the path of each file in `changes` once. Directories are omitted.
    pub fn format_changed_files<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a FileChange>,
    ) -> Vec<String> {
        let mut seen_paths = HashSet::new();
        let files = changes
            .into_iter()
            .filter(|change| !change.is_directory() && seen_paths.insert(&change.path));
        files.map(|change| self.format_path(&change.path)).collect()
    }

    /// Returns true if the resolved `path` is a credential by its name or by its content.
    pub fn is_secret(&self, path: &Path) -> bool {
        self.has_secret_name(path) || secrets::has_secret_content(path)
    }

    /// Records that a command without access to any secret has created the file at `path`.
    pub fn add_generated_secret(&self, path: &Path) {
        let version = get_modified_time(path).map(|time| (path.to_owned(), time));
        self.lock_cache().generated_secrets.extend(version);
    }

    /// Returns true if the file at `path` is unchanged since `add_generated_secret`.
    pub fn is_generated_secret(&self, path: &Path) -> bool {
        let cache = self.lock_cache();
        !cache.generated_secrets.is_empty()
            && get_modified_time(path)
                .is_some_and(|time| cache.generated_secrets.contains(&(path.to_owned(), time)))
    }

    /// The directories above the project do not count.
    pub fn has_secret_name(&self, path: &Path) -> bool {
        secrets::has_secret_name(path.strip_prefix(&self.root).unwrap_or(path))
            || self.lock_cache().secret_targets.contains(path)
    }

    fn lock_cache(&self) -> MutexGuard<'_, PathCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns true if `path` is in the project, and is neither secret nor protected.
    pub fn is_unprotected_project_path(&self, path: &Path) -> bool {
        self.contains(path) && !self.is_protected(path) && !self.is_secret(path)
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        let mut names = path.strip_prefix(&self.root).unwrap_or(path).iter();
        path.starts_with(&self.loom_home)
            || names.any(|name| {
                PROTECTED_NAMES
                    .iter()
                    .any(|protected| name.eq_ignore_ascii_case(protected))
            })
    }

    /// Walks the paths under `directory` that git does not ignore. It includes dotfiles, and does
    /// not follow symlinks.
    pub fn walk(&self, directory: &Path) -> WalkBuilder {
        self.walk_filtered(directory, |_| true)
    }

    /// Like `walk`, but skips each path, with its children, for which `predicate` is false.
    pub fn walk_filtered(
        &self,
        directory: &Path,
        predicate: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> WalkBuilder {
        let loom_home = self.loom_home.clone().into_os_string();
        let is_repository = self.root.join(".git").exists();
        let mut builder = WalkBuilder::new(directory);
        builder.hidden(false);
        // Outside a repository a `.gitignore` applies too, but not one above the project.
        builder.require_git(is_repository);
        builder.parents(is_repository || directory != self.root);
        builder.filter_entry(move |entry| {
            entry.file_name() != ".git"
                && entry.path().as_os_str() != loom_home
                && predicate(entry.path())
        });
        builder
    }

    pub fn is_ignored(&self, path: &Path) -> bool {
        let target = path.to_owned();
        let builder = self.walk_filtered(&self.root, move |ancestor| target.starts_with(ancestor));
        !builder.build().flatten().any(|entry| entry.path() == path)
    }

    /// Returns the project's files and directories, up to `MAX_INDEXED_PATHS`.
    pub fn iter_paths(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.walk(&self.root).build().flatten().skip(1);
        entries
            .take(MAX_INDEXED_PATHS)
            .map(ignore::DirEntry::into_path)
    }

    /// Returns the only file whose path ends in `suffix`.
    /// Returns `None` if there are several, or if the project is too large to tell.
    pub fn find_unique_file(&self, suffix: &Path) -> Option<PathBuf> {
        let mut unique_match = None;
        for (index, path) in self.iter_paths().enumerate() {
            if index + 1 == MAX_INDEXED_PATHS {
                return None;
            }
            if path.ends_with(suffix) && path.is_file() {
                if unique_match.is_some() {
                    return None;
                }
                unique_match = Some(path);
            }
        }
        unique_match
    }
}

pub fn get_modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub fn is_directory_entry(entry: &ignore::DirEntry) -> bool {
    entry
        .file_type()
        .is_some_and(|file_type| file_type.is_dir())
}

/// Like `canonicalize`, but also for paths that do not exist and for dangling symlinks.
/// A path with a symlink loop resolves to one that cannot be opened.
pub fn resolve_symlinks(path: &Path) -> PathBuf {
    resolve_symlinks_with(path, &mut |_| {})
}

/// Calls `on_link` with the name of each symlink that it follows.
fn resolve_symlinks_with(path: &Path, on_link: &mut dyn FnMut(&Path)) -> PathBuf {
    let mut resolved = PathBuf::new();
    let mut remaining_hops = MAX_SYMLINK_HOPS;
    push_resolved(&mut resolved, path, &mut remaining_hops, on_link);
    if remaining_hops == 0 {
        return "/dev/null/too many symbolic links".into();
    }
    resolved
}

fn push_resolved(
    resolved: &mut PathBuf,
    path: &Path,
    remaining_hops: &mut usize,
    on_link: &mut dyn FnMut(&Path),
) {
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else if component != Component::CurDir {
            resolved.push(component);
            if *remaining_hops > 0
                && let Ok(target) = resolved.read_link()
            {
                *remaining_hops -= 1;
                on_link(component.as_os_str().as_ref());
                resolved.pop();
                push_resolved(resolved, &target, remaining_hops, on_link);
            }
        }
    }
}

#[cfg(test)]
impl Workspace {
    /// Returns a workspace at `root` whose home directories do not exist.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        Self {
            working_directory: root.clone(),
            root,
            user_home: "/nonexistent/home".into(),
            loom_home: "/nonexistent/home/.loom".into(),
            cache: Arc::default(),
        }
    }
}
