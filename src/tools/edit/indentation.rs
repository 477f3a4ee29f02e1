//! Adapts the new text of an edit to the indentation of the lines that it replaces.

use std::iter::zip;

/// The number of old lines in which a repeated line is searched.
const MAX_LOOKAHEAD_LINES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
struct Shift<'a> {
    removed: &'a str,
    added: &'a str,
}

pub(super) fn get_indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_ascii_start().len()]
}

/// Shifts `new` as `file_lines` are shifted against `old_lines`.
/// Returns `None` if the lines have different shifts, or if the shift does not apply to `new`.
pub(super) fn reindent(file_lines: &[&str], old_lines: &[&str], new: &str) -> Option<String> {
    let shift = find_common_shift(file_lines, old_lines)?;
    // If `new` starts at another depth, it may have the file's indentation already.
    let has_shift = !shift.added.is_empty() || !shift.removed.is_empty();
    let old_indentation = find_first_indentation(old_lines.iter().copied());
    if has_shift
        && find_first_indentation(new.lines())
            .is_some_and(|indentation| Some(indentation) != old_indentation)
    {
        return None;
    }
    let mut next_old_index = 0;
    let mut result = String::new();
    for line_with_ending in new.split_inclusive('\n') {
        let line = line_with_ending.trim_end_matches('\n');
        let mut candidates = old_lines[next_old_index..].iter().take(MAX_LOOKAHEAD_LINES);
        if let Some(distance) = candidates.position(|old_line| *old_line == line) {
            // An unchanged line keeps its bytes, trailing whitespace included.
            result += file_lines.get(next_old_index + distance)?;
            next_old_index += distance + 1;
        } else if !line.trim_ascii().is_empty() {
            let mixes_tabs_and_spaces = shift.added.contains('\t') && line.starts_with("  ");
            if mixes_tabs_and_spaces {
                return None;
            }
            result += shift.added;
            result += line.strip_prefix(shift.removed)?;
        }
        result += &line_with_ending[line.len()..];
    }
    Some(result)
}

fn find_common_shift<'a>(file_lines: &[&'a str], old_lines: &[&'a str]) -> Option<Shift<'a>> {
    let pairs =
        zip(file_lines, old_lines).filter(|(_, old_line)| !old_line.trim_ascii().is_empty());
    let mut shifts = pairs.map(|(file_line, old_line)| find_shift(file_line, old_line));
    let first_shift = shifts.next()??;
    shifts
        .all(|shift| shift == Some(first_shift))
        .then_some(first_shift)
}

fn find_shift<'a>(file_line: &'a str, old_line: &'a str) -> Option<Shift<'a>> {
    let actual = get_indentation(file_line);
    let quoted = get_indentation(old_line);
    match actual.strip_suffix(quoted) {
        Some(added) => Some(Shift { removed: "", added }),
        None => Some(Shift {
            removed: quoted.strip_suffix(actual)?,
            added: "",
        }),
    }
}

fn find_first_indentation<'a>(mut lines: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    lines
        .find(|line| !line.trim_ascii().is_empty())
        .map(get_indentation)
}
