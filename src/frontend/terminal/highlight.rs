//! Syntax highlighting. The syntaxes load with the first code block that names a language.

use super::style::Style;
use std::sync::LazyLock;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// The regexes of some syntaxes are very slow on a long line.
const MAX_LINE_BYTES: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

static SCOPE_STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let styles = [
        ("comment", Style::Dim),
        ("string", Style::Green),
        ("constant", Style::Cyan),
        ("keyword.operator", Style::Plain),
        ("keyword", Style::Magenta),
        ("storage", Style::Magenta),
        ("entity.name", Style::Blue),
        ("support", Style::Blue),
        ("markup.inserted", Style::Green),
        ("markup.deleted", Style::Red),
    ];
    styles
        .into_iter()
        .filter_map(|(name, style)| Some((Scope::new(name).ok()?, style)))
        .collect()
});

pub struct Highlighter {
    parser: ParseState,
    scopes: ScopeStack,
}

impl Highlighter {
    /// Returns `None` for an unknown `language`.
    pub fn new(language: &str) -> Option<Self> {
        if language.is_empty() {
            return None;
        }
        let syntax = SYNTAXES.find_syntax_by_token(language)?;
        Some(Self {
            parser: ParseState::new(syntax),
            scopes: ScopeStack::new(),
        })
    }

    /// `line` ends with a newline. Returns `None` if it is too long or cannot be parsed.
    pub fn highlight_line(&mut self, line: &str) -> Option<String> {
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let operations = self.parser.parse_line(line, &SYNTAXES).ok()?;
        let mut output = String::new();
        for (region, operation) in ScopeRegionIterator::new(&operations, line) {
            self.scopes.apply(operation).ok()?;
            let style = self.scopes.as_slice().iter().rev().find_map(find_style);
            output.push_str(
                &style
                    .unwrap_or(Style::Plain)
                    .paint(region.trim_end_matches('\n')),
            );
        }
        Some(output + "\n")
    }
}

fn find_style(scope: &Scope) -> Option<Style> {
    let entry = SCOPE_STYLES
        .iter()
        .find(|(prefix, _)| prefix.is_prefix_of(*scope));
    entry.map(|(_, style)| *style)
}
