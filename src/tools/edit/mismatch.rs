//! The errors for an edit that matches nowhere, or more than once. Their text is for the model.

use super::document::split_lines;
use super::indentation::get_indentation;
use crate::{confusable, text};
use anyhow::{Error, anyhow};

pub(super) const MAX_LISTED_MATCHES: usize = 10;
const MAX_QUOTED_LINES: usize = 20;
/// The limits of the search for the most similar passage.
const MAX_COMPARED_LINES: usize = 50_000;
const MAX_COMPARED_LINE_BYTES: usize = 200;
const MIN_SIMILARITY: f64 = 0.2;

/// `offsets` are the starts of the matches in `text`.
pub(super) fn build_ambiguity_error(text: &[u8], offsets: &[usize], advice: &str) -> Error {
    let listed_offsets = offsets.iter().take(MAX_LISTED_MATCHES);
    let mut lines: Vec<_> = listed_offsets
        .map(|&offset| text::get_line_number(text, offset).to_string())
        .collect();
    if offsets.len() > MAX_LISTED_MATCHES {
        lines.push("…".into());
    }
    anyhow!(
        "old_string matches {} places (lines {}). Include more of the text around it {advice}.",
        offsets.len(),
        lines.join(", ")
    )
}

/// `file_lines` start at `offset` in `text`, and equal `old_lines` except for their indentation.
pub(super) fn build_indentation_error(
    text: &[u8],
    offset: usize,
    file_lines: &[&str],
    old_lines: &[&str],
) -> Error {
    let has_tabs = file_lines
        .iter()
        .chain(old_lines)
        .any(|line| get_indentation(line).contains('\t'));
    let cause = if has_tabs {
        "it mixes up tabs and spaces"
    } else {
        "its indentation differs"
    };
    let line_number = text::get_line_number(text, offset);
    let passage = file_lines[..file_lines.len().min(MAX_QUOTED_LINES)].join("\n");
    anyhow!(
        "old_string is like line {line_number}, but {cause}. Copy the indentation of the file:\n{passage}"
    )
}

/// Quotes the passage of `text` around the line that is most similar to the longest line of `old`.
pub(super) fn build_no_match_error(text: &[u8], old: &str) -> Error {
    if let Some(cause) = explain_invisible_difference(&String::from_utf8_lossy(text), old) {
        return anyhow!("old_string is not in the file: {cause}");
    }
    let lines = split_lines(text).take(MAX_COMPARED_LINES);
    let lines: Vec<_> = lines
        .map(|(line, _)| String::from_utf8_lossy(line))
        .collect();
    let (longest_index, longest_line) = old
        .lines()
        .enumerate()
        .max_by_key(|(_, line)| line.trim().len())
        .unwrap_or_default();
    let similarities = lines
        .iter()
        .map(|line| strsim::sorensen_dice(truncate_line(longest_line), truncate_line(line)));
    // `max_by` returns the last of equal elements, and the first one is expected.
    let best_match = similarities
        .enumerate()
        .rev()
        .max_by(|left, right| left.1.total_cmp(&right.1));
    let Some((best_index, _)) = best_match.filter(|(_, similarity)| *similarity > MIN_SIMILARITY)
    else {
        return anyhow!("old_string is not in the file. Read the file, and copy the text exactly.");
    };
    let first_index = best_index.saturating_sub(longest_index.min(MAX_QUOTED_LINES / 2));
    let quoted_lines = lines[first_index..]
        .iter()
        .take(old.lines().count().min(MAX_QUOTED_LINES));
    let passage: Vec<_> = quoted_lines.map(|line| truncate_line(line)).collect();
    anyhow!(
        "old_string is not in the file. Copy it exactly. The closest text, at line {}:\n{}",
        first_index + 1,
        passage.join("\n")
    )
}

fn truncate_line(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_COMPARED_LINE_BYTES)]
}

/// Returns the cause if `old` is in `text` except for confusable characters or escaping.
fn explain_invisible_difference(text: &str, old: &str) -> Option<String> {
    let unescaped = old
        .replace("\\n", "\n")
        .replace("\\t", "\t")
        .replace("\\\"", "\"");
    let text = text.replace("\r\n", "\n");
    if unescaped != old && text.contains(&unescaped) {
        return Some("it is escaped twice. Write real line breaks and quotes.".into());
    }
    if text.is_ascii() && old.is_ascii() {
        return None;
    }
    let folded_text = confusable::fold_text(&text);
    let offset = folded_text.find(&confusable::fold_text(old))?;
    let line_number = text::get_line_number(folded_text.as_bytes(), offset);
    let lines: Vec<_> = text
        .lines()
        .skip(line_number - 1)
        .take(old.lines().count())
        .collect();
    let passage = lines.join("\n");
    let mut differences = Vec::new();
    for (source, left, right) in [
        ("the file", passage.as_str(), old),
        ("old_string", old, &passage),
    ] {
        let chars = confusable::list_distinct_chars(left, right);
        if !chars.is_empty() {
            differences.push(format!(" Only {source} has {}.", chars.join(", ")));
        }
    }
    Some(format!(
        "line {line_number} looks the same, but has other characters.{} \
         Write them as \\u escapes, or use a shorter old_string without them.",
        differences.concat()
    ))
}
