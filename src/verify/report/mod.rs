//! The result of one run of a check: its failures in a few lines each, and the tests that passed.

mod counts;
mod failures;
#[cfg(test)]
mod tests;

use super::Check;
use crate::process::{CommandResult, ExitReason};
use crate::workspace::Workspace;
use crate::{text, text_file, tokens};
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

const MAX_SHOWN_FAILURES: usize = 3;
const MAX_SOURCE_CHARS: usize = 200;
const COMMAND_NOT_FOUND: i32 = 127;

/// A line of one of the project's files.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub path: PathBuf,
    pub line_number: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// A test's name, or else what went wrong.
    pub name: String,
    /// The name with the test's file.
    pub id: String,
    /// Equal in two runs that fail in the same way.
    pub fingerprint: String,
    /// The assertion and its values, or the error.
    pub lines: Vec<String>,
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub exit_reason: ExitReason,
    pub duration: Duration,
    /// `None` if the output has no known summary.
    pub passed_count: Option<usize>,
    /// Empty only if the check has succeeded, or has found no test.
    pub failures: Vec<Failure>,
    /// The check's program is not installed.
    pub is_unavailable: bool,
}

impl Report {
    pub fn parse(result: &CommandResult, check: &Check, workspace: &Workspace) -> Self {
        let CommandResult {
            output,
            exit_reason,
            duration,
        } = result;
        let passed_count = counts::count_passed_tests(output, &check.command);
        let has_no_tests = *exit_reason == ExitReason::Exited(5) && passed_count == Some(0);
        let mut failures = Vec::new();
        if !has_no_tests {
            failures =
                failures::parse_failures(output, *exit_reason, &check.directories, workspace);
        }
        Self {
            exit_reason: *exit_reason,
            duration: *duration,
            passed_count,
            failures,
            is_unavailable: (*exit_reason == ExitReason::Exited(COMMAND_NOT_FOUND)
                && !check.is_configured)
                || output.contains(": No module named pytest"),
        }
    }

    pub fn has_passed(&self) -> bool {
        self.failures.is_empty() && self.passed_count != Some(0)
    }

    pub fn has_timed_out(&self) -> bool {
        matches!(self.exit_reason, ExitReason::TimedOut(_))
    }

    /// Returns the failures that `earlier` does not have.
    pub fn list_new_failures(&self, earlier: &Self) -> Vec<Failure> {
        let known: HashSet<_> = earlier
            .failures
            .iter()
            .map(|failure| &failure.fingerprint)
            .collect();
        self.failures
            .iter()
            .filter(|failure| !known.contains(&failure.fingerprint))
            .cloned()
            .collect()
    }
}

impl Frame {
    fn read_line(&self, workspace: &Workspace) -> Option<String> {
        let source = text_file::read(&self.path)
            .ok()?
            .filter(|_| !workspace.is_secret(&self.path))?;
        let line = source.lines().nth(self.line_number.checked_sub(1)?)?;
        Some(text::truncate_chars(line.trim(), MAX_SOURCE_CHARS))
    }
}

impl Failure {
    /// Returns true if the same test is in `failures`, whatever its error there.
    pub fn is_in(&self, failures: &[Self]) -> bool {
        failures.iter().any(|other| other.id == self.id)
    }

    pub fn list_names(failures: &[Self]) -> Vec<String> {
        failures
            .iter()
            .map(|failure| failure.name.clone())
            .collect()
    }

    /// Formats the first `failures` for the model.
    pub fn format_list(failures: &[Self], workspace: &Workspace, max_tokens: usize) -> String {
        let mut lines = Vec::new();
        for failure in failures.iter().take(MAX_SHOWN_FAILURES) {
            let frames = failure.frames.iter().map(|frame| {
                format!(
                    " {}:{}",
                    workspace.format_path(&frame.path),
                    frame.line_number
                )
            });
            lines.push(format!("{}{}", failure.name, frames.collect::<String>()));
            let source_line = failure
                .frames
                .first()
                .and_then(|frame| frame.read_line(workspace));
            let is_quoted =
                |source: &String| failure.lines.iter().any(|line| line.contains(source));
            lines.extend(
                source_line
                    .filter(|source| !is_quoted(source))
                    .map(|source| format!("  {source}")),
            );
            lines.extend(failure.lines.iter().map(|line| format!("  {line}")));
        }
        if failures.len() > MAX_SHOWN_FAILURES {
            lines.push(format!(
                "[and {} more]",
                failures.len() - MAX_SHOWN_FAILURES
            ));
        }
        tokens::truncate(&lines.join("\n"), max_tokens, "")
    }
}
