//! Splits a check's output into failures, and keeps the lines of each that explain it.

use super::{Failure, Frame};
use crate::process::ExitReason;
use crate::workspace::{Workspace, resolve_symlinks};
use crate::{code, text};
use regex::Regex;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const MAX_FAILURES: usize = 2000;
const MAX_SECTION_LINES: usize = 2000;
const MAX_LINES: usize = 8;
const MAX_UNPARSED_LINES: usize = 25;
const MAX_LINE_CHARS: usize = 240;
const MAX_FRAMES: usize = 4;
const DEPENDENCY_DIRECTORIES: &[&str] = &["node_modules", "site-packages"];

/// Each starts the section of one failure, and captures its name.
const HEADERS: &[&str] = &[
    // pytest, unittest
    r"_+ (\S.*?) _+$",
    r"(?:FAIL|ERROR): (\w+ \([\w.]+\).*)$",
    // Cargo, Go
    r"---- (.+) stdout ----$",
    r"test (.+) has been running for over",
    r" *--- FAIL: (\S+)",
    // `node --test`, TAP, Jest, Vitest, Mocha
    r" *✖ (.+) \([\d.]+ms\)$",
    r" *not ok \d+ - ([^#]+)$",
    r"  ● (.+)$",
    r" FAIL  (.+ > .+)$",
    r"  \d+\) (.+?):?$",
    // Maven, Gradle, CTest
    r"\[ERROR\] (\S+) +(?:-- )?Time elapsed: .* <<< ",
    r"(\S+ > .+) FAILED$",
    r" *\d+/\d+ Test +#\d+: (\S+) \.*\*\*\*",
    // rustc
    r"(error\[E\d+\]: .+)$",
];
/// Each ends a section without starting another.
const FOOTERS: &[&str] = &[
    "=====",
    "!!!!!",
    "Ran ",
    "failures:",
    "test result:",
    "ℹ ",
    "✔ ",
    "✖ failing",
    "Test Suites:",
    "⎯⎯⎯",
    "FAIL\t",
    "warning",
    "For more information",
    "error: could not",
    "test at ",
    "--------- ",
];
const NOISE_PREFIXES: &[&str] = &[
    "Traceback (most",
    "note: run with",
    "note: Some details",
    "stack backtrace",
    "Use -v",
    "at ",
    "File \"",
    "thread '",
    "generatedMessage:",
    "code: 'ERR",
    "operator:",
    "diff:",
    "Compiling ",
    "npm ",
    "> ",
];

struct Patterns {
    header: Regex,
    location: Regex,
    /// What differs between two runs with the same failure.
    volatile: Regex,
    error_type: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    Some(Patterns {
        header: Regex::new(&format!("^(?:{})", HEADERS.join("|"))).ok()?,
        location: Regex::new(
            r#"File "([^"]+)", line (\d+)|(?:file://)?([^\s:()'"\[]+\.\w+)(?::\[?|\()(\d+)"#,
        )
        .ok()?,
        volatile: Regex::new(
            r"0x[0-9a-f]+|\d+\.\d+|\d+ ?m?s\b|(?::|line |\()\d+|^ *\d+ *\||/tmp/\S+",
        )
        .ok()?,
        error_type: Regex::new(r"\b\w+(?:Error|Exception)\b").ok()?,
    })
});

/// Returns at least one failure unless `exit_reason` is a success. Paths in `output` are relative
/// to one of `directories`.
pub(super) fn parse_failures(
    output: &str,
    exit_reason: ExitReason,
    directories: &[PathBuf],
    workspace: &Workspace,
) -> Vec<Failure> {
    if exit_reason == ExitReason::Exited(0) {
        return Vec::new();
    }
    let lines: Vec<_> = output.lines().collect();
    let mut failures = Vec::new();
    let mut unparsed = Failure {
        name: exit_reason.to_string(),
        id: String::new(),
        fingerprint: String::new(),
        lines: Vec::new(),
        frames: Vec::new(),
    };
    if let Some(patterns) = PATTERNS.as_ref() {
        let parser = Parser {
            patterns,
            directories,
            workspace,
        };
        failures = parser.parse_sections(&lines);
        parser.describe_whole_output(&lines, &mut unparsed);
    }
    if matches!(exit_reason, ExitReason::TimedOut(_)) {
        unparsed.name = "test timed out".into();
        unparsed.fingerprint = unparsed.name.clone();
        failures.push(unparsed);
    } else if failures.is_empty() {
        failures.push(unparsed);
    }
    failures
}

struct Parser<'a> {
    patterns: &'a Patterns,
    directories: &'a [PathBuf],
    workspace: &'a Workspace,
}

impl Parser<'_> {
    fn parse_sections(&self, lines: &[&str]) -> Vec<Failure> {
        let headers: Vec<_> = lines
            .iter()
            .enumerate()
            .filter_map(|(index, line)| Some((index, self.find_name(line)?)))
            .take(MAX_FAILURES)
            .collect();
        let mut failures = Vec::new();
        for (header_index, &(index, name)) in headers.iter().enumerate() {
            let end = headers
                .get(header_index + 1)
                .map_or(lines.len(), |(next_index, _)| *next_index);
            let is_footer = |line: &&&str| FOOTERS.iter().any(|footer| line.starts_with(footer));
            let section: Vec<_> = lines[index + 1..end]
                .iter()
                .take_while(|line| !is_footer(line))
                .take(MAX_SECTION_LINES)
                .copied()
                .collect();
            failures.push(self.parse_section(name, &section));
        }
        // Some runners name a failure once as it happens, and again with its details.
        let mut has_details: HashMap<String, bool> = HashMap::new();
        for failure in &failures {
            *has_details.entry(failure.name.clone()).or_default() |= !failure.frames.is_empty();
        }
        failures.retain(|failure| {
            !failure.frames.is_empty() || has_details.remove(&failure.name) == Some(false)
        });
        failures
    }

    fn find_name<'a>(&self, line: &'a str) -> Option<&'a str> {
        let name = self
            .patterns
            .header
            .captures(line)?
            .iter()
            .skip(1)
            .flatten()
            .next()?
            .as_str()
            .trim();
        (name.contains(char::is_alphanumeric) && name != "Console").then_some(name)
    }

    fn parse_section(&self, name: &str, section: &[&str]) -> Failure {
        let frames = self.find_frames(section);
        let is_pytest_line = |line: &&str| {
            line.starts_with("E  ")
                || line.starts_with(">  ")
                || line
                    .split_once(" = ")
                    .is_some_and(|(name, _)| name != "self" && !name.contains(' '))
        };
        let mut lines: Vec<_> = if section.iter().any(|line| line.starts_with("E  ")) {
            let lines = section.iter().copied().filter(is_pytest_line);
            clean_lines(lines.map(|line| {
                line.strip_prefix("E  ")
                    .or(line.strip_prefix(">  "))
                    .unwrap_or(line)
            }))
        } else {
            clean_lines(section.iter().copied())
        };
        // Only a compiler's excerpt of the source is more than context.
        lines.retain(|line| name.starts_with("error") || !is_source_excerpt(line));
        let text = section.join("\n");
        let error_type = self
            .patterns
            .error_type
            .find(&text)
            .map_or("", |found| found.as_str());
        // A traceback ends with its error.
        if let Some(index) = lines
            .iter()
            .position(|line| !error_type.is_empty() && line.starts_with(error_type))
        {
            lines.drain(index.min(1)..index.saturating_sub(2).max(index.min(1)));
        }
        lines.truncate(MAX_LINES);
        let test_file = frames
            .iter()
            .map(|frame| self.workspace.format_path(&frame.path))
            .find(|path| code::is_test_path(path.as_ref()));
        // Cargo's names are complete, and its frames depend on where the test panics.
        let test_file = test_file.filter(|path| !path.ends_with(".rs"));
        let id = format!("{}::{name}", test_file.unwrap_or_default());
        let fingerprint = format!("{id} {error_type}");
        Failure {
            id,
            name: text::truncate_chars(name, MAX_LINE_CHARS),
            fingerprint,
            lines,
            frames,
        }
    }

    /// For an unknown runner or a build error: the lines from the first error on, or else the last ones.
    fn describe_whole_output(&self, lines: &[&str], failure: &mut Failure) {
        let is_error = |line: &&str| {
            [
                "error",
                "Error",
                "ERROR",
                "FAIL",
                "Traceback",
                "panic",
                "Timeout (",
            ]
            .iter()
            .any(|word| line.contains(word))
        };
        let tail_index = lines.len().saturating_sub(MAX_UNPARSED_LINES);
        let start = lines
            .iter()
            .position(is_error)
            .map_or(tail_index, |index| index.saturating_sub(3).min(tail_index));
        let excerpt = &lines[start..lines.len().min(start + MAX_SECTION_LINES)];
        failure.frames = self.find_frames(excerpt);
        failure.lines = clean_lines(excerpt.iter().copied());
        failure.lines.truncate(MAX_UNPARSED_LINES);
        let stable_lines = lines
            .iter()
            .filter(|line| !line.trim_start().starts_with("Compiling "))
            .map(|line| self.patterns.volatile.replace_all(line, ""));
        failure.fingerprint = text::compute_digest(stable_lines.collect::<String>());
    }

    fn find_frames(&self, lines: &[&str]) -> Vec<Frame> {
        let mut frames = Vec::new();
        for captures in lines
            .iter()
            .flat_map(|line| self.patterns.location.captures_iter(line))
        {
            let mut groups = captures
                .iter()
                .skip(1)
                .flatten()
                .map(|group| group.as_str());
            if let (Some(path), Some(Ok(line_number))) = (
                groups.next().and_then(|name| self.resolve_file(name)),
                groups.next().map(str::parse),
            ) {
                let frame = Frame { path, line_number };
                if !frames.contains(&frame) {
                    frames.push(frame);
                }
            }
        }
        // The test and the innermost call are at the two ends.
        if frames.len() > MAX_FRAMES {
            frames.drain(MAX_FRAMES / 2..frames.len() - MAX_FRAMES / 2);
        }
        frames
    }

    /// Go and Java print only a file's name.
    fn resolve_file(&self, name: &str) -> Option<PathBuf> {
        let mut paths = self
            .directories
            .iter()
            .map(|directory| resolve_symlinks(&directory.join(name)));
        let is_bare_name =
            (name.ends_with("_test.go") || name.ends_with("Test.java")) && !name.contains('/');
        let path = paths.find(|path| path.is_file()).or_else(|| {
            is_bare_name.then(|| self.workspace.find_unique_file(Path::new(name)))?
        })?;
        let is_dependency = path
            .strip_prefix(&self.workspace.root)
            .ok()?
            .iter()
            .any(|part| DEPENDENCY_DIRECTORIES.iter().any(|name| part == *name));
        (!is_dependency).then_some(path)
    }
}

fn clean_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let is_backtrace = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(number, rest)| number.parse::<u32>().is_ok() && rest.contains("::"))
    };
    let is_informative = |line: &&str| {
        line.contains(char::is_alphanumeric)
            && !is_backtrace(line)
            && !NOISE_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
    };
    let mut lines: Vec<_> = lines
        .map(str::trim)
        .filter(is_informative)
        .map(|line| text::truncate_chars(line, MAX_LINE_CHARS))
        .collect();
    lines.dedup();
    lines
}

fn is_source_excerpt(line: &str) -> bool {
    line.starts_with('❯')
        || line
            .split_once('|')
            .is_some_and(|(number, _)| number.trim().parse::<usize>().is_ok())
}
