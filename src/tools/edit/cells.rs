//! Edits a notebook by the text of its cells, which is what `read_file` shows of it.

use super::Replacement;
use crate::code::notebook::Notebook;
use anyhow::{Result, ensure};
use serde_json::Value;

/// Returns the replacements in the notebook's `json`. `find_replacements` gets the cells' sources as
/// one text. Outputs, metadata and the other cells keep every byte.
pub fn edit_cells(
    notebook: &Notebook,
    json: &str,
    find_replacements: impl FnOnce(&[u8]) -> Result<Vec<Replacement>>,
) -> Result<Vec<Replacement>> {
    let mut text = String::new();
    let mut ranges = Vec::new();
    for cell in &notebook.cells {
        let start = text.len();
        text += &cell.get_source();
        ranges.push(start..text.len());
        text += "\n\u{c}\n";
    }
    let mut edits = find_replacements(text.as_bytes())?.into_iter().peekable();
    let mut replacements = Vec::new();
    for (cell, range) in notebook.cells.iter().zip(ranges) {
        let mut source = Vec::new();
        let mut offset = range.start;
        // A match may include the newline after a cell's last line.
        while let Some(edit) = edits.next_if(|edit| edit.range.start <= range.end) {
            ensure!(
                offset <= edit.range.start && edit.range.end <= range.end + 1,
                "old_string spans cells. Edit one cell at a time."
            );
            source.extend(&text.as_bytes()[offset..edit.range.start]);
            source.extend(edit.text.as_bytes());
            offset = edit.range.end;
        }
        if offset == range.start {
            continue;
        }
        if offset > range.end {
            source.pop_if(|byte| *byte == b'\n');
        } else {
            source.extend(&text.as_bytes()[offset..range.end]);
        }
        let old_json = cell.source.get();
        let new_json = encode_source(&String::from_utf8(source)?, old_json);
        replacements.extend(
            json.substr_range(old_json)
                .map(|range| Replacement::new(range.into(), new_json)),
        );
    }
    Ok(replacements)
}

/// Writes `source` in the form of `old_json`: as one string, or as a list with that spacing.
fn encode_source(source: &str, old_json: &str) -> String {
    let Some(items) = old_json
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    else {
        return Value::from(source).to_string();
    };
    let indentation = items[..items.len() - items.trim_start().len()].replace('\r', "");
    let end = items[items.trim_end().len()..].replace('\r', "");
    let lines: Vec<_> = source
        .split_inclusive('\n')
        .map(|line| format!("{indentation}{}", Value::from(line)))
        .collect();
    format!("[{}{end}]", lines.join(","))
}
