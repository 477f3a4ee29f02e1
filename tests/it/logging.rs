//! The diagnostic log that `LOOM_LOG` enables.

use crate::support::*;

const DEFAULT_LOG: &str = "~/.loom/loom.log";
const API_KEY: &str = "sk-s3cret";

/// Runs a turn whose prompt contains the API key.
fn run_with_log(project: &Project, server: &Server, setting: &str) -> FinishedRun {
    let prompt = format!("my key is {API_KEY}");
    let mut command = project.build_loom_command(server, &["--mode", "full", "-p", &prompt]);
    command
        .env("LOOM_LOG", setting)
        .env("LOOM_API_KEY", API_KEY);
    run_command(&mut command, "")
}

#[test]
fn the_log_has_requests_and_timings_but_no_key() {
    let cases = [
        ("info", DEFAULT_LOG, false),
        ("1", DEFAULT_LOG, true),
        ("logs/a.log", "logs/a.log", true),
    ];
    for (setting, path, has_bodies) in cases {
        let project = Project::empty();
        let server = Server::scripted([bash_call("true")]).then_answer(1);
        let run = run_with_log(&project, &server, setting).assert_status(0);
        assert_eq!(run.stdout, "ok\n");
        let log = project.read_file(path);
        log.assert_contains("/api/chat")
            .assert_contains("tool=\"bash\"")
            .assert_contains("elapsed=")
            .assert_not_contains(API_KEY);
        assert_eq!(log.contains("my key is [key]"), has_bodies, "{log}");
        assert_eq!(project.run_shell(&format!("find {path} ! -perm 600")), "");
    }
}

#[test]
fn there_is_no_log_by_default() {
    let project = Project::empty();
    project
        .run_prompt(&Server::with_answers(1), "ask", "go")
        .assert_status(0);
    assert!(!project.exists(DEFAULT_LOG));
}

#[test]
fn an_invalid_setting_is_an_error_that_names_the_variable() {
    let project = Project::with_files(&[("directory/file", "")]);
    for (setting, cause) in [
        ("./directory", "cannot write the log"),
        ("loom=debug", "neither a level nor a path"),
    ] {
        let run = run_with_log(&project, &Server::scripted([]), setting).assert_status(1);
        run.stderr
            .assert_contains(cause)
            .assert_contains("LOOM_LOG");
    }
}

#[test]
fn a_key_in_a_url_is_not_logged() {
    let server = Server::with_answers(1);
    let mcp_url = format!("{}/mcp?key=${{DOCS}}", server.url());
    let project = Project::with_files(&[(
        "~/.loom/mcp.json",
        &json!({"servers": {"docs": {"url": mcp_url}}}).to_string(),
    )]);
    let host = format!("http://{API_KEY}@{}", server.address);
    let mut command = project.build_loom_command(&server, &["--host", &host, "-p", "go"]);
    run_command(command.env("LOOM_LOG", "info").env("DOCS", API_KEY), "").assert_status(0);
    project
        .read_file(DEFAULT_LOG)
        .assert_contains("docs")
        .assert_not_contains(API_KEY);
}
