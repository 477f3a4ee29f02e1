//! Stored sessions.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

fn get_session_id(path: &std::path::Path) -> String {
    path.file_name().unwrap().to_str().unwrap()[..8].to_owned()
}

#[test]
fn a_resumed_session_sends_the_same_messages_on_either_kind_of_server() {
    let project = Project::with_files(&[("a", "A")]);
    let first = Server::scripted([read_call("a").with_thinking("hm"), text_reply("Seen.")]);
    project.run_prompt(&first, "ask", "look").assert_status(0);
    project.write_file("AGENTS.md", "new since");
    let second = Server::with_answers(1);
    project
        .run_loom(&second, &["--continue"], "more\n")
        .assert_status(0)
        .stdout
        .assert_contains("❯ look\nloom: Seen.");
    assert!(second.last_chat().extends(&first.last_chat()));
    let third = Server::with_protocol(Protocol::OpenAi, []).then_answer(1);
    project
        .run_loom(
            &third,
            &[
                "--resume",
                &get_session_id(&project.list_sessions()[0])[..3],
                "-p",
                "last",
            ],
            "",
        )
        .assert_status(0);
    third.last_chat().assert_valid();
    assert_eq!(third.last_chat().roles(), "suatauau");
    let [file] = &project.list_sessions()[..] else {
        panic!("one session has one file")
    };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn clear_and_fork_leave_the_old_session_resumable() {
    let project = Project::empty();
    let server = Server::with_answers(4);
    project
        .run_loom(&server, &[], "/help\n/clear\n")
        .assert_status(0);
    assert!(project.list_sessions().is_empty());
    let listing = project
        .run_loom(
            &server,
            &[],
            "first\n/clear\nsecond\n/fork\nthird\n/resume\n",
        )
        .assert_status(0)
        .stdout;
    listing
        .assert_contains("just now     first")
        .assert_contains("3 sessions in all");
    let before_fork = &listing.split_once("and /resume ").unwrap().1[..8];
    project
        .run_loom(
            &server,
            &[],
            &format!("/resume zz\n/resume {before_fork}\nagain\n"),
        )
        .assert_status(1)
        .stderr
        .assert_contains("no session of this project");
    server
        .last_chat()
        .text()
        .assert_contains("second")
        .assert_not_contains("\nfirst")
        .assert_not_contains("third");
    project.run_shell("mkdir ../other");
    run_command(
        project
            .build_loom_command(&server, &["--continue", "-p", "x"])
            .current_dir(project.path("../other")),
        "",
    )
    .assert_status(1);
}

#[test]
fn export_writes_text_as_text_and_never_overwrites() {
    let project = Project::with_files(&[("kept.md", "mine")]);
    let server = Server::scripted([bash_call("echo out"), text_reply("```\n<script>\x1b[2J")]);
    project
        .run_loom(
            &server,
            &["--mode", "full"],
            "hi\n/export kept.md\n/export my notes.md\n",
        )
        .assert_status(1)
        .stderr
        .assert_contains("exists already");
    project
        .read_file("my notes.md")
        .assert_contains("## User\n\n```\nhi\n\n[Directory")
        .assert_contains("echo out")
        .assert_contains("````\n```\n<script>")
        .assert_not_contains("\x1b");
    assert_eq!(project.read_file("kept.md"), "mine");
}

#[test]
fn a_truncated_last_line_is_dropped_and_the_next_turn_is_saved() {
    let project = Project::empty();
    let server = Server::scripted([text_reply("lost reply")]).then_answer(2);
    project.run_prompt(&server, "ask", "one").assert_status(0);
    let file = std::fs::File::options()
        .write(true)
        .open(&project.list_sessions()[0])
        .unwrap();
    file.set_len(file.metadata().unwrap().len() - 20).unwrap();
    project
        .run_loom(&server, &["--continue"], "two\n")
        .assert_status(0)
        .stderr
        .assert_contains("truncated");
    assert_eq!(
        project
            .run_loom(&server, &["--continue"], "three\n")
            .assert_status(0)
            .stderr,
        ""
    );
    assert_eq!(server.last_chat().roles(), "suuau");
}

#[test]
fn damage_in_the_middle_is_reported_and_a_newer_version_is_refused() {
    let project = Project::with_files(&[("a", "A")]);
    let server = Server::scripted([read_call("a"), text_reply("kept")]).then_answer(1);
    project.run_prompt(&server, "ask", "one").assert_status(0);
    let path = &project.list_sessions()[0];
    let stored = std::fs::read_to_string(path).unwrap();
    std::fs::write(path, stored.replace("\"calls\":[", "\"calls\":")).unwrap();
    project
        .run_loom(&server, &["--continue"], "two\n")
        .assert_status(0)
        .stderr
        .assert_contains("damaged lines were skipped: 6");
    assert_eq!(server.last_chat().roles(), "suau");
    std::fs::write(path, stored.replace("\"version\":1", "\"version\":2")).unwrap();
    project
        .run_loom(&server, &["--continue"], "")
        .assert_status(1)
        .stderr
        .assert_contains("format version 2");
}

#[test]
fn a_call_that_was_killed_gets_a_result_and_does_not_run_again() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("echo 1 >> n; echo started; sleep 9")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("go")
        .expect("    started")
        .send_signal("KILL");
    terminal.wait_for_exit();
    project
        .run_loom(&server, &["--continue"], "and?\n")
        .assert_status(0);
    server.tool_results()[0].assert_contains("interrupted");
    assert_eq!(project.read_file("n"), "1\n");
}

#[test]
fn two_looms_never_write_one_file() {
    let project = Project::empty();
    let server = Server::with_answers(3);
    let mut first = project.open_terminal(&server, &[]);
    first.run_line("shared");
    project
        .run_loom(&server, &["--continue"], "only in the copy\n")
        .assert_status(0)
        .stderr
        .assert_contains("open in another loom");
    first.run_line("only in the first");
    let stored = project
        .list_sessions()
        .into_iter()
        .map(|path| std::fs::read_to_string(path).unwrap());
    let mut holds: Vec<_> = stored
        .map(|text| ["shared", "in the copy", "in the first"].map(|part| text.contains(part)))
        .collect();
    holds.sort();
    assert_eq!(holds, [[true, false, true], [true, true, false]]);
}

#[test]
fn a_write_error_is_reported_once_and_the_session_continues() {
    let project = Project::with_files(&[("~/.loom/sessions", "a file")]);
    let server = Server::with_answers(2);
    assert_eq!(
        project
            .run_loom(&server, &[], "one\ntwo\n")
            .assert_status(0)
            .stderr
            .matches("not being saved")
            .count(),
        1
    );
    assert_eq!(server.last_chat().roles(), "suau");
}

/// The fixture never changes: every later release must open it.
#[test]
fn a_version_1_session_opens_whole() {
    let project = Project::empty();
    let server = Server::with_answers(3);
    project
        .run_prompt(&server, "ask", "to be replaced")
        .assert_status(0);
    let fixture = include_str!("../fixtures/session-v1.jsonl")
        .replace("/project", project.root.to_str().unwrap());
    std::fs::write(&project.list_sessions()[0], fixture).unwrap();
    project.write_file("notes.txt", "new\n");
    project.write_file("~/.loom/undo/v1/01d09d19c2139a46aebfb577780d123d", "old\n");
    assert_eq!(
        project
            .run_loom(
                &server,
                &["--continue"],
                "next\n/undo\n/undo\n/undo\n/undo\nlast\n"
            )
            .assert_status(0)
            .stderr,
        ""
    );
    let [_, resumed, undone] = &server.chats()[..] else {
        panic!()
    };
    resumed.assert_valid();
    resumed
        .text()
        .assert_contains("You are loom.")
        .assert_contains("[Context summary]")
        .assert_contains("my date")
        .assert_not_contains("undone prompt");
    assert_eq!(
        (
            resumed.roles().as_str(),
            undone.roles().as_str(),
            project.read_file("notes.txt").as_str()
        ),
        ("suauu", "su", "old\n")
    );
}
