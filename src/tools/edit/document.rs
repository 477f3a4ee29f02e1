//! A file's text, separate from its encoding, so that a change keeps every other byte.

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use similar::{Algorithm, DiffTag};
use std::ops::Range;
use std::time::{Duration, Instant};

/// After this time a diff is approximate.
pub(super) const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Replacement {
    /// A byte range of `Document::text`.
    pub range: Range<usize>,
    pub text: String,
}

impl Replacement {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self {
            range,
            text: text.into(),
        }
    }
}

#[derive(Debug)]
pub struct Document {
    bom: Vec<u8>,
    encoding: &'static Encoding,
    /// UTF-8, except for invalid bytes in the file, which are kept.
    pub text: Vec<u8>,
}

impl Document {
    /// Fails for a binary file, and for invalid UTF-16.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        let text = if encoding == UTF_8 {
            body.to_vec()
        } else {
            let text = encoding.decode_without_bom_handling_and_without_replacement(body);
            text.context("it is damaged UTF-16")?
                .into_owned()
                .into_bytes()
        };
        ensure!(!text.contains(&0), "it is a binary file");
        Ok(Self {
            bom: bom.to_vec(),
            encoding,
            text,
        })
    }

    /// Returns the text with LF line ends, as an edit expects it. Fails unless it is valid UTF-8.
    pub fn to_lf_text(&self) -> Result<String> {
        Ok(str::from_utf8(&self.text)?.replace("\r\n", "\n"))
    }

    /// Encodes `text` with this document's encoding and BOM.
    pub fn encode(&self, text: &[u8]) -> Vec<u8> {
        let mut bytes = self.bom.clone();
        if self.encoding == UTF_8 {
            bytes.extend(text);
        } else {
            let to_bytes = if self.encoding == UTF_16LE {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            };
            bytes.extend(
                String::from_utf8_lossy(text)
                    .encode_utf16()
                    .flat_map(to_bytes),
            );
        }
        bytes
    }

    /// Returns the text with `replacements`, which must be in order and must not overlap.
    pub fn apply_replacements(&self, replacements: &[Replacement]) -> Vec<u8> {
        let default_ending = detect_line_ending(&self.text);
        let mut result = Vec::with_capacity(self.text.len());
        let mut offset = 0;
        for Replacement { range, text } in replacements {
            result.extend(&self.text[offset..range.start]);
            merge_lines(
                &self.text[range.clone()],
                text.as_bytes(),
                default_ending,
                &mut result,
            );
            offset = range.end;
        }
        result.extend(&self.text[offset..]);
        result
    }
}

/// Returns the content and the ending of each line.
pub(super) fn split_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| {
        let ending_length = if line.ends_with(b"\r\n") {
            2
        } else {
            usize::from(line.ends_with(b"\n"))
        };
        line.split_at(line.len() - ending_length)
    })
}

/// Returns the most frequent line ending of `text`, or `None` if it has none.
fn detect_line_ending(text: &[u8]) -> Option<&'static [u8]> {
    let newline_count = memchr::memchr_iter(b'\n', text).count();
    if newline_count == 0 {
        return text.contains(&b'\r').then_some(b"\r");
    }
    let crlf_count = memchr::memmem::find_iter(text, "\r\n").count();
    Some(if 2 * crlf_count > newline_count {
        b"\r\n"
    } else {
        b"\n"
    })
}

/// Appends `new` to `result`. A line that is also in `old` keeps its bytes, a changed line keeps
/// its ending, and an added line gets `default_ending`.
fn merge_lines(old: &[u8], new: &[u8], default_ending: Option<&[u8]>, result: &mut Vec<u8>) {
    let old_lines: Vec<_> = split_lines(old).collect();
    let new_lines: Vec<_> = split_lines(new).collect();
    // The model reads an invalid byte as U+FFFD and writes that back, so lines are compared so.
    let old_texts: Vec<_> = old_lines
        .iter()
        .map(|(line, _)| String::from_utf8_lossy(line))
        .collect();
    let new_texts: Vec<_> = new_lines
        .iter()
        .map(|(line, _)| String::from_utf8_lossy(line))
        .collect();
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    for operation in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_texts, &new_texts, deadline)
    {
        let mut replaced_lines = old_lines[operation.old_range()].iter().copied();
        for &(new_line, new_ending) in &new_lines[operation.new_range()] {
            let (old_line, old_ending) = replaced_lines.next().unwrap_or_default();
            result.extend(if operation.tag() == DiffTag::Equal {
                old_line
            } else {
                new_line
            });
            if new_ending.is_empty() {
                continue;
            }
            result.extend(if old_ending.is_empty() {
                default_ending.unwrap_or(new_ending)
            } else {
                old_ending
            });
        }
    }
}
