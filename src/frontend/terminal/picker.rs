//! A list from which one option is chosen by the arrow keys, by its number or by a part of its text.

use super::input_line::{apply_key, format_input};
use super::key_parser::Key;
use super::pastes::Pastes;
use super::style::Style;

const MAX_SHOWN_OPTIONS: usize = 8;

pub struct Picker<'a> {
    options: &'a [String],
    filter: String,
    /// An index into the options that match `filter`.
    cursor: usize,
}

impl<'a> Picker<'a> {
    pub fn new(options: &'a [String]) -> Self {
        Self {
            options,
            filter: String::new(),
            cursor: 0,
        }
    }

    /// Returns the index of the option that `key` chooses.
    pub fn handle_key(&mut self, key: Key) -> Option<usize> {
        let indexes = self.list_matching_indexes();
        match key {
            Key::Enter | Key::Char('\n') => return indexes.get(self.cursor).copied(),
            Key::Up => self.cursor = self.cursor.saturating_sub(1),
            Key::Down => self.cursor = (self.cursor + 1).min(indexes.len().saturating_sub(1)),
            key => {
                apply_key(&mut self.filter, key, &Pastes::default());
                self.cursor = 0;
            }
        }
        None
    }

    pub fn get_unmatched_sentence(&self) -> Option<&str> {
        let text = self.filter.trim();
        (text.contains(' ') && self.list_matching_indexes().is_empty()).then_some(text)
    }

    pub fn format_option(&self, index: usize, marker: char) -> String {
        format!("  {marker} {}. {}", index + 1, self.options[index])
    }

    pub fn format_lines(&self, width: usize) -> Vec<(Style, String)> {
        let indexes = self.list_matching_indexes();
        let start = (self.cursor + 1).saturating_sub(MAX_SHOWN_OPTIONS);
        let mut lines = Vec::new();
        for (row, &index) in indexes
            .iter()
            .enumerate()
            .skip(start)
            .take(MAX_SHOWN_OPTIONS)
        {
            lines.push(if row == self.cursor {
                (Style::Cyan, self.format_option(index, '▸'))
            } else {
                (Style::Plain, self.format_option(index, ' '))
            });
        }
        let hidden_count = indexes.len() - start - lines.len();
        if hidden_count > 0 {
            lines.push((Style::Dim, format!("    … {hidden_count} more")));
        }
        lines.push((
            Style::Dim,
            format_input("  ↑↓ or type, enter, esc › ", &self.filter, width),
        ));
        lines
    }

    fn list_matching_indexes(&self) -> Vec<usize> {
        let filter = self.filter.trim().to_lowercase();
        match filter.parse::<usize>() {
            Ok(number) if (1..=self.options.len()).contains(&number) => vec![number - 1],
            _ => (0..self.options.len())
                .filter(|&index| self.options[index].to_lowercase().contains(&filter))
                .collect(),
        }
    }
}
