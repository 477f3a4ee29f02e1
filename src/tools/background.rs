//! Starts a `bash` call as a job, and returns its first output.

use super::shell_command::{self, BlockedHosts, ShellCommand};
use super::{ExecutionContext, ToolOutput};
use crate::event::{Activity, Event, EventSink};
use crate::process::ExitReason;
use crate::process::jobs::{Job, JobLog};
use crate::tokens;
use anyhow::{Result, ensure};
use std::time::Duration;

const MAX_RUNNING_JOBS: usize = 16;
/// Most commands that cannot start have failed by then.
const STARTUP_WAIT: Duration = Duration::from_millis(500);
const MAX_OUTPUT_TOKENS: usize = 300;

pub(super) async fn start_job(
    command: &ShellCommand,
    context: ExecutionContext<'_>,
) -> Result<ToolOutput> {
    ensure!(
        context.jobs.list_running().len() < MAX_RUNNING_JOBS,
        "{MAX_RUNNING_JOBS} jobs are running already. End one with `kill PID`."
    );
    ensure!(
        !context
            .confinement
            .is_some_and(|(_, access)| access.can_write_git),
        "a command that writes to .git cannot run in the background. Run it without background."
    );
    context.turn.emit(Event::Waiting(Activity::RunningCommand));
    let log = JobLog::create(&command.output_directory.join("jobs"))?;
    let process = command.start(context).await?;
    let job = context.jobs.add(
        process,
        &command.script,
        context.job_owner.clone(),
        log,
        command.timeout,
    );
    let blocked_hosts = wait_for_startup(&job, context).await;

    let exit_reason = job.get_exit_reason();
    let log_text = job.read_log_tail();
    let text = tokens::take_suffix(
        log_text.trim_end(),
        command.max_result_tokens.min(MAX_OUTPUT_TOKENS),
    );
    shell_command::emit_output(text.into(), context);
    let log_path = job.log_path.display();
    let mut output = match exit_reason {
        Some(reason) => {
            job.is_end_reported.set(true);
            ToolOutput {
                is_failure: reason != ExitReason::Exited(0),
                ..ToolOutput::new(
                    format!("{text}\n[It has ended already: {reason}. Its log is {log_path}]"),
                    reason.to_string(),
                )
            }
        }
        None => ToolOutput::new(
            format!(
                "{text}\n[It runs as process {}, and you are told when it ends. Its log is {log_path}]",
                job.pid
            ),
            format!("running as job {}", job.pid),
        ),
    };
    output.content = output.content.trim_start_matches('\n').into();
    shell_command::report_restrictions(&mut output, text, blocked_hosts, context);
    Ok(output)
}

async fn wait_for_startup(job: &Job, context: ExecutionContext<'_>) -> BlockedHosts {
    let mut blocked_hosts = BlockedHosts::new();
    let mut host_requests = context
        .confinement
        .map(|(sandbox, _)| sandbox.proxy.subscribe());
    let deadline = tokio::time::Instant::now() + STARTUP_WAIT;
    loop {
        tokio::select! {
            Some(request) = async { host_requests.as_mut()?.recv().await } => {
                shell_command::decide_on_host(request, &mut blocked_hosts, context).await;
            }
            _ = tokio::time::timeout_at(deadline, job.wait_for_exit()) => return blocked_hosts,
            () = context.turn.cancel_token.cancelled() => {
                job.stop().await;
                return blocked_hosts;
            }
        }
    }
}
