//! `-p` and `--json`.

use crate::support::*;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn stdout_is_the_answer_as_written_and_stdin_is_data() {
    let project = Project::with_files(&[("a.txt", "BODY")]);
    let server = Server::scripted([text_reply("# Title\n\n**as** written")]);
    assert_eq!(
        project
            .run_loom(&server, &["-p", "explain"], "/clear\n@a.txt\n")
            .assert_status(0)
            .stdout,
        "# Title\n\n**as** written\n"
    );
    server
        .last_chat()
        .last_content()
        .assert_contains("explain\n\n<stdin>\n/clear\n@a.txt\n")
        .assert_not_contains("BODY");
}

#[test]
fn bad_usage_exits_with_2() {
    for arguments in [
        &["--json"][..],
        &["-p", " "],
        &["--ctx", "9"],
        &["--mode", "x"],
        &["--host", "ftp://x"],
        &["--resume", "-p", "hi"],
    ] {
        Project::empty()
            .run_loom(&Server::scripted([]), arguments, "")
            .assert_status(2);
    }
}

#[test]
fn json_events_end_with_done() {
    let events = |server: &Server, project: &Project, status| -> Vec<Value> {
        let run = project
            .run_loom(server, &["--json", "--mode", "auto", "-p", "go"], "")
            .assert_status(status);
        run.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let all = events(
        &Server::scripted([
            write_call("f", "x").with_thinking("hm"),
            write_call("../out", "x"),
            text_reply("Done"),
        ]),
        &Project::empty(),
        1,
    );
    let types: Vec<_> = all
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        types,
        [
            "start", "thinking", "call", "result", "call", "notice", "result", "text", "context",
            "done"
        ]
    );
    let done = &all[9];
    assert_eq!(
        [&done["changed_files"], &done["declined"], &done["answer"]],
        [
            &json!(["f"]),
            &json!(["write_file(../out)"]),
            &json!("Done")
        ]
    );
    types.iter().for_each(|kind| {
        _ = include_str!("../../docs/scripting.md").assert_contains(&format!("| `{kind}` |"))
    });

    let broken = Project::with_files(&[("~/.loom/config.toml", "x")]);
    events(&Server::scripted([]), &broken, 1).pop().unwrap()["error"]
        .as_str()
        .unwrap()
        .assert_contains("config.toml:1");
}

#[test]
fn an_interrupt_closes_the_connection_and_exits_with_130() {
    for arguments in [&["-p", "go"][..], &[]] {
        let project = Project::with_files(&[("in", "go\nnever\n")]);
        let server = Server::scripted([text_reply("").with_end(StreamEnd::Hang)]);
        let input = std::fs::File::open(project.path("in")).unwrap();
        let mut loom = project
            .build_loom_command(&server, arguments)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        server.wait_for_chats(1);
        project.run_shell(&format!("kill -INT {}", loom.id()));
        assert_eq!(
            (loom.wait().unwrap().code(), server.chats().len()),
            (Some(130), 1)
        );
    }
}

#[test]
fn a_closed_pipe_ends_loom_quietly() {
    let (project, (reader, writer)) = (Project::empty(), std::io::pipe().unwrap());
    drop(reader);
    let output = project
        .build_loom_command(&Server::scripted([]), &["--json", "-p", "go"])
        .stdin(Stdio::null())
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn an_idle_stdin_gets_a_notice() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    let mut loom = project
        .build_loom_command(&server, &["-p", "go"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(loom.stderr.take().unwrap()).lines();
    lines.next().unwrap().unwrap().assert_contains("</dev/null");
    assert!(loom.wait().unwrap().success());
}

#[test]
fn a_headless_run_on_a_terminal_requests_permission() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("touch x")]).then_answer(1);
    assert_eq!(
        Terminal::start(&project.build_loom_command(&server, &["-p", "go"]), 80)
            .answer_question("y")
            .wait_for_exit(),
        0
    );
    assert!(project.exists("x"));
}
