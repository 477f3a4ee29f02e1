//! Recognizes test files by the conventions of their runners.

use crate::workspace::Workspace;
use std::path::Path;

const TEST_DIRECTORIES: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "spec",
    "testdata",
    "__snapshots__",
];
const TEST_STEMS: &[&str] = &["test", "tests", "conftest"];
const TEST_SUFFIXES: &[&str] = &[
    "_test", "_tests", "-test", ".test", ".spec", "_spec", "Test", "Tests",
];

/// Returns true if `path` is in the project, and is a test or a data file in a test directory.
pub fn is_project_test(path: &Path, workspace: &Workspace) -> bool {
    path.strip_prefix(&workspace.root).is_ok_and(is_test_path)
}

/// `path` is relative to the project's root.
pub fn is_test_path(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut directories = path.parent().into_iter().flatten();
    stem.starts_with("test_")
        || TEST_STEMS.contains(&&*stem)
        || TEST_SUFFIXES.iter().any(|suffix| stem.ends_with(suffix))
        || directories.any(|name| {
            TEST_DIRECTORIES
                .iter()
                .any(|test| name.eq_ignore_ascii_case(test))
        })
}

#[test]
fn test_files_are_recognized() {
    for path in "test_a.py a_test.go src/a.test.ts tests/data.json src/test/java/A.java ATest.java src/tests.rs".split(' ') {
        assert!(is_test_path(path.as_ref()), "{path}");
    }
    for path in "contest.py latest.js src/testing.rs attest/a.py".split(' ') {
        assert!(!is_test_path(path.as_ref()), "{path}");
    }
}
