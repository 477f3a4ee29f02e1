//! The `small` profile: the actions of a guided retry, strict validation and near misses.

use crate::support::*;

fn create_project_with(files: &[(&str, &str)]) -> Project {
    Project::with_files(files).with_small_profile()
}

fn create_project() -> Project {
    create_project_with(&[("a.txt", "alpha\nbeta\ngamma\n"), ("other.txt", "x\n")])
}

/// Returns the schema of the retry that follows an empty reply to `prompt`.
fn get_retry_schema(prompt: &str) -> String {
    let server = Server::scripted([text_reply("")]).then_answer(1);
    create_project()
        .run_prompt(&server, "full", prompt)
        .assert_status(0);
    server.chats()[1].response_schema().unwrap().to_string()
}

#[test]
fn a_line_action_becomes_an_edit_that_keeps_the_other_lines() {
    for (action, expected) in [
        (
            json!({"task": "add a line", "line": "z\n"}),
            "[size]\r\n  width = 1\r\nx\r\nx\r\nz\r\n",
        ),
        (
            json!({"task": "add a function", "definition": "f()"}),
            "[size]\r\n  width = 1\r\nx\r\nx\r\n\r\nf()\r\n",
        ),
        (
            json!({"task": "change a line", "old_line": "width  =1", "new_line": "height += 2"}),
            "[size]\r\n  height += 2\r\nx\r\nx\r\n",
        ),
        (
            json!({"task": "delete a line", "line": "width"}),
            "[size]\r\nx\r\nx\r\n",
        ),
        (
            json!({"task": "change a line", "old_line": "size.width 1", "new_line": "size.width 2"}),
            "[size]\r\n  width = 2\r\nx\r\nx\r\n",
        ),
        (
            json!({"task": "rename a function", "old_name": "x", "new_name": "y"}),
            "[size]\r\n  width = 1\r\ny\r\ny\r\n",
        ),
    ] {
        let project = create_project_with(&[("a.ini", "[size]\r\n  width = 1\r\nx\r\nx\r\n")]);
        let mut action = action;
        action["file"] = "a.ini".into();
        let server = Server::scripted([text_reply(""), json_reply(action)]).then_answer(1);
        project
            .run_prompt(&server, "full", "x to y in a.ini")
            .assert_status(0)
            .stderr
            .assert_contains("edit_file(a.ini) (repaired)");
        assert_eq!(project.read_file("a.ini"), expected);
        server
            .last_chat()
            .body
            .to_string()
            .assert_not_contains("task");
    }
}

#[test]
fn a_file_action_becomes_a_quoted_command_that_needs_approval() {
    const BEFORE: &str = "./lib/keep ./src/$a.sh";
    for (action, expected) in [
        (
            json!({"task": "rename a file", "new_name": "b&c.sh"}),
            "./lib/keep ./src/b&c.sh",
        ),
        (
            json!({"task": "move a file", "to": "lib"}),
            "./lib/$a.sh ./lib/keep",
        ),
        (
            json!({"task": "copy a file", "to": "b&c.sh"}),
            "./b&c.sh ./lib/keep ./src/$a.sh",
        ),
        (
            json!({"task": "run a script"}),
            "./lib/keep ./ran ./src/$a.sh",
        ),
    ] {
        let project = create_project_with(&[("src/$a.sh", "touch ran"), ("lib/keep", "")]);
        let mut action = action;
        action["file"] = "src/$a.sh".into();
        for (mode, status, files) in [("ask", 1, BEFORE), ("full", 0, expected)] {
            project
                .run_prompt(
                    &Server::scripted([text_reply(""), json_reply(action.clone())]).then_answer(1),
                    mode,
                    "$a.sh, b&c.sh and lib",
                )
                .assert_status(status);
            assert_eq!(
                project
                    .run_shell("echo $(find . -type f | LC_ALL=C sort)")
                    .trim(),
                files
            );
        }
    }
}

#[test]
fn actions_take_their_values_from_the_prompt_and_none_deletes_a_file() {
    for prompt in [
        "Remove a.txt",
        "Take beta out of a.txt",
        "Entferne beta aus a.txt",
    ] {
        get_retry_schema(prompt)
            .assert_contains("delete a line")
            .assert_not_contains("delete a file")
            .assert_not_contains("other.txt")
            .assert_not_contains("find something");
    }
    get_retry_schema("Where is beta?")
        .assert_contains("find something")
        .assert_contains("write_file")
        .assert_not_contains("delete a");
}

#[test]
fn an_action_that_was_not_offered_does_nothing_if_the_server_ignores_the_schema() {
    for (prompt, action) in [
        (
            "Remove x in a.txt",
            json!({"task": "delete a line", "file": "other.txt", "line": "x"}),
        ),
        (
            "Take beta out of a.txt",
            json!({"task": "delete a file", "file": "a.txt"}),
        ),
        (
            "Move a.txt to other.txt",
            json!({"task": "move a file", "file": "a.txt", "to": "other.txt"}),
        ),
        (
            "Add x to .env",
            json!({"task": "add a line", "file": ".env", "line": "x"}),
        ),
        (
            "Delete a in a.txt",
            json!({"task": "delete a line", "file": "a.txt", "line": "a"}),
        ),
        (
            "a to b in a.txt",
            json!({"task": "rename a function", "old_name": "a", "new_name": "b", "file": "a.txt"}),
        ),
    ] {
        let project = create_project();
        let server = Server::scripted([text_reply(""), json_reply(action.clone())]).then_answer(1);
        project.write_file(".env", "SECRET=1\n");
        project.run_prompt(&server, "full", prompt).assert_status(0);
        assert_eq!(
            project.run_shell("cat a.txt other.txt .env"),
            "alpha\nbeta\ngamma\nx\nSECRET=1\n"
        );
        assert!(server.tool_results().is_empty());
        server
            .last_chat()
            .body
            .to_string()
            .assert_not_contains("SECRET");
    }
}

#[test]
fn a_bare_action_name_is_not_an_answer() {
    let server = Server::scripted([
        text_reply(""),
        text_reply("Run a command."),
        text_reply("Done."),
    ]);
    assert_eq!(
        create_project()
            .run_prompt(&server, "full", "go")
            .assert_status(0)
            .stdout,
        "Done.\n"
    );
}

#[test]
fn any_tool_can_still_be_called() {
    let call = json!({"task": "use another tool", "name": "read_file", "arguments": {"path": "other.txt"}});
    assert_eq!(
        create_project().run_calls([text_reply(""), json_reply(call)]),
        ["x\n"]
    );
}

#[test]
fn an_empty_old_string_is_retried_and_then_refused() {
    let project = create_project();
    let server = Server::scripted(vec![edit_call("a.txt", "", "delta"); 3]).then_answer(1);
    project
        .run_prompt(&server, "full", "Add delta to a.txt")
        .assert_status(0);
    server.chats()[1]
        .last_content()
        .assert_contains("old_string is empty")
        .assert_contains("add a line");
    server.tool_results()[0].assert_contains("old_string is empty");
    assert_eq!(project.read_file("a.txt"), "alpha\nbeta\ngamma\n");
}

#[test]
fn strict_validation_retries_a_shrinking_rewrite_or_an_edit_of_an_unread_file() {
    for change in [
        write_call("a.txt", "delta"),
        write_call("a.txt", "gamma"),
        edit_call("other.txt", "unread", "y"),
    ] {
        let project = create_project();
        project.write_file("other.txt", "unread\n");
        assert_eq!(
            project
                .run_calls([read_call("/home/nobody/a.txt"), change])
                .len(),
            1
        );
        assert_eq!(
            project.run_shell("cat a.txt other.txt"),
            "alpha\nbeta\ngamma\nunread\n"
        );
    }
}

/// Returns a native call, and the same call in the form of a guided retry.
fn repeat_in_retry(name: &str, arguments: Value) -> [Reply; 2] {
    let repeat = json!({"task": "use another tool", "name": name, "arguments": arguments});
    [tool_call(name, arguments), json_reply(repeat)]
}

#[test]
fn a_valid_change_that_the_model_repeats_in_the_retry_runs() {
    let append = json!({"command": "echo y >> other.txt"});
    let cases = [
        (
            read_call("/home/nobody/a.txt"),
            "write_file",
            json!({"path": "a.txt", "content": "z"}),
            "z\nx\n",
        ),
        (
            read_call("/home/nobody/a.txt"),
            "edit_file",
            json!({"path": "other.txt", "old_string": "x", "new_string": "y"}),
            "alpha\nbeta\ngamma\ny\n",
        ),
        (
            tool_call("bash", append.clone()),
            "bash",
            append,
            "alpha\nbeta\ngamma\nx\ny\ny\n",
        ),
    ];
    for (first_reply, name, arguments, expected) in cases {
        let project = create_project();
        let results = project.run_calls(
            [first_reply]
                .into_iter()
                .chain(repeat_in_retry(name, arguments)),
        );
        assert_eq!(results.len(), 2);
        assert_eq!(project.run_shell("awk 1 a.txt other.txt"), expected);
    }
}

#[test]
fn a_missing_argument_is_retried_and_then_reported() {
    let project = create_project();
    let server =
        Server::scripted(vec![tool_call("write_file", json!({"path": "a.txt"})); 3]).then_answer(1);
    project.run_prompt(&server, "full", "go").assert_status(0);
    server.chats()[1]
        .response_schema()
        .unwrap()
        .to_string()
        .assert_not_contains("answer");
    assert_each_contains(&server.tool_results(), &["`content` is missing"]);
    assert_eq!(project.read_file("a.txt"), "alpha\nbeta\ngamma\n");
}

#[test]
fn strict_validation_adds_no_request_to_a_valid_sequence() {
    let server = Server::scripted([
        read_call("/home/nobody/a.txt"),
        bash_call("grep -c one a.txt"),
        edit_call("a.txt", "alpha", "one"),
        bash_call("grep -c one a.txt"),
        read_call("other.txt"),
        edit_call("other.txt", "x", "y"),
    ])
    .then_answer(1);
    create_project()
        .run_prompt(&server, "full", "go")
        .assert_status(0);
    assert_eq!(server.tool_results().len(), 6);
    assert!(
        server
            .chats()
            .iter()
            .all(|request| request.response_schema().is_none())
    );
}

#[test]
fn a_repeat_or_an_imitated_result_is_retried_with_the_tools_available() {
    let run = json_reply(json!({"task": "run a command", "command": "echo 7"}));
    for invalid_reply in [
        bash_call("echo  7"),
        text_reply("<tool_response>[{}]</tool_response>"),
    ] {
        let server = Server::scripted([
            text_reply(""),
            run.clone(),
            invalid_reply,
            text_reply(r#"{"answer":"Seven."}"#),
        ]);
        assert_eq!(
            create_project()
                .run_prompt(&server, "full", "go")
                .assert_status(0)
                .stdout,
            "Seven.\n"
        );
        assert_eq!(server.tool_results().len(), 1);
        server
            .last_chat()
            .response_schema()
            .unwrap()
            .to_string()
            .assert_contains("edit_file");
    }
}

#[test]
fn a_model_does_not_return_to_the_call_that_it_was_stuck_on() {
    let stuck = bash_call("a.sh");
    let alternative = json_reply(json!({"task": "run a script", "file": "a.sh"}));
    let server = Server::scripted([
        stuck.clone(),
        stuck.clone(),
        alternative,
        stuck,
        text_reply(r#"{"answer":"7."}"#),
    ]);
    assert_eq!(
        create_project_with(&[("a.sh", "echo 7")])
            .run_prompt(&server, "full", "Run a.sh")
            .assert_status(0)
            .stdout,
        "7.\n"
    );
    server.chats()[2]
        .last_content()
        .assert_not_contains("run a command");
    server.tool_results().last().unwrap().assert_contains("7\n");
    server
        .last_chat()
        .response_schema()
        .unwrap()
        .to_string()
        .assert_contains("arguments");
}

#[test]
fn a_search_without_matches_names_near_misses() {
    let project = create_project_with(&[("a.py", "TAX_RATE = 1")]);
    project
        .run_call(tool_call("search", json!({"pattern": "tax rate"})))
        .assert_contains("another spelling:\na.py:1:TAX_RATE");
    project
        .run_call(tool_call("search", json!({"pattern": "is the rate high?"})))
        .assert_contains("best first:\na.py:1 TAX_RATE");
    project
        .run_call(tool_call("search", json!({"pattern": "a.py"})))
        .assert_contains("use read_file");
}

#[test]
fn a_retry_does_not_overwrite_a_file_with_a_guess() {
    let project = create_project();
    let guess = json!({"name": "write_file", "arguments": {"path": "a.txt", "content": "1"}});
    project.run_calls([
        read_call("a.txt"),
        text_reply(""),
        text_reply(&guess.to_string()),
    ])[1]
        .assert_contains("would replace all");
    assert_eq!(project.read_file("a.txt"), "alpha\nbeta\ngamma\n");
}

#[test]
fn an_invalid_edit_or_a_quoted_call_is_retried_and_stays_out_of_the_history() {
    let echo = text_reply(
        r#"<tool_response>{"name":"read_file","arguments":{"path":"a.txt"}}</tool_response>"#,
    );
    for invalid_reply in [edit_call("/home/nobody/a.txt", "absent", "x"), echo] {
        let server = Server::scripted([
            read_call("a.txt"),
            invalid_reply,
            text_reply(r#"{"answer":"Two."}"#),
        ]);
        assert_eq!(
            create_project()
                .run_prompt(&server, "full", "go")
                .assert_status(0)
                .stdout,
            "Two.\n"
        );
        assert!(
            server.last_chat().response_schema().is_some() && server.last_chat().roles() == "suatu"
        );
    }
}

#[test]
fn a_read_at_the_start_of_a_reply_runs_despite_an_explanation_and_a_command_does_not() {
    let explain = |name: &str, arguments: Value| {
        text_reply(&format!(
            "{}\n\nThis call does it.",
            json!({"name": name, "arguments": arguments})
        ))
    };
    let project = create_project();
    assert_eq!(
        project.run_call(explain("read_file", json!({"path": "other.txt"}))),
        "x\n"
    );
    let server = Server::with_handler(Protocol::Ollama, move |request| {
        match request.response_schema() {
            Some(_) => json_reply(json!({"answer": "ok"})),
            None => explain("bash", json!({"command": "touch made"})),
        }
    });
    project.run_prompt(&server, "full", "go").assert_status(0);
    assert!(!project.exists("made"));
}
