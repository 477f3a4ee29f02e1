//! Builds the edit that adds, changes or deletes a line, for a model that cannot quote a file.

use crate::tools::edit::Document;
use crate::tools::edit::matching::{find_changed_word, split_words};
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_ANCHOR_LINES: usize = 20;

#[derive(Debug)]
pub struct LineEdit {
    pub old: String,
    pub new: String,
    pub replaces_all: bool,
}

impl LineEdit {
    fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self {
            old: old.into(),
            new: new.into(),
            replaces_all: false,
        }
    }
}

/// Returns the text of a file with LF line endings, unless it is large or not valid text.
pub(super) fn read_text(path: &Path) -> Option<String> {
    if path.metadata().ok()?.len() > MAX_FILE_BYTES {
        return None;
    }
    let document = Document::decode(&std::fs::read(path).ok()?).ok()?;
    Some(String::from_utf8(document.text).ok()?.replace("\r\n", "\n"))
}

/// Anchors `addition` to the fewest last lines of `text` that match nowhere else.
pub fn append_text(text: &str, addition: &str) -> Option<LineEdit> {
    let addition = addition.trim_end();
    if addition.is_empty() {
        return None;
    }
    if text.is_empty() {
        return Some(LineEdit::new(
            "",
            format!("{}\n", addition.trim_start_matches('\n')),
        ));
    }
    let text = text.trim_end_matches('\n');
    let line_offsets = text
        .rmatch_indices('\n')
        .map(|(offset, _)| offset + 1)
        .chain([0]);
    let offset = line_offsets
        .take(MAX_ANCHOR_LINES)
        .find(|&offset| text.find(&text[offset..]) == Some(offset))?;
    let anchor = &text[offset..];
    Some(LineEdit::new(anchor, format!("{anchor}\n{addition}")))
}

/// If no line of `text` resembles `old`, the edit has no match, which `edit_file` reports.
pub fn change_line(text: &str, old: &str, new: &str) -> LineEdit {
    let old = old.trim();
    let new = new.trim();
    if text.contains(old) {
        return LineEdit::new(old, new);
    }
    if let Some(edit) = change_single_word(text, old, new) {
        return edit;
    }
    let has_same_words = |line: &&str| split_words(line.as_bytes()).eq(split_words(old.as_bytes()));
    let matching_line = get_only_item(text.lines().filter(has_same_words));
    LineEdit::new(matching_line.map_or(old, str::trim), new)
}

/// Deletes the only line that equals `content`, or else the only line that contains it.
pub fn delete_line(text: &str, content: &str) -> Option<LineEdit> {
    let content = content.trim();
    if content.is_empty() {
        return None;
    }
    let lines = text.split_inclusive('\n');
    let line = get_only_item(lines.clone().filter(|line| line.trim() == content))
        .or_else(|| get_only_item(lines.filter(|line| line.contains(content))))?;
    Some(LineEdit::new(line, ""))
}

/// Returns `None` if `old` does not occur, or is also part of a longer identifier.
pub(super) fn rename_identifier(text: &str, old: &str, new: &str) -> Option<LineEdit> {
    let identifiers = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let use_count = identifiers.filter(|identifier| *identifier == old).count();
    if use_count == 0 || use_count != text.matches(old).count() {
        return None;
    }
    Some(LineEdit {
        replaces_all: true,
        ..LineEdit::new(old, new)
    })
}

/// For a misquoted line: changes the one word that differs between `old` and `new`, if `text` has
/// it once, and on a line with another word of `old`.
fn change_single_word(text: &str, old: &str, new: &str) -> Option<LineEdit> {
    let old_words: Vec<_> = split_words(old.as_bytes()).collect();
    let new_words: Vec<_> = split_words(new.as_bytes()).collect();
    let index = find_changed_word(&old_words, &new_words)?;
    let occurrences = text
        .lines()
        .flat_map(|line| split_words(line.as_bytes()).map(move |word| (line, word)));
    let (line, word) = get_only_item(occurrences.filter(|(_, word)| *word == old_words[index]))?;
    let has_context = split_words(line.as_bytes())
        .any(|other| other != word && other.len() > 2 && old_words.contains(&other));
    if !has_context {
        return None;
    }
    let offset = line.as_bytes().element_offset(word.first()?)?;
    let new_line = [
        &line[..offset],
        str::from_utf8(new_words[index]).ok()?,
        &line[offset + word.len()..],
    ];
    Some(LineEdit::new(line, new_line.concat()))
}

fn get_only_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let item = items.next()?;
    items.next().is_none().then_some(item)
}
