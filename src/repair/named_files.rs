//! Finds the project files that a prompt names.

use crate::workspace::Workspace;
use std::collections::HashSet;
use std::path::Path;

/// The number of a prompt's words that are tested as paths.
pub const MAX_TESTED_WORDS: usize = 400;
/// The number of those that are searched by name, since each search walks the project.
const MAX_NAME_SEARCHES: usize = 3;
const PUNCTUATION: &[char] = &[
    '`', '"', '\'', '(', ')', '[', ']', '<', '>', ',', ';', ':', '!', '?',
];

/// Returns each word of `prompt` once, without punctuation, a leading `@` or a `:LINE` suffix.
pub fn iter_unique_words(prompt: &str) -> impl Iterator<Item = &str> {
    let mut seen_words = HashSet::new();
    let words = prompt.split_whitespace().map(|word| {
        let word =
            trim_end_punctuation(word.trim_start_matches(PUNCTUATION).trim_start_matches('@'));
        word.split(':').next().unwrap_or(word)
    });
    words.filter(move |word| !word.is_empty() && seen_words.insert(*word))
}

pub fn trim_end_punctuation(word: &str) -> &str {
    word.trim_end_matches(|c| c == '.' || PUNCTUATION.contains(&c))
}

/// Returns the unprotected project files that `prompt` names, with symlinks unresolved.
pub fn iter_named_files(prompt: &str, workspace: &Workspace) -> impl Iterator<Item = String> {
    let may_be_path =
        |word: &&str| word.contains(['.', '/']) || word.starts_with(char::is_uppercase);
    let mut search_count = 0;
    let names = iter_unique_words(prompt)
        .filter(may_be_path)
        .take(MAX_TESTED_WORDS)
        .filter_map(move |word| {
            if workspace.resolve_path(word).exists() {
                return Some(word.to_owned());
            }
            let has_extension = Path::new(word).extension().is_some();
            if !has_extension || !workspace.is_project() || search_count == MAX_NAME_SEARCHES {
                return None;
            }
            search_count += 1;
            Some(workspace.format_path(&workspace.find_unique_file(word.as_ref())?))
        });
    names.filter(|name| {
        let path = workspace.resolve_path(name);
        path.is_file() && workspace.is_unprotected_project_path(&path)
    })
}
