//! Turns the code block of a model's reply into a new text of one file.

use super::Candidate;
use super::comments::{list_lines, restore_comments};
use super::suspects::Suspect;
use crate::code::Language;
use crate::code::functions::{self, Function};
use crate::verify::source_file::{SourceFile, iter_identifiers};
use std::ops::Range;
use std::rc::Rc;

const IMPORT_KINDS: &[&str] = &[
    "import_statement",
    "import_from_statement",
    "use_declaration",
];

/// Returns the content of each closed code block in `reply`, after any thinking.
pub(super) fn list_code_blocks(reply: &str) -> Vec<String> {
    let answer = match reply.rsplit_once("</think>") {
        Some((_, answer)) => answer,
        None if reply.trim_start().starts_with("<think>") => "",
        None => reply,
    };
    let mut blocks = Vec::new();
    let mut open_block: Option<Vec<&str>> = None;
    for line in answer.lines() {
        match &mut open_block {
            Some(lines) if line.trim() == "```" => {
                blocks.push(remove_indentation(lines));
                open_block = None;
            }
            Some(lines) => lines.push(line),
            None if line.matches("```").count() == 1 => open_block = Some(Vec::new()),
            None => {}
        }
    }
    blocks
}

/// Returns the candidate that ends with the last of `blocks`: a function, or else the replacement
/// of the lines in the block before it.
pub(super) fn splice_last_block(blocks: &[String], suspects: &[Suspect]) -> Option<Candidate> {
    let (last, earlier) = blocks.split_last()?;
    splice_block(last, suspects).or_else(|| replace_lines(earlier.last()?, last, suspects))
}

/// `old` must match whole lines of one suspect, at one position, whatever their indentation.
fn replace_lines(old: &str, new: &str, suspects: &[Suspect]) -> Option<Candidate> {
    let normalize = |line: &str| line.trim().trim_end_matches(';').to_owned();
    let old_lines: Vec<_> = old.trim().lines().map(normalize).collect();
    let mut matches = Vec::new();
    for suspect in suspects.iter().filter(|_| !old_lines.is_empty()) {
        let lines: Vec<_> = suspect.get_text().lines().collect();
        for window in lines.windows(old_lines.len()).filter(|window| {
            window
                .iter()
                .map(|line| normalize(line))
                .eq(old_lines.iter().cloned())
        }) {
            let start = suspect
                .file
                .text
                .substr_range(window.first()?.trim_start())?
                .start;
            let end = suspect.file.text.substr_range(window.last()?)?.end;
            matches.push((&suspect.file, start..end));
        }
    }
    let [(file, range)] = &matches[..] else {
        return None;
    };
    let mut text = file.text.clone();
    text.replace_range(
        range.clone(),
        &shift_lines(new.trim(), 0, file.get_indentation(range.start)),
    );
    let touches_test = file
        .test_ranges
        .iter()
        .any(|test| test.start < range.end && range.start < test.end);
    (!touches_test).then(|| Candidate {
        text: restore_comments(file, &text),
        file: Rc::clone(file),
    })
}

/// Returns `None` if `block` defines nothing that fits one of the `suspects`.
pub(super) fn splice_block(block: &str, suspects: &[Suspect]) -> Option<Candidate> {
    let first = suspects.first()?;
    let (source, definitions) = parse_block(block, first.file.language)?;
    let is_redefined = |suspect: &&Suspect| {
        definitions
            .iter()
            .any(|function| Some(&function.name) == suspect.name.as_ref())
    };
    let target = suspects.iter().find(is_redefined).unwrap_or(first);
    let file = &target.file;
    let has_all_functions = file
        .functions
        .iter()
        .filter(|old| !file.is_test_code(old.range.start))
        .all(|old| definitions.iter().any(|new| new.name == old.name));
    let text = if target.name.is_none()
        && has_all_functions
        && file.test_ranges.is_empty()
        && source == block
        && is_whole_file(block, file)
    {
        format!("{}\n", block.trim_end())
    } else {
        replace_functions(target, &source, &definitions)?
    };
    Some(Candidate {
        text: restore_comments(file, &text),
        file: Rc::clone(file),
    })
}

/// A block that lacks most of the file's lines is an excerpt.
fn is_whole_file(block: &str, file: &SourceFile) -> bool {
    let old_lines = list_lines(file.language, &file.text);
    let new_lines = list_lines(file.language, block);
    let code_lines: Vec<_> = old_lines
        .iter()
        .filter(|line| !line.code.is_empty())
        .collect();
    let missing_count = code_lines
        .iter()
        .filter(|old| new_lines.iter().all(|new| new.code != old.code))
        .count();
    missing_count <= (code_lines.len() / 4).max(1)
}

/// Returns the source that was parsed, and its functions. A method parses only inside a class.
fn parse_block(block: &str, language: Language) -> Option<(String, Vec<Function>)> {
    let tree = language.parse(block)?;
    let definitions = functions::list_functions(&tree, block);
    if !language.is_ecmascript() || !definitions.is_empty() || !tree.root_node().has_error() {
        return Some((block.into(), definitions));
    }
    let source = format!("class A {{\n{block}\n}}");
    let definitions = functions::list_functions(&language.parse(&source)?, &source);
    Some((source, definitions))
}

fn replace_functions(target: &Suspect, source: &str, definitions: &[Function]) -> Option<String> {
    let file = &target.file;
    let mut replacements: Vec<(Range<usize>, String)> = Vec::new();
    let mut new_functions = Vec::new();
    for definition in definitions.iter().rev() {
        let namesakes = file
            .functions
            .iter()
            .filter(|function| function.name == definition.name);
        let text = &source[definition.range.clone()];
        let column = source[..definition.range.start]
            .rsplit('\n')
            .next()
            .map_or(0, |line| line.len() - line.trim_start().len());
        match namesakes.min_by_key(|function| function.range.start.abs_diff(target.range.start)) {
            Some(old)
                if file.is_test_code(old.range.start)
                    || replacements.iter().any(|(range, _)| *range == old.range) => {}
            Some(old) => {
                replacements.push((old.range.clone(), adapt_function(text, column, old, file)))
            }
            None if !definition.name.starts_with("test") && definition.name != "main" => {
                new_functions.push((definition, column))
            }
            None => {}
        }
    }
    // A new function is the fix of a whole file, or else a helper that the corrected function calls.
    for (definition, column) in new_functions {
        let is_called = replacements
            .iter()
            .any(|(_, text)| text.contains(&definition.name));
        if is_called || target.name.is_none() {
            replacements.push(insert_function(
                &source[definition.range.clone()],
                column,
                target,
            ));
        }
    }
    replacements.first()?;
    replacements.extend(insert_imports(source, file));
    replacements.sort_by_key(|(range, _)| (range.start, range.end));
    let mut text = file.text.clone();
    for (range, replacement) in replacements.into_iter().rev() {
        text.replace_range(range, &replacement);
    }
    Some(text)
}

/// Gives `text`, which is indented by `column` bytes, the indentation and the visibility of `old`.
fn adapt_function(text: &str, column: usize, old: &Function, file: &SourceFile) -> String {
    let old_text = file.get_text(&old.range);
    let visibility = old_text.split_inclusive(' ').next().filter(|word| {
        file.language == Language::Rust && word.starts_with("pub") && !text.starts_with("pub")
    });
    visibility.unwrap_or_default().to_owned()
        + &shift_lines(text, column, file.get_indentation(old.range.start))
}

fn insert_function(text: &str, column: usize, target: &Suspect) -> (Range<usize>, String) {
    let file = &target.file;
    let first_test = file.test_ranges.first().map(|range| range.start);
    let (offset, indentation) = match target.name {
        Some(_) => (
            file.text[target.range.end..]
                .find('\n')
                .map_or(file.text.len(), |distance| target.range.end + distance + 1),
            file.get_indentation(target.range.start),
        ),
        None => (first_test.unwrap_or(file.text.len()), ""),
    };
    (
        offset..offset,
        format!(
            "\n{indentation}{}\n",
            shift_lines(text, column, indentation)
        ),
    )
}

fn insert_imports(source: &str, file: &SourceFile) -> Option<(Range<usize>, String)> {
    let tree = file.language.parse(source)?;
    let imports = tree
        .root_node()
        .named_children(&mut tree.walk())
        .filter(|node| IMPORT_KINDS.contains(&node.kind()))
        .map(|node| &source[node.byte_range()])
        .collect::<Vec<_>>();
    let module_name = file.path.file_stem()?.to_str()?;
    let is_new = |import: &&str| {
        !file.text.contains(import)
            && iter_identifiers(import).all(|word| word != module_name)
            && !import.contains("test")
            && !import.contains("super::")
    };
    let text: String = imports
        .into_iter()
        .filter(is_new)
        .map(|import| format!("{import}\n"))
        .collect();
    let is_preamble = |node: &tree_sitter::Node| {
        functions::is_documentation(*node)
            || [
                "future_import_statement",
                "inner_attribute_item",
                "hash_bang_line",
            ]
            .contains(&node.kind())
    };
    let offset = file
        .tree
        .root_node()
        .named_children(&mut file.tree.walk())
        .take_while(is_preamble)
        .last()
        .map_or(0, |node| {
            let end = node.end_byte().saturating_sub(1);
            file.text.as_bytes()[end..]
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(file.text.len(), |distance| end + distance + 1)
        });
    Some((offset..offset, text))
}

fn shift_lines(text: &str, column: usize, indentation: &str) -> String {
    let shift = |(index, line): (usize, &str)| match line.split_at_checked(column) {
        Some((prefix, rest)) if index > 0 && prefix.trim().is_empty() && !rest.is_empty() => {
            format!("{indentation}{rest}")
        }
        _ => line.to_owned(),
    };
    text.split('\n')
        .enumerate()
        .map(shift)
        .collect::<Vec<_>>()
        .join("\n")
}

fn remove_indentation(lines: &[&str]) -> String {
    let code_lines = lines.iter().filter(|line| !line.trim().is_empty());
    let column = code_lines
        .map(|line| line.len() - line.trim_ascii_start().len())
        .min()
        .unwrap_or(0);
    lines
        .iter()
        .map(|line| line.get(column..).unwrap_or_default())
        .collect::<Vec<_>>()
        .join("\n")
}
