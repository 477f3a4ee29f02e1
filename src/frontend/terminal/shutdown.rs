//! Every exit of the process, so that none leaves a terminal mode or a child process behind.

use super::modes;
use crate::process;
use std::sync::LazyLock;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

/// The time that a task gets to record its file changes after a termination signal.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const PANIC_STATUS: i32 = 101;

static SHUTDOWN_TOKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
/// Held while a task runs.
static TASK_LOCK: Mutex<()> = Mutex::const_new(());

pub fn exit(status: i32) -> ! {
    modes::restore_original_mode();
    process::terminate_all();
    std::process::exit(status)
}

/// Runs `task` with a token that a termination signal cancels. After such a signal this never
/// returns: the signal's handler exits once `task` has finished.
pub(super) async fn run_before_exit<T>(task: impl AsyncFnOnce(CancellationToken) -> T) -> T {
    let guard = TASK_LOCK.lock().await;
    let result = task(SHUTDOWN_TOKEN.child_token()).await;
    drop(guard);
    if SHUTDOWN_TOKEN.is_cancelled() {
        std::future::pending::<()>().await;
    }
    result
}

/// Routes a panic, SIGTERM, SIGHUP and SIGQUIT through `exit`. SIGCONT restores the terminal mode.
pub fn install_handlers() -> std::io::Result<()> {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic_info| {
        modes::restore_original_mode();
        default_hook(panic_info);
        exit(PANIC_STATUS)
    }));
    for kind in [
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ] {
        let mut receiver = signal(kind)?;
        tokio::spawn(async move {
            receiver.recv().await;
            SHUTDOWN_TOKEN.cancel();
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, TASK_LOCK.lock()).await;
            exit(128 + kind.as_raw_value())
        });
    }
    let mut resumptions = signal(SignalKind::from_raw(libc::SIGCONT))?;
    tokio::spawn(async move {
        while resumptions.recv().await.is_some() {
            modes::reapply_active_mode();
        }
    });
    Ok(())
}
