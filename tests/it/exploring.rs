//! Outlines, a search's context, globs, notebooks and URLs.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Serves each path with its status line, headers and body. Returns the address and a request counter.
fn serve_pages(pages: Vec<(&'static str, String)>) -> (String, Arc<AtomicUsize>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let request_count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&request_count);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counter.fetch_add(1, Ordering::SeqCst);
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let page = pages
                .iter()
                .find(|(path, _)| head[0].split(' ').nth(1) == Some(path));
            let response = page.map_or("404 Not Found\r\n\r\n", |(_, response)| response);
            let _ = write!(stream, "HTTP/1.0 {response}");
        }
    });
    (address, request_count)
}

#[test]
fn a_file_that_does_not_fit_comes_with_an_outline() {
    let body = "        total = total + weigh(item, 2)\n".repeat(100);
    let methods: String = (0..30)
        .map(|index| format!("    def step_{index}(self):\n{body}"))
        .collect();
    let project = Project::with_files(&[
        ("big.py", &format!("class Big:\n{methods}")),
        ("small.py", "def f(): pass\n"),
    ]);
    let results = project.run_calls([
        read_call("big.py"),
        tool_call("read_file", json!({"path": "big.py", "offset": 2931})),
        tool_call("read_file", json!({"path": "big.py", "limit": 2})),
        read_call("small.py"),
    ]);
    assert!(results[0].starts_with("class Big:\n    def step_0"));
    results[0]
        .assert_contains("Go on with offset=")
        .assert_contains("\n1-3031 class Big\n 2-102 def step_0\n")
        .assert_contains(" 2931-3031 def step_29");
    assert!(results[1].starts_with("    def step_29"));
    for result in &results[1..] {
        result.assert_not_contains("Outline");
    }
}

#[test]
fn a_match_has_its_definition_and_its_context_once() {
    let project = Project::with_files(&[(
        "a.py",
        "class A:\r\n    def f(self):\r\n        hit(1)\r\n        hit(2)\r\n        end()\r\n\r\n\r\n\r\nhit(3)\r\n",
    )]);
    let results = project.run_calls([
        tool_call("search", json!({"pattern": "hit", "context": 1})),
        search_call("def f"),
        tool_call("search", json!({"pattern": "hit", "context": u64::MAX})),
    ]);
    assert_eq!(
        results[0],
        "[in A.f, lines 2-5]\n2-    def f(self):\na.py:3:        hit(1)\na.py:4:        hit(2)\n5-        end()\n[at the top level]\n8-\na.py:9:hit(3)"
    );
    assert_eq!(results[1], "[in A, lines 1-5]\na.py:2:    def f(self):");
    results[2].assert_contains("context is at most 100");
}

#[test]
fn list_files_takes_a_glob_unless_the_path_exists() {
    let project = Project::with_files(&[
        (".gitignore", "out\n"),
        ("a.rs", ""),
        ("src/b.rs", ""),
        ("src/deep/c.rs", ""),
        ("out/d.rs", ""),
        ("app/[id]/page.ts", ""),
        ("app/i/other.ts", ""),
    ]);
    let cases = [
        ("*.rs", "a.rs\nsrc/b.rs\nsrc/deep/c.rs"),
        ("src/*.rs", "src/b.rs"),
        ("./src/**/{b,c}.rs", "src/b.rs\nsrc/deep/c.rs"),
        ("app/[id]", "app/[id]/page.ts"),
        ("app/[id]/*.ts", "app/[id]/page.ts"),
        (
            "*.go",
            "[No path matches the glob. Ignored files are not listed.]",
        ),
    ];
    let results =
        project.run_calls(cases.map(|(path, _)| tool_call("list_files", json!({"path": path}))));
    assert_eq!(results, cases.map(|(_, expected)| expected));
    let result = project.run_call(tool_call("Glob", json!({"pattern": "c.*", "path": "src"})));
    assert_eq!(result, "src/deep/c.rs");
    let results =
        project.run_calls_in_mode("ask", [tool_call("list_files", json!({"path": "../*"}))]);
    results[0].assert_contains("needs approval");
}

#[test]
fn a_notebook_is_read_and_edited_as_cells() {
    let image = "QUJD".repeat(5000);
    let notebook = json!({"nbformat": 4, "cells": [
        {"cell_type": "markdown", "source": format!("![plot](data:image/png;base64,{image})")},
        {"cell_type": "code", "source": ["x = \"a\"\n", "print(x)"], "outputs": [
            {"output_type": "stream", "text": ["a\n"]},
            {"output_type": "display_data", "data": {"image/png": image, "text/plain": ["<Figure>"]}},
            {"output_type": "error", "ename": "KeyError", "evalue": "'b'", "traceback": ["\x1b[31m"]},
        ]},
    ]});
    for text in [
        format!("{notebook:#}"),
        format!("\u{feff}{notebook:#}").replace('\n', "\r\n"),
        notebook.to_string(),
    ] {
        let project = Project::with_files(&[("a.ipynb", &text)]);
        let results = project.run_calls([
            read_call("a.ipynb"),
            write_call("a.ipynb", "x = 1"),
            edit_call("a.ipynb", "\"a\"\nprint(x)", "\"b\\n\"\ny = x\nprint(y)"),
        ]);
        assert_eq!(
            results[0],
            "[Cell 1, markdown]\n![plot](data:image/png;base64,…)\n[Cell 2, code]\nx = \"a\"\nprint(x)\n[Output]\na\n[Output]\n<Figure> [image/png omitted]\n[Output]\nKeyError: 'b'\n"
        );
        results[1].assert_contains("is a notebook");
        let mut expected = notebook.clone();
        expected["cells"][1]["source"] = json!(["x = \"b\\n\"\n", "y = x\n", "print(y)"]);
        let edited: Value =
            serde_json::from_str(project.read_file("a.ipynb").trim_start_matches('\u{feff}'))
                .unwrap();
        assert_eq!(edited, expected);
    }
}

#[test]
fn a_url_is_read_as_text_after_approval_for_each_host() {
    let (other_address, other_count) = serve_pages(vec![]);
    let (address, request_count) = serve_pages(vec![
        ("/page", "200 OK\r\nContent-Type: text/html\r\n\r\n<script>track()</script><h1>Guide</h1><p>a &lt; b</p>".into()),
        ("/moved", "302 Found\r\nLocation: /page\r\n\r\n".into()),
        ("/away", format!("302 Found\r\nLocation: http://{other_address}/\r\n\r\n")),
        ("/local", "302 Found\r\nLocation: file:///etc/passwd\r\n\r\n".into()),
        ("/loop", "302 Found\r\nLocation: /loop\r\n\r\n".into()),
        ("/binary", "200 OK\r\n\r\n\0\0".into()),
    ]);
    let read_url = |path: &str| read_call(&format!("http://{address}{path}"));
    let project = Project::empty();
    project.run_calls_in_mode("auto", [read_url("/page")])[0].assert_contains("needs approval");
    project.write_config(&format!("deny = ['{address}']"));
    project
        .run_call(read_url("/page"))
        .assert_contains("declined");
    assert_eq!(request_count.load(Ordering::SeqCst), 0);

    project.write_config(&format!("allow_hosts = ['{address}']"));
    let results = project.run_calls_in_mode(
        "ask",
        ["/moved", "/away", "/local", "/loop", "/binary", "/missing"].map(read_url),
    );
    assert_each_contains(
        &results,
        &[
            "# Guide\na < b",
            "needs approval",
            "not an http or https URL",
            "more than 5 times",
            "binary data",
            "404",
        ],
    );
    results[0].assert_not_contains("track");
    assert_eq!(other_count.load(Ordering::SeqCst), 0);
}

#[test]
fn a_cell_edit_changes_no_output_key_or_other_cell() {
    let build_notebook = |first: &str, second: &str| {
        format!(
            r#"{{"metadata": {{"name": "df"}}, "cells": [{{"cell_type": "code", "source": {first}, "outputs": [{{"text": "df hello \u00e9"}}]}}, {{"cell_type": "code", "source": {second}}}]}}"#
        )
    };
    let (first, second) = (r#"["df = '\u00e9'\n","hello(df)"]"#, r#""source(df)""#);
    for (old, new, all, expected) in [
        (
            "df",
            "n",
            true,
            build_notebook(r#"["n = 'é'\n","hello(n)"]"#, r#""source(n)""#),
        ),
        (
            "source",
            "origin",
            true,
            build_notebook(first, r#""origin(df)""#),
        ),
        (
            "'é'\nhello(df)\n",
            "1\n",
            false,
            build_notebook(r#"["df = 1"]"#, second),
        ),
        ("name", "title", true, build_notebook(first, second)),
        (
            r#""name": "df""#,
            r#""name": "x""#,
            false,
            build_notebook(first, second).replace(r#""df""#, r#""x""#),
        ),
    ] {
        let project = Project::with_files(&[("a.ipynb", &build_notebook(first, second))]);
        let result = project.run_call(tool_call(
            "edit_file",
            json!({"path": "a.ipynb", "old_string": old, "new_string": new, "all": all}),
        ));
        assert_eq!(project.read_file("a.ipynb"), expected, "{result}");
    }
}
