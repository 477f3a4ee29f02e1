//! loom's end of a helper process.

use super::protocol::{HELPER_NAME, Program, Report, Request, SpawnOptions};
use anyhow::{Context, Result, bail};
use rustix::io::FdFlags;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, Command};

/// A supervisor needs less, unless a process is blocked in the kernel.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(2);
const KILLED_STATUS: i32 = 128 + libc::SIGKILL;

/// The socket of each live supervisor. The list is global, since a panic or a signal ends them all.
static SOCKETS: Mutex<Vec<Weak<UnixStream>>> = Mutex::new(Vec::new());

pub struct SupervisedChild {
    /// The supervisor, which has passed its stdio to the program.
    pub process: Child,
    /// The program's process id, in its own namespace.
    pub pid: u32,
    socket: Arc<UnixStream>,
    reports: Lines<BufReader<tokio::net::UnixStream>>,
}

impl SupervisedChild {
    /// Starts the program of `command`, with its arguments, environment and directory, in a new
    /// session. Dropping the result terminates the program and its descendants.
    pub async fn spawn(
        command: &std::process::Command,
        stdio: [Stdio; 3],
        options: SpawnOptions,
    ) -> Result<Self> {
        let request = Request::Supervise(Program {
            name: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            directory: command.get_current_dir().unwrap_or(".".as_ref()).into(),
            options,
        });
        let (process, socket) = spawn_helper(&request, command, stdio)?;
        socket.set_nonblocking(true)?;
        let reports =
            BufReader::new(tokio::net::UnixStream::from_std(socket.try_clone()?)?).lines();
        let mut child = Self {
            process,
            pid: 0,
            socket: Arc::new(socket),
            reports,
        };
        lock_sockets().retain(|socket| socket.strong_count() > 0);
        lock_sockets().push(Arc::downgrade(&child.socket));
        match child.read_report().await {
            Some(Report::Started(pid)) => Ok(Self { pid, ..child }),
            Some(Report::Failed(cause)) => bail!("{cause}"),
            _ => bail!("its supervisor exited"),
        }
    }

    /// Returns the program's exit code. Its descendants may still run. It is safe to cancel.
    pub async fn wait_for_program(&mut self) -> i32 {
        match self.read_report().await {
            Some(Report::Exited(code)) => code,
            _ => KILLED_STATUS,
        }
    }

    /// Returns when the program and all of its descendants have exited.
    pub async fn wait_for_descendants(&mut self) {
        while self.read_report().await.is_some() {}
    }

    pub async fn terminate(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = tokio::time::timeout(TERMINATION_TIMEOUT, self.wait_for_descendants()).await;
    }

    async fn read_report(&mut self) -> Option<Report> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }
}

/// Starts a helper with the environment of `command`, and sends it `request`.
pub fn spawn_helper(
    request: &Request,
    command: &std::process::Command,
    stdio: [Stdio; 3],
) -> Result<(Child, UnixStream)> {
    let (mut socket, helper_socket) = UnixStream::pair()?;
    let descriptor = helper_socket.as_raw_fd();
    // This path stays valid when an upgrade replaces the binary.
    let program = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };
    let mut helper = Command::new(program);
    helper.arg0(HELPER_NAME).arg(descriptor.to_string());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => helper.env(name, value),
            None => helper.env_remove(name),
        };
    }
    let [stdin, stdout, stderr] = stdio;
    helper.stdin(stdin).stdout(stdout).stderr(stderr);
    // SAFETY: the closure makes only system calls, and `helper_socket` outlives the spawn.
    unsafe {
        helper.pre_exec(move || {
            rustix::process::setsid()?;
            Ok(rustix::io::fcntl_setfd(
                BorrowedFd::borrow_raw(descriptor),
                FdFlags::empty(),
            )?)
        });
    }
    let process = helper
        .spawn()
        .context("cannot start loom's helper process")?;
    drop(helper_socket);
    socket.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    Ok((process, socket))
}

/// Terminates every child that is still running, and waits for that.
pub fn terminate_all() {
    let sockets: Vec<_> = lock_sockets().iter().filter_map(Weak::upgrade).collect();
    for socket in &sockets {
        let _ = socket.shutdown(Shutdown::Write);
    }
    for socket in &sockets {
        let _ = socket.set_nonblocking(false);
        let _ = socket.set_read_timeout(Some(TERMINATION_TIMEOUT));
        let _ = (&**socket).read_to_end(&mut Vec::new());
    }
}

fn lock_sockets() -> MutexGuard<'static, Vec<Weak<UnixStream>>> {
    SOCKETS.lock().unwrap_or_else(PoisonError::into_inner)
}
