//! A call runs as written, or is refused with the reason.

use crate::support::*;
use rustix::fs::{XattrFlags, getxattr, setxattr};

#[test]
fn an_undeclared_argument_is_honoured_or_refused() {
    let project = Project::with_files(&[("notes.txt", ""), ("scratch/notes.txt", "")]);
    let results = project.run_calls([
        tool_call("bash", json!({"command": "rm notes.txt", "workdir": "scratch", "description": "Clean up"})),
        tool_call("bash", json!({"command": "rm notes.txt", "dry_run": true})),
        tool_call("bash", json!({"command": "rm notes.txt", "cwd": "absent"})),
        tool_call("bash", json!({"command": "rm notes.txt", "timeout": 120_000})),
        text_reply(r#"<tool_call>{"name":"bash","arguments":{"command":"rm notes.txt"},"cwd":"scratch"}</tool_call>"#),
        tool_call("write_file", json!({"path": "new", "content": "x", "append": true})),
        tool_call("read_file<|channel|>commentary", json!({"path": "notes.txt"})),
    ]);
    let expected = [
        "exit code 0",
        "no argument `dry_run`",
        "cwd is not a directory",
        "in seconds",
        "exit code 1",
        "no argument `append`",
        "empty",
    ];
    assert_each_contains(&results, &expected);
    assert_eq!(project.run_shell("find . -type f"), "./notes.txt\n");
}

#[test]
fn a_doubtful_edit_is_refused_with_its_cause() {
    let shift_jis = b"rem \x95\\\x8e\xa6\ncd a\\b\n";
    let cases: &[(&[u8], Value, &str)] = &[
        (
            b"ok = a&b\n",
            json!(["ok = a & b", "ok = a and b"]),
            "not in the file",
        ),
        (
            b"if a:\n    x  = 1\n",
            json!(["x = 1", "  x = 2"]),
            "not in the file",
        ),
        (
            b"for x:\n        use(x)\n",
            json!(["    use(x)", "    check(x)\n    use(x)"]),
            "indentation",
        ),
        (
            b"if a:\n    b\n",
            json!(["        b", "    c"]),
            "indentation",
        ),
        (
            b"{\n    200: 'ok',\n}\n",
            json!(["2:     200: 'ok',", "2:     200: 'ok',\n    404: 'no',"]),
            "not in the file",
        ),
        (
            b"a\n'ok',\n",
            json!(["200: 'ok',", "201: 'new',"]),
            "not in the file",
        ),
        (b"if a:\n    b\n", json!(["b", "    c"]), "indentation"),
        (b"if a:\n    b\n", json!(["b", "b\nc"]), "indentation"),
        (b"if a:\n    b\n    c\n", json!(["b\n", ""]), "indentation"),
        (
            b"max = 10\n",
            json!(["x = 1", "x = 2"]),
            "inside a longer word",
        ),
        (b"a\nb\n", json!(["b", "2: c"]), "line number"),
        (b"a()\n", json!(["a()", r"a()\nb()"]), "escaped twice"),
        (
            b"p = None\n",
            json!(["None", "'C:\root'"]),
            "carriage return",
        ),
        (b"python: 3.9\n", json!([3.9, 3.1]), "must be a string"),
        (b"p = None\n", json!(["None", "r'\u{8}id'"]), "backspace"),
        (
            b"def f():\n    pass\n",
            json!(["pass", r"a()\n    b()"]),
            "escaped twice",
        ),
        (b"a\nb\n", json!([r"a\nb", "c"]), "escaped twice"),
        (shift_jis, json!(["\\\u{fffd}", "x"]), "not in the file"),
        (b"\x95\\ x\n", json!(["\\ x", "/ x"]), "part of a character"),
        (b"caf\xe9 x\n", json!([" x", " \u{e9}"]), "not UTF-8"),
        (
            "a\u{a0}b\n".as_bytes(),
            json!(["a b", "c"]),
            "Only the file has U+00A0",
        ),
        (
            "say \u{201c}hi\u{201d}\n".as_bytes(),
            json!(["say \"hi\"", "c"]),
            "U+201C, U+201D",
        ),
        (
            "cafe\u{301}!\n".as_bytes(),
            json!(["caf\u{e9}!", "c"]),
            "U+0301. Only old_string has U+00E9",
        ),
    ];
    for (content, strings, cause) in cases {
        let project = Project::empty();
        project.write_file("f.py", content);
        let call = tool_call(
            "edit_file",
            json!({"path": "f.py", "old_string": strings[0], "new_string": strings[1]}),
        );
        project.run_call(call).assert_contains(cause);
        assert_eq!(std::fs::read(project.path("f.py")).unwrap(), *content);
    }
}

#[test]
fn an_escape_inside_a_literal_is_written_as_it_is() {
    let project = Project::with_files(&[("a.js", "log(\"a\");\nsplit(x);\n")]);
    project.run_calls([
        edit_call("a.js", "a\"", r#"a\n\n\"b\"\n""#),
        edit_call("a.js", "(x)", r"(/\n\n/)"),
        write_call("a.tex", r"\newline\noindent"),
    ]);
    assert_eq!(
        project.read_file("a.js"),
        "log(\"a\\n\\n\\\"b\\\"\\n\");\nsplit(/\\n\\n/);\n"
    );
    assert!(project.exists("a.tex"));
}

#[test]
fn an_ambiguous_text_call_is_retried_and_writes_nothing() {
    let tagged = |content: &str| {
        format!(
            "<tool_call>\n<function=write_file>\n<parameter=path>\na\n</parameter>\n<parameter=content>\n{content}\n</function>\n</tool_call>\n"
        )
    };
    let json = |content: &str| {
        format!(
            r#"<tool_call>{{"name":"write_file","arguments":{{"path":"a","content":"{content}"}}}}</tool_call>"#
        )
    };
    for text in [
        tagged("one") + &tagged("two\n</parameter>"),
        tagged("<parameter>x</parameter>\n</job>\n</parameter>"),
        json(r"\bid\d+"),
        json(r"C:\new\dir"),
        json(r#"end = "}}" + x"#),
        json(r#"one","content":"two"#),
        json("one") + "<tool_call>{broken</tool_call>",
    ] {
        let project = Project::empty();
        let server = Server::scripted([text_reply(&text), json_reply(json!({"answer": "No."}))]);
        project
            .run_prompt(&server, "full", "go")
            .assert_status(0)
            .stderr
            .assert_contains("could not be parsed");
        assert!(!project.exists("a"), "{text}");
    }
}

#[test]
fn a_path_matches_its_only_confusable_name() {
    let project =
        Project::with_files(&[("re\u{301}sume\u{301}/it\u{2019}s\u{202f}PM.txt", "found")]);
    assert_eq!(
        project.run_call(read_call("r\u{e9}sum\u{e9}/it's PM.txt")),
        "found"
    );
}

#[test]
fn a_mapped_path_is_reported() {
    let project = Project::with_files(&[("a.txt", "")]);
    let server = Server::scripted([read_call("/home/nobody/app/a.txt")]).then_answer(1);
    project
        .run_prompt(&server, "ask", "go")
        .assert_status(0)
        .stderr
        .assert_contains("/home/nobody/app/a.txt does not exist, so the call uses a.txt");
}

#[test]
fn an_edit_keeps_extended_attributes_and_reports_a_broken_hard_link() {
    let project = Project::with_files(&[("a", "old\n")]);
    setxattr(project.path("a"), "user.tag", b"value", XattrFlags::empty()).unwrap();
    project.run_shell("ln a ../link");
    project
        .run_call(edit_call("a", "old", "new"))
        .assert_contains("hard link");
    let mut value = [0; 5];
    getxattr(project.path("a"), "user.tag", &mut value).unwrap();
    assert_eq!(&value, b"value");
    assert_eq!(project.run_shell("cat a ../link; ls -A"), "new\nold\na\n");
}

#[test]
fn an_edit_is_reported_briefly_and_truthfully() {
    let project = Project::with_files(&[
        ("cr.txt", "one\rtwo\r"),
        ("bundle.js", &("x,".repeat(50_000) + "needle\n")),
    ]);
    let server = Server::scripted([
        edit_call("cr.txt", "two", "three"),
        edit_call("bundle.js", "needle", "pin"),
    ])
    .then_answer(1);
    let run = project.run_prompt(&server, "full", "go").assert_status(0);
    assert_each_contains(&server.tool_results(), &["now:\nthree", "x,pin"]);
    assert!(run.stderr.len() < 2000, "{}", run.stderr);
}

#[test]
fn a_search_includes_tracked_files_that_are_ignored() {
    let project = Project::with_files(&[
        (".gitignore", "*.cfg"),
        ("tracked.cfg", "needle"),
        ("local.cfg", "needle"),
    ]);
    project.run_shell("git init -q; git add -f tracked.cfg");
    assert_eq!(
        project.run_call(search_call("needle")),
        "tracked.cfg:1:needle"
    );
}

#[test]
fn a_mentioned_end_tag_keeps_the_text_before_it() {
    let text = "Reasoning models end with </think>\nand then answer.";
    let run = Project::empty()
        .run_prompt(&Server::scripted([text_reply(text)]), "ask", "go")
        .assert_status(0);
    assert_eq!(run.stdout.trim_end(), text);
}

#[test]
fn a_reply_that_the_server_aborted_is_a_failure() {
    let chunk =
        json!({"choices": [{"delta": {"content": "half of an ans"}, "finish_reason": "abort"}]});
    let reply = Reply {
        plain_response: Some((200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))),
        ..text_reply("")
    };
    let run = Project::empty()
        .run_prompt(
            &Server::with_protocol(Protocol::OpenAi, [reply]),
            "ask",
            "go",
        )
        .assert_status(1);
    run.stderr.assert_contains("finish reason: abort");
    assert_eq!(run.stdout, "");
}

#[test]
fn an_argument_with_an_exact_equivalent_is_converted() {
    let project = Project::with_files(&[("a", "one\ntwo\nthree\nfour\n")]);
    let results = project.run_calls([
        tool_call(
            "read_file",
            json!({"path": "a", "start_line": 2, "end_line": 3, "encoding": "utf-8"}),
        ),
        tool_call(
            "bash",
            json!({"command": "sleep 60", "timeout_ms": 500, "run_in_background": false}),
        ),
    ]);
    results[0]
        .assert_contains("two\nthree")
        .assert_not_contains("four");
    results[1].assert_contains("timed out");
}
