//! Read-only git queries. Without git or a repository, each result is empty.

use crate::process::build_command_without_keys;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// The number of paths on one command line.
const MAX_PATH_ARGUMENTS: usize = 1000;

pub fn get_head_commit(root: &Path) -> String {
    let output = query_repository(root, &["rev-parse", "--quiet", "--verify", "HEAD"], &[]);
    String::from_utf8_lossy(&output).trim().to_owned()
}

/// Returns the branch, or an empty string. It reads `HEAD` itself, since each prompt needs it.
pub fn read_branch(root: &Path) -> String {
    let read = |path: &Path| {
        crate::text_file::read(path)
            .ok()
            .flatten()
            .unwrap_or_default()
    };
    let mut directory = root.join(".git");
    // In a worktree or a submodule, `.git` is a file that names the directory.
    if let Some(target) = read(&directory).strip_prefix("gitdir: ") {
        directory = root.join(target.trim_end());
    }
    match read(&directory.join("HEAD"))
        .trim_end()
        .strip_prefix("ref: refs/heads/")
    {
        // With the reftable format, `HEAD` has this placeholder.
        Some(".invalid") => {
            String::from_utf8_lossy(&query_repository(root, &["branch", "--show-current"], &[]))
                .trim_end()
                .into()
        }
        branch => branch.unwrap_or_default().into(),
    }
}

/// Returns at least the tracked files under `scope`, or all if that is empty, also in submodules.
pub fn list_tracked_files(root: &Path, scope: &[PathBuf]) -> Vec<PathBuf> {
    let scope = if scope.len() > MAX_PATH_ARGUMENTS {
        &[]
    } else {
        scope
    };
    parse_paths(
        root,
        &query_repository(
            root,
            &["ls-files", "-z", "--recurse-submodules", "--"],
            scope,
        ),
    )
}

/// Returns the tracked files that an ignore rule matches, also in submodules.
pub fn list_tracked_ignored_files(root: &Path) -> Vec<PathBuf> {
    let arguments = [
        "ls-files",
        "-z",
        "--cached",
        "--ignored",
        "--exclude-standard",
    ];
    let mut paths = parse_paths(root, &query_repository(root, &arguments, &[]));
    let modules = std::fs::read_to_string(root.join(".gitmodules")).unwrap_or_default();
    for name in modules
        .lines()
        .filter_map(|line| line.trim().strip_prefix("path = "))
    {
        if let Some(directory) = root
            .join(name)
            .canonicalize()
            .ok()
            .filter(|path| path.starts_with(root) && path != root)
        {
            paths.extend(list_tracked_ignored_files(&directory));
        }
    }
    paths
}

/// Returns the id of each file's blob in `commit`.
pub fn list_blob_ids(root: &Path, commit: &str) -> HashMap<PathBuf, Vec<u8>> {
    let output = query_repository(
        root,
        &["ls-tree", "-r", "-z", "--end-of-options", commit],
        &[],
    );
    let parse_row = |row: &[u8]| {
        let offset = memchr::memchr(b'\t', row)?;
        let id = row[..offset].rsplit(|&byte| byte == b' ').next()?;
        Some((
            root.join(OsStr::from_bytes(&row[offset + 1..])),
            id.to_vec(),
        ))
    };
    output
        .split(|&byte| byte == 0)
        .filter_map(parse_row)
        .collect()
}

/// Returns the blob id that each of `files` would have, in their order.
pub fn compute_blob_ids(root: &Path, files: &[PathBuf]) -> Vec<Vec<u8>> {
    let hash_files = |files| query_repository(root, &["hash-object", "--no-filters", "--"], files);
    let output: Vec<u8> = files
        .chunks(MAX_PATH_ARGUMENTS)
        .flat_map(hash_files)
        .collect();
    output
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::to_vec)
        .collect()
}

/// Returns the key and the value of each of the user's settings that apply in `directory`.
pub fn list_global_settings(directory: &Path) -> Vec<(String, String)> {
    let output = run_git(
        directory,
        &["config", "--global", "--includes", "--list", "-z"],
        &[],
    );
    let parse_setting = |setting: &str| {
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        (key.to_owned(), value.to_owned())
    };
    String::from_utf8_lossy(&output)
        .split_terminator('\0')
        .map(parse_setting)
        .collect()
}

fn parse_paths(root: &Path, output: &[u8]) -> Vec<PathBuf> {
    let names = output
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    names
        .map(|name| root.join(OsStr::from_bytes(name)))
        .collect()
}

fn query_repository(root: &Path, arguments: &[&str], paths: &[PathBuf]) -> Vec<u8> {
    if root.join(".git").exists() {
        run_git(root, arguments, paths)
    } else {
        Vec::new()
    }
}

fn run_git(directory: &Path, arguments: &[&str], paths: &[PathBuf]) -> Vec<u8> {
    let mut git = build_command_without_keys("git");
    // A repository's own configuration can name a program to run as the monitor.
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs"])
        .args(arguments)
        .args(paths);
    git.current_dir(directory)
        .stdin(Stdio::null())
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default()
}
