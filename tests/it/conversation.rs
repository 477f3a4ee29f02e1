//! The chat and tool loop, on both wire formats.

use crate::support::*;

const FACT: &str = "the launch code is PELICAN";

fn create_session_handler() -> impl FnMut(&Request) -> Reply {
    let replies = [
        text_reply("Noted."),
        read_call("clamp.rs"),
        text_reply(&generate_prose(1, 2000)),
        edit_call("clamp.rs", "lo", "low"),
        text_reply("Renamed."),
    ];
    let mut replies = replies.into_iter();
    move |request| match request.last_prompt() {
        "talk on" => text_reply("Once upon").with_end(StreamEnd::Hang),
        _ if request.is_summary_request() => text_reply("A file was edited."),
        _ => replies.next().unwrap_or(text_reply("ok")),
    }
}

#[test]
fn a_complete_session_works_in_a_terminal() {
    for protocol in PROTOCOLS {
        let project = Project::with_files(&[("clamp.rs", "fn clamp(lo: i32) {}\n")]);
        let server = Server::with_handler(protocol, create_session_handler());
        let mut terminal = project.open_terminal(&server, &[]);
        terminal
            .wait_for_screen("loom v0.1.0 - chatting with m")
            .wait_for_screen("(/help for commands, ctrl-d to quit)");
        terminal
            .run_line(FACT)
            .run_line("read the file")
            .wait_for_screen("⚙ read_file(clamp.rs) → 1 line")
            .wait_for_screen("/8192]");
        terminal
            .enter_line("rename it")
            .wait_for_screen("+ fn clamp(low: i32) {}")
            .answer_question("y")
            .expect("❯")
            .wait_for_screen("changed: clamp.rs");
        assert_eq!(project.read_file("clamp.rs"), "fn clamp(low: i32) {}\n");
        terminal
            .run_line("/context")
            .wait_for_screen("tool ⇐ read_file")
            .run_line("/help")
            .wait_for_screen("/compact [focus]");
        terminal
            .run_line("/contxt")
            .wait_for_screen("unknown command \"/contxt\" — try /help\ndid you mean /context?");
        terminal
            .run_line("/compact")
            .wait_for_screen("compacted: ~")
            .run_line("what was it?");
        server
            .last_chat()
            .content(1)
            .assert_contains("[Context summary")
            .assert_contains(FACT);
        terminal
            .run_line("/clear")
            .wait_for_screen("session cleared")
            .enter_line("talk on")
            .wait_for_screen("Once upon")
            .press_keys("\x03")
            .expect("❯");
        wait_until(
            || server.state().close_times.len() == 1,
            || "the closed connection".into(),
        );
        terminal.run_line("and?").press_keys("\x04");
        assert_eq!(terminal.wait_for_exit(), 0);
        server
            .last_chat()
            .text()
            .assert_not_contains(FACT)
            .assert_contains("Once upon");
        assert_eq!(server.last_chat().roles(), "suau");
    }
}

#[test]
fn a_complete_session_works_through_a_pipe() {
    let project = Project::with_files(&[("clamp.rs", "fn clamp(lo: i32) {}\n")]);
    let server = Server::with_handler(Protocol::Ollama, create_session_handler());
    let lines = format!(
        "{FACT}\nread the file\nrename it\n/compact\nwhat was it?\n/clear\n/context\nand?\n"
    );
    let run = project
        .run_loom(&server, &["--mode", "full"], &lines)
        .assert_status(0);
    run.stdout
        .assert_contains("loom: Noted.")
        .assert_contains("compacted: ~")
        .assert_contains(" 1 messages · ~")
        .assert_not_contains("\x1b");
    let chats = server.chats();
    chats[chats.len() - 2].text().assert_contains(FACT);
    assert_eq!(server.last_chat().roles(), "su");
}

#[test]
fn several_calls_get_their_results_in_order() {
    for protocol in PROTOCOLS {
        let project = Project::with_files(&[("a", "first"), ("b", "second")]);
        let both = Reply {
            text: "Looking.".into(),
            ..read_call("a")
        }
        .with_call("read_file", json!({"path": "b"}))
        .with_thinking("hm");
        let server = Server::with_protocol(protocol, [both, text_reply("Both.")]);
        let run = project.run_prompt(&server, "ask", "go").assert_status(0);
        assert_eq!(
            (run.stdout.as_str(), server.tool_results()),
            ("Both.\n", vec!["first".to_owned(), "second".into()])
        );
        run.stderr
            .assert_contains("Looking.")
            .assert_contains("thinking: hm");
        let last = server.last_chat();
        last.assert_valid();
        let (thinking, arguments) = match protocol {
            Protocol::Ollama => ("thinking", json!({"path": "a"})),
            Protocol::OpenAi => ("reasoning", json!(r#"{"path":"a"}"#)),
        };
        assert_eq!(last.messages()[2][thinking], "hm");
        assert_eq!(
            last.messages()[2]["tool_calls"][0]["function"]["arguments"],
            arguments
        );
    }
}

#[test]
fn every_request_forbids_truncation_and_gives_the_response_the_remaining_tokens() {
    let server =
        Server::scripted([read_call("a"), text_reply(&generate_prose(1, 2000))]).then_answer(2);
    Project::with_files(&[("a", &generate_prose(2, 2000))])
        .run_loom(&server, &[], "one\ntwo\n/compact\n")
        .assert_status(0);
    assert_eq!(server.chats().len(), 4);
    for request in server.chats() {
        let fixed = ["/options/num_ctx", "/truncate", "/shift", "/keep_alive"]
            .map(|key| request.body.pointer(key).unwrap());
        assert_eq!(
            fixed,
            [&json!(8192), &json!(false), &json!(false), &json!(1800)]
        );
        let total = request.count_tokens() + request.max_response_tokens();
        assert!(
            total <= 8192 && (total > 7500 || request.is_summary_request()),
            "{total}"
        );
        assert_eq!(
            request.body["options"].as_object().unwrap().len(),
            2,
            "no sampling option by default"
        );
    }
}

#[test]
fn the_first_request_is_small() {
    let project = Project::empty();
    (0..50).for_each(|n| project.write_file(&format!("module_number_{n}.rs"), ""));
    // These sizes are about 650 and 1,000 tokens.
    for (profile, tool_count, max_bytes) in [("small", 6, 2600), ("standard", 8, 4300)] {
        project.write_config(&format!("profile = '{profile}'"));
        let server = Server::with_answers(1);
        project.run_prompt(&server, "auto", "hi").assert_status(0);
        let first = server.last_chat().body;
        assert_eq!(first["tools"].as_array().unwrap().len(), tool_count);
        assert!(first.to_string().len() <= max_bytes, "{first}");
    }
}

#[test]
fn a_failed_turn_names_the_cause_and_the_conversation_continues() {
    let failures = [
        (
            text_reply("Half").with_end(StreamEnd::Line(
                r#"{"error":"the disk caught fire"}"#.into(),
            )),
            "the disk caught fire",
        ),
        (
            Reply {
                end: StreamEnd::Drop,
                ..bash_call("touch ran")
            },
            "ended before the reply was done",
        ),
        (
            text_reply("Half").with_end(StreamEnd::Length),
            "cut off at the length limit",
        ),
        (
            text_reply("").with_end(StreamEnd::Line("<html>".into())),
            "not JSON: <html>",
        ),
        (http_error(500, "no idea"), "no idea"),
    ];
    for (protocol, (failure, cause)) in PROTOCOLS
        .into_iter()
        .flat_map(|protocol| failures.clone().map(|failure| (protocol, failure)))
    {
        let project = Project::empty();
        let run = project
            .run_prompt(
                &Server::with_protocol(protocol, [failure.clone()]),
                "full",
                "go",
            )
            .assert_status(1);
        run.stderr.assert_contains(cause).assert_contains("hint: ");
        assert!(run.stdout.is_empty() && !project.exists("ran"));

        let server = Server::with_protocol(
            protocol,
            [text_reply("First."), failure, text_reply("Third.")],
        );
        project
            .run_loom(&server, &[], "one\ntwo\nthree\n")
            .assert_status(1)
            .stdout
            .assert_contains("Third.");
        server.last_chat().text().assert_contains("First.");
        server.last_chat().assert_valid();
    }
}

#[test]
fn usage_adds_up_the_servers_counts() {
    let server = Server::scripted([
        text_reply("12345678").with_prompt_tokens(500),
        text_reply("1234").with_prompt_tokens(520),
    ]);
    let run = Project::empty()
        .run_loom(&server, &[], "a\nb\n/usage\n/tools\n")
        .assert_status(0);
    run.stdout
        .assert_contains("2 requests · 1020 tokens in · 3 tokens out")
        .assert_contains("tokens a second")
        .assert_contains("edit_file");
}

#[test]
fn at_the_step_limit_a_terminal_asks_and_a_script_stops() {
    let endless = || {
        let mut n = 0;
        Server::with_handler(Protocol::Ollama, move |_| {
            n += 1;
            read_call(&format!("/dev/null/{n}"))
        })
    };
    let project = Project::empty();
    let server = endless();
    server.describe_model(100_000, &["tools"]);
    project
        .run_prompt(&server, "full", "go")
        .assert_status(1)
        .stderr
        .assert_contains("limit of 250 steps");
    assert_eq!(server.chats().len(), 250);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("go")
        .expect("250 steps. Continue?")
        .answer_question("y")
        .expect("/dev/null/501");
}
