//! Compaction: what it keeps, and how it fails.

use crate::support::*;

/// Answers each prompt at length, and a summary request with `summary`.
fn create_verbose_server(summary: Reply) -> Server {
    Server::with_handler(Protocol::Ollama, move |request| {
        if request.is_summary_request() {
            summary.clone()
        } else {
            text_reply(&generate_prose(request.count_tokens(), 800))
        }
    })
}

/// Reads `f0`, `f1`, … and then answers.
fn create_reading_server(
    protocol: Protocol,
    project: &Project,
    files: usize,
    bytes: usize,
    summary: Reply,
) -> Server {
    (0..files).for_each(|n| project.write_file(&format!("f{n}"), generate_prose(n, bytes)));
    let mut reads = 0..files;
    Server::with_handler(protocol, move |request| {
        match request.is_summary_request() {
            true => summary.clone(),
            false => reads
                .next()
                .map_or(text_reply("done"), |n| read_call(&format!("f{n}"))),
        }
    })
}

#[test]
fn the_summary_request_extends_the_cached_conversation() {
    let server = create_verbose_server(text_reply("We talked."));
    let lines = (1..=8).map(|n| format!("prompt {n}\n")).collect::<String>()
        + "/compact keep the API notes\n/context 1\nnext\n";
    Project::empty()
        .run_loom(&server, &[], &lines)
        .assert_status(0)
        .stdout
        .assert_contains("compacted: ~")
        .assert_contains("[Context summary]\nWe talked.");
    let [.., before, summary, after] = &server.chats()[..] else {
        panic!()
    };
    assert!(summary.extends(before));
    summary.last_content().assert_contains("keep the API notes");
    assert_eq!(after.roles(), "suuauauau");
    after
        .content(1)
        .assert_contains("User (past): prompt 1")
        .assert_contains("User (past): prompt 5")
        .assert_not_contains("prompt 6");
}

#[test]
fn a_failed_or_longer_summary_leaves_the_conversation_untouched() {
    for (summary, cause) in [
        (http_error(500, "on fire"), "on fire"),
        (text_reply(""), "was empty"),
        (bash_call("touch ran"), "tool call"),
        (text_reply(&generate_prose(9, 8000)), "no shorter"),
    ] {
        let project = Project::empty();
        let server = create_verbose_server(summary);
        let run = project
            .run_loom(&server, &["--mode", "full"], "a\nb\nc\n/compact\nd\n")
            .assert_status(0);
        run.stdout
            .assert_contains("compaction failed, conversation untouched: ")
            .assert_contains(cause);
        assert!(server.last_chat().extends(&server.chats()[2]) && !project.exists("ran"));
    }
}

#[test]
fn a_call_in_place_of_a_summary_is_retried_under_a_schema() {
    let server = Server::scripted([
        text_reply(&generate_prose(1, 3000)),
        read_call("x"),
        text_reply(r#"{"summary": "Retried."}"#),
    ])
    .then_answer(1);
    Project::empty()
        .run_loom(&server, &[], "a\n/compact\nb\n")
        .assert_status(0)
        .stdout
        .assert_contains("compacted: ~");
    assert!(server.chats()[2].response_schema().is_some());
    server.last_chat().content(1).assert_contains("]\nRetried.");
}

#[test]
fn ctrl_c_during_a_summary_changes_nothing() {
    let server = create_verbose_server(text_reply("We ta").with_end(StreamEnd::Hang));
    let project = Project::empty();
    let mut terminal = project.open_terminal(&server, &[]);
    terminal.run_line("a").run_line("b").enter_line("/compact");
    server.wait_for_chats(3);
    terminal
        .press_keys("\x03")
        .expect("conversation untouched: interrupted")
        .expect("❯")
        .run_line("c");
    assert_eq!(server.last_chat().roles(), "suauau");
}

#[test]
fn a_short_conversation_sends_no_summary_request() {
    let server = Server::with_answers(1);
    Project::empty()
        .run_loom(&server, &[], "/compact\nhi\n/compact\n")
        .assert_status(0)
        .stdout
        .assert_contains("nothing to compact")
        .assert_not_contains("compacted");
    assert_eq!(server.chats().len(), 1);
}

#[test]
fn prompts_survive_useless_summaries_but_attachments_do_not() {
    let project = Project::with_files(&[("a.txt", "ATTACHED")]);
    let server = create_verbose_server(text_reply("Nothing was asked."));
    let filler = (0..40)
        .map(|n| format!("{n} {}\n", generate_prose(n, 300).replace('\n', " ")))
        .collect::<String>();
    project
        .run_loom(
            &server,
            &[],
            &format!("the port is 4242 @a.txt\n{filler}/compact\nx\ny\n/compact\nand?\n"),
        )
        .assert_status(0);
    assert!(
        server
            .chats()
            .iter()
            .filter(|request| request.is_summary_request())
            .count()
            >= 3
    );
    server
        .last_chat()
        .content(1)
        .assert_contains("the port is 4242 @a.txt")
        .assert_contains("by the user left out")
        .assert_contains("Files read: a.txt")
        .assert_not_contains("ATTACHED");
}

#[test]
fn two_hundred_steps_finish_in_a_small_window() {
    const TASK: &str = "rename foo to bar, skip vendor/";
    for protocol in PROTOCOLS {
        let project = Project::empty();
        let server = create_reading_server(
            protocol,
            &project,
            200,
            1500,
            text_reply("Nothing was asked."),
        );
        project
            .run_loom(&server, &["--ctx", "4096", "-p", TASK], "")
            .assert_status(0)
            .stdout
            .assert_contains("done");
        let chats = server.chats();
        for (earlier, request) in chats.iter().zip(&chats[1..]) {
            request.assert_valid();
            request.text().assert_contains(TASK);
            assert!(
                request.count_tokens() + request.max_response_tokens() <= 4096
                    && request.max_response_tokens() >= 100
            );
            assert!(
                !earlier.is_summary_request() || request.count_tokens() <= 2100,
                "{} tokens after a compaction",
                request.count_tokens()
            );
        }
        server
            .last_chat()
            .content(1)
            .assert_contains(&format!("User (current request): {TASK}"));
    }
}

#[test]
fn small_steps_in_a_small_window_need_no_compaction() {
    let project = Project::empty();
    let server = create_reading_server(Protocol::Ollama, &project, 10, 100, text_reply("x"));
    project
        .run_loom(&server, &["--ctx", "4096", "-p", "hi"], "")
        .assert_status(0)
        .stderr
        .assert_not_contains("compacted");
}

#[test]
fn when_an_automatic_summary_fails_old_results_become_stubs() {
    let project = Project::empty();
    let server = create_reading_server(
        Protocol::Ollama,
        &project,
        12,
        4000,
        http_error(500, "on fire"),
    );
    project
        .run_prompt(&server, "ask", "read all")
        .assert_status(0)
        .stderr
        .assert_contains("the summary failed")
        .assert_contains("one-line stubs");
    server.tool_results()[0].assert_contains("removed to make room");
    assert!(
        server
            .chats()
            .iter()
            .all(|request| request.count_tokens() < 8192)
    );
}

#[test]
fn a_nearly_full_window_can_still_be_compacted() {
    let server = Server::scripted([
        text_reply(&generate_prose(1, 13_400)),
        text_reply(&generate_prose(2, 15_300)),
        text_reply("Short."),
    ])
    .then_answer(1);
    let run = Project::empty()
        .run_loom(&server, &[], "a\nb\n/compact\nc\n")
        .assert_status(0);
    run.stdout
        .assert_contains("[ctx 80")
        .assert_contains("compacted: ~");
    assert!(
        server
            .chats()
            .iter()
            .all(|request| request.count_tokens() + request.max_response_tokens() <= 8192)
    );
    assert!(server.last_chat().count_tokens() < 4200);
}

#[test]
fn an_overflow_in_any_form_compacts_and_retries_once() {
    for overflow in [
        http_error(400, "the input length exceeds the context length"),
        http_error(
            400,
            "request (8300 tokens) exceeds the available context size (8192 tokens), try increasing it",
        ),
        http_error(
            400,
            "the prompt is longer than the context length currently available to the model",
        ),
        http_error(
            400,
            "This model's maximum context length is 8192 tokens. However, you requested more",
        ),
        text_reply("Cut")
            .with_end(StreamEnd::Length)
            .with_prompt_tokens(8100),
    ] {
        let server = Server::scripted([
            text_reply(&generate_prose(1, 9000)),
            overflow,
            text_reply("Summary."),
            text_reply("Answer."),
        ]);
        let run = Project::empty()
            .run_loom(&server, &[], "a\nb\n")
            .assert_status(0);
        run.stderr.assert_contains("compacted: ~");
        assert!(run.stdout.contains("Answer."), "{}", run.stderr);
        server
            .last_chat()
            .text()
            .assert_contains("[Context summary")
            .assert_not_contains("Cut");
        assert_eq!(server.last_chat().last_content(), "b");
    }
}

#[test]
fn a_prompt_that_the_server_finds_too_large_leaves_the_history() {
    let server = Server::scripted([http_error(
        400,
        "the input length exceeds the context length",
    )]);
    Project::empty()
        .run_loom(&server, &[], "huge\nsmall\n")
        .assert_status(1)
        .stderr
        .assert_contains("window of 8192");
    assert_eq!(server.last_chat().roles(), "su");
}

#[test]
fn a_manual_compaction_is_its_own_undo_entry() {
    let project = Project::empty();
    let server = Server::scripted([
        write_call("new", "x"),
        text_reply(&generate_prose(1, 3000)),
        text_reply("Summary."),
    ])
    .then_answer(1);
    project
        .run_loom(&server, &["--mode", "full"], "a\n/compact\n/undo\nb\n")
        .assert_status(0)
        .stdout
        .assert_contains("undid: /compact");
    assert!(project.exists("new") && server.last_chat().extends(&server.chats()[1]));
}

#[test]
fn an_automatic_compaction_is_undone_with_its_turn() {
    let project = Project::empty();
    let server =
        create_reading_server(Protocol::Ollama, &project, 12, 4000, text_reply("Summary."));
    project
        .run_loom(&server, &[], "a\n/undo\nb\n")
        .assert_status(0)
        .stderr
        .assert_contains("compacted");
    assert_eq!(server.last_chat().roles(), "su");
}

#[test]
fn piped_input_is_kept_while_it_fits_and_its_removal_is_reported() {
    let project = Project::empty();
    let data = generate_prose(7, 23_500);
    let server =
        create_reading_server(Protocol::Ollama, &project, 40, 4000, text_reply("Summary."));
    project
        .run_loom(&server, &["-p", "review this"], &data)
        .assert_status(0)
        .stderr
        .assert_contains("the piped input no longer fits");
    let chats = server.chats();
    let summary = chats.iter().position(Request::is_summary_request).unwrap();
    assert!(
        summary > 3 && chats[summary - 1].text().contains(data.trim_end()),
        "{summary}"
    );
    chats[summary + 1]
        .text()
        .assert_contains("piped in with it is no longer in the context");
}

#[test]
fn a_template_that_requires_alternating_roles_works_after_a_compaction() {
    let server = Server::with_handler(Protocol::OpenAi, |request| {
        match request.roles().contains("uu") {
            true => http_error(
                500,
                "Conversation roles must alternate user/assistant/user/assistant/...",
            ),
            false => text_reply(&generate_prose(
                1,
                if request.is_summary_request() {
                    20
                } else {
                    1500
                },
            )),
        }
    });
    Project::empty()
        .run_loom(&server, &[], "a\nb\nc\nd\ne\nf\ng\n/compact\nh\n")
        .assert_status(0);
    server
        .last_chat()
        .text()
        .assert_contains("[Context summary")
        .assert_contains("\n…\n");
}
