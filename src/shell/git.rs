//! Classifies git's subcommands.

use super::SimpleCommand;
use super::syntax::Word;

#[rustfmt::skip]
const READING_SUBCOMMANDS: &[&str] = &[
    "status", "diff", "log", "show", "blame", "grep", "shortlog", "describe", "ls-files", "ls-tree",
    "rev-parse", "rev-list", "check-attr", "diff-index", "show-ref", "for-each-ref", "merge-base", "check-ignore",
    "name-rev", "diff-tree", "count-objects", "version", "help",
];
/// These change files, use the network or can print a committed secret, but do not change an existing `.git`.
const WORK_TREE_SUBCOMMANDS: &[&str] = &[
    "clone",
    "init",
    "clean",
    "archive",
    "format-patch",
    "cat-file",
    "ls-remote",
];
/// These need credentials, or write the repository's configuration or another work tree.
const HOST_SUBCOMMANDS: &[&str] = &["push", "pull", "fetch", "remote", "config", "worktree"];
const LISTING_OPTIONS: &[&str] = &[
    "-a",
    "-r",
    "-v",
    "-vv",
    "--all",
    "--remotes",
    "--show-current",
    "--verbose",
];
/// Global options whose next word is a value.
const VALUE_OPTIONS: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum GitAccess {
    Read,
    WorkTree,
    Repository,
    Host,
}

impl SimpleCommand {
    /// Returns the arguments from the subcommand on, if the program is git.
    pub(super) fn find_git_arguments(&self) -> Option<&[Word]> {
        if self.get_program() != "git" {
            return None;
        }
        let mut arguments = self.arguments();
        while let [option, rest @ ..] = arguments
            && option.text.starts_with('-')
        {
            let value_count = usize::from(VALUE_OPTIONS.contains(&option.text.as_str()));
            arguments = rest.get(value_count..).unwrap_or_default();
        }
        Some(arguments)
    }

    /// Returns `None` if the program is not git.
    pub(super) fn classify_git_access(&self) -> Option<GitAccess> {
        let texts: Vec<_> = self
            .find_git_arguments()?
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        let [subcommand, arguments @ ..] = &texts[..] else {
            return Some(GitAccess::Read);
        };
        let has_any =
            |options: &[&str]| arguments.iter().any(|argument| options.contains(argument));
        let is_listing = arguments.iter().all(|argument| {
            LISTING_OPTIONS.contains(argument)
                || ["--sort=", "--format=", "-n"]
                    .iter()
                    .any(|prefix| argument.starts_with(prefix))
        });
        Some(match (*subcommand, arguments) {
            // These options print the content of a committed secret.
            ("diff" | "log" | "show" | "grep" | "diff-tree" | "diff-index", _)
                if has_any(&["--text", "-a", "--binary"]) =>
            {
                GitAccess::WorkTree
            }
            _ if READING_SUBCOMMANDS.contains(subcommand) => GitAccess::Read,
            ("branch" | "tag", _)
                if has_any(&["--list", "-l", "--contains", "--merged"])
                    && !has_any(&["-d", "-D"]) =>
            {
                GitAccess::Read
            }
            ("branch" | "tag" | "remote", _) if is_listing => GitAccess::Read,
            (
                "stash" | "worktree" | "submodule" | "remote",
                ["list" | "show" | "status" | "get-url", ..],
            ) => GitAccess::Read,
            ("reflog", _) if !has_any(&["expire", "delete", "drop"]) => GitAccess::Read,
            ("config", _)
                if arguments.len() == 1
                    || has_any(&["--get", "--get-all", "--list", "-l", "get", "list"]) =>
            {
                GitAccess::Read
            }
            ("apply", _) if !has_any(&["--index", "--cached", "--3way", "-3"]) => {
                GitAccess::WorkTree
            }
            _ if WORK_TREE_SUBCOMMANDS.contains(subcommand) => GitAccess::WorkTree,
            ("branch", _) if has_any(&["-m", "-M", "--move", "-u", "--set-upstream-to"]) => {
                GitAccess::Host
            }
            _ if HOST_SUBCOMMANDS.contains(subcommand) => GitAccess::Host,
            _ => GitAccess::Repository,
        })
    }
}
