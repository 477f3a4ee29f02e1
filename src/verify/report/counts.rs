//! Reads the number of passed tests from a runner's summary.

use regex::Regex;
use std::sync::LazyLock;

/// The summaries of Cargo, pytest, Jest, Vitest, Mocha and `node --test`.
static PASSED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:test result: \w+\. |=* ?(?:\d+ \w+, )*|Tests: +(?:\d+ \w+, )*| +Tests +(?:\d+ \w+ \| )*| +)(\d+) pass(?:ed|ing)\b|^[ℹ#] pass (\d+)").ok()
});
/// The summaries of unittest, Maven and CTest: a total, and then the counts that did not pass.
static TOTAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?m)^(?:Ran (\d+) tests? in .*\n\n(.*)|\[\w+\] Tests run: (\d+)((?:, \w+: \d+)+)$)",
    )
    .ok()
});
const NO_TEST_MARKERS: &[&str] = &[
    "no tests ran",
    "No tests found",
    "No test files found",
    "No tests were found",
    "No tests to run",
    "Tests are skipped",
    "[no test files]",
    "[no tests to run]",
    "test NO-SOURCE",
];

/// Returns `None` if `output` does not show whether `command` has run any test.
pub(super) fn count_passed_tests(output: &str, command: &str) -> Option<usize> {
    let mut counts: Vec<usize> = Vec::new();
    for captures in PASSED.as_ref()?.captures_iter(output) {
        counts.extend(
            captures
                .iter()
                .skip(1)
                .flatten()
                .filter_map(|count| count.as_str().parse::<usize>().ok()),
        );
    }
    for captures in TOTAL.as_ref()?.captures_iter(output) {
        let groups = captures.iter().skip(1).flatten();
        let numbers = groups.flat_map(|group| group.as_str().split(|c: char| !c.is_ascii_digit()));
        counts.extend(
            numbers
                .filter_map(|number| number.parse::<usize>().ok())
                .reduce(usize::saturating_sub),
        );
    }
    let has_passed_go_package = output
        .lines()
        .any(|line| line.starts_with("ok  \t") && !line.contains("[no tests"));
    let has_marker = !has_passed_go_package
        && !output.contains("test UP-TO-DATE")
        && NO_TEST_MARKERS.iter().any(|marker| output.contains(marker));
    let has_summary_without_passes = output.lines().any(|line| {
        line.trim_start().starts_with("Tests")
            && (line.contains(" skipped") || line.contains(" failed"))
    });
    // These always print a summary, unless the code under test exits the process.
    let is_python_runner = command.contains("-m pytest -q")
        || command.contains("-m unittest")
        || command.starts_with("pytest");
    // With `-qq`, pytest prints only its progress.
    let has_pass_mark = output
        .lines()
        .any(|line| line.ends_with("%]") && line.contains('.'));
    let is_empty = has_marker
        || has_summary_without_passes
        || (is_python_runner && !has_pass_mark && !command.contains(['>', '|']));
    // Node counts a file that exits without running a test as one that has passed.
    let is_empty_file = |line: &&str| {
        line.starts_with("✔ ")
            && ["js (", "ts ("].iter().any(|end| line.contains(end))
            && line.split(' ').count() == 3
    };
    let empty_file_count = output.lines().filter(is_empty_file).count();
    counts
        .into_iter()
        .reduce(usize::saturating_add)
        .map(|count| count.saturating_sub(empty_file_count))
        .or(is_empty.then_some(0))
}
