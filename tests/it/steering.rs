//! Typing during a turn, and the progress that the status shows.

use crate::support::*;

#[test]
fn a_queued_message_reaches_the_model_at_the_next_tool_boundary_in_the_same_undo_entry() {
    let project = Project::with_files(&[("hint.txt", "HINT")]);
    let server = Server::scripted([
        waiting_call("touch first").with_call("read_file", json!({"path": "hint.txt"})),
        write_call("second", "x"),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("go")
        .expect("waiting")
        .press_keys("use tabz\x7fs")
        .wait_for_screen("» use tabs");
    terminal
        .press_keys("\r/usage\rwrong\r")
        .wait_for_screen("queued: use tabs\n  after the turn: /usage\n  queued: wrong");
    terminal
        .press_keys("\x1b[A")
        .wait_for_screen("» wrong")
        .press_keys("\x15see @hint.txt\r")
        .wait_for_screen("queued: see");
    project.release_waiting_call();
    terminal.expect("3 requests").expect("❯");
    let chats = server.chats();
    assert_eq!(chats[1].roles(), "suattuu");
    assert!(chats[1].extends(&chats[0]) && chats[2].extends(&chats[1]));
    chats[1].content(3).assert_contains("exit code 0");
    assert_eq!(chats[1].content(5), "use tabs");
    chats[1]
        .content(6)
        .assert_contains("see @hint.txt\n\n<file");
    terminal
        .screen()
        .assert_not_contains("queued")
        .assert_not_contains("wrong");
    drop(terminal);

    let output = project
        .run_loom(&server, &["--continue"], "/undo\n/undo\n")
        .assert_status(0);
    output
        .stdout
        .assert_contains("undid: go")
        .assert_contains("nothing to undo");
    assert!(!project.exists("first") && !project.exists("second"));
}

#[test]
fn a_steering_message_survives_compaction_as_the_users_words() {
    let project = Project::empty();
    let server = Server::scripted([
        waiting_call("true"),
        text_reply(&generate_prose(1, 3000)),
        text_reply("Summary."),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("go")
        .expect("waiting")
        .press_keys("never use tabs\r")
        .wait_for_screen("queued");
    project.release_waiting_call();
    terminal.expect("❯");
    drop(terminal);
    project
        .run_loom(&server, &["--continue"], "/compact\nnext\n")
        .assert_status(0);
    server
        .last_chat()
        .content(1)
        .assert_contains("User (past): go\nnever use tabs");
}

#[test]
fn an_undelivered_message_is_the_next_prompt_unless_the_turn_is_interrupted() {
    let project = Project::empty();
    let server = Server::scripted([
        waiting_call("true"),
        text_reply("Part").with_end(StreamEnd::Hang),
    ])
    .then_answer(2);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.enter_line("go").expect("waiting");
    project.release_waiting_call();
    terminal
        .expect("Part")
        .press_keys("one\rtwo")
        .wait_for_screen("loom: Part\n")
        .wait_for_screen("queued: one\n» two");
    terminal
        .press_keys("\x1b")
        .expect("interrupted")
        .expect("❯")
        .wait_for_screen("❯ one\ntwo");
    assert_eq!(server.chats().len(), 2);
    terminal.run_line("");
    assert_eq!(server.last_chat().last_prompt(), "one\ntwo");

    terminal
        .enter_line("!echo started; until [ -e ~/again ]; do sleep 0.01; done")
        .expect("started")
        .press_keys("three\r")
        .wait_for_screen("queued: three");
    project.write_file("~/again", "");
    terminal.expect("❯ three").expect("loom: ").expect("❯");
    assert_eq!(server.last_chat().last_prompt(), "three");
}

#[test]
fn typed_text_never_answers_an_approval() {
    let project = Project::empty();
    let server = Server::scripted([
        waiting_call("true").with_call("write_file", json!({"path": "f", "content": "x"}))
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .answer_question("y")
        .expect("waiting")
        .press_keys("y\ra\rplease tr")
        .wait_for_screen("» please tr");
    project.release_waiting_call();
    terminal
        .expect("Write f?")
        .press_keys("y")
        .wait_for_screen("» please try")
        .press_keys("\r")
        .answer_question("y another name")
        .expect("still open");
    assert!(!project.exists("f"));
    terminal.answer_question("n").expect("❯");
    assert!(!project.exists("f"));
    let request = server.last_chat();
    assert_eq!(
        [5, 6, 7, 8].map(|index| request.content(index)),
        ["y", "a", "please try", "y another name"]
    );
}

#[test]
fn the_input_line_fits_a_narrow_screen_and_leaves_the_output_whole() {
    let project = Project::empty();
    let reply = text_reply(&("line\n".repeat(300) + "last words")).with_end(StreamEnd::Hang);
    let server = Server::scripted([reply]);
    let mut terminal = Terminal::start(&project.build_loom_command(&server, &[]), 40);
    terminal
        .expect("❯")
        .enter_line("go")
        .press_keys(&("日本語".repeat(20) + " end"))
        .wait_for_screen("語 end")
        .wait_for_screen("writing · ");
    terminal.wait_for_screen("line\nlast words\n  writing");
    assert_eq!(terminal.screen().matches('»').count(), 1);
    terminal.press_keys("\x15\x03").expect("❯");
    terminal
        .screen()
        .assert_contains("last words\n  [ctx")
        .assert_not_contains("»")
        .assert_not_contains("writing");
}

#[test]
fn the_status_has_the_time_left_from_the_measured_speed_or_from_the_server() {
    let timings = json!({"done": true, "prompt_eval_duration": 1_000_000_000_000u64});
    let server = Server::scripted([
        text_reply("one"),
        text_reply("two").with_end(StreamEnd::Line(timings.to_string())),
        text_reply("").with_end(StreamEnd::Hang),
    ]);
    let project = Project::empty();
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .run_line("a")
        .run_line(&"1".repeat(100))
        .enter_line(&"2".repeat(100))
        .wait_for_screen(" s left");
    drop(terminal);

    let progress = json!({"choices": [], "prompt_progress": {"total": 9000, "cache": 1000, "processed": 2000, "time_ms": 100_000}});
    let fragment = json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"name": "bash"}}]}}]});
    let server = Server::with_protocol(
        Protocol::OpenAi,
        [progress, fragment]
            .map(|line| Reply::default().with_end(StreamEnd::HangAfter(line.to_string()))),
    );
    server.set_route(
        "/props",
        json!({"default_generation_settings": {"n_ctx": 16384}}),
    );
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("a")
        .wait_for_screen("reading 7000 tok · ~")
        .press_keys("\x03")
        .expect("❯");
    terminal.enter_line("b").wait_for_screen("writing · 1 tok");
    assert_eq!(server.last_chat().body["return_progress"], true);
}

#[test]
fn a_message_does_not_pass_a_command_that_changes_the_mode_and_retry_repeats_steering() {
    let project = Project::empty();
    let server = Server::scripted([waiting_call("true")]).then_answer(4);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("go")
        .expect("waiting")
        .press_keys("now\r/mode read-only\rlater\r")
        .wait_for_screen("after the turn: later");
    project.release_waiting_call();
    terminal
        .expect("read-only ❯ later")
        .expect("loom: ")
        .expect("❯")
        .run_line("/undo")
        .run_line("/retry")
        .run_line("end");
    let chats = server.chats();
    assert_eq!(chats[1].last_content(), "now");
    chats[2]
        .last_content()
        .assert_contains("later\n\n[Mode: read-only");
    assert_eq!(chats[3].last_prompt(), "go\nnow");
}
