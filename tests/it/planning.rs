//! `/plan`, the cycle of modes, and `update_plan`.

use crate::support::*;

const QUESTION: &str = "4. keep planning";

#[test]
fn plan_mode_changes_nothing_until_the_plan_is_accepted() {
    let project = Project::with_files(&[("a.txt", "old")]);
    let server = Server::scripted([
        read_call("a.txt"),
        write_call("b.txt", "x"),
        bash_call("touch c.txt"),
        text_reply("1. First plan"),
        text_reply("1. Second plan"),
        write_call("b.txt", "x"),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal
        .enter_line("/plan add b")
        .expect(QUESTION)
        .press_keys("keep\r")
        .expect("plan ❯");
    assert_each_contains(&server.tool_results(), &["old", "plan mode", "plan mode"]);
    server.chats()[0]
        .last_content()
        .assert_contains("add b")
        .assert_contains("[Mode: plan.");
    assert!(!project.exists("b.txt") && !project.exists("c.txt"));

    terminal
        .enter_line("shorter")
        .expect(QUESTION)
        .press_keys("\x1b[B\r")
        .expect("auto ❯");
    assert!(project.exists("b.txt"));
    let chats = server.chats();
    chats[5]
        .last_content()
        .assert_contains("Carry out that plan.")
        .assert_contains("[Mode: auto.");
    assert!(
        chats
            .array_windows()
            .all(|[earlier, later]| later.extends(earlier))
    );
}

#[test]
fn an_accepted_plan_that_changes_no_file_is_reported() {
    let project = Project::with_files(&[("a.txt", "old")]);
    let server = Server::scripted([text_reply("1. Add b"), text_reply("I have added b.")]);
    project
        .open_terminal(&server, &[])
        .enter_line("/plan add b")
        .expect(QUESTION)
        .press_keys("\r")
        .expect("no file was changed for this plan");
}

#[test]
fn an_edited_plan_is_sent_and_ask_mode_still_asks() {
    let project = Project::with_files(&[(
        "~/ed.sh",
        "sed s/tabs/spaces/ \"$1\" > ~/new; cat ~/new > \"$1\"",
    )])
    .with_small_profile();
    let server =
        Server::scripted([text_reply("1. Use tabs"), write_call("b.txt", "x")]).then_answer(1);
    let mut terminal = Terminal::start(
        project
            .build_loom_command(&server, &[])
            .env("EDITOR", "sh ~/ed.sh"),
        80,
    );
    terminal
        .expect("❯")
        .run_line("/plan")
        .enter_line("indent")
        .expect(QUESTION)
        .press_keys("3\r");
    terminal
        .expect("spaces")
        .expect(QUESTION)
        .press_keys("\r")
        .expect("Write b.txt?")
        .answer_question("n")
        .expect("ask ❯");
    server.chats()[0]
        .last_content()
        .assert_contains("[Mode: plan.");
    server.chats()[1]
        .last_content()
        .assert_contains("1. Use spaces")
        .assert_contains("[Mode: ask.");
    assert!(!project.exists("b.txt"));
}

#[test]
fn a_pipe_cannot_accept_a_plan() {
    let project = Project::empty();
    let server = Server::scripted([text_reply("1. Plan"), write_call("b.txt", "x")]).then_answer(1);
    project
        .run_loom(&server, &["--mode", "auto"], "/plan add b\n2\n")
        .assert_status(0);
    assert!(!project.exists("b.txt"));
}

#[test]
fn shift_tab_cycles_the_modes_short_of_full_and_keeps_the_draft() {
    let project = Project::empty();
    let server = Server::scripted([]);
    let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
    terminal.press_keys("draft").wait_for_screen("full ❯ draft");
    for mode in ["ask", "auto", "plan", "read-only", "ask"] {
        terminal
            .press_keys("\x1b[Z")
            .wait_for_screen(&format!("quit)\n\n{mode} ❯ draft"));
    }
    terminal
        .press_keys("\x15")
        .run_line("/mode")
        .wait_for_screen("mode: ask");
}

#[test]
fn the_checklist_is_drawn_and_survives_compactions_word_for_word() {
    let update = |steps: Value| tool_call("update_plan", json!({"steps": steps}));
    let long_answer = |seed| text_reply(&generate_prose(seed, 3000));
    let project = Project::empty();
    let server = Server::scripted([
        update(json!(["old step"])),
        update(json!([{"step": "x", "status": "nearly"}])),
        tool_call(
            "TodoWrite",
            json!({"todos": [
                {"content": "Read  «a»", "status": "completed", "activeForm": "Reading"},
                {"content": "Edit b", "status": "in_progress"},
                {"content": "Test"},
            ]}),
        ),
        long_answer(1),
        text_reply("Summary."),
        long_answer(2),
        text_reply("Summary."),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .run_line("go")
        .wait_for_screen("    [x] Read  «a»\n    [>] Edit b\n    [ ] Test\n");
    server.tool_results()[1].assert_contains("pending, in_progress or completed");
    drop(terminal);
    project
        .run_loom(&server, &["--continue"], "/compact\nmore\n/compact\nnext\n")
        .assert_status(0);
    server
        .last_chat()
        .text()
        .assert_contains("\n[x] Read  «a»\n[>] Edit b\n[ ] Test]")
        .assert_not_contains("old step");
}

#[test]
fn a_sentence_at_the_plans_question_accepts_nothing_and_is_kept() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    project
        .open_terminal(&server, &[])
        .enter_line("/plan x")
        .expect(QUESTION)
        .press_keys("use sqlite\r")
        .expect("❯")
        .wait_for_screen("plan ❯ use sqlite");
}
