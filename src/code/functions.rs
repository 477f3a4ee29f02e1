//! Finds the functions and the test code in a syntax tree.

use super::iter_nodes;
use std::ops::Range;
use tree_sitter::{Node, Tree};

#[rustfmt::skip]
const FUNCTION_KINDS: &[&str] = &[
    "function_definition", "function_item", "function_declaration", "generator_function_declaration",
    "method_definition", "method_declaration", "constructor_declaration",
];
const ANONYMOUS_KINDS: &[&str] = &["arrow_function", "function_expression"];

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// Bytes, without decorators, attributes and `export`.
    pub range: Range<usize>,
}

/// Returns the named functions and methods in source order, except those inside another one.
pub fn list_functions(tree: &Tree, source: &str) -> Vec<Function> {
    let mut functions: Vec<Function> = Vec::new();
    for node in iter_nodes(tree.root_node()) {
        let is_nested = functions
            .last()
            .is_some_and(|outer| node.start_byte() < outer.range.end);
        if !is_nested
            && let Some(name) = find_name(node).and_then(|name| source.get(name.byte_range()))
        {
            functions.push(Function {
                name: name.into(),
                range: node.byte_range(),
            });
        }
    }
    functions
}

/// Returns the range of the innermost function, named or not, that contains `range`.
pub fn find_enclosing_function(tree: &Tree, range: Range<usize>) -> Option<Range<usize>> {
    let node = tree
        .root_node()
        .descendant_for_byte_range(range.start, range.end);
    let is_function = |node: &Node| {
        FUNCTION_KINDS.contains(&node.kind()) || ANONYMOUS_KINDS.contains(&node.kind())
    };
    std::iter::successors(node, Node::parent)
        .find(is_function)
        .map(|node| node.byte_range())
}

/// Returns the ranges of Rust's `#[test]` functions and `#[cfg(test)]` items, with their attributes.
pub fn list_inline_tests(tree: &Tree, source: &str) -> Vec<Range<usize>> {
    let is_attribute = |node: &Node| node.kind() == "attribute_item";
    let marks_test = |node: &Node| {
        let text = source.get(node.byte_range()).unwrap_or_default();
        text.ends_with("test]") || text.contains("::test(") || text == "#[cfg(test)]"
    };
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for attribute in iter_nodes(tree.root_node())
        .filter(is_attribute)
        .filter(marks_test)
    {
        let first = std::iter::successors(Some(attribute), Node::prev_sibling)
            .take_while(is_attribute)
            .last();
        let item = std::iter::successors(Some(attribute), Node::next_sibling)
            .find(|node| !is_attribute(node) && !node.is_extra());
        if ranges
            .last()
            .is_none_or(|outer| outer.end <= attribute.start_byte())
        {
            ranges.extend(
                first
                    .zip(item)
                    .map(|(first, item)| first.start_byte()..item.end_byte()),
            );
        }
    }
    ranges
}

/// Returns true for a comment, and for a string that is a statement, such as a docstring.
pub fn is_documentation(node: Node) -> bool {
    node.kind().ends_with("comment")
        || (node.kind() == "expression_statement"
            && node
                .named_child(0)
                .is_some_and(|child| child.kind() == "string"))
}

fn find_name(node: Node) -> Option<Node> {
    if FUNCTION_KINDS.contains(&node.kind()) {
        // In C, the name is the innermost declarator.
        let declarators =
            std::iter::successors(Some(node), |node| node.child_by_field_name("declarator"));
        return node
            .child_by_field_name("name")
            .or(declarators.skip(1).last());
    }
    let (target, value) = match node.kind() {
        "lexical_declaration" | "variable_declaration" if node.named_child_count() == 1 => {
            let declarator = node.named_child(0)?;
            (
                declarator.child_by_field_name("name")?,
                declarator.child_by_field_name("value")?,
            )
        }
        "assignment_expression" => (
            node.child_by_field_name("left")?
                .child_by_field_name("property")?,
            node.child_by_field_name("right")?,
        ),
        _ => return None,
    };
    ANONYMOUS_KINDS.contains(&value.kind()).then_some(target)
}

#[test]
fn functions_are_found_in_each_language() {
    let cases = [
        (
            "a.py",
            "def f():\n    def inner(): pass\nclass A:\n    @x\n    def g(self): pass\n",
        ),
        (
            "a.js",
            "export const f = () => 1;\nclass A { g() {} }\nconst h = 1;",
        ),
        ("a.cjs", "function f() {}\nexports.g = function () {};"),
        ("a.rs", "fn f() {}\nimpl A { pub fn g(&self) {} }"),
        ("a.go", "package a\nfunc f() {}\nfunc (a A) g() {}\n"),
        (
            "A.java",
            "class A { int f() { return 1; } static void g() {} }",
        ),
        (
            "a.c",
            "static char *f(int a) { return 0; }\nvoid g(void) {}\nvoid h(void);",
        ),
    ];
    for (name, source) in cases {
        let tree = super::Language::from_path(name.as_ref())
            .unwrap()
            .parse(source)
            .unwrap();
        let names: Vec<_> = list_functions(&tree, source)
            .into_iter()
            .map(|function| function.name)
            .collect();
        assert_eq!(names, ["f", "g"], "{name}");
    }
}
