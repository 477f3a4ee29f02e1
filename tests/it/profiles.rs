//! The choice of a profile, and valid calls that no earlier mistake or prompt wording may block.

use crate::support::*;

const SOURCE: &str = "def foo():\n    return 1\n\ndef other():\n    return 2\n";
const RENAMED_SOURCE: &str = "def bar():\n    return 1\n\ndef other():\n    return 2\n";

fn create_project() -> Project {
    Project::with_files(&[("lib.py", SOURCE), ("notes.txt", "x\n")])
}

fn create_projects_in_both_profiles() -> [Project; 2] {
    [create_project(), create_project().with_small_profile()]
}

fn create_rename_call() -> Reply {
    edit_call("lib.py", "def foo():", "def bar():")
}

/// Runs `replies` and an answer, asserts that no request was a retry, and returns the tool results.
#[track_caller]
fn run_without_retry(project: &Project, prompt: &str, replies: Vec<Reply>) -> Vec<String> {
    let server = Server::scripted(replies).then_answer(1);
    project.run_prompt(&server, "full", prompt).assert_status(0);
    for request in server.chats() {
        assert!(
            request.response_schema().is_none(),
            "{}",
            request.last_content()
        );
    }
    server.tool_results()
}

#[test]
fn the_reported_size_selects_the_profile_unless_the_config_does() {
    let cases = [
        (None, "", false),
        (Some(0), "", false),
        (Some(1_700_000_000), "", true),
        (Some(3_999_999_999), "", true),
        (Some(4_000_000_000), "", false),
        (Some(1_700_000_000), "profile = 'standard'", false),
        (Some(30_000_000_000), "profile = 'small'", true),
    ];
    for protocol in PROTOCOLS {
        for (parameter_count, config, is_small) in cases {
            let mut server = Server::with_protocol(protocol, [text_reply("")]).then_answer(1);
            if let Some(count) = parameter_count {
                server = server.with_parameter_count(count);
            }
            let project = create_project();
            project.write_config(config);
            let run = project
                .run_loom(&server, &[], "go\n/model\n")
                .assert_status(0);
            run.stdout.assert_contains(if is_small {
                "profile: small"
            } else {
                "profile: standard"
            });
            let schema = server.last_chat().response_schema().unwrap().to_string();
            assert_eq!(
                schema.contains("run a command"),
                is_small,
                "{parameter_count:?} {config}"
            );
        }
    }
}

#[test]
fn the_wording_of_a_prompt_blocks_no_edit() {
    for prompt in ["why is this failing? fix it", "How about renaming foo?"] {
        for project in create_projects_in_both_profiles() {
            run_without_retry(
                &project,
                prompt,
                vec![read_call("/home/nobody/lib.py"), create_rename_call()],
            );
            assert_eq!(project.read_file("lib.py"), RENAMED_SOURCE);
        }
    }
}

#[test]
fn a_repeated_read_gets_a_warning_and_the_tools_stay_available() {
    let project = create_project();
    let replies = vec![
        read_call("lib.py"),
        read_call("lib.py"),
        create_rename_call(),
    ];
    let results = run_without_retry(&project, "Can you rename foo to bar?", replies);
    results[1]
        .assert_contains("def foo")
        .assert_contains("already made this call");
    assert_eq!(project.read_file("lib.py"), RENAMED_SOURCE);
}

#[test]
fn an_edit_runs_after_a_search_or_a_command_has_shown_the_text() {
    for lookup in [search_call("foo"), bash_call("cat lib.py")] {
        for project in create_projects_in_both_profiles() {
            let replies = vec![
                read_call("/home/nobody/notes.txt"),
                lookup.clone(),
                create_rename_call(),
            ];
            run_without_retry(&project, "Rename the first function", replies);
            assert_eq!(project.read_file("lib.py"), RENAMED_SOURCE);
        }
    }
}

#[test]
fn a_rewrite_that_shrinks_a_file_runs_after_a_mistake() {
    let project = create_project();
    let replies = vec![
        read_call("/home/nobody/lib.py"),
        write_call("lib.py", "pass\n"),
    ];
    run_without_retry(&project, "Empty the module", replies);
    assert_eq!(project.read_file("lib.py"), "pass\n");
}

#[test]
fn a_call_from_a_retry_runs_as_written() {
    let project = create_project();
    let write = json!({"name": "write_file", "arguments": {"path": "lib.py", "content": "pass\n"}});
    project.run_calls([read_call("lib.py"), text_reply(""), json_reply(write)]);
    assert_eq!(project.read_file("lib.py"), "pass\n");
}

#[test]
fn the_turn_continues_after_a_repeated_test_command() {
    let project = create_project();
    let test = bash_call("grep -c other lib.py");
    run_without_retry(
        &project,
        "Is the test flaky? Then rename foo",
        vec![test.clone(), test, create_rename_call()],
    );
    assert_eq!(project.read_file("lib.py"), RENAMED_SOURCE);
}

#[test]
fn a_repeated_mutating_command_runs_each_time() {
    let project = create_project();
    run_without_retry(
        &project,
        "Append y twice",
        vec![bash_call("echo y >> notes.txt"); 2],
    );
    assert_eq!(project.read_file("notes.txt"), "x\ny\ny\n");
}

#[test]
fn a_search_without_matches_is_not_widened_in_the_standard_profile() {
    create_project()
        .run_call(tool_call(
            "search",
            json!({"pattern": "other", "path": "notes.txt"}),
        ))
        .assert_contains("No matches")
        .assert_not_contains("lib.py");
}

#[test]
fn a_new_call_in_reply_to_the_answer_only_request_runs() {
    let project = create_project();
    let mut replies = vec![read_call("lib.py"); 5];
    replies.push(create_rename_call());
    project.run_calls(replies);
    assert_eq!(project.read_file("lib.py"), RENAMED_SOURCE);
}

#[test]
fn an_overwrite_that_was_refused_as_inferred_runs_when_it_is_repeated() {
    for project in create_projects_in_both_profiles() {
        let results = project.run_calls([
            read_call("lib.py"),
            write_call("/home/nobody/lib.py", "pass\n"),
            write_call("lib.py", "pass\n"),
        ]);
        assert_each_contains(&results, &["def foo", "would replace all", "Replaced"]);
        assert_eq!(project.read_file("lib.py"), "pass\n");
    }
}

#[test]
fn a_small_models_call_runs_although_the_response_does_not_end() {
    let project = Project::with_files(&[("a", "content")]).with_small_profile();
    assert_eq!(
        project.run_call(read_call("a").with_end(StreamEnd::Hang)),
        "content"
    );
}

#[test]
fn a_small_models_reply_ends_after_its_second_example_call() {
    let example = "However, do it so:\n```json\n{\"name\": \"bash\", \"arguments\": {\"command\": \"touch a\"}}\n```\n\n";
    let project = Project::empty().with_small_profile();
    let server = Server::scripted([text_reply(&example.repeat(4)).with_end(StreamEnd::Hang)]);
    let run = project.run_prompt(&server, "full", "go").assert_status(0);
    assert_eq!(run.stdout.matches("touch a").count(), 2);
    assert!(!project.exists("a"));
}
