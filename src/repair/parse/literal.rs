//! A lenient parser for values: slightly invalid JSON, Python literals and Gemma's notation.
//! An unterminated string is an error, so a truncated file never becomes a valid write.

use crate::message::Arguments;
use serde_json::Value;

const MAX_DEPTH: usize = 32;
/// Each string delimiter, and whether a backslash escapes inside it.
const QUOTES: &[(&str, bool)] = &[
    ("<|\"|>", false),
    ("<escape>", false),
    ("\"\"\"", true),
    ("'''", true),
    ("\"", true),
    ("'", true),
];
/// Each of these starts markup that can follow a call.
const MARKUP_STARTS: [char; 3] = ['<', '`', ']'];

/// Parses `text` as one value with nothing after it.
pub fn parse_value(text: &str) -> Option<Value> {
    let mut cursor = Cursor::new(text);
    let value = cursor.read_value()?;
    cursor.peek().is_empty().then_some(value)
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    remaining: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { remaining: text }
    }

    pub fn remaining(self) -> &'a str {
        self.remaining
    }

    /// Returns the remaining text without its leading whitespace.
    pub fn peek(self) -> &'a str {
        self.remaining.trim_start()
    }

    /// Consumes whitespace and `token` if that comes next, and returns whether it did.
    pub fn consume(&mut self, token: &str) -> bool {
        let Some(rest) = self.peek().strip_prefix(token) else {
            return false;
        };
        self.remaining = rest;
        true
    }

    /// Consumes the first of `tokens` that comes next, and returns whether there was one.
    pub fn consume_any(&mut self, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.consume(token))
    }

    /// Returns the text before the next `delimiter`, and consumes both.
    pub fn read_until(&mut self, delimiter: &str) -> Option<&'a str> {
        let (text, rest) = self.remaining.split_once(delimiter)?;
        self.remaining = rest;
        Some(text)
    }

    pub fn read_word(&mut self) -> Option<&'a str> {
        let text = self.peek();
        let is_delimiter = |c: char| !c.is_ascii_alphanumeric() && !"_-.+".contains(c);
        let (word, rest) = text.split_at(text.find(is_delimiter).unwrap_or(text.len()));
        self.remaining = rest;
        (!word.is_empty()).then_some(word)
    }

    pub fn read_value(&mut self) -> Option<Value> {
        self.read_nested_value(0)
    }

    /// Reads `key: value` or `key=value` pairs up to `terminator`.
    pub fn read_pairs(&mut self, terminator: &str) -> Option<Arguments> {
        self.read_nested_pairs(terminator, 0)
    }

    fn read_nested_value(&mut self, depth: usize) -> Option<Value> {
        if depth >= MAX_DEPTH {
            return None;
        }
        if self.consume("{") {
            return self.read_nested_pairs("}", depth).map(Value::Object);
        }
        if self.consume("[") {
            let mut items = Vec::new();
            while !self.consume("]") {
                items.push(self.read_nested_value(depth + 1)?);
                self.consume(",");
            }
            return Some(Value::Array(items));
        }
        for &(quote, has_escapes) in QUOTES {
            if self.consume(quote) {
                let text = if has_escapes {
                    self.read_escaped_string(quote)?
                } else {
                    self.read_until(quote)?.into()
                };
                return Some(Value::String(text));
            }
        }
        match self.read_word()? {
            "None" => Some(Value::Null),
            word => serde_json::from_str(&word.to_lowercase()).ok(),
        }
    }

    fn read_nested_pairs(&mut self, terminator: &str, depth: usize) -> Option<Arguments> {
        let mut pairs = Arguments::new();
        while !self.consume(terminator) {
            // Models omit outer closing braces. The innermost one is required, since arguments
            // could be missing without it.
            if self.is_at_end_of_call() && pairs.values().next_back().is_some_and(Value::is_object)
            {
                break;
            }
            let key = match self.read_word() {
                Some(word) => word.to_owned(),
                None => self.read_nested_value(depth + 1)?.as_str()?.to_owned(),
            };
            if !self.consume_any(&[":", "="]) {
                return None;
            }
            let is_duplicate = pairs
                .insert(key, self.read_nested_value(depth + 1)?)
                .is_some();
            if is_duplicate {
                return None;
            }
            // Otherwise an unescaped quote inside a string would be taken for its end.
            let has_separator = self.consume(",");
            if !has_separator && !self.is_at_end_of_call() && !self.peek().starts_with(['}', ')']) {
                return None;
            }
        }
        Some(pairs)
    }

    fn is_at_end_of_call(self) -> bool {
        self.peek().is_empty() || self.peek().starts_with(MARKUP_STARTS)
    }

    /// In a string with no valid escape, the backslash of `\d` stands for itself. A string with both
    /// kinds is an error, since its `\b` or `\n` may be literal too.
    fn read_escaped_string(&mut self, quote: &str) -> Option<String> {
        let mut text = String::new();
        let mut has_valid_escape = false;
        let mut has_invalid_escape = false;
        loop {
            let (plain_text, rest) = self
                .remaining
                .split_at(self.remaining.find(['\\', '"', '\''])?);
            text += plain_text;
            if let Some(after_quote) = rest.strip_prefix(quote) {
                self.remaining = after_quote;
                return (!(has_valid_escape && has_invalid_escape)).then_some(text);
            }
            let (decoded, length) = match decode_escape(rest) {
                // The backslash may escape the apostrophe for the call, or for the code in it.
                Some(_) if rest.starts_with("\\'") && !quote.starts_with('\'') => return None,
                Some(escape) => {
                    has_valid_escape |= !quote.starts_with(&escape.0);
                    escape
                }
                None => {
                    has_invalid_escape |= rest.starts_with('\\');
                    (rest[..1].to_owned(), 1)
                }
            };
            text += &decoded;
            self.remaining = &rest[length..];
        }
    }
}

/// Returns the value and the length of the escape sequence at the start of `text`.
fn decode_escape(text: &str) -> Option<(String, usize)> {
    let lengths: &[usize] = match text.as_bytes() {
        [b'\\', b'\'', ..] => return Some(("'".into(), 2)),
        // One code point, or a surrogate pair.
        [b'\\', b'u', ..] => &[6, 12],
        [b'\\', ..] => &[2],
        _ => return None,
    };
    lengths.iter().find_map(|&length| {
        let decoded = serde_json::from_str(&format!("\"{}\"", text.get(..length)?)).ok()?;
        Some((decoded, length))
    })
}
