//! A first prompt, `/copy`, long pastes, pickers, and what a resumed session keeps.

use crate::support::*;

fn create_server_with_two_models(answer_count: usize) -> Server {
    let server = Server::with_answers(answer_count);
    server.set_route(
        "/api/tags",
        json!({"models": [{"name": "m:latest"}, {"name": "other:7b"}]}),
    );
    server
}

#[test]
fn a_first_prompt_starts_the_session_and_copy_takes_the_answer() {
    let project = Project::empty();
    let server = Server::scripted([text_reply("a\x1b]b")]);
    let mut terminal = project.open_terminal(&server, &["/clear this"]);
    terminal
        .expect("loom: ")
        .expect("❯")
        .enter_line("/copy")
        .expect("\x1b]52;c;YRtdYg==\x07");
    assert_eq!(server.last_chat().last_prompt(), "/clear this");
    drop(terminal);

    project.write_file("~/bin/xclip", "#!/bin/sh\ncat > ~/clipboard");
    project.run_shell("chmod +x ~/bin/xclip");
    let mut command = project.build_loom_command(&server, &["--continue"]);
    command.env("DISPLAY", ":0").env(
        "PATH",
        format!("{}:/usr/bin:/bin", project.path("~/bin").display()),
    );
    Terminal::start(&command, 80)
        .expect("ask ❯")
        .enter_line("/copy")
        .expect("copied");
    assert_eq!(project.read_file("~/clipboard"), "a\x1b]b");
    for arguments in [
        &["two", "words"][..],
        &["one", "-p", "two"],
        &["run", "doctor"],
    ] {
        project.run_loom(&server, arguments, "").assert_status(2);
    }
}

#[test]
fn a_long_paste_is_one_placeholder_at_the_prompt_and_during_a_turn() {
    let project = Project::empty();
    let server = Server::scripted([waiting_call("true")]).then_answer(1);
    let text = "\tLine É [paste #1: 31 lines]\n".repeat(30) + "end";
    let paste = format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r"));
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .press_keys(&format!("see {paste}{paste}"))
        .wait_for_screen("see [paste #1: 31 lines][paste #2: 31 lines]");
    terminal
        .press_keys("\x17")
        .enter_line("!")
        .expect("waiting");
    terminal
        .press_keys(&format!("and {paste}"))
        .wait_for_screen("» and [paste #3: 31 lines]")
        .press_keys("\r")
        .wait_for_screen("queued");
    project.release_waiting_call();
    terminal.expect("❯");
    assert_eq!(server.chats()[0].last_prompt(), format!("see {text}!"));
    assert_eq!(server.last_chat().last_prompt(), format!("and {text}"));
}

#[test]
fn an_approval_shows_its_command_once_and_whole() {
    for command in [
        "touch marker".into(),
        format!("touch marker\ntrue {}", "x".repeat(150)),
    ] {
        let project = Project::empty();
        let server = Server::scripted([bash_call(&command)]).then_answer(1);
        let mut terminal = project.open_terminal(&server, &[]);
        let screen = terminal.enter_line("go").expect("›").screen();
        assert_eq!(screen.matches("touch marker").count(), 1, "{screen}");
        screen.assert_contains(command.lines().last().unwrap());
        terminal.press_keys("n\r").expect("❯");
    }
}

#[test]
fn resume_and_model_offer_pickers() {
    let project = Project::empty();
    let server = create_server_with_two_models(4);
    project
        .run_loom(&server, &["--model", "m:latest"], "apples\n/clear\npears\n")
        .assert_status(0);
    let mut terminal = project.open_terminal(&server, &["--resume"]);
    terminal
        .expect("›")
        .press_keys("APP\r")
        .expect("resumed session")
        .expect("❯ apples")
        .expect("ask ❯");
    terminal
        .enter_line("/model")
        .expect("other:7b")
        .press_keys("2\r")
        .expect("chatting with other:7b")
        .expect("❯")
        .run_line("more");
    server
        .last_chat()
        .text()
        .assert_contains("apples")
        .assert_not_contains("pears");
    assert_eq!(server.last_chat().body["model"], "other:7b");
    terminal
        .enter_line("/resume")
        .expect("pears")
        .press_keys("\r")
        .expect("resumed session")
        .expect("❯ pears")
        .expect("ask ❯")
        .run_line("more");
    assert_eq!(server.last_chat().body["model"], "m:latest");
}

#[test]
fn a_resumed_session_keeps_its_model_and_window_unless_a_flag_overrides_them() {
    for (flags, model, window) in [
        (&[][..], "other:7b", 4096),
        (&["--ctx", "6000"], "other:7b", 6000),
        (&["--model", "m:latest"], "m:latest", 5000),
    ] {
        let project = Project::empty();
        let server = create_server_with_two_models(2);
        project
            .run_loom(
                &server,
                &["--model", "other:7b", "--ctx", "4096", "-p", "one"],
                "",
            )
            .assert_status(0);
        project.write_config("model = 'm:latest'\nctx = 5000");
        project
            .run_loom(&server, &[flags, &["--continue", "-p", "two"]].concat(), "")
            .assert_status(0);
        let body = server.last_chat().body;
        assert_eq!(
            (&body["model"], &body["options"]["num_ctx"]),
            (&json!(model), &json!(window))
        );
    }
}

#[test]
fn a_resumed_session_whose_model_is_gone_continues_with_another() {
    let project = Project::empty();
    let server = create_server_with_two_models(2);
    project
        .run_loom(&server, &["--model", "other:7b", "-p", "one"], "")
        .assert_status(0);
    server.state().routes.insert(
        "/api/show#other:7b".into(),
        (404, json!({"error": "model not found"}).to_string()),
    );
    let output = project
        .run_loom(&server, &["--continue", "-p", "two"], "")
        .assert_status(0);
    output
        .stderr
        .assert_contains("other:7b is not available, so it continues with m:latest");
}

#[test]
fn the_repls_continue_prefers_an_interactive_session() {
    let project = Project::empty();
    let server = Server::with_answers(3);
    project.open_terminal(&server, &[]).run_line("typed");
    project
        .run_prompt(&server, "ask", "scripted")
        .assert_status(0);
    project
        .open_terminal(&server, &["--continue"])
        .wait_for_screen("❯ typed");
    project
        .run_loom(&server, &["--continue", "-p", "more"], "")
        .assert_status(0);
    server.last_chat().text().assert_contains("scripted");
}
