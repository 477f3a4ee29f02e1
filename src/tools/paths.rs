//! The error for a path that does not exist.

use crate::text;
use crate::workspace::Workspace;
use anyhow::anyhow;
use std::path::Path;

const MIN_SIMILARITY: f64 = 0.6;
const MAX_SUGGESTIONS: usize = 3;
const MAX_COMPARED_CHARS: usize = 100;

/// Returns an error that suggests the project's paths with the most similar file names.
pub(super) fn build_not_found_error(path: &Path, workspace: &Workspace) -> anyhow::Error {
    let name = get_comparable_name(path);
    let mut candidates = Vec::new();
    for candidate in workspace.iter_paths() {
        let similarity =
            strsim::normalized_damerau_levenshtein(&name, &get_comparable_name(&candidate));
        if similarity >= MIN_SIMILARITY {
            candidates.push((similarity, candidate));
        }
    }
    candidates.sort_by(|left, right| {
        right
            .0
            .total_cmp(&left.0)
            .then_with(|| left.1.cmp(&right.1))
    });
    candidates.truncate(MAX_SUGGESTIONS);
    let suggestions: Vec<_> = candidates
        .iter()
        .map(|(_, path)| workspace.format_path(path))
        .collect();
    let advice = if suggestions.is_empty() {
        "Use list_files or search to find the right path.".into()
    } else {
        format!("Nearest paths: {}", suggestions.join(", "))
    };
    anyhow!("{} does not exist. {advice}", workspace.format_path(path))
}

fn get_comparable_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    text::format_preview(&name, MAX_COMPARED_CHARS).to_lowercase()
}
