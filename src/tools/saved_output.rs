//! Saves a command's output that was truncated for the model, so that it can read the rest.

use crate::process::{MAX_SAVED_BYTES, OutputCapture};
use crate::{atomic, text};
use std::cmp::Reverse;
use std::path::Path;

/// A project keeps this many of its latest outputs.
const MAX_SAVED_FILES: usize = 20;

/// Writes `capture` into `directory`, and returns the advice for the model.
pub(super) fn save_output(capture: &OutputCapture, directory: &Path) -> String {
    let (head, is_complete) = capture.get_head();
    let path = directory.join(format!("{}.log", &text::compute_digest(head)[..8]));
    if atomic::write_private(&path, head.as_bytes()).is_err() {
        return "To see them, filter the output or send it to a file.".into();
    }
    remove_old_outputs(directory);
    if is_complete {
        format!("The whole output is in {}", path.display())
    } else {
        format!(
            "Its first {} are in {}",
            text::format_size(MAX_SAVED_BYTES as u64),
            path.display()
        )
    }
}

fn remove_old_outputs(directory: &Path) {
    let mut entries: Vec<_> = directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    entries.sort_by_cached_key(|entry| {
        Reverse(
            entry
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok(),
        )
    });
    for entry in entries.iter().skip(MAX_SAVED_FILES) {
        let _ = std::fs::remove_file(entry.path());
    }
}
