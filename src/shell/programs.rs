//! What well-known programs do.

use super::git::GitAccess;
use super::syntax::WordKind;
use super::{Script, SimpleCommand};

/// These only print, except with one of the `WRITING_OPTIONS`.
#[rustfmt::skip]
const READERS: &[&str] = &[
    "ls", "cat", "head", "tail", "wc", "grep", "egrep", "fgrep", "rg", "find", "tree", "pwd", "cd",
    "echo", "printf", "sort", "uniq", "cut", "tr", "diff", "cmp", "comm", "stat", "file", "du",
    "nl", "tac", "rev", "column", "od", "basename", "dirname", "realpath", "readlink", "jq",
    "true", "false", "test", "sha256sum", "sha1sum", "md5sum", "which",
];
/// Each program, and the prefixes of its options that write a file or start a program.
const WRITING_OPTIONS: &[(&str, &[&str])] = &[
    ("find", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
    ("sort", &["-o", "--o", "--compress"]),
    ("tree", &["-o"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("git", &["--outp", "--ext-diff", "--open-files", "-O"]),
];
const FILTERS: &[&str] = &[
    "head", "tail", "grep", "egrep", "wc", "sort", "uniq", "cut", "tr", "cat", "sed",
];
/// These need credentials, a daemon or privileges, which the sandbox never has.
#[rustfmt::skip]
const HOST_PROGRAMS: &[&str] = &[
    "docker", "docker-compose", "podman", "sudo", "doas", "su", "ssh", "scp", "sftp", "gh", "glab",
    "systemctl", "kubectl", "helm", "aws", "gcloud", "az", "apt", "apt-get", "dnf", "brew",
];

/// What a command needs beyond the sandbox's default access, from least to most.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Requirement {
    #[default]
    None,
    GitWrite,
    /// A git command that usually fails in the sandbox, where it stays if a grant covers it.
    GitHost,
    Host,
}

impl Requirement {
    pub fn writes_git_directory(self) -> bool {
        matches!(self, Self::GitWrite | Self::GitHost)
    }
}

impl Script {
    pub fn find_requirement(&self) -> Requirement {
        self.iter_all_commands()
            .map(SimpleCommand::find_requirement)
            .max()
            .unwrap_or_default()
    }

    /// Returns true if a command has the program and the subcommands of `rule`, and its options.
    pub fn has_command(&self, rule: &str) -> bool {
        let rule: Vec<_> = rule.split_whitespace().collect();
        self.iter_all_commands()
            .any(|command| command.matches_loosely(&rule))
    }
}

impl SimpleCommand {
    pub fn find_requirement(&self) -> Requirement {
        match self.classify_git_access() {
            Some(GitAccess::Repository) => Requirement::GitWrite,
            Some(GitAccess::Host) => Requirement::GitHost,
            _ if HOST_PROGRAMS.contains(&self.get_program()) => Requirement::Host,
            _ => Requirement::None,
        }
    }

    /// Returns true for a known program that, with these arguments, only prints.
    pub fn is_reader(&self) -> bool {
        let texts = self.list_texts();
        let [program, arguments @ ..] = &texts[..] else {
            return false;
        };
        let writing_options = WRITING_OPTIONS
            .iter()
            .filter(|(name, _)| name == program)
            .flat_map(|(_, options)| *options);
        let is_writing = |option: &&str| {
            arguments
                .iter()
                .any(|argument| argument.starts_with(option))
        };
        if !self.variables.is_empty() || writing_options.clone().any(is_writing) {
            return false;
        }
        match (*program, arguments) {
            ("git", _) => {
                let subcommand_length = self.find_git_arguments().map_or(0, <[_]>::len);
                let global_options =
                    &arguments[..arguments.len().saturating_sub(subcommand_length)];
                let sets_config = global_options
                    .iter()
                    .any(|option| option.starts_with("-c") || option.starts_with("--config"));
                !sets_config && self.classify_git_access() == Some(GitAccess::Read)
            }
            ("sed", ["-n", script, files @ ..]) => {
                is_print_script(script) && !files.iter().any(|file| file.starts_with('-'))
            }
            // Its second operand is an output file.
            ("uniq", _) => {
                arguments
                    .iter()
                    .filter(|argument| !argument.starts_with('-'))
                    .count()
                    <= 1
            }
            ("sort", _) => !has_short_option(arguments, 'o'),
            _ => READERS.contains(program),
        }
    }

    /// Returns true if this only filters the previous command's output, provided that no argument
    /// is an existing path.
    pub fn is_output_filter(&self) -> bool {
        let texts = self.list_texts();
        let is_grep = self.get_program().ends_with("grep");
        let reads_files = texts.iter().any(|text| {
            text.starts_with("--") && !text.starts_with("--color") && !text.starts_with("--lines")
        }) || (is_grep
            && ['r', 'R', 'f', 'd']
                .iter()
                .any(|&letter| has_short_option(&texts, letter)));
        self.is_piped
            && self.is_literal()
            && self.is_reader()
            && FILTERS.contains(&self.get_program())
            && !reads_files
    }

    /// Returns true if this prints the content of the files under a directory.
    pub fn is_recursive_search(&self) -> bool {
        let texts = self.list_texts();
        let is_recursive = has_short_option(&texts, 'r')
            || has_short_option(&texts, 'R')
            || texts.contains(&"--recursive");
        match self.get_program() {
            "rg" | "ag" | "ack" => true,
            "grep" | "egrep" | "fgrep" | "diff" => is_recursive,
            _ => false,
        }
    }

    pub(super) fn has_dynamic_word(&self) -> bool {
        self.words.iter().any(|word| word.kind == WordKind::Dynamic)
    }

    fn matches_loosely(&self, rule: &[&str]) -> bool {
        let [program, rule_arguments @ ..] = rule else {
            return false;
        };
        let arguments = self.find_git_arguments().unwrap_or(self.arguments());
        let arguments: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
        let operands: Vec<_> = arguments
            .iter()
            .copied()
            .filter(|argument| !argument.starts_with('-'))
            .collect();
        let (rule_options, rule_operands): (Vec<&str>, Vec<&str>) = rule_arguments
            .iter()
            .partition(|word| word.starts_with('-'));
        let has_option = |option: &&str| {
            let has_all_letters = !option.starts_with("--")
                && option
                    .chars()
                    .skip(1)
                    .all(|letter| has_short_option(&arguments, letter));
            has_all_letters
                || arguments
                    .iter()
                    .any(|argument| argument.split('=').next() == Some(option))
        };
        program.rsplit('/').next() == Some(self.get_program())
            && operands.starts_with(&rule_operands)
            && rule_options.iter().all(has_option)
    }
}

pub(super) fn has_short_option(arguments: &[&str], letter: char) -> bool {
    arguments.iter().any(|argument| {
        argument.starts_with('-') && !argument.starts_with("--") && argument.contains(letter)
    })
}

/// Returns true for a sed script such as `10,20p`.
fn is_print_script(script: &str) -> bool {
    script.ends_with('p')
        && script
            .chars()
            .all(|c| c.is_ascii_digit() || ",;$+p".contains(c))
}
