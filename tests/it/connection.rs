//! Finding the server and the model, and what goes wrong there.

use crate::support::*;

#[test]
fn a_server_that_is_down_is_named_with_the_fix() {
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let project = Project::empty();
    let unused = Server::scripted([]);
    project
        .run_loom(&unused, &["--host", &address, "-p", "hi"], "")
        .assert_status(1)
        .stderr
        .assert_contains(&address)
        .assert_contains("`ollama serve`");
    project
        .run_loom(&unused, &["--host", &address], "hi\n/help\n")
        .assert_status(1)
        .stdout
        .assert_contains("/compact");
    project
        .run_loom(&unused, &["--host", &address, "doctor"], "")
        .assert_status(1)
        .stdout
        .assert_contains("FAIL  server")
        .assert_contains("`ollama serve`");
    assert!(project.list_sessions().is_empty());
}

#[test]
fn an_unknown_model_lists_the_installed_ones() {
    let server = Server::scripted([http_error(404, "model 'm' not found")]);
    Project::empty()
        .run_prompt(&server, "ask", "hi")
        .assert_status(1)
        .stderr
        .assert_contains("`ollama pull m:latest`");
    server.state().routes.insert(
        "/api/show#x".into(),
        (404, r#"{"error":"model 'x' not found"}"#.into()),
    );
    Project::empty()
        .run_loom(&server, &["--model", "x", "-p", "hi"], "")
        .assert_status(1)
        .stderr
        .assert_contains("`ollama pull x`")
        .assert_contains("m:latest");
}

#[test]
fn the_default_model_is_local_has_tools_and_is_then_the_last_used() {
    let project = Project::empty();
    let server = Server::with_answers(5);
    let names =
        ["big:cloud", "hosted", "plain", "good", "loaded"].map(|name| json!({"name": name}));
    server.set_route("/api/tags", json!({"models": names}));
    server.set_route(
        "/api/show#hosted",
        json!({"capabilities": ["tools"], "remote_host": "https://ollama.com"}),
    );
    server.set_route("/api/show#plain", json!({"capabilities": ["completion"]}));
    let used = |arguments: &[&str]| {
        (
            project
                .run_loom(&server, arguments, "hi\n")
                .assert_status(0),
            server.last_chat().body["model"].clone(),
        )
    };
    assert_eq!(used(&[]).1, "good");
    server.set_route("/api/ps", json!({"models": [{"name": "loaded"}]}));
    assert_eq!(used(&[]).1, "good");
    used(&["--model", "big:cloud"])
        .0
        .stderr
        .assert_contains("leave this machine");
    assert_eq!(used(&[]).1, "good");
    Project::empty()
        .run_loom(&server, &[], "hi\n")
        .assert_status(0);
    assert_eq!(server.last_chat().body["model"], "loaded");
}

#[test]
fn with_no_model_a_terminal_offers_a_pull() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    server.set_route("/api/tags", json!({"models": []}));
    project
        .run_prompt(&server, "ask", "hi")
        .assert_status(1)
        .stderr
        .assert_contains("`ollama pull qwen");
    let pull = |lines: &str| {
        server
            .state()
            .routes
            .insert("/api/pull".into(), (200, lines.into()))
    };
    pull("{\"status\":\"pulling manifest\"}\n{\"error\":\"pull model manifest: 412\"}\n");
    project
        .run_loom(&server, &["pull"], "")
        .assert_status(1)
        .stderr
        .assert_contains("upgrade Ollama");
    pull("{\"status\":\"pulling a\",\"digest\":\"a\",\"total\":10,\"completed\":5}\n");
    project
        .run_loom(&server, &["pull"], "")
        .assert_status(1)
        .stderr
        .assert_contains("was interrupted");
    pull("{\"status\":\"success\"}\n");
    Terminal::start(&project.build_loom_command(&server, &[]), 120)
        .answer_question("y")
        .wait_for_screen("chatting with qwen")
        .expect("❯")
        .run_line("hi")
        .wait_for_screen("loom: ok");
}

#[test]
fn every_address_form_reaches_the_server_and_no_proxy_does() {
    let project = Project::empty();
    let server = Server::with_answers(5);
    let proxy = Server::scripted([]);
    let port = server.address.split_once(':').unwrap().1;
    server.set_route("/sub/api/show", json!({}));
    for (host, path) in [
        ("127.0.0.1:PORT", "/api/chat"),
        ("0.0.0.0:PORT", "/api/chat"),
        ("http://localhost:PORT/", "/api/chat"),
        ("http://127.0.0.1:PORT/sub", "/sub/api/chat"),
        ("http://127.0.0.1:PORT/v1", "/api/chat"),
    ] {
        let mut loom = project.build_loom_command(&server, &["--model", "m", "-p", "hi"]);
        loom.env("OLLAMA_HOST", host.replace("PORT", port))
            .env("HTTP_PROXY", proxy.url())
            .env("all_proxy", proxy.url());
        run_command(&mut loom, "").assert_status(0);
        assert_eq!(server.last_chat().path, path);
    }
    assert!(proxy.state().requests.is_empty());
}

#[test]
fn a_busy_server_is_retried_a_bounded_number_of_times() {
    for protocol in PROTOCOLS {
        let server = Server::with_protocol(
            protocol,
            [
                http_error(429, "slow down"),
                http_error(503, "Loading model"),
                text_reply("There."),
            ],
        );
        Project::empty()
            .run_prompt(&server, "ask", "hi")
            .assert_status(0)
            .stderr
            .assert_contains("HTTP 429): trying again in 0.0 s");
        let server = Server::with_handler(protocol, |_| http_error(503, "server busy"));
        Project::empty()
            .run_prompt(&server, "ask", "hi")
            .assert_status(1)
            .stderr
            .assert_contains("server busy");
        assert_eq!(server.chats().len(), 5);
    }
}

#[test]
fn a_crashed_runner_is_retried_once() {
    let server = Server::with_handler(Protocol::Ollama, |_| {
        http_error(500, "llama runner process has terminated")
    });
    Project::empty()
        .run_prompt(&server, "ask", "hi")
        .assert_status(1)
        .stderr
        .assert_contains("memory is the likely cause");
    assert_eq!(server.chats().len(), 2);
}

#[test]
fn the_key_goes_to_the_server_and_nowhere_else() {
    let project = Project::empty();
    let server = Server::with_protocol(
        Protocol::OpenAi,
        [bash_call("env"), http_error(401, "bad key sk-s3cret")],
    );
    let run = run_command(
        project
            .build_loom_command(&server, &["--mode", "full", "-p", "hi"])
            .env("LOOM_API_KEY", "sk-s3cret"),
        "",
    )
    .assert_status(1);
    server
        .last_chat()
        .headers
        .assert_contains("authorization: bearer sk-s3cret");
    run.stderr
        .assert_contains("LOOM_API_KEY")
        .assert_not_contains("s3cret");
    std::fs::read_to_string(&project.list_sessions()[0])
        .unwrap()
        .assert_contains("HOME=")
        .assert_not_contains("s3cret");
}

#[test]
fn the_window_is_read_from_each_openai_servers_own_endpoint() {
    let instance = json!({"id": "m", "config": {"context_length": 5000}});
    for (path, answer, window) in [
        (
            "/props",
            json!({"default_generation_settings": {"n_ctx": 3000}}),
            "/3000]",
        ),
        (
            "/v1/models",
            json!({"data": [{"id": "m", "max_model_len": 4000}]}),
            "/4000]",
        ),
        (
            "/api/v1/models",
            json!({"models": [{"loaded_instances": [instance]}]}),
            "/5000]",
        ),
        ("/elsewhere", json!({}), "set it with --ctx"),
    ] {
        let server = Server::with_protocol(Protocol::OpenAi, []).then_answer(1);
        server.set_route("/v1/models", json!({"data": [{"id": "m"}]}));
        server.set_route(path, answer);
        Project::empty()
            .run_prompt(&server, "ask", "hi")
            .assert_status(0)
            .stderr
            .assert_contains(window);
    }
}

#[test]
fn switching_models_keeps_the_conversation_and_finds_the_new_window() {
    let server = Server::with_answers(2);
    let info = json!({"general.architecture": "x", "x.context_length": 4096});
    server.set_route(
        "/api/show#small",
        json!({"capabilities": ["tools", "thinking"], "model_info": info}),
    );
    let run = Project::empty()
        .run_loom(
            &server,
            &[],
            "one\n/think low\n/model\n/model small\n/think low\ntwo\n",
        )
        .assert_status(0);
    run.stdout
        .assert_contains("does not support thinking")
        .assert_contains("* m:latest");
    let last = server.last_chat();
    assert_eq!(
        [
            &last.body["model"],
            &last.body["options"]["num_ctx"],
            &last.body["think"]
        ],
        [&json!("small"), &json!(4096), &json!("low")]
    );
    assert_eq!(last.roles(), "suau");
}

#[test]
fn doctor_reports_each_part() {
    let project = Project::empty();
    let server = Server::scripted([]);
    server.set_route(
        "/api/ps",
        json!({"models": [{"name": "m:latest", "size": 100, "size_vram": 60}]}),
    );
    let report = project
        .run_loom(&server, &["doctor"], "")
        .assert_status(0)
        .stdout;
    report
        .assert_contains("Ollama 0.24.0")
        .assert_contains("m:latest, with tools")
        .assert_contains("60% GPU")
        .assert_contains("8192 tokens")
        .assert_contains("sandbox")
        .assert_contains("MCP");
    server.set_route("/api/version", json!({"version": "0.9.1"}));
    project
        .run_loom(&server, &["doctor"], "")
        .assert_status(1)
        .stdout
        .assert_contains("upgrade it");
}

#[test]
fn metadata_of_an_unexpected_type_does_not_fail_a_turn() {
    let call = json!({"index": 0, "id": 0, "function": {"name": "list_files", "arguments": "{}"}});
    let chunk = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 500.5}});
    let reply = Reply {
        plain_response: Some((200, format!("data: {chunk}\n\n"))),
        ..text_reply("")
    };
    let server = Server::with_protocol(Protocol::OpenAi, [reply]).then_answer(1);
    Project::with_files(&[("a.txt", "")])
        .run_prompt(&server, "ask", "go")
        .assert_status(0);
    assert_each_contains(&server.tool_results(), &["a.txt"]);
}
