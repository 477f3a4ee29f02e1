//! Tab completion and inline hints for the line editor.

use crate::commands::{ArgumentSpec, Command, CompletionSources};
use crate::frontend::terminal::{Style, modes};
use crate::text;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::Notify;

const MAX_PATH_CANDIDATES: usize = 200;

/// The part of a `Command` that can move to the editor's thread.
struct CommandInfo {
    /// Starts with `/`.
    name: String,
    description: String,
    argument: ArgumentSpec,
}

pub struct EditorHelper {
    commands: Vec<CommandInfo>,
    sources: CompletionSources,
    key_pressed: Arc<Notify>,
}

impl EditorHelper {
    /// It notifies `key_pressed` whenever the line changes and is not empty.
    pub fn new(registry: &[Command], sources: CompletionSources, key_pressed: Arc<Notify>) -> Self {
        let commands = registry.iter().map(|command| CommandInfo {
            name: format!("/{}", command.name),
            description: text::escape_controls(&command.description),
            argument: command.argument,
        });
        Self {
            commands: commands.collect(),
            sources,
            key_pressed,
        }
    }

    /// Returns the paths that start with `input`, or else those whose file name does.
    fn complete_path(&self, input: &str) -> Vec<String> {
        let workspace = &self.sources.workspace;
        let (directory, prefix) = input.split_at(input.rfind('/').map_or(0, |offset| offset + 1));
        let get_matching_name = |path: &Path| {
            path.file_name()?
                .to_str()
                .filter(|name| name.starts_with(prefix))
                .map(String::from)
        };
        let get_suffix = |path: &Path| if path.is_dir() { "/" } else { "" };
        let entries = workspace
            .walk(&workspace.resolve_path(directory))
            .max_depth(Some(1))
            .build()
            .flatten()
            .skip(1);
        let children = entries.filter_map(|entry| {
            Some(format!(
                "{directory}{}{}",
                get_matching_name(entry.path())?,
                get_suffix(entry.path())
            ))
        });
        let mut paths: Vec<_> = children.take(MAX_PATH_CANDIDATES).collect();
        if paths.is_empty() && directory.is_empty() {
            let matches = workspace
                .iter_paths()
                .filter(|path| get_matching_name(path).is_some());
            paths.extend(
                matches
                    .take(MAX_PATH_CANDIDATES)
                    .map(|path| workspace.format_path(&path) + get_suffix(&path)),
            );
        }
        paths.sort();
        paths
            .into_iter()
            .map(|path| {
                if path.contains(' ') {
                    format!("\"{path}\"")
                } else {
                    path
                }
            })
            .collect()
    }

    /// Returns the command names or arguments that start with `word`, which follows `line_start`.
    fn complete_word(&self, line_start: &str, word: &str) -> Vec<String> {
        let command = self
            .commands
            .iter()
            .find(|command| command.name == line_start.trim_end());
        let mut candidates = match command.map(|command| command.argument) {
            Some(ArgumentSpec::Line(_, list_candidates)) => list_candidates(&self.sources),
            _ if line_start.is_empty() && word.starts_with('/') => self
                .commands
                .iter()
                .map(|command| command.name.clone())
                .collect(),
            _ => Vec::new(),
        };
        candidates.retain(|candidate| candidate.starts_with(word));
        candidates
    }
}

impl Completer for EditorHelper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        offset: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let word = line[..offset]
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let (replaced, mut candidates) = match word.strip_prefix('@') {
            Some(path) => (path, self.complete_path(path)),
            None => (word, self.complete_word(&line[..offset - word.len()], word)),
        };
        candidates.retain(|candidate| !candidate.contains(char::is_control));
        Ok((offset - replaced.len(), candidates))
    }
}

pub struct CommandHint {
    completion: String,
    display: String,
}

impl Hint for CommandHint {
    fn display(&self) -> &str {
        &self.display
    }

    fn completion(&self) -> Option<&str> {
        Some(&self.completion)
    }
}

impl Hinter for EditorHelper {
    type Hint = CommandHint;

    fn hint(&self, line: &str, offset: usize, _: &Context) -> Option<CommandHint> {
        // This runs at each redraw, while the editor's own terminal mode is set.
        modes::remember_active_mode();
        if !line.is_empty() {
            self.key_pressed.notify_one();
        }
        if line.len() <= 1 || offset != line.len() {
            return None;
        }
        let matches = self
            .commands
            .iter()
            .filter(|command| command.name.starts_with(line));
        let command = matches.min_by_key(|command| command.name != line)?;
        let completion = command.name[line.len()..].to_owned();
        Some(CommandHint {
            display: format!("{completion}  {}", command.description),
            completion,
        })
    }
}

impl Highlighter for EditorHelper {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        Style::Dim.paint(hint).into()
    }
}

impl Validator for EditorHelper {}

impl Helper for EditorHelper {}
