//! Asks the user at the console for a decision or a choice. What was typed before is never the answer.

use super::console::Console;
use super::input_line::apply_key;
use super::key_parser::Key;
use super::keyboard::Keyboard;
use super::permission_prompt::{format_choices, parse_decision};
use super::picker::Picker;
use super::style::Style;
use super::transcript::Transcript;
use crate::event::{Decision, PermissionRequest};

/// While it exists, the keys are left to a question. A cancellation drops it too.
pub struct Question<'a> {
    console: &'a Console,
    keyboard: &'a Keyboard,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        self.console.question_lines.replace(None);
        self.console.draw(Transcript::flush_pending);
    }
}

impl<'a> Question<'a> {
    pub fn open(console: &'a Console, keyboard: &'a Keyboard) -> Self {
        keyboard.read_available_input();
        console.handle_keys();
        console.question_lines.replace(Some(Vec::new()));
        Self { console, keyboard }
    }

    /// Passes the keys to an incomplete message until that is queued or erased, since its remainder
    /// could be taken for an answer.
    async fn finish_draft(&self) {
        let console = self.console;
        while console.accepts_input.get()
            && console.has_cursor_control()
            && console.input.has_draft()
        {
            let mut lines = vec![(Style::Magenta, "  first enter or erase your message".into())];
            lines.extend(console.input.format_lines(console.get_width()));
            console.question_lines.replace(Some(lines));
            console.draw_footer();
            console.input.handle_key(self.keyboard.read_key().await);
        }
        console.question_lines.replace(Some(Vec::new()));
    }

    pub async fn read_decision(&self, request: &PermissionRequest) -> Decision {
        let console = self.console;
        console.draw(|transcript| transcript.write_permission_request(request));
        console.ring_bell();
        self.finish_draft().await;
        loop {
            console.draw(|transcript| {
                transcript
                    .screen
                    .write_text(Style::Dim, &format_choices(request));
                transcript.screen.write_text(Style::Bold, " › ");
            });
            let line = self.read_line().await;
            if let Some(decision) = parse_decision(&line, request) {
                return decision;
            }
            // It is not a mistyped choice, but a message.
            if console.accepts_input.get() && line.trim().contains([' ', '/']) {
                console.input.handle_key(Key::Paste(line));
                console.input.handle_key(Key::Enter);
                console.print_line(
                    Style::Dim,
                    "  that is queued as a message, and the question is still open",
                );
            }
        }
    }

    /// Returns `None` if the user enters a sentence that matches no option. That becomes the draft.
    pub async fn read_choice(&self, title: &str, options: &[String]) -> Option<usize> {
        let console = self.console;
        let mut picker = Picker::new(options);
        console.draw(Transcript::end_activity);
        console.print_line(Style::Bold, &format!("  {title}"));
        self.finish_draft().await;
        if !console.has_cursor_control() {
            for index in 0..options.len() {
                console.print_line(Style::Plain, &picker.format_option(index, ' '));
            }
            console.print_line(Style::Plain, "  type a number and press enter ›");
        }
        loop {
            console
                .question_lines
                .replace(Some(picker.format_lines(console.get_width())));
            console.draw_footer();
            let key = self.keyboard.read_key().await;
            if key == Key::Enter
                && let Some(sentence) = picker.get_unmatched_sentence()
            {
                console.input.prepend(sentence.into());
                return None;
            }
            if let Some(index) = picker.handle_key(key) {
                console.question_lines.replace(None);
                console.print_line(Style::Dim, &picker.format_option(index, '▸'));
                return Some(index);
            }
        }
    }

    /// Echoes the input up to Enter.
    async fn read_line(&self) -> String {
        let pastes = &self.console.input.pastes;
        let mut line = String::new();
        loop {
            let echoed = line.clone();
            match self.keyboard.read_key().await {
                Key::Enter | Key::Char('\n') => break,
                key => apply_key(&mut line, key, pastes),
            }
            let kept_length = echoed.len().min(line.len());
            self.console.draw(|transcript| {
                transcript.screen.erase_text(&echoed[kept_length..]);
                transcript
                    .screen
                    .write_text(Style::Plain, &line[kept_length..]);
            });
        }
        self.console.draw(Transcript::flush_pending);
        pastes.expand(&line)
    }
}
