//! `/jobs`.

use super::{CommandOutput, Invocation};
use crate::process::jobs::Job;
use crate::text;
use anyhow::{Result, bail, ensure};

const MAX_COMMAND_CHARS: usize = 60;

pub(super) async fn manage_jobs(
    Invocation {
        argument, agent, ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let jobs = &agent.services().jobs;
    let words: Vec<_> = argument.split_whitespace().collect();
    let shown_jobs = match words[..] {
        [] => jobs.list(),
        ["stop" | "kill", target] => {
            let mut selected = jobs.list_running();
            selected.retain(|job| target == "all" || target == job.pid.to_string());
            ensure!(
                !selected.is_empty(),
                "no running job matches \"{target}\": /jobs lists them"
            );
            for job in &selected {
                job.stop().await;
            }
            selected
        }
        _ => bail!("usage: /jobs, /jobs stop ID or /jobs stop all"),
    };
    let mut lines: Vec<_> = shown_jobs.iter().map(|job| format_job(job)).collect();
    if lines.is_empty() {
        lines.push("no background jobs".into());
    } else if words.is_empty() && !jobs.list_running().is_empty() {
        lines.push("/jobs stop ID or /jobs stop all ends them".into());
    }
    Ok(CommandOutput::from_text(lines.join("\n")))
}

fn format_job(job: &Job) -> String {
    let state = match job.get_exit_reason() {
        Some(reason) => reason.to_string(),
        None => format!("running for {} s", job.start_time.elapsed().as_secs()),
    };
    let command = text::format_preview(&job.command, MAX_COMMAND_CHARS);
    format!(
        "  {} {command} · {state}\n    {}",
        job.pid,
        job.log_path.display()
    )
}
