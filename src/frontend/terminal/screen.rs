//! One buffered output stream, with escaped and styled text and a footer under it.

use super::style::Style;
use super::{modes, shutdown};
use crate::text;
use rustix::io::Errno;
use rustix::termios::{Winsize, tcgetwinsize};
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use unicode_width::UnicodeWidthStr;

const MIN_WIDTH: usize = 10;
/// The width of a stream that is not a terminal.
const DEFAULT_WIDTH: usize = 200;
pub const ERASE_TO_LINE_END: &str = "\x1b[K";
const ERASE_TO_SCREEN_END: &str = "\x1b[J";
/// A vertical tab. Unlike a newline, it keeps the column.
const MOVE_DOWN_OR_SCROLL: &str = "\x0b";
const SAVE_CURSOR_AND_DISABLE_WRAP: &str = "\x1b7\x1b[?7l";
const ENABLE_WRAP_AND_RESTORE_CURSOR: &str = "\x1b[?7h\x1b8";

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Exits if stdout cannot be written: with status 0 for a closed pipe, and otherwise 1.
    pub fn write(self, text: &str) {
        if self == Self::Stderr {
            let _ = stderr().write_all(text.as_bytes());
            return;
        }
        let Err(error) = stdout()
            .write_all(text.as_bytes())
            .and_then(|()| stdout().flush())
        else {
            return;
        };
        // The terminal was closed, and the handler of SIGHUP will exit.
        if modes::has_enabled_cbreak_mode() && Errno::from_io_error(&error) == Some(Errno::IO) {
            return;
        }
        if error.kind() == ErrorKind::BrokenPipe {
            shutdown::exit(0);
        }
        Self::Stderr.write(&format!("error: cannot write the output: {error}\n"));
        shutdown::exit(1)
    }

    pub fn is_terminal(self) -> bool {
        match self {
            Self::Stdout => stdout().is_terminal(),
            Self::Stderr => stderr().is_terminal(),
        }
    }
}

pub struct Screen {
    pub stream: Stream,
    pub has_cursor_control: bool,
    pub has_styles: bool,
    /// The cursor is not at the start of a line.
    pub is_mid_line: bool,
    /// The lines that are drawn under the output.
    footer: Vec<(Style, String)>,
    buffer: String,
}

impl Screen {
    pub fn new(stream: Stream) -> Self {
        let has_cursor_control = stream.is_terminal() && !modes::is_dumb_terminal();
        let is_color_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            stream,
            has_cursor_control,
            has_styles: has_cursor_control && is_color_allowed,
            is_mid_line: false,
            footer: Vec::new(),
            buffer: String::new(),
        }
    }

    pub fn get_width(&self) -> usize {
        self.read_size().map_or(DEFAULT_WIDTH, |size| {
            usize::from(size.ws_col).max(MIN_WIDTH)
        })
    }

    /// The row with the cursor must stay on the screen.
    fn get_max_footer_rows(&self) -> usize {
        self.read_size().map_or(usize::MAX, |size| {
            usize::from(size.ws_row).saturating_sub(1).max(1)
        })
    }

    fn read_size(&self) -> Option<Winsize> {
        let size = match self.stream {
            Stream::Stdout => tcgetwinsize(stdout()),
            Stream::Stderr => tcgetwinsize(stderr()),
        };
        size.ok().filter(|size| size.ws_col > 0)
    }

    /// Writes `text` from any source. Its control characters are escaped.
    pub fn write_text(&mut self, style: Style, text: &str) {
        self.write_raw(&self.apply_style(style, text::escape_controls(text)));
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    pub fn write_line(&mut self, style: Style, text: &str) {
        self.end_line();
        self.write_text(style, text);
        self.write_text(Style::Plain, "\n");
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.write_text(Style::Plain, "\n");
        }
    }

    /// Writes `output` unescaped, so any text from outside loom in it must already be escaped.
    pub fn write_raw(&mut self, output: &str) {
        self.clear_footer();
        self.buffer.push_str(output);
    }

    /// Draws `lines` under the output until the next write, and does not move the cursor.
    pub fn draw_footer(&mut self, mut lines: Vec<(Style, String)>) {
        if lines.len() > 1 {
            lines.drain(..lines.len().saturating_sub(self.get_max_footer_rows()));
        }
        if lines == self.footer {
            return;
        }
        self.clear_footer();
        if lines.is_empty() {
            return;
        }
        // The screen must scroll before the cursor is saved.
        let row_count = lines.len() - usize::from(!self.is_mid_line);
        if row_count > 0 {
            self.buffer += &format!("{}\x1b[{row_count}A", MOVE_DOWN_OR_SCROLL.repeat(row_count));
        }
        self.buffer += SAVE_CURSOR_AND_DISABLE_WRAP;
        let width = self.get_width() - 1;
        for (index, (style, line)) in lines.iter().enumerate() {
            if index > 0 || self.is_mid_line {
                self.buffer += "\r\n";
            }
            let line = text::escape_controls(line).replace(['\n', '\t'], " ");
            let line = self.apply_style(*style, text::truncate_to_width(&line, width));
            self.buffer += &line;
        }
        self.buffer += ENABLE_WRAP_AND_RESTORE_CURSOR;
        self.footer = lines;
    }

    pub fn clear_footer(&mut self) {
        if !self.footer.is_empty() {
            self.buffer.push_str(ERASE_TO_SCREEN_END);
            self.footer.clear();
        }
    }

    /// Erases `text`, which ends at the cursor.
    pub fn erase_text(&mut self, text: &str) {
        self.write_raw(&"\x08 \x08".repeat(text.width()));
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            self.stream.write(&self.buffer);
            self.buffer.clear();
        }
    }

    fn apply_style(&self, style: Style, text: String) -> String {
        if self.has_styles {
            style.paint(&text)
        } else {
            text
        }
    }
}
