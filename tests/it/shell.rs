//! The `bash` tool.

use crate::support::*;

/// A zombie that nobody has reaped yet counts as gone.
pub fn wait_until_gone(project: &Project, pid_file: &str) {
    let state = || project.run_shell(&format!("ps -o stat= -p $(cat {pid_file}) || true"));
    wait_until(
        || matches!(state().trim().chars().next(), None | Some('Z')),
        || format!("the end of the process in {pid_file}"),
    );
}

#[test]
fn a_command_has_no_input_and_no_terminal() {
    let project = Project::empty();
    let server = Server::scripted([
        bash_call("cat"),
        bash_call("read x < /dev/tty"),
        bash_call("cd /"),
        bash_call("pwd"),
    ])
    .then_answer(1);
    project
        .open_terminal(&server, &["--mode", "full"])
        .run_line("go");
    let results = server.tool_results();
    results[0].assert_contains("no output, exit code 0");
    results[1]
        .assert_contains("/dev/tty")
        .assert_contains("exit code 1");
    results[3].assert_contains(project.root.to_str().unwrap());
}

#[test]
fn pagers_and_editors_never_wait() {
    let project = Project::empty();
    project.run_shell("git init -q; git commit -q --allow-empty -m first");
    let server = Server::scripted([
        bash_call("git -p log"),
        bash_call("git commit --allow-empty"),
    ])
    .then_answer(1);
    run_command(
        project
            .build_loom_command(&server, &["--mode", "full", "-p", "go"])
            .env("GIT_PAGER", "sleep 999")
            .env("GIT_EDITOR", "sleep 999"),
        "",
    )
    .assert_status(0);
    server.tool_results()[0].assert_contains("first");
    server.tool_results()[1].assert_contains("exit code 1");
}

#[test]
fn a_background_child_lives_until_loom_exits() {
    let project = Project::empty();
    let results = project.run_calls([
        bash_call("(while :; do echo noise; done) & echo $! > pid; echo up"),
        bash_call("kill -0 $(cat pid)"),
    ]);
    results[0].assert_contains("exit code 0");
    results[1].assert_contains("exit code 0");
    wait_until_gone(&project, "pid");
}

#[test]
fn a_timeout_or_ctrl_c_ends_the_whole_group() {
    const ORPHAN: &str = "(trap '' TERM; sleep 99) & echo $! > pid; echo started; sleep 99";
    let project = Project::empty();
    project.write_config("timeout = 1");
    let server = Server::scripted([
        bash_call(ORPHAN),
        text_reply("a"),
        tool_call("bash", json!({"command": ORPHAN, "timeout": 99}))
            .with_call("bash", json!({"command": "touch late"})),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.run_line("one");
    wait_until_gone(&project, "pid");
    terminal
        .enter_line("two")
        .expect("    started")
        .press_keys("\x03")
        .expect("❯");
    wait_until_gone(&project, "pid");
    terminal.run_line("three");
    server.tool_results()[0]
        .assert_contains("started")
        .assert_contains("timed out after 1 s");
    server.tool_results()[1]
        .assert_contains("started")
        .assert_contains("interrupted by the user");
    server.last_chat().assert_valid();
    assert!(!project.exists("late"));
}

#[test]
fn large_output_keeps_its_start_its_end_and_its_status() {
    let result = Project::empty().run_call(bash_call("seq 1 2000000; echo FAILED >&2; exit 3"));
    assert!(result.starts_with("1\n2\n") && result.len() < 8192);
    result
        .assert_contains("bytes were cut")
        .assert_contains("2000000\nFAILED\n[exit code 3]");
}

#[test]
fn output_is_shown_as_on_a_terminal_and_saved_if_it_is_truncated() {
    for mode in ["ask", "auto"] {
        let project = Project::with_files(&[(
            "log",
            &("\r\x1b[2K\x1b[32mfetching\x1b[0m".repeat(1000) + "\r\x1b[Kdone\n"),
        )]);
        project.write_config("allow = ['seq']");
        let mut replies = vec![bash_call("seq 50000"), bash_call("cat log")];
        let mut saved_path = String::new();
        let server = Server::with_handler(Protocol::Ollama, move |request| {
            match request.roles().matches('t').count() {
                0 | 1 => replies.pop().unwrap(),
                2 => {
                    saved_path = request
                        .last_content()
                        .split_once("is in ")
                        .unwrap()
                        .1
                        .split(']')
                        .next()
                        .unwrap()
                        .to_owned();
                    tool_call(
                        "read_file",
                        json!({"path": saved_path, "offset": 25_000, "limit": 1}),
                    )
                }
                3 => bash_call(&format!("grep -c 7 {saved_path}")),
                _ => text_reply("ok"),
            }
        });
        project.run_prompt(&server, mode, "go").assert_status(0);
        let results = server.tool_results();
        assert_eq!(results[0], "done\n[exit code 0]");
        assert_each_contains(&results[1..], &["were cut here", "25000\n", "17195"]);
    }
}

#[test]
fn no_child_outlives_an_interrupt_or_loom_whatever_its_process_group() {
    for (signal, mode) in [
        ("INT", "full"),
        ("INT", "auto"),
        ("TERM", "full"),
        ("KILL", "full"),
        ("KILL", "auto"),
    ] {
        let project = Project::empty();
        // The lock is free once the detached process has ended.
        let line =
            "(setsid flock lock sh -c \"trap '' TERM; echo locked$?; sleep 99\" &); sleep 99";
        let server = Server::scripted([bash_call(line)]);
        let mut terminal = project.open_terminal(&server, &["--mode", mode]);
        terminal
            .enter_line("go")
            .expect("locked0")
            .send_signal(signal);
        project.run_shell("flock --timeout 30 lock true");
    }
}
