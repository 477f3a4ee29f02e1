//! Finds the syntax errors that a change introduces.

use super::{Language, iter_nodes};
use crate::text;
use serde::de::IgnoredAny;
use std::path::Path;
use tree_sitter::Node;

const MAX_QUOTED_CHARS: usize = 120;
/// The tools that read these accept comments.
const COMMENTED_JSON_PREFIXES: &[&str] = &["tsconfig", "jsconfig", "devcontainer", ".eslintrc"];

/// Describes the first error of `new_text`, if that has more errors than `old_text`. A grammar
/// lacks some valid syntax, so an error that the file had before says nothing.
pub fn find_new_error(path: &Path, old_text: &str, new_text: &str) -> Option<String> {
    let Some(language) = Language::from_path(path) else {
        let error = find_data_error(path, new_text)?;
        return (old_text.is_empty() || find_data_error(path, old_text).is_none()).then_some(error);
    };
    let new_errors = list_errors(language, new_text);
    new_errors.first()?;
    let old_errors = list_errors(language, old_text);
    if new_errors.len() <= old_errors.len() {
        return None;
    }
    let is_new = |error: &&SyntaxError| old_errors.iter().all(|old| old.line != error.line);
    let SyntaxError {
        cause,
        line_index,
        line,
    } = new_errors.iter().find(is_new).or(new_errors.last())?;
    Some(format!(
        "{cause} at line {}: {}",
        line_index + 1,
        text::truncate_chars(line, MAX_QUOTED_CHARS)
    ))
}

struct SyntaxError<'a> {
    cause: String,
    line_index: usize,
    line: &'a str,
}

fn list_errors(language: Language, source: &str) -> Vec<SyntaxError<'_>> {
    let Some(tree) = language.parse(source) else {
        return Vec::new();
    };
    if !tree.root_node().has_error() && language != Language::Python {
        return Vec::new();
    }
    let lines: Vec<_> = source.lines().collect();
    let to_error = |node: Node| {
        let (cause, line_index) = if node.is_missing() {
            (
                format!("missing `{}`", node.kind()),
                node.start_position().row,
            )
        } else if node.is_error() {
            ("invalid syntax".into(), find_error_line(node))
        } else if language == Language::Python && !node.has_error() {
            (
                "wrong indentation".into(),
                find_misindented_line(node, &lines)?,
            )
        } else {
            return None;
        };
        let line = lines.get(line_index).map_or("", |line| line.trim());
        Some(SyntaxError {
            cause,
            line_index,
            line,
        })
    };
    iter_nodes(tree.root_node()).filter_map(to_error).collect()
}

/// An error node can start with valid statements. The first token outside those is nearer the cause.
fn find_error_line(error: Node) -> usize {
    let token = error
        .children(&mut error.walk())
        .find(|child| child.child_count() == 0 && !child.is_extra());
    token.unwrap_or(error).start_position().row
}

/// Python's grammar accepts an empty block, and statements of one block at different depths.
fn find_misindented_line(node: Node, lines: &[&str]) -> Option<usize> {
    if !["module", "block"].contains(&node.kind()) {
        return None;
    }
    let mut cursor = node.walk();
    let mut positions = node
        .named_children(&mut cursor)
        .filter(|child| !child.is_extra())
        .map(|child| child.start_position())
        .peekable();
    let expected_column = match positions.peek() {
        _ if node.kind() == "module" => 0,
        Some(first) => first.column,
        None => return Some(node.start_position().row),
    };
    let is_misindented = |position: &tree_sitter::Point| {
        let prefix = lines
            .get(position.row)
            .and_then(|line| line.get(..position.column));
        position.column != expected_column
            && prefix.is_some_and(|prefix| prefix.trim_matches([' ', '\t']).is_empty())
    };
    positions.find(is_misindented).map(|position| position.row)
}

fn find_data_error(path: &Path, source: &str) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let allows_comments = COMMENTED_JSON_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || path.parent()?.ends_with(".vscode");
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "json" | "ipynb" if !allows_comments => Some(
            serde_json::from_str::<IgnoredAny>(source)
                .err()?
                .to_string(),
        ),
        "toml" => {
            let error = toml::from_str::<IgnoredAny>(source).err()?;
            let offset = error.span().map_or(0, |span| span.start);
            Some(format!(
                "{} at line {}",
                error.message(),
                text::get_line_number(source.as_bytes(), offset)
            ))
        }
        // A template is YAML only after its expansion.
        "yaml" | "yml" if !source.replace("${{", "").contains("{{") && !source.contains("{%") => {
            let error = serde_saphyr::from_multiple::<IgnoredAny>(source)
                .err()?
                .to_string();
            Some(
                error
                    .lines()
                    .next()?
                    .trim_start_matches("error: ")
                    .to_owned(),
            )
        }
        _ => None,
    }
}

#[test]
fn only_a_new_error_is_reported() {
    let cases = [
        (
            "a.py",
            "def f():\n    return 1\n",
            "def f(:\n    return 1\n",
            "line 1",
        ),
        (
            "a.py",
            "def f():\n    a = 1; b = 2\n    # c\n    c\n",
            "def f():\n    a\n      c\n",
            "indentation at line 3",
        ),
        ("a.py", "if a: b\n", "def f():\nreturn 1\n", "indentation"),
        ("a.js", "f(<a/>);\n", "let a = 1;\nf(1;\n", "line 2"),
        ("a.ts", "let a: number = 1;\n", "let a: = 1;\n", "line 1"),
        (
            "a.tsx",
            "const a = <b c={1 as number}/>;\n",
            "const a = <b;\n",
            "line 1",
        ),
        (
            "a.rs",
            "fn f() { if let Some(a) = b && a {} }\n",
            "fn f() {\nlet a = 1\nlet b = 2; }\n",
            "line 2",
        ),
        (
            "a.go",
            "package a\nfunc f() {}\n",
            "package a\nfunc f() {\n",
            "line 2",
        ),
        (
            "A.java",
            "record A(int a) {}\n",
            "class A { int a }\n",
            "missing `;`",
        ),
        (
            "a.c",
            "int f(void) { return 1; }\n",
            "int f(void) { return 1 }\n",
            "missing `;`",
        ),
        (
            "a.sh",
            "if a; then b; fi\n",
            "if a; then b\n",
            "missing `fi`",
        ),
        ("a.ipynb", "{}", "{,}", "line 1"),
        ("a.TOML", "a = 1\n", "a = 1\nb\n", "line 2"),
        (
            "a.yml",
            "a: !Ref b\nc: &d {e: 1}\nf: *d\n---\ng: ${{ h }}\n",
            "a: 1\n b: 2\n",
            "line 2",
        ),
    ];
    for (name, valid, invalid, expected) in cases {
        let path = Path::new(name);
        assert_eq!(find_new_error(path, "", valid), None, "{name}");
        assert_eq!(
            find_new_error(path, "", &valid.replace('\n', "\r\n")),
            None,
            "{name}"
        );
        let error = find_new_error(path, valid, invalid).unwrap_or_default();
        assert!(error.contains(expected), "{name}: {error}");
        assert_eq!(
            find_new_error(path, invalid, &format!("\n{invalid}")),
            None,
            "{name}"
        );
    }
}
