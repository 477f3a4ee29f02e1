//! Selects the lines of a running command to show: the first as they arrive, the last at its end.

use std::collections::VecDeque;

const HEAD_LINE_COUNT: usize = 20;
const TAIL_LINE_COUNT: usize = 12;
const MAX_LINE_BYTES: usize = 1000;

#[derive(Default)]
pub struct OutputBuffer {
    line_count: usize,
    partial_line: String,
    tail: VecDeque<String>,
}

impl OutputBuffer {
    /// Returns the lines of `chunk` to show now.
    pub fn push(&mut self, chunk: &str) -> Vec<String> {
        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', chunk.as_bytes()).collect();
        let mut head = Vec::new();
        let mut start = 0;
        for (index, &end) in line_ends.iter().enumerate() {
            self.line_count += 1;
            if self.line_count <= HEAD_LINE_COUNT {
                head.push(self.finish_line(&chunk[start..end]));
            } else if index + TAIL_LINE_COUNT >= line_ends.len() {
                let line = self.finish_line(&chunk[start..end]);
                self.push_to_tail(line);
            } else {
                // The line is never shown, so it is not copied.
                self.partial_line.clear();
            }
            start = end + 1;
        }
        self.extend_partial_line(&chunk[start..]);
        head
    }

    pub fn has_partial_line(&self) -> bool {
        !self.partial_line.is_empty()
    }

    /// Returns the newest line that `push` has not returned.
    pub fn get_latest_line(&self) -> Option<&String> {
        if self.has_partial_line() {
            Some(&self.partial_line)
        } else {
            self.tail.back()
        }
    }

    pub fn count_omitted_lines(&self) -> usize {
        self.line_count
            .saturating_sub(HEAD_LINE_COUNT + self.tail.len())
    }

    pub fn into_tail(mut self) -> VecDeque<String> {
        if self.has_partial_line() {
            self.tail.push_back(self.partial_line);
        }
        self.tail
    }

    fn push_to_tail(&mut self, line: String) {
        if self.tail.len() == TAIL_LINE_COUNT {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }

    fn finish_line(&mut self, text: &str) -> String {
        self.extend_partial_line(text);
        std::mem::take(&mut self.partial_line)
    }

    /// Keeps only the last state of a progress bar that redraws its line after `\r`.
    fn extend_partial_line(&mut self, text: &str) {
        let mut text = text.trim_end_matches('\r');
        if let Some((_, redrawn)) = text.rsplit_once('\r') {
            self.partial_line.clear();
            text = redrawn;
        }
        let remaining_bytes = MAX_LINE_BYTES.saturating_sub(self.partial_line.len());
        self.partial_line
            .push_str(&text[..text.floor_char_boundary(remaining_bytes)]);
    }
}
