//! Finds the definitions of a file in any language, from its keywords and its indentation.
//!
//! This does not use tree-sitter, which has few grammars and is too slow for a whole project.

mod header;
#[cfg(test)]
mod tests;

use super::file_kind::{FileKind, get_extension};
use std::path::Path;

/// In these languages every function starts with a keyword.
const KEYWORD_EXTENSIONS: &[&str] = &["py", "pyi", "rs", "go", "rb"];
const STRING_DELIMITERS: [&str; 2] = ["\"\"\"", "'''"];

#[derive(Clone, Debug, PartialEq)]
pub struct Definition<'a> {
    pub name: &'a str,
    /// Its first line, without indentation.
    pub header: &'a str,
    pub first_line: usize,
    pub last_line: usize,
    /// The index of the definition that encloses it.
    pub parent: Option<usize>,
}

/// Returns the definitions in source order. Those of a Markdown file are its sections.
pub fn list_definitions<'a>(path: &Path, text: &'a str) -> Vec<Definition<'a>> {
    let extension = get_extension(path);
    let text = text.trim_start_matches('\u{feff}');
    match FileKind::from_path(path) {
        FileKind::Prose if extension.starts_with('m') => list_sections(text),
        FileKind::Source => list_code_definitions(text, KEYWORD_EXTENSIONS.contains(&&*extension)),
        _ if text.starts_with("#!") => list_code_definitions(text, false),
        _ => Vec::new(),
    }
}

/// Returns the index of the innermost definition that contains `line_number`.
pub fn find_enclosing(definitions: &[Definition], line_number: usize) -> Option<usize> {
    let count = definitions.partition_point(|definition| definition.first_line <= line_number);
    std::iter::successors(count.checked_sub(1), |&index| definitions[index].parent)
        .find(|&index| line_number <= definitions[index].last_line)
}

/// Returns the name of the definition at `index` after that of its parent, as in `Parser.parse`.
pub fn format_qualified_name(definitions: &[Definition], index: usize) -> String {
    let definition = &definitions[index];
    match definition.parent {
        Some(parent) => format!("{}.{}", definitions[parent].name, definition.name),
        None => definition.name.into(),
    }
}

struct OpenDefinition {
    /// Its indentation, or the level of a heading.
    level: usize,
    index: usize,
    /// Only a closing brace or another definition ends it, and no label or unindented string.
    is_in_braces: bool,
}

/// The definitions so far, and those among them whose end is not yet known.
#[derive(Default)]
struct DefinitionStack<'a> {
    definitions: Vec<Definition<'a>>,
    /// Outermost first.
    open: Vec<OpenDefinition>,
    /// The last line that belongs to the open definitions.
    last_line: usize,
}

impl<'a> DefinitionStack<'a> {
    fn open(&mut self, level: usize, name: &'a str, header: &'a str, line_number: usize) {
        let parent = self.open.last().map(|open| open.index);
        self.open.push(OpenDefinition {
            level,
            index: self.definitions.len(),
            is_in_braces: header.ends_with('{'),
        });
        self.definitions.push(Definition {
            name,
            header,
            first_line: line_number,
            last_line: line_number,
            parent,
        });
    }

    fn close(&mut self, min_level: usize) {
        self.close_while(|open| open.level >= min_level);
    }

    fn close_while(&mut self, predicate: impl Fn(&OpenDefinition) -> bool) {
        while let Some(open) = self.open.pop_if(|open| predicate(open)) {
            self.definitions[open.index].last_line = self.last_line;
        }
    }

    /// Handles a `line` that continues or closes a definition at that one's own `level`.
    fn continue_at(&mut self, level: usize, line: &str) {
        self.close(level + 1);
        if let Some(open) = self.open.last_mut().filter(|open| open.level == level) {
            open.is_in_braces = line.ends_with('{');
        }
    }

    fn finish(mut self) -> Vec<Definition<'a>> {
        self.close(0);
        self.definitions
    }
}

fn list_code_definitions(text: &str, requires_keyword: bool) -> Vec<Definition<'_>> {
    let mut stack = DefinitionStack::default();
    let mut closing_delimiter = None;
    let mut next_offset = 0;
    for (line_number, line) in (1..).zip(text.split_inclusive('\n')) {
        let indentation = line.len() - line.trim_ascii_start().len();
        let remaining_text = &text[next_offset + indentation..];
        next_offset += line.len();
        let line = line.trim_ascii();
        if let Some(delimiter) = closing_delimiter {
            if let Some((_, rest)) = line.split_once(delimiter) {
                closing_delimiter = find_unclosed_delimiter(rest);
            }
            if delimiter != "*/" {
                stack.last_line = line_number;
            }
            continue;
        }
        closing_delimiter = find_unclosed_delimiter(line);
        let is_macro = !requires_keyword && line.starts_with("#define ");
        let is_private_member = !requires_keyword && line.starts_with('#') && line.ends_with(") {");
        if line.is_empty() || (is_comment(line) && !is_macro && !is_private_member) {
            continue;
        }
        let mut name = header::parse_header(line, indentation == 0);
        if name.is_none() && !requires_keyword {
            name = header::parse_signature(line, remaining_text);
        }
        if let Some(name) = name {
            stack.close(indentation);
            stack.open(indentation, name, line, line_number);
        } else if is_continuation(line) {
            stack.continue_at(indentation, line);
        } else {
            stack.close_while(|open| open.level >= indentation && !open.is_in_braces);
        }
        stack.last_line = line_number;
    }
    stack.finish()
}

/// Returns what closes the multi-line string or comment that `line` opens.
fn find_unclosed_delimiter(line: &str) -> Option<&'static str> {
    if line.starts_with("/*") && !line.contains("*/") {
        return Some("*/");
    }
    let mut rest = line;
    while let Some(offset) = memchr::memchr3(b'"', b'\'', b'#', rest.as_bytes()) {
        let quoted = &rest[offset..];
        if quoted.starts_with('#') || line.starts_with("//") {
            return None;
        }
        let long_delimiter = STRING_DELIMITERS
            .into_iter()
            .find(|delimiter| quoted.starts_with(delimiter));
        match skip_string(quoted, long_delimiter.unwrap_or(&quoted[..1])) {
            Some(remainder) => rest = remainder,
            None => return long_delimiter,
        }
    }
    None
}

/// Returns what follows the string that `text` starts with, if that ends in `text`.
fn skip_string<'a>(text: &'a str, delimiter: &str) -> Option<&'a str> {
    let mut offset = delimiter.len();
    while !text
        .as_bytes()
        .get(offset..)?
        .starts_with(delimiter.as_bytes())
    {
        offset += if text.as_bytes().get(offset) == Some(&b'\\') {
            2
        } else {
            1
        };
    }
    text.get(offset + delimiter.len()..)
}

fn is_comment(line: &str) -> bool {
    matches!(
        line.as_bytes(),
        [b'#' | b'*', ..] | [b'/', b'/' | b'*', ..] | [b'-', b'-', ..]
    )
}

/// Returns true if `line` continues or closes a definition at that one's own indentation.
fn is_continuation(line: &str) -> bool {
    line.starts_with([')', ']', '}', '{', '>'])
        || matches!(
            line,
            "end" | "ensure" | "rescue" | "where" | "public:" | "protected:" | "private:"
        )
        || line.starts_with("rescue ")
}

fn list_sections(text: &str) -> Vec<Definition<'_>> {
    let mut stack = DefinitionStack::default();
    let mut is_in_code_block = false;
    for (line_number, line) in (1..).zip(text.lines()) {
        is_in_code_block ^= line.starts_with("```");
        let title = line.trim_start_matches('#');
        let level = line.len() - title.len();
        if level > 0 && title.starts_with(' ') && !is_in_code_block {
            stack.close(level);
            stack.open(level, title.trim(), line.trim_end(), line_number);
        }
        stack.last_line = line_number;
    }
    stack.finish()
}
