//! One page of a text of any size, read in bounded memory.

use crate::message::ReadRange;
use crate::tools::ToolOutput;
use crate::{text, tokens};
use anyhow::{Result, bail};
use std::io::{BufRead, Read};
use tokio_util::sync::CancellationToken;

const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct PageRequest {
    pub first_line: usize,
    pub max_lines: usize,
    pub max_tokens: usize,
}

#[derive(Default)]
pub struct Page {
    first_line: usize,
    total_lines: Option<usize>,
    content: String,
    line_count: usize,
    /// Includes a line that was read and did not fit.
    consumed_line_count: usize,
    /// The page is one line, which is incomplete.
    is_truncated: bool,
}

impl PageRequest {
    /// Reads the page from `reader`. Without `counts_lines`, the rest of the text is not read.
    pub fn read(
        &self,
        mut reader: impl BufRead,
        name: &str,
        counts_lines: bool,
        cancel_token: &CancellationToken,
    ) -> Result<Page> {
        let skipped_count = skip_lines(&mut reader, self.first_line - 1, cancel_token)?;
        let mut page = self.read_lines(&mut reader)?;
        if page.consumed_line_count == 0 && self.first_line > 1 {
            bail!(
                "{name} has only {}. Use a lower offset.",
                text::pluralize(skipped_count, "line")
            );
        }
        if counts_lines || reader.fill_buf()?.is_empty() {
            let remaining_count = skip_lines(&mut reader, usize::MAX, cancel_token)?;
            page.total_lines = Some(skipped_count + page.consumed_line_count + remaining_count);
        }
        page.first_line = self.first_line;
        Ok(page)
    }

    /// Returns the page of `text`, which is not the content of a file.
    pub fn format_text(
        &self,
        text: &str,
        name: &str,
        cancel_token: &CancellationToken,
    ) -> Result<ToolOutput> {
        let page = self.read(text.as_bytes(), name, true, cancel_token)?;
        Ok(page.into_output(text.len() as u64))
    }

    /// Reads whole lines while they fit. Only a first line that is too long by itself is truncated.
    fn read_lines(&self, reader: &mut impl BufRead) -> Result<Page> {
        let mut page = Page::default();
        let mut remaining_tokens = self.max_tokens;
        let mut bytes = Vec::new();
        while page.line_count < self.max_lines
            && reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0
        {
            page.consumed_line_count += 1;
            let is_oversized = !bytes.ends_with(b"\n") && reader.skip_until(b'\n')? > 0;
            let line = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            let prefix = tokens::take_prefix(&line, remaining_tokens);
            let fits = prefix.len() == line.len() && !is_oversized;
            if fits || page.line_count == 0 {
                page.content += prefix;
                page.line_count += 1;
                page.is_truncated = !fits;
            }
            if !fits {
                break;
            }
            remaining_tokens = remaining_tokens.saturating_sub(tokens::estimate(&line));
            bytes.clear();
        }
        Ok(page)
    }
}

impl Page {
    /// Returns true if the token budget has ended the page.
    pub fn is_over_budget(&self) -> bool {
        self.is_truncated || self.consumed_line_count > self.line_count
    }

    /// Returns `None` if a line is incomplete, or the total is unknown.
    pub fn get_range(&self) -> Option<ReadRange> {
        let total = self.total_lines.filter(|_| !self.is_truncated)?;
        Some(ReadRange::Lines {
            first: self.first_line,
            last: self.get_last_line(),
            total,
        })
    }

    fn get_last_line(&self) -> usize {
        self.first_line - 1 + self.line_count
    }

    /// Adds a footer unless the page is the whole text, which has `byte_count` bytes.
    pub fn into_output(self, byte_count: u64) -> ToolOutput {
        let first = self.first_line;
        let last = self.get_last_line();
        let total = match self.total_lines {
            Some(total) => format!("of {total}"),
            None => format!("of a file of {}", text::format_size(byte_count)),
        };
        let is_at_end = self.total_lines == Some(last);
        let advice = if is_at_end {
            String::new()
        } else {
            format!(" Go on with offset={}.", last + 1)
        };
        let content = self.content;
        if self.is_truncated {
            let footer = format!(
                "[Line {last} {total} is cut here. Use search to see other parts of it.{advice}]"
            );
            return ToolOutput::new(
                format!("{content}\n{footer}"),
                format!("lines {first}-{last} {total}, truncated"),
            );
        }
        if first > 1 || !is_at_end {
            let footer = format!("[Lines {first}-{last} {total}.{advice}]");
            return ToolOutput::new(content + &footer, format!("lines {first}-{last} {total}"));
        }
        let content = if content.is_empty() {
            "[The file is empty.]".into()
        } else {
            content
        };
        ToolOutput::new(content, text::pluralize(last, "line"))
    }
}

/// Skips up to `max_lines` lines, and returns their number.
fn skip_lines(
    reader: &mut impl BufRead,
    max_lines: usize,
    cancel_token: &CancellationToken,
) -> Result<usize> {
    let mut line_count = 0;
    let mut is_inside_line = false;
    while line_count < max_lines && !cancel_token.is_cancelled() {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(line_count + usize::from(is_inside_line));
        }
        let newlines = memchr::memchr_iter(b'\n', chunk);
        let chunk_line_count = newlines.clone().count().min(max_lines - line_count);
        line_count += chunk_line_count;
        let length = if line_count == max_lines {
            newlines
                .take(chunk_line_count)
                .last()
                .map_or(0, |offset| offset + 1)
        } else {
            chunk.len()
        };
        is_inside_line = !chunk.ends_with(b"\n");
        reader.consume(length);
    }
    Ok(line_count)
}
