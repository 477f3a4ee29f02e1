//! Classifies a file by its path.

use super::is_test_path;
use std::path::Path;

const PROSE_EXTENSIONS: &[&str] = &["md", "mdx", "markdown", "rst", "txt", "adoc", "tex", "org"];
#[rustfmt::skip]
const DATA_EXTENSIONS: &[&str] = &[
    "json", "jsonl", "geojson", "yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "xml",
    "csv", "tsv", "dat", "log", "lock", "sum", "snap", "map", "svg", "po", "pot", "html", "ipynb",
    "diff", "patch",
];
/// Code in these directories is about the project's code, or is a copy of another project's.
#[rustfmt::skip]
const SECONDARY_DIRECTORIES: &[&str] = &[
    "doc", "docs", "example", "examples", "benches", "benchmarks", "vendor", "third_party", "dist",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// Any extension that is not known as prose or data, so that no language needs an entry.
    Source,
    Prose,
    Data,
}

impl FileKind {
    pub fn from_path(path: &Path) -> Self {
        let extension = get_extension(path);
        if PROSE_EXTENSIONS.contains(&extension.as_str()) {
            Self::Prose
        } else if extension.is_empty() || DATA_EXTENSIONS.contains(&extension.as_str()) {
            Self::Data
        } else {
            Self::Source
        }
    }
}

/// Returns true for a test, an example, a benchmark or vendored code. `path` is relative to the root.
pub fn is_secondary_path(path: &Path) -> bool {
    let mut directories = path.parent().into_iter().flatten();
    is_test_path(path)
        || directories.any(|name| {
            SECONDARY_DIRECTORIES
                .iter()
                .any(|secondary| name.eq_ignore_ascii_case(secondary))
        })
}

/// Returns the extension in lower case, or an empty string.
pub fn get_extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}
