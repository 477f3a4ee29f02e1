//! Markdown within one line: emphasis, code and links.

use super::style::Style;
use crate::text;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

const DELIMITERS: [char; 4] = ['*', '`', '[', '_'];
/// A delimiter that is not closed within this length is a literal character.
pub const MAX_PENDING_BYTES: usize = 200;
/// Hides backslashes from the parser, since in a response they belong to a path or a regex.
const BACKSLASH_PLACEHOLDER: &str = "\x01";

/// Returns true if more text could change how `text` is rendered.
pub fn is_ambiguous(text: &str) -> bool {
    if !text.contains(DELIMITERS) || text.len() > MAX_PENDING_BYTES {
        return false;
    }
    !text.ends_with(' ')
        || parse_spans(text)
            .iter()
            .any(|(style, text)| *style == Style::Plain && has_open_delimiter(text))
}

fn has_open_delimiter(text: &str) -> bool {
    text.match_indices(DELIMITERS).any(|(offset, delimiter)| {
        let remainder = &text[offset + 1..];
        match delimiter {
            "*" => !remainder.starts_with(' '),
            "[" => !remainder.contains(']'),
            "_" => {
                text[..offset]
                    .chars()
                    .next_back()
                    .is_none_or(char::is_whitespace)
                    && !remainder.contains('_')
            }
            _ => true,
        }
    })
}

/// Splits `text`, which has no control characters, into styled spans.
pub fn parse_spans(text: &str) -> Vec<(Style, String)> {
    if !text.contains(DELIMITERS) || text.len() > 2 * MAX_PENDING_BYTES {
        return vec![(Style::Plain, text.to_owned())];
    }
    // The semicolons stop the parser from finding a block's start, and from trimming the ends.
    let source = format!("; {text} ;").replace('\\', BACKSLASH_PLACEHOLDER);
    let mut spans = Vec::new();
    let mut styles = Vec::new();
    let mut link_target = String::new();
    let mut literal_end = 0;
    for (event, range) in Parser::new(&source).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(Style::Plain);
        let literal = &source[range.clone()];
        match event {
            _ if range.end <= literal_end => {}
            Event::Start(Tag::Strong | Tag::Emphasis | Tag::Link { .. })
                if is_source_code(&source[..range.start], literal) =>
            {
                literal_end = range.end;
                push_span(&mut spans, style, literal);
            }
            Event::Start(Tag::Strong) => styles.push(Style::Bold),
            Event::Start(Tag::Emphasis) => styles.push(Style::Italic),
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => {
                styles.pop();
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                link_target = format!(
                    " ({})",
                    text::escape_controls(&dest_url.replace(BACKSLASH_PLACEHOLDER, "\\"))
                );
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                push_span(&mut spans, Style::Dim, &std::mem::take(&mut link_target))
            }
            Event::Code(code) => push_span(&mut spans, Style::Cyan, &code),
            // The parser's text would decode an entity such as `&#27;` to a control character.
            Event::Text(_) | Event::InlineHtml(_) => push_span(&mut spans, style, literal),
            _ => {}
        }
    }
    if let Some((_, first)) = spans.first_mut() {
        *first = first.strip_prefix("; ").unwrap_or(first).to_owned();
    }
    if let Some((_, last)) = spans.last_mut() {
        *last = last.strip_suffix(" ;").unwrap_or(last).to_owned();
    }
    spans
}

fn push_span(spans: &mut Vec<(Style, String)>, style: Style, text: &str) {
    let text = text.replace(BACKSLASH_PLACEHOLDER, "\\");
    match spans.last_mut() {
        Some((last_style, last_text)) if *last_style == style => last_text.push_str(&text),
        _ => spans.push((style, text)),
    }
}

/// Returns true if `markup` is code such as `a*b*c`, `src/**/*.rs`, `handlers[i](x)` or `__init__`.
fn is_source_code(preceding_text: &str, markup: &str) -> bool {
    let continues_word = preceding_text
        .ends_with(|c: char| c.is_ascii_alphanumeric() || "/)]".contains(c))
        || preceding_text.ends_with(BACKSLASH_PLACEHOLDER);
    let is_glob = markup.starts_with('*')
        && markup.trim_start_matches('*').starts_with(['/', '.'])
        && markup.contains("/*");
    continues_word || is_glob || markup.starts_with("__")
}
