//! `/undo`, `/redo`, `/retry` and `/diff`.

use crate::support::*;

/// Runs one turn, and leaves the undo to a second loom, so that the user can act in between.
pub fn run_turn(project: &Project, calls: impl IntoIterator<Item = Reply>) -> RunOutput {
    project
        .run_prompt(&Server::scripted(calls).then_answer(1), "full", "go")
        .assert_status(0)
}

pub fn continue_session(project: &Project, lines: &str) -> String {
    project
        .run_loom(&Server::scripted([]), &["--continue"], lines)
        .assert_status(0)
        .stdout
}

const STATE: &str = "find . -path ./.git -prune -o -print | sort | xargs ls -ld | cut -c1-10; find . -type f -not -path './.git/*' | sort | xargs cksum";

#[test]
fn undo_and_redo_restore_bytes_modes_links_and_directories() {
    let project = Project::with_files(&[
        ("run.sh", "a\r\n"),
        ("old/deep/f", "f"),
        ("moved", "m"),
        ("swap", "file"),
    ]);
    project.run_shell("chmod 755 run.sh; ln -s run.sh link");
    let before = project.run_shell(STATE);
    let script = "echo hi > b.txt; rm -r old link swap; mv moved there; chmod 600 run.sh; mkdir swap; echo x > swap/x";
    let run = run_turn(
        &project,
        [
            edit_call("run.sh", "a", "b"),
            write_call("new/dir/n.txt", "n"),
            bash_call(script),
        ],
    );
    run.stderr.assert_contains(
        "changed: b.txt, link, moved, new/dir/n.txt, old/deep/f, run.sh, swap, swap/x, there",
    );
    let after = project.run_shell(STATE);
    continue_session(&project, "/diff\n")
        .assert_contains("b.txt (new)\n      1 + hi")
        .assert_contains("run.sh\n      1 - a\n      1 + b");
    continue_session(&project, "/undo\n/undo\n")
        .assert_contains("undid: go")
        .assert_contains("removed b.txt")
        .assert_contains("nothing to undo")
        .assert_not_contains("alone");
    assert_eq!(project.run_shell(STATE), before);
    continue_session(&project, "/redo\n/redo\n").assert_contains("nothing to redo");
    assert_eq!(project.run_shell(STATE), after);
}

#[test]
fn undo_removes_one_turn_at_a_time_from_the_files_and_the_context() {
    let project = Project::with_files(&[("f", "1")]);
    let server = Server::scripted([
        edit_call("f", "1", "2"),
        text_reply("a"),
        edit_call("f", "2", "3"),
        text_reply("b"),
        text_reply("c"),
        text_reply("d"),
    ]);
    project
        .run_loom(
            &server,
            &["--mode", "full"],
            "one\ntwo\n/undo\nthree\n/redo\n/retry\n",
        )
        .assert_status(0)
        .stdout
        .assert_contains("nothing to redo");
    assert_eq!(
        (
            project.read_file("f").as_str(),
            server.last_chat().roles().as_str()
        ),
        ("2", "suatau")
    );
    assert_eq!(server.last_chat().messages(), server.chats()[4].messages());
    continue_session(&project, "/undo\n/undo\n");
    assert_eq!(project.read_file("f"), "1");
}

#[test]
fn the_users_own_work_is_untouched() {
    let project = Project::with_files(&[("a", "1\n"), ("b", "1\n")]);
    project.run_shell("git init -q; git add .; git commit -qm 1; echo s >> b; git stash -q; echo staged >> a; git add a; echo unstaged >> a");
    let git = || project.run_shell("git diff --cached; git stash list; git log --format=%H");
    let before = git();
    run_turn(
        &project,
        [edit_call("a", "1", "2"), bash_call("echo 2 >> b")],
    );
    project.run_shell("echo mine > mine; echo mine >> b");
    continue_session(&project, "/undo\n")
        .assert_contains("restored a")
        .assert_contains("left b alone: it was changed since");
    assert_eq!(
        ["a", "b", "mine"].map(|name| project.read_file(name)),
        ["1\nstaged\nunstaged\n", "1\n2\nmine\n", "mine\n"]
    );
    assert_eq!(git(), before);
}

#[test]
fn after_a_commit_no_file_is_restored() {
    let project = Project::with_files(&[("a", "1")]);
    project.run_shell("git init -q; git add .; git commit -qm 1");
    run_turn(
        &project,
        [edit_call("a", "1", "2"), bash_call("git commit -qam 2")],
    );
    continue_session(&project, "/undo\n").assert_contains("HEAD has moved");
    assert_eq!(project.read_file("a"), "2");
}

#[test]
fn small_ignored_files_are_covered_and_build_directories_are_not() {
    let project = Project::with_files(&[
        (".gitignore", "*.db\ndata/\nbuild/\n"),
        ("a.db", "a"),
        ("data/b", "b"),
        ("build/old.o", "o"),
        ("build/edited", "1"),
    ]);
    let calls = [
        edit_call("build/edited", "1", "2"),
        bash_call(
            "gzip a.db; mv data moved; touch build/new.o; echo 3 >build/edited; rm .gitignore",
        ),
    ];
    run_turn(&project, calls)
        .stderr
        .assert_not_contains("changed: build/new.o");
    continue_session(&project, "/undo\n").assert_not_contains("alone");
    assert_eq!(
        project.run_shell("cat a.db data/b build/edited; ls . build | xargs"),
        "ab1.: a.db build data build: edited new.o old.o\n"
    );
}

#[test]
fn a_terminal_asks_about_changes_seen_around_a_command() {
    let project = Project::empty();
    let server =
        Server::scripted([write_call("edited", "x"), bash_call("touch seen")]).then_answer(1);
    project
        .open_terminal(&server, &["--mode", "full"])
        .run_line("go")
        .enter_line("/undo")
        .expect("    seen")
        .answer_question("n")
        .expect("❯");
    assert_eq!(
        ["edited", "seen"].map(|name| project.exists(name)),
        [false, true]
    );
}

#[test]
fn a_save_during_the_question_is_the_users() {
    let project = Project::empty();
    let server = Server::scripted([bash_call("sh -c true")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal.enter_line("go").expect("Run this command?");
    project.write_file("mine", "x");
    terminal
        .answer_question("y")
        .expect("❯")
        .run_line("/undo")
        .screen()
        .assert_not_contains("mine");
    assert!(project.exists("mine"));
}

#[test]
fn what_undo_cannot_cover_is_reported_before_the_command() {
    let project = Project::empty();
    std::fs::File::create(project.path("huge"))
        .unwrap()
        .set_len(17 << 20)
        .unwrap();
    run_turn(&project, [bash_call("rm huge")])
        .stderr
        .assert_contains("a size limit or its disk space: huge");
    continue_session(&project, "/undo\n")
        .assert_contains("left huge alone")
        .assert_not_contains("restored");
    let server = Server::scripted([bash_call("sh -c true")]).then_answer(1);
    run_command(
        project
            .build_loom_command(&server, &["--mode", "full", "-p", "go"])
            .current_dir(&project.home),
        "",
    )
    .assert_status(0)
    .stderr
    .assert_contains("not tracked");
}

#[test]
fn retry_after_a_refused_prompt_sends_that_prompt_and_undoes_nothing() {
    let project = Project::with_files(&[("a.png", "PNG")]);
    let server = Server::scripted([write_call("made", "x")]).then_answer(1);
    let run = project
        .run_loom(
            &server,
            &["--mode", "full"],
            "make it\nsee @a.png\n/retry\n",
        )
        .assert_status(1);
    assert!(
        project.exists("made") && run.stderr.matches("cannot see images").count() == 2,
        "{}",
        run.stderr
    );
}

#[test]
fn undo_covers_tracked_or_edited_ignored_files_and_directory_modes() {
    let project = Project::with_files(&[
        ("kept.log", "1"),
        ("hidden/a", "1"),
        (".ignore", "hidden"),
        ("private/a", ""),
    ]);
    project.run_shell(
        "git init -q; git add .; echo '*.log' >.gitignore; printf 1 >local.log; chmod 700 private",
    );
    let command = bash_call("echo 3 | tee kept.log local.log hidden/a; rm -r private");
    let server = Server::scripted([edit_call("local.log", "1", "2"), command]).then_answer(1);
    project
        .run_loom(&server, &["--mode", "full"], "go\n/undo\n")
        .assert_status(0);
    project
        .run_shell("cat kept.log local.log hidden/a; ls -ld private")
        .assert_contains("111drwx------");
}

#[test]
fn any_file_name_and_any_nested_repository_is_covered() {
    let project = Project::with_files(&[
        ("lib/source.c", "c"),
        ("lib/dist/tracked", "t"),
        ("lib/.gitignore", "dist"),
    ]);
    project.run_shell(r"git -C lib init -q; git -C lib add -f .; git -C lib commit -qm 1; git init -q; git submodule -q add ./lib; printf n >$'caf\xe9\n.txt'; ln -s $'\xff' link");
    run_turn(
        &project,
        [bash_call("rm *.txt link lib/source.c lib/dist/tracked")],
    );
    continue_session(&project, "/undo\n").assert_not_contains("alone");
    assert_eq!(
        project.run_shell("cat *.txt lib/source.c lib/dist/tracked; readlink link | od -An -tx1"),
        "nct ff 0a\n"
    );
}

#[test]
fn uncommitted_work_returns_after_a_hard_reset() {
    let project = Project::with_files(&[("edited", "1"), ("clean", "1")]);
    project.run_shell("git init -q; git add .; git commit -qm 1; echo 2 >clean; git commit -qam 2; echo uncommitted >edited");
    run_turn(&project, [bash_call("git reset -q --hard HEAD~1")]);
    continue_session(&project, "/undo\n")
        .assert_contains("restored edited")
        .assert_contains("use git for clean");
    assert_eq!(project.read_file("edited"), "uncommitted\n");
}

#[test]
fn another_processs_edit_is_not_reverted() {
    let wait = "touch started; until test -e ../go; do sleep 0.01; done";
    // The text of the first command excludes the edit. For the second, only another loom's is known.
    for (line, is_other_loom) in [(wait.to_owned(), false), (format!("sh -c '{wait}'"), true)] {
        let project = Project::with_files(&[("main.c", "old")]);
        let server = Server::scripted([bash_call(&line)]).then_answer(1);
        let mut terminal = project.open_terminal(&server, &["--mode", "full"]);
        terminal.enter_line("go");
        wait_until(|| project.exists("started"), || "the command".into());
        if is_other_loom {
            project.run_call(edit_call("main.c", "old", "new"));
        } else {
            project.write_file("main.c", "new");
        }
        project.write_file("../go", "");
        terminal
            .expect("changed: started")
            .enter_line("/undo")
            .answer_question("y")
            .expect("removed started");
        assert_eq!(project.read_file("main.c"), "new");
    }
}

#[test]
fn a_command_is_undone_after_any_signal_and_a_later_edit_is_kept() {
    for (signal, mode) in [
        ("HUP", "full"),
        ("TERM", "auto"),
        ("KILL", "full"),
        ("KILL", "auto"),
    ] {
        let project = Project::with_files(&[("a", "1"), ("b", "1"), ("later", "1")]);
        let server = Server::scripted([bash_call("echo 2 >a; rm b; echo ran$?; sh -c 'sleep 99'")]);
        let mut terminal = project.open_terminal(&server, &["--mode", mode]);
        terminal.enter_line("go").expect("ran0").send_signal(signal);
        terminal.wait_for_exit();
        // A file's time can lag the clock by one tick, so the edit is repeated until it is the later one.
        let has_later_edit = || {
            project.write_file("later", "2");
            project
                .run_shell(
                    "find ~/.loom/undo/running -name '*.end' ! \\( -mtime -1 -a ! -newer later \\)",
                )
                .is_empty()
        };
        wait_until(has_later_edit, || "the command's end".into());
        project
            .run_loom(&server, &["--continue"], "/undo\n")
            .assert_status(0)
            .stdout
            .assert_contains("restored a, b\n");
        assert_eq!(project.run_shell("cat a b later"), "112");
    }
}
