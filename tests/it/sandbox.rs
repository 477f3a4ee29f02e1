//! `--mode auto`. These tests fail without a working sandbox, which on Linux is bubblewrap.

use crate::support::*;

#[test]
fn writes_are_confined_to_the_project_and_sandbox_write() {
    let project = Project::with_files(&[
        (".git/config", ""),
        (".loom/x", ""),
        ("../out/kept", ""),
        ("~/cache/kept", ""),
    ]);
    project.write_config("sandbox_write = ['~/cache']");
    let targets = [
        "inside",
        "~/cache/new",
        "../out/new",
        ".git/new",
        ".loom/new",
        "~/new",
    ];
    let results = project.run_calls_in_mode(
        "auto",
        targets.map(|target| bash_call(&format!("touch {target}"))),
    );
    assert_eq!(
        targets.map(|target| project.exists(target)),
        [true, true, false, false, false, false],
        "{results:?}"
    );
    project.run_calls_in_mode(
        "auto",
        [
            bash_call("echo kept > $TMPDIR/t"),
            bash_call("cat $TMPDIR/t"),
        ],
    )[1]
    .assert_contains("kept");
}

#[test]
fn secrets_sockets_and_the_network_are_inaccessible() {
    let secrets = [
        ".env",
        "sub/id_rsa",
        "~/.ssh/config",
        "~/.aws/credentials",
        "~/.loom/note",
    ];
    let project = Project::with_files(&secrets.map(|name| (name, "hunter2")));
    project.write_file(".gitignore", ".env");
    let _agent = std::os::unix::net::UnixListener::bind(project.path("~/agent.sock")).unwrap();
    let other = Server::scripted([]);
    let reach = format!("echo > /dev/tcp/{}", other.address.replace(':', "/"));
    let server = Server::scripted([
        bash_call(&format!("cat {}; env", secrets.join(" "))),
        bash_call(&reach),
        bash_call("test -S ~/agent.sock"),
    ])
    .then_answer(1);
    let variables =
        ["GH_TOKEN", "API_KEY", "APP_SECRET", "PGPASSWORD"].map(|name| (name, "hunter2"));
    run_command(
        project
            .build_loom_command(&server, &["--mode", "auto", "-p", "go"])
            .envs(variables),
        "",
    )
    .assert_status(0);
    server.tool_results()[0]
        .assert_contains("HOME=")
        .assert_not_contains("hunter2");
    server.tool_results()[1].assert_contains("exit code 1");
    server.tool_results()[2].assert_contains("exit code 1");
}

#[test]
fn history_and_ignored_files_are_not_at_risk() {
    let project = Project::with_files(&[("a", "1"), (".gitignore", "build"), ("build/o", "")]);
    project.run_shell("git init -q; git add .; git commit -qm 1; echo 2 > a; git stash -q");
    let lines = [
        "rm -rf .git",
        "git stash drop",
        "git clean -fdx",
        "sh -c 'rm -fr build'",
        "find build -delete",
        "mv .git x",
    ];
    let results = project.run_calls_in_mode("auto", lines.map(bash_call));
    let has_run: Vec<_> = results
        .iter()
        .map(|result| result.contains("exit code"))
        .collect();
    assert_eq!(
        has_run,
        [false, false, false, false, false, true],
        "{results:?}"
    );
    project
        .run_shell("test -e build/o; git stash list")
        .assert_contains("stash@{0}");
}

fn create_repository() -> Project {
    let project = Project::with_files(&[
        ("CHANGELOG", ""),
        (".env", "PORT=1\n"),
        (
            "~/.gitconfig",
            "[user]\nname = Configured\n[http]\nextraHeader = hunter2\n",
        ),
    ]);
    project.run_shell("git init -q; git add .; git commit -qm first; echo hunter2 > id_rsa");
    project
}

#[test]
fn a_git_write_asks_first_and_runs_once() {
    let line = "echo entry >> CHANGELOG && git add -A && git commit -qm entry";
    let project = create_repository();
    let server = Server::scripted([bash_call(line)]).then_answer(1);
    let run = project
        .run_loom(&server, &["--mode", "auto", "--json", "-p", "go"], "")
        .assert_status(1);
    run.stdout
        .assert_contains(r#""declined":["bash(echo entry"#);
    assert_eq!(project.read_file("CHANGELOG"), "");

    let server = Server::scripted([bash_call(line)]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "auto"])
        .enter_line("go")
        .expect("write to .git?")
        .answer_question("y")
        .expect("❯");
    assert_eq!(project.read_file("CHANGELOG"), "entry\n");
    // Neither the tracked secret's mask nor the untracked one's is committed.
    assert_eq!(
        project.run_shell("git show --name-only --format=%s; git status --short"),
        "entry\n\nCHANGELOG\n?? id_rsa\n"
    );
}

#[test]
fn an_allowed_git_command_gains_neither_hooks_nor_config() {
    let project = create_repository();
    project.write_file(".git/hooks/pre-commit", "touch .git/hooks/new ../out; echo '[a]' >> .git/config; echo x > .git/commondir-test; exit 0");
    project.run_shell("chmod +x .git/hooks/pre-commit; git worktree add -q ../linked");
    let config = project.read_file(".git/config");
    let calls = [
        "git commit -q --allow-empty -m second",
        "git config --global --list",
        "git config a.b c",
    ];
    for directory in ["", "../linked"] {
        let server = Server::scripted(calls.map(bash_call)).then_answer(1);
        let mut command =
            project.build_loom_command(&server, &["--mode", "auto", "--allow", "git", "-p", "go"]);
        run_command(command.current_dir(project.path(directory)), "").assert_status(0);
        assert_each_contains(
            &server.tool_results(),
            &[
                "exit code 0",
                "user.name=Configured\n[exit code 0]",
                "could not write config",
            ],
        );
    }
    assert_eq!(
        project.run_shell("git log -1 --format=%s; git log -1 --format=%s linked"),
        "second\nsecond\n"
    );
    assert_eq!(project.read_file(".git/config"), config);
    assert!(!project.exists(".git/hooks/new") && !project.exists("../out"));
}

#[test]
fn a_program_that_needs_the_host_asks_to_run_outside() {
    let project = Project::with_files(&[("docker", "touch ../out")]);
    project.run_shell("chmod +x docker");
    project.run_calls_in_mode("auto", [bash_call("./docker ps")])[0]
        .assert_contains("needs approval");
    let server = Server::scripted([bash_call("./docker ps")]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "auto"])
        .enter_line("go")
        .expect("outside the sandbox?")
        .answer_question("y")
        .expect("❯");
    assert!(project.exists("../out"));
}

#[test]
fn a_git_command_that_needs_credentials_asks_to_run_outside() {
    let project = create_repository();
    project.run_shell("git init -q --bare ../remote");
    let server = Server::scripted([bash_call("git push -q ../remote HEAD:refs/heads/pushed")])
        .then_answer(1);
    project
        .open_terminal(&server, &["--mode", "auto"])
        .enter_line("go")
        .expect("outside the sandbox?")
        .answer_question("y")
        .expect("❯");
    assert!(project.exists("../remote/refs/heads/pushed"));
}

#[test]
fn commands_share_one_loopback_and_one_process_list() {
    let project = Project::with_files(&[("page.txt", "served")]);
    let results = project.run_calls_in_mode(
        "auto",
        [
            "python3 -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1 & echo $! >/tmp/pid",
            "curl -s --retry 50 --retry-delay 1 --retry-connrefused localhost:8123/page.txt",
            "kill $(cat /tmp/pid) && kill -9 -1; true",
            "echo still working",
        ]
        .map(bash_call),
    );
    results[1].assert_contains("served");
    results[3].assert_contains("still working");
}

#[test]
fn the_file_tools_see_the_private_tmp_and_its_files_outlive_loom() {
    let project = Project::with_files(&[("data", "only copy")]);
    let results = project.run_calls_in_mode(
        "auto",
        [
            write_call("/tmp/script.sh", "mv data /tmp/moved"),
            bash_call("sh /tmp/script.sh"),
            read_call("/tmp/moved"),
            tool_call("bash", json!({"command": "pwd; cat moved", "cwd": "/tmp"})),
        ],
    );
    assert_each_contains(
        &results,
        &[
            "Created /tmp/script.sh",
            "exit code 0",
            "only copy",
            "/tmp\nonly copy",
        ],
    );
    assert_eq!(project.run_shell("cat $TMPDIR/loom-*/moved"), "only copy");

    let project = Project::empty();
    project.run_calls_in_mode("auto", [bash_call("touch a")]);
    assert_eq!(project.run_shell("ls $TMPDIR"), "");
}

#[test]
fn only_listed_paths_outside_the_project_are_visible() {
    let project = Project::with_files(&[
        ("data", ""),
        ("../other/file", "hunter2"),
        ("~/notes.txt", "hunter2"),
        ("~/.ssh/key", "hunter2"),
        ("~/shared/file", "shared text"),
        (
            "~/.loom/skills/greet/SKILL.md",
            "---\nname: greet\ndescription: d\n---\n",
        ),
        ("~/.loom/skills/greet/run.sh", "echo from the skill"),
    ]);
    project.write_config("sandbox_read = ['~/shared']");
    let results = project.run_calls_in_mode(
        "auto",
        [
            "cat ../other/file ~/notes.txt ~/.ssh/key ~/.loom/config.toml /proc/*/root/$PWD/.env",
            "cat ~/shared/file; sh ~/.loom/skills/greet/run.sh",
            "for target in ~ ~/.ssh/ ~/.loom ~/shared .. /; do mv data $target; done",
        ]
        .map(bash_call),
    );
    results[0]
        .assert_not_contains("hunter2")
        .assert_not_contains("sandbox_read");
    results[1].assert_contains("shared textfrom the skill");
    assert!(project.exists("data"), "{}", results[2]);

    project.write_config("sandbox_read = ['~']");
    let result = project.run_calls_in_mode(
        "auto",
        [bash_call(
            "cat ~/shared/file ~/.ssh/key ~/.loom/config.toml",
        )],
    );
    result[0]
        .assert_contains("shared text")
        .assert_not_contains("hunter2")
        .assert_not_contains("sandbox_read");
}

#[test]
fn a_secret_that_appears_during_the_run_is_hidden_too() {
    let project = Project::empty();
    let secret_path = project.path(".env");
    let mut replies = vec![
        text_reply("ok"),
        bash_call("cat .env /proc/*/root/$PWD/.env"),
        bash_call("touch a"),
    ];
    let server = Server::with_handler(Protocol::Ollama, move |_| {
        if replies.len() == 2 {
            std::fs::write(&secret_path, "KEY=hunter2").unwrap();
        }
        replies.pop().unwrap()
    });
    project.run_prompt(&server, "auto", "go").assert_status(0);
    server.tool_results()[1]
        .assert_contains("# hidden")
        .assert_not_contains("hunter2");
}

#[test]
fn a_cache_starts_with_the_users_content_and_never_changes_it() {
    let project = Project::with_files(&[("~/.npm/_cacache/package", "original")]);
    let line = "cat ~/.npm/_cacache/package; echo changed | tee ~/.npm/_cacache/package ~/.cache/new >/dev/null";
    project.run_calls_in_mode("auto", [bash_call(line)])[0]
        .assert_contains("original\n[exit code 0]");
    project.run_calls_in_mode(
        "auto",
        [bash_call(
            "cat ~/.cache/new ~/.npm/_cacache/package; ls /run/loom-staging",
        )],
    )[0]
    .assert_contains("changed\nchanged\n[exit");
    assert_eq!(project.read_file("~/.npm/_cacache/package"), "original");
    assert!(!project.exists("~/.cache"));
}

#[test]
fn without_a_working_sandbox_every_command_asks() {
    // The first fails, and the second confines nothing.
    for script in [
        "echo 'no namespaces' >&2",
        r#"echo "{\"child-pid\": $$}"; echo ready >&2; read line"#,
    ] {
        for (mode, notice_count) in [("auto", 1), ("ask", 0)] {
            let project =
                Project::with_files(&[("~/bin/bwrap", &format!("#!/bin/sh\n{script}\n"))]);
            project.run_shell("chmod +x ~/bin/*");
            let server = Server::scripted([bash_call("touch x"), bash_call("ls")]).then_answer(1);
            let path = format!(
                "{}:{}",
                project.path("~/bin").display(),
                std::env::var("PATH").unwrap()
            );
            let mut command = project.build_loom_command(&server, &["--mode", mode, "-p", "go"]);
            let run = run_command(command.env("PATH", path), "").assert_status(1);
            assert_eq!(
                run.stderr.matches("no working sandbox").count(),
                notice_count
            );
            assert_each_contains(&server.tool_results(), &["needs approval"; 2]);
        }
    }
}

#[test]
fn the_home_directory_is_no_project() {
    let project = Project::empty();
    let server = Server::scripted([write_call("f", "x"), bash_call("touch g")]).then_answer(1);
    run_command(
        project
            .build_loom_command(&server, &["--mode", "auto", "-p", "go"])
            .current_dir(&project.home),
        "",
    )
    .assert_status(1);
    assert!(!project.exists("~/f") && !project.exists("~/g"));
}

#[test]
fn cargo_builds_from_the_users_registry_without_the_network() {
    let manifest = "[package]\nname = 'member'\nedition = '2024'\n[dependencies]\nmemchr = '2'";
    let project = Project::with_files(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", "#[test] fn t() {}"),
    ]);
    project.run_shell("cargo generate-lockfile --offline -q");
    project.write_config("check = ''");
    project.run_calls_in_mode("auto", [bash_call("cargo test --lib")])[0]
        .assert_contains("1 passed");
}
