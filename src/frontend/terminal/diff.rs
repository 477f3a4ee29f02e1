//! Adds line numbers and styles to a unified diff.

use super::style::Style;

#[derive(Default)]
struct LineNumberer {
    old_number: usize,
    new_number: usize,
    hunk_count: usize,
}

pub fn number_lines(unified_diff: &str) -> impl Iterator<Item = (Style, String)> {
    let mut numberer = LineNumberer::default();
    unified_diff
        .lines()
        .filter_map(move |line| numberer.format_line(line))
}

impl LineNumberer {
    fn format_line(&mut self, line: &str) -> Option<(Style, String)> {
        let (sign, content) = line.split_at_checked(1)?;
        let (style, number) = match sign {
            "@" => return self.start_hunk(line),
            "-" => (Style::Red, self.old_number),
            "+" => (Style::Green, self.new_number),
            " " => (Style::Dim, self.new_number),
            _ => return Some((Style::Dim, format!("        {line}"))),
        };
        self.old_number += usize::from(sign != "+");
        self.new_number += usize::from(sign != "-");
        Some((style, format!("  {number:>5} {sign} {content}")))
    }

    /// Returns the separator, which the first hunk does not have.
    fn start_hunk(&mut self, header: &str) -> Option<(Style, String)> {
        let parse_start = |sign| {
            header
                .split_once(sign)?
                .1
                .split([',', ' '])
                .next()?
                .parse()
                .ok()
        };
        self.old_number = parse_start('-')?;
        self.new_number = parse_start('+')?;
        self.hunk_count += 1;
        (self.hunk_count > 1).then(|| (Style::Dim, "      ⋮".into()))
    }
}
