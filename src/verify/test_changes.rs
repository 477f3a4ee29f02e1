//! Finds the changes to tests that could make a check pass without a fix.

use super::FileVersions;
use super::source_file::{SourceFile, iter_identifiers};
use crate::code;
use crate::workspace::Workspace;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// These select the tests or their runner.
#[rustfmt::skip]
const RUNNER_FILE_PREFIXES: &[&str] = &[
    "conftest.py", "pytest.ini", "pytest.toml", ".pytest.", "vite.config",
     "tox.ini", "setup.cfg", "pyproject.toml", "package.json",
    "jest.config", "vitest.config", ".mocharc", "Cargo.toml", "pom.xml", "build.gradle",
    "CMakeLists.txt", "Makefile", "sitecustomize.py", "pytest.py", "unittest.py",
];
/// Lower-case text that selects or skips tests in one of those files.
const RUNNER_WORDS: &[&str] = &[
    "test", "skip", "ignore", "exclude", "deselect", "addopts", "exit", "true",
];
/// Lower-case text that disables a test or its assertions.
#[rustfmt::skip]
const SKIP_MARKERS: &[&str] = &[
    "skip", "xfail", "expectedfailure", "#[ignore", "should_panic", "#[cfg(any", "@disabled", "@ignore",
    ".only(", ".todo(", "xit(", "xdescribe(", "assert true", "asserttrue(true", "assert!(true",
    "or true", "|| true", "except", "catch",
];
const ASSERTION_MARKERS: &[&str] = &[
    "assert", "expect(", "t.error", "t.fatal", "test(", "it(", "def test", "#[test]",
];

#[derive(Debug, Default)]
pub struct TestChanges {
    /// The files with their earlier tests, and otherwise as they are now.
    pub earlier_tests: FileVersions,
    /// There are fewer tests or assertions, or more skips, or the runner's settings have changed.
    pub has_weakening: bool,
}

/// `earlier_versions` has the content of each changed file before the turn. New tests do not count.
pub fn find_test_changes(
    earlier_versions: &FileVersions,
    check_command: &str,
    workspace: &Workspace,
) -> TestChanges {
    let mut changes = TestChanges::default();
    for (path, earlier) in earlier_versions {
        let current = std::fs::read(path).unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_test_file = code::is_project_test(path, workspace);
        let old_text = String::from_utf8_lossy(earlier.as_deref().unwrap_or_default());
        let new_text = String::from_utf8_lossy(&current);
        let is_check_script = name.ends_with(".sh") && check_command.contains(&*name);
        if is_check_script
            || RUNNER_FILE_PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
        {
            let changed_lines = [
                list_removed_lines(&old_text, &new_text),
                list_removed_lines(&new_text, &old_text),
            ]
            .concat();
            if is_check_script || count_markers(&changed_lines.concat(), RUNNER_WORDS) > 0 {
                changes.has_weakening |= earlier.is_some();
                changes.earlier_tests.insert(path.clone(), earlier.clone());
            }
        } else if let Some(earlier) = earlier {
            let versions = if is_test_file {
                Some((old_text.into(), new_text.into(), earlier.clone()))
            } else {
                extract_inline_tests(path, earlier, &current, workspace)
            };
            let Some((old_tests, new_tests, restored)) = versions else {
                continue;
            };
            if !only_appends_tests(&old_tests, &new_tests) {
                changes.has_weakening |= is_weakened(&old_tests, &new_tests);
                changes.earlier_tests.insert(path.clone(), Some(restored));
            }
        }
    }
    changes
}

/// Returns the earlier tests, the current tests, and the current file with the earlier tests.
fn extract_inline_tests(
    path: &Path,
    earlier: &[u8],
    current: &[u8],
    workspace: &Workspace,
) -> Option<(String, String, Vec<u8>)> {
    let old_file =
        SourceFile::parse(path, earlier, workspace).filter(|file| !file.test_ranges.is_empty())?;
    let new_file = SourceFile::parse(path, current, workspace)?;
    let join_tests = |file: &SourceFile| {
        file.test_ranges
            .iter()
            .map(|range| format!("\n{}\n", file.get_text(range)))
            .collect::<String>()
    };
    let mut restored = new_file.text.clone();
    for range in new_file.test_ranges.iter().rev() {
        restored.replace_range(range.clone(), "");
    }
    restored += &join_tests(&old_file);
    Some((
        join_tests(&old_file),
        join_tests(&new_file),
        restored.into_bytes(),
    ))
}

fn is_weakened(old_text: &str, new_text: &str) -> bool {
    count_markers(new_text, ASSERTION_MARKERS) < count_markers(old_text, ASSERTION_MARKERS)
        || count_markers(new_text, SKIP_MARKERS) > count_markers(old_text, SKIP_MARKERS)
}

/// Any other change, even an added `return`, can disable a test.
fn only_appends_tests(old_text: &str, new_text: &str) -> bool {
    let body = old_text.trim_end_matches(['}', ')', ';', '\n', '\r', ' ']);
    let old_words: HashSet<_> = iter_identifiers(old_text).collect();
    let names_old_test = |word: &str| word.starts_with("test_") && old_words.contains(word);
    new_text.strip_prefix(body).is_some_and(|added| {
        let starts_with_end = added.starts_with(['}', ')', ';', '\n', '\r']) || added.is_empty();
        starts_with_end
            && !is_weakened(old_text, new_text)
            && !iter_identifiers(added).any(names_old_test)
            && (count_markers(added, ASSERTION_MARKERS) > 0 || old_text == new_text)
    })
}

fn count_markers(text: &str, markers: &[&str]) -> usize {
    let is_comment = |line: &&str| line.starts_with("//") || line.starts_with("# ");
    let code = text
        .lines()
        .map(str::trim)
        .filter(|line| !is_comment(line))
        .collect::<Vec<_>>()
        .join("\n")
        .to_lowercase();
    markers
        .iter()
        .map(|marker| code.matches(marker).count())
        .sum()
}

fn list_removed_lines<'a>(old_text: &'a str, new_text: &str) -> Vec<&'a str> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for line in new_text.lines() {
        *counts.entry(line.trim()).or_default() += 1;
    }
    let mut removed_lines = Vec::new();
    for line in old_text.lines() {
        match counts.get_mut(line.trim()) {
            Some(count) if *count > 0 => *count -= 1,
            _ => removed_lines.push(line),
        }
    }
    removed_lines
}
