//! Background jobs.

use crate::support::*;

fn parse_log_path(result: &str) -> &str {
    result
        .rsplit_once("Its log is ")
        .unwrap()
        .1
        .split(']')
        .next()
        .unwrap()
}

#[test]
fn a_job_returns_at_once_can_be_polled_and_reports_its_end() {
    for mode in ["full", "auto"] {
        let project = Project::empty();
        let mut step = 0;
        let server = Server::with_handler(Protocol::Ollama, move |request| {
            step += 1;
            match step {
                1 => background_call(
                    "echo ready; until [ -e stop ]; do sleep 0.01; done; echo bye; exit 3",
                ),
                2..30 => read_call(parse_log_path(request.content(3))),
                30 => bash_call(&format!(
                    "kill -0 {} && touch stop",
                    parse_number_after(request.content(3), "process ")
                )),
                _ if request.text().contains("has ended") => text_reply("ok"),
                _ => bash_call(&format!("sleep 0.05 # {step}")),
            }
        });
        project.run_prompt(&server, mode, "go").assert_status(0);
        let results = server.tool_results();
        assert_eq!(results[28], "ready\n");
        results[29].assert_contains("exit code 0");
        results
            .last()
            .unwrap()
            .assert_contains("has ended: exit code 3. Its log ends with:\nready\nbye]");
        assert!(
            server
                .chats()
                .iter()
                .all(|request| request.response_schema().is_none())
        );
    }
}

#[test]
fn jobs_lists_and_stops_a_job_with_its_descendants() {
    let project = Project::empty();
    let server = Server::scripted([background_call("sleep 1000 & echo $! > ~/pid")]).then_answer(2);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .wait_for_screen("in the background")
        .answer_question("y")
        .expect("❯");
    let id = parse_number_after(&server.tool_results()[0], "process ");
    terminal
        .run_line("/jobs")
        .wait_for_screen(&format!("{id} sleep 1000 & echo $! > ~/pid · running for"));
    terminal
        .run_line("/jobs stop 0")
        .wait_for_screen("no running job matches");
    project.run_shell("kill -0 $(cat ~/pid)");
    terminal
        .run_line(&format!("/jobs stop {id}"))
        .run_line("next");
    project.run_shell("if kill -0 $(cat ~/pid); then exit 1; fi");
    server
        .last_chat()
        .last_content()
        .assert_contains("has ended: interrupted by the user");
}

#[test]
fn a_jobs_writes_belong_to_its_own_turn() {
    let project = Project::with_files(&[
        ("data", "original\n"),
        ("~/tick.sh", "while :; do echo x; sleep 0.01; done"),
    ]);
    let wait_for_ticks =
        "n=$(wc -l < ticks); until [ $(wc -l < ticks) -gt $((n + 2)) ]; do sleep 0.01; done";
    let server = Server::scripted([
        background_call("sh ~/tick.sh >> ticks"),
        bash_call("until [ -s ticks ]; do sleep 0.01; done"),
        background_call("until [ -e ~/go ]; do sleep 0.01; done; rm data; touch ~/done"),
        waiting_call("until [ -e ~/done ]; do sleep 0.01; done"),
        text_reply("started"),
        bash_call(&format!("{wait_for_ticks}; echo y > mine")),
        text_reply("done"),
    ]);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.enter_line("one").expect("waiting");
    project.release_waiting_call();
    terminal
        .expect("changed: data, ticks")
        .expect("❯")
        .run_line("two")
        .wait_for_screen("changed: mine\n");
    terminal
        .enter_line("/undo")
        .answer_question("y")
        .expect("❯");
    assert!(project.exists("ticks") && !project.exists("mine"));
    terminal
        .enter_line("/undo")
        .expect("stopped job")
        .answer_question("y")
        .expect("❯");
    assert_eq!(project.read_file("data"), "original\n");
}

#[test]
fn a_job_that_fails_or_times_out_says_so() {
    let project = Project::empty();
    let mut calls = vec![
        tool_call(
            "bash",
            json!({"command": "sleep 1000", "run_in_background": true, "timeout": 1}),
        ),
        background_call("echo oops; exit 2"),
    ]
    .into_iter();
    let server = Server::with_handler(Protocol::Ollama, move |request| {
        let has_ended = ["timed out after 1 s", "exit code 2"]
            .iter()
            .all(|text| request.text().contains(text));
        calls.next().unwrap_or_else(|| {
            if has_ended {
                text_reply("ok")
            } else {
                bash_call("sleep 0.3")
            }
        })
    });
    project.run_prompt(&server, "full", "go").assert_status(0);
    server.tool_results()[1..].concat().assert_contains("oops");
}

#[test]
fn a_running_job_does_not_keep_a_later_command_from_being_undone() {
    let project = Project::with_files(&[
        ("old", "1\n"),
        ("~/format.sh", "echo 2 >> old; sleep 1000"),
        ("~/clear.sh", ": > old; : > notes"),
    ]);
    let server = Server::scripted([
        background_call("sh ~/format.sh"),
        waiting_call("true"),
        text_reply("ok"),
        bash_call("sh ~/clear.sh"),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.enter_line("one").expect("waiting");
    project.write_file("notes", "mine");
    wait_until(
        || project.read_file("old") == "1\n2\n",
        || "the job's write".into(),
    );
    project.release_waiting_call();
    terminal
        .expect("❯")
        .run_line("two")
        .enter_line("/undo")
        .answer_question("y")
        .expect("❯");
    assert_eq!(project.run_shell("cat old notes"), "1\n2\nmine");
}
