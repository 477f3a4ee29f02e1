//! Keys and the screen.

use crate::support::*;

#[test]
fn a_paste_is_one_message_and_waits_for_enter() {
    let project = Project::empty();
    let server = Server::with_answers(3);
    let mut terminal = project.open_terminal(&server, &[]);
    for paste in ["one\r/clear\rthree", "/clear\rthe cache", "!touch x\rmore"] {
        let sent = server.chats().len();
        terminal
            .press_keys(&format!("\x1b[200~{paste}\x1b[201~"))
            .wait_for_screen(&paste.replace('\r', "\n"));
        assert_eq!(server.chats().len(), sent);
        terminal.run_line("");
        assert_eq!(server.last_chat().last_prompt(), paste.replace('\r', "\n"));
    }
}

#[test]
fn a_prompt_can_span_lines_or_come_from_an_editor_or_the_history() {
    let project = Project::with_files(&[("ed.sh", "echo ' edited' >> \"$1\"")]);
    let server = Server::with_answers(3);
    let mut terminal = Terminal::start(
        project
            .build_loom_command(&server, &[])
            .env("EDITOR", "sh ed.sh"),
        80,
    );
    terminal
        .expect("❯")
        .run_line("a\nb\x1b\rc\\\rd")
        .press_keys("draft\x07")
        .expect("draft edited")
        .run_line("");
    project
        .open_terminal(&server, &[])
        .press_keys("\x12dra")
        .expect("edited")
        .run_line("");
    assert_eq!(
        server
            .chats()
            .iter()
            .map(Request::last_prompt)
            .collect::<Vec<_>>(),
        ["a\nb\nc\nd", "draft edited", "draft edited"]
    );
}

#[test]
fn tab_completes_commands_arguments_and_paths() {
    let project = Project::with_files(&[("src/parser.rs", "")]);
    let server = Server::scripted([]);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .press_keys("/comp")
        .wait_for_screen("/compact  replace older messages");
    for (keys, line) in [
        ("/cont\t", "/context"),
        ("/mode rea\t", "/mode read-only"),
        ("/model m\t", "/model m:latest"),
        ("see @sr\tp\t", "see @src/parser.rs"),
        ("@pars\t", "❯ @src/parser.rs"),
    ] {
        terminal
            .press_keys("\x15")
            .press_keys(keys)
            .wait_for_screen(line);
    }
}

#[test]
fn ctrl_c_and_esc_stop_a_reply_at_any_point_and_typed_text_is_kept() {
    for (key, text) in [("\x03", ""), ("\x03", "Part"), ("\x1b", "Part")] {
        let project = Project::empty();
        let server = Server::scripted([text_reply(text).with_end(StreamEnd::Hang)]).then_answer(1);
        let mut terminal = project.open_terminal(&server, &[]);
        terminal
            .enter_line("go")
            .press_keys("nexx\x7ft\x1b[D")
            .expect(if text.is_empty() {
                " · "
            } else {
                "writing · "
            });
        terminal
            .press_keys(key)
            .expect("interrupted")
            .expect("❯")
            .run_line("");
        assert_eq!(server.last_chat().last_prompt(), "next");
        assert_eq!(server.state().close_times.len(), 1);
        server.last_chat().text().assert_contains(text);
    }
}

#[test]
fn ctrl_c_clears_the_line_and_twice_on_an_empty_one_quits() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .press_keys("gone\x03")
        .expect("\x1b[?2004l")
        .expect("❯")
        .press_keys("\x03")
        .expect("again")
        .expect("❯")
        .run_line("kept");
    terminal
        .press_keys("\x03")
        .expect("again")
        .expect("❯")
        .press_keys("\x03");
    assert_eq!(
        (terminal.wait_for_exit(), server.last_chat().last_prompt()),
        (0, "kept")
    );
}

#[test]
fn wide_characters_are_edited_by_their_width() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    let mut terminal = Terminal::start(&project.build_loom_command(&server, &[]), 20);
    terminal
        .expect("❯")
        .press_keys("日本語🙂x")
        .wait_for_screen("🙂x")
        .press_keys("\x7f\x7f");
    wait_until(
        || terminal.emulate_screen().cursor_position().1 == 12,
        || terminal.screen(),
    );
    terminal.run_line("");
    assert_eq!(server.last_chat().last_prompt(), "日本語");
}

#[test]
fn no_escape_from_a_model_a_file_or_a_command_reaches_the_terminal() {
    const CONTROL_TEXT: &str = "a\x1b[2J\x1b[?1049h\u{9b}2J\r-b *&#27;[2J*";
    let project = Project::with_files(&[("f\x1b[2J", CONTROL_TEXT)]);
    let server = Server::scripted([
        bash_call(&format!("cat f*; : '{CONTROL_TEXT}'")).with_thinking(CONTROL_TEXT),
        write_call("g", CONTROL_TEXT),
        text_reply(CONTROL_TEXT),
    ]);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .wait_for_screen("cat f*; : 'a␛[2J␛[?1049h\\u{9b}2J␍-b")
        .answer_question("y")
        .answer_question("y")
        .expect("❯");
    terminal
        .run_line("/context")
        .run_line("/context 3")
        .run_line("/diff")
        .press_keys("@f\t")
        .press_keys("\x15\x04")
        .wait_for_exit();
    let resumed = project.open_terminal(&server, &["--continue"]);
    (terminal.raw_output() + &resumed.raw_output())
        .assert_not_contains("\x1b[2J")
        .assert_not_contains("\x1b[?1049h")
        .assert_not_contains("\u{9b}")
        .assert_not_contains("\rb");
}

#[test]
fn markdown_is_rendered_and_wrapped_and_code_copies_clean() {
    let reply = "# Plan\nSome **bold** and `code`, 2 * 3, *.rs and __init__ in a line that is too long.\n\n\
        - 日本語の長い項目は幅に合わせて折り返されます\n\n| a | bb |\n|---|---|\n| 1 | `2` |\n\n```rust\nfn main() {\n    go(\"*x*\");\n}\n```\nEnd";
    let project = Project::empty();
    let server = Server::scripted([text_reply(reply)]);
    let mut terminal = Terminal::start(&project.build_loom_command(&server, &[]), 40);
    terminal.expect("❯").run_line("go");
    let screen = terminal
        .screen()
        .lines()
        .map(str::trim_end)
        .collect::<Vec<_>>()
        .join("\n");
    screen.assert_contains("Plan\nSome bold and code, 2 * 3, *.rs and\n__init__ in a line that is too long.\n\n• 日本語の長い項目は幅に合わせて折り返\n  されます");
    screen
        .assert_contains("a  bb\n─  ──\n1  2\n")
        .assert_contains("\nfn main() {\n    go(\"*x*\");\n}\n───\nEnd");
    terminal
        .raw_output()
        .assert_contains("\x1b[1mbold")
        .assert_contains("\x1b[35mfn");
}

#[test]
fn code_in_prose_loses_no_character() {
    let prose = r"Use 2*3*4, src/**/*.rs or **/*.ts, handlers[i](event) and C:\_x\*.txt";
    let reply = format!("{prose}\n1. ```sh\n   echo *a*\n   ```\n2. **Then** this");
    let project = Project::empty();
    let server = Server::scripted([text_reply(&reply)]);
    project
        .open_terminal(&server, &[])
        .run_line("go")
        .screen()
        .assert_contains(prose)
        .assert_contains("\necho *a*\n")
        .assert_contains("2. Then this");
}

#[test]
fn no_color_and_a_dumb_terminal_get_plain_text() {
    for (name, value) in [("NO_COLOR", "1"), ("TERM", "dumb")] {
        let project = Project::empty();
        let server = Server::scripted([write_call("f", "x"), text_reply("**as** written")]);
        let mut terminal = Terminal::start(
            project.build_loom_command(&server, &[]).env(name, value),
            80,
        );
        terminal
            .expect("❯")
            .press_keys("go\r")
            .answer_question("y")
            .expect("**as** written")
            .expect("❯");
        terminal
            .raw_output()
            .assert_not_contains(if value == "dumb" { "\x1b" } else { "\x1b[0m" });
    }
}

#[test]
fn a_typed_command_is_shared_with_the_model() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    project
        .open_terminal(&server, &[])
        .run_line("!echo $((6 * 7))")
        .wait_for_screen("    42")
        .run_line("why?");
    assert_eq!(server.chats().len(), 1);
    server
        .last_chat()
        .content(1)
        .assert_contains("echo $((6 * 7))]\n42");
}

#[test]
fn the_terminal_is_restored_after_sigterm() {
    let reply = text_reply("Part").with_end(StreamEnd::Hang);
    for (keys, replies) in [("", vec![]), ("go\r", vec![reply])] {
        let project = Project::empty();
        let server = Server::scripted(replies);
        let script = format!(
            "stty -g > before; {LOOM} </dev/tty & echo $! > pid; wait $!; echo status $?; stty -g > after; echo over"
        );
        let mut terminal = Terminal::start(
            project
                .build_command("bash")
                .env("OLLAMA_HOST", server.url())
                .args(["-c", &script]),
            80,
        );
        terminal
            .expect("❯")
            .press_keys(keys)
            .expect(if keys.is_empty() { "" } else { "Part" });
        project.run_shell("kill -TERM $(cat pid)");
        terminal.expect("status 143").expect("over");
        assert_eq!(project.read_file("before"), project.read_file("after"));
        assert!(!terminal.emulate_screen().bracketed_paste());
    }
}

#[test]
fn the_prompt_and_a_turn_work_after_a_suspension() {
    let project = Project::empty();
    let server = Server::scripted([text_reply("partial").with_end(StreamEnd::Hang)]).then_answer(1);
    let mut shell = project.build_command("bash");
    shell
        .args(["--norc", "-i"])
        .env("PS1", "shell> ")
        .env("OLLAMA_HOST", server.url());
    let mut terminal = Terminal::start(&shell, 120);
    let suspend_and_resume = |terminal: &mut Terminal| {
        terminal
            .press_keys("\x1a")
            .expect("Stopped")
            .expect("shell> ")
            .press_keys("fg\r");
        // The shell prints the command, and loom then enables bracketed paste again.
        terminal.expect(LOOM).expect("\x1b[?2004h");
    };
    terminal
        .expect("shell> ")
        .press_keys(&format!("{LOOM}\r"))
        .expect("❯");
    suspend_and_resume(&mut terminal);
    terminal.enter_line("one").expect("partial");
    suspend_and_resume(&mut terminal);
    terminal
        .press_keys("\x1b")
        .expect("interrupted")
        .expect("❯")
        .run_line("two")
        .wait_for_screen("loom: ok");
}
