//! A command without input or terminal, whose output is captured.

use super::protocol::SpawnOptions;
use super::{OutputCapture, SupervisedChild};
use anyhow::{Context, Result};
use std::process::{Command, Stdio};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// A background child can keep the pipe open, so the output after the exit has this time limit.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

const NON_INTERACTIVE_ENVIRONMENT: [(&str, &str); 11] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("CARGO_TERM_COLOR", "never"),
];

pub enum CommandEvent {
    Output(String),
    Exited(i32),
}

pub struct RunningCommand {
    child: SupervisedChild,
    output: OutputPipe,
}

impl RunningCommand {
    pub async fn start(mut command: Command, options: SpawnOptions) -> Result<Self> {
        command
            .envs(NON_INTERACTIVE_ENVIRONMENT)
            .env_remove("FORCE_COLOR")
            .env_remove("CLICOLOR_FORCE");
        let (reader, writer) = std::io::pipe()?;
        let stdio = [Stdio::null(), writer.try_clone()?.into(), writer.into()];
        let result = SupervisedChild::spawn(&command, stdio, options).await;
        let child =
            result.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let output = OutputPipe {
            receiver: pipe::Receiver::from_owned_fd(reader.into())?,
            is_open: true,
            buffer: vec![0; 64 << 10],
            decoder: encoding_rs::UTF_8.new_decoder(),
            capture: OutputCapture::default(),
        };
        Ok(Self { child, output })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid
    }

    /// After the program's exit, the next `Exited` means that no descendant is left. It is safe to cancel.
    pub async fn read_event(&mut self) -> CommandEvent {
        tokio::select! {
            text = self.output.read_text(), if self.output.is_open => CommandEvent::Output(text),
            code = self.child.wait_for_program() => CommandEvent::Exited(code),
        }
    }

    /// Ends the command and all of its descendants.
    pub async fn terminate(&mut self) {
        self.child.terminate().await;
    }

    /// Passes the remaining output to `on_output`. Background children continue until loom exits.
    pub async fn finish(self, mut on_output: impl FnMut(String)) -> OutputCapture {
        let Self {
            mut child,
            mut output,
        } = self;
        let deadline = tokio::time::Instant::now() + DRAIN_TIMEOUT;
        while output.is_open {
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(deadline) => break,
                text = output.read_text() => on_output(text),
            }
        }
        let mut receiver = output.receiver;
        tokio::spawn(async move {
            // A background child would block or die without a reader.
            let _ = tokio::io::copy(&mut receiver, &mut tokio::io::sink()).await;
            child.wait_for_descendants().await;
        });
        output.capture.finish();
        output.capture
    }
}

/// The read end of a child's stdout and stderr.
struct OutputPipe {
    receiver: pipe::Receiver,
    is_open: bool,
    buffer: Vec<u8>,
    decoder: encoding_rs::Decoder,
    capture: OutputCapture,
}

impl OutputPipe {
    /// Captures the next chunk, and returns it as text. It is safe to cancel.
    async fn read_text(&mut self) -> String {
        let length = self.receiver.read(&mut self.buffer).await.unwrap_or(0);
        self.is_open = length > 0;
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(length).unwrap_or(0));
        let _ = self
            .decoder
            .decode_to_string(&self.buffer[..length], &mut text, !self.is_open);
        self.capture.push(&text);
        text
    }
}
