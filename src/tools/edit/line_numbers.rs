//! Line numbers that a model has copied from the output of `cat -n`, `grep -n` or another agent.

const SEPARATORS: [&str; 7] = [" | ", "\t", ": ", "| ", ":", "|", "→"];

/// Returns the first line number of `text` and `text` without the numbers.
/// Returns `None` unless its lines are numbered consecutively.
pub fn strip_consecutive_numbers(text: &str) -> Option<(usize, String)> {
    let lines: Vec<_> = text
        .split_inclusive('\n')
        .map(split_number)
        .collect::<Option<_>>()?;
    if !lines.is_sorted_by(|left, right| left.0.checked_add(1) == Some(right.0)) {
        return None;
    }
    Some((
        lines.first()?.0,
        lines.iter().map(|(_, content)| *content).collect(),
    ))
}

/// Returns the replacement `text` for lines that start at `first_number`, without line numbers.
/// Returns `None` if only some lines start with a number, since that may be part of the code.
pub(super) fn strip_replacement_numbers(text: &str, first_number: usize) -> Option<String> {
    if text
        .split_inclusive('\n')
        .all(|line| split_number(line).is_none())
    {
        return Some(text.to_owned());
    }
    let (number, unnumbered) = strip_consecutive_numbers(text)?;
    (number == first_number).then_some(unnumbered)
}

fn split_number(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
    let content = SEPARATORS
        .iter()
        .find_map(|separator| rest.strip_prefix(separator))?;
    Some((digits.parse().ok()?, content))
}
