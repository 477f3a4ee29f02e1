//! The window, the count, and the server's cache.

use crate::support::*;

#[test]
fn the_window_comes_from_the_flag_the_modelfile_or_the_trained_length() {
    for (arguments, trained, parameters, loaded, window) in [
        (&["--ctx", "8192"][..], 131_072, "num_ctx 16384", 0, 8192),
        (&[], 131_072, "stop \"x\"\nnum_ctx     16384", 0, 16_384),
        (&[], 131_072, "", 4096, 32_768),
        (&[], 131_072, "", 65_536, 65_536),
        (&[], 4096, "", 0, 4096),
        (&["--ctx", "9000"], 4096, "", 0, 4096),
    ] {
        let server = Server::with_answers(1);
        let info = json!({"general.architecture": "q", "q.context_length": trained});
        server.set_route(
            "/api/show",
            json!({"model_info": info, "parameters": parameters}),
        );
        server.set_route(
            "/api/ps",
            json!({"models": [{"name": "m:latest", "context_length": loaded}]}),
        );
        let run = Project::empty()
            .run_loom(&server, arguments, "/context\nhi\n")
            .assert_status(0);
        run.stdout
            .assert_contains(&format!("budget {window} · compacts at {}", window * 4 / 5));
        assert_eq!(server.last_chat().body["options"]["num_ctx"], window);
        assert_eq!(
            run.stderr.contains("at most 4096 tokens"),
            arguments.contains(&"9000")
        );
    }
}

#[test]
fn only_an_automatic_window_is_halved_when_memory_runs_out() {
    let error = http_error(
        500,
        "model requires more system memory (9 GiB) than is available (4 GiB)",
    );
    let server = Server::scripted([error.clone()]).then_answer(1);
    let run = Project::empty()
        .run_prompt(&server, "ask", "hi")
        .assert_status(0);
    run.stderr
        .assert_contains("halved to 4096")
        .assert_contains("/4096]");
    assert_eq!(server.last_chat().body["options"]["num_ctx"], 4096);

    let server = Server::scripted([error]);
    let run = Project::empty()
        .run_loom(&server, &["--ctx", "8192", "-p", "hi"], "")
        .assert_status(1);
    run.stderr.assert_contains("lower --ctx");
}

#[test]
fn a_partial_gpu_offload_is_reported_once() {
    let server = Server::with_answers(2);
    server.set_route(
        "/api/ps",
        json!({"models": [{"name": "m:latest", "size": 10, "size_vram": 7}]}),
    );
    assert_eq!(
        Project::empty()
            .run_loom(&server, &[], "a\nb\n")
            .assert_status(0)
            .stderr
            .matches("only 70% of m:latest is on the GPU")
            .count(),
        1
    );
}

#[test]
fn the_context_report_shows_each_message_and_one_total() {
    let project = Project::with_files(&[("a", &format!("{}\nnext line", "é".repeat(39)))]);
    let run = project
        .run_loom(
            &Server::scripted([read_call("a"), text_reply("Seen.")]),
            &[],
            "look\n/context\n/context 3\n/context 9\n",
        )
        .assert_status(1);
    run.stdout.assert_contains(
        "── conversation x-ray ──────────────────────────────────────────\n #0  system ",
    );
    run.stdout
        .assert_contains(" #2  assistant  ⚙ read_file  ")
        .assert_contains(" tok  (1 tool call(s), no text)");
    run.stdout
        .assert_contains(&format!("{}␤…\n", "é".repeat(39)))
        .assert_contains("é\nnext line")
        .assert_contains("largest: #0");
    run.stderr.assert_contains("give 0 to 4");
    let total = parse_number_after(&run.stdout, " 5 messages · ~");
    assert_eq!(total, parse_number_after(&run.stdout, "[ctx "));
    let kinds = [
        "system",
        "tools",
        "instructions",
        "user",
        "assistant",
        "thinking",
        "tool results",
        "free",
    ];
    let figure = |kind| {
        run.stdout.lines().find_map(|line| {
            line.strip_prefix(&format!(" {kind} "))?
                .trim()
                .parse::<usize>()
                .ok()
        })
    };
    assert_eq!(
        kinds
            .iter()
            .map(|kind| figure(kind).unwrap())
            .sum::<usize>(),
        8192
    );
}

#[test]
fn a_plausible_count_is_trusted_and_one_without_the_cache_is_not() {
    let context_after = |replies: Vec<Reply>| {
        let lines = "hi\n".repeat(replies.len());
        parse_number_after(
            &Project::empty()
                .run_loom(&Server::scripted(replies), &[], &lines)
                .assert_status(0)
                .stdout,
            "[ctx ",
        )
    };
    assert!((1500..1520).contains(&context_after(vec![
        text_reply("a").with_prompt_tokens(1500)
    ])));
    assert!(
        context_after(vec![
            text_reply("a").with_prompt_tokens(1500),
            text_reply("b").with_prompt_tokens(12)
        ]) > 1500
    );
    assert!(
        context_after(vec![
            text_reply("a")
                .with_thinking(&generate_prose(1, 4000))
                .with_prompt_tokens(500),
            text_reply("b").with_prompt_tokens(520)
        ]) < 540
    );
}

#[test]
fn dense_text_still_fits_because_the_estimate_follows_the_server() {
    let project = Project::empty();
    (0..14).for_each(|n| project.write_file(&format!("f{n}"), generate_prose(n, 6000)));
    let mut reads = 0..14;
    let server = Server::with_handler(Protocol::Ollama, move |request| {
        let reply = if request.is_summary_request() {
            text_reply("Read some.")
        } else {
            reads
                .next()
                .map_or(text_reply("done"), |n| read_call(&format!("f{n}")))
        };
        reply.with_prompt_tokens(request.count_tokens() * 2)
    });
    project
        .run_prompt(&server, "ask", "read all")
        .assert_status(0);
    assert!(
        server
            .chats()
            .iter()
            .all(|request| request.count_tokens() * 2 < 8192)
    );
}

#[test]
fn a_message_that_cannot_fit_is_refused_and_not_recorded() {
    let server = Server::with_answers(1);
    let run = Project::empty()
        .run_loom(
            &server,
            &[],
            &format!("{}\nhi\n", generate_prose(1, 200_000).replace('\n', " ")),
        )
        .assert_status(1);
    assert!(parse_number_after(&run.stderr, "has ~") > 30_000);
    run.stderr.assert_contains("window of 8192");
    assert_eq!(
        (server.chats().len(), server.last_chat().roles().as_str()),
        (1, "su")
    );
}

#[test]
fn each_request_extends_the_last_through_a_mixed_session() {
    for protocol in PROTOCOLS {
        let project = Project::with_files(&[("a.txt", "one\n"), ("AGENTS.md", "Be brief.")]);
        let text_call = text_reply(
            r#"<tool_call>{"name":"Read","arguments":{"file_path":"a.txt"}}</tool_call>"#,
        );
        let replies = [
            bash_call("touch new; echo more >> AGENTS.md").with_thinking("hm"),
            text_reply("a"),
            text_call,
            edit_call("a.txt", "one", "two"),
            text_reply("b"),
        ];
        let server = Server::with_protocol(
            protocol,
            replies.into_iter().chain([
                http_error(500, "oops"),
                text_reply("c").with_end(StreamEnd::Drop),
                read_call("none"),
            ]),
        )
        .then_answer(2);
        project
            .run_loom(
                &server,
                &["--mode", "full"],
                "1\n/context\n2 @a.txt\n/mode ask\n3\n/usage\n4\n/diff\n5\n/fork\n6\n",
            )
            .assert_status(1);
        let chats = server.chats();
        assert_eq!(chats.len(), 10);
        assert!(chats.windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}

#[test]
fn a_terminal_prefills_whenever_the_cache_is_stale() {
    let server = Server::scripted([
        text_reply(&generate_prose(1, 3000)),
        text_reply("b").with_thinking(&generate_prose(2, 3000)),
        text_reply("A summary."),
    ]);
    let mut terminal = Project::empty().open_terminal(&server, &[]);
    let wait_for_prefill = |count| {
        let ahead = || {
            server
                .all_chats()
                .into_iter()
                .filter(Request::is_prefill)
                .collect::<Vec<_>>()
        };
        wait_until(
            || ahead().len() == count,
            || format!("request {count} as a prefill"),
        );
        ahead().pop().unwrap()
    };
    let at_start = wait_for_prefill(1);
    terminal.run_line("plain");
    assert!(server.last_chat().extends(&at_start));
    terminal.run_line("think");
    assert_eq!(
        wait_for_prefill(2).roles(),
        "suauau",
        "a user message at the end makes the server drop the thinking"
    );
    terminal.run_line("/compact");
    wait_for_prefill(3)
        .text()
        .assert_contains("[Context summary");
    terminal.run_line("/model other");
    assert_eq!(wait_for_prefill(4).body["model"], "other");
    terminal.run_line("/clear");
    assert_eq!(wait_for_prefill(5).roles(), "s");
}

#[test]
fn the_first_key_after_keep_alive_prefills_again() {
    let project = Project::empty();
    let server = Server::scripted([]);
    project.write_config("keep_alive = 1");
    let mut terminal = project.open_terminal(&server, &[]);
    wait_until(
        || {
            terminal.press_keys("a\x7f");
            server.all_chats().len() >= 2
        },
        || "a second request".into(),
    );
    assert!(server.chats().is_empty());
}
