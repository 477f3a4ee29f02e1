//! Copies text to the clipboard.

use crate::process::build_command_without_keys;
use base64::Engine;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;

const TIMEOUT: Duration = Duration::from_secs(2);
/// Each program, with a variable that is set where it can work.
const PROGRAMS: [(&str, &[&str], &str); 4] = [
    ("pbcopy", &[], "HOME"),
    ("wl-copy", &[], "WAYLAND_DISPLAY"),
    ("xclip", &["-selection", "clipboard"], "DISPLAY"),
    ("xsel", &["--input", "--clipboard"], "DISPLAY"),
];

/// Returns false if no program has taken `text`. Over SSH, that would be another machine's clipboard.
pub async fn copy_with_program(text: &str) -> bool {
    if std::env::var_os("SSH_CONNECTION").is_some() {
        return false;
    }
    for (program, arguments, variable) in PROGRAMS {
        if std::env::var_os(variable).is_some()
            && let Ok(Ok(true)) =
                tokio::time::timeout(TIMEOUT, run_program(program, arguments, text)).await
        {
            return true;
        }
    }
    false
}

/// Returns the sequence (OSC 52) that asks the terminal to copy `text`.
pub fn format_copy_sequence(text: &str) -> String {
    format!(
        "\x1b]52;c;{}\x07",
        base64::prelude::BASE64_STANDARD.encode(text)
    )
}

async fn run_program(program: &str, arguments: &[&str], text: &str) -> std::io::Result<bool> {
    let mut command = tokio::process::Command::from(build_command_without_keys(program));
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(text.as_bytes()).await?;
    }
    Ok(child.wait().await?.success())
}
