//! Properties of Markdown rendering, truncation and escaping.

use super::{create_config, generate_text};
use crate::frontend::terminal::markdown::MarkdownRenderer;
use crate::{text, tokens};
use proptest::prelude::*;

const MARKDOWN_TOKENS: &[&str] = &[
    "w", "www", " ", " ", "\n", "*", "**", "`", "```", "#", "- ", "1. ", "|", "|-|", "日", "_",
    "[", "](u)", "\t", "&#27;", "\\",
];

fn render_by_character(source: &str, width: u16) -> String {
    let mut renderer = MarkdownRenderer::new(width.into(), 0);
    let output: String = source
        .chars()
        .map(|c| renderer.push(&c.to_string()))
        .collect();
    output + &renderer.finish()
}

/// Returns the number of `w` characters that a terminal shows for `output`.
fn count_visible_letters(output: &str, width: u16) -> usize {
    let mut terminal = vt100::Parser::new(200.try_into().unwrap(), width.try_into().unwrap(), 0);
    // Code keeps its tabs, and after a tab a terminal can overwrite its last column.
    terminal.process(output.replace('\n', "\r\n").replace('\t', " ").as_bytes());
    terminal.screen().contents().matches('w').count()
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn markdown_keeps_every_word_and_emits_only_its_own_sequences(
        source in generate_text(MARKDOWN_TOKENS, 25),
        width in 10..40u16,
    ) {
        // The first row has no `w`, since a narrow table repeats its header.
        let source = source.replace("\n|-|", "\n\n|x|\n|-|");
        let output = render_by_character(&source, width);
        prop_assert!(output.split('\x1b').skip(1).all(|sequence| sequence.starts_with('[')));
        let expected_count = source.matches('w').count();
        prop_assert_eq!(count_visible_letters(&output, width), expected_count, "{:?}", output);
    }

    #[test]
    fn a_table_shows_every_cell_once(
        rows in prop::collection::vec(prop::collection::vec("w{0,12}", 1..4), 1..4),
        width in 10..40u16,
    ) {
        let body: String = rows.iter().map(|cells| format!("|{}|\n", cells.join("|"))).collect();
        let output = render_by_character(&format!("|a|b|\n|-|-|\n{body}"), width);
        prop_assert_eq!(count_visible_letters(&output, width), body.matches('w').count());
    }

    #[test]
    fn a_prefix_is_within_its_token_budget(text: String, max_tokens in 0..40usize) {
        let prefix = tokens::take_prefix(&text, max_tokens);
        prop_assert!(text.starts_with(prefix));
        prop_assert!(tokens::estimate(prefix) <= max_tokens);
        prop_assert_eq!(prefix == text, tokens::estimate(&text) <= max_tokens);
        prop_assert!(text.ends_with(tokens::take_suffix(&text, max_tokens)));
    }

    #[test]
    fn escaped_text_has_no_control_characters(text in "(?s).*") {
        let escaped = text::escape_controls(&text);
        prop_assert!(!escaped.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    }
}
