//! Child processes. Each runs under a supervisor, which ends all of its descendants when loom
//! cancels it or exits.

mod capture;
mod child;
pub mod jobs;
#[cfg(target_os = "linux")]
pub mod namespaces;
mod output;
pub mod protocol;
pub mod supervisor;
pub mod terminal_text;

pub use capture::{MAX_SAVED_BYTES, OutputCapture};
pub use child::{SupervisedChild, spawn_helper, terminate_all};
pub use output::{CommandEvent, RunningCommand};

use crate::workspace::Workspace;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The model server's keys, which no child inherits.
pub const API_KEY_VARIABLES: [&str; 2] = ["LOOM_API_KEY", "OLLAMA_API_KEY"];

/// Python takes cached bytecode as current if the source has the same size and second.
pub const CHECK_ENVIRONMENT: [(&str, &str); 1] = [("PYTHONDONTWRITEBYTECODE", "1")];

#[derive(Debug)]
pub struct CommandResult {
    pub output: String,
    pub exit_reason: ExitReason,
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitReason {
    Exited(i32),
    TimedOut(Duration),
    Cancelled,
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::TimedOut(timeout) => {
                write!(f, "timed out after {} s and was stopped", timeout.as_secs())
            }
            Self::Cancelled => f.write_str("interrupted by the user"),
        }
    }
}

/// Builds the commands of one workspace, in its working directory.
#[derive(Clone, Debug)]
pub struct ProcessManager {
    working_directory: PathBuf,
}

impl ProcessManager {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            working_directory: workspace.working_directory.clone(),
        }
    }

    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = build_command_without_keys(program);
        command.current_dir(&self.working_directory);
        command
    }
}

/// Returns an unconfined `bash -c SCRIPT`, which starts in `directory`.
pub fn build_shell_command(script: &str, directory: &Path) -> Command {
    let mut command = build_command_without_keys("bash");
    command.args(["-c", script]).current_dir(directory);
    command
}

pub fn build_command_without_keys(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in API_KEY_VARIABLES {
        command.env_remove(name);
    }
    if std::env::var("OLLAMA_HOST").is_ok_and(|host| host.contains('@')) {
        command.env_remove("OLLAMA_HOST");
    }
    command
}
