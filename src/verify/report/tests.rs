//! The files in `outputs/` are from real runners, for a project in which `add` subtracts.

use super::{Failure, Report};
use crate::process::{CommandResult, ExitReason};
use crate::verify::Check;
use crate::workspace::Workspace;
use proptest::prelude::*;
use std::path::Path;

const FILES: [&str; 5] = [
    "test_calc.py",
    "calc.test.js",
    "calc_test.go",
    "tests/calc.rs",
    "src/lib.rs",
];

fn parse_output(output: &str, exit_code: i32, command: &str, workspace: &Workspace) -> Report {
    let result = CommandResult {
        output: output.into(),
        exit_reason: ExitReason::Exited(exit_code),
        duration: Default::default(),
    };
    Report::parse(&result, &Check::from_command(command, workspace), workspace)
}

#[test]
fn each_runners_failure_is_reduced_to_its_assertion() {
    let directory = tempfile::tempdir().unwrap();
    let workspace = Workspace::at(directory.path().canonicalize().unwrap());
    for name in FILES {
        crate::atomic::write(&workspace.root.join(name), b"", None).unwrap();
    }
    let mut summaries = String::new();
    for runner in "pytest unittest node jest vitest mocha go cargo rustc".split(' ') {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(format!("src/verify/report/outputs/{runner}.txt"));
        let output = std::fs::read_to_string(path)
            .unwrap()
            .replace("$ROOT", &workspace.root.to_string_lossy());
        let report = parse_output(&output, 1, runner, &workspace);
        summaries += &format!(
            "# {runner}: {:?} passed\n{}\n",
            report.passed_count,
            Failure::format_list(&report.failures, &workspace, 500)
        );
    }
    insta::assert_snapshot!(summaries);
}

#[test]
fn a_success_without_tests_is_no_pass() {
    let cases = [
        ("pytest -q", 5, "no tests ran in 0.01s\n", false),
        ("pytest -q", 0, "ss [100%]\n2 skipped in 0.01s\n", false),
        ("pytest -q", 0, "", false),
        (
            "pytest -q",
            0,
            ".s [100%]\n1 passed, 1 skipped in 0.01s\n",
            true,
        ),
        (
            "python -m unittest",
            0,
            "Ran 2 tests in 0.0s\n\nOK (skipped=2)\n",
            false,
        ),
        (
            "python -m unittest",
            0,
            "Ran 2 tests in 0.0s\n\nOK (skipped=1)\n",
            true,
        ),
        (
            "cargo test",
            0,
            "test result: ok. 0 passed; 0 failed\n",
            false,
        ),
        (
            "cargo test",
            0,
            "test result: ok. 2 passed; 0 failed\ntest result: ok. 0 passed; 0 failed\n",
            true,
        ),
        ("npm test", 0, "ℹ pass 0\n", false),
        ("npm test", 0, "✔ a.test.js (9ms)\nℹ pass 1\n", false),
        ("npm test", 0, "Tests:       2 skipped, 2 total\n", false),
        ("go test", 0, "?   \ta\t[no test files]\n", false),
        (
            "go test",
            0,
            "?   \ta\t[no test files]\nok  \tb\t0.1s\n",
            true,
        ),
        (
            "mvn test",
            0,
            "[WARNING] Tests run: 1, Failures: 0, Errors: 0, Skipped: 1\n",
            false,
        ),
        ("cargo check", 0, "Finished\n", true),
    ];
    for (command, exit_code, output, expected) in cases {
        assert_eq!(
            parse_output(output, exit_code, command, &Workspace::at("/project")).has_passed(),
            expected,
            "{command}: {output}"
        );
    }
}

proptest! {
    #![proptest_config(crate::properties::create_config())]

    #[test]
    fn a_failed_command_always_has_a_failure(output in "(\n|___ é ___|E   |KeyError|---- a stdout ----|✖ a \\(1ms\\)|a\\.py:99999999999999999999999|1 passed|=====| ){0,30}") {
        let report = parse_output(&output, 1, "make", &Workspace::at("/project"));
        prop_assert!(!report.failures.is_empty() && !report.has_passed());
    }
}
