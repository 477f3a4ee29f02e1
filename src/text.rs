//! Formatting of counts, sizes, lists and previews, and other small text functions.

use sha2::{Digest, Sha256};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Returns the 1-based number of the line that contains the byte at `offset`.
pub fn get_line_number(text: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count() + 1
}

/// Returns the first `max_chars` characters of `text` without CRs, with `…` if there are more.
pub fn truncate_chars(text: &str, max_chars: usize) -> String {
    let mut chars = text.chars().filter(|&c| c != '\r');
    let mut prefix: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        prefix.push('…');
    }
    prefix
}

/// Like `truncate_chars`, but on one line.
pub fn format_preview(text: &str, max_chars: usize) -> String {
    truncate_chars(text, max_chars).replace('\n', "␤")
}

pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn format_size(byte_count: u64) -> String {
    match byte_count {
        0..KIB => pluralize(byte_count as usize, "byte"),
        KIB..MIB => format!("{} KiB", byte_count / KIB),
        MIB..GIB => format!("{} MiB", byte_count / MIB),
        _ => format!("{:.1} GiB", byte_count as f64 / GIB as f64),
    }
}

/// Joins the first `max_items` of `items`, and adds the count of the others.
pub fn format_list<S: AsRef<str>>(items: &[S], max_items: usize) -> String {
    let listed: Vec<_> = items.iter().take(max_items).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(max_items) {
        0 => listed.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed.join(", ")),
    }
}

/// Returns the first 128 bits of the SHA-256 of `bytes`, as 32 hex digits.
pub fn compute_digest(bytes: impl AsRef<[u8]>) -> String {
    format_digest(compute_digest_number(bytes.as_ref()))
}

pub fn compute_digest_number(bytes: &[u8]) -> u128 {
    Sha256::digest(bytes)
        .iter()
        .take(16)
        .fold(0, |number, &byte| number << 8 | u128::from(byte))
}

pub fn format_digest(number: u128) -> String {
    format!("{number:032x}")
}

pub fn parse_digest(digest: &str) -> Option<u128> {
    u128::from_str_radix(digest, 16).ok()
}

/// Replaces each character that could control a terminal or reorder a line with a printable form.
/// Newlines and tabs are kept.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => escaped.push(c),
            '\0'..='\x1f' => escaped.extend(char::from_u32(0x2400 + u32::from(c))),
            '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped.extend(c.escape_unicode())
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Compares two identifiers, ignoring letter case, `_` and `-`.
pub fn is_same_identifier(left: &str, right: &str) -> bool {
    let normalize = |name| {
        str::chars(name)
            .filter(|c| !"_-".contains(*c))
            .map(|c| c.to_ascii_lowercase())
    };
    normalize(left).eq(normalize(right))
}

/// Returns `text` within `column_count` terminal columns, with `…` if it is truncated.
pub fn truncate_to_width(text: &str, column_count: usize) -> String {
    // The first test avoids measuring a long text.
    if text.len() <= 4 * column_count && text.width() <= column_count {
        return text.to_owned();
    }
    let mut width = 0;
    let fitting = text.chars().take_while(|c| {
        width += c.width().unwrap_or(1);
        width < column_count
    });
    fitting.chain(['…']).collect()
}

/// Appends spaces to `text` until it has `column_count` terminal columns.
pub fn pad_to_width(text: &str, column_count: usize) -> String {
    text.to_owned() + &" ".repeat(column_count.saturating_sub(text.width()))
}
