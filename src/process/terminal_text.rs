//! Applies the control codes in a command's output, so that only the final text remains.

use vte::{Params, Parser, Perform};

/// The cursor can move back over at least this much text.
const EDITABLE_BYTES: usize = 16 << 10;
const MAX_CURSOR_DISTANCE: usize = 500;

#[derive(Default)]
pub struct TerminalText {
    parser: Parser,
    /// The current line has had a control character, so `parser` may be inside a sequence.
    is_parsing: bool,
    screen: Screen,
}

/// Converts a complete `output`.
pub fn to_plain_text(output: &str) -> String {
    let mut converter = TerminalText::default();
    converter.push(output) + &converter.take_remaining_text()
}

impl TerminalText {
    /// Adds `output`, and returns the text that can no longer change.
    pub fn push(&mut self, output: &str) -> String {
        if self.can_append(output) {
            self.screen.append(output);
        } else {
            for line in output.split_inclusive('\n') {
                self.push_line(line);
            }
        }
        self.screen.take_old_text()
    }

    pub fn take_remaining_text(&mut self) -> String {
        std::mem::take(&mut self.screen).text
    }

    fn push_line(&mut self, line: &str) {
        if self.can_append(line) {
            self.screen.append(line);
            return;
        }
        self.parser
            .advance(&mut self.screen, line.trim_end_matches('\n').as_bytes());
        self.is_parsing = !line.ends_with('\n');
        if !self.is_parsing {
            // An unterminated sequence must not hide the following lines.
            self.parser = Parser::new();
            self.screen.move_down();
        }
    }

    fn can_append(&self, text: &str) -> bool {
        let is_control = |byte: u8| byte < b' ' && byte != b'\n' && byte != b'\t';
        let has_control = text
            .bytes()
            .fold(false, |has_control, byte| has_control | is_control(byte));
        !self.is_parsing && !has_control && self.screen.cursor == self.screen.text.len()
    }
}

#[derive(Default)]
struct Screen {
    text: String,
    /// A byte offset in `text`.
    cursor: usize,
}

impl Screen {
    fn append(&mut self, text: &str) {
        self.text.push_str(text);
        self.cursor = self.text.len();
    }

    fn take_old_text(&mut self) -> String {
        if self.text.len() < 2 * EDITABLE_BYTES {
            return String::new();
        }
        let length = self
            .text
            .floor_char_boundary(self.text.len() - EDITABLE_BYTES);
        self.cursor = self.cursor.saturating_sub(length);
        let editable_text = self.text.split_off(length);
        std::mem::replace(&mut self.text, editable_text)
    }

    fn find_line_start(&self) -> usize {
        self.text[..self.cursor]
            .rfind('\n')
            .map_or(0, |offset| offset + 1)
    }

    fn find_line_end(&self) -> usize {
        self.text[self.cursor..]
            .find('\n')
            .map_or(self.text.len(), |offset| self.cursor + offset)
    }

    fn get_char_at_cursor(&self) -> Option<char> {
        self.text[self.cursor..]
            .chars()
            .next()
            .filter(|&c| c != '\n')
    }

    fn move_up(&mut self) {
        self.cursor = self.find_line_start().saturating_sub(1);
        self.cursor = self.find_line_start();
    }

    fn move_down(&mut self) {
        self.cursor = self.find_line_end();
        if self.cursor == self.text.len() {
            self.text.push('\n');
        }
        self.cursor += 1;
    }

    fn move_left(&mut self) {
        let previous = self.text[..self.cursor]
            .chars()
            .next_back()
            .filter(|&c| c != '\n');
        self.cursor -= previous.map_or(0, char::len_utf8);
    }

    fn move_right(&mut self) {
        self.print(self.get_char_at_cursor().unwrap_or(' '));
    }

    fn repeat_move(&mut self, count: usize, movement: fn(&mut Self)) {
        for _ in 0..count.min(MAX_CURSOR_DISTANCE) {
            movement(self);
        }
    }
}

impl Perform for Screen {
    fn print(&mut self, c: char) {
        let end = self.cursor + self.get_char_at_cursor().map_or(0, char::len_utf8);
        self.text
            .replace_range(self.cursor..end, c.encode_utf8(&mut [0; 4]));
        self.cursor += c.len_utf8();
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.cursor = self.find_line_start(),
            b'\x08' => self.move_left(),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: char) {
        let parameter = usize::from(parameters.iter().flatten().next().copied().unwrap_or(0));
        let count = parameter.max(1);
        match (action, parameter) {
            ('A' | 'F', _) => self.repeat_move(count, Self::move_up),
            ('B' | 'E', _) => self.repeat_move(count, Self::move_down),
            ('C', _) => self.repeat_move(count, Self::move_right),
            ('D', _) => self.repeat_move(count, Self::move_left),
            ('G', _) => {
                self.cursor = self.find_line_start();
                self.repeat_move(count - 1, Self::move_right);
            }
            ('K', _) => {
                let line_end = self.find_line_end();
                if parameter > 0 {
                    self.cursor = self.find_line_start();
                }
                self.text.replace_range(self.cursor..line_end, "");
            }
            // Clearing the whole screen is ignored, since a terminal keeps that text in its scrollback.
            ('J', 0) => self.text.truncate(self.cursor),
            _ => {}
        }
    }
}

#[test]
fn control_codes_are_applied_at_any_chunk_size() {
    let cases = [
        ("plain\ttext\r\nnext\n", "plain\ttext\nnext\n"),
        ("10%\r50%\r100%\n", "100%\n"),
        ("downloading\r\x1b[2Kdone\n", "done\n"),
        ("héllo\rj", "jéllo"),
        (
            "\x1b[1;31mred\x1b[0m \x1b]8;;http://x\x07link\x1b]8;;\x07",
            "red link",
        ),
        (
            "a 1\nb 1\n\x1b[2A\x1b[Ka 2\n\x1b[Kb 2\nend",
            "a 2\nb 2\nend",
        ),
        ("|\x08/\x08-\x1b[1Gok", "ok"),
        ("\x1b]unterminated\nvisible", "\nvisible"),
    ];
    for (output, expected) in cases {
        let mut whole = TerminalText::default();
        assert_eq!(whole.push(output) + &whole.take_remaining_text(), expected);
        let mut split = TerminalText::default();
        let text: String = output.chars().map(|c| split.push(&c.to_string())).collect();
        assert_eq!(text + &split.take_remaining_text(), expected);
    }
}
