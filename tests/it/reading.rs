//! `read_file`, `list_files` and `search`.

use crate::support::*;

fn list_call() -> Reply {
    tool_call("list_files", json!({}))
}

#[test]
fn a_long_file_comes_in_pages() {
    let project = Project::with_files(&[
        (
            "f",
            &(1..=50_000)
                .map(|n| format!("line {n}\r\n"))
                .collect::<String>(),
        ),
        ("empty", ""),
    ]);
    let page = |offset, limit| {
        tool_call(
            "read_file",
            json!({"path": "f", "offset": offset, "limit": limit}),
        )
    };
    let results = project.run_calls([
        read_call("f"),
        page(60_000, 1),
        page(49_999, 9),
        read_call("empty"),
    ]);
    let shown = results[0].lines().count() - 1;
    results[0].assert_contains(&format!(
        "line {shown}\n[Lines 1-{shown} of 50000. Go on with offset={}.]",
        shown + 1
    ));
    assert!(results[0].len() / 4 < 8192 / 4);
    results[1].assert_contains("only 50000 lines");
    assert_eq!(
        results[2..],
        [
            "line 49999\nline 50000\n[Lines 49999-50000 of 50000.]",
            "[The file is empty.]"
        ]
    );
}

#[test]
fn one_huge_line_is_cut_and_its_match_is_shown() {
    let project = Project::with_files(&[(
        "app.min.js",
        &format!("{0}needle{0}", "a=1;".repeat(250_000)),
    )]);
    let results = project.run_calls([search_call("needle"), read_call("app.min.js")]);
    results[0]
        .assert_contains("app.min.js:1:…")
        .assert_contains("a=1;needlea=1;")
        .assert_contains("cut");
    results[1].assert_contains("is cut here");
    assert!(results.iter().all(|result| result.len() < 8192));
}

#[test]
fn a_binary_or_special_file_gets_a_short_error() {
    let project = Project::with_files(&[("p.png", "\u{89}PNG\0\0needle"), ("d/x", "")]);
    project.run_shell("mkfifo pipe");
    let in_pipe = tool_call("search", json!({"pattern": "a", "path": "pipe"}));
    let results = project.run_calls([
        read_call("p.png"),
        read_call("d"),
        read_call("pipe"),
        search_call("needle"),
        in_pipe,
        edit_call("pipe", "a", "b"),
    ]);
    assert_each_contains(
        &results,
        &[
            "binary",
            "folder",
            "pipe",
            "No matches",
            "No matches",
            "special file",
        ],
    );
    results.concat().assert_not_contains("PNG");
}

#[test]
fn listings_and_searches_are_sorted_and_skip_what_git_ignores() {
    let files = [
        (".gitignore", "build/\n"),
        ("b.txt", "hit"),
        (".hidden", "hit"),
        ("a/c.rs", "hit"),
        ("build/o", "hit"),
        (".git/x", "hit"),
    ];
    let project = Project::with_files(&files);
    project.run_shell("ln -s . loop; mkdir void");
    let results = project.run_calls([
        list_call(),
        search_call("hit"),
        tool_call("search", json!({"pattern": "HIT|hit", "glob": "*.rs"})),
    ]);
    assert_eq!(
        results[0],
        ".gitignore\n.hidden\na/c.rs\nb.txt\nloop\nvoid/ (0 entries)"
    );
    assert_eq!(
        results[1..],
        [".hidden:1:hit\na/c.rs:1:hit\nb.txt:1:hit", "a/c.rs:1:hit"]
    );
}

#[test]
fn a_large_tree_is_truncated_with_the_omitted_count() {
    let project = Project::with_files(&[("small/one", "")]);
    (0..1500).for_each(|n| project.write_file(&format!("big/file{n}"), "hit\n"));
    let results = project.run_calls([
        list_call(),
        tool_call("list_files", json!({"path": "big"})),
        search_call("hit"),
    ]);
    assert_eq!(results[0], "big/ (1500 entries)\nsmall/one");
    results[1].assert_contains("more entries are not shown");
    results[2]
        .assert_contains("big/file0:1:hit")
        .assert_contains("1400 more matches");
}

#[test]
fn patterns_with_metacharacters_are_found() {
    let project = Project::with_files(&[("f", "run(--force)\r\nitems[0]\r\n")]);
    let results = project.run_calls([
        search_call("--force"),
        search_call("run("),
        search_call("items[0]"),
        search_call(r"\)$"),
    ]);
    results
        .iter()
        .for_each(|result| _ = result.assert_contains("f:"));
    results[1].assert_contains("plain text");
}

#[test]
fn a_missing_path_gets_the_nearest_real_ones() {
    Project::with_files(&[("src/parser.rs", ""), ("other", "")])
        .run_call(read_call("praser.rs"))
        .assert_contains("Nearest paths: src/parser.rs")
        .assert_not_contains("other");
}

#[test]
fn a_glob_may_be_a_folder_an_extension_or_a_list_call() {
    let project = Project::with_files(&[("src/x/a.rs", "hit"), ("b.txt", "hit")]);
    for glob in ["src", "src/", ".rs", "*.py, *.rs", "*.{py,rs}", "!*.txt"] {
        assert_eq!(
            project.run_call(tool_call("search", json!({"pattern": "hit", "glob": glob}))),
            "src/x/a.rs:1:hit"
        );
    }
}
