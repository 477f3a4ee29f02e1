//! `list_files`: lists a directory breadth-first, as deep as the token budget allows.

use super::{BuiltInTool, PathRole, PrepareContext, PreparedCall, ToolKind, ToolOutput, list_glob};
use crate::workspace::{Workspace, is_directory_entry};
use crate::{text, tokens};
use anyhow::{Result, ensure};
use ignore::WalkState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use tokio_util::sync::CancellationToken;

/// A listing is only an overview, so it stays short in any context window.
const MAX_TOKENS: usize = 1000;
/// For the entry count after a directory's name.
const ENTRY_COUNT_TOKENS: usize = 6;

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct ListFiles {
    pub path: Option<String>,
}

impl BuiltInTool for ListFiles {
    const NAME: &str = "list_files";
    const DESCRIPTION: &str =
        "List a directory, or the paths that match a glob such as `src/**/*.rs`.";
    const SHORT_DESCRIPTION: &str = "List a folder.";
    const KIND: ToolKind = ToolKind::Read;
    const ALIASES: &[&str] = &[
        "LS",
        "ls",
        "list",
        "list_dir",
        "list_directory",
        "Glob",
        "find_files",
    ];
    const PATH_ROLE: Option<PathRole> = Some(PathRole::Directory);

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        let max_tokens = context.max_result_tokens.min(MAX_TOKENS);
        let path = self.path.unwrap_or_default();
        let exists = |path: &str| context.resolve_path(path).exists();
        if list_glob::has_wildcard(&path) && !exists(&path) {
            let (directory, glob) = list_glob::parse_glob(&path, exists)?;
            return Ok(PreparedCall::from_read(
                directory,
                context,
                move |root, workspace, cancel_token| {
                    Ok(list_glob::list_matches(
                        root,
                        &glob,
                        workspace,
                        max_tokens,
                        cancel_token,
                    ))
                },
            ));
        }
        Ok(PreparedCall::from_read(
            &path,
            context,
            move |root, workspace, cancel_token| {
                list_directory(root, workspace, max_tokens, cancel_token)
            },
        ))
    }
}

struct Child {
    name: OsString,
    is_directory: bool,
}

struct Listing<'a> {
    workspace: &'a Workspace,
    lines: BTreeMap<PathBuf, String>,
    /// The listed directories whose children come next.
    pending_directories: Vec<PathBuf>,
    remaining_tokens: usize,
}

impl Listing<'_> {
    /// Sorts `children`, and returns how many of them fit the budget, and their tokens.
    fn count_fitting(&self, parent: &Path, children: &mut [Child]) -> (usize, usize) {
        children.sort_unstable_by(|left, right| {
            right
                .is_directory
                .cmp(&left.is_directory)
                .then_with(|| left.name.cmp(&right.name))
        });
        let mut token_count = 0;
        for (index, child) in children.iter().enumerate() {
            let name = self.workspace.format_path(&parent.join(&child.name));
            let line_tokens = if child.is_directory {
                tokens::estimate(&format!("{name}/")) + 1 + ENTRY_COUNT_TOKENS
            } else {
                tokens::estimate(&name) + 1
            };
            if token_count + line_tokens > self.remaining_tokens {
                return (index, token_count);
            }
            token_count += line_tokens;
        }
        (children.len(), token_count)
    }

    fn add_children(&mut self, parent: &Path, children: &[Child], token_count: usize) {
        self.remaining_tokens -= token_count;
        for child in children {
            let path = parent.join(&child.name);
            if child.is_directory {
                self.pending_directories.push(path);
            } else {
                let line = self.workspace.format_path(&path);
                self.lines.insert(path, line);
            }
        }
    }

    /// Lists all `children` of `directory` if they fit, and else only their count.
    fn add_subdirectory(&mut self, directory: PathBuf, mut children: Vec<Child>) {
        // Each child takes at least one token, so a larger directory need not be sorted.
        if !children.is_empty() && children.len() <= self.remaining_tokens {
            let (fitting_count, token_count) = self.count_fitting(&directory, &mut children);
            if fitting_count == children.len() {
                return self.add_children(&directory, &children, token_count);
            }
        }
        let noun = if children.len() == 1 {
            "entry"
        } else {
            "entries"
        };
        let line = format!(
            "{}/ ({} {noun})",
            self.workspace.format_path(&directory),
            children.len()
        );
        self.lines.insert(directory, line);
    }
}

fn list_directory(
    root: &Path,
    workspace: &Workspace,
    max_tokens: usize,
    cancel_token: &CancellationToken,
) -> Result<ToolOutput> {
    ensure!(
        root.is_dir(),
        "{} is a file, not a folder. Use read_file.",
        workspace.format_path(root)
    );
    let mut listing = Listing {
        workspace,
        lines: BTreeMap::new(),
        pending_directories: vec![root.to_owned()],
        remaining_tokens: max_tokens,
    };
    let mut omitted_count = 0;
    let mut depth = 1;
    while !listing.pending_directories.is_empty() {
        let directories = std::mem::take(&mut listing.pending_directories);
        let mut children_by_parent =
            read_children(&directories, root, depth, workspace, cancel_token);
        for directory in directories {
            let mut children = children_by_parent
                .remove(directory.as_os_str())
                .unwrap_or_default();
            if depth > 1 {
                listing.add_subdirectory(directory, children);
                continue;
            }
            let (fitting_count, token_count) = listing.count_fitting(root, &mut children);
            listing.add_children(root, &children[..fitting_count], token_count);
            omitted_count = children.len() - fitting_count;
        }
        depth += 1;
    }
    let summary = text::pluralize(listing.lines.len(), "path");
    let mut lines: Vec<_> = listing.lines.into_values().collect();
    if omitted_count > 0 {
        lines.push(format!(
            "[{omitted_count} more entries are not shown. List a subdirectory or a glob.]"
        ));
    } else if lines.is_empty() && root.read_dir()?.next().is_none() {
        lines.push("[The folder is empty.]".into());
    } else if lines.is_empty() {
        lines.push("[All in it is ignored. Use bash to list it.]".into());
    }
    Ok(ToolOutput::new(lines.join("\n"), summary))
}

/// Reads in one walk the children of `directories`, which are all `depth - 1` levels under `root`.
fn read_children(
    directories: &[PathBuf],
    root: &Path,
    depth: usize,
    workspace: &Workspace,
    cancel_token: &CancellationToken,
) -> HashMap<OsString, Vec<Child>> {
    let ancestors = directories
        .iter()
        .flat_map(|directory| directory.ancestors());
    let children_by_parent: HashMap<OsString, Mutex<Vec<Child>>> = ancestors
        .map(|path| (path.as_os_str().to_owned(), Mutex::default()))
        .collect();
    let children_by_parent = Arc::new(children_by_parent);
    let parents = Arc::clone(&children_by_parent);
    let has_known_parent = move |path: &Path| {
        path.parent()
            .is_some_and(|parent| parents.contains_key(parent.as_os_str()))
    };
    let mut builder = workspace.walk_filtered(root, has_known_parent);
    builder.max_depth(Some(depth)).build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && let Some(parent) = entry.path().parent()
                && let Some(children) = children_by_parent.get(parent.as_os_str())
            {
                let child = Child {
                    name: entry.file_name().to_owned(),
                    is_directory: is_directory_entry(&entry),
                };
                children
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(child);
            }
            if cancel_token.is_cancelled() {
                WalkState::Quit
            } else {
                WalkState::Continue
            }
        })
    });
    let entries = children_by_parent.iter().map(|(parent, children)| {
        let mut children = children.lock().unwrap_or_else(PoisonError::into_inner);
        (parent.clone(), std::mem::take(&mut *children))
    });
    entries.collect()
}
