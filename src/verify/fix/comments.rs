//! Compares code without its comments, and keeps the comments through a rewrite.

use crate::code::{Language, functions, iter_nodes, syntax};
use crate::verify::source_file::SourceFile;
use similar::{Algorithm, DiffTag};

pub(super) struct Line<'a> {
    text: &'a str,
    /// Without comments, and without the whitespace that has no meaning.
    pub code: String,
}

pub(super) fn list_lines(language: Language, source: &str) -> Vec<Line<'_>> {
    let mut masked = source.as_bytes().to_vec();
    let tree = language.parse(source);
    for node in tree
        .iter()
        .flat_map(|tree| iter_nodes(tree.root_node()))
        .filter(|node| functions::is_documentation(*node))
    {
        for byte in masked[node.byte_range()]
            .iter_mut()
            .filter(|byte| **byte != b'\n')
        {
            *byte = b' ';
        }
    }
    let to_line = |(text, code)| {
        let code: &str = if language == Language::Python {
            str::trim_end(code)
        } else {
            str::trim(code)
        };
        Line {
            text,
            code: code.into(),
        }
    };
    source
        .split_inclusive('\n')
        .zip(String::from_utf8_lossy(&masked).split_inclusive('\n'))
        .map(to_line)
        .collect()
}

/// The model writes no comments, to save time. So the file keeps its own comments, blank lines and
/// unchanged lines, and takes only the changed code from `new_text`.
pub(super) fn restore_comments(file: &SourceFile, new_text: &str) -> String {
    let old_lines = list_lines(file.language, &file.text);
    let new_lines = list_lines(file.language, new_text);
    let index_code = |lines: &[Line]| -> (Vec<usize>, Vec<String>) {
        lines
            .iter()
            .enumerate()
            .filter(|(_, line)| !line.code.is_empty())
            .map(|(index, line)| (index, line.code.clone()))
            .unzip()
    };
    let (old_indexes, old_code) = index_code(&old_lines);
    let (new_indexes, new_code) = index_code(&new_lines);
    let mut texts: Vec<String> = old_lines
        .iter()
        .map(|line| line.text.into())
        .chain([String::new()])
        .collect();
    for operation in similar::capture_diff_slices(Algorithm::Patience, &old_code, &new_code)
        .into_iter()
        .filter(|operation| operation.tag() != DiffTag::Equal)
    {
        let removed = &old_indexes[operation.old_range()];
        let added = &new_indexes[operation.new_range()];
        let (Some(&first), Some(&last)) = (added.first(), added.last()) else {
            removed.iter().for_each(|&index| texts[index].clear());
            continue;
        };
        if removed.len() == added.len() {
            removed
                .iter()
                .zip(added)
                .for_each(|(&old, &new)| texts[old] = new_lines[new].text.into());
            continue;
        }
        removed.iter().for_each(|&index| texts[index].clear());
        // An insertion follows the previous code line, and keeps the blank lines before it.
        let previous = operation
            .old_range()
            .start
            .checked_sub(1)
            .map(|position| old_indexes[position]);
        let (index, first) = match (removed.first(), previous) {
            (Some(&index), _) => (index, first),
            (None, Some(previous)) if !old_lines[previous].code.ends_with(':') => (
                previous + 1,
                new_indexes[operation.new_range().start - 1] + 1,
            ),
            (None, _) => (
                old_indexes
                    .get(operation.old_range().start)
                    .copied()
                    .unwrap_or(old_lines.len()),
                first,
            ),
        };
        texts[index].insert_str(
            0,
            &new_lines[first..=last]
                .iter()
                .map(|line| line.text)
                .collect::<String>(),
        );
    }
    let merged = texts.concat();
    let (_, merged_code) = index_code(&list_lines(file.language, &merged));
    let is_valid =
        merged_code == new_code && syntax::find_new_error(&file.path, new_text, &merged).is_none();
    if is_valid { merged } else { new_text.into() }
}
