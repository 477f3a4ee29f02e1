//! Small changes of a function that need no model: one operator, number, name or statement.

use super::suspects::Suspect;
use crate::code::{Language, functions, iter_nodes};
use crate::verify::source_file::SourceFile;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use tree_sitter::Node;

/// Each operator and its replacements, the likeliest first.
#[rustfmt::skip]
const OPERATORS: &[(&str, &[&str])] = &[
    ("<", &["<=", ">", ">="]), ("<=", &["<", ">=", ">"]), (">", &[">=", "<", "<="]), (">=", &[">", "<=", "<"]),
    ("==", &["!=", "<=", ">="]), ("!=", &["==", "<", ">"]), ("===", &["!==", "<=", ">="]), ("!==", &["==="]),
    ("+", &["-", "*"]), ("-", &["+", "%"]), ("*", &["+", "/", "**"]), ("/", &["*", "//", "%"]), ("//", &["/", "%"]),
    ("%", &["/", "//"]), ("**", &["*"]), ("and", &["or"]), ("or", &["and"]), ("&&", &["||"]), ("||", &["&&"]),
    ("&", &["|", "^"]), ("|", &["&", "^"]), ("^", &["&", "|"]), ("<<", &[">>"]), (">>", &["<<"]),
    ("+=", &["-=", "=", "*="]), ("-=", &["+="]), ("*=", &["+=", "/="]), ("/=", &["*="]), ("//=", &["%="]),
    ("&=", &["|=", "^="]), ("|=", &["&=", "^="]), ("^=", &["&=", "|="]), ("++", &["--"]), ("--", &["++"]),
    ("..", &["..="]), ("..=", &[".."]), ("in", &["not in"]), ("not in", &["in"]), ("is", &["is not"]), ("is not", &["is"]),
];
/// Names and keywords that are mistaken for each other.
#[rustfmt::skip]
const CONFUSED_NAMES: &[(&str, &str)] = &[
    ("min", "max"), ("any", "all"), ("some", "every"), ("floor", "ceil"), ("floor", "round"), ("ceil", "round"),
    ("lower", "upper"), ("islower", "isupper"), ("is_lowercase", "is_uppercase"),
    ("toLowerCase", "toUpperCase"), ("to_lowercase", "to_uppercase"),
    ("startswith", "endswith"), ("startsWith", "endsWith"), ("starts_with", "ends_with"),
    ("lstrip", "rstrip"), ("find", "rfind"), ("indexOf", "lastIndexOf"), ("append", "extend"), ("push", "unshift"),
    ("pop", "shift"), ("first", "last"), ("keys", "values"), ("true", "false"), ("True", "False"), ("break", "continue"),
];
const BINARY_KINDS: &[&str] = &[
    "binary_operator",
    "binary_expression",
    "boolean_operator",
    "comparison_operator",
];
const OTHER_OPERATOR_KINDS: &[&str] = &[
    "augmented_assignment",
    "augmented_assignment_expression",
    "compound_assignment_expr",
    "assignment_expression",
    "assignment_statement",
    "update_expression",
    "range_expression",
];
const NUMBER_KINDS: &[&str] = &[
    "integer",
    "number",
    "integer_literal",
    "int_literal",
    "decimal_integer_literal",
    "number_literal",
];
const CALL_KINDS: &[&str] = &["call", "call_expression"];
const INDEX_KINDS: &[&str] = &[
    "subscript",
    "subscript_expression",
    "index_expression",
    "array_access",
    "slice",
    "range_expression",
];
/// The fields in which a name is declared or assigned, and those in which it is no variable.
const DECLARING_FIELDS: &[&str] = &["left", "pattern", "name", "declarator"];
const NON_VARIABLE_FIELDS: &[&str] = &[
    "function",
    "attribute",
    "macro",
    "name",
    "pattern",
    "declarator",
    "path",
];
/// In a longer function, there are too many mutations to try.
const MAX_FUNCTION_BYTES: usize = 8000;

/// The order in which kinds are tried. The later ones pass more often by accident.
#[derive(Clone, Copy)]
enum Cost {
    /// Every operator of a chain such as `a and b and c`.
    Chain = 9,
    Operator = 10,
    Number = 14,
    Operand = 20,
    Variable = 24,
    Statement = 28,
    Offset = 34,
}

#[derive(Debug)]
pub(super) struct Mutation {
    pub range: Range<usize>,
    pub text: String,
    pub cost: usize,
}

/// Returns the distinct mutations of a function, the cheapest first.
pub(super) fn list_mutations(suspect: &Suspect) -> Vec<Mutation> {
    let Range { start, end } = suspect.range;
    let root = suspect
        .file
        .tree
        .root_node()
        .descendant_for_byte_range(start, end);
    let Some(root) =
        root.filter(|_| suspect.name.is_some() && suspect.range.len() <= MAX_FUNCTION_BYTES)
    else {
        return Vec::new();
    };
    let file = &*suspect.file;
    let list_texts = |predicate: fn(Node) -> bool| {
        iter_nodes(root)
            .filter(|node| predicate(*node))
            .map(|node| file.get_text(&node.byte_range()))
            .collect::<BTreeSet<_>>()
    };
    let mut mutator = Mutator {
        file,
        variables: list_texts(is_declaration),
        mutations: Vec::new(),
    };
    mutator
        .variables
        .retain(|name| Some(*name) != suspect.name.as_deref() && !["self", "_"].contains(name));
    for node in iter_nodes(root) {
        mutator.mutate_token(node);
        mutator.mutate_expression(node);
        mutator.mutate_statement(node);
    }
    let mut mutations = mutator.mutations;
    mutations.sort_by_key(|mutation| mutation.cost);
    let mut seen_texts = HashSet::from([suspect.get_text().to_owned()]);
    mutations.retain(|mutation| {
        seen_texts.insert(
            [
                file.get_text(&(start..mutation.range.start)),
                &mutation.text,
                file.get_text(&(mutation.range.end..end)),
            ]
            .concat(),
        )
    });
    mutations
}

struct Mutator<'a> {
    file: &'a SourceFile,
    variables: BTreeSet<&'a str>,
    mutations: Vec<Mutation>,
}

impl<'a> Mutator<'a> {
    fn get_text(&self, node: Node) -> &'a str {
        self.file.get_text(&node.byte_range())
    }

    /// Each further one of `texts` costs more.
    fn add(
        &mut self,
        range: Range<usize>,
        cost: Cost,
        texts: impl IntoIterator<Item = impl Into<String>>,
    ) {
        let to_mutation = |(index, text): (usize, String)| Mutation {
            range: range.clone(),
            text,
            cost: cost as usize + 3 * index,
        };
        self.mutations.extend(
            texts
                .into_iter()
                .map(Into::into)
                .enumerate()
                .map(to_mutation),
        );
    }

    fn mutate_token(&mut self, node: Node) {
        let (text, range) = (self.get_text(node), node.byte_range());
        let parent_kind = node.parent().map_or("", |parent| parent.kind());
        let is_operator = !node.is_named()
            && (BINARY_KINDS.contains(&parent_kind) || OTHER_OPERATOR_KINDS.contains(&parent_kind));
        if is_operator
            && let Some((_, replacements)) =
                OPERATORS.iter().find(|(operator, _)| *operator == text)
        {
            let language = self.file.language;
            let is_valid = |replacement: &&str| match *replacement {
                "//" => language == Language::Python,
                "**" => language == Language::Python || language.is_ecmascript(),
                _ => true,
            };
            self.add(
                range,
                Cost::Operator,
                replacements
                    .iter()
                    .copied()
                    .filter(is_valid)
                    .collect::<Vec<_>>(),
            );
        } else if NUMBER_KINDS.contains(&node.kind())
            && let Ok(number) = text.parse::<i32>().map(i64::from)
        {
            let numbers = [number - 1, number + 1, 0, 1, 2, -number]
                .into_iter()
                .filter(|other| *other != number);
            self.add(
                range,
                Cost::Number,
                numbers.map(|number| number.to_string()),
            );
        } else if let Some((_, other)) = [
            ("\"\"", "\" \""),
            ("\" \"", "\"\""),
            ("''", "' '"),
            ("' '", "''"),
        ]
        .iter()
        .find(|(string, _)| *string == text)
        {
            self.add(range, Cost::Operand, [*other]);
        } else if node.child_count() == 0 && !parent_kind.contains("string") {
            let counterparts = CONFUSED_NAMES
                .iter()
                .flat_map(|&(left, right)| [(left, right), (right, left)])
                .filter(|(name, _)| *name == text);
            self.add(
                range.clone(),
                Cost::Operator,
                counterparts.map(|(_, other)| other),
            );
            if node.kind() == "identifier" && self.variables.contains(text) && is_variable_use(node)
            {
                let mut others: Vec<_> = self
                    .variables
                    .iter()
                    .copied()
                    .filter(|name| *name != text)
                    .collect();
                others.sort_by(|left, right| {
                    strsim::jaro(text, right).total_cmp(&strsim::jaro(text, left))
                });
                self.add(range, Cost::Variable, others);
            }
        }
    }

    fn mutate_expression(&mut self, node: Node) {
        let (text, range) = (self.get_text(node), node.byte_range());
        let children: Vec<_> = node
            .named_children(&mut node.walk())
            .filter(|child| !child.is_extra())
            .collect();
        match (node.kind(), &children[..]) {
            (kind, &[left, right]) if BINARY_KINDS.contains(&kind) => {
                let operator = self
                    .file
                    .get_text(&(left.end_byte()..right.start_byte()))
                    .trim();
                if !operator.contains(['<', '>', '=']) && kind != "comparison_operator" {
                    self.add(
                        range,
                        Cost::Operand,
                        [self.get_text(left), self.get_text(right)],
                    );
                }
                if ["-", "/", "//", "%", "+", "in", "not in"].contains(&operator) {
                    self.swap_nodes(left, right);
                }
                if ["and", "or", "&&", "||"].contains(&operator) && left.kind() == kind {
                    let other = OPERATORS
                        .iter()
                        .filter(|(name, _)| *name == operator)
                        .flat_map(|(_, others)| *others);
                    self.add(
                        node.byte_range(),
                        Cost::Chain,
                        other.map(|other| {
                            text.replace(&format!(" {operator} "), &format!(" {other} "))
                        }),
                    );
                }
            }
            ("not_operator" | "unary_operator" | "unary_expression", &[operand])
                if !text.starts_with('*') =>
            {
                self.add(range, Cost::Operand, [self.get_text(operand)])
            }
            (kind, &[function, arguments]) if CALL_KINDS.contains(&kind) => {
                let only_argument = arguments
                    .named_child(0)
                    .filter(|_| arguments.named_child_count() == 1);
                let receiver = function.named_child(0);
                let operands: Vec<_> = only_argument
                    .into_iter()
                    .chain(receiver)
                    .map(|node| self.get_text(node))
                    .collect();
                self.add(range, Cost::Variable, operands);
            }
            (
                "argument_list" | "arguments" | "list" | "array" | "tuple" | "tuple_expression"
                | "expression_list",
                _,
            ) => {
                for &[left, right] in children.array_windows() {
                    self.swap_nodes(left, right);
                }
            }
            _ => {}
        }
        if is_bound(node, self.file) {
            self.add(
                node.byte_range(),
                Cost::Offset,
                [format!("{text} + 1"), format!("{text} - 1")],
            );
        }
    }

    /// Removes a statement that has siblings, with its line.
    fn mutate_statement(&mut self, node: Node) {
        let is_in_block = node.parent().is_some_and(|parent| {
            parent.named_child_count() > 1
                && [
                    "block",
                    "statement_block",
                    "compound_statement",
                    "statement_list",
                ]
                .contains(&parent.kind())
        });
        let line_start = node
            .start_byte()
            .saturating_sub(self.file.get_indentation(node.start_byte()).len() + 1);
        let starts_line = self
            .file
            .get_text(&(line_start..node.start_byte()))
            .strip_prefix('\n')
            .is_some_and(|text| text.trim().is_empty());
        // A failing test must not be answered by removing the code that detects the bug.
        let is_guard = ["assert", "raise ", "throw ", "panic", "Err("]
            .iter()
            .any(|word| self.get_text(node).contains(word));
        let is_removable = ["expression_statement", "if_statement"].contains(&node.kind())
            && !functions::is_documentation(node);
        if is_in_block
            && starts_line
            && is_removable
            && !is_guard
            && node.end_position().row - node.start_position().row < 4
        {
            self.add(line_start..node.end_byte(), Cost::Statement, [""]);
        }
    }

    fn swap_nodes(&mut self, left: Node, right: Node) {
        let separator = self.file.get_text(&(left.end_byte()..right.start_byte()));
        let text = [self.get_text(right), separator, self.get_text(left)].concat();
        self.add(left.start_byte()..right.end_byte(), Cost::Variable, [text]);
    }
}

fn has_field(node: Node, fields: &[&str]) -> bool {
    node.parent().is_some_and(|parent| {
        fields
            .iter()
            .any(|field| parent.child_by_field_name(field) == Some(node))
    })
}

fn is_in_pattern(node: Node) -> bool {
    node.parent().is_some_and(|parent| {
        parent.kind().contains("parameter") || parent.kind().contains("pattern")
    })
}

fn is_declaration(node: Node) -> bool {
    let is_operand = node.parent().is_some_and(|parent| {
        BINARY_KINDS.contains(&parent.kind())
            || parent.kind().contains("scoped")
            || parent.kind() == "keyword_argument"
    });
    let is_in_target_list = node
        .parent()
        .is_some_and(|parent| parent.kind() == "expression_list" && has_field(parent, &["left"]));
    node.kind() == "identifier"
        && (is_in_pattern(node)
            || is_in_target_list
            || (has_field(node, DECLARING_FIELDS) && !is_operand))
}

fn is_variable_use(node: Node) -> bool {
    let is_loop_variable = node
        .parent()
        .is_some_and(|parent| parent.kind().starts_with("for"))
        && has_field(node, &["left"]);
    !is_in_pattern(node) && !is_loop_variable && !has_field(node, NON_VARIABLE_FIELDS)
}

/// Returns true for an index, a limit or a distance, which can be off by one.
fn is_bound(node: Node, file: &SourceFile) -> bool {
    let Some(parent) = node.parent().filter(|_| {
        node.is_named() && !NUMBER_KINDS.contains(&node.kind()) && node.kind() != "slice"
    }) else {
        return false;
    };
    let is_index = INDEX_KINDS.contains(&parent.kind())
        && (node.start_byte() > parent.start_byte()
            || !parent.kind().contains("subscript") && parent.kind() != "index_expression");
    let callee = parent
        .parent()
        .and_then(|call| call.child_by_field_name("function"))
        .filter(|_| parent.kind().starts_with("argument"));
    let is_limit = callee.is_some_and(|callee| {
        ["range", "slice", "substring"]
            .iter()
            .any(|name| file.get_text(&callee.byte_range()).ends_with(name))
    });
    let is_difference = parent.kind() == "parenthesized_expression"
        && BINARY_KINDS.contains(&node.kind())
        && file.get_text(&node.byte_range()).contains(" - ")
        && parent
            .parent()
            .is_some_and(|outer| BINARY_KINDS.contains(&outer.kind()));
    is_index || is_limit || is_difference
}
