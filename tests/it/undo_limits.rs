//! What undo cannot cover is never destroyed unasked, and never costs the undo of another file.

use crate::support::*;
use crate::undo::{continue_session, run_turn};

fn create_project() -> Project {
    let project = Project::with_files(&[
        ("main.c", "source"),
        (".gitignore", "build\napp\n"),
        ("build/data", "only copy"),
    ]);
    project.run_shell("mkdir assets; truncate -s 17M assets/video.bin app; chmod +x app");
    project
}

#[test]
fn auto_asks_before_a_command_that_would_destroy_an_uncovered_path() {
    let lines = [
        "rm assets/video.bin",
        "rm -r assets",
        "cd assets && rm *.bin",
        ": > assets/video.bin",
        "gzip assets/video.bin",
        "cp main.c assets/video.bin",
        "rm -rf build",
        "rm build/data",
        "rm -r \"$PWD\"",
    ];
    assert_each_contains(
        &create_project().run_calls_in_mode("auto", lines.map(bash_call)),
        &["needs approval"; 9],
    );

    let project = create_project();
    let server = Server::scripted([bash_call("rm assets/video.bin")]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "auto"])
        .enter_line("go")
        .expect("/undo cannot restore assets/video.bin")
        .answer_question("y")
        .expect("❯");
    assert!(!project.exists("assets/video.bin"));
}

#[test]
fn an_uncovered_file_is_read_only_and_other_work_continues() {
    let project = create_project();
    project.write_file("clean.sh", "rm assets/video.bin; echo x >assets/video.bin");
    let lines = [
        "sh clean.sh",
        "wc -c assets/video.bin; cp main.c build/; echo rebuilt >app",
        "truncate -s 17M new.bin",
        "sh -c 'echo 1 >>new.bin'",
        "rm main.c",
    ];
    let results = project.run_calls_in_mode("auto", lines.map(bash_call));
    assert_each_contains(
        &results,
        &[
            "read-only, since they cannot be restored: video.bin",
            "17825792",
            "code 0",
            "code 0",
            "code 0",
        ],
    );
    assert_eq!(project.read_file("app"), "rebuilt\n");
    continue_session(&project, "/undo\n").assert_contains("restored main.c");
}

#[test]
fn undo_keeps_a_file_that_may_be_the_only_copy() {
    for (line, kept_path) in [
        ("gzip assets/video.bin", "assets/video.bin.gz"),
        ("mv assets/video.bin moved", "moved"),
        ("tar cf build.tar build; rm -r build", "build.tar"),
        ("mv assets/video.bin main.c", "main.c.loom-kept"),
    ] {
        let project = create_project();
        run_turn(&project, [bash_call(line)]);
        continue_session(&project, "/undo\n").assert_contains(kept_path);
        assert!(project.exists(kept_path), "{line}");
        assert_eq!(project.read_file("main.c"), "source");
    }
}

#[test]
fn undo_reports_a_copy_of_each_version_that_it_replaces() {
    let project = create_project();
    run_turn(
        &project,
        [bash_call("cat build/data >main.c; rm build/data")],
    );
    let report = continue_session(&project, "/undo\n");
    let copy_path = report
        .split_once("kept the replaced versions as ")
        .unwrap()
        .1
        .trim();
    assert_eq!(project.read_file(copy_path), "only copy");
    assert_eq!(project.read_file("main.c"), "source");
}

#[test]
fn a_missing_or_damaged_store_or_index_is_rebuilt() {
    for damage in [
        "rm ~/.loom/undo/v1/*",
        "rm -r ~/.loom/undo/index",
        "truncate -s 40 ~/.loom/undo/index/*",
        "printf edited >main.c",
    ] {
        let project = create_project();
        run_turn(&project, [bash_call("sh -c true")]);
        project.run_shell(damage);
        let expected = project.read_file("main.c");
        run_turn(&project, [bash_call("rm main.c")]);
        continue_session(&project, "/undo\n");
        assert_eq!(project.read_file("main.c"), expected, "{damage}");
    }
}

#[test]
fn auto_asks_when_the_store_cannot_take_a_file() {
    let project =
        Project::with_files(&[("main.c", "source"), ("~/.loom/undo/v1", "not a directory")]);
    project.run_calls_in_mode("auto", [bash_call("rm main.c")])[0]
        .assert_contains("needs approval");
    assert!(project.exists("main.c"));
}

#[test]
fn auto_asks_before_it_changes_an_older_file_in_a_generated_directory() {
    let lines = [
        ": >build/data",
        "mv build/data x",
        "ls build/* | xargs rm",
        "echo 1 >build/new",
        "echo 2 >build/new",
    ];
    let results = create_project().run_calls_in_mode("auto", lines.map(bash_call));
    assert_each_contains(
        &results,
        &["approval", "approval", "approval", "code 0", "code 0"],
    );
}

#[test]
fn a_small_ignored_directory_with_an_ambiguous_name_is_covered() {
    let project = Project::with_files(&[(".gitignore", "out"), ("out/result.csv", "only copy")]);
    run_turn(&project, [bash_call("sh -c 'rm -r out'")]);
    continue_session(&project, "/undo\n");
    assert_eq!(project.read_file("out/result.csv"), "only copy");
}

#[test]
fn deleting_the_projects_own_directory_can_be_undone() {
    let project = Project::with_files(&[("a", "A"), ("src/b", "B")]);
    let server =
        Server::scripted([bash_call(&format!("rm -rf {}", project.root.display()))]).then_answer(1);
    project
        .run_loom(&server, &["--mode", "full"], "go\n/undo\n")
        .assert_status(0)
        .stdout
        .assert_contains("changed: a, src/b");
    assert_eq!(project.run_shell("cat a src/b"), "AB");
}
