//! `bash`: runs one shell command, in the sandbox if there is one.

use super::edit::escapes;
use super::shell_command::ShellCommand;
use super::{BuiltInTool, CallOrigin, PrepareContext, PreparedCall, ToolKind, background};
use crate::approval::{CommandEffect, Effect};
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Linux's limit for one argument.
const MAX_COMMAND_BYTES: usize = 128 << 10;
/// `Duration::MAX` would overflow an `Instant`.
const NO_TIMEOUT: Duration = Duration::from_secs(u32::MAX as u64);
/// A larger value is probably in milliseconds.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Bash {
    command: String,
    timeout: Option<u64>,
    cwd: Option<String>,
    background: Option<bool>,
}

impl Bash {
    pub fn new(command: impl Into<String>) -> Self {
        Self {
            command: command.into(),
            timeout: None,
            cwd: None,
            background: None,
        }
    }
}

impl BuiltInTool for Bash {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = "Run a command in a new shell, without a terminal or input. `cd` and variables do \
        not persist: use cwd. timeout is in seconds. background is for a server or a long job.";
    const SHORT_DESCRIPTION: &str = "Run a shell command. Examples: `python3 a.py`, `mv a b` (rename), \
        `rm a` (delete), `echo x >> a` (append), `chmod +x a`, `wc a`. timeout: seconds.";
    const KIND: ToolKind = ToolKind::Execute;
    const ADVANCED_ARGUMENTS: &[&str] = &["cwd", "background"];
    const ALIASES: &[&str] = &[
        "Bash",
        "shell",
        "sh",
        "run",
        "exec",
        "run_command",
        "execute_command",
        "run_shell_command",
        "terminal",
    ];

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        ensure!(!self.command.trim().is_empty(), "command is empty.");
        ensure!(
            self.command.len() < MAX_COMMAND_BYTES,
            "the command is over 128 KiB. Use write_file for long text."
        );
        let is_background = self.background == Some(true);
        let timeout = match self.timeout {
            None | Some(0) if is_background => NO_TIMEOUT,
            _ if context.origin == CallOrigin::User => NO_TIMEOUT,
            None | Some(0) => context.default_timeout,
            Some(seconds) => {
                let max_seconds = MAX_TIMEOUT.max(context.default_timeout).as_secs();
                ensure!(
                    seconds <= max_seconds,
                    "timeout is in seconds, and at most {max_seconds}. The command did not run."
                );
                Duration::from_secs(seconds)
            }
        };
        escapes::check_control_chars("command", &self.command, b"")?;
        let directory = context.resolve_path(self.cwd.as_deref().unwrap_or_default());
        ensure!(
            directory.is_dir(),
            "cwd is not a directory: {}",
            context.workspace.format_path(&directory)
        );
        let effect = Effect::Command(CommandEffect {
            is_background,
            ..CommandEffect::new(self.command.clone(), directory.clone(), context.workspace)
        });
        let command = ShellCommand {
            script: self.command,
            directory,
            output_directory: context.workspace.get_output_directory(),
            timeout,
            origin: context.origin,
            max_result_tokens: context.max_result_tokens,
        };
        Ok(PreparedCall::new(effect, async move |context| {
            if is_background {
                return Ok(background::start_job(&command, context).await?);
            }
            Ok(command.run(context).await?)
        }))
    }

    fn is_polling(&self) -> bool {
        self.command.contains("sleep ")
    }

    /// Normalizes the spacing and quoting of a command, unless that could change its meaning.
    fn canonicalize(&mut self) {
        let (command, append_target) = self
            .command
            .rsplit_once(">>")
            .unwrap_or((&self.command, ""));
        if let (Some(words), Some(target)) = (
            split_literal_words(command),
            split_literal_words(append_target),
        ) {
            self.command = format!("{words:?} >> {target:?}");
        }
    }
}

/// Returns `None` if `text` has a character that the shell could interpret.
fn split_literal_words(text: &str) -> Option<Vec<String>> {
    if text.contains(|c| "\n$`*?~;|&<>(){}[]#\\".contains(c)) {
        return None;
    }
    shlex::split(text)
}
