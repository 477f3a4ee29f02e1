//! Against real servers, which `scripts/live-tests` starts. These assert on the protocol, never on
//! what a tiny model says.

use crate::support::*;
use std::process::Stdio;

fn get_host(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: run scripts/live-tests"))
}

/// Replies end with their first sentence, so that a verbose model cannot make a test slow.
fn create_project() -> Project {
    let project = Project::with_files(&[("clamp.rs", include_str!("../../playground/clamp.rs"))]);
    project.write_config(
        "repair = false\n[options]\ntemperature = 0\nstop = ['.', '<|im_end|>', '\\n', \"\\n\"]",
    );
    project
}

fn build_live_command(project: &Project, variable: &str) -> std::process::Command {
    let mut loom = project.build_command(LOOM);
    loom.args(["--host", &get_host(variable), "--mode", "read-only"]);
    loom
}

fn get_done_event(command: &mut std::process::Command, prompt: &str) -> Value {
    let run = run_command(command.args(["--json", "-p", prompt]), "").assert_status_in(&[0, 1]);
    serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap()
}

#[test]
#[ignore = "needs real servers"]
fn a_session_begins_on_one_server_and_resumes_on_the_other() {
    let project = create_project();
    let first = get_done_event(
        &mut build_live_command(&project, "LIVE_OLLAMA"),
        "Say hello",
    );
    let second = get_done_event(
        build_live_command(&project, "LIVE_LLAMA_SERVER").arg("--continue"),
        "Say goodbye",
    );
    for event in [&first, &second] {
        assert!(
            event["tokens_in"].as_u64() > Some(300) && event["tokens_out"].as_u64() > Some(0),
            "{event}"
        );
    }
    assert_eq!(project.list_sessions().len(), 1);
    assert!(
        first["tokens_in"].as_u64().unwrap() / first["requests"].as_u64().unwrap() <= 600,
        "{first}"
    );
}

#[test]
#[ignore = "needs real servers"]
fn the_window_is_the_servers_real_one() {
    for (variable, window) in [("LIVE_OLLAMA", 8192), ("LIVE_LLAMA_SERVER", 4096)] {
        let run = run_command(
            build_live_command(&create_project(), variable).args(["--ctx", "100000"]),
            "/context\n",
        )
        .assert_status(0);
        run.stdout.assert_contains(&format!("budget {window}"));
        run_command(
            build_live_command(&create_project(), variable).arg("doctor"),
            "",
        )
        .assert_status(0)
        .stdout
        .assert_contains(&format!("{window} tokens"));
    }
    let run = run_command(
        build_live_command(&create_project(), "LIVE_OLLAMA")
            .args(["--model", "absent", "-p", "hi"]),
        "",
    )
    .assert_status(1);
    run.stderr
        .assert_contains("`ollama pull absent`")
        .assert_contains("smollm2-135m");
}

#[test]
#[ignore = "needs real servers"]
fn an_overflow_is_reported_and_never_truncated() {
    // Rare letter pairs take far more tokens than loom estimates, so this reaches the server.
    let dense = "xqzj vkqx ".repeat(1300);
    for variable in ["LIVE_OLLAMA", "LIVE_LLAMA_SERVER"] {
        let project = create_project();
        let run = run_command(
            &mut build_live_command(&project, variable),
            format!("{dense}\n/context\n"),
        )
        .assert_status(1);
        run.stderr
            .assert_contains("the server reports (HTTP 400)")
            .assert_contains("does not fit");
        run.stdout.assert_contains(" 1 messages");
    }
}

#[test]
#[ignore = "needs real servers"]
fn the_schema_of_a_guided_retry_is_accepted() {
    for variable in ["LIVE_OLLAMA", "LIVE_LLAMA_SERVER"] {
        // Any reply but JSON stops at its first word, and so comes back empty.
        let project = Project::with_files(&[("a.sh", "echo 1\n")]);
        let starts: Vec<_> = ('A'..='Z')
            .chain(['<', '`', '['])
            .map(String::from)
            .collect();
        project.write_config(&format!("[options]\ntemperature = 0\nstop = {starts:?}"));
        let run = run_command(
            build_live_command(&project, variable).args([
                "--ctx",
                "1024",
                "--json",
                "-p",
                "Say \"é\\x\" of a.sh or b.sh",
            ]),
            "",
        )
        .assert_status_in(&[0, 1]);
        run.stdout
            .assert_contains("asking again")
            .assert_not_contains("the server reports");
    }
}

#[test]
#[ignore = "needs real servers"]
fn an_interrupt_frees_the_server_for_the_next_turn() {
    for variable in ["LIVE_OLLAMA", "LIVE_LLAMA_SERVER"] {
        let project = create_project();
        let mut terminal = Terminal::start(&build_live_command(&project, variable), 120);
        terminal
            .expect("❯")
            .enter_line(&generate_prose(1, 6000).replace('\n', " "))
            .expect(" s\x1b")
            .press_keys("\x03")
            .expect("interrupted");
        terminal
            .expect("❯")
            .run_line("/clear")
            .run_line("Say hello")
            .run_line("/usage")
            .wait_for_screen("2 requests")
            .screen()
            .assert_not_contains("server reports");
    }
}

#[test]
#[ignore = "needs the MCP reference servers"]
fn the_reference_mcp_servers_work_over_stdio_and_http() {
    let project = Project::with_files(&[("a.txt", "from the file")]);
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut over_http = project.build_command("mcp-server-everything");
    let mut over_http = over_http
        .arg("streamableHttp")
        .env("PORT", port.to_string())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until(
        || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok(),
        || "the MCP server's port".into(),
    );
    let servers = json!({
        "all": {"command": "mcp-server-everything"},
        "files": {"command": "mcp-server-filesystem", "args": ["."]},
        "web": {"type": "http", "url": format!("http://127.0.0.1:{port}/mcp")},
    });
    project.write_file(".mcp.json", json!({"mcpServers": servers}).to_string());
    let echo =
        |server: &str| tool_call(&format!("mcp__{server}__echo"), json!({"message": server}));
    let server = Server::scripted([
        echo("all"),
        echo("web"),
        tool_call(
            "mcp__files__read_text_file",
            json!({"path": project.path("a.txt")}),
        ),
    ])
    .then_answer(1);
    server.describe_model(200_000, &["tools"]);
    let run = project
        .run_loom(
            &server,
            &["--trust", "--mode", "full", "--ctx", "200000"],
            "/mcp\n/mcp\ngo\n",
        )
        .assert_status(0);
    over_http.kill().unwrap();
    over_http.wait().unwrap();
    assert_eq!(
        server.tool_results(),
        ["Echo: all", "Echo: web", "from the file"],
        "{}",
        run.stdout
    );
}
