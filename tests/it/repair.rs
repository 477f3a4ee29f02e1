//! Repairs and safeguards that apply in both profiles.

use crate::support::*;

fn create_project() -> Project {
    Project::with_files(&[("a.txt", "alpha\nbeta\n")])
}

#[test]
fn a_call_in_any_text_format_runs_once_and_is_stored_as_a_native_one() {
    const JSON: &str = r#"{"name":"read_file","arguments":{"path":"a.txt"}}"#;
    for format in [
        "JSON",
        "```json\nJSON\n```",
        "<tool_call>JSON</tool_call>",
        "<tool_call>[JSON]",
        "JSON</tool_call>",
        "Let me look.\n<tool_call>\n<function=read_file>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
        r#"[TOOL_CALLS]read_file[ARGS]{"path":"a.txt"}"#,
        "[TOOL_CALLS] [JSON]",
        r#"<|python_tag|>{"name":"read_file","parameters":{"path":"a.txt"}}"#,
        r#"<|tool_call>call:read_file{path:<|"|>a.txt<|"|>}<tool_call|>"#,
        "<start_function_call>call:read_file{path:<escape>a.txt<escape>}<end_function_call>",
        r#"<|channel|>commentary to=functions.read_file <|constrain|>json<|message|>{"path":"a.txt"}<|call|>"#,
        "<tool_call>read_file<arg_key>path</arg_key><arg_value>a.txt</arg_value></tool_call>",
        r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{"path":"a.txt"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read_file\n```json\n{\"path\":\"a.txt\"}\n```<｜tool▁call▁end｜>",
        r#"[read_file(path="a.txt")]"#,
        r#"<|tool_call_start|>[read_file(path='a.txt')]<|tool_call_end|>"#,
        r#"<function_calls>read_file(path="a.txt")</function_calls>"#,
        "[TOOL_REQUEST]JSON[END_TOOL_REQUEST]",
        "<tool_call>{'name': 'Read', arguments: {file_path: 'a.txt',}</tool_call>",
        r#"{"name":"read_file","arguments":"{\"path\":\"a.txt\"}"}"#,
        "<tool_call>JSON</tool_call>\n<tool_response>made up</tool_response>",
    ] {
        let server = Server::scripted([text_reply(&format.replace("JSON", JSON))]).then_answer(1);
        let run = create_project()
            .run_loom(&server, &[], "go\n")
            .assert_status(0);
        assert_eq!(server.tool_results(), ["alpha\nbeta\n"], "{format}");
        assert_eq!(
            server.last_chat().messages()[2]["tool_calls"][0]["function"].to_string(),
            JSON
        );
        assert!(
            !run.stdout.contains(['{', '<', '`']) && server.chats().len() == 2,
            "{}",
            run.stdout
        );
    }
}

#[test]
fn examples_calls_in_thinking_and_truncated_calls_never_run() {
    const TOUCH: &str = r#"{"name":"bash","arguments":{"command":"touch x"}}"#;
    for text in [
        "A call looks like this:\n```json\nTOUCH\n```\nShall we try it?",
        "A call looks like this:\n<tool_call>TOUCH</tool_call>\nShall we try it?",
        "Write `<tool_call>TOUCH</tool_call>`",
        r#"{"name":"my-package","version":"1.0.0"}"#,
        "The <think> tag and `</think>` hold thoughts.",
        "The log has this:\n\n> <tool_call>TOUCH</tool_call>",
        "For example:\n\n    <tool_call>TOUCH</tool_call>",
        "For example:\n~~~\n<tool_call>TOUCH</tool_call>",
        "<tool_call>TOUCH</tool_call> is what a call looks like.",
        "Here is the file:\n```json\n{\"name\": \"terminal\", \"version\": \"1.0.0\"}\n```",
        "Call it so:\n```\nlist()\n```",
        "Qwen wraps calls in <tool_call> tags. With x = 1 the result is [1, 2]",
        "First this.\n\nThe model ends with \"</think>\", so split on </think> there.",
        "Stop at \"<|im_end|>\", or at ``<|end|>``.",
    ] {
        let project = create_project();
        let text = text.replace("TOUCH", TOUCH);
        assert_eq!(
            project
                .run_prompt(&Server::scripted([text_reply(&text)]), "full", "go")
                .assert_status(0)
                .stdout
                .trim_end(),
            text
        );
        assert!(!project.exists("x"));
    }
    let tagged = format!("<tool_call>{TOUCH}</tool_call>");
    for (reply, status) in [
        (text_reply("No.").with_thinking(&tagged), 0),
        (text_reply(&format!("<think>{tagged}</think>No.")), 0),
        (text_reply(&format!("{tagged}\nNot needed.</think>No.")), 0),
        (text_reply(&tagged).with_end(StreamEnd::Length), 1),
        (bash_call("touch x").with_end(StreamEnd::Length), 1),
    ] {
        let project = create_project();
        let run = project
            .run_prompt(&Server::scripted([reply]), "full", "go")
            .assert_status(status);
        assert_eq!(run.stdout, if status == 0 { "No.\n" } else { "" });
        assert!(!project.exists("x"));
    }
}

#[test]
fn a_truncated_response_is_reported_to_the_model_and_the_user() {
    let server = Server::scripted([text_reply(
        r#"<tool_call>{"name":"write_file","arguments":{"path":"a.txt","content":"al"#,
    )
    .with_end(StreamEnd::Length)])
    .then_answer(1);
    create_project()
        .run_loom(&server, &["--mode", "full"], "go\nagain\n")
        .assert_status(1)
        .stderr
        .assert_contains("cut off")
        .assert_contains("did not run");
    server
        .last_chat()
        .content(2)
        .assert_contains("cut off")
        .assert_not_contains("tool_call");
}

#[test]
fn an_untagged_write_after_prose_asks_even_in_auto() {
    let text = r#"{"name":"write_file","arguments":{"path":"x","content":"1"}}"#;
    create_project()
        .run_calls_in_mode("auto", [text_reply(&format!("You could do this:\n{text}"))])[0]
        .assert_contains("declined");
    create_project().run_calls_in_mode("auto", [text_reply(text)])[0].assert_contains("Created x");
    create_project().run_calls_in_mode(
        "ask",
        [text_reply(
            "Checking.<function=bash><parameter=command>touch x</parameter></function>",
        )],
    )[0]
    .assert_contains("declined");
}

#[test]
fn other_agents_names_and_types_are_understood() {
    let project = create_project();
    let results = project.run_calls([
        tool_call(
            "read_file",
            json!({"file_path": "a.txt", "offset": "2", "limit": "1"}),
        ),
        tool_call("Bash", json!(r#"{"cmd": "echo hi"}"#)),
        tool_call(
            "str_replace",
            json!({"path": "a.txt", "old_str": "beta", "new_str": 7}),
        ),
        tool_call("open_url", json!({})),
    ]);
    results[0].assert_contains("beta\n[Lines 2-2");
    results[1].assert_contains("hi\n");
    results[3].assert_contains("bash, read_file, list_files, search, write_file, edit_file");
    assert_eq!(project.read_file("a.txt"), "alpha\n7\n");
}

#[test]
fn only_an_invented_path_is_mapped_into_the_project() {
    let project = Project::with_files(&[
        ("src/a.rs", "A"),
        ("src/b.rs", "A"),
        ("x/twice", ""),
        ("y/twice", ""),
    ]);
    let replies = [
        "/home/nobody/app/src/a.rs",
        "/path/to/b.rs",
        "/path/to/twice",
        "/etc/app/a.rs",
        "/typed/by/a.rs",
    ]
    .map(read_call);
    let writes = [
        write_call("/home/nobody/app/src/new.rs", "N"),
        write_call("/home/nobody/app/src/a.rs", "gone"),
    ];
    let server = Server::scripted(replies.into_iter().chain(writes)).then_answer(1);
    project
        .run_prompt(&server, "full", "see /typed/by/a.rs")
        .assert_status(0)
        .stderr
        .assert_contains("read_file(src/a.rs) (repaired)");
    assert_eq!(
        server.tool_results()[..5]
            .iter()
            .map(|result| result.starts_with('A'))
            .collect::<Vec<_>>(),
        [true, true, false, false, false]
    );
    assert_eq!(
        [
            project.read_file("src/new.rs"),
            project.read_file("src/a.rs")
        ],
        ["N", "A"]
    );
}

#[test]
fn an_invalid_response_is_retried_under_a_schema_and_not_recorded() {
    let parser_error = r#"{"error":"error parsing tool call"}"#;
    let invalid_replies = [
        text_reply(""),
        text_reply("").with_thinking("BAD"),
        http_error(500, "error parsing tool call"),
        text_reply("").with_end(StreamEnd::Line(parser_error.into())),
        text_reply("<tool_call>{BAD</tool_call>"),
    ];
    for protocol in PROTOCOLS {
        for invalid_reply in &invalid_replies {
            for project in [create_project(), create_project().with_small_profile()] {
                let server = Server::with_protocol(
                    protocol,
                    [
                        invalid_reply.clone(),
                        json_reply(json!({"name": "read_file", "arguments": {"path": "a.txt"}})),
                        text_reply(""),
                        json_reply(json!({"answer": "Two."})),
                    ],
                );
                let run = project.run_prompt(&server, "ask", "go").assert_status(0);
                assert_eq!(run.stdout, "Two.\n");
                let chats = server.chats();
                chats[1]
                    .response_schema()
                    .unwrap()
                    .to_string()
                    .assert_contains("answer")
                    .assert_contains("edit_file");
                assert!(chats[1].extends(&chats[0]));
                assert!(chats[2].response_schema().is_none());
                assert_eq!(chats[2].roles(), "suat");
                chats[2].body.to_string().assert_not_contains("BAD");
            }
        }
    }
}

#[test]
fn retries_are_bounded() {
    for (reply, cause) in [
        (text_reply("").with_thinking("hm"), "no answer"),
        (
            http_error(500, "XML syntax error on line 3"),
            "XML syntax error",
        ),
    ] {
        let server = Server::with_handler(Protocol::Ollama, move |_| reply.clone());
        create_project()
            .run_prompt(&server, "ask", "go")
            .assert_status(1)
            .stderr
            .assert_contains(cause);
        assert_eq!(server.chats().len(), 3);
    }
}

#[test]
fn a_missing_argument_is_an_error_result() {
    let project = create_project();
    project
        .run_call(tool_call("write_file", json!({"path": "a.txt"})))
        .assert_contains("`content` is missing");
    assert_eq!(project.read_file("a.txt"), "alpha\nbeta\n");
}

#[test]
fn a_model_without_tools_gets_them_in_its_prompt() {
    let text_call = || {
        text_reply(r#"<tool_call>{"name":"read_file","arguments":{"path":"a.txt"}}</tool_call>"#)
    };
    let declared = Server::scripted([text_call()]).then_answer(1);
    let refusing =
        Server::scripted([http_error(400, "m does not support tools"), text_call()]).then_answer(1);
    declared.describe_model(8192, &["completion"]);
    for server in [declared, refusing] {
        create_project()
            .run_loom(&server, &["--model", "m", "-p", "go"], "")
            .assert_status(0)
            .stderr
            .assert_contains("does not support tools");
        let last = server.last_chat();
        last.content(0).assert_contains("edit_file");
        last.last_content()
            .assert_contains("<tool_response>\nalpha");
        assert!(last.body.get("tools").is_none() && last.roles() == "suau");
    }
}

#[test]
fn a_loop_gets_warnings_then_an_answer_only_request_then_an_error() {
    for period in [1, 2] {
        let mut calls = [read_call("a.txt"), bash_call("echo same")]
            .into_iter()
            .take(period)
            .cycle();
        let server = Server::with_handler(Protocol::Ollama, move |_| calls.next().unwrap());
        create_project()
            .run_prompt(&server, "full", "go")
            .assert_status(1)
            .stderr
            .assert_contains("repeating the same calls");
        server.tool_results()[period].assert_contains("already made this call");
        assert!(
            server.chats().len() <= 10
                && !server
                    .last_chat()
                    .response_schema()
                    .unwrap()
                    .to_string()
                    .contains("arguments")
        );
    }
}

#[test]
fn other_spacing_does_not_hide_a_loop() {
    let mut calls = (1..).map(|width| bash_call(&format!("echo 'a{}b'", " ".repeat(width))));
    let server = Server::with_handler(Protocol::Ollama, move |_| calls.next().unwrap());
    create_project()
        .run_prompt(&server, "full", "go")
        .assert_status(1)
        .stderr
        .assert_contains("repeating the same calls");
    assert!(server.chats().len() <= 10);
}

#[test]
fn polling_is_not_a_loop() {
    let server = Server::scripted(vec![bash_call("sleep 0; echo pending"); 6]).then_answer(1);
    create_project()
        .run_prompt(&server, "full", "go")
        .assert_status(0);
    assert!(
        server
            .chats()
            .iter()
            .all(|request| request.response_schema().is_none())
    );
}

#[test]
fn an_example_call_does_not_delay_the_text_after_it() {
    let text = "Like this:\n```json\n{\"name\":\"bash\",\"arguments\":{}}\n```\nThat is all.\nsearch(x) is other code";
    let project = create_project();
    let server = Server::scripted([text_reply(text).with_end(StreamEnd::Hang)]);
    project
        .open_terminal(&server, &[])
        .enter_line("go")
        .wait_for_screen("other code");
}

#[test]
fn a_test_run_after_each_edit_is_not_a_loop() {
    let results = create_project().run_calls((0..8).flat_map(|n| {
        [
            edit_call("a.txt", "beta", &format!("{n} beta")),
            bash_call("echo FAILED"),
        ]
    }));
    assert_eq!(results.len(), 16);
    results.concat().assert_not_contains("already made");
}

#[test]
fn endlessly_repeating_text_or_thinking_is_stopped() {
    let endless = "I will now check the file once more. ".repeat(300);
    for reply in [text_reply(&endless), text_reply("").with_thinking(&endless)] {
        create_project()
            .run_prompt(
                &Server::scripted([reply.with_end(StreamEnd::Hang)]),
                "ask",
                "go",
            )
            .assert_status(1)
            .stderr
            .assert_contains("repeats itself");
    }
}

#[test]
fn stray_tags_stay_out_of_answers() {
    for text in [
        "<think>hm</think>\n\nFour.",
        "hm</think>Four.",
        "<tool_response>Four.</tool_response>",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Four.<|return|>",
    ] {
        assert_eq!(
            create_project()
                .run_prompt(&Server::scripted([text_reply(text)]), "ask", "go")
                .assert_status(0)
                .stdout,
            "Four.\n"
        );
    }
}

#[test]
fn a_new_file_goes_where_the_user_named_it() {
    let project = Project::with_files(&[("app/a", "")]);
    let server = Server::scripted([write_call("/home/nobody/app/b.py", "x")]).then_answer(1);
    project
        .run_prompt(&server, "full", "Create b.py.")
        .assert_status(0);
    assert_eq!(project.read_file("b.py"), "x");
}

#[test]
fn a_call_that_an_invented_result_follows_directly_runs() {
    let call = r#"{"name": "read_file", "arguments": {"path": "a"}}"#;
    let project = Project::with_files(&[("a", "A")]);
    assert_eq!(
        project.run_call(text_reply(&format!("{call}The file has been read."))),
        "A"
    );
    let server = Server::scripted([text_reply(&format!("{call}\nThat is how a call looks."))]);
    project
        .run_prompt(&server, "full", "go")
        .assert_status(0)
        .stdout
        .assert_contains("how a call looks");
}
