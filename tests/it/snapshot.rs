//! Pins the request bytes and the JSON events of one long conversation.
//!
//! A change to a snapshot changes what a model reads, so it needs an eval run.
//! `INSTA_UPDATE=always cargo test snapshot` rewrites the snapshots.

use crate::support::*;
use std::fmt::Write;

/// One `loom -p` run that continues the session.
struct ScriptedTurn {
    prompt: &'static str,
    stdin: &'static str,
    mode: &'static str,
    check: &'static str,
    replies: Vec<Reply>,
    status: i32,
}

fn create_turn(prompt: &'static str, replies: Vec<Reply>) -> ScriptedTurn {
    ScriptedTurn {
        prompt,
        stdin: "",
        mode: "full",
        check: "",
        replies,
        status: 0,
    }
}

fn build_small_script() -> Vec<ScriptedTurn> {
    let text_call = r#"<tool_call>{"name":"Read","arguments":{"file_path":"src/lib.py","limit":"1"}}</tool_call>"#;
    let overflow = "request (8300 tokens) exceeds the available context size (8192 tokens)";
    vec![
        create_turn(
            "Summarize notes.txt and @src/lib.py#1-2",
            vec![
                tool_call("list_files", json!({})).with_thinking("Look first."),
                tool_call("search", json!({"pattern": "def", "glob": "*.py"}))
                    .with_call("read_file", json!({"path": "nots.txt"})),
                text_reply(text_call),
                tool_call("open_url", json!({})),
                text_reply("<think>Enough.</think>Two notes."),
            ],
        ),
        ScriptedTurn {
            check: "test ! -e data/new.json || test -e checked",
            ..create_turn(
                "Change beta to gamma in notes.txt",
                vec![
                    edit_call("notes.txt", "bet a", "gamma"),
                    edit_call("notes.txt", "beta", "gamma"),
                    write_call("data/new.json", "{,}"),
                    text_reply("Changed."),
                    bash_call("touch checked; echo created"),
                    text_reply("Fixed."),
                ],
            )
        },
        create_turn(
            "Append delta to the end, file notes.txt, as a line",
            vec![
                text_reply(""),
                text_reply("<tool_call>{broken</tool_call>"),
                json_reply(json!({"task": "add a line", "file": "notes.txt", "line": "delta"})),
                text_reply(""),
                json_reply(json!({"answer": "Appended."})),
            ],
        ),
        create_turn(
            "Where is total defined?",
            vec![
                tool_call("search", json!({})),
                json_reply(json!({"task": "find something", "keyword": "total"})),
                read_call("/home/nobody/app/src/lib.py"),
                http_error(500, "error parsing tool call"),
                json_reply(json!({"task": "give the answer", "answer": "In src/lib.py."})),
            ],
        ),
        ScriptedTurn {
            mode: "ask",
            stdin: "piped\r\ndata\n",
            status: 1,
            ..create_turn(
                "Store this",
                vec![
                    write_call("stored.txt", "data"),
                    text_reply("It was declined."),
                ],
            )
        },
        create_turn(
            "Read the log",
            vec![
                read_call("big.log"),
                bash_call("seq 100; exit 3"),
                text_reply("It is long."),
            ],
        ),
        create_turn(
            "Continue",
            vec![http_error(400, overflow), text_reply("Continued.")],
        ),
        create_turn(
            "Once more",
            vec![
                http_error(400, overflow),
                read_call("x"),
                text_reply(r#"{"summary": "Edited."}"#),
                text_reply("Done."),
            ],
        ),
        ScriptedTurn {
            status: 1,
            ..create_turn(
                "Write a lot",
                vec![text_reply("A lot").with_end(StreamEnd::Length)],
            )
        },
        ScriptedTurn {
            status: 1,
            ..create_turn("Say nothing", vec![text_reply(""); 3])
        },
        ScriptedTurn {
            status: 1,
            ..create_turn(
                "Fail",
                vec![http_error(503, "busy"), http_error(500, "no disk")],
            )
        },
        create_turn("Finish", vec![text_reply("Finished.")]),
    ]
}

/// Covers the retries, warnings and errors that differ from those of the `small` profile.
fn build_standard_script() -> Vec<ScriptedTurn> {
    let mut loop_replies = vec![read_call("notes.txt"); 5];
    loop_replies.push(json_reply(json!({"answer": "Two lines."})));
    vec![
        create_turn(
            "Where is total defined?",
            vec![
                text_reply(""),
                json_reply(json!({"name": "search", "arguments": {"pattern": "the total"}})),
                tool_call("search", json!({})),
                text_reply("<tool_call>{broken</tool_call>"),
                json_reply(json!({"answer": "In src/lib.py."})),
            ],
        ),
        create_turn("Count the notes", loop_replies),
    ]
}

/// Returns `body` without the prefix that it shares with `previous_body`.
fn elide_common_prefix(body: &str, previous_body: &str) -> String {
    let pairs = body.bytes().zip(previous_body.bytes());
    let length = pairs.take_while(|(left, right)| left == right).count();
    let length = body.floor_char_boundary(length);
    format!("[{length} bytes unchanged]{}", &body[length..])
}

fn record_conversation(
    protocol: Protocol,
    parameter_count: u64,
    script: Vec<ScriptedTurn>,
) -> String {
    let project = Project::with_numbered_path();
    for (name, content) in [
        ("AGENTS.md", "Be brief.\n"),
        ("notes.txt", "alpha\nbeta\n"),
        ("src/lib.py", "def total(items):\n    return sum(items)\n"),
        ("big.log", &generate_prose(1, 20_000)),
    ] {
        project.write_file(name, content);
    }
    project.write_config("[options]\ntemperature = 0");
    let mut transcript = String::new();
    let mut previous_body = String::new();
    let mut first_tools = None;
    for (index, turn) in script.into_iter().enumerate() {
        let server =
            Server::with_protocol(protocol, turn.replies).with_parameter_count(parameter_count);
        let mut arguments = vec![
            "--json",
            "--mode",
            turn.mode,
            "--check",
            turn.check,
            "-p",
            turn.prompt,
        ];
        if index > 0 {
            arguments.push("--continue");
        }
        let run = project
            .run_loom(&server, &arguments, turn.stdin)
            .assert_status(turn.status);
        writeln!(transcript, "\n=== {}", turn.prompt).unwrap();
        for request in server.chats() {
            let tools = first_tools.get_or_insert_with(|| {
                writeln!(transcript, "TOOLS = {}", request.body["tools"]).unwrap();
                request.body["tools"].to_string()
            });
            let body = request
                .raw_body
                .replace(tools.as_str(), "TOOLS")
                .replace(project.root.to_str().unwrap(), "PROJECT")
                .replace(std::env::consts::ARCH, "ARCH");
            writeln!(
                transcript,
                "> {}",
                elide_common_prefix(&body, &previous_body)
            )
            .unwrap();
            previous_body = body;
        }
        let start_event: Value = serde_json::from_str(run.stdout.lines().next().unwrap()).unwrap();
        transcript += &run
            .stdout
            .replace(start_event["session"].as_str().unwrap(), "SESSION");
    }
    transcript
}

#[test]
fn ollama_requests_and_events_are_unchanged() {
    insta::assert_snapshot!(
        "ollama_small",
        record_conversation(Protocol::Ollama, 1_700_000_000, build_small_script())
    );
}

#[test]
fn openai_requests_and_events_are_unchanged() {
    insta::assert_snapshot!(
        "openai_small",
        record_conversation(Protocol::OpenAi, 1_700_000_000, build_small_script())
    );
}

#[test]
fn standard_profile_requests_and_events_are_unchanged() {
    insta::assert_snapshot!(
        "ollama_standard",
        record_conversation(Protocol::Ollama, 8_000_000_000, build_standard_script())
    );
}
