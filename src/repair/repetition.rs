//! Detects a response that repeats one passage indefinitely.

use std::ops::Range;

const WINDOW_BYTES: usize = 3000;
/// A shorter period is more likely data, such as a table of zeros.
const PERIOD_BYTES: Range<usize> = 12..600;

#[derive(Debug, Default)]
pub struct RepetitionDetector {
    recent_bytes: Vec<u8>,
}

impl RepetitionDetector {
    /// Adds `text`, and returns true if the last `WINDOW_BYTES` are periodic.
    pub fn detect_repetition(&mut self, text: &str) -> bool {
        let bytes = &mut self.recent_bytes;
        bytes.extend(text.as_bytes());
        // The window is tested once for each quarter of new text.
        if bytes.len() < WINDOW_BYTES + WINDOW_BYTES / 4 {
            return false;
        }
        bytes.drain(..bytes.len() - WINDOW_BYTES);
        let period =
            (1..PERIOD_BYTES.end).find(|&period| bytes[period..] == bytes[..WINDOW_BYTES - period]);
        period.is_some_and(|period| PERIOD_BYTES.contains(&period))
    }
}
