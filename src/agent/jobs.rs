//! Reports the ends of background jobs, recognizes polls of them, and records their file changes.
//!
//! A job's changes belong to the turn that has started it, while that turn runs. No later turn
//! records them.

use super::Agent;
use super::command_paths::CommandPaths;
use super::executor::Executor;
use crate::event::{EventSink, TurnContext};
use crate::file_change::FileChange;
use crate::message::ToolCall;
use crate::process::jobs::{Job, JobOwner};
use crate::session::Session;
use crate::{text, tokens};

use std::rc::Rc;

const MAX_REPORTED_TOKENS: usize = 100;
const MAX_COMMAND_CHARS: usize = 60;

/// Returns the last undo entry of `session`, as the owner of a job.
pub(super) fn get_current_owner(session: &Session) -> JobOwner {
    JobOwner {
        session_id: session.id().into(),
        entry_index: session
            .conversation()
            .undo_entries()
            .len()
            .saturating_sub(1),
    }
}

impl Agent {
    /// Returns a note for the model, after a newline, for each job of this session that has ended.
    pub(super) fn report_ended_jobs(&self, context: &TurnContext<'_>) -> String {
        let mut notes = String::new();
        for job in self.services.jobs.list() {
            if let Some(reason) = job.get_exit_reason()
                && job.owner.session_id == self.session.id()
                && !job.is_end_reported.get()
            {
                job.is_end_reported.set(true);
                let command = text::format_preview(&job.command, MAX_COMMAND_CHARS);
                let summary = format!("job {} ({command}) has ended: {reason}", job.pid);
                let log = job.read_log_tail();
                notes += &match tokens::take_suffix(log.trim_end(), MAX_REPORTED_TOKENS) {
                    "" => format!("\n[The background {summary}. It printed nothing.]"),
                    tail => format!("\n[The background {summary}. Its log ends with:\n{tail}]"),
                };
                context.notify(summary);
            }
        }
        notes
    }

    /// Returns true if `call` names the log or the process id of a running job.
    pub(super) fn is_job_poll(&self, call: &ToolCall) -> bool {
        self.services.jobs.list_running().iter().any(|job| {
            let arguments = call.to_string();
            let log_name = job
                .log_path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            arguments.contains(&*log_name)
                || arguments
                    .split(|c: char| !c.is_alphanumeric())
                    .any(|word| word == job.pid.to_string())
        })
    }
}

impl Executor<'_> {
    /// Finds what has changed since the last command, if a job may have written since.
    pub async fn record_job_changes(&mut self) {
        let mut jobs = self.list_unscanned_jobs();
        if jobs.is_empty() || self.is_subagent {
            return;
        }
        for job in &jobs {
            job.is_end_scanned.set(!job.is_running());
        }
        // In a later turn, a change since the last command is as likely the user's.
        let owner = get_current_owner(self.session);
        jobs.retain(|job| job.owner == owner);
        if jobs.is_empty() {
            return;
        }
        let undo = self.services.undo.clone();
        let result = tokio::task::spawn_blocking(move || undo.find_changes_since_last_scan()).await;
        let changes = self.rebase_changes(result.map_err(Into::into).flatten().unwrap_or_default());
        self.record_changes(changes);
    }

    /// Removes from a command's `changes` those that it cannot have made, and those at a job's paths
    /// that it does not name. They are recorded if this turn has started the job.
    pub(super) fn separate_job_changes(
        &mut self,
        changes: &mut Vec<FileChange>,
        paths: &CommandPaths,
    ) {
        let owner = get_current_owner(self.session);
        let jobs = self.list_unscanned_jobs();
        for job in &jobs {
            let is_from_job = |change: &mut FileChange| {
                job.written_paths
                    .borrow()
                    .iter()
                    .any(|path| change.path.starts_with(path))
                    && !paths
                        .targets
                        .iter()
                        .any(|path| change.path.starts_with(path))
            };
            let job_changes: Vec<_> = changes.extract_if(.., is_from_job).collect();
            if job.owner == owner {
                self.record_changes(self.rebase_changes(job_changes));
            }
        }
        if let Some(writable_paths) = &paths.writable {
            let other_changes: Vec<_> = changes
                .extract_if(.., |change| !change.may_result_from_writing(writable_paths))
                .collect();
            if jobs.iter().any(|job| job.owner == owner) {
                self.record_changes(self.rebase_changes(other_changes));
            }
        }
    }

    fn list_unscanned_jobs(&self) -> Vec<Rc<Job>> {
        let mut jobs = self.services.jobs.list();
        jobs.retain(|job| !job.is_end_scanned.get());
        jobs
    }

    /// Makes each of `changes` start from the state that the turn has recorded for its path. A scan
    /// also finds the edit tools' writes, and a job writes between two scans.
    fn rebase_changes(&self, mut changes: Vec<FileChange>) -> Vec<FileChange> {
        let entry = self.session.conversation().undo_entries().last();
        for change in &mut changes {
            if let Some(recorded) = entry.and_then(|entry| entry.file_changes.get(&change.path)) {
                change.before = recorded.after.clone();
            }
        }
        changes.retain(|change| !change.before.is_equivalent(&change.after));
        changes
    }
}
