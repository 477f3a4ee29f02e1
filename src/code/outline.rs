//! The outline of a file: its definitions with their lines.

use super::definitions::{self, Definition};
use crate::{text, tokens};
use std::path::Path;

const MAX_LABEL_CHARS: usize = 60;
const MAX_DEPTH: usize = 2;

/// Returns as many levels of definitions as fit `max_tokens`, or `None` if there is no definition.
pub fn format_outline(path: &Path, source: &str, max_tokens: usize) -> Option<String> {
    let definitions = definitions::list_definitions(path, source);
    let entries: Vec<_> = definitions
        .iter()
        .map(|definition| (get_depth(definition, &definitions), definition))
        .collect();
    let mut lines = Vec::new();
    // The last selection also omits definitions of one line, such as constants.
    for (max_depth, min_span) in [(MAX_DEPTH, 0), (1, 0), (1, 1), (0, 0), (0, 1)] {
        let selected = entries.iter().filter(|(depth, definition)| {
            *depth <= max_depth && definition.last_line - definition.first_line >= min_span
        });
        let selected_count = selected.clone().count();
        if selected_count == 0 {
            continue;
        }
        let formatted = selected.map(|(depth, definition)| format_entry(*depth, definition));
        lines = tokens::take_lines(formatted, max_tokens);
        if lines.len() == selected_count {
            break;
        }
    }
    if lines.is_empty() {
        return None;
    }
    let omitted_count = definitions.len() - lines.len();
    if omitted_count > 0 {
        lines.push(format!("[{omitted_count} more. Use search to find one.]"));
    }
    Some(format!("[Outline, with lines:]\n{}", lines.join("\n")))
}

/// Stops counting above `MAX_DEPTH`.
fn get_depth(definition: &Definition, definitions: &[Definition]) -> usize {
    std::iter::successors(definition.parent, |&index| definitions[index].parent)
        .take(MAX_DEPTH + 1)
        .count()
}

/// The label is the header up to the name, which says what kind of definition it is.
fn format_entry(depth: usize, definition: &Definition) -> String {
    let name_range = definition.header.substr_range(definition.name);
    let label = name_range.map_or(definition.name, |range| &definition.header[..range.end]);
    format!(
        "{}{}-{} {}",
        " ".repeat(depth),
        definition.first_line,
        definition.last_line,
        text::truncate_chars(label, MAX_LABEL_CHARS)
    )
}
