//! The text files that people write for loom: configuration, instructions, skills and templates.

use crate::text;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads the file at `path` without its BOM and with LF line endings.
/// Returns `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<String>> {
    let name = path.display();
    let Ok(metadata) = path.metadata() else {
        return Ok(None);
    };
    ensure!(metadata.is_file(), "{name} is not a regular file");
    ensure!(
        metadata.len() <= MAX_FILE_BYTES,
        "{name} has {}, over the limit of {}: shorten it",
        text::format_size(metadata.len()),
        text::format_size(MAX_FILE_BYTES)
    );
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let (content, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || content.contains('\0') {
        let offset = content
            .find([char::REPLACEMENT_CHARACTER, '\0'])
            .unwrap_or(0);
        let line = text::get_line_number(content.as_bytes(), offset);
        bail!("{name}:{line}: this is not UTF-8 text: save the file as UTF-8");
    }
    Ok(Some(content.replace("\r\n", "\n").replace('\r', "\n")))
}

/// Returns the path of `name` in `directory`, in any letter case. The exact spelling wins.
pub fn find_ignoring_case(directory: &Path, name: &str) -> Option<PathBuf> {
    let exact_path = directory.join(name);
    if exact_path.exists() {
        return Some(exact_path);
    }
    let entries = directory.read_dir().ok()?.flatten();
    let matches = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
    matches.map(|entry| entry.path()).min()
}
