//! Sets the terminal's input modes, and restores the original ones.

use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use std::io::{IsTerminal, Write, stderr, stdin};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub(super) const ENABLE_BRACKETED_PASTE: &str = "\x1b[?2004h";
const DISABLE_BRACKETED_PASTE: &str = "\x1b[?2004l";

static ORIGINAL_TERMIOS: OnceLock<Termios> = OnceLock::new();

/// The mode to set again after a suspension, during which the shell sets its own.
static ACTIVE_TERMIOS: Mutex<Option<Termios>> = Mutex::new(None);

pub fn is_dumb_terminal() -> bool {
    std::env::var("TERM").is_ok_and(|term| term == "dumb")
}

/// Returns true if a user can type on stdin and read `output`. It is false in a background job,
/// which must not use the terminal.
pub fn is_interactive(output: &impl IsTerminal) -> bool {
    let is_foreground = match termios::tcgetpgrp(stdin()) {
        Ok(process_group) => process_group == rustix::process::getpgrp(),
        Err(_) => stdin().is_terminal(),
    };
    output.is_terminal() && is_foreground
}

/// Makes the terminal deliver each key when it is pressed, without echo.
pub(super) fn enable_cbreak_mode() {
    let Ok(mut modes) = termios::tcgetattr(stdin()) else {
        return;
    };
    ORIGINAL_TERMIOS.get_or_init(|| modes.clone());
    modes
        .local_modes
        .remove(LocalModes::ICANON | LocalModes::ECHO);
    // The line editor distinguishes Enter from Ctrl-J, also in input that precedes its start.
    modes.input_modes.remove(InputModes::ICRNL);
    modes.special_codes[SpecialCodeIndex::VMIN] = 1;
    modes.special_codes[SpecialCodeIndex::VTIME] = 0;
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
    *lock_active_mode() = Some(modes);
}

/// Records the current mode for `reapply_active_mode`, unless it is the shell's.
pub fn remember_active_mode() {
    if let Ok(modes) = termios::tcgetattr(stdin())
        && !modes.local_modes.contains(LocalModes::ICANON)
    {
        *lock_active_mode() = Some(modes);
    }
}

pub(super) fn reapply_active_mode() {
    let Some(modes) = lock_active_mode().clone() else {
        return;
    };
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
    if !is_dumb_terminal() && stderr().is_terminal() {
        let _ = stderr().write_all(ENABLE_BRACKETED_PASTE.as_bytes());
    }
}

fn lock_active_mode() -> MutexGuard<'static, Option<Termios>> {
    ACTIVE_TERMIOS
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn has_enabled_cbreak_mode() -> bool {
    ORIGINAL_TERMIOS.get().is_some()
}

pub(super) fn restore_original_mode() {
    let Some(modes) = ORIGINAL_TERMIOS.get() else {
        return;
    };
    *lock_active_mode() = None;
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, modes);
    if !is_dumb_terminal() && stderr().is_terminal() {
        let _ = stderr().write_all(DISABLE_BRACKETED_PASTE.as_bytes());
    }
}

pub fn run_in_original_mode<T>(task: impl FnOnce() -> T) -> T {
    restore_original_mode();
    let result = task();
    enable_cbreak_mode();
    result
}
