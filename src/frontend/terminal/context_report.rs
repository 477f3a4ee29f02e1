//! Formats the output of `/context`.

use crate::commands::ContextReport;
use crate::text;
use std::cmp::Reverse;

const MAX_RULE_WIDTH: usize = 64;
const LARGEST_MESSAGE_COUNT: usize = 3;

pub fn format_report(report: &ContextReport, column_count: usize) -> String {
    let ContextReport {
        rows,
        used_tokens,
        context_window,
        compaction_threshold,
        ..
    } = report;
    let rule_width = MAX_RULE_WIDTH.min(column_count);
    let label_width = if column_count < MAX_RULE_WIDTH {
        12
    } else {
        26
    };

    let mut lines = vec![format!("{:─<rule_width$}", "── conversation x-ray ")];
    for (index, row) in rows.iter().enumerate() {
        let label = text::pad_to_width(
            &text::truncate_to_width(&row.label, label_width),
            label_width,
        );
        let size = format!("~{}", row.token_count);
        let line = format!(" #{index:<2} {label} {size:>6} tok  {}", row.preview);
        lines.push(text::truncate_to_width(&line, column_count));
    }
    lines.push("─".repeat(rule_width));
    lines.push(format!(
        " {} messages · ~{used_tokens} tokens estimated · budget {context_window} · compacts at {compaction_threshold}",
        rows.len()
    ));

    let bar_width = rule_width.saturating_sub(8);
    let bar = "█".repeat(
        (used_tokens * bar_width)
            .div_ceil(*context_window)
            .min(bar_width),
    );
    lines.push(format!(
        " {bar:░<bar_width$} {}%",
        used_tokens * 100 / context_window
    ));
    let free = ("free", context_window.saturating_sub(*used_tokens));
    for (category, token_count) in report.tokens_by_category.iter().chain([&free]) {
        lines.push(format!(" {category:<13}{token_count:>7}"));
    }
    lines.push(format!(" largest: {}", format_largest_messages(report)));
    lines.join("\n")
}

fn format_largest_messages(report: &ContextReport) -> String {
    let mut rows: Vec<_> = report.rows.iter().enumerate().collect();
    rows.sort_by_key(|(_, row)| Reverse(row.token_count));
    rows.truncate(LARGEST_MESSAGE_COUNT);
    let entries: Vec<_> = rows
        .iter()
        .map(|(index, row)| format!("#{index} ~{}", row.token_count))
        .collect();
    entries.join(" · ")
}
