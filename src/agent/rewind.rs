//! Goes back to before an earlier undo entry, with the files, the conversation or both.

use super::history::{self, HistoryDirection};
use super::{Agent, AgentError};
use crate::conversation::{Record, UndoEntryKind};
use crate::event::{EventSink, TurnContext};
use crate::file_change::FileChange;
use crate::message::{Message, Role};
use crate::text;

const MAX_LISTED_FILES: usize = 20;

impl Agent {
    /// Undoes or redoes `count` entries with their file changes, and returns a report.
    pub async fn move_in_history(
        &mut self,
        direction: HistoryDirection,
        count: usize,
        context: &TurnContext<'_>,
    ) -> Result<String, AgentError> {
        let mut reports = Vec::new();
        if direction == HistoryDirection::Undo {
            let entry_count = self.session.conversation().undo_entries().len();
            self.stop_jobs_since(entry_count.saturating_sub(count), context)
                .await;
        }
        self.window.reset_compaction_threshold();
        for _ in 0..count {
            let result =
                history::apply_entry(direction, &self.services, &mut self.session, context).await;
            let report = result.inspect_err(|_| context.notify_all(reports.clone()))?;
            reports.push(report);
        }
        Ok(reports.join("\n"))
    }

    /// Restores the messages from before the entry at `entry_index`, as an undo entry of its own.
    pub fn rewind_conversation(&mut self, entry_index: usize, events: &dyn EventSink) {
        self.session
            .append(Record::Begin(UndoEntryKind::Rewind), events);
        self.session.append(Record::Rewind(entry_index), events);
        self.window.reset_compaction_threshold();
    }

    /// Restores the files from before the entry at `entry_index`, as an undo entry of its own, and
    /// tells the model. Returns a report.
    pub async fn rewind_files(
        &mut self,
        entry_index: usize,
        context: &TurnContext<'_>,
    ) -> Result<String, AgentError> {
        self.stop_jobs_since(entry_index, context).await;
        let services = &*self.services;
        let mut report = Vec::new();
        let mut batches = Vec::new();
        for entry in self
            .session
            .conversation()
            .undo_entries()
            .iter()
            .skip(entry_index)
            .rev()
        {
            batches.push(
                history::select_changes(
                    entry,
                    HistoryDirection::Undo,
                    services,
                    &mut report,
                    context,
                )
                .await?,
            );
        }
        batches.retain(|changes| !changes.is_empty());
        if batches.is_empty() {
            report.push("no file needs to be restored".into());
            return Ok(report.join("\n"));
        }
        self.session
            .append(Record::Begin(UndoEntryKind::Rewind), context);
        let mut restored = Vec::new();
        for changes in batches {
            let applied = history::restore_files(&changes, services, &mut report);
            // loom itself has made these, so undoing them needs no question.
            let applied: Vec<_> = applied
                .into_iter()
                .map(|change| FileChange {
                    is_from_command: false,
                    ..change.clone()
                })
                .collect();
            restored.extend_from_slice(&applied);
            self.session.append(Record::Files(applied), context);
        }
        let names = services.workspace.format_changed_files(&restored);
        if !names.is_empty() {
            let names = text::format_list(&names, MAX_LISTED_FILES);
            let note = format!(
                "[I restored earlier versions of these files, which undoes your changes: {names}]"
            );
            self.session
                .append(Message::new(Role::User, note).into(), context);
        }
        Ok(report.join("\n"))
    }

    /// A job would continue to change the files of the entry that has started it.
    async fn stop_jobs_since(&self, entry_index: usize, context: &TurnContext<'_>) {
        for job in self.services.jobs.list() {
            if job.owner.session_id == self.session.id() && job.owner.entry_index >= entry_index {
                if job.is_running() {
                    job.stop().await;
                    context.notify(format!("stopped job {}, which that turn started", job.pid));
                }
                job.is_end_reported.set(true);
                job.is_end_scanned.set(true);
            }
        }
    }
}
