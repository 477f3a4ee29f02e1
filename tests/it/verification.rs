//! The check at the end of a turn, and loom's verdict.

use crate::support::*;

pub const BUGGY_SOURCE: &str =
    "def greet(name):\n    \"\"\"Greets.\"\"\"\n    return 'Bye ' + name\n";
pub const FIXED_SOURCE: &str =
    "def greet(name):\n    \"\"\"Greets.\"\"\"\n    return 'Hello ' + name\n";
pub const TEST_SOURCE: &str = "import unittest\nfrom app import greet\n\nclass Tests(unittest.TestCase):\n    def test_greet(self):\n        self.assertEqual(greet('A'), 'Hello A')\n\n    def test_name(self):\n        self.assertIn('A', greet('A'))\n";

/// The virtual environment has no pytest, so the check is the same on every machine.
pub fn create_project(source: &str) -> Project {
    let project = Project::with_files(&[("app.py", source), ("test_app.py", TEST_SOURCE)]);
    project.run_shell("python3 -m venv --without-pip .venv");
    project
}

pub fn intent_reply(is_fix: bool) -> Reply {
    json_reply(json!({"request": if is_fix { "fix a bug" } else { "another change" }}))
}

/// Returns the `done` event, and stderr.
#[track_caller]
fn run_turn(
    project: &Project,
    server: &Server,
    arguments: &[&str],
    status: i32,
) -> (Value, String) {
    let mode: &[&str] = if arguments.contains(&"--mode") {
        &[]
    } else {
        &["--mode", "full"]
    };
    let prompt: &[&str] = if arguments.contains(&"-p") {
        &[]
    } else {
        &["-p", "go"]
    };
    let run = project
        .run_loom(server, &[&["--json"], mode, prompt, arguments].concat(), "")
        .assert_status(status);
    (
        serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap(),
        run.stderr,
    )
}

#[test]
fn a_model_that_does_the_job_pays_for_one_check_and_no_request() {
    let project = create_project(BUGGY_SOURCE);
    let server = Server::scripted([edit_call("app.py", "Bye", "Hello")]).then_answer(1);
    let (done, stderr) = run_turn(&project, &server, &[], 0);
    assert_eq!(
        done["check"],
        json!({"command": ".venv/bin/python -m unittest", "passed": true})
    );
    assert_eq!(done["changed_files"], json!(["app.py"]));
    stderr.assert_contains("check passed: .venv/bin/python -m unittest");
    server.chats()[0]
        .last_content()
        .assert_contains(".venv/bin/python -m unittest");

    let server = Server::scripted([write_call("a", "")]).then_answer(1);
    run_turn(&project, &server, &["--check", "echo run >>../runs"], 0);
    assert_eq!(project.read_file("../runs"), "run\n");
}

#[test]
fn a_question_runs_no_check() {
    let project = create_project(BUGGY_SOURCE);
    let arguments = ["--check", "touch ../ran"];
    let with_command = Server::scripted([
        bash_call("ls"),
        text_reply("Two files."),
        intent_reply(false),
    ]);
    let with_invalid_answer = Server::with_answers(2).with_parameter_count(3_000_000_000);
    for server in [Server::with_answers(1), with_command, with_invalid_answer] {
        assert_eq!(
            run_turn(&project, &server, &arguments, 0).0["check"],
            Value::Null
        );
    }
    assert!(!project.exists("../ran"));
}

#[test]
fn a_claimed_fix_is_checked_and_its_failure_goes_back_in_few_lines() {
    let project = create_project(BUGGY_SOURCE);
    let claim = || text_reply("The tests pass.");
    let server = Server::scripted([
        bash_call("python3 app.py"),
        claim(),
        intent_reply(true),
        edit_call("app.py", "Bye", "Hello"),
        claim(),
    ]);
    assert_eq!(
        run_turn(&project, &server, &[], 0).0["check"]["passed"],
        true
    );
    let chats = server.chats();
    assert!(chats[2].extends(&chats[1]) && chats[2].response_schema().is_some());
    chats[3]
        .last_content()
        .assert_contains("test_app.py:6")
        .assert_contains("'Bye A' != 'Hello A'")
        .assert_not_contains("Traceback");

    let project = create_project(BUGGY_SOURCE);
    project.write_config("fix_attempts = 0");
    let server = Server::scripted([
        bash_call("python3 app.py"),
        claim(),
        intent_reply(true),
        claim(),
    ]);
    let (done, stderr) = run_turn(&project, &server, &[], 1);
    assert_eq!(
        (
            &done["stop_reason"],
            &done["answer"],
            &done["check"]["passed"]
        ),
        (&json!("check_failed"), &Value::Null, &json!(false))
    );
    stderr.assert_contains("check failed: .venv/bin/python -m unittest");
}

#[test]
fn earlier_failures_are_told_from_new_ones_without_touching_the_tree() {
    for mode in ["full", "auto"] {
        let project = create_project(BUGGY_SOURCE);
        let server = Server::scripted([
            write_call("notes.txt", "x"),
            text_reply("Done."),
            intent_reply(false),
        ]);
        let (done, stderr) = run_turn(&project, &server, &["--mode", mode], 0);
        assert_eq!(done["check"]["passed"], false);
        stderr.assert_contains("fails as it did before this turn");

        let server = Server::scripted([
            write_call(
                "test_new.py",
                "import unittest\nclass New(unittest.TestCase):\n    def test_new(self):\n        self.fail()\n",
            ),
            text_reply("Done."),
            intent_reply(false),
            edit_call("test_new.py", "self.fail()", "self.assertEqual(1, 1)"),
            text_reply("Done."),
        ]);
        run_turn(&project, &server, &["--mode", mode], 0);
        server.chats()[3]
            .last_content()
            .assert_contains("test_new")
            .assert_not_contains("test_greet");
        assert_eq!(project.run_shell("ls $TMPDIR"), "");
    }
}

#[test]
fn a_request_that_names_a_file_leaves_unrelated_failures() {
    let project = create_project(BUGGY_SOURCE);
    project.write_file("other.py", "def count():\n    return 1\n");
    let server = Server::scripted([
        edit_call("other.py", "1", "2"),
        text_reply("Done."),
        intent_reply(true),
    ]);
    run_turn(&project, &server, &["-p", "Fix the bug in other.py"], 0)
        .1
        .assert_contains("before this turn");
}

#[test]
fn a_pass_from_weakened_tests_is_no_pass() {
    let calls = [
        edit_call("test_app.py", "'Hello A'", "'Bye A'"),
        edit_call(
            "test_app.py",
            "    def test_greet",
            "    @unittest.skip('')\n    def test_greet",
        ),
        edit_call(
            "test_app.py",
            "test_greet(self):",
            "test_greet(self):\n        return",
        ),
        bash_call("echo 'del Tests.test_greet' >>test_app.py"),
        bash_call("rm test_app.py"),
    ];
    for call in calls {
        let project = create_project(BUGGY_SOURCE);
        let server = Server::scripted([
            call,
            text_reply("Fixed."),
            intent_reply(true),
            text_reply("Fixed."),
        ]);
        let (done, stderr) = run_turn(&project, &server, &[], 1);
        assert_eq!(done["check"]["passed"], false);
        stderr.assert_contains("passes only with the changes to test_app.py");
    }
}

#[test]
fn a_rename_across_the_code_and_its_tests_passes() {
    let project = create_project(FIXED_SOURCE);
    let server = Server::scripted([bash_call("sed -i 's/greet/welcome/' *.py")]).then_answer(1);
    assert_eq!(
        run_turn(&project, &server, &[], 0).0["check"]["passed"],
        true
    );
}

#[test]
fn without_a_run_of_tests_the_turn_is_not_verified() {
    let cases: [(&[&str], &str, i32); 4] = [
        (&["--check", ""], "not verified: there is no check", 0),
        (
            &["--check", "python3 -m unittest -k absent"],
            "ran no tests",
            0,
        ),
        (
            &["--check", "true", "--mode", "auto"],
            "check passed: true",
            0,
        ),
        (
            &["--check", "docker ps", "--mode", "auto"],
            "was declined",
            1,
        ),
    ];
    for (arguments, expected, status) in cases {
        let server = Server::scripted([write_call("a", "")]).then_answer(1);
        run_turn(&create_project(FIXED_SOURCE), &server, arguments, status)
            .1
            .assert_contains(expected);
    }
}

#[test]
fn a_detected_check_needs_the_approval_of_any_command() {
    let project = create_project(FIXED_SOURCE);
    let server = Server::scripted([write_call("a", "")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .answer_question("y")
        .expect("unittest")
        .answer_question("n")
        .expect("was declined");

    for (is_fix, status) in [(false, 0), (true, 1)] {
        project.write_config("allow = ['touch']");
        let server = Server::scripted([
            bash_call(&format!("touch {status}")),
            text_reply("Done."),
            intent_reply(is_fix),
        ]);
        assert_eq!(
            run_turn(&project, &server, &["--mode", "ask"], status).0["check"],
            Value::Null
        );
    }
}

#[test]
fn at_a_terminal_a_slow_check_runs_only_the_affected_tests() {
    let project = create_project(FIXED_SOURCE);
    project.write_file("test_other.py", "open('../whole', 'a').write('x')\n");
    let server = Server::scripted([
        edit_call("app.py", "Greets", "Says hello"),
        text_reply("Done."),
        edit_call("app.py", "hello", "hi"),
        text_reply("Done."),
    ]);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.enter_line("go").expect("check passed").expect("❯");
    project.run_shell("for path in ~/.loom/check-durations/*; do printf 600 >$path; done");
    terminal
        .enter_line("go")
        .expect("unittest test_app.py (the affected tests");
    assert_eq!(project.read_file("../whole"), "x");
}

#[test]
fn an_edit_reports_the_syntax_error_that_it_introduces() {
    let project = Project::with_files(&[
        ("a.py", "def f():\n    return 1\n"),
        ("b.py", "def (:\nx = 1\n"),
    ]);
    let results = project.run_calls([
        edit_call("a.py", "f():", "f(:"),
        edit_call("b.py", "1", "2"),
    ]);
    results[0]
        .assert_contains("syntax error")
        .assert_contains("line 1");
    results[1].assert_not_contains("syntax error");
}

#[test]
fn a_weakened_test_is_found_beside_an_earlier_failure() {
    let project = create_project(BUGGY_SOURCE);
    project.write_file("test_other.py", "import unittest\nclass T(unittest.TestCase):\n    def test_greet(self):\n        self.fail()\n");
    let server = Server::scripted([
        edit_call("test_app.py", "'Hello A'", "'Bye A'"),
        text_reply("Done."),
        intent_reply(false),
        text_reply("Done."),
    ]);
    run_turn(&project, &server, &[], 0)
        .1
        .assert_contains("only with the changes to test_app.py");
}

#[test]
fn code_that_exits_before_the_tests_fails_the_check() {
    let server =
        Server::scripted([bash_call("echo 'import os; os._exit(0)' >>app.py")]).then_answer(1);
    run_turn(&create_project(BUGGY_SOURCE), &server, &[], 1)
        .1
        .assert_contains("the tests no longer run");
}

#[test]
fn a_reverted_change_has_no_verdict() {
    let server = Server::scripted([
        edit_call("app.py", "Hello", "Bye"),
        text_reply("Done."),
        edit_call("app.py", "Bye", "Hello"),
        text_reply("Reverted."),
    ]);
    assert_eq!(
        run_turn(&create_project(FIXED_SOURCE), &server, &[], 0).0["check"],
        Value::Null
    );
}

#[test]
fn an_earlier_failure_of_the_affected_tests_does_not_hide_the_others() {
    let project = create_project(BUGGY_SOURCE);
    project.write_config("fix_attempts = 0");
    project.run_shell("touch test_{a..z}.py");
    project.write_file(
        "test_z.py",
        "import os\nassert not os.path.exists('marker')\n",
    );
    let server = Server::scripted([
        bash_call("touch marker; echo >>app.py"),
        text_reply("Done."),
        intent_reply(false),
        text_reply("Done."),
    ]);
    let (done, _) = run_turn(&project, &server, &[], 1);
    assert_eq!(done["check"]["command"], ".venv/bin/python -m unittest");
}
