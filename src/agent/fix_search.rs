//! Starts the fix loop from a turn's state, and turns its result into edits.

use super::Agent;
use super::check_runs::{compute_scratch_timeout, create_scratch};
use super::fixing::FixRequest;
use crate::code::{self, Language};
use crate::config::Profile;
use crate::event::{Activity, Event, EventSink, TurnContext};
use crate::message::Role;
use crate::tools::edit::Document;
use crate::verify::fix::{FixLoop, FixResult, Sampler};
use crate::verify::{Failure, FileVersions, Report};
use std::path::{Path, PathBuf};

pub(super) struct FileEdit {
    pub path: PathBuf,
    /// The text in the working tree from which the fix was made.
    pub old_text: String,
    pub new_text: String,
}

pub(super) struct FoundFix {
    pub edits: Vec<FileEdit>,
    /// The whole check's report with `edits`.
    pub report: Report,
    /// The failures from before the loop that it was not meant to fix.
    pub unrelated_failures: Vec<Failure>,
    pub is_overlay: bool,
}

impl Agent {
    pub(super) async fn search_for_fix(
        &self,
        request: &FixRequest,
        prompt: &str,
        context: &TurnContext<'_>,
    ) -> anyhow::Result<Option<FoundFix>> {
        let services = &*self.services;
        let FixRequest {
            check,
            is_fix_requested,
            ..
        } = request;
        context.emit(Event::Waiting(Activity::SearchingForFix));
        let read_disk_text = |path: &Path| Document::decode(&std::fs::read(path)?)?.to_lf_text();
        let versions = self.select_start_versions(request);
        let mut disk_texts: Vec<_> = versions
            .keys()
            .map(|path| Ok((path.clone(), read_disk_text(path)?)))
            .collect::<anyhow::Result<_>>()?;
        let record_usage = |usage| services.record_request(usage);
        let mut scratch = create_scratch(services, check, context).await?;
        let report = scratch
            .run_check(
                check,
                &versions,
                compute_scratch_timeout(services, check, &request.report),
            )
            .await?;
        let mut targets = report.failures.clone();
        let is_requested = |failure: &Failure| failure.is_in(&request.targets);
        // An earlier version can fail under other names.
        if targets.iter().any(is_requested) || versions.is_empty() {
            targets.retain(is_requested);
        }
        anyhow::ensure!(
            !targets.is_empty(),
            "the check does not fail in the same way outside the working tree. It may need what the sandbox lacks: see --mode"
        );
        let mut unrelated_failures = report.failures.clone();
        unrelated_failures.retain(|failure| !failure.is_in(&targets));
        let last_answer = self
            .session
            .messages()
            .last()
            .filter(|message| message.role == Role::Assistant);
        let fix_loop = FixLoop {
            workspace: &services.workspace,
            context,
            sampler: Sampler {
                client: &services.model_client,
                model: &self.model,
                context_window: self.window.size(),
                record_usage: &record_usage,
            },
            check,
            request: prompt,
            answer: last_answer.map_or("", |message| &message.content),
            hinted_paths: &request.hinted_paths,
            rejected_versions: if *is_fix_requested {
                FileVersions::new()
            } else {
                request.earlier_versions.clone()
            },
            max_attempts: services.config.get_fix_attempts(),
            allows_mutations: *is_fix_requested,
            prefers_model: self.get_profile() == Profile::Standard,
        };
        let Some(result) = fix_loop
            .run(
                &mut scratch,
                FixResult {
                    versions,
                    report,
                    start_texts: Vec::new(),
                },
                targets,
            )
            .await?
        else {
            return Ok(None);
        };
        if let Some((path, _)) = disk_texts.first() {
            context.notify(format!(
                "the model's edit of {} made no test pass, so the fix replaces it",
                services.workspace.format_path(path)
            ));
        }
        disk_texts.extend(result.start_texts.iter().cloned());
        let mut edits = Vec::new();
        for (path, content) in &result.versions {
            let old_text = disk_texts
                .iter()
                .find(|(other, _)| other == path)
                .map(|(_, text)| text.clone());
            edits.push(FileEdit {
                path: path.clone(),
                old_text: old_text.unwrap_or_default(),
                new_text: Document::decode(content.as_deref().unwrap_or_default())?.to_lf_text()?,
            });
        }
        Ok(Some(FoundFix {
            report: result.report,
            unrelated_failures,
            edits,
            is_overlay: scratch.is_overlay,
        }))
    }

    /// A wrong attempt at a fix adds a second bug. So if the turn has edited one source file and
    /// made no test pass, the loop starts from that file's earlier version.
    fn select_start_versions(&self, request: &FixRequest) -> FileVersions {
        let mut versions = request.earlier_versions.clone();
        versions.retain(|path, content| {
            let is_test = code::is_project_test(path, &self.services.workspace);
            content.is_some() && path.is_file() && Language::from_path(path).is_some() && !is_test
        });
        let changes = self
            .session
            .conversation()
            .undo_entries()
            .last()
            .map(|entry| &entry.file_changes);
        let has_only_models_edit = |path: &PathBuf| {
            let change = changes.and_then(|changes| changes.get(path));
            change.and_then(|change| self.services.undo.load_content(&change.after))
                == std::fs::read(path).ok()
        };
        if versions.len() == 1
            && versions.keys().all(has_only_models_edit)
            && request.is_fix_requested
            && !request.has_fixed_any
        {
            versions
        } else {
            FileVersions::new()
        }
    }
}
