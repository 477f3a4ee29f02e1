//! What a line means.

use crate::support::*;

#[test]
fn a_line_that_is_not_a_command_is_sent_unchanged() {
    let lines = [
        "/",
        "/etc/hosts is odd",
        "/tmp is full",
        "/^a+$/",
        "// a comment",
        "/3",
        "/srv/app/main.rs:12 fails",
        "![logo](a.png)",
    ];
    let server = Server::with_answers(8);
    Project::empty()
        .run_loom(&server, &[], &format!("\n  \n{}", lines.join("\r\n")))
        .assert_status(0);
    assert_eq!(
        server
            .chats()
            .iter()
            .map(Request::last_prompt)
            .collect::<Vec<_>>(),
        lines
    );
}

#[test]
fn a_mistyped_command_sends_nothing_and_clears_nothing() {
    let server = Server::with_answers(2);
    let run = Project::empty()
        .run_loom(
            &server,
            &[],
            "\u{feff}one\n/compcat\n/CLEAR\n/cle\n/zzzzzz\n/clear the cache\ntwo\n/quit\nthree\n",
        )
        .assert_status(0);
    run.stdout
        .assert_contains("unknown command \"/compcat\" — try /help\ndid you mean /compact?")
        .assert_contains("\"/CLEAR\"")
        .assert_contains("\"/cle\"");
    run.stdout
        .assert_contains("\"/zzzzzz\" — try /help\nusage: /clear")
        .assert_not_contains("session cleared");
    assert_eq!(
        (server.chats().len(), server.last_chat().roles().as_str()),
        (2, "suau")
    );
    assert!(server.last_chat().content(1).starts_with("one\n"));
}

#[test]
fn only_a_typed_line_is_a_command() {
    let project = Project::with_files(&[("a", "/clear")]);
    let server = Server::scripted([read_call("a"), text_reply("/quit")]).then_answer(2);
    project
        .run_loom(&server, &[], "one\ntwo\n")
        .assert_status(0);
    assert_eq!(server.last_chat().roles(), "suatau");
    project
        .run_prompt(&server, "ask", "/clear")
        .assert_status(0);
    assert_eq!(server.last_chat().last_prompt(), "/clear");
}

#[test]
fn piped_lines_never_answer_run_a_command_or_raise_the_mode() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("touch x")]).then_answer(3);
    let run = project
        .run_loom(
            &server,
            &[],
            "/mode full\n!touch x\nmake x\ny\ny\n/mode read-only\n",
        )
        .assert_status(1);
    run.stderr
        .assert_contains("cannot raise the mode")
        .assert_contains("cannot run !commands")
        .assert_contains("--mode");
    run.stdout.assert_contains("mode: read-only");
    server.tool_results()[0].assert_contains("declined");
    assert!(!project.exists("x"));
}

#[test]
fn piped_lines_with_a_bom_are_decoded_and_invalid_ones_are_refused() {
    let text = "\u{feff}café\r\n\r\nsecond\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::empty();
    for input in [text.as_bytes(), &utf16] {
        let server = Server::with_answers(2);
        run_command(&mut project.build_loom_command(&server, &[]), input).assert_status(0);
        let prompts: Vec<_> = server
            .chats()
            .iter()
            .map(|chat| chat.last_prompt().to_owned())
            .collect();
        assert_eq!(prompts, ["café", "second"]);
    }
    let server = Server::scripted([]);
    let run = run_command(&mut project.build_loom_command(&server, &[]), b"caf\xe9\n");
    run.assert_status(1).stderr.assert_contains("not UTF-8");
}
