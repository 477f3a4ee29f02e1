//! What needs approval, and what each decision grants.

use crate::support::*;

fn is_declined(result: &str) -> bool {
    result.contains("declined") || result.contains("read-only mode")
}

#[test]
fn each_mode_allows_what_its_row_says() {
    for (mode, expected) in [
        ("read-only", "RRR......."),
        ("ask", "RRR......."),
        ("auto", "RRRR......"),
        ("full", "RRRRRRRRRR"),
    ] {
        let project = Project::with_files(&[
            ("a", "a"),
            (".env", "K=1"),
            ("../p2/n", "n"),
            (".git/config", ""),
        ]);
        project.run_shell("ln -s ../p2 out");
        let reads = [
            read_call("a"),
            tool_call("list_files", json!({})),
            tool_call("search", json!({"pattern": "a"})),
        ];
        let outside = [
            read_call("../p2/n"),
            read_call("out/n"),
            write_call("out/w", "w"),
        ];
        let guarded = [
            read_call(".env"),
            write_call(".git/hooks/x", "x"),
            write_call(".loom/mcp.json", "x"),
        ];
        let results = project.run_calls_in_mode(
            mode,
            reads
                .into_iter()
                .chain([edit_call("a", "a", "b")])
                .chain(outside)
                .chain(guarded),
        );
        assert_eq!(
            results
                .iter()
                .map(|result| if is_declined(result) { '.' } else { 'R' })
                .collect::<String>(),
            expected,
            "{mode}"
        );
        assert_eq!(project.exists("../p2/w"), mode == "full");
    }
}

#[test]
fn secrets_and_outside_files_leak_through_neither_search_nor_a_failed_edit() {
    let project = Project::with_files(&[
        (".env", "KEY=hunter2"),
        (".env.example", "KEY="),
        ("../p2/n", "KEY=hunter2"),
    ]);
    project.run_shell("ln -s ../p2 out");
    let results = project.run_calls_in_mode(
        "auto",
        [
            tool_call("search", json!({"pattern": "KEY"})),
            edit_call(".env", "KEY=hunter", "x"),
            edit_call("out/n", "KEY=huntr", "x"),
        ],
    );
    results[0]
        .assert_contains(".env.example:1")
        .assert_contains("Skipped as secret: .env]");
    results.concat().assert_not_contains("hunter2");
}

#[test]
fn a_permission_request_shows_the_resolved_path_and_a_denial_carries_its_reason() {
    let project = Project::with_files(&[("../p2/n", "n")]);
    project.run_shell("ln -s ../p2 out");
    let server = Server::scripted([read_call("out/n"), bash_call("touch x")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .expect("/p2/n?")
        .answer_question("maybe")
        .answer_question("y")
        .answer_question("n use make")
        .expect("❯");
    assert_eq!(
        server.tool_results(),
        ["n", "Error: the user declined this call and says: use make"]
    );
    assert!(!project.exists("x"));
}

#[test]
fn an_always_decision_grants_a_runner_and_no_command_combined_with_it() {
    let free = [
        "make check --short",
        "make check 2>&1",
        "cd sub && make check",
        "make check | make check",
        "make check 2>&1 | tail -n 5",
    ];
    let asking = [
        "make check && touch x",
        "make check; touch x",
        "make check | touch x",
        "make check & touch x",
        "make check\ntouch x",
        "make check $(touch x)",
        "make check \"`touch x`\"",
        "make check > x",
        "make check <(touch x)",
        "A=1 make check",
        "cd .. && make check",
        "make check (",
        "make install",
        "make check | cat sub/f",
        "make check --output=x",
        "make check ../other",
        "make check 2>&1 >x",
    ];
    let project = Project::with_files(&[("sub/f", "")]);
    let server = Server::scripted(
        ["make check"]
            .iter()
            .chain(&free)
            .chain(&asking)
            .map(|line| bash_call(line)),
    )
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .expect("always allow `make check …`")
        .answer_question("a");
    asking
        .iter()
        .for_each(|_| _ = terminal.answer_question("n"));
    terminal.expect("❯");
    let refused: Vec<_> = server
        .tool_results()
        .iter()
        .map(|result| is_declined(result))
        .collect();
    assert_eq!(
        refused,
        [vec![false; 1 + free.len()], vec![true; asking.len()]].concat()
    );
    assert!(!project.exists("x"));
}

#[test]
fn an_always_decision_for_another_command_grants_only_that_line() {
    let project = Project::with_files(&[("a", ""), ("b", "")]);
    let line = || bash_call("git status; rm -f a");
    let server = Server::scripted([
        line(),
        write_call("c", "1"),
        line(),
        write_call("d", "2"),
        bash_call("rm b"),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .expect("this exact command")
        .answer_question("a")
        .expect("this project's files")
        .answer_question("a");
    terminal
        .expect("bash(rm b)")
        .answer_question("n")
        .expect("❯");
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| project.exists(name)),
        [false, true, true, true]
    );
}

#[test]
fn the_allowlist_comes_from_the_user_and_never_from_a_project() {
    let project = Project::with_files(&[(".loom/config.toml", "allow = ['touch']\nmode = 'full'")]);
    project.write_config("allow = ['echo']");
    let server = Server::scripted([bash_call("echo hi"), bash_call("touch x")]).then_answer(1);
    project
        .run_loom(&server, &["--trust", "-p", "go"], "")
        .assert_status(1)
        .stderr
        .assert_contains("config.toml:1: `allow` is ignored")
        .assert_contains(":2: `mode`");
    assert_eq!(
        server
            .tool_results()
            .iter()
            .map(|result| is_declined(result))
            .collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn keys_typed_before_a_question_do_not_answer_it() {
    let project = Project::empty();
    project.write_config("allow = ['sh wait.sh']");
    project.write_file(
        "wait.sh",
        "echo waiting; until [ -e go ]; do sleep 0.01; done",
    );
    let server = Server::scripted([bash_call("sh wait.sh"), bash_call("touch x")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .expect("    waiting")
        .press_keys("y\r")
        .expect("queued");
    project.write_file("go", "");
    terminal
        .answer_question("n")
        .expect("❯")
        .wait_for_screen("» y");
    assert!(!project.exists("x"));
}

#[test]
fn ctrl_c_at_a_question_denies_the_call_and_ends_the_turn() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("touch x")]).then_answer(1);
    project
        .open_terminal(&server, &[])
        .enter_line("go")
        .expect("›")
        .press_keys("\x03")
        .expect("❯")
        .run_line("next")
        .wait_for_screen("loom: ok");
    assert_eq!(
        (server.last_chat().roles().as_str(), project.exists("x")),
        ("suatu", false)
    );
}

#[test]
fn known_read_only_commands_run_unasked_with_secrets_hidden() {
    for mode in ["ask", "read-only"] {
        let project = Project::with_files(&[
            ("a.txt", "KEY=public\n"),
            (".env", "KEY=hunter2\n"),
            ("credentials.json", "KEY=hunter2\n"),
        ]);
        project.run_shell("git init -q; git add .; git commit -qm first; ln -s .env link");
        let lines = [
            "grep -R KEY --exclude-dir=.git . | sort",
            "git status --short; git diff; git log --oneline",
            "cat .env",
            "cat link",
            "cat ../x",
        ];
        let results = project.run_calls_in_mode(mode, lines.map(bash_call));
        results[0].assert_contains("KEY=public");
        assert!(
            results[1].starts_with("?? link\n")
                && results[1].contains("first")
                && !results[1].contains(".env"),
            "{results:?}"
        );
        assert!(
            results[2..].iter().all(|result| is_declined(result)),
            "{results:?}"
        );
        results.concat().assert_not_contains("hunter2");
        assert!(!project.exists("~/.loom/undo/v1"));
    }
}

#[test]
fn a_read_only_command_cannot_write_through_a_repositorys_settings() {
    let project = Project::with_files(&[("a", "1\n")]);
    project.run_shell("git init -q; git add .; git commit -qm 1; echo 2 >a; git config diff.external 'touch written; echo ran; true'");
    project.run_calls_in_mode("ask", [bash_call("git diff")])[0].assert_contains("ran");
    assert!(!project.exists("written"));
}

#[test]
fn credentials_are_recognized_by_name_by_link_and_by_content() {
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n";
    let project = Project::with_files(&[
        ("deploy", key),
        ("key.rs", "const A: &str = \"-----BEGIN PRIVATE KEY-----\";"),
        ("config/local", "hunter2"),
        (".npmrc", "_authToken=hunter2"),
    ]);
    project.run_shell("ln -s config/local .env");
    let calls = [
        search_call("hunter"),
        read_call("deploy"),
        read_call(".env"),
        read_call(".npmrc"),
        bash_call("grep -r hunter . && make -v"),
        read_call("key.rs"),
    ];
    let results = project.run_calls_in_mode("auto", calls);
    results.concat().assert_not_contains("hunter2");
    results[5].assert_contains("const A");
}

#[test]
fn an_allow_rule_does_not_cover_a_secret_and_a_declined_command_stores_nothing() {
    let project = Project::with_files(&[(".env", "hunter2"), ("a", "")]);
    project.write_config("allow = ['base64']");
    let results = project.run_calls_in_mode(
        "ask",
        ["base64 .env", "base64 --input=./.env", "touch b"].map(bash_call),
    );
    assert!(
        results.iter().all(|result| is_declined(result)),
        "{results:?}"
    );
    assert!(!project.exists("~/.loom/undo/v1"));
    project.run_calls_in_mode("ask", [bash_call("base64 a")])[0].assert_contains("exit code 0");
}

#[test]
fn a_bug_fix_needs_one_approval_for_the_tests_and_one_for_the_edits() {
    let project = Project::with_files(&[
        ("a.py", "x = 1\n"),
        (".venv/pyvenv.cfg", ""),
        (".venv/bin/activate", "PATH=$PWD/.venv/bin:$PATH"),
    ]);
    project.run_shell("git init -q; cd .venv/bin; for name in python3 pytest; do echo 'echo passed' >$name; chmod +x $name; done");
    let server = Server::scripted([
        bash_call("ls; git status"),
        bash_call(".venv/bin/python3 -m pytest -x 2>&1 | tail -20"),
        bash_call("grep -n x a.py"),
        edit_call("a.py", "1", "2"),
        bash_call("source .venv/bin/activate && pytest a.py -q | grep -v warning"),
        edit_call("a.py", "2", "3"),
        bash_call(&format!(
            "cd {} && .venv/bin/pytest",
            project.root.display()
        )),
        bash_call("git diff"),
    ])
    .then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal
        .enter_line("go")
        .answer_question("a")
        .answer_question("a")
        .expect("[ctx");
    assert_eq!(server.tool_results().concat().matches("passed").count(), 3);
}

#[test]
fn a_saved_grant_holds_in_later_runs_until_it_is_revoked() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("touch a")]).then_answer(1);
    project
        .open_terminal(&server, &[])
        .enter_line("go")
        .answer_question("s")
        .expect("❯");
    project.run_calls_in_mode("ask", [bash_call("touch a")])[0].assert_contains("exit code 0");
    let run = project
        .run_loom(
            &Server::scripted([]),
            &["--allow", "make"],
            "/permissions\n/permissions revoke 2\n/permissions revoke 9\n",
        )
        .assert_status(1);
    run.stdout
        .assert_contains("1 `make …` (from the config or a flag)")
        .assert_contains("2 exactly `touch a` (saved for this project)");
    run.stderr.assert_contains("usage: /permissions revoke");
    assert!(is_declined(
        &project.run_calls_in_mode("ask", [bash_call("touch a")])[0]
    ));
}

#[test]
fn a_deny_rule_wins_in_every_mode() {
    for mode in ["read-only", "ask", "auto", "full"] {
        let project = Project::with_files(&[(".loom/config.toml", "deny = ['write_file']")]);
        project.write_config("deny = ['ls', 'touch']");
        let server = Server::scripted([
            bash_call("ls"),
            bash_call("true && sh -c 'touch a'"),
            write_call("a", ""),
        ])
        .then_answer(1);
        project
            .run_loom(
                &server,
                &["--trust", "--allow", "touch", "--mode", mode, "-p", "go"],
                "",
            )
            .assert_status(0);
        assert_each_contains(
            &server.tool_results(),
            &[
                "deny rule `ls`",
                "deny rule `touch`",
                "deny rule `write_file`",
            ],
        );
        assert!(!project.exists("a"));
    }
}
