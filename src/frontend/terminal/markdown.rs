//! Renders streamed Markdown. Text is printed as it arrives, unless its markup is still ambiguous.

use super::highlight::Highlighter;
use super::inline::{MAX_PENDING_BYTES, is_ambiguous, parse_spans};
use super::screen::ERASE_TO_LINE_END;
use super::style::Style;
use super::table::render_table;
use unicode_width::UnicodeWidthChar;

const MAX_RULE_WIDTH: usize = 40;

#[derive(Default)]
enum LineKind {
    /// Too few characters have arrived.
    #[default]
    Unknown,
    Prose(Style),
    /// Code, a fence or a table row, which is rendered when the line is complete.
    Buffered,
}

struct CodeBlock {
    fence: String,
    indent: usize,
    highlighter: Option<Highlighter>,
}

/// The printed part of the word at the cursor.
#[derive(Default)]
struct PartialWord {
    styled_text: String,
    width: usize,
}

#[derive(Default)]
pub struct MarkdownRenderer {
    output: String,
    /// The part of the current line that has not been rendered.
    pending: String,
    line_kind: LineKind,
    code_block: Option<CodeBlock>,
    table_rows: Vec<String>,
    width: usize,
    column: usize,
    /// The column at which a wrapped line continues.
    indent: usize,
    word: PartialWord,
}

impl MarkdownRenderer {
    /// The terminal has `width` columns, and its cursor is at `column`.
    pub fn new(width: usize, column: usize) -> Self {
        Self {
            width,
            column,
            ..Self::default()
        }
    }

    /// Returns the output for `text`, which has no control characters except newlines and tabs.
    pub fn push(&mut self, text: &str) -> String {
        for chunk in text.split_inclusive(['\n', ' ']) {
            self.pending.push_str(chunk.trim_end_matches('\n'));
            self.render_pending(chunk.ends_with('\n'));
        }
        std::mem::take(&mut self.output)
    }

    /// Returns the remaining output, which leaves the cursor at the start of a line.
    pub fn finish(mut self) -> String {
        if !self.pending.is_empty() || self.column > 0 {
            self.render_pending(true);
        }
        self.flush_table();
        self.output
    }

    fn render_pending(&mut self, is_line_end: bool) {
        if let LineKind::Unknown = self.line_kind {
            self.classify_line(is_line_end);
        }
        // A fence can open directly after a list marker.
        let is_after_marker = self.indent > 0 && self.column == self.indent;
        if is_line_end && is_after_marker && self.pending.starts_with("```") {
            self.pending.insert_str(0, &" ".repeat(self.indent));
            self.indent = 0;
            self.line_kind = LineKind::Buffered;
        }
        match self.line_kind {
            LineKind::Prose(line_style) if is_line_end || !is_ambiguous(&self.pending) => {
                for (style, text) in parse_spans(&std::mem::take(&mut self.pending)) {
                    self.write_wrapped(
                        if style == Style::Plain {
                            line_style
                        } else {
                            style
                        },
                        &text,
                    );
                }
                if is_line_end {
                    self.indent = 0;
                    self.break_line();
                }
            }
            LineKind::Buffered if is_line_end => self.render_buffered_line(),
            _ => {}
        }
        if is_line_end {
            self.line_kind = LineKind::Unknown;
        }
    }

    /// Sets `line_kind` if the pending text determines it, and writes the line's marker.
    fn classify_line(&mut self, is_line_end: bool) {
        let text = self.pending.trim_start();
        if self.code_block.is_some()
            || ["|", "```", "~~~"]
                .iter()
                .any(|prefix| text.starts_with(prefix))
        {
            self.line_kind = LineKind::Buffered;
            return;
        }
        let may_be_marker = text
            .chars()
            .all(|c| c.is_ascii_digit() || "#-*+>`~.)".contains(c));
        if may_be_marker && !is_line_end && self.pending.len() < MAX_PENDING_BYTES {
            return;
        }
        let indent = self.pending.len() - text.len();
        let (marker, style, content) = split_marker(text, indent, self.width);
        self.pending = content.to_owned();
        self.line_kind = LineKind::Prose(style);
        self.flush_table();
        if !marker.is_empty() || style == Style::Heading {
            self.start_block();
        }
        self.write_wrapped(Style::Dim, &(" ".repeat(indent) + &marker));
        self.indent = (indent + marker.chars().count()).min(self.width / 2);
    }

    fn render_buffered_line(&mut self) {
        let line = std::mem::take(&mut self.pending);
        self.start_block();
        match &mut self.code_block {
            Some(block) if block.is_closed_by(&line) => {
                self.code_block = None;
                self.write_fence("");
            }
            Some(block) => self.output.push_str(&block.render_line(&line)),
            None if line.trim_start().starts_with('|') => self.table_rows.push(line),
            None => self.open_code_block(&line),
        }
    }

    fn open_code_block(&mut self, line: &str) {
        let text = line.trim();
        let info = text.trim_start_matches(['`', '~']);
        self.flush_table();
        self.write_fence(info.trim());
        // The block closes on the same line.
        if info.contains("```") {
            return;
        }
        self.code_block = Some(CodeBlock {
            fence: text[..text.len() - info.len()].to_owned(),
            indent: line.len() - line.trim_start().len(),
            highlighter: Highlighter::new(info.trim().split([' ', ',']).next().unwrap_or_default()),
        });
    }

    fn write_fence(&mut self, info: &str) {
        self.output
            .push_str(&Style::Dim.paint(format!("─── {info}").trim_end()));
        self.output.push('\n');
    }

    fn flush_table(&mut self) {
        self.output
            .push_str(&render_table(&self.table_rows, self.width));
        self.table_rows.clear();
    }

    /// A block does not share a line with the `loom:` label.
    fn start_block(&mut self) {
        if self.column > 0 {
            self.break_line();
        }
    }

    fn break_line(&mut self) {
        self.output.push('\n');
        self.output.push_str(&" ".repeat(self.indent));
        self.column = self.indent;
        self.word = PartialWord::default();
    }

    /// Writes `text` at once. The terminal wraps a word that is longer than a line.
    fn write_wrapped(&mut self, style: Style, text: &str) {
        let allows_break = |c: char| c == ' ' || c.width() == Some(2);
        for segment in text.replace('\t', "    ").split_inclusive(allows_break) {
            let required_width = measure_width(segment.trim_end_matches(' '));
            let fits_next_line = self.indent + self.word.width + required_width < self.width;
            if self.column + required_width >= self.width && fits_next_line {
                self.move_word_to_next_line();
            }
            let styled_text = style.paint(segment);
            self.output.push_str(&styled_text);
            self.column += measure_width(segment);
            if self.column > self.width {
                self.column = (self.column - 1) % self.width + 1;
            }
            if segment.ends_with(allows_break) || !fits_next_line {
                self.word = PartialWord::default();
            } else {
                self.word.styled_text.push_str(&styled_text);
                self.word.width += required_width;
            }
        }
    }

    fn move_word_to_next_line(&mut self) {
        let word = std::mem::take(&mut self.word);
        if word.width > 0 {
            self.output
                .push_str(&format!("\x1b[{}D{ERASE_TO_LINE_END}", word.width));
        }
        self.break_line();
        self.output.push_str(&word.styled_text);
        self.column += word.width;
        self.word = word;
    }
}

impl CodeBlock {
    fn is_closed_by(&self, line: &str) -> bool {
        let text = line.trim();
        text.starts_with(&self.fence) && text.chars().all(|c| self.fence.starts_with(c))
    }

    /// Adds no gutter, indentation or wrapping, so that the code can be copied from the terminal.
    fn render_line(&mut self, line: &str) -> String {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let code = format!("{}\n", &line[indent.min(self.indent)..]);
        let highlighted = self
            .highlighter
            .as_mut()
            .and_then(|highlighter| highlighter.highlight_line(&code));
        highlighted.unwrap_or(code)
    }
}

/// Returns the marker to print for the line `text`, the line's style, and its content.
fn split_marker(text: &str, indent: usize, width: usize) -> (String, Style, &str) {
    let (first_word, content) = text.split_once(' ').unwrap_or_default();
    let is_list_number = first_word
        .strip_suffix(['.', ')'])
        .is_some_and(|number| number.parse::<u32>().is_ok());
    match first_word {
        "#" | "##" | "###" | "####" | "#####" | "######" if indent < 4 => {
            (String::new(), Style::Heading, content)
        }
        "-" | "*" | "+" => ("• ".into(), Style::Plain, content),
        ">" => ("│ ".into(), Style::Italic, content),
        _ if is_list_number => (format!("{first_word} "), Style::Plain, content),
        _ if text == "---" || text == "***" => {
            ("─".repeat(MAX_RULE_WIDTH.min(width - 1)), Style::Dim, "")
        }
        _ => (String::new(), Style::Plain, text),
    }
}

fn measure_width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}
