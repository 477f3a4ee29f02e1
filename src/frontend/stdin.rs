//! Reads a stdin that is not a terminal. It is UTF-8, unless a BOM names another encoding.

use crate::text;
use anyhow::{Context, Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use std::io::{BufRead, BufReader, Read, Stdin};

/// Several times the capacity of the largest context window.
const MAX_INPUT_BYTES: u64 = 16 << 20;

pub struct PipedInput(BufReader<DecodeReaderBytes<Stdin, Vec<u8>>>);

impl PipedInput {
    pub fn new() -> Self {
        let decoder = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(std::io::stdin());
        Self(BufReader::new(decoder))
    }

    /// Returns the next line, or `None` at the end of the input.
    pub fn read_line(&mut self) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        self.0
            .by_ref()
            .take(MAX_INPUT_BYTES + 1)
            .read_until(b'\n', &mut bytes)?;
        check_size(&bytes)?;
        // A prompt or a command must not run with characters replaced.
        let line = String::from_utf8(bytes)
            .context("a piped line is not UTF-8 text: convert the input to UTF-8")?;
        Ok((!line.is_empty()).then_some(line))
    }

    /// Returns all input, or `None` if it is blank. An invalid byte, as in a diff, becomes U+FFFD.
    pub fn read_to_end(self) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        self.0.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
        check_size(&bytes)?;
        let input = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        Ok((!input.trim().is_empty()).then_some(input))
    }
}

fn check_size(bytes: &[u8]) -> Result<()> {
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "the piped input is over the limit of {}: name a file instead",
        text::format_size(MAX_INPUT_BYTES)
    );
    Ok(())
}
