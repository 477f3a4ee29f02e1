//! A temporary project and home directory, and the real binary run in them.

use super::{Reply, Server};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

pub const LOOM: &str = env!("CARGO_BIN_EXE_loom");
const INHERITED_VARIABLES: [&str; 4] = ["PATH", "RUSTUP_HOME", "CARGO_HOME", "RUSTUP_TOOLCHAIN"];

pub struct RunOutput {
    pub stdout: String,
    pub stderr: String,
}

/// A process that has exited. Its output is available only through an assertion on its status.
#[must_use = "call assert_status"]
pub struct FinishedRun {
    status: i32,
    output: RunOutput,
}

impl FinishedRun {
    #[track_caller]
    pub fn assert_status(self, expected: i32) -> RunOutput {
        self.assert_status_in(&[expected])
    }

    /// For a run whose outcome depends on what a real model writes.
    #[track_caller]
    pub fn assert_status_in(self, expected: &[i32]) -> RunOutput {
        let Self { status, output } = self;
        assert!(
            expected.contains(&status),
            "exit status {status}, expected {expected:?}\nstdout:\n{}\nstderr:\n{}",
            output.stdout,
            output.stderr
        );
        output
    }
}

/// Runs `command` to its end, with `input` on stdin.
pub fn run_command(command: &mut Command, input: impl AsRef<[u8]>) -> FinishedRun {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let input = input.as_ref().to_owned();
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    FinishedRun {
        status: output.status.code().unwrap_or(-1),
        output: RunOutput {
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        },
    }
}

pub struct Project {
    _directory: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
}

impl Project {
    pub fn empty() -> Self {
        Self::in_directory(tempfile::tempdir().unwrap())
    }

    /// The path of each such project has the same length and the same token estimate.
    pub fn with_numbered_path() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!(
            "loom{:08}{:02}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        Self::in_directory(
            tempfile::Builder::new()
                .prefix(&name)
                .rand_bytes(0)
                .tempdir_in("/tmp")
                .unwrap(),
        )
    }

    fn in_directory(directory: tempfile::TempDir) -> Self {
        let base = directory.path().canonicalize().unwrap();
        let root = base.join("project");
        let home = base.join("home");
        std::fs::create_dir(&root).unwrap();
        std::fs::create_dir(&home).unwrap();
        std::fs::create_dir(base.join("tmp")).unwrap();
        Self {
            _directory: directory,
            root,
            home,
        }
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let project = Self::empty();
        for (name, content) in files {
            project.write_file(name, content);
        }
        project
    }

    /// A `name` that starts with `~/` is in the home directory.
    pub fn path(&self, name: &str) -> PathBuf {
        match name.strip_prefix("~/") {
            Some(relative) => self.home.join(relative),
            None => self.root.join(name),
        }
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    pub fn write_config(&self, toml: &str) {
        self.write_file("~/.loom/config.toml", toml);
    }

    pub fn release_waiting_call(&self) {
        self.write_file("~/go", "");
    }

    pub fn with_small_profile(self) -> Self {
        self.write_config("profile = 'small'");
        self
    }

    pub fn list_sessions(&self) -> Vec<PathBuf> {
        let entries = self
            .path("~/.loom/sessions")
            .read_dir()
            .into_iter()
            .flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Builds a command that inherits only the toolchain from the developer's environment.
    pub fn build_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env_clear();
        command
            .env("HOME", &self.home)
            .env("TERM", "xterm-256color")
            .env("TMPDIR", self.home.with_file_name("tmp"));
        command.envs(
            std::env::vars().filter(|(name, _)| INHERITED_VARIABLES.contains(&name.as_str())),
        );
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        command
    }

    /// Runs `script`, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        let run = run_command(self.build_command("bash").args(["-ec", script]), "");
        run.assert_status(0).stdout
    }

    pub fn build_loom_command(&self, server: &Server, arguments: &[&str]) -> Command {
        let mut command = self.build_command(LOOM);
        command.env("OLLAMA_HOST", server.url()).args(arguments);
        command
    }

    pub fn run_loom(&self, server: &Server, arguments: &[&str], input: &str) -> FinishedRun {
        run_command(&mut self.build_loom_command(server, arguments), input)
    }

    pub fn run_prompt(&self, server: &Server, mode: &str, prompt: &str) -> FinishedRun {
        self.run_loom(server, &["--mode", mode, "-p", prompt], "")
    }

    /// Has the model make `calls` in `mode` and then answer, and returns the tool results.
    /// The exit status must be 1 if a call needed approval, and 0 otherwise.
    #[track_caller]
    pub fn run_calls_in_mode(
        &self,
        mode: &str,
        calls: impl IntoIterator<Item = Reply>,
    ) -> Vec<String> {
        let server = Server::scripted(calls).then_answer(1);
        let run = self.run_prompt(&server, mode, "go");
        let results = server.tool_results();
        let needed_approval = results
            .iter()
            .any(|result| result.contains("it needs approval"));
        run.assert_status(i32::from(needed_approval));
        results
    }

    #[track_caller]
    pub fn run_calls(&self, calls: impl IntoIterator<Item = Reply>) -> Vec<String> {
        self.run_calls_in_mode("full", calls)
    }

    #[track_caller]
    pub fn run_call(&self, call: Reply) -> String {
        self.run_calls([call]).remove(0)
    }
}
