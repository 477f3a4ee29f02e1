//! `config.toml`, the environment and flags.

use crate::support::*;

#[test]
fn flags_override_the_project_which_overrides_the_user() {
    let project = Project::with_files(&[(".loom/config.toml", "ctx = 5000\nhost = 'elsewhere'")]);
    let server = Server::with_answers(3);
    project.write_config(
        "ctx = 4000\nhost = '127.0.0.1:1'\nmodel = 'mine'\n[options]\ntemperature = 0",
    );
    for (arguments, window) in [
        (&[][..], 4000),
        (&["--trust"], 5000),
        (&["--trust", "--ctx", "6000"], 6000),
    ] {
        project
            .run_loom(&server, arguments, "hi\n")
            .assert_status(0);
        let body = server.last_chat().body;
        assert_eq!(
            [
                &body["options"]["num_ctx"],
                &body["options"]["temperature"],
                &body["model"]
            ],
            [&json!(window), &json!(0), &json!("mine")]
        );
    }
    let other = Server::with_answers(1);
    project
        .run_loom(&server, &["--host", &other.url()], "hi\n")
        .assert_status(0);
    assert_eq!(other.chats().len(), 1);
}

#[test]
fn a_project_cannot_choose_a_cloud_model() {
    let project = Project::with_files(&[(".loom/config.toml", "model = 'big:cloud'")]);
    let server = Server::with_answers(1);
    project
        .run_loom(&server, &["--trust"], "hi\n")
        .assert_status(0)
        .stderr
        .assert_contains("is ignored, since it runs in the cloud");
    assert_eq!(server.last_chat().body["model"], "m:latest");
}

#[test]
fn an_error_names_the_file_the_line_and_the_key() {
    for line in [
        "modle = 'x'",
        "ctx = 'big'",
        "ctx = 5",
        "mode = 'yolo'",
        "profile = 'tiny'",
        "timeout = 0",
        "host = ",
        "options.num_ctx = 9",
    ] {
        let project = Project::empty();
        project.write_config(&format!("# comment\n\n{line}\n"));
        project
            .run_prompt(&Server::scripted([]), "ask", "hi")
            .assert_status(1)
            .stderr
            .assert_contains("config.toml:3: ")
            .assert_contains(line.trim());
    }
    let project = Project::empty();
    project.write_file("~/.loom/config.toml", b"\n# caf\xe9\n");
    project
        .run_prompt(&Server::scripted([]), "ask", "hi")
        .assert_status(1)
        .stderr
        .assert_contains("config.toml:2: this is not UTF-8");
}

#[test]
fn loom_writes_nothing_into_a_project_and_keeps_its_home_private() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("true")]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "full"])
        .run_line("hi");
    assert_eq!(
        project.run_shell("ls -A; cd ~/.loom; test -d history; find . -perm -040 -o -perm -004"),
        ""
    );
}

#[test]
fn a_config_file_loads_in_any_letter_case_and_with_a_bom() {
    for name in ["~/.loom/Config.TOML", ".loom/CONFIG.toml"] {
        let project = Project::with_files(&[(name, "\u{feff}\r\nctx = 5000\r\n")]);
        let server = Server::with_answers(1);
        project
            .run_loom(&server, &["--trust"], "hi\n")
            .assert_status(0);
        assert_eq!(server.last_chat().body["options"]["num_ctx"], 5000);
    }
}

#[test]
fn a_command_inherits_no_api_key() {
    let server = Server::scripted([bash_call("env")]).then_answer(1);
    let project = Project::empty();
    let mut command = project.build_loom_command(&server, &["--mode", "full", "-p", "go"]);
    command.envs([
        ("LOOM_API_KEY", "secret-1"),
        ("OLLAMA_API_KEY", "secret-2"),
        ("OTHER", "public"),
    ]);
    run_command(&mut command, "").assert_status(0);
    server.tool_results()[0]
        .assert_contains("OTHER=public")
        .assert_not_contains("secret-");
}
