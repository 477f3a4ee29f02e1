//! The words and paths in a prompt, which are the only values that an action may take.

use crate::repair::named_files::{self, MAX_TESTED_WORDS};
use crate::workspace::Workspace;
use std::path::{Component, Path};

/// The maximum length of each list, since each becomes an `enum` in a schema.
pub(super) const MAX_CHOICES: usize = 60;
/// These only select the hint after a repeated read-only call.
const INQUIRY_WORDS: [&str; 15] = [
    "what", "which", "where", "when", "who", "why", "how", "tell", "show", "list", "find", "look",
    "search", "read", "explain",
];

#[derive(Clone, Debug, Default)]
pub struct PromptAnalysis {
    pub words: Vec<String>,
    /// The `words` that are not existing paths.
    pub new_names: Vec<String>,
    pub files: Vec<String>,
    /// Words with a file extension that are not existing paths.
    pub new_files: Vec<String>,
    pub directories: Vec<String>,
    /// The prompt probably asks only for information.
    pub is_inquiry: bool,
}

impl PromptAnalysis {
    pub fn new(prompt: &str, workspace: &Workspace) -> Self {
        let iter_words = || named_files::iter_unique_words(prompt);
        let is_new = |word: &&str| !workspace.resolve_path(word).exists();
        let is_directory = |word: &&str| workspace.resolve_path(word).is_dir();
        let has_extension = |word: &&str| {
            word.rsplit_once('.')
                .is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic))
        };
        let first_word = iter_words().next().unwrap_or_default().to_lowercase();
        Self {
            words: collect_choices(iter_words()),
            new_names: collect_choices(iter_words().take(MAX_CHOICES).filter(is_new)),
            files: collect_choices(named_files::iter_named_files(prompt, workspace)),
            new_files: collect_choices(
                iter_words()
                    .filter(has_extension)
                    .take(MAX_TESTED_WORDS)
                    .filter(is_new),
            ),
            directories: collect_choices(iter_words().take(MAX_TESTED_WORDS).filter(is_directory)),
            is_inquiry: INQUIRY_WORDS.contains(&first_word.as_str())
                || prompt.trim_end().ends_with('?'),
        }
    }

    pub(super) fn names_directory(&self, path: &str) -> bool {
        let iter_names = |path| {
            Path::new(path)
                .components()
                .filter(|name| *name != Component::CurDir)
        };
        self.directories
            .iter()
            .any(|directory| iter_names(directory.as_str()).eq(iter_names(path)))
    }
}

fn collect_choices(choices: impl Iterator<Item = impl Into<String>>) -> Vec<String> {
    choices.take(MAX_CHOICES).map(Into::into).collect()
}
