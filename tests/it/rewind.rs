//! `/undo N` and `/rewind`.

use crate::support::*;

/// Runs the prompts `one` to `three`, each of which writes its name into the file `f`.
fn create_history() -> Project {
    let project = Project::with_files(&[("f", "zero")]);
    let edits = [("zero", "one"), ("one", "two"), ("two", "three")];
    let server = Server::scripted(
        edits
            .into_iter()
            .flat_map(|(old, new)| [edit_call("f", old, new), text_reply("ok")]),
    );
    project
        .run_loom(
            &server,
            &["--mode", "full"],
            "prompt one\nprompt two\nprompt three\n",
        )
        .assert_status(0);
    project
}

/// Runs `commands`, and returns the file and the prompts that a later run has.
fn observe_state(project: &Project, commands: &str) -> (String, usize) {
    let server = Server::with_answers(1);
    project
        .run_loom(&server, &["--continue"], commands)
        .assert_status(0);
    project
        .run_loom(&server, &["--continue"], "probe\n/undo\n")
        .assert_status(0);
    server.last_chat().assert_valid();
    (
        project.read_file("f"),
        server.last_chat().text().matches("\nprompt t").count(),
    )
}

#[test]
fn each_scope_restores_its_part_and_can_be_reversed() {
    for (commands, content, later_prompt_count) in [
        ("/undo 2\n", "one", 0),
        ("/undo 2\n/redo\n", "two", 1),
        ("/rewind 2 both\n", "one", 0),
        ("/rewind 2 files\n", "one", 2),
        ("/rewind 2 files\n/undo\n", "three", 2),
        ("/rewind 2 conversation\n", "three", 0),
        ("/rewind 2 conversation\n/undo\n", "three", 2),
        (
            "/rewind 1 conversation\n/rewind 2 files\n/rewind 3 both\n",
            "zero",
            0,
        ),
    ] {
        assert_eq!(
            observe_state(&create_history(), commands),
            (content.into(), later_prompt_count),
            "{commands}"
        );
    }
}

#[test]
fn a_bad_target_changes_nothing_and_a_users_edit_is_kept() {
    let project = create_history();
    let server = Server::scripted([]);
    let output = project
        .run_loom(
            &server,
            &["--continue"],
            "/undo 0\n/undo 4\n/rewind 4 both\n/rewind 1\n/rewind 1 all\n/rewind\n",
        )
        .assert_status(1);
    assert_eq!(output.stderr.matches("error:").count(), 5);
    output
        .stdout
        .assert_contains("  1. prompt three\n  2. prompt two\n");
    assert_eq!(project.read_file("f"), "three");
    project.write_file("f", "mine");
    project
        .run_loom(&server, &["--continue"], "/rewind 3 files\n/undo\n")
        .assert_status(0)
        .stdout
        .assert_contains("left f alone");
    assert_eq!(project.read_file("f"), "mine");
}

#[test]
fn esc_twice_picks_a_prompt_and_puts_it_back_in_the_editor() {
    let project = create_history();
    let server = Server::with_answers(1);
    let mut terminal = Terminal::start(&project.build_loom_command(&server, &["--continue"]), 40);
    terminal
        .expect("ask ❯")
        .press_keys("\x1b\x1b")
        .expect("3. prompt one")
        .press_keys("\x1b")
        .expect("interrupted")
        .expect("❯");
    assert_eq!(project.read_file("f"), "three");
    terminal
        .press_keys("\x1b\x1b")
        .expect("3. prompt one")
        .press_keys("\x1b[B\r")
        .expect("only the files")
        .press_keys("\r");
    terminal
        .expect("❯")
        .wait_for_screen("ask ❯ prompt two")
        .run_line(" again");
    assert_eq!(project.read_file("f"), "one");
    server
        .last_chat()
        .text()
        .assert_contains("\nprompt two again")
        .assert_not_contains("three");
}
