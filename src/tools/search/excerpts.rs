//! Formats the matches of one file, with their enclosing definitions and the lines around them.

use super::EXCERPT_RADIUS;
use crate::code::definitions;
use crate::text;
use std::path::Path;

/// The matches of a larger file come without definitions and context.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Returns one block of lines for each of `matches`, which are in order. `name` stands for `path`.
pub(super) fn format_blocks(
    path: &Path,
    name: &str,
    matches: &[(usize, &str)],
    context_lines: usize,
) -> Vec<String> {
    let is_small = path
        .metadata()
        .is_ok_and(|metadata| metadata.len() <= MAX_FILE_BYTES);
    let mut bytes = Vec::new();
    if is_small {
        bytes = std::fs::read(path).unwrap_or_default();
    }
    let source = encoding_rs::UTF_8.decode(&bytes).0;
    let definitions = definitions::list_definitions(path, &source);
    let mut source_lines = (1..).zip(source.lines()).peekable();
    // Formats the lines in a range that no earlier call has passed.
    let mut format_context = |first_line: usize, last_line: usize| {
        let mut context = String::new();
        while let Some((number, line)) = source_lines.next_if(|(number, _)| *number <= last_line) {
            if number >= first_line {
                let line = text::truncate_chars(line, 2 * EXCERPT_RADIUS);
                context += &format!("{number}-{line}\n");
            }
        }
        context
    };
    let mut blocks = Vec::new();
    let mut last_definition = None;
    for (index, &(line_number, line)) in matches.iter().enumerate() {
        let mut block = String::new();
        let enclosing = definitions::find_enclosing(&definitions, line_number);
        // A header names its own definition, so what it lacks is the parent.
        let named = enclosing.and_then(|index| match &definitions[index] {
            definition if definition.first_line == line_number => definition.parent,
            _ => Some(index),
        });
        match named {
            _ if named == last_definition => {}
            Some(index) => {
                block += &format!(
                    "[in {}, lines {}-{}]\n",
                    definitions::format_qualified_name(&definitions, index),
                    definitions[index].first_line,
                    definitions[index].last_line
                );
            }
            None => block += "[at the top level]\n",
        }
        last_definition = named;
        block += &format_context(line_number.saturating_sub(context_lines), line_number - 1);
        block += &format!("{name}:{line_number}:{line}\n");
        let next_match = matches.get(index + 1).map_or(usize::MAX, |next| next.0);
        block += &format_context(
            line_number + 1,
            (line_number + context_lines).min(next_match - 1),
        );
        block.pop();
        blocks.push(block);
    }
    blocks
}
