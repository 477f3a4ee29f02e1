//! Reads the keys that are pressed during a task: Esc, a decision, or a message.

use super::key_parser::{Key, KeyParser};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::cell::RefCell;
use std::io::{Stdin, stdin};
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

/// An escape sequence arrives at once, so an ESC byte with no successor in this time is the key.
const SEQUENCE_TIMEOUT: Duration = Duration::from_millis(8);
const PASTE_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Keyboard {
    input: AsyncFd<Stdin>,
    parser: RefCell<KeyParser>,
    input_notifier: Notify,
}

impl Keyboard {
    pub fn new() -> std::io::Result<Self> {
        // SAFETY: loom never closes or replaces its stdin.
        let input = unsafe { AsyncFd::register_with_interest(stdin(), Interest::READABLE) }?;
        Ok(Self {
            input,
            parser: RefCell::default(),
            input_notifier: Notify::new(),
        })
    }

    /// Waits for input, and collects its keys. Returns false if Esc is pressed or the terminal is closed.
    pub async fn read_input(&self) -> bool {
        let Ok(mut readiness) = self.input.readable().await else {
            return false;
        };
        if !self.read_available_input() {
            return false;
        }
        if self.parser.borrow().ends_with_escape() && !poll_stdin(SEQUENCE_TIMEOUT) {
            self.parser.borrow_mut().discard_escape();
            return false;
        }
        readiness.clear_ready();
        true
    }

    /// Returns false if the terminal is closed.
    pub fn read_available_input(&self) -> bool {
        while poll_stdin(Duration::ZERO) {
            if !self.read_chunk() {
                return false;
            }
        }
        true
    }

    /// Returns the next key that `read_input` collects.
    pub async fn read_key(&self) -> Key {
        loop {
            if let Some(key) = self.take_key() {
                return key;
            }
            self.input_notifier.notified().await;
        }
    }

    pub fn take_key(&self) -> Option<Key> {
        self.parser.borrow_mut().take_key()
    }

    /// Waits for the rest of an incomplete paste.
    pub fn finish_paste(&self) {
        while self.parser.borrow().is_in_paste() {
            if !poll_stdin(PASTE_TIMEOUT) || !self.read_chunk() {
                break;
            }
        }
        self.parser.borrow_mut().end_paste();
    }

    /// Returns false if the terminal is closed.
    fn read_chunk(&self) -> bool {
        let mut buffer = [0; 4096];
        let length = rustix::io::read(stdin(), &mut buffer).unwrap_or(0);
        let mut parser = self.parser.borrow_mut();
        for &byte in &buffer[..length] {
            parser.push(byte);
        }
        self.input_notifier.notify_one();
        length > 0
    }
}

/// Returns true if stdin becomes readable within `timeout`.
fn poll_stdin(timeout: Duration) -> bool {
    let input = stdin();
    let timeout = Timespec::try_from(timeout).ok();
    poll(&mut [PollFd::new(&input, PollFlags::IN)], timeout.as_ref())
        .is_ok_and(|ready_count| ready_count > 0)
}
