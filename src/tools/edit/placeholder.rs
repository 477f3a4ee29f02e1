//! Detects a comment such as `// ... rest unchanged ...`, which a model writes in place of code.

use std::collections::HashSet;

const COMMENT_PREFIXES: &[&str] = &[
    "//", "#", "/*", "{/*", "<!--", "--", ";", "...", "…", "(", "[.",
];
/// Each group is one indicator of a placeholder.
const INDICATORS: [&[&str]; 3] = [
    &[
        "rest of",
        "remaining",
        "remainder",
        "existing",
        "other ",
        "previous",
        "original",
    ],
    &[
        "unchanged",
        "the same",
        "as before",
        "as is",
        "omitted",
        "goes here",
        "same as",
    ],
    &["...", "…"],
];
const MAX_COMMENT_BYTES: usize = 100;
/// One indicator is enough if a change removes this many lines, and half of all lines.
const LARGE_REMOVAL_LINES: usize = 10;

/// Returns the placeholder line in `new`, which is to replace `old`.
pub fn find_placeholder<'a>(new: &'a str, old: &[u8]) -> Option<&'a str> {
    let old = String::from_utf8_lossy(old);
    let new_lines: HashSet<_> = new.lines().map(str::trim).collect();
    let removes_code = old
        .lines()
        .map(str::trim)
        .any(|line| !line.is_empty() && !new_lines.contains(line));
    if !removes_code {
        return None;
    }
    let new_line_count = new.lines().count();
    let is_large_removal =
        old.lines().count() >= (new_line_count + LARGE_REMOVAL_LINES).max(2 * new_line_count);
    let min_indicators = if is_large_removal { 1 } else { 2 };
    new.lines()
        .map(str::trim)
        .find(|line| is_placeholder(line, min_indicators) && !old.contains(line))
}

fn is_placeholder(line: &str, min_indicators: usize) -> bool {
    if line.len() > MAX_COMMENT_BYTES
        || !COMMENT_PREFIXES
            .iter()
            .any(|prefix| line.starts_with(prefix))
    {
        return false;
    }
    let line = line.to_lowercase();
    let indicators = INDICATORS
        .iter()
        .filter(|phrases| phrases.iter().any(|phrase| line.contains(phrase)));
    indicators.count() >= min_indicators || line.contains("rest of the code")
}
