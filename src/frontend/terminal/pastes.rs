//! Long pastes, each of which stands in an edited line as one placeholder.

use crate::text;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_INLINE_LINES: usize = 10;
const MAX_INLINE_BYTES: usize = 1000;
const PLACEHOLDER_PREFIX: &str = "[paste #";

/// Each placeholder with its text. The line editor's thread shares them with the console.
#[derive(Clone, Default)]
pub struct Pastes(Arc<Mutex<Vec<(String, String)>>>);

impl Pastes {
    /// Returns `paste` itself if it is short, and else a new placeholder.
    pub fn collapse(&self, paste: String) -> String {
        let line_count = paste.lines().count();
        // The user must see what would run.
        let may_be_command =
            !paste.trim().contains('\n') && paste.trim_start().starts_with(['!', '/']);
        if may_be_command || (line_count <= MAX_INLINE_LINES && paste.len() <= MAX_INLINE_BYTES) {
            return paste;
        }
        let size = match line_count {
            1 => text::format_size(paste.len() as u64),
            _ => text::pluralize(line_count, "line"),
        };
        let mut pastes = self.lock();
        let placeholder = format!("{PLACEHOLDER_PREFIX}{}: {size}]", pastes.len() + 1);
        pastes.push((placeholder.clone(), paste));
        placeholder
    }

    /// Replaces each placeholder in `line`. What a paste contains is not replaced.
    pub fn expand(&self, line: &str) -> String {
        let pastes = self.lock();
        let mut expanded = String::new();
        let mut copied_length = 0;
        for (offset, _) in line.match_indices(PLACEHOLDER_PREFIX) {
            let starts_at_offset =
                |(placeholder, _): &&(String, String)| line[offset..].starts_with(placeholder);
            if let Some((placeholder, paste)) = pastes.iter().find(starts_at_offset) {
                expanded += &line[copied_length..offset];
                expanded += paste;
                copied_length = offset + placeholder.len();
            }
        }
        expanded + &line[copied_length..]
    }

    /// Returns the length in bytes of the placeholder that `line` ends with.
    pub fn find_final_placeholder(&self, line: &str) -> Option<usize> {
        let pastes = self.lock();
        let (placeholder, _) = pastes
            .iter()
            .find(|(placeholder, _)| line.ends_with(placeholder))?;
        Some(placeholder.len())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
