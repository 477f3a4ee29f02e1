//! Undo and redo of one entry with its files, and the diff of a whole session.

use super::Services;
use crate::conversation::{Conversation, Record, UndoEntry};
use crate::event::{Cancelled, Decision, Detail, EventSink, TurnContext};
use crate::file_change::{FileChange, FileState};
use crate::session::Session;
use crate::tools::edit::{Document, format_unified_diff};
use crate::undo::RestoreReport;
use crate::{atomic, git, text};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

const MAX_REPORTED_FILES: usize = 20;
const MAX_REPORTED_COPIES: usize = 3;
const MAX_CONFIRMED_FILES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HistoryDirection {
    Undo,
    Redo,
}

#[derive(Debug)]
pub struct FileDiff {
    /// The path, and a note such as "(new)".
    pub title: String,
    pub unified_diff: String,
}

/// Undoes or redoes one entry, and returns a report.
pub(super) async fn apply_entry(
    direction: HistoryDirection,
    services: &Services,
    session: &mut Session,
    context: &TurnContext<'_>,
) -> Result<String, Cancelled> {
    let conversation = session.conversation();
    let (entry, record, verb, past_verb) = match direction {
        HistoryDirection::Undo => (
            conversation.undo_entries().last(),
            Record::Undo,
            "undo",
            "undid",
        ),
        HistoryDirection::Redo => (
            conversation.next_redo_entry(),
            Record::Redo,
            "redo",
            "redid",
        ),
    };
    let Some(entry) = entry else {
        return Ok(format!("nothing to {verb}"));
    };
    let mut report = vec![format!(
        "{past_verb}: {}",
        text::format_preview(&entry.kind.to_string(), 60)
    )];
    let changes = select_changes(entry, direction, services, &mut report, context).await?;
    restore_files(&changes, services, &mut report);
    session.append(record, context);
    Ok(report.join("\n  "))
}

/// Returns the changes to apply for `entry`. Each file that is skipped adds a line to `report`.
pub(super) async fn select_changes(
    entry: &UndoEntry,
    direction: HistoryDirection,
    services: &Services,
    report: &mut Vec<String>,
    context: &TurnContext<'_>,
) -> Result<Vec<FileChange>, Cancelled> {
    let mut changes: Vec<_> = match direction {
        HistoryDirection::Undo => entry
            .file_changes
            .values()
            .map(FileChange::reversed)
            .collect(),
        HistoryDirection::Redo => entry.file_changes.values().cloned().collect(),
    };
    let workspace = &services.workspace;
    if let Some(commit) = &entry.head_commit
        && !changes.is_empty()
        && *commit != git::get_head_commit(&workspace.root)
    {
        let uncommitted_paths = find_uncommitted_paths(entry, commit, services);
        let skipped: Vec<_> = changes
            .extract_if(.., |change| !uncommitted_paths.contains(&change.path))
            .collect();
        let files = workspace.format_changed_files(&skipped);
        if !files.is_empty() {
            report.push(format!(
                "git's HEAD has moved, so only uncommitted work is restored: use git for {}",
                text::format_list(&files, MAX_REPORTED_FILES)
            ));
        }
    }
    let command_changes = changes.iter().filter(|change| change.is_from_command);
    let uncertain_files = workspace.format_changed_files(command_changes.clone());
    if direction == HistoryDirection::Redo || uncertain_files.is_empty() {
        return Ok(changes);
    }
    let mut listing = text::format_list(&uncertain_files, MAX_CONFIRMED_FILES);
    let new_files = workspace
        .format_changed_files(command_changes.filter(|change| change.after == FileState::Absent));
    if !new_files.is_empty() {
        listing += &format!(
            "\nto be removed, as new: {}",
            text::format_list(&new_files, MAX_CONFIRMED_FILES)
        );
    }
    let question =
        "These changed while a command ran, so one may be your own save. Restore them too?";
    if let Decision::Deny { .. } = context.confirm(question, Detail::Text(listing)).await? {
        report.push(format!(
            "left as they are: {}",
            text::format_list(&uncertain_files, MAX_REPORTED_FILES)
        ));
        changes.retain(|change| !change.is_from_command);
    }
    Ok(changes)
}

/// Returns the files whose content before `entry` is not the one in `commit`, so git has no copy.
fn find_uncommitted_paths<'a>(
    entry: &'a UndoEntry,
    commit: &str,
    services: &Services,
) -> HashSet<&'a PathBuf> {
    let root = &services.workspace.root;
    let committed_ids = git::list_blob_ids(root, commit);
    let locate_content = |change: &'a FileChange| {
        Some((
            &change.path,
            services.undo.get_content_path(&change.before)?,
        ))
    };
    let (paths, content_paths): (Vec<_>, Vec<_>) = entry
        .file_changes
        .values()
        .filter_map(locate_content)
        .unzip();
    let ids = git::compute_blob_ids(root, &content_paths);
    let is_uncommitted = |(index, path): &(usize, &PathBuf)| {
        committed_ids
            .get(*path)
            .is_none_or(|id| Some(id) != ids.get(*index))
    };
    paths
        .into_iter()
        .enumerate()
        .filter(is_uncommitted)
        .map(|(_, path)| path)
        .collect()
}

/// Completes the record of a call during which the loom of `session` was killed.
pub(super) fn recover_interrupted_call(
    services: &Services,
    session: &mut Session,
    events: &dyn EventSink,
) {
    let last_changes = session
        .conversation()
        .undo_entries()
        .last()
        .into_iter()
        .flat_map(|entry| entry.file_changes.values());
    let edited_directories: HashSet<_> = last_changes
        .filter(|change| !change.is_from_command)
        .filter_map(|change| change.path.parent())
        .collect();
    for directory in edited_directories {
        atomic::remove_stale_files(directory);
    }
    match services.undo.recover_changes(session.id()) {
        Ok(changes) if changes.is_empty() => {}
        Ok(changes) => {
            let files = text::format_list(
                &services.workspace.format_changed_files(&changes),
                MAX_REPORTED_FILES,
            );
            events.notify(format!(
                "loom was killed during a command, which changed {files}. /undo restores that"
            ));
            session.append(Record::Files(changes), events);
        }
        Err(error) => events.notify(format!(
            "/undo cannot restore what an interrupted command changed: {error:#}"
        )),
    }
    services.undo.finish_command(session.id());
}

/// Returns those of `changes` that it has applied.
pub(super) fn restore_files<'a>(
    changes: &'a [FileChange],
    services: &Services,
    report: &mut Vec<String>,
) -> Vec<&'a FileChange> {
    let RestoreReport { failures, copies } = services.undo.apply_changes(changes);
    let failed_paths: HashSet<_> = failures.iter().map(|(change, _)| &change.path).collect();
    let applied = changes
        .iter()
        .filter(|change| !failed_paths.contains(&change.path));
    let (removed, restored): (Vec<_>, Vec<_>) = applied
        .clone()
        .partition(|change| change.after == FileState::Absent);
    for (label, changes) in [("restored", restored), ("removed", removed)] {
        let files = services.workspace.format_changed_files(changes);
        if !files.is_empty() {
            report.push(format!(
                "{label} {}",
                text::format_list(&files, MAX_REPORTED_FILES)
            ));
        }
    }
    if !copies.is_empty() {
        let paths: Vec<_> = copies.iter().map(|path| path.to_string_lossy()).collect();
        report.push(format!(
            "kept the replaced versions as {}",
            text::format_list(&paths, MAX_REPORTED_COPIES)
        ));
    }
    if failures.len() > MAX_REPORTED_FILES {
        report.push(format!("left {} paths alone, among them:", failures.len()));
    }
    for (change, error) in failures.iter().take(MAX_REPORTED_FILES) {
        report.push(format!(
            "left {} alone: {error:#}",
            services.workspace.format_path(&change.path)
        ));
    }
    applied.collect()
}

pub(super) fn compute_diffs(services: &Services, conversation: &Conversation) -> Vec<FileDiff> {
    let mut states = BTreeMap::new();
    let changes = conversation
        .undo_entries()
        .iter()
        .flat_map(|entry| entry.file_changes.values());
    for change in changes.filter(|change| !change.is_directory()) {
        let (_, after) = states
            .entry(&change.path)
            .or_insert((&change.before, &change.after));
        *after = &change.after;
    }
    let load_text = |state| {
        let document = Document::decode(&services.undo.load_content(state)?).ok()?;
        Some(String::from_utf8_lossy(&document.text).into_owned())
    };
    let mut diffs = Vec::new();
    for (path, (before, after)) in states {
        if before == after && *after != FileState::Unknown {
            continue;
        }
        let texts = load_text(before).zip(load_text(after));
        let note = match (before, after) {
            _ if texts.is_none() => " (binary, or not stored)",
            (FileState::Absent, _) => " (new)",
            (_, FileState::Absent) => " (deleted)",
            _ => "",
        };
        diffs.push(FileDiff {
            title: services.workspace.format_path(path) + note,
            unified_diff: texts
                .map(|(old, new)| format_unified_diff(&old, &new))
                .unwrap_or_default(),
        });
    }
    diffs
}
