//! Background jobs: commands that outlive their call, and write their output to a log.

use super::terminal_text::to_plain_text;
use super::{CommandEvent, ExitReason, RunningCommand};
use crate::atomic;
use anyhow::{Context, Result};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A log that reaches this size keeps only its second half.
const MAX_LOG_BYTES: u64 = 16 << 20;
const MAX_LOG_AGE: Duration = Duration::from_hours(7 * 24);
const TAIL_BYTES: u64 = 64 << 10;

/// The undo entry whose call has started a job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobOwner {
    pub session_id: String,
    pub entry_index: usize,
}

pub struct Job {
    /// As other commands see it, which in the sandbox is not as the user does.
    pub pid: u32,
    pub command: String,
    pub owner: JobOwner,
    pub log_path: PathBuf,
    pub start_time: Instant,
    /// The model knows that it has ended.
    pub is_end_reported: Cell<bool>,
    /// The project has been scanned for changes since it has ended.
    pub is_end_scanned: Cell<bool>,
    /// Its redirections, and what it has created at its start. No later turn records a change to
    /// these, so a file that may be the user's must not be among them.
    pub written_paths: RefCell<Vec<PathBuf>>,
    exit_reason: watch::Receiver<Option<ExitReason>>,
    stop_token: CancellationToken,
}

impl Job {
    /// Returns `None` while it runs.
    pub fn get_exit_reason(&self) -> Option<ExitReason> {
        *self.exit_reason.borrow()
    }

    pub fn is_running(&self) -> bool {
        self.get_exit_reason().is_none()
    }

    pub async fn wait_for_exit(&self) {
        let _ = self.exit_reason.clone().wait_for(Option::is_some).await;
    }

    /// Ends it and all of its descendants.
    pub async fn stop(&self) {
        self.stop_token.cancel();
        self.wait_for_exit().await;
    }

    /// Returns the end of the log, or nothing if that cannot be read.
    pub fn read_log_tail(&self) -> String {
        let bytes = File::open(&self.log_path).and_then(|file| read_tail(&file, TAIL_BYTES));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }
}

pub struct JobLog {
    file: File,
    path: PathBuf,
}

impl JobLog {
    /// Also deletes the logs in `directory` that are older than `MAX_LOG_AGE`.
    pub fn create(directory: &Path) -> Result<Self> {
        let describe_failure = || format!("cannot create a log in {}", directory.display());
        atomic::create_private_directory(directory).with_context(describe_failure)?;
        atomic::remove_old_files(directory, MAX_LOG_AGE);
        let file = tempfile::Builder::new()
            .prefix("")
            .suffix(".log")
            .tempfile_in(directory);
        let (file, path) = file.with_context(describe_failure)?.keep()?;
        Ok(Self { file, path })
    }

    /// A full disk does not end the job.
    fn append(&mut self, output: &str) {
        if let Err(error) = self.write(output) {
            tracing::warn!(?error, "cannot write a job's log");
        }
    }

    fn write(&mut self, output: &str) -> std::io::Result<()> {
        if self.file.stream_position()? >= MAX_LOG_BYTES {
            let tail = read_tail(&self.file, MAX_LOG_BYTES / 2)?;
            self.file.set_len(0)?;
            self.file.rewind()?;
            self.file.write_all(b"[The older output was dropped.]\n")?;
            self.file.write_all(&tail)?;
        }
        self.file.write_all(to_plain_text(output).as_bytes())
    }
}

fn read_tail(file: &File, max_bytes: u64) -> std::io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    let mut bytes = vec![0; size.min(max_bytes) as usize];
    file.read_exact_at(&mut bytes, size.saturating_sub(max_bytes))?;
    Ok(bytes)
}

/// All jobs of this run, oldest first.
#[derive(Default)]
pub struct Jobs(RefCell<Vec<Rc<Job>>>);

impl Jobs {
    pub fn list(&self) -> Vec<Rc<Job>> {
        self.0.borrow().clone()
    }

    pub fn list_running(&self) -> Vec<Rc<Job>> {
        let mut jobs = self.list();
        jobs.retain(|job| job.is_running());
        jobs
    }

    /// Makes `process`, which runs `command`, a job that ends after `timeout` at the latest.
    pub fn add(
        &self,
        process: RunningCommand,
        command: &str,
        owner: JobOwner,
        log: JobLog,
        timeout: Duration,
    ) -> Rc<Job> {
        let (sender, exit_reason) = watch::channel(None);
        let job = Rc::new(Job {
            pid: process.pid(),
            command: command.into(),
            owner,
            log_path: log.path.clone(),
            start_time: Instant::now(),
            is_end_reported: Cell::new(false),
            is_end_scanned: Cell::new(false),
            written_paths: RefCell::default(),
            exit_reason,
            stop_token: CancellationToken::new(),
        });
        let stop_token = job.stop_token.clone();
        tokio::spawn(async move {
            sender.send_replace(Some(copy_output(process, log, timeout, stop_token).await));
        });
        self.0.borrow_mut().push(Rc::clone(&job));
        job
    }
}

/// Returns when the program and its descendants have exited, since `server &` is a job too.
async fn copy_output(
    mut process: RunningCommand,
    mut log: JobLog,
    timeout: Duration,
    stop_token: CancellationToken,
) -> ExitReason {
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    let mut program_code = None;
    let exit_reason = loop {
        tokio::select! {
            // A second exit is that of the last descendant.
            event = process.read_event() => match (event, program_code) {
                (CommandEvent::Output(text), _) => log.append(&text),
                (CommandEvent::Exited(code), None) => program_code = Some(code),
                (CommandEvent::Exited(_), Some(code)) => break ExitReason::Exited(code),
            },
            () = &mut deadline => break ExitReason::TimedOut(timeout),
            () = stop_token.cancelled() => break ExitReason::Cancelled,
        }
    };
    process.terminate().await;
    process.finish(|text| log.append(&text)).await;
    exit_reason
}
