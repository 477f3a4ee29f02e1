use super::suspects::Suspect;
use super::{mutations, reply};
use crate::verify::source_file::SourceFile;
use crate::workspace::Workspace;
use proptest::prelude::*;
use std::rc::Rc;

/// Returns the first function of the file, or the whole file if it has none.
fn create_suspect(name: &str, source: &str) -> Suspect {
    let workspace = Workspace::at("/project");
    let file =
        SourceFile::parse(&workspace.root.join(name), source.as_bytes(), &workspace).unwrap();
    let function = file.functions.first().cloned();
    Suspect {
        range: function
            .as_ref()
            .map_or(0..source.len(), |function| function.range.clone()),
        name: function.map(|function| function.name),
        file: Rc::new(file),
        score: 1.0,
        is_reached: true,
    }
}

fn splice_reply(name: &str, source: &str, text: &str) -> Option<String> {
    let suspects = [create_suspect(name, source)];
    let candidate = reply::list_code_blocks(text)
        .iter()
        .find_map(|block| reply::splice_block(block, &suspects))?;
    String::from_utf8(candidate.file.encode(&candidate.text)).ok()
}

#[test]
fn a_block_changes_only_the_code_of_its_function() {
    #[rustfmt::skip]
    let cases = [
        ("a.py", "def f(a):\n    \"\"\"Doc.\"\"\"\n    b = 1  # one\n\n    # why\n    return a - b\n\nX = 1\n", "def f(a):\n    b = 1\n    return a + b\nprint(f(1))", Some("def f(a):\n    \"\"\"Doc.\"\"\"\n    b = 1  # one\n\n    # why\n    return a + b\n\nX = 1\n")),
        ("a.py", "def f(a):\n    \"\"\"Doc.\"\"\"\n    return a\n", "def f(a):\n    a += 1\n    return a", Some("def f(a):\n    \"\"\"Doc.\"\"\"\n    a += 1\n    return a\n")),
        ("a.py", "\u{feff}class A:\r\n    @x\r\n    def f(self):\r\n        return 1\r\n", "def f(self):\n    return 2", Some("\u{feff}class A:\r\n    @x\r\n    def f(self):\r\n        return 2\r\n")),
        ("a.py", "\"\"\"Doc.\"\"\"\ndef f(a):\n    return a\n", "import math\ndef f(a):\n    return g(a)\ndef g(a):\n    return math.e", Some("\"\"\"Doc.\"\"\"\nimport math\ndef f(a):\n    return g(a)\n\ndef g(a):\n    return math.e\n")),
        ("a.py", "def f():\n    return 1\n", "def other():\n    return 2", None),
        ("a.py", "def f():\n    return 1\n", "return 2", None),
        ("a.py", "A = 1\nB = 2\n", "A = 1\nB = 3", Some("A = 1\nB = 3\n")),
        ("a.py", "A = 1\nB = 2\nC = 3\n", "B = 3", None),
        ("a.js", "export class A {\n  f() {\n    return 1;\n  }\n}\n", "f() {\n  return 2;\n}", Some("export class A {\n  f() {\n    return 2;\n  }\n}\n")),
        ("a.rs", "pub fn f() -> u8 { 1 }\n#[test]\nfn t() { assert!(f() == 2) }\n", "fn f() -> u8 { 2 }\n#[test]\nfn t() {}", Some("pub fn f() -> u8 { 2 }\n#[test]\nfn t() { assert!(f() == 2) }\n")),
    ];
    for (name, source, block, expected) in cases {
        let text =
            format!("<think>```\ndef f(): pass\n```\n</think>The fault:\n```x\n{block}\n```");
        assert_eq!(
            splice_reply(name, source, &text).as_deref(),
            expected,
            "{block}"
        );
    }
}

#[test]
fn a_pair_of_blocks_replaces_lines_that_occur_once() {
    let source = "def f(a):\n    if a:\n        a -= 1\n    g()\n    g()\n";
    let cases = [
        (
            "a -= 1",
            "if a > 1:\n    a = 0",
            Some("def f(a):\n    if a:\n        if a > 1:\n            a = 0\n    g()\n    g()\n"),
        ),
        ("g()", "h()", None),
        ("a -= 2", "a = 0", None),
        ("", "a = 0", None),
    ];
    for (old, new, expected) in cases {
        let candidate =
            reply::splice_last_block(&[old.into(), new.into()], &[create_suspect("a.py", source)]);
        assert_eq!(
            candidate.map(|candidate| candidate.text).as_deref(),
            expected,
            "{old}"
        );
    }
}

#[test]
fn mutations_cover_common_bugs_and_spare_guards() {
    let source =
        "def f(a, b):\n    if a < 0:\n        raise E\n    a += 1\n    return min(g(a, b), x[a])\n";
    let apply = |mutation: mutations::Mutation| {
        [
            &source[..mutation.range.start],
            &mutation.text,
            &source[mutation.range.end..],
        ]
        .concat()
    };
    let texts: Vec<_> = mutations::list_mutations(&create_suspect("a.py", source))
        .into_iter()
        .map(apply)
        .collect();
    for expected in [
        "a <= 0",
        "b < 0",
        "a += 2",
        "max(",
        "g(b, a)",
        "x[a - 1]",
        "E\n    return",
    ] {
        assert!(
            texts.iter().any(|text| text.contains(expected)),
            "{expected}"
        );
    }
    assert!(
        texts
            .iter()
            .all(|text| text.starts_with("def f(a, b):") && text.contains("raise E"))
    );
}

const FRAGMENTS: &str = "(def f\\(a\\):|fn f\\(\\) \\{|const f = \\(\\) => \\{|\\}|\n|\n    |\r\n|a|é|1| \\+ |# é|// é|\"\"\"|import a|#\\[test\\]|\u{a0}){0,16}";

proptest! {
    #![proptest_config(crate::properties::create_config())]

    #[test]
    fn a_reply_never_changes_an_inline_test(source in FRAGMENTS, block in FRAGMENTS, name in "a\\.(py|js|rs)") {
        let test = "#[test]\nfn t() { assert!(false) }\n";
        let source = if name == "a.rs" { format!("fn f() {{}}\n{test}{source}") } else { source };
        for mutation in mutations::list_mutations(&create_suspect(&name, &source)) {
            prop_assert!(source.replace("\r\n", "\n").get(mutation.range).is_some());
        }
        let text = splice_reply(&name, &source, &format!("```\n{block}\n```"));
        prop_assert!(name != "a.rs" || text.is_none_or(|text| text.contains(test)));
    }
}
