//! The languages that have a grammar. A grammar is static data, which is read only when it parses.

use std::path::Path;
use tree_sitter::{Node, Parser, Tree};

/// A larger file is generated, and its tree would take too much time and memory.
const MAX_PARSED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Rust,
    Go,
    Java,
    C,
    Shell,
}

impl Language {
    /// A `.h` file has none, since it may be C++.
    pub fn from_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "py" | "pyi" => Self::Python,
            "js" | "mjs" | "cjs" | "jsx" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "java" => Self::Java,
            "c" => Self::C,
            "sh" | "bash" => Self::Shell,
            _ => return None,
        })
    }

    /// Returns true for JavaScript and TypeScript.
    pub fn is_ecmascript(self) -> bool {
        matches!(self, Self::JavaScript | Self::TypeScript | Self::Tsx)
    }

    /// Returns `None` if `source` is over `MAX_PARSED_BYTES`.
    pub fn parse(self, source: &str) -> Option<Tree> {
        if source.len() > MAX_PARSED_BYTES {
            return None;
        }
        let grammar = match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
            Self::C => tree_sitter_c::LANGUAGE,
            Self::Shell => tree_sitter_bash::LANGUAGE,
        };
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).ok()?;
        parser.parse(source, None)
    }
}

/// Returns `root` and its descendants in source order. It does not recurse, so any depth is safe.
pub fn iter_nodes(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = root.walk();
    std::iter::once(root).chain(
        std::iter::from_fn(move || {
            if !cursor.goto_first_child() {
                while !cursor.goto_next_sibling() {
                    if !cursor.goto_parent() {
                        return None;
                    }
                }
            }
            Some(cursor.node())
        })
        .fuse(),
    )
}
