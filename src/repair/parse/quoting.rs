//! Tracks whether the end of a text is inside Markdown code or a quotation, where markup is inert.

/// The start of a line is enough to classify it.
const MAX_LINE_PREFIX_BYTES: usize = 80;

#[derive(Debug, Default)]
pub struct QuoteTracker {
    line_prefix: String,
    /// The fence that opened the current code block.
    fence: Option<String>,
    /// The number of backticks that opened the current inline code.
    opening_backticks: usize,
    /// The number of backticks at the end of the text.
    trailing_backticks: usize,
    previous_char: Option<char>,
}

impl QuoteTracker {
    pub fn push(&mut self, text: &str) {
        for c in text.chars() {
            if c == '\n' {
                *self = Self {
                    fence: self.get_fence_after_line(),
                    ..Self::default()
                };
                continue;
            }
            if c == '`' {
                self.trailing_backticks += 1;
            } else {
                self.opening_backticks = self.count_open_backticks();
                self.trailing_backticks = 0;
            }
            self.previous_char = Some(c);
            if self.line_prefix.len() < MAX_LINE_PREFIX_BYTES {
                self.line_prefix.push(c);
            }
        }
    }

    pub fn is_quoted(&self) -> bool {
        let is_block = ["    ", "\t", ">"]
            .iter()
            .any(|prefix| self.line_prefix.starts_with(prefix));
        self.fence.is_some() || self.count_open_backticks() > 0 || is_block
    }

    /// Returns true if a tag at the end of the text, before `next_char`, is a word in a sentence.
    pub fn is_word_in_sentence(&self, next_char: Option<char>) -> bool {
        self.previous_char.is_some_and(|c| "\"'( ".contains(c))
            && next_char.is_some_and(|c| "\"') ,.;:?".contains(c))
    }

    fn count_open_backticks(&self) -> usize {
        match self.opening_backticks {
            0 => self.trailing_backticks,
            count if count == self.trailing_backticks => 0,
            count => count,
        }
    }

    fn get_fence_after_line(&self) -> Option<String> {
        let line = self
            .line_prefix
            .trim_start_matches(|c: char| c.is_ascii_digit() || " \t-*+.)".contains(c));
        let info = line.trim_start_matches(['`', '~']);
        let marker = &line[..line.len() - info.len()];
        match &self.fence {
            Some(fence) if marker.starts_with(fence) && info.trim().is_empty() => None,
            Some(fence) => Some(fence.clone()),
            None if marker.len() >= 3 && !info.contains('`') => Some(marker.to_owned()),
            None => None,
        }
    }
}
