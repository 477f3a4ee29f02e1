//! The unified diff of a change.

use super::document::DIFF_TIMEOUT;
use similar::{DiffOp, DiffTag, TextDiff};
use std::fmt::Write;

const CONTEXT_LINES: usize = 2;
const MAX_WHOLE_LINE_BYTES: usize = 800;
/// Of a longer line, the unchanged text that is this far from a change is omitted.
const CONTEXT_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct Diff {
    /// The hunks, without file headers.
    pub unified: String,
    /// Without their line endings.
    pub added_lines: Vec<String>,
    pub removed_count: usize,
}

/// Returns the hunks from `old` to `new`, without file headers.
pub fn format_unified_diff(old: &str, new: &str) -> String {
    compute_diff(old, new).unified
}

pub(super) fn compute_diff(old: &str, new: &str) -> Diff {
    let old_lines = split_lines(old);
    let new_lines = split_lines(new);
    let text_diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&old_lines, &new_lines);
    let mut diff = Diff::default();
    for hunk in text_diff.grouped_ops(CONTEXT_LINES) {
        if hunk.is_empty() {
            continue;
        }
        let _ = writeln!(
            diff.unified,
            "{}",
            similar::udiff::UnifiedHunkHeader::new(&hunk)
        );
        for operation in &hunk {
            diff.push_operation(operation, &old_lines, &new_lines);
        }
    }
    diff
}

/// A text without LF is split at CR.
fn split_lines(text: &str) -> Vec<&str> {
    text.split_inclusive(if text.contains('\n') { '\n' } else { '\r' })
        .collect()
}

impl Diff {
    fn push_operation(&mut self, operation: &DiffOp, old_lines: &[&str], new_lines: &[&str]) {
        let old_lines = &old_lines[operation.old_range()];
        let new_lines = &new_lines[operation.new_range()];
        if operation.tag() == DiffTag::Equal {
            for line in old_lines {
                self.push_line(' ', line, line);
            }
            return;
        }
        self.removed_count += old_lines.len();
        for (index, line) in old_lines.iter().enumerate() {
            self.push_line('-', line, new_lines.get(index).unwrap_or(&""));
        }
        for (index, line) in new_lines.iter().enumerate() {
            let text = self.push_line('+', line, old_lines.get(index).unwrap_or(&""));
            self.added_lines.push(text);
        }
    }

    /// Returns the text that it added for `line`, which replaces or is replaced by `counterpart`.
    fn push_line(&mut self, sign: char, line: &str, counterpart: &str) -> String {
        let content = line.trim_end_matches(['\r', '\n']);
        let text = omit_common_ends(content, counterpart.trim_end_matches(['\r', '\n']));
        let _ = writeln!(self.unified, "{sign}{text}");
        if content.len() == line.len() {
            self.unified.push_str("\\ No newline at end of file\n");
        }
        text
    }
}

fn omit_common_ends(line: &str, counterpart: &str) -> String {
    if line.len() <= MAX_WHOLE_LINE_BYTES {
        return line.to_owned();
    }
    let is_equal = |(left, right): &(u8, u8)| left == right;
    let prefix_length = line
        .bytes()
        .zip(counterpart.bytes())
        .take_while(is_equal)
        .count();
    let suffix_length = line
        .bytes()
        .rev()
        .zip(counterpart.bytes().rev())
        .take_while(is_equal)
        .count();
    let suffix_length = suffix_length.min(line.len().min(counterpart.len()) - prefix_length);
    let start = line.floor_char_boundary(prefix_length.saturating_sub(CONTEXT_BYTES));
    let end = line.ceil_char_boundary(line.len() - suffix_length + CONTEXT_BYTES);
    let format_gap = |is_omitted| if is_omitted { "…" } else { "" };
    format!(
        "{}{}{}",
        format_gap(start > 0),
        &line[start..end],
        format_gap(end < line.len())
    )
}
