//! `edit_file` and `write_file` keep every byte outside the change, and never guess.

use crate::support::*;

fn encode_utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let before16 = encode_utf16("\u{feff}é=1\r\n");
    let after16 = encode_utf16("\u{feff}é=2\r\nb\r\n");
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (
            b"a\r\nb\r\nc\r\n",
            "a\nb",
            "a\nX\nb",
            b"a\r\nX\r\nb\r\nc\r\n",
        ),
        (b"a\r\nb\nc\rd", "b", "B", b"a\r\nB\nc\rd"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nC", b"A\r\nb\nC\r\n"),
        (b"\xEF\xBB\xBFx=1\n", "x=1", "x=2", b"\xEF\xBB\xBFx=2\n"),
        (b"# na\xEFve\nn=1\n", "n=1", "n=2", b"# na\xEFve\nn=2\n"),
        (&before16, "é=1", "é=2\nb", &after16),
        (b"P", "P", r"$$ $& $' $1 ${x} \1", br"$$ $& $' $1 ${x} \1"),
        (b"a  \nb\n", "a\nb", "a\nc", b"a  \nc\n"),
        (
            b"    if a:\n        b\n",
            "if a:\n    b\n",
            "if a:\n    c\n    d\n",
            b"    if a:\n        c\n        d\n",
        ),
        (
            b"a\nb\nc\n",
            "     2\tb\n     3\tc",
            "     2\tB\n     3\tc",
            b"a\nB\nc\n",
        ),
        (
            b"if a {\r\n  x = 1;\r\n}",
            "if a { x = 1; }",
            "if a { x = 2; }",
            b"if a {\r\n  x = 2;\r\n}",
        ),
        (b"", "", "b", b"b"),
    ];
    for (before, old, new, after) in cases {
        let project = Project::empty();
        project.write_file("f", before);
        let result = project.run_call(edit_call("f", old, new));
        assert_eq!(
            std::fs::read(project.path("f"))
                .unwrap()
                .escape_ascii()
                .to_string(),
            after.escape_ascii().to_string(),
            "{result}"
        );
    }
}

#[test]
fn an_ambiguous_or_unmatched_edit_is_refused_with_the_cause() {
    for (before, old, new, cause) in [
        (
            "a\nn += 1\nb\nc\nd\ne\nn += 1\n",
            "n += 1",
            "n += 2",
            "2 places (lines 2, 7)",
        ),
        (
            "  x\n  y\n    x\n    y\n",
            "x\ny",
            "z",
            "2 places (lines 1, 3)",
        ),
        ("aaa", "aa", "b", "2 places"),
        (
            "let a;\nlet total = 0;\n",
            "let totl = 0;",
            "",
            "at line 2:\nlet total = 0;",
        ),
        ("all:\n\techo a\n", "    echo a", "    echo b", "tabs"),
        (
            "fn a() {\n    one();\n    two();\n    three();\n}\n",
            "one();\n    two();\n    three();",
            "// ... existing code ...",
            "real code",
        ),
        ("a\0b", "a", "b", "binary"),
    ] {
        let project = Project::with_files(&[("f", before)]);
        project
            .run_call(edit_call("f", old, new))
            .assert_contains("Error")
            .assert_contains(cause);
        assert_eq!(project.read_file("f"), before);
    }
}

#[test]
fn all_replaces_every_exact_match() {
    let project = Project::with_files(&[("f", "a a\r\na")]);
    project.run_call(tool_call(
        "edit_file",
        json!({"path": "f", "old_string": "a", "new_string": "b", "all": true}),
    ));
    assert_eq!(project.read_file("f"), "b b\r\nb");
}

#[test]
fn a_write_keeps_the_way_the_file_is_saved() {
    let project = Project::empty();
    project.write_file("f", b"\xEF\xBB\xBFa\r\nna\xEFve\nc\r\n");
    project.run_calls([
        read_call("f"),
        write_call("f", "a\nna\u{fffd}ve\nX\nc"),
        write_call("deep/er/data", "1\tred\n2\tblue\n"),
    ]);
    assert_eq!(
        std::fs::read(project.path("f")).unwrap(),
        b"\xEF\xBB\xBFa\r\nna\xEFve\nX\r\nc\r\n"
    );
    assert_eq!(project.read_file("deep/er/data"), "1\tred\n2\tblue\n");
}

#[test]
fn a_write_is_refused_unless_the_model_has_seen_the_whole_current_file() {
    let project = Project::with_files(&[("f", "a\nb\n")]);
    let page = |offset| {
        tool_call(
            "read_file",
            json!({"path": "f", "offset": offset, "limit": 1}),
        )
    };
    let results = project.run_calls([
        write_call("f", "1"),
        page(1),
        write_call("f", "2"),
        page(2),
        bash_call("echo c >> f"),
        write_call("f", "3"),
    ]);
    results[0].assert_contains("not read all of it");
    results[2].assert_contains("not read all of it");
    results[5].assert_contains("has changed since");
    assert_eq!(project.read_file("f"), "a\nb\nc\n");
    project.run_calls([
        page(1),
        page(2),
        page(3),
        edit_call("f", "a", "A"),
        write_call("f", "4\n"),
    ]);
    assert_eq!(project.read_file("f"), "4\n");
}

#[test]
fn a_file_that_a_compaction_dropped_counts_as_unread() {
    let project = Project::with_files(&[("f", &generate_prose(1, 3000))]);
    let server = Server::scripted([
        read_call("f"),
        text_reply("a"),
        text_reply("Summary."),
        write_call("f", "x"),
    ])
    .then_answer(1);
    project
        .run_loom(&server, &["--mode", "full"], "one\n/compact\ntwo\n")
        .assert_status(0)
        .stdout
        .assert_contains("compacted")
        .assert_contains("not read all of it");
}

#[test]
fn placeholders_and_line_numbers_never_reach_a_file() {
    let code: String = (0..200).map(|n| format!("step_{n}();\n")).collect();
    let project = Project::with_files(&[("f", &code), ("stub.py", "def f():\n    return 1\n")]);
    let results = project.run_calls([
        read_call("f"),
        write_call(
            "f",
            "step_0();\n// ... rest of the code unchanged ...\nstep_199();\n",
        ),
        write_call("f", "1\tstep_0();\n2\tstep_1();\n"),
        read_call("stub.py"),
        write_call("stub.py", "def f():\n    ...\n"),
    ]);
    results[1].assert_contains("`// ... rest of the code unchanged ...`");
    results[2].assert_contains("line numbers");
    assert_eq!(
        [project.read_file("f"), project.read_file("stub.py")],
        [code, "def f():\n    ...\n".into()]
    );
}

#[test]
fn modes_and_links_stay_and_no_temporary_file_is_left() {
    let project = Project::with_files(&[("run.sh", "a\n"), ("real.txt", "a\n"), ("locked", "a\n")]);
    project.run_shell("chmod 755 run.sh; chmod 444 locked; ln -s real.txt link.txt");
    project.run_calls(
        ["run.sh", "link.txt", "locked"]
            .into_iter()
            .flat_map(|name| {
                [
                    edit_call(name, "a", "b"),
                    read_call(name),
                    write_call(name, "c\n"),
                ]
            }),
    );
    let seen =
        project.run_shell("test -x run.sh; readlink link.txt; cat run.sh real.txt locked; ls -A");
    assert_eq!(
        seen.split_whitespace().collect::<Vec<_>>().join(" "),
        "real.txt c c a link.txt locked real.txt run.sh"
    );
}

#[test]
fn a_change_during_the_question_is_not_overwritten() {
    let project = Project::with_files(&[("f", "a\n")]);
    let server = Server::scripted([read_call("f"), write_call("f", "model\n")]).then_answer(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal.enter_line("go").expect("Write f?");
    project.write_file("f", "a\nmine\n");
    terminal
        .answer_question("y")
        .expect("❯")
        .run_line("/undo")
        .screen()
        .assert_not_contains("changed: f");
    assert_eq!(project.read_file("f"), "a\nmine\n");
}

#[test]
fn the_model_sees_the_changed_lines_and_a_syntax_error_that_it_made() {
    let project = Project::with_files(&[
        ("a.json", "{\"a\": 1}"),
        ("b.toml", "b = 1\n"),
        ("c.json", "// comment\n{}"),
    ]);
    let results = project.run_calls([
        edit_call("a.json", "1", "1,"),
        edit_call("b.toml", "1", "\"x"),
        edit_call("c.json", "{}", "[]"),
    ]);
    results[0]
        .assert_contains("now:\n{\"a\": 1,}")
        .assert_contains("syntax error");
    results[1]
        .assert_contains("syntax error")
        .assert_contains("line 1");
    results[2].assert_not_contains("syntax error");
}

#[test]
fn a_number_that_is_code_is_not_taken_for_a_line_number() {
    let project = Project::with_files(&[("f", "    404: \"Not found\",\n")]);
    project
        .run_call(edit_call(
            "f",
            "    400: \"Not found\",",
            "    400: \"Bad\",",
        ))
        .assert_contains("not in the file");
}

#[test]
fn placeholder_detection_depends_on_how_much_code_is_removed() {
    let code: String = (0..40).map(|n| format!("f{n}()\n")).collect();
    let project = Project::with_files(&[("f", &code)]);
    for comment in ["# ...", "# (unchanged)", "# rest of the functions here"] {
        project.run_calls([
            read_call("f"),
            write_call("f", &format!("f0()\n{comment}\n")),
        ])[1]
            .assert_contains("would replace real code");
    }
    project.run_calls([
        read_call("f"),
        write_call("f", &(code + "# Leave existing files unchanged\n")),
    ])[1]
        .assert_contains("Replaced");
}

#[test]
fn an_exact_match_is_replaced_as_written_and_joined_lines_keep_their_layout() {
    let project = Project::with_files(&[("a", "size: 2\n"), ("b", "{\n  \"on\": false\n}\n")]);
    project.run_calls([
        edit_call("a", "2", "size: 5"),
        edit_call("b", r#"{"on":false}"#, r#"{"on":true}"#),
    ]);
    assert_eq!(project.read_file("a"), "size: size: 5\n");
    assert_eq!(project.read_file("b"), "{\n  \"on\": true\n}\n");
}
