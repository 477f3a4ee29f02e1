//! `task`.

use crate::support::*;

#[test]
fn a_subagent_reads_in_its_own_context_changes_nothing_and_returns_its_answer() {
    let project = Project::with_files(&[("big.txt", "LARGE CONTENT")]);
    let server = Server::scripted([
        task_call("what is in there?"),
        read_call("big.txt"),
        write_call("new", "x"),
        bash_call("touch new"),
        background_call("cat big.txt"),
        task_call("deeper"),
        text_reply("It is large."),
        text_reply("Done."),
    ]);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .run_line("PARENT PROMPT")
        .wait_for_screen("  ⚙ task(what is in there?)\n    │ ⚙ read_file(big.txt) → 1 line\n");
    terminal
        .run_line("/usage")
        .wait_for_screen("8 requests")
        .screen()
        .assert_contains("→ answered after 5 calls")
        .assert_not_contains("It is large");
    let chats = server.chats();
    chats[6]
        .text()
        .assert_contains("LARGE CONTENT")
        .assert_not_contains("PARENT PROMPT");
    assert_eq!(
        chats[6].text().matches("a sub-agent can only read").count(),
        4
    );
    assert_eq!(
        (chats[1].content(0), &chats[1].body["tools"]),
        (chats[0].content(0), &chats[0].body["tools"])
    );
    assert!(chats[7].extends(&chats[0]));
    assert_eq!(server.tool_results(), ["It is large."]);
    assert!(!project.exists("new"));
    assert_eq!(project.list_sessions().len(), 1);
}

#[test]
fn a_subagent_shares_approvals_and_cancellation_and_gets_no_steering() {
    let project = Project::with_files(&[(".env", "KEY=1")]);
    let server = Server::scripted([
        task_call("look"),
        read_call(".env"),
        text_reply("seen"),
        read_call(".env"),
        task_call("again"),
        text_reply("Part").with_end(StreamEnd::Hang),
    ]);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .expect("Read .env?")
        .answer_question("be brief please")
        .expect("still open")
        .answer_question("a");
    server.wait_for_chats(6);
    terminal
        .press_keys("\x1b")
        .expect("interrupted")
        .expect("❯");
    let chats = server.chats();
    chats[2]
        .text()
        .assert_contains("KEY=1")
        .assert_not_contains("be brief");
    assert_eq!(chats[3].last_content(), "be brief please");
    assert_eq!(chats[4].last_content(), "KEY=1");
}

#[test]
fn a_script_sees_a_subagents_calls_failures_and_declined_calls() {
    let project = Project::with_files(&[(".env", "KEY=1")]);
    let server = Server::scripted([
        task_call("look"),
        read_call(".env"),
        http_error(500, "no disk"),
    ])
    .then_answer(1);
    let output = project
        .run_loom(&server, &["--json", "-p", "go"], "")
        .assert_status(1);
    output
        .stdout
        .assert_contains(r#"{"type":"task","id":"call00001","event":{"type":"call""#)
        .assert_contains(r#""declined":["read_file(.env)"]"#);
    server.tool_results()[0]
        .assert_contains("the sub-agent failed")
        .assert_contains("no disk");
}

#[test]
fn the_small_profile_has_no_task() {
    Project::empty()
        .with_small_profile()
        .run_call(task_call("look"))
        .assert_contains("no tool named task");
}
