//! Support code that the tests and the benchmarks share.

mod project;
mod reply;
mod request;
mod rng;
mod server;
mod terminal;

pub use project::*;
pub use reply::*;
pub use request::*;
pub use rng::*;
pub use serde_json::{Value, json};
pub use server::*;
pub use terminal::*;

use std::time::{Duration, Instant};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `condition` until it holds. Panics with the text from `describe` after `TIMEOUT`.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool, describe: impl Fn() -> String) {
    let start_time = Instant::now();
    while !condition() {
        assert!(
            start_time.elapsed() < TIMEOUT,
            "timed out waiting for {}",
            describe()
        );
        std::thread::sleep(Duration::from_micros(200).max(start_time.elapsed() / 50));
    }
}

pub trait TextAssertions: AsRef<str> {
    #[track_caller]
    fn assert_contains(&self, substring: &str) -> &Self {
        let text = self.as_ref();
        assert!(
            text.contains(substring),
            "{substring:?} is missing from:\n{text}"
        );
        self
    }

    #[track_caller]
    fn assert_not_contains(&self, substring: &str) -> &Self {
        let text = self.as_ref();
        assert!(
            !text.contains(substring),
            "{substring:?} should not be in:\n{text}"
        );
        self
    }
}

impl<T: AsRef<str> + ?Sized> TextAssertions for T {}

/// Asserts that there is one text for each of `substrings`, and that it contains that substring.
#[track_caller]
pub fn assert_each_contains(texts: &[String], substrings: &[&str]) {
    assert_eq!(texts.len(), substrings.len(), "{texts:#?}");
    for (text, substring) in texts.iter().zip(substrings) {
        text.assert_contains(substring);
    }
}

pub fn parse_number_after(text: &str, mark: &str) -> usize {
    text.rsplit_once(mark)
        .unwrap()
        .1
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap()
        .parse()
        .unwrap()
}
