//! What the model is told about the project, and the prefix that all projects share.

use crate::support::*;

#[test]
fn the_system_message_and_the_tools_are_the_same_in_every_project() {
    for profile in ["small", "standard"] {
        let requests = [("a.py", "ask"), ("b.rs", "auto")].map(|(name, mode)| {
            let project = Project::with_files(&[(name, "")]);
            project.write_config(&format!("profile = '{profile}'"));
            let server = Server::scripted([]).then_answer(1);
            project.run_prompt(&server, mode, "hi").assert_status(0);
            let request = server.chats().remove(0);
            let directory = format!("hi\n\n[Directory: {}]", project.root.display());
            assert_eq!(
                request.content(1).contains(&directory),
                profile == "standard"
            );
            request
                .content(1)
                .assert_contains(&format!("[Files: {name}]"));
            request
        });
        assert_eq!(requests[0].content(0), requests[1].content(0));
        assert_eq!(requests[0].body["tools"], requests[1].body["tools"]);
    }
}

#[test]
fn an_entry_is_sent_again_only_after_a_change_an_undo_or_a_compaction() {
    let project = Project::with_files(&[("a.txt", "")]);
    project.run_shell("git init -qb topic");
    let long_answer = text_reply(
        &(0..400)
            .map(|number| format!("{number} "))
            .collect::<String>(),
    );
    let server = Server::scripted([
        text_reply("1"),
        text_reply("2"),
        long_answer,
        text_reply("4"),
        text_reply("summary"),
        text_reply("5"),
    ]);
    let input = "one\n/undo\ntwo\nthree\n/mode read-only\nfour\n/compact\nfive\n";
    project.run_loom(&server, &[], input).assert_status(0);
    let requests = server.chats();
    for request in &requests[..2] {
        request
            .last_content()
            .assert_contains("[Git branch: topic]")
            .assert_contains("[Mode: ask.");
    }
    assert_eq!(requests[2].last_content(), "three");
    requests[3]
        .last_content()
        .assert_contains("four\n\n[Mode: read-only.")
        .assert_not_contains("branch");
    requests[5]
        .content(1)
        .assert_contains("[Context summary]")
        .assert_contains("[Git branch: topic]");
    assert_eq!(requests[5].last_content(), "five");

    project.run_shell("git checkout -qb other; rm a.txt");
    let server = Server::scripted([]).then_answer(1);
    project
        .run_loom(
            &server,
            &["--continue", "--mode", "read-only", "-p", "six"],
            "",
        )
        .assert_status(0);
    assert_eq!(
        server.chats()[0].last_content(),
        "six\n\n[Git branch: other]\n[Files: none]"
    );
}

#[test]
fn a_check_of_many_joined_commands_is_not_offered() {
    for (directory_count, expected) in [(2, true), (50, false)] {
        let project = Project::empty();
        for index in 0..directory_count {
            project.write_file(
                &format!("tests/part{index}/test_a.py"),
                "class A(TestCase):\n    def test_a(self): pass\n",
            );
        }
        // A virtual environment without pytest makes the runner independent of this machine.
        project.write_file(".venv/pyvenv.cfg", "");
        project.write_file("tests/runtests.py", "");
        let server = Server::with_answers(1);
        project.run_prompt(&server, "ask", "hi").assert_status(0);
        assert_eq!(server.last_chat().text().contains("unittest"), expected);
        assert_eq!(
            server
                .last_chat()
                .text()
                .contains("python tests/runtests.py]"),
            !expected
        );
    }
}
