//! `list_files` for a `path` that is a glob.

use super::ToolOutput;
use crate::workspace::{Workspace, is_directory_entry};
use crate::{text, tokens};
use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkState;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use tokio_util::sync::CancellationToken;

pub fn has_wildcard(path: &str) -> bool {
    path.contains(['*', '?', '[', '{'])
}

/// Splits `path` into the directory that it starts with, and a matcher for the paths relative to that.
/// A glob without a slash matches at any depth, as in `search`.
pub(super) fn parse_glob(path: &str, exists: impl Fn(&str) -> bool) -> Result<(&str, GlobMatcher)> {
    let path = path.trim_end_matches('/');
    let mut directories = path.rmatch_indices('/').map(|(offset, _)| &path[..=offset]);
    let directory = directories.find(|directory| !has_wildcard(directory) || exists(directory));
    let pattern = match directory {
        Some(directory) => path[directory.len()..].to_owned(),
        None if path.contains('/') => path.to_owned(),
        None => format!("**/{path}"),
    };
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    let glob = glob.context("path is not a valid glob. Write it like src/**/*.rs")?;
    Ok((directory.unwrap_or_default(), glob.compile_matcher()))
}

pub(super) fn list_matches(
    root: &Path,
    glob: &GlobMatcher,
    workspace: &Workspace,
    max_tokens: usize,
    cancel_token: &CancellationToken,
) -> ToolOutput {
    let names = Mutex::new(Vec::new());
    workspace.walk(root).build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && entry.depth() > 0
                && glob.is_match(entry.path().strip_prefix(root).unwrap_or(entry.path()))
            {
                let suffix = if is_directory_entry(&entry) { "/" } else { "" };
                let name = workspace.format_path(entry.path()) + suffix;
                names
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(name);
            }
            if cancel_token.is_cancelled() {
                WalkState::Quit
            } else {
                WalkState::Continue
            }
        })
    });
    let mut names = names.into_inner().unwrap_or_else(PoisonError::into_inner);
    names.sort_unstable();
    let total_count = names.len();
    let mut lines = tokens::take_lines(names, max_tokens);
    let omitted_count = total_count - lines.len();
    if total_count == 0 {
        lines.push("[No path matches the glob. Ignored files are not listed.]".into());
    } else if omitted_count > 0 {
        lines.push(format!(
            "[{omitted_count} more paths match. Narrow the glob.]"
        ));
    }
    ToolOutput::new(lines.join("\n"), text::pluralize(total_count, "path"))
}
