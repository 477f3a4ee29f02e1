//! Detects text that has one level of escaping too many or too few.

use crate::code::{Language, syntax};
use anyhow::{Result, ensure};
use std::path::Path;

/// In these languages an unquoted `\n` is ordinary.
const BACKSLASH_EXTENSIONS: &[&str] = &[
    "tex", "sty", "cls", "bib", "sed", "awk", "bat", "cmd", "ps1", "rtf", "vim", "l",
];

/// In these languages even one unquoted `\n` is a syntax error.
const SOURCE_EXTENSIONS: &[&str] = &[
    "py", "js", "ts", "rs", "go", "java", "c", "h", "cpp", "cs", "kt", "json", "toml",
];

/// Rejects a backspace or a form feed in `text`, which comes from `\b` or `\f` in a JSON string.
/// One that `original` has too is accepted.
pub fn check_control_chars(argument: &str, text: &str, original: &[u8]) -> Result<()> {
    for (byte, name, letter) in [(0x08, "backspace", 'b'), (0x0c, "form feed", 'f')] {
        ensure!(
            !text.as_bytes().contains(&byte) || original.contains(&byte),
            "{argument} has a {name} character, since JSON reads \\{letter} as one. \
             For a backslash and `{letter}`, write \\\\{letter}."
        );
    }
    let has_lone_return = |bytes: &[u8]| {
        bytes
            .windows(2)
            .any(|pair| pair[0] == b'\r' && pair[1].is_ascii_alphabetic())
    };
    ensure!(
        !has_lone_return(text.as_bytes()) || has_lone_return(original),
        "{argument} has a carriage return, since JSON reads \\r as one. For a backslash and `r`, write \\\\r."
    );
    Ok(())
}

/// Rejects an `inserted` text that adds escapes outside any string literal, as the
/// file at `path` goes from `old_text` to `new_text`.
pub fn check_over_escaping(
    argument: &str,
    inserted: &str,
    path: &Path,
    old_text: &[u8],
    new_text: &[u8],
) -> Result<()> {
    let inserted = inserted.trim_end_matches('\n');
    let extension = path.extension().unwrap_or_default();
    let is_exempt = BACKSLASH_EXTENSIONS
        .iter()
        .any(|exempt| extension.eq_ignore_ascii_case(exempt));
    let is_source = SOURCE_EXTENSIONS
        .iter()
        .any(|source| extension.eq_ignore_ascii_case(source));
    let has_only_escaped_quotes = is_source
        && inserted.contains('"')
        && inserted.matches('"').count() == inserted.matches("\\\"").count();
    if is_exempt
        || (inserted.contains('\n') && !has_only_escaped_quotes)
        || !inserted.contains('\\')
    {
        return Ok(());
    }
    // A grammar knows more kinds of literals, but accepts anything in a comment.
    let has_grammar = Language::from_path(path).is_some_and(|language| language != Language::Shell);
    let find_error = || {
        syntax::find_new_error(
            path,
            &String::from_utf8_lossy(old_text),
            &String::from_utf8_lossy(new_text),
        )
    };
    if has_grammar && !inserted.contains('#') && !inserted.contains("//") && find_error().is_none()
    {
        return Ok(());
    }
    let min_score = if is_source && !inserted.contains(['#', '/']) {
        1
    } else {
        2
    };
    ensure!(
        score_unquoted_escapes(new_text) < score_unquoted_escapes(old_text) + min_score,
        "{argument} looks escaped twice: it has \\n or \\\" as text. \
         Write real line breaks and quotes. If the backslashes are meant, use bash."
    );
    Ok(())
}

/// An unquoted `\n` or `\"` scores one. A `\n` before indentation or at a line's end scores two.
fn score_unquoted_escapes(text: &[u8]) -> usize {
    let mut score = 0;
    let mut open_quote = None;
    let mut index = 0;
    while let Some(&byte) = text.get(index) {
        let previous = text[..index].last().copied().unwrap_or(b' ');
        index += 1;
        match (byte, open_quote) {
            (b'\n', _) => open_quote = None,
            (b'\\', _) if text.get(index) != Some(&b'\n') => {
                if open_quote.is_none() {
                    score += score_escape(&text[index..]);
                }
                index = (index + 1).min(text.len());
            }
            (_, Some(quote)) if byte == quote => open_quote = None,
            // A lone `'` is an apostrophe or a lifetime.
            (b'\'', None) if previous.is_ascii_alphabetic() && !b"rbfu".contains(&previous) => {}
            (b'"' | b'\'' | b'`', None) => open_quote = Some(byte),
            // A regex literal.
            (b'/', None)
                if b"(s =,[:!".contains(&previous)
                    && text.get(index).is_some_and(|next| !b"/ ".contains(next)) =>
            {
                open_quote = Some(byte);
            }
            _ => {}
        }
    }
    score
}

/// `text` follows a backslash.
fn score_escape(text: &[u8]) -> usize {
    match text {
        [b'n'] | [b'n', b'\n', ..] | [b'n', b' ', b' ', ..] => 2,
        [b'n' | b'"', ..] => 1,
        _ => 0,
    }
}
