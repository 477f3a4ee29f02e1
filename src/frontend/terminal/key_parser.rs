//! Converts terminal input into keys. Other escape sequences are dropped.

use std::collections::VecDeque;
use vte::{Params, Parser, Perform};

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
const CTRL_U: u8 = 0x15;
const CTRL_W: u8 = 0x17;
const DELETE: char = '\x7f';
const PASTE_START: u16 = 200;
const PASTE_END: u16 = 201;

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// Ctrl-J and Alt-Enter are `\n`.
    Char(char),
    Paste(String),
    Enter,
    Backspace,
    DeleteWord,
    ClearLine,
    Up,
    Down,
}

#[derive(Default)]
pub struct KeyParser {
    parser: Parser,
    input: ParsedInput,
    previous_byte: u8,
}

impl KeyParser {
    pub fn push(&mut self, byte: u8) {
        let previous_byte = std::mem::replace(&mut self.previous_byte, byte);
        if previous_byte == b'\r' && byte == b'\n' {
            return;
        }
        // Alt with a key. `Parser` would take Alt-] or Alt-P as the start of a control string, and
        // would then drop all further input.
        if previous_byte == ESCAPE && !matches!(byte, b'[' | b'O' | ESCAPE) {
            self.parser = Parser::new();
            if byte == b'\r' {
                self.input.push_key(Key::Char('\n'));
            }
            return;
        }
        self.parser.advance(&mut self.input, &[byte]);
    }

    pub fn take_key(&mut self) -> Option<Key> {
        self.input.keys.pop_front()
    }

    pub fn is_in_paste(&self) -> bool {
        self.input.paste.is_some()
    }

    /// Completes a paste whose end has not arrived.
    pub fn end_paste(&mut self) {
        self.input.end_paste();
    }

    /// Returns true if the last byte is the Esc key, or the start of a sequence.
    pub fn ends_with_escape(&self) -> bool {
        self.previous_byte == ESCAPE
    }

    pub fn discard_escape(&mut self) {
        self.parser = Parser::new();
        self.previous_byte = 0;
    }
}

#[derive(Default)]
struct ParsedInput {
    keys: VecDeque<Key>,
    paste: Option<String>,
    /// The next character ends an SS3 sequence, such as that of an arrow key.
    is_after_ss3: bool,
}

impl ParsedInput {
    fn push_key(&mut self, key: Key) {
        match (&mut self.paste, key) {
            (None, key) => self.keys.push_back(key),
            (Some(paste), Key::Char(c)) => paste.push(c),
            (Some(paste), Key::Enter) => paste.push('\n'),
            (Some(_), _) => {}
        }
    }

    fn push_arrow(&mut self, final_char: char) {
        match final_char {
            'A' => self.push_key(Key::Up),
            'B' => self.push_key(Key::Down),
            _ => {}
        }
    }

    fn end_paste(&mut self) {
        self.keys.extend(self.paste.take().map(Key::Paste));
    }
}

impl Perform for ParsedInput {
    fn print(&mut self, c: char) {
        if self.is_after_ss3 {
            self.is_after_ss3 = false;
            self.push_arrow(c);
        } else if c == DELETE {
            self.push_key(Key::Backspace);
        } else {
            self.push_key(Key::Char(c));
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.push_key(Key::Enter),
            b'\n' | b'\t' => self.push_key(Key::Char(byte.into())),
            BACKSPACE => self.push_key(Key::Backspace),
            CTRL_U => self.push_key(Key::ClearLine),
            CTRL_W => self.push_key(Key::DeleteWord),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: char) {
        match (parameters.iter().next(), action) {
            (Some([PASTE_START]), '~') => self.paste = Some(String::new()),
            (Some([PASTE_END]), '~') => self.end_paste(),
            _ => self.push_arrow(action),
        }
    }

    fn esc_dispatch(&mut self, _: &[u8], _: bool, byte: u8) {
        self.is_after_ss3 = byte == b'O';
    }
}

#[test]
fn input_is_split_into_keys() {
    use Key::*;
    let cases = [
        (
            "a\r\n\n\x1b\r",
            vec![Char('a'), Enter, Char('\n'), Char('\n')],
        ),
        (
            "日\x7f\x08\x15\x17",
            vec![Char('日'), Backspace, Backspace, ClearLine, DeleteWord],
        ),
        ("\x1b[A\x1b[1;5C\x1bOB\x1b[3~e", vec![Up, Down, Char('e')]),
        ("\x1b]b\x1bPc\x1b\x7f", vec![Char('b'), Char('c')]),
        (
            "\x1b[200~one\rt\x1b[Awo\x1b[201~\r",
            vec![Paste("one\ntwo".into()), Enter],
        ),
    ];
    for (input, expected) in cases {
        let mut parser = KeyParser::default();
        input.bytes().for_each(|byte| parser.push(byte));
        let keys: Vec<_> = std::iter::from_fn(|| parser.take_key()).collect();
        assert_eq!(keys, expected, "{input:?}");
        assert!(
            !parser.is_in_paste() && !parser.ends_with_escape(),
            "{input:?}"
        );
    }
}
