//! Text that looks the same and has different characters, such as a no-break space or a curly quote.

use std::path::{Path, PathBuf};
use unicode_normalization::UnicodeNormalization;

const MAX_LISTED_CHARS: usize = 8;

/// Returns a form of `text` that is equal for texts that look alike.
pub fn fold_text(text: &str) -> String {
    text.nfkd().filter_map(fold_char).collect()
}

fn fold_char(c: char) -> Option<char> {
    match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => None,
        '\u{2018}'..='\u{201b}' | '\u{2032}' | '\u{2bc}' => Some('\''),
        '\u{201c}'..='\u{201f}' => Some('"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        _ => Some(c),
    }
}

/// Lists the code points of the non-ASCII characters that are in `text` and not in `other`.
pub fn list_distinct_chars(text: &str, other: &str) -> Vec<String> {
    let mut names = Vec::new();
    for c in text
        .chars()
        .filter(|&c| !c.is_ascii() && !other.contains(c))
    {
        let name = format!("U+{:04X}", u32::from(c));
        if !names.contains(&name) {
            names.push(name);
        }
        if names.len() == MAX_LISTED_CHARS {
            break;
        }
    }
    names
}

/// Replaces each name in `path` that does not exist by its only confusable sibling, if it has one.
pub fn match_path(path: &Path) -> PathBuf {
    let Some(existing) = path
        .ancestors()
        .find(|ancestor| ancestor.symlink_metadata().is_ok())
    else {
        return path.to_owned();
    };
    let mut matched = existing.to_owned();
    for name in path.iter().skip(existing.iter().count()) {
        if matched.join(name).symlink_metadata().is_ok() {
            matched.push(name);
            continue;
        }
        let folded_name = fold_text(&name.to_string_lossy());
        let siblings = matched
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let candidates: Vec<_> = siblings
            .filter(|sibling| fold_text(&sibling.to_string_lossy()) == folded_name)
            .collect();
        match &candidates[..] {
            [candidate] => matched.push(candidate),
            _ => matched.push(name),
        }
    }
    matched
}
