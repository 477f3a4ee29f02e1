//! The paths that a command line reads, writes or destroys, as far as its text shows.

use super::git::GitAccess;
use super::programs::has_short_option;
use super::syntax::{Word, WordKind};
use super::{Script, SimpleCommand};
use crate::workspace::Workspace;
use globset::Glob;
use std::path::{Path, PathBuf};

const MAX_DIRECTORIES: usize = 16;
const MAX_GLOB_DIRECTORIES: usize = 10_000;
const DELETING_PROGRAMS: &[&str] = &["rm", "unlink", "shred", "rimraf", "trash"];
#[rustfmt::skip]
const OVERWRITING_PROGRAMS: &[&str] = &[
    "mv", "truncate", "tee", "dd", "gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd",
    "sqlite3", "ln", "touch",
];
/// These copy or move the content of their arguments.
const COPYING_PROGRAMS: &[&str] = &["cp", "mv", "tar", "zip", "rsync", "install"];
/// These write only to the paths in their arguments.
const PREDICTABLE_PROGRAMS: &[&str] = &[
    "rm", "mv", "cp", "touch", "mkdir", "rmdir", "chmod", "tee", "truncate", "sleep", "wait",
];

/// Resolves the words of one script against every directory that its shell can be in.
pub struct PathResolver<'a> {
    script: &'a Script,
    workspace: &'a Workspace,
    /// A `cd` may fail or run in a subshell, so each adds directories and removes none.
    directories: Vec<PathBuf>,
    has_unknown_directory: bool,
}

impl<'a> PathResolver<'a> {
    /// The script starts in `directory`.
    pub fn new(script: &'a Script, directory: &Path, workspace: &'a Workspace) -> Self {
        let mut resolver = Self {
            script,
            workspace,
            directories: vec![directory.to_owned()],
            has_unknown_directory: false,
        };
        for command in script
            .iter_all_commands()
            .filter(|command| ["cd", "pushd"].contains(&command.get_program()))
        {
            match command.arguments() {
                [target]
                    if target.kind == WordKind::Literal
                        && !target.text.starts_with('-')
                        && resolver.directories.len() < MAX_DIRECTORIES =>
                {
                    let destinations = resolver.resolve_text(&target.text);
                    resolver.directories.extend(destinations);
                }
                _ => resolver.has_unknown_directory = true,
            }
        }
        resolver
    }

    pub fn stays_in_project(&self) -> bool {
        !self.has_unknown_directory
            && self
                .directories
                .iter()
                .all(|path| self.workspace.is_unprotected_project_path(path))
    }

    /// Returns true if the script only prints, and names no secret and nothing outside the project.
    pub fn is_read_only(&self) -> bool {
        let is_outside = |path: &PathBuf| {
            let may_be_pattern = path
                .parent()
                .is_none_or(|parent| parent == "/" || !parent.exists());
            !self.workspace.contains(path)
                && !self.workspace.is_saved_output(path)
                && (path.exists() || !may_be_pattern)
        };
        let is_read_only = |command: &SimpleCommand| {
            command.is_reader()
                && !command.has_dynamic_word()
                && !self.has_secret_argument(command)
                && !self.resolve_arguments(command).iter().any(is_outside)
        };
        self.script.is_plain
            && self.stays_in_project()
            && self.script.commands.iter().all(is_read_only)
    }

    pub fn has_secret_argument(&self, command: &SimpleCommand) -> bool {
        // `git show HEAD:.env` reads a file that need not exist.
        let is_secret_revision = |word: &Word| {
            let path = word.text.split_once(':').map(|(_, path)| path);
            command.get_program() == "git"
                && !word.text.contains(char::is_whitespace)
                && path.is_some_and(|path| self.workspace.has_secret_name(path.as_ref()))
        };
        let is_secret_file = |path: &PathBuf| path.exists() && self.workspace.is_secret(path);
        let literal_words = command
            .arguments()
            .iter()
            .filter(|word| word.kind == WordKind::Literal);
        let mut paths = literal_words
            .flat_map(|word| list_path_texts(&word.text))
            .flat_map(|text| self.resolve_text(text));
        command.arguments().iter().any(is_secret_revision)
            || paths.any(|path| is_secret_file(&path))
    }

    /// Returns the paths whose content the script puts in another file, or changes in place.
    pub fn find_copied_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        let writes_file = !self.script.written_files.is_empty();
        for command in self.script.iter_all_commands() {
            let program = command.get_program();
            let git_subcommand = command.find_git_arguments().and_then(<[Word]>::first);
            if ["cp", "mv"].contains(&program)
                || git_subcommand.is_some_and(|word| word.text == "mv")
            {
                let sources = command
                    .arguments()
                    .split_last()
                    .map_or(&[][..], |(_, sources)| sources);
                paths.extend(sources.iter().flat_map(|word| self.resolve_word(word)));
            } else if COPYING_PROGRAMS.contains(&program) {
                paths.extend(self.resolve_arguments(command));
            } else if writes_file
                && ["cat", "sed", "grep", "sort", "head", "tail", "awk"].contains(&program)
            {
                paths.extend(
                    self.resolve_arguments(command)
                        .into_iter()
                        .filter(|path| path.is_file()),
                );
            }
        }
        paths.extend(self.find_overwritten_paths());
        paths
    }

    /// Returns every path that an argument of `command` could name.
    pub fn resolve_arguments(&self, command: &SimpleCommand) -> Vec<PathBuf> {
        command
            .arguments()
            .iter()
            .flat_map(|word| self.resolve_word(word))
            .collect()
    }

    /// Returns the paths that the script names and that do not exist yet.
    pub fn find_absent_paths(&self) -> Vec<PathBuf> {
        let commands = self.script.iter_all_commands();
        let arguments = commands
            .filter(|command| !command.is_reader())
            .flat_map(|command| self.resolve_arguments(command));
        arguments
            .chain(self.find_redirected_paths())
            .filter(|path| !path.exists())
            .collect()
    }

    /// Returns every path that `text` could name.
    pub fn resolve_text(&self, text: &str) -> Vec<PathBuf> {
        let resolve =
            |directory: &PathBuf| self.workspace.resolve_path(self.join_text(directory, text));
        self.directories.iter().map(resolve).collect()
    }

    pub fn find_redirected_paths(&self) -> Vec<PathBuf> {
        self.script
            .written_files
            .iter()
            .flat_map(|word| self.resolve_word(word))
            .collect()
    }

    /// Returns the paths that the script deletes with their contents. An unknown one counts as the
    /// project's root.
    pub fn find_deleted_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for command in self.script.iter_all_commands() {
            let texts = command.list_texts();
            let is_recursive = has_short_option(&texts, 'r')
                || has_short_option(&texts, 'R')
                || texts.contains(&"--recursive");
            let git_subcommand = command.find_git_arguments().and_then(<[Word]>::first);
            let is_git_clean = git_subcommand.is_some_and(|word| word.text == "clean")
                && !has_short_option(&texts, 'n');
            if is_git_clean {
                paths.push(self.workspace.root.clone());
            } else if command.get_program() == "find" && texts.contains(&"-delete") {
                let roots = command
                    .arguments()
                    .iter()
                    .take_while(|word| !word.text.starts_with('-'));
                paths.extend(roots.flat_map(|word| self.resolve_word(word)));
            } else if DELETING_PROGRAMS.contains(&command.get_program()) {
                paths.extend(self.resolve_arguments(command));
                if self.script.has_command("xargs") {
                    let readers = self
                        .script
                        .commands
                        .iter()
                        .filter(|command| command.is_reader());
                    paths.extend(readers.flat_map(|reader| self.resolve_arguments(reader)));
                }
                if is_recursive && (command.has_dynamic_word() || self.has_unknown_directory) {
                    paths.push(self.workspace.root.clone());
                }
            }
        }
        paths
    }

    /// Returns the paths that the script moves or overwrites.
    pub fn find_overwritten_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.find_redirected_paths();
        for command in self.script.iter_all_commands() {
            let program = command.get_program();
            let is_in_place =
                ["sed", "perl"].contains(&program) && has_short_option(&command.list_texts(), 'i');
            let mut arguments = self.resolve_arguments(command);
            if program == "cp" {
                arguments = command
                    .words
                    .last()
                    .map(|word| self.resolve_word(word))
                    .unwrap_or_default();
            } else if !is_in_place && !OVERWRITING_PROGRAMS.contains(&program) {
                continue;
            }
            // Moving a directory, or writing into one, destroys nothing in it.
            paths.extend(arguments.into_iter().filter(|path| !path.is_dir()));
        }
        paths
    }

    /// Returns the only paths at or under which the script can write, or `None` if it can write
    /// anywhere.
    pub fn predict_written_paths(&self) -> Option<Vec<PathBuf>> {
        let has_dynamic_redirect = self
            .script
            .written_files
            .iter()
            .any(|word| word.kind == WordKind::Dynamic);
        if self.script.has_syntax_error || self.has_unknown_directory || has_dynamic_redirect {
            return None;
        }
        let mut paths = self.find_redirected_paths();
        for command in &self.script.commands {
            if command.is_reader() && command.classify_git_access() != Some(GitAccess::Read) {
                continue;
            }
            let program = command.words.first()?.text.as_str();
            if !PREDICTABLE_PROGRAMS.contains(&program)
                || command.has_dynamic_word()
                || has_short_option(&command.list_texts(), 'b')
            {
                return None;
            }
            paths.extend(self.resolve_arguments(command));
            // `rm` and `mv` change a symlink itself, and not its target.
            for word in command.arguments() {
                paths.extend(self.expand_word(word).iter().filter_map(|path| {
                    Some(
                        self.workspace
                            .resolve_path(path.parent()?)
                            .join(path.file_name()?),
                    )
                }));
            }
        }
        Some(paths)
    }

    fn resolve_word(&self, word: &Word) -> Vec<PathBuf> {
        self.expand_word(word)
            .iter()
            .map(|path| self.workspace.resolve_path(path))
            .collect()
    }

    /// Returns absolute paths whose symlinks are not resolved.
    fn expand_word(&self, word: &Word) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for directory in &self.directories {
            if word.kind == WordKind::Dynamic {
                continue;
            }
            paths.extend(list_path_texts(&word.text).map(|text| self.join_text(directory, text)));
            if word.kind == WordKind::Glob {
                paths.extend(expand_glob(&self.join_text(directory, &word.text)));
            }
        }
        paths
    }

    fn join_text(&self, directory: &Path, text: &str) -> PathBuf {
        match text.strip_prefix('~') {
            Some(relative) => self
                .workspace
                .user_home
                .join(relative.trim_start_matches('/')),
            None => directory.join(text),
        }
    }
}

/// Returns `word`, and the path in a form such as `--file=PATH`, `-fPATH` or `@PATH`.
fn list_path_texts(word: &str) -> impl Iterator<Item = &str> {
    let value = word.rsplit_once(['=', '@']).map(|(_, value)| value);
    let option_value = word
        .get(2..)
        .filter(|_| word.starts_with('-') && !word.starts_with("--"));
    [Some(word), value, option_value]
        .into_iter()
        .flatten()
        .filter(|text| !text.is_empty())
}

/// Returns the paths that the absolute `pattern` matches, as bash does without `globstar`.
fn expand_glob(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for name in pattern {
        let text = name.to_string_lossy();
        let glob = Glob::new(&text.replace("**", "*"))
            .ok()
            .filter(|_| text.contains(['*', '?', '[']));
        let matcher = glob.map(|glob| glob.compile_matcher());
        for parent in std::mem::take(&mut paths)
            .into_iter()
            .take(MAX_GLOB_DIRECTORIES)
        {
            let Some(matcher) = matcher.as_ref().filter(|_| !parent.join(name).exists()) else {
                paths.push(parent.join(name));
                continue;
            };
            for entry in parent.read_dir().into_iter().flatten().flatten() {
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".")
                    && !text.starts_with('.');
                if !is_hidden && matcher.is_match(entry.file_name()) {
                    paths.push(entry.path());
                }
            }
        }
    }
    paths
}
