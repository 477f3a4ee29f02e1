//! Runs a validated `bash` call: its process, its time limit, and its questions about hosts.

use super::{CallOrigin, ExecutionContext, ToolOutput, saved_output};
use crate::approval::{self, Denial, HostPurpose, Permission};
use crate::event::{Activity, Event, EventSink};
use crate::process::protocol::SpawnOptions;
use crate::process::{self, CommandEvent, CommandResult, ExitReason, RunningCommand};
use crate::sandbox::proxy::HostRequest;
use crate::text;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

/// Lower-case output of a command that the sandbox has probably blocked.
const DENIAL_PATTERNS: [&str; 5] = [
    "read-only file system",
    "readonly database",
    "device or resource busy",
    "network is unreachable",
    "name resolution",
];
const MAX_LISTED_PATHS: usize = 3;

pub(super) struct ShellCommand {
    pub script: String,
    pub directory: PathBuf,
    pub timeout: Duration,
    pub origin: CallOrigin,
    pub max_result_tokens: usize,
    pub output_directory: PathBuf,
}

/// The denial for each host that a command could not reach.
pub(super) type BlockedHosts = BTreeMap<String, Denial>;

impl ShellCommand {
    pub async fn run(&self, context: ExecutionContext<'_>) -> Result<ToolOutput> {
        context.turn.emit(Event::Waiting(Activity::RunningCommand));
        let mut blocked_hosts = BlockedHosts::new();
        let start_time = Instant::now();
        let mut command = self.start(context).await?;
        let exit_reason = self
            .wait_for_exit(&mut command, &mut blocked_hosts, context)
            .await;
        let duration = start_time.elapsed();
        if !matches!(exit_reason, ExitReason::Exited(_)) {
            command.terminate().await;
        }
        let capture = command.finish(|text| emit_output(text, context)).await;
        if let Some((sandbox, access)) = context.confinement
            && access.can_write_git
        {
            sandbox.clean_git_directory();
        }

        let text = capture.truncate_to_tokens(self.max_result_tokens, || {
            saved_output::save_output(&capture, &self.output_directory)
        });
        let text = text.trim_end();
        let content = if text.is_empty() {
            format!("[no output, {exit_reason}]")
        } else {
            format!("{text}\n[{exit_reason}]")
        };
        let mut output = ToolOutput {
            is_failure: exit_reason != ExitReason::Exited(0),
            is_empty: text.is_empty(),

            command_result: self.is_check().then(|| CommandResult {
                output: capture.into_text(),
                exit_reason,
                duration,
            }),
            ..ToolOutput::new(content, exit_reason.to_string())
        };
        report_restrictions(&mut output, text, blocked_hosts, context);
        Ok(output)
    }

    fn is_check(&self) -> bool {
        matches!(self.origin, CallOrigin::Check { .. })
    }

    pub async fn start(&self, context: ExecutionContext<'_>) -> Result<RunningCommand> {
        let (mut command, mut options) = match context.confinement {
            Some((sandbox, access)) => {
                sandbox.build_command(&self.script, &self.directory, access)?
            }
            None => (
                process::build_shell_command(&self.script, &self.directory),
                SpawnOptions::default(),
            ),
        };
        if self.is_check() {
            command.envs(process::CHECK_ENVIRONMENT);
        }
        options.end_marker = context.end_marker.map(Into::into);
        RunningCommand::start(command, options).await
    }

    async fn wait_for_exit(
        &self,
        command: &mut RunningCommand,
        blocked_hosts: &mut BlockedHosts,
        context: ExecutionContext<'_>,
    ) -> ExitReason {
        let mut host_requests = context
            .confinement
            .map(|(sandbox, _)| sandbox.proxy.subscribe());
        let mut deadline = Instant::now() + self.timeout;
        let max_silence = match self.origin {
            CallOrigin::Check { max_silence, .. } => max_silence,
            _ => None,
        };
        loop {
            tokio::select! {
                event = command.read_event() => match event {
                    CommandEvent::Output(text) => emit_output(text, context),
                    CommandEvent::Exited(code) => return ExitReason::Exited(code),
                },
                Some(request) = async { host_requests.as_mut()?.recv().await } => {
                    let question_time = Instant::now();
                    decide_on_host(request, blocked_hosts, context).await;
                    deadline += question_time.elapsed();
                }
                () = sleep_until(deadline) => return ExitReason::TimedOut(self.timeout),
                () = sleep(max_silence.unwrap_or_default()), if max_silence.is_some() => return ExitReason::TimedOut(max_silence.unwrap_or_default()),
                () = context.turn.cancel_token.cancelled() => return ExitReason::Cancelled,
            }
        }
    }
}

pub(super) fn emit_output(text: String, context: ExecutionContext) {
    context.turn.emit(Event::CallOutput {
        call_id: context.call_id.into(),
        text,
    });
}

pub(super) async fn decide_on_host(
    request: HostRequest,
    blocked_hosts: &mut BlockedHosts,
    context: ExecutionContext<'_>,
) {
    let permission = approval::request_host(
        context.policy,
        context.call_id,
        &request.destination,
        HostPurpose::Command,
        context.turn,
    )
    .await;
    context.turn.emit(Event::Waiting(Activity::RunningCommand));
    match permission {
        Ok(Permission::Denied(denial)) => {
            blocked_hosts
                .entry(request.destination.to_rule().into())
                .or_insert(denial);
        }
        Ok(_) => {
            let _ = request.reply.send(true);
        }
        Err(_) => {}
    }
}

/// Adds to `output` what the sandbox has blocked of the command that printed `text`.
pub(super) fn report_restrictions(
    output: &mut ToolOutput,
    text: &str,
    mut blocked_hosts: BlockedHosts,
    context: ExecutionContext,
) {
    output.content += &explain_restrictions(text, &blocked_hosts, context);
    blocked_hosts.retain(|_, denial| *denial == Denial::NonInteractive);
    output.declined_hosts = blocked_hosts.into_keys().collect();
}

/// Returns the notes for the model on what the sandbox has blocked, each after a newline.
fn explain_restrictions(
    output: &str,
    blocked_hosts: &BlockedHosts,
    context: ExecutionContext,
) -> String {
    let mut notes = String::new();
    for (host, denial) in blocked_hosts {
        notes += &format!("\n[The connection to {host} was blocked: {denial}]");
    }
    let output = output.to_lowercase();
    let Some((_, access)) = context.confinement.filter(|_| {
        DENIAL_PATTERNS
            .iter()
            .any(|pattern| output.contains(pattern))
    }) else {
        return notes;
    };
    notes += "\n[It ran in a sandbox, which writes only in the project and /tmp, and has the network only through \
        its HTTP proxy. Only a literal git command can change .git.";
    let names: Vec<_> = access
        .read_only_paths
        .iter()
        .filter_map(|path| Some(path.file_name()?.to_string_lossy()))
        .collect();
    if !names.is_empty() {
        notes += &format!(
            " These are read-only, since they cannot be restored: {}. \
            To ask the user for one, start the command with `touch FILE &&`.",
            text::format_list(&names, MAX_LISTED_PATHS)
        );
    }
    notes + "]"
}
