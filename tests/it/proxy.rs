//! The sandbox's network. Every destination is a loopback server of the test's own.

use crate::support::*;

/// Fetches from `mirror` through the proxy. `options` can select a tunnel.
fn fetch_call(mirror: &Server, options: &str) -> Reply {
    bash_call(&format!(
        "curl -sS --noproxy '' {options} {}/api/version",
        mirror.url()
    ))
}

#[test]
fn no_host_is_allowed_by_default_and_a_project_cannot_add_one() {
    let mirror = Server::scripted([]);
    let config = format!("allow_hosts = ['{}']\nsandbox_read = ['/']", mirror.address);
    let project = Project::with_files(&[(".loom/config.toml", &config)]);
    let server = Server::scripted([
        fetch_call(&mirror, ""),
        fetch_call(&mirror, "--proxytunnel"),
    ])
    .then_answer(1);
    let run = project
        .run_loom(
            &server,
            &["--trust", "--mode", "auto", "--json", "-p", "go"],
            "",
        )
        .assert_status(1);
    run.stdout
        .assert_contains(&format!(r#""declined":["connect({})""#, mirror.address));
    run.stderr
        .assert_contains("`allow_hosts` is ignored")
        .assert_contains("`sandbox_read` is ignored");
    assert_each_contains(&server.tool_results(), &["was blocked"; 2]);
    assert!(mirror.state().requests.is_empty());
}

#[test]
fn an_allowed_host_is_reachable_directly_and_through_the_proxy() {
    let mirror = Server::scripted([]);
    let other = Server::scripted([]);
    let project = Project::empty();
    project.write_config(&format!(
        "allow_hosts = ['{}']",
        mirror.address.replace("127.0.0.1", "localhost")
    ));
    let direct_call =
        |server: &Server| bash_call(&format!("curl -sS {}/api/version", server.url()));
    let calls = [
        direct_call(&mirror),
        fetch_call(&mirror, ""),
        fetch_call(&mirror, "--proxytunnel"),
        direct_call(&other),
    ];
    assert_each_contains(
        &project.run_calls_in_mode("auto", calls),
        &["0.24.0", "0.24.0", "0.24.0", "exit code 7"],
    );
}

#[test]
fn each_host_is_asked_about_once() {
    let allowed = Server::scripted([]);
    let denied = Server::scripted([]);
    let calls = [&allowed, &denied, &allowed, &denied].map(|mirror| fetch_call(mirror, ""));
    let server = Server::scripted(calls).then_answer(1);
    let project = Project::empty();
    let mut terminal = project.open_terminal(&server, &["--mode", "auto"]);
    terminal
        .enter_line("go")
        .expect(&format!("connect to {} on this machine?", allowed.address))
        .answer_question("y");
    terminal
        .expect(&format!("connect to {}", denied.address))
        .answer_question("n")
        .expect("[ctx");
    assert_each_contains(
        &server.tool_results(),
        &["0.24.0", "was blocked", "0.24.0", "was blocked"],
    );
    assert!(denied.state().requests.is_empty());
}

#[test]
fn a_request_follows_the_users_own_proxy() {
    let upstream = Server::scripted([]);
    upstream.set_route("http://mirror.invalid/file", json!("from upstream"));
    let project = Project::empty();
    project.write_config("allow_hosts = ['*.invalid']");
    let server =
        Server::scripted([bash_call("curl -sS http://mirror.invalid/file")]).then_answer(1);
    let mut command = project.build_loom_command(&server, &["--mode", "auto", "-p", "go"]);
    run_command(command.env("HTTP_PROXY", upstream.url()), "").assert_status(0);
    assert_each_contains(&server.tool_results(), &["from upstream"]);
}
