//! Renders a Markdown table as aligned columns, or as a list if the terminal is too narrow.

use super::inline::parse_spans;
use super::style::Style;
use crate::text;
use unicode_width::UnicodeWidthStr;

const COLUMN_GAP: &str = "  ";
/// Replaces `\|` while a row is split. The input has no control characters.
const ESCAPED_PIPE: &str = "\0";

/// Returns `rows` unchanged if the second is not a delimiter row.
pub fn render_table(rows: &[String], max_width: usize) -> String {
    let (header, body) = match rows {
        [header, delimiter, body @ ..] if is_delimiter_row(delimiter) => (header, body),
        _ => return rows.iter().map(|row| format!("{row}\n")).collect(),
    };
    let header = parse_cells(header);
    let body: Vec<_> = body.iter().map(|row| parse_cells(row)).collect();
    let mut widths = Vec::new();
    for row in body.iter().chain([&header]) {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    let total_width: usize = widths.iter().map(|width| width + COLUMN_GAP.len()).sum();
    if total_width > max_width && !body.is_empty() {
        let entries: Vec<_> = body
            .iter()
            .map(|row| format_list_entry(row, &header))
            .collect();
        return entries.join("\n");
    }
    let rule: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
    let mut lines = vec![
        Style::Bold.paint(&format_row(&header, &widths)),
        Style::Dim.paint(&format_row(&rule, &widths)),
    ];
    lines.extend(body.iter().map(|row| format_row(row, &widths)));
    lines.join("\n") + "\n"
}

fn is_delimiter_row(row: &str) -> bool {
    row.contains('-') && row.chars().all(|c| "|-: ".contains(c))
}

/// Returns the text of each cell, without its inline markup.
fn parse_cells(row: &str) -> Vec<String> {
    let row = row.trim().replace("\\|", ESCAPED_PIPE);
    let row = row.strip_prefix('|').unwrap_or(&row);
    let row = row.strip_suffix('|').unwrap_or(row);
    let remove_markup = |cell: &str| {
        let spans = parse_spans(&cell.trim().replace(ESCAPED_PIPE, "|"));
        spans.into_iter().map(|(_, text)| text).collect()
    };
    row.split('|').map(remove_markup).collect()
}

fn format_row(cells: &[String], widths: &[usize]) -> String {
    let padded: Vec<_> = cells
        .iter()
        .zip(widths)
        .map(|(cell, &width)| text::pad_to_width(cell, width))
        .collect();
    padded.join(COLUMN_GAP).trim_end().to_owned()
}

fn format_list_entry(cells: &[String], header: &[String]) -> String {
    let labels = header
        .iter()
        .map(String::as_str)
        .chain(std::iter::repeat(""));
    cells
        .iter()
        .zip(labels)
        .map(|(cell, label)| format!("{}: {cell}\n", Style::Bold.paint(label)))
        .collect()
}
