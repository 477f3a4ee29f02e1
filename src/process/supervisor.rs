//! The helper process. It is the parent of one program, and adopts that program's orphans, so it
//! can end them all whatever their process groups. The closing of its socket is the only trigger,
//! so this also works after loom is killed.

use super::protocol::{HELPER_NAME, Program, Report, Request, SpawnOptions};
use anyhow::{Context, Result};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The time between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_millis(200);
const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// Runs the helper and exits, if this process was started as one.
pub fn run_if_requested() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != HELPER_NAME) {
        return;
    }
    let Some(descriptor) = arguments
        .next()
        .and_then(|number| number.to_str()?.parse().ok())
    else {
        std::process::exit(2);
    };
    // SAFETY: loom passes this descriptor to the helper, and nothing else here owns it.
    let socket = unsafe { UnixStream::from_raw_fd(descriptor) };
    if let Err(error) = handle_request(&socket) {
        send_report(&socket, &Report::Failed(format!("{error:#}")));
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn handle_request(socket: &UnixStream) -> Result<()> {
    rustix::io::fcntl_setfd(socket, FdFlags::CLOEXEC)?;
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    match serde_json::from_str(&line)? {
        Request::Supervise(program) => supervise_program(&program, socket),
        #[cfg(target_os = "linux")]
        Request::PrepareSandbox(setup) => super::namespaces::prepare_sandbox(&setup, socket),
        #[cfg(not(target_os = "linux"))]
        Request::PrepareSandbox(_) => anyhow::bail!("this system has no namespaces"),
    }
}

fn supervise_program(program: &Program, socket: &UnixStream) -> Result<()> {
    let marker_path = program.options.end_marker.as_ref();
    let end_marker =
        Arc::new(marker_path.and_then(|path| File::options().write(true).open(path).ok()));
    if let Some(inner_supervisor) = enter_namespaces(&program.options)? {
        // This process is outside the sandbox's process list, so it outlives the sandbox.
        close_stdio()?;
        let _ = rustix::process::waitpid(Some(inner_supervisor), WaitOptions::empty());
        record_end_time(&end_marker);
        return Ok(());
    }
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    std::env::set_current_dir(&program.directory)
        .with_context(|| format!("cannot enter {}", program.directory.display()))?;
    let child = Command::new(&program.name)
        .args(&program.arguments)
        .process_group(0)
        .spawn()?;
    let program_pid = Pid::from_child(&child);
    close_stdio()?;
    send_report(socket, &Report::Started(child.id()));

    let mut control_socket = socket.try_clone()?;
    let marker = Arc::clone(&end_marker);
    std::thread::spawn(move || {
        let _ = control_socket.read(&mut [0]);
        terminate_descendants(program_pid, &marker);
    });
    reap_children(program_pid, socket);
    record_end_time(&end_marker);
    Ok(())
}

/// Returns when no child is left.
fn reap_children(program_pid: Pid, socket: &UnixStream) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program_pid => {
                let code = status
                    .exit_status()
                    .unwrap_or(128 + status.terminating_signal().unwrap_or(0));
                send_report(socket, &Report::Exited(code));
            }
            Ok(_) | Err(Errno::INTR) => {}
            // Without a subreaper, as on macOS, an orphan can be found only by its process group.
            Err(_) if rustix::process::test_kill_process_group(program_pid).is_ok() => {
                std::thread::sleep(GRACE_PERIOD)
            }
            Err(_) => return,
        }
    }
}

/// Never returns: the process exits when the main thread has reaped the last child.
fn terminate_descendants(group: Pid, end_marker: &Option<File>) {
    signal_descendants(group, Signal::TERM);
    record_end_time(end_marker);
    std::thread::sleep(GRACE_PERIOD);
    loop {
        signal_descendants(group, Signal::KILL);
        std::thread::sleep(KILL_INTERVAL);
    }
}

fn signal_descendants(group: Pid, signal: Signal) {
    // The list comes first, since the children of a process that has exited have another parent.
    let descendants = list_descendants().unwrap_or_default();
    let _ = kill_process_group(group, signal);
    for pid in descendants {
        let _ = kill_process(pid, signal);
    }
}

fn list_descendants() -> Option<Vec<Pid>> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut descendants = Vec::new();
    let mut parents = vec![sysinfo::Pid::from_u32(std::process::id())];
    while let Some(parent) = parents.pop() {
        for (&pid, _) in system
            .processes()
            .iter()
            .filter(|(_, process)| process.parent() == Some(parent))
        {
            parents.push(pid);
            descendants.extend(Pid::from_raw(pid.as_u32().cast_signed()));
        }
    }
    Some(descendants)
}

/// Entering the sandbox forks. Returns the child's pid in the parent, and otherwise `None`.
fn enter_namespaces(options: &SpawnOptions) -> Result<Option<Pid>> {
    match (&options.confinement, &options.overlay) {
        (None, None) => Ok(None),
        #[cfg(target_os = "linux")]
        (Some(confinement), overlay) => {
            super::namespaces::enter_sandbox(confinement, overlay.as_ref())
                .context("cannot enter the sandbox")
        }
        #[cfg(target_os = "linux")]
        (None, Some(overlay)) => super::namespaces::enter_overlay(overlay).map(|()| None),
        #[cfg(not(target_os = "linux"))]
        _ => anyhow::bail!("this system has no namespaces"),
    }
}

/// The program's pipes must reach their end when it closes them.
fn close_stdio() -> Result<()> {
    let null = File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(())
}

fn record_end_time(end_marker: &Option<File>) {
    if let Some(file) = end_marker {
        let _ = file.set_modified(SystemTime::now());
    }
}

fn send_report(mut socket: &UnixStream, report: &Report) {
    let line = serde_json::to_string(report).unwrap_or_default() + "\n";
    let _ = socket.write_all(line.as_bytes());
}
