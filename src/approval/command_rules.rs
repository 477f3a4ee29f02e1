//! Which command lines a prefix grant covers.

use crate::project_scan::ProjectScan;
use crate::shell::{PathResolver, Script, SimpleCommand};
use crate::workspace::Workspace;
use std::path::PathBuf;

/// Programs and subcommands that an "always" decision grants with any arguments.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "cargo build", "cargo check", "cargo test", "cargo clippy", "cargo fmt", "cargo doc",
    "cargo bench", "cargo nextest", "go build", "go test", "go vet", "npm test", "npm run build",
    "npm run test", "npm run lint", "npx jest", "npx vitest", "npx tsc", "node --test", "pnpm test",
    "pnpm build", "yarn test", "yarn build", "bun test", "deno test", "pytest",
    "python -m unittest", "uv run pytest", "poetry run pytest", "ruff check", "mypy", "make test",
    "make check", "ctest", "mvn test", "gradle test", "./gradlew test", "dotnet build",
    "dotnet test", "swift build", "swift test", "git status", "git diff", "git log", "git show",
    "git blame", "git ls-files", "git rev-parse", "git add", "git commit",
];
/// Options with which a runner can write any file or start any program.
#[rustfmt::skip]
const ESCAPING_OPTIONS: &[&str] = &[
    "--output", "--ext-diff", "--no-index", "--config", "--script-shell", "--node-options",
    "--eval", "--basetemp", "--exec", "--toolexec", "--vettool", "-exec", "-toolexec", "-vettool",
];
/// A grant for one of these also covers it in a virtual environment.
const PYTHON_PROGRAMS: &[&str] = &[
    "python", "pytest", "pip", "ruff", "mypy", "tox", "black", "flake8", "coverage",
];
const ALLOWED_VARIABLES: &[&str] = &[
    "PYTHONPATH",
    "CI",
    "NO_COLOR",
    "NODE_ENV",
    "RUST_BACKTRACE",
    "RUST_LOG",
];

/// One command line, and the prefixes that are granted.
pub(super) struct CommandMatcher<'a> {
    pub script: &'a Script,
    pub resolver: &'a PathResolver<'a>,
    pub workspace: &'a Workspace,
    pub granted_prefixes: Vec<String>,
}

impl CommandMatcher<'_> {
    /// Returns the runners that must be granted too for the line to run unconfined.
    /// Returns `None` if prefixes cannot cover the line.
    pub fn find_missing_runners(&self) -> Option<Vec<&'static str>> {
        if !self.script.is_plain || !self.resolver.stays_in_project() {
            return None;
        }
        let mut missing_runners = Vec::new();
        let mut has_python_program = false;
        let mut has_activation = false;
        for command in &self.script.commands {
            if !command.is_literal()
                || !command
                    .variables
                    .iter()
                    .all(|name| ALLOWED_VARIABLES.contains(&name.as_str()))
            {
                return None;
            }
            if command.is_recursive_search() && self.has_project_secret() {
                return None;
            }
            if self.is_activation(command) {
                has_activation = true;
            } else if !self.needs_no_grant(command) {
                let words = self.normalize_words(command.list_texts());
                has_python_program |= words
                    .first()
                    .is_some_and(|program| PYTHON_PROGRAMS.contains(program));
                missing_runners.extend(self.match_command(command, &words, true)?);
            }
        }
        missing_runners.dedup();
        // An activation script can run anything, as can the project's Python code.
        (has_python_program || !has_activation).then_some(missing_runners)
    }

    /// Like `find_missing_runners`, for a line that runs in the sandbox with a writable `.git`.
    pub fn find_missing_git_runners(&self) -> Option<Vec<&'static str>> {
        let writes_protected_path = |path: &PathBuf| self.workspace.is_protected(path);
        if self.script.has_syntax_error
            || self
                .resolver
                .find_redirected_paths()
                .iter()
                .any(writes_protected_path)
        {
            return None;
        }
        let mut missing_runners = Vec::new();
        for command in self
            .script
            .commands
            .iter()
            .filter(|command| !command.is_reader())
        {
            let is_git_write = command.find_requirement().writes_git_directory();
            missing_runners.extend(self.match_command(
                command,
                &self.normalize_words(command.list_texts()),
                !is_git_write,
            )?);
        }
        missing_runners.dedup();
        Some(missing_runners)
    }

    /// Returns `Some(None)` if a grant covers `command`, or else the runner that would.
    fn match_command(
        &self,
        command: &SimpleCommand,
        words: &[&str],
        checks_arguments: bool,
    ) -> Option<Option<&'static str>> {
        let is_match = |prefix: &str| {
            let prefix = self.normalize_words(prefix.split_whitespace().collect());
            let arguments = words
                .strip_prefix(&prefix[..])
                .filter(|_| !prefix.is_empty());
            arguments.is_some_and(|arguments| {
                !checks_arguments
                    || !arguments
                        .iter()
                        .any(|argument| self.can_escape_project(argument))
            })
        };
        if self.resolver.has_secret_argument(command) {
            return None;
        }
        if self.granted_prefixes.iter().any(|prefix| is_match(prefix)) {
            return Some(None);
        }
        RUNNERS
            .iter()
            .copied()
            .find(|runner| is_match(runner))
            .map(Some)
    }

    fn has_project_secret(&self) -> bool {
        !ProjectScan::new(self.workspace).secrets.is_empty()
    }

    fn needs_no_grant(&self, command: &SimpleCommand) -> bool {
        let names_file = || {
            self.resolver
                .resolve_arguments(command)
                .iter()
                .any(|path| path.exists())
        };
        let is_builtin = matches!(
            command.list_texts()[..],
            ["cd", _] | ["true"] | ["echo", ..]
        );
        (is_builtin && self.script.commands.len() > 1)
            || (command.is_output_filter() && !names_file())
    }

    fn is_activation(&self, command: &SimpleCommand) -> bool {
        matches!(command.list_texts()[..], ["source" | ".", path] if path.ends_with("/activate") && self.is_in_virtual_environment(path))
    }

    fn is_in_virtual_environment(&self, program: &str) -> bool {
        let Some(prefix) = program.rsplit_once("/bin/").map(|(prefix, _)| prefix) else {
            return false;
        };
        self.resolver
            .resolve_text(prefix)
            .iter()
            .any(|directory| directory.join("pyvenv.cfg").is_file())
    }

    /// Gives one form to `pytest`, `python3 -m pytest`, `.venv/bin/pytest` and `timeout 9 pytest`.
    fn normalize_words<'a>(&self, mut words: Vec<&'a str>) -> Vec<&'a str> {
        if let ["timeout", duration, _, ..] = words[..]
            && duration.starts_with(|c: char| c.is_ascii_digit())
        {
            words.drain(..2);
        }
        if let Some(program) = words.first_mut() {
            let name = if self.is_in_virtual_environment(program) {
                program.rsplit('/').next().unwrap_or(program)
            } else {
                *program
            };
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            if PYTHON_PROGRAMS.contains(&name) {
                *program = name;
            }
        }
        if let ["python", "-m", module, ..] = words[..]
            && PYTHON_PROGRAMS.contains(&module)
        {
            words.drain(..2);
        }
        words
    }

    fn can_escape_project(&self, argument: &str) -> bool {
        let (option, value) = argument.split_once('=').unwrap_or((argument, argument));
        // Git and others accept any unambiguous prefix of a long option.
        let is_match =
            |name: &&str| option == *name || (option.len() > 4 && name.starts_with(option));
        let is_outside = |path: &PathBuf| !self.workspace.contains(path);
        ESCAPING_OPTIONS.iter().any(is_match)
            || self.resolver.resolve_text(value).iter().any(is_outside)
    }
}
