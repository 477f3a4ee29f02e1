//! A secret reaches the model only with approval, and its mask never replaces its content.

use crate::support::*;

#[test]
fn git_shows_no_committed_secret_or_remote_password() {
    let project = Project::with_files(&[
        (".env", "KEY=hunter2\n"),
        ("config/credentials.json", "hunter2\n"),
        ("a", "public\n"),
    ]);
    project.run_shell("git init -q; git add .; git commit -qm first; git remote add origin https://user:hunter2@example.com/a");
    for mode in ["ask", "auto"] {
        let lines = [
            "git log -p",
            "git grep hunter HEAD",
            "git remote -v; git config --list",
            "grep -r hunter .",
        ];
        let results = project.run_calls_in_mode(
            mode,
            lines
                .map(bash_call)
                .into_iter()
                .chain([read_call(".git/config")]),
        );
        results[0].assert_contains("+public");
        results.concat().assert_not_contains("hunter2");
    }
    let results = project.run_calls_in_mode(
        "ask",
        ["git log -p --text", "git cat-file -p HEAD"].map(bash_call),
    );
    assert_each_contains(&results, &["needs approval"; 2]);
}

#[test]
fn a_command_that_copies_a_secret_asks_and_then_gets_its_content() {
    let project = Project::with_files(&[("app/.env", "KEY=hunter2\n")]);
    let lines = [
        "cp app/.env backup",
        "cp -r app copy",
        "cat app/.env >backup",
        "echo A=1 >>app/.env",
        "ls -a app >list",
    ];
    let results = project.run_calls_in_mode("auto", lines.map(bash_call));
    assert_each_contains(
        &results,
        &["approval", "approval", "approval", "approval", "code 0"],
    );

    let server = Server::scripted([bash_call("cp -r app copy")]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "auto"])
        .enter_line("go")
        .expect("It can read app/.env")
        .answer_question("y")
        .expect("❯");
    assert_eq!(project.read_file("copy/.env"), "KEY=hunter2\n");
}

#[test]
fn a_secret_that_a_command_has_created_is_not_masked() {
    let project = Project::with_files(&[(".env.example", "PORT=1\n")]);
    let results = project.run_calls_in_mode(
        "auto",
        ["cp .env.example .env", "sh -c '. ./.env; echo $PORT'"].map(bash_call),
    );
    results[1].assert_contains("1\n[exit code 0]");
    project.run_calls_in_mode("auto", [bash_call("cat .env")])[0].assert_not_contains("PORT");
}

#[test]
fn secrets_are_found_by_content_and_through_symlinks() {
    let project = Project::with_files(&[
        (
            "deploy/server.backup1",
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n",
        ),
        ("target/prod.env", "hunter2"),
        ("auth.json", r#"{"password": "hunter2"}"#),
        ("locales/auth.json", r#"{"password": "Hunter name"}"#),
        ("app/values", "hunter2"),
    ]);
    project.run_shell("ln -s values app/.env");
    for result in project.run_calls_in_mode(
        "ask",
        [search_call("hunter"), bash_call("grep -ri hunter .")],
    ) {
        result
            .assert_contains("Hunter name")
            .assert_not_contains("hunter2");
    }
}

#[test]
fn a_prefix_grant_does_not_cover_a_recursive_search_beside_a_secret() {
    let project = Project::with_files(&[(".env", "KEY=hunter2\n")]);
    project.write_config("allow = ['grep', 'make']");
    project.run_calls_in_mode("ask", [bash_call("make; grep -r KEY .")])[0]
        .assert_contains("needs approval");
}
