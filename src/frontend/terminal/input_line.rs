//! The line that is typed while loom is busy. It is edited only at its end.

use super::key_parser::Key;
use super::pastes::Pastes;
use super::style::Style;
use crate::steering::{QueuedLine, SteeringQueue};
use crate::text;
use std::cell::RefCell;

const MAX_SHOWN_QUEUED_LINES: usize = 3;

#[derive(Default)]
pub struct InputLine {
    pub queue: SteeringQueue,
    pub pastes: Pastes,
    /// The commands that a later message may pass in the queue.
    pub query_commands: RefCell<Vec<String>>,
    /// With placeholders.
    draft: RefCell<String>,
}

impl InputLine {
    pub(super) fn handle_key(&self, key: Key) {
        match key {
            Key::Enter if self.draft.borrow().ends_with('\\') => {
                self.handle_key(Key::Backspace);
                self.handle_key(Key::Char('\n'));
            }
            Key::Enter => self.queue_draft(),
            Key::Up => self.restore_newest(),
            key => apply_key(&mut self.draft.borrow_mut(), key, &self.pastes),
        }
    }

    pub fn has_queued_message(&self) -> bool {
        self.queue
            .list_lines()
            .iter()
            .any(|line| !may_be_command(&line.text))
    }

    pub(super) fn has_draft(&self) -> bool {
        !self.draft.borrow().is_empty()
    }

    pub fn take_draft(&self) -> String {
        self.draft.take()
    }

    /// Puts `text` before the draft, on a line of its own.
    pub fn prepend(&self, text: String) {
        let text = text::escape_controls(&self.pastes.collapse(text));
        let draft = self.draft.take();
        let separator = if draft.is_empty() { "" } else { "\n" };
        self.draft.replace(text + separator + &draft);
    }

    /// Moves the queued lines back into the draft. A command among other lines would become text, so
    /// such commands are returned.
    pub fn restore_all(&self) -> Vec<String> {
        let mut commands = Vec::new();
        while let Some(text) = self.queue.take_newest() {
            let is_alone = self.queue.is_empty() && !self.has_draft();
            if may_be_command(&text) && !is_alone {
                commands.insert(0, text);
            } else {
                self.prepend(text);
            }
        }
        commands
    }

    /// Returns the lines to show under the output.
    pub(super) fn format_lines(&self, width: usize) -> Vec<(Style, String)> {
        let queued_lines = self.queue.list_lines();
        let hidden_count = queued_lines.len().saturating_sub(MAX_SHOWN_QUEUED_LINES);
        let mut lines = Vec::new();
        if hidden_count > 0 {
            lines.push((Style::Dim, format!("  … {hidden_count} more queued")));
        }
        for line in &queued_lines[hidden_count..] {
            let label = if line.waits_for_turn {
                "after the turn"
            } else {
                "queued"
            };
            lines.push((
                Style::Dim,
                format!("  {label}: {}", text::format_preview(&line.text, width)),
            ));
        }
        if self.has_draft() {
            lines.push((
                Style::Plain,
                format_input("» ", &self.draft.borrow(), width),
            ));
        }
        lines
    }

    fn queue_draft(&self) {
        let text = self.pastes.expand(&self.draft.take());
        let text = text.trim();
        let is_query = |text: &str| {
            self.query_commands
                .borrow()
                .iter()
                .any(|name| text.split_whitespace().next() == Some(name))
        };
        let follows_command = self
            .queue
            .list_lines()
            .iter()
            .any(|line| line.waits_for_turn && !is_query(&line.text));
        if !text.is_empty() {
            self.queue.push(QueuedLine {
                waits_for_turn: may_be_command(text) || follows_command,
                text: text.into(),
            });
        }
    }

    fn restore_newest(&self) {
        if let Some(text) = self.queue.take_newest() {
            self.prepend(text);
        }
    }
}

fn may_be_command(text: &str) -> bool {
    text.starts_with(['/', '!'])
}

/// Applies a `key` that edits the end of `line`, and ignores any other.
pub(super) fn apply_key(line: &mut String, key: Key, pastes: &Pastes) {
    match key {
        Key::Char(c) => line.push(c),
        Key::Paste(paste) => *line += &pastes.collapse(paste),
        Key::Backspace | Key::DeleteWord
            if let Some(length) = pastes.find_final_placeholder(line) =>
        {
            line.truncate(line.len() - length);
        }
        Key::Backspace => {
            line.pop();
        }
        Key::DeleteWord => {
            let length = line
                .trim_end()
                .trim_end_matches(|c: char| !c.is_whitespace())
                .len();
            line.truncate(length);
        }
        Key::ClearLine => line.clear(),
        Key::Enter | Key::Up | Key::Down => {}
    }
}

/// Returns `prompt` and as much of the end of `line` as fits in `width` columns.
pub(super) fn format_input(prompt: &str, line: &str, width: usize) -> String {
    let tail = &line[line.ceil_char_boundary(line.len().saturating_sub(4 * width))..];
    let reversed: String = text::escape_controls(tail)
        .replace('\n', "␤")
        .chars()
        .rev()
        .collect();
    let fitting =
        text::truncate_to_width(&reversed, width.saturating_sub(prompt.chars().count() + 1));
    prompt.chars().chain(fitting.chars().rev()).collect()
}
