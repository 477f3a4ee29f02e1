//! A command's output as a terminal would show it, in bounded memory.

use super::terminal_text::TerminalText;
use crate::tokens;

/// The bytes kept of the start of the output, which can be saved to a file.
pub const MAX_SAVED_BYTES: usize = 8 << 20;
/// The bytes at least kept of the end.
const TAIL_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct OutputCapture {
    terminal: TerminalText,
    head: String,
    tail: String,
    total_bytes: usize,
}

impl OutputCapture {
    pub(super) fn push(&mut self, output: &str) {
        let text = self.terminal.push(output);
        self.push_text(&text);
    }

    pub(super) fn finish(&mut self) {
        let text = self.terminal.take_remaining_text();
        self.push_text(&text);
    }

    /// Returns up to `MAX_SAVED_BYTES` of the start, and whether that is all of the output.
    pub fn get_head(&self) -> (&str, bool) {
        (&self.head, self.head.len() == self.total_bytes)
    }

    /// Returns the start and the end of the output, which are all of it below `MAX_SAVED_BYTES`.
    pub fn into_text(self) -> String {
        let tail_offset = self
            .tail
            .len()
            .saturating_sub(self.total_bytes - self.head.len());
        self.head + &self.tail[self.tail.ceil_char_boundary(tail_offset)..]
    }

    /// Returns the output. If it is over `max_tokens`, its middle is replaced by a note that ends
    /// in `get_advice()`. The end gets two thirds, since test runners print their result last.
    pub fn truncate_to_tokens(
        &self,
        max_tokens: usize,
        get_advice: impl FnOnce() -> String,
    ) -> String {
        if tokens::take_prefix(&self.head, max_tokens).len() == self.total_bytes {
            return self.head.clone();
        }
        let advice = get_advice();
        let max_tokens = max_tokens
            .saturating_sub(tokens::estimate(&advice))
            .max(max_tokens / 2);
        let mut head = tokens::take_prefix(&self.head, max_tokens / 3);
        let tail_offset = self
            .tail
            .len()
            .saturating_sub(self.total_bytes - head.len());
        let mut tail = tokens::take_suffix(
            &self.tail[self.tail.ceil_char_boundary(tail_offset)..],
            max_tokens - max_tokens / 3,
        );
        if let Some((whole_lines, _)) = head.rsplit_once('\n') {
            head = whole_lines;
        }
        if let Some((_, whole_lines)) = tail.split_once('\n')
            && !whole_lines.is_empty()
        {
            tail = whole_lines;
        }
        let omitted_bytes = self.total_bytes.saturating_sub(head.len() + tail.len());
        format!("{head}\n[{omitted_bytes} bytes were cut here. {advice}]\n{tail}")
    }

    fn push_text(&mut self, text: &str) {
        if self.head.len() == self.total_bytes {
            self.head
                .push_str(&text[..text.floor_char_boundary(MAX_SAVED_BYTES - self.head.len())]);
        }
        self.total_bytes += text.len();
        self.tail.push_str(text);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail
                .drain(..self.tail.floor_char_boundary(self.tail.len() - TAIL_BYTES));
        }
    }
}
