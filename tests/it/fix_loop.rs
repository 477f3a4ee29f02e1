//! `loom fix`, `/fix`, and the loop that follows a turn without the requested fix.

use crate::support::*;
use crate::verification::{BUGGY_SOURCE, FIXED_SOURCE, TEST_SOURCE, create_project, intent_reply};

/// Returns a reply with a `greet` that returns `expression`.
fn candidate_reply(expression: &str) -> Reply {
    text_reply(&format!(
        "The word is wrong.\n```python\ndef greet(name):\n    return {expression}\n```\n"
    ))
}

fn correct_reply() -> Reply {
    candidate_reply("'Hello ' + name")
}

#[test]
fn candidates_are_sampled_from_one_prompt_until_one_passes() {
    for mode in ["full", "auto"] {
        let project = create_project(BUGGY_SOURCE);
        let server = Server::scripted([
            candidate_reply("'Hi ' + name"),
            candidate_reply("'Hi ' + name"),
            candidate_reply("'Hello ' +"),
            candidate_reply("'Hello A' if len(__import__('inspect').stack()) < 0 else 'Hello'"),
            text_reply("No idea."),
            correct_reply().with_end(StreamEnd::Hang),
        ]);
        let run = project
            .run_loom(&server, &["fix", "--mode", mode], "")
            .assert_status(0);
        for line in [
            "attempt 1 of 8: app.py:3",
            "still fails: test_greet",
            "tried before",
            "syntax error",
            "no corrected code",
            "check passed",
        ] {
            run.stderr.assert_contains(line);
        }
        run.stdout.assert_contains("+    return 'Hello ' + name");
        assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
        let chats = server.chats();
        assert!(
            chats
                .iter()
                .all(|chat| chat.messages() == chats[0].messages() && chat.body["tools"].is_null())
        );
        chats[0]
            .last_content()
            .assert_contains("def greet")
            .assert_contains("'Bye A' != 'Hello A'");
        let temperatures: Vec<_> = chats
            .iter()
            .map(|chat| chat.body["options"]["temperature"].as_f64().unwrap())
            .collect();
        assert!(
            temperatures[0] == 0.0 && temperatures[1] > 0.0 && temperatures[2] > temperatures[1]
        );
        project
            .run_loom(&server, &["--continue"], "/undo\n")
            .assert_status(0);
        assert_eq!(project.read_file("app.py"), BUGGY_SOURCE);
    }
}

#[test]
fn a_candidate_that_breaks_a_test_or_hangs_is_rejected_and_never_written() {
    let project = create_project(BUGGY_SOURCE);
    project.write_file(
        "test_app.py",
        TEST_SOURCE.replace("'A', greet('A')", "'B', greet('B')"),
    );
    project.write_config("fix_attempts = 2");
    let inode = project.run_shell("stat -c '%i %y' app.py");
    let server = Server::scripted([
        candidate_reply("'Hello A'"),
        candidate_reply("__import__('time').sleep(600)"),
    ]);
    let run = project
        .run_loom(&server, &["fix", "--mode", "full"], "")
        .assert_status(1);
    run.stderr
        .assert_contains("new failure: test_name")
        .assert_contains("timed out")
        .assert_contains("check failed");
    assert_eq!(project.run_shell("stat -c '%i %y' app.py"), inode);
}

#[test]
fn a_mutation_fixes_a_callee_in_another_file_without_the_model() {
    let project = create_project(
        "from util import repeat\ndef greet(name):\n    return 'He' + repeat('l') + 'o ' + name\n",
    );
    project.write_file(
        "util.py",
        "def unused(a):\n    return a * 3\n\ndef repeat(text):\n    return text * 3\n",
    );
    let server = Server::scripted([http_error(400, "unavailable")]);
    let run = project
        .run_loom(&server, &["fix", "--mode", "full"], "")
        .assert_status(0);
    run.stderr.assert_contains("mutation");
    project
        .read_file("util.py")
        .assert_contains("a * 3")
        .assert_contains("text * 2");
}

#[test]
fn the_loop_follows_a_small_models_wrong_edit_and_replaces_it() {
    let project = create_project(BUGGY_SOURCE);
    let server = Server::scripted([
        edit_call("app.py", "(name):", "(name, extra):"),
        text_reply("Fixed."),
        intent_reply(true),
        correct_reply(),
    ])
    .with_parameter_count(3_000_000_000);
    let run = project
        .run_prompt(&server, "full", "Fix the bug in app.py")
        .assert_status(0);
    run.stderr.assert_contains("the fix replaces it");
    assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
    project
        .run_loom(&server, &["--continue"], "/undo\n")
        .assert_status(0);
    assert_eq!(project.read_file("app.py"), BUGGY_SOURCE);
}

#[test]
fn the_loop_does_not_pass_by_undoing_a_requested_change() {
    let project = create_project(FIXED_SOURCE);
    project.write_config("fix_attempts = 1");
    let server = Server::scripted([
        edit_call("app.py", "Hello", "Bye"),
        text_reply("Done."),
        text_reply("The test is outdated."),
        correct_reply(),
    ]);
    project
        .run_prompt(&server, "full", "Say bye")
        .assert_status(1)
        .stderr
        .assert_contains("undoes the requested change");
    assert_eq!(project.read_file("app.py"), BUGGY_SOURCE);
}

#[test]
fn ask_mode_asks_before_the_loop_and_for_the_final_diff() {
    let project = create_project(BUGGY_SOURCE);
    project
        .run_loom(&Server::scripted([]), &["fix"], "")
        .assert_status(1)
        .stderr
        .assert_contains("declined");
    let server = Server::scripted([candidate_reply("'Hi ' + name"), correct_reply()]);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("/fix")
        .expect("Search for a fix?")
        .answer_question("y")
        .expect("Write app.py?");
    assert_eq!(project.read_file("app.py"), BUGGY_SOURCE);
    terminal.answer_question("y").expect("check passed");
    assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
}

#[test]
fn a_save_during_the_loop_is_kept() {
    for (saved, status, expected) in [
        (
            format!("{BUGGY_SOURCE}# mine\n"),
            0,
            format!("{FIXED_SOURCE}# mine\n"),
        ),
        (
            BUGGY_SOURCE.replace("Bye", "Mine"),
            1,
            BUGGY_SOURCE.replace("Bye", "Mine"),
        ),
    ] {
        let project = create_project(BUGGY_SOURCE);
        let path = project.path("app.py");
        let server = Server::with_handler(Protocol::Ollama, move |_| {
            std::fs::write(&path, &saved).unwrap();
            correct_reply()
        });
        project
            .run_loom(&server, &["fix", "--mode", "full"], "")
            .assert_status(status);
        assert_eq!(project.read_file("app.py"), expected);
    }
}

#[test]
fn an_interrupt_or_a_kill_during_a_candidate_leaves_the_file() {
    for signal in ["INT", "KILL"] {
        let project = create_project(BUGGY_SOURCE);
        let marker = project.path("../running");
        let server = Server::scripted([candidate_reply(&format!(
            "open({marker:?}, 'w') and __import__('time').sleep(600)"
        ))]);
        let mut terminal = Terminal::start(
            &project.build_loom_command(&server, &["fix", "--mode", "full"]),
            100,
        );
        wait_until(|| marker.exists(), || "the candidate's run".into());
        terminal.send_signal(signal);
        assert_ne!(terminal.wait_for_exit(), 0);
        assert_eq!(project.read_file("app.py"), BUGGY_SOURCE);
    }
}

#[test]
fn without_an_overlay_candidates_run_in_a_copy() {
    let project = create_project(BUGGY_SOURCE);
    // An overlay's options cannot name such a directory.
    project.run_shell("mkdir ../a,b");
    let server = Server::scripted([candidate_reply("open('litter', 'w')"), correct_reply()]);
    let check = format!(
        "cd {} && .venv/bin/python -m unittest",
        project.root.display()
    );
    let mut command = project.build_loom_command(&server, &["--mode", "full", "fix", &check]);
    run_command(command.env("TMPDIR", project.path("../a,b")), "").assert_status(0);
    assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
    assert_eq!(
        project.run_shell("ls . ../a,b"),
        ".:\napp.py\ntest_app.py\n\n../a,b:\n"
    );
}

#[test]
fn a_server_with_slots_gets_concurrent_requests() {
    let project = create_project(BUGGY_SOURCE);
    let hang = || text_reply("The").with_end(StreamEnd::Hang);
    let server = Server::with_protocol(
        Protocol::OpenAi,
        [
            candidate_reply("'Hi'"),
            hang(),
            hang(),
            hang(),
            correct_reply(),
        ],
    );
    project
        .run_loom(&server, &["fix", "--mode", "full"], "")
        .assert_status(0);
    assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
}

#[test]
fn a_rust_function_is_fixed_beside_its_inline_test() {
    let source = "pub fn double(a: i32) -> i32 {\n    a + 2\n}\n\n#[test]\nfn doubles() {\n    assert_eq!(double(3), 6);\n}\n";
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            "[package]\nname = 'a'\nedition = '2024'\n[lib]\ndoctest = false",
        ),
        ("src/lib.rs", source),
    ]);
    let server = Server::scripted([text_reply(
        "```rust\nfn double(a: i32) -> i32 {\n    a * 2\n}\n```",
    )]);
    let run = project
        .run_loom(&server, &["fix", "--mode", "auto"], "")
        .assert_status(0);
    run.stderr
        .assert_contains("changed: Cargo.lock, src/lib.rs\n");
    assert_eq!(
        project.read_file("src/lib.rs"),
        source.replace("a + 2", "a * 2")
    );
}

#[test]
fn a_save_after_the_models_wrong_edit_is_kept() {
    let project = create_project(BUGGY_SOURCE);
    let path = project.path("app.py");
    let mut replies = vec![
        correct_reply(),
        intent_reply(true),
        text_reply("Fixed."),
        edit_call("app.py", "Bye", "Hi"),
    ];
    let server = Server::with_handler(Protocol::Ollama, move |_| {
        if replies.len() == 3 {
            std::fs::write(&path, BUGGY_SOURCE.replace("Bye", "Hi") + "MINE = 1\n").unwrap();
        }
        replies.pop().unwrap()
    });
    project.write_config("profile = 'small'");
    project
        .run_prompt(&server, "full", "Fix it")
        .assert_status(0);
    assert_eq!(
        project.read_file("app.py"),
        format!("{FIXED_SOURCE}MINE = 1\n")
    );
}

#[test]
fn the_failures_behind_a_syntax_error_are_fixed_next() {
    let project = create_project("def greet(name):\n    return name +\n");
    let server = Server::scripted([candidate_reply("name"), correct_reply()]);
    project
        .run_loom(&server, &["fix", "--mode", "full"], "")
        .assert_status(0);
    assert_eq!(
        project.read_file("app.py"),
        "def greet(name):\n    return 'Hello ' + name\n"
    );
}

#[test]
fn the_code_in_an_answer_is_the_first_candidate() {
    let project = create_project(BUGGY_SOURCE).with_small_profile();
    project
        .run_prompt(
            &Server::scripted([correct_reply(), intent_reply(true)]),
            "full",
            "Fix it",
        )
        .assert_status(0);
    assert_eq!(project.read_file("app.py"), FIXED_SOURCE);
}
