//! Answers a search for a phrase that has no literal match with ranked search.

use super::Query;
use crate::code::ranking;
use crate::tools::ToolOutput;
use crate::{text, tokens};
use std::path::Path;

const MAX_RELATED_FILES: usize = 5;

/// Returns `None` if `pattern` is one word or a regex, or if nothing is related.
pub fn find_related(query: &Query, pattern: &str) -> Option<ToolOutput> {
    let is_regex = pattern.contains(['\\', '|', '^', '$']) || pattern.contains(".*");
    if is_regex || !pattern.trim().contains(' ') || !query.workspace.contains(query.root) {
        return None;
    }
    let filter = query.build_filter().ok()?;
    let is_in_scope =
        |path: &Path| path.starts_with(query.root) && !filter.matched(path, false).is_ignore();
    let workspace = query.workspace;
    let matches = ranking::find_matches(
        pattern,
        MAX_RELATED_FILES,
        is_in_scope,
        workspace,
        query.cancel_token,
    )
    .ok()?;
    let lines = matches.iter().map(|found| found.format(workspace));
    let lines = tokens::take_lines(lines, query.max_tokens);
    if lines.is_empty() {
        return None;
    }
    Some(ToolOutput::new(
        format!(
            "No matches. Related by their words, best first:\n{}",
            lines.join("\n")
        ),
        format!("no match, {}", text::pluralize(lines.len(), "related file")),
    ))
}
