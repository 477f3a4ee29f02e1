//! Input past each stated limit is refused, and large input stays in flat memory.

use crate::support::*;

/// Runs loom with a cap on its heap that is far below the size of what it is given.
fn run_with_memory_limit(
    project: &Project,
    server: &Server,
    feed: &str,
    arguments: &str,
) -> FinishedRun {
    let script = format!("ulimit -d 200000; {feed} | {LOOM} --mode full {arguments}");
    run_command(
        project
            .build_command("bash")
            .env("OLLAMA_HOST", server.url())
            .args(["-c", &script]),
        "",
    )
}

fn create_huge_file(project: &Project, name: &str) {
    project.write_file(name, generate_prose(1, 100_000));
    std::fs::File::options()
        .write(true)
        .open(project.path(name))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
}

#[test]
fn endless_piped_input_is_refused() {
    for arguments in ["", "-p go"] {
        run_with_memory_limit(
            &Project::empty(),
            &Server::scripted([]),
            "cat /dev/zero",
            arguments,
        )
        .assert_status(1)
        .stderr
        .assert_contains("limit of 16 MiB");
    }
}

#[test]
fn a_huge_file_is_read_in_pages_and_never_loaded() {
    let project = Project::empty();
    create_huge_file(&project, "log");
    let server = Server::scripted([
        read_call("log"),
        edit_call("log", "a", "b"),
        tool_call("search", json!({"pattern": "window"})),
        bash_call("yes | head -c 300000000"),
    ])
    .then_answer(1);
    server.describe_model(32_768, &["tools"]);
    run_with_memory_limit(&project, &server, "true", "-p go").assert_status(0);
    assert_each_contains(
        &server.tool_results(),
        &[
            "of a file of 2.0 GiB",
            "over 16 MiB",
            "more matches",
            "bytes were cut",
        ],
    );
}

#[test]
fn huge_settings_images_and_sessions_are_refused_by_name() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    server.describe_model(8192, &["tools", "vision"]);
    ["AGENTS.md", "p.png", "~/.loom/mcp.json"]
        .iter()
        .for_each(|name| create_huge_file(&project, name));
    run_with_memory_limit(&project, &server, "true", "-p @p.png")
        .assert_status(1)
        .stderr
        .assert_contains("AGENTS.md has 2.0 GiB")
        .assert_contains("mcp.json has")
        .assert_contains("limit of 20 MiB");
    project.run_prompt(&server, "ask", "hi").assert_status(0);
    create_huge_file(&project, project.list_sessions()[0].to_str().unwrap());
    run_with_memory_limit(&project, &server, "true", "--continue")
        .assert_status(1)
        .stderr
        .assert_contains("limit of 1.0 GiB");
}

#[test]
fn an_endless_line_or_deep_nesting_from_a_server_is_refused() {
    let server = Server::scripted([text_reply("").with_end(StreamEnd::Line("x".repeat(33 << 20)))]);
    run_with_memory_limit(&Project::empty(), &server, "true", "-p go")
        .assert_status(1)
        .stderr
        .assert_contains("over 32 MiB");
    let nested = format!(
        "<tool_call>{{\"name\":\"bash\",\"arguments\":{}",
        "[".repeat(20_000)
    );
    let server = Server::with_handler(Protocol::Ollama, move |_| text_reply(&nested));
    run_with_memory_limit(&Project::empty(), &server, "true", "-p go")
        .assert_status(1)
        .stderr
        .assert_contains("cannot be read");
}
