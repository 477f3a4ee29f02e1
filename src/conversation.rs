//! The transcript and its undo stack. Every change is a [`Record`], so a resume is a replay.
//!
//! The serialized form of a record is a stored format: see `docs/formats.md`.

use crate::file_change::{FileChange, FileState};
use crate::message::{Message, ReadRange, Role, ToolCall};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const MISSING_RESULT: &str = "This call was interrupted. It may have run in part or not at all.";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    System(SystemPrompt),
    Model(ModelChoice),
    /// Opens an undo entry.
    Begin(UndoEntryKind),
    Message(Box<Message>),
    #[serde(rename = "rewrite")]
    Compaction(Compaction),
    /// Git's HEAD before the open entry first changed a file.
    Head(String),
    Files(Vec<FileChange>),
    /// Restores the messages from before the undo entry at this index.
    Rewind(usize),
    Undo,
    Redo,
    /// Removes the open entry, with no redo.
    Discard,
}

impl From<Message> for Record {
    fn from(message: Message) -> Self {
        Self::Message(Box::new(message))
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SystemPrompt {
    pub text: String,
    /// The directory that `text` describes.
    #[serde(rename = "folder")]
    pub working_directory: String,
    /// The tokens of `text` that come from instruction files and skills.
    pub instruction_tokens: usize,
}

/// What a resumed session continues with.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ModelChoice {
    pub name: String,
    pub context_window: usize,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoEntryKind {
    Prompt(String),
    Shell(String),
    Compaction,
    /// A rewind of only the files, or of only the conversation.
    Rewind,
}

impl fmt::Display for UndoEntryKind {
    /// Writes the line that the user entered.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Prompt(text) => f.write_str(text),
            Self::Shell(command) => write!(f, "!{command}"),
            Self::Compaction => f.write_str("/compact"),
            Self::Rewind => f.write_str("/rewind"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Compaction {
    /// The index of each pruned tool result, and the stub that replaces its content.
    #[serde(rename = "stubs")]
    pub pruned_results: Vec<(usize, String)>,
    /// The number of messages to drop from the start, and the message that replaces them.
    pub summary: Option<(usize, Box<Message>)>,
}

impl Compaction {
    pub fn is_empty(&self) -> bool {
        self.pruned_results.is_empty() && self.summary.is_none()
    }

    pub fn apply_to(&self, messages: &[Rc<Message>]) -> Vec<Rc<Message>> {
        let mut messages = messages.to_vec();
        for (index, stub) in &self.pruned_results {
            if let Some(message) = messages.get_mut(*index)
                && message.role == Role::Tool
            {
                *message = Rc::new(message.with_content(stub.clone()));
            }
        }
        if let Some((dropped_count, summary)) = &self.summary {
            // The count can be wrong after a damaged line, and a result must not outlive its call.
            let tail_index = (*dropped_count..messages.len())
                .find(|&index| messages[index].role != Role::Tool)
                .unwrap_or(messages.len());
            messages.splice(..tail_index, [Rc::new((**summary).clone())]);
        }
        messages
    }
}

#[derive(Debug)]
pub struct UndoEntry {
    pub kind: UndoEntryKind,
    steering_texts: Vec<String>,
    pub head_commit: Option<String>,
    pub file_changes: BTreeMap<PathBuf, FileChange>,
    /// Undo and redo both swap the messages from this index on with `swapped_messages`.
    start_index: usize,
    swapped_messages: Vec<Rc<Message>>,
}

impl UndoEntry {
    /// Returns the prompt, followed by the steering messages, if the entry is a turn.
    pub fn join_prompts(&self) -> Option<String> {
        let UndoEntryKind::Prompt(prompt) = &self.kind else {
            return None;
        };
        Some(
            [std::slice::from_ref(prompt), &self.steering_texts]
                .concat()
                .join("\n"),
        )
    }

    /// Merges `change` with the entry's earlier change to the same path.
    fn add_change(&mut self, mut change: FileChange) {
        if let Some(earlier) = self.file_changes.remove(&change.path) {
            let is_continuous = earlier.after.is_equivalent(&change.before);
            change.before = if is_continuous {
                earlier.before
            } else {
                FileState::Unknown
            };
            change.is_from_command |= earlier.is_from_command;
        }
        if change.before != change.after || change.after == FileState::Unknown {
            self.file_changes.insert(change.path.clone(), change);
        }
    }

    fn swap_messages(&mut self, messages: &mut Vec<Rc<Message>>) {
        let removed = messages.split_off(self.start_index.min(messages.len()));
        messages.append(&mut self.swapped_messages);
        self.swapped_messages = removed;
    }
}

#[derive(Debug, Default)]
pub struct Conversation {
    system_prompt: SystemPrompt,
    model: Option<ModelChoice>,
    messages: Vec<Rc<Message>>,
    /// The calls of the last assistant message that have no result yet.
    pending_calls: VecDeque<ToolCall>,
    undo_stack: Vec<UndoEntry>,
    redo_stack: Vec<UndoEntry>,
    call_count: usize,
}

impl Conversation {
    pub fn system_prompt(&self) -> &SystemPrompt {
        &self.system_prompt
    }

    pub fn model(&self) -> Option<&ModelChoice> {
        self.model.as_ref()
    }

    pub fn messages(&self) -> &[Rc<Message>] {
        &self.messages
    }

    pub fn undo_entries(&self) -> &[UndoEntry] {
        &self.undo_stack
    }

    pub fn next_redo_entry(&self) -> Option<&UndoEntry> {
        self.redo_stack.last()
    }

    /// The number of calls ever recorded, undone ones included.
    pub fn call_count(&self) -> usize {
        self.call_count
    }

    /// Returns true if the last undo entry has a file change.
    pub fn has_changed_files(&self) -> bool {
        self.undo_stack
            .last()
            .is_some_and(|entry| !entry.file_changes.is_empty())
    }

    /// Any sequence of records leaves a valid transcript, except that the latest calls may be
    /// pending.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::System(system_prompt) => self.system_prompt = system_prompt,
            Record::Message(message) if message.role == Role::Tool => self.push_result(*message),
            Record::Message(message) => self.push_message(*message),
            Record::Begin(kind) => self.begin_entry(kind),
            Record::Compaction(compaction) => self.compact(&compaction),
            Record::Head(commit) => {
                if let Some(entry) = self.undo_stack.last_mut() {
                    entry.head_commit = Some(commit);
                }
            }
            Record::Files(changes) => {
                if let Some(entry) = self.undo_stack.last_mut() {
                    changes
                        .into_iter()
                        .for_each(|change| entry.add_change(change));
                }
            }
            Record::Model(model) => self.model = Some(model),
            Record::Rewind(entry_index) => self.rewind_messages(entry_index),
            Record::Undo => self.undo_entry(),
            Record::Redo => self.redo_entry(),
            Record::Discard => {
                self.undo_entry();
                self.redo_stack.clear();
            }
        }
    }

    /// Gives each pending call a result that says that it was interrupted.
    pub fn close_pending_calls(&mut self) {
        self.push_missing_results(self.pending_calls.len());
    }

    /// Returns the versions of the file at `path` whose every line is still in the context.
    pub fn find_read_versions(&self, path: &Path) -> HashSet<&str> {
        let path = path.to_string_lossy();
        let mut complete_versions = HashSet::new();
        let mut last_read_lines: HashMap<&str, usize> = HashMap::new();
        let reads = self.messages.iter().flat_map(|message| &message.file_reads);
        for read in reads.filter(|read| read.path == path) {
            let is_complete = match &read.range {
                ReadRange::Whole => true,
                ReadRange::EditOf(base_version) => {
                    complete_versions.contains(base_version.as_str())
                }
                ReadRange::Lines { first, last, total } => {
                    let last_read_line = last_read_lines.entry(&read.version).or_default();
                    if first.saturating_sub(1) <= *last_read_line {
                        *last_read_line = (*last_read_line).max(*last);
                    }
                    *last_read_line >= *total
                }
            };
            if is_complete {
                complete_versions.insert(read.version.as_str());
            }
        }
        complete_versions
    }

    /// A redo entry is valid only for the history that it was removed from.
    fn prepare_for_change(&mut self) {
        self.close_pending_calls();
        self.redo_stack.clear();
    }

    fn begin_entry(&mut self, kind: UndoEntryKind) {
        self.prepare_for_change();
        self.undo_stack.push(UndoEntry {
            kind,
            steering_texts: Vec::new(),
            head_commit: None,
            file_changes: BTreeMap::new(),
            start_index: self.messages.len(),
            swapped_messages: Vec::new(),
        });
    }

    fn push_message(&mut self, message: Message) {
        self.prepare_for_change();
        if message.is_steering
            && let Some(entry) = self.undo_stack.last_mut()
        {
            entry
                .steering_texts
                .extend(message.prompt_text().map(String::from));
        }
        self.call_count += message.calls.len();
        self.pending_calls = message.calls.iter().cloned().collect();
        self.messages.push(Rc::new(message));
    }

    /// Ignores a `result` that matches no pending call.
    fn push_result(&mut self, result: Message) {
        let id = result.call_ref.as_ref().map(|call_ref| &call_ref.id);
        let Some(index) = self
            .pending_calls
            .iter()
            .position(|call| Some(&call.id) == id)
        else {
            return;
        };
        self.push_missing_results(index);
        self.pending_calls.pop_front();
        self.messages.push(Rc::new(result));
    }

    fn push_missing_results(&mut self, count: usize) {
        for call in self.pending_calls.drain(..count) {
            let result = Message::from_tool_result(&call, MISSING_RESULT);
            self.messages.push(Rc::new(result));
        }
    }

    fn compact(&mut self, compaction: &Compaction) {
        self.prepare_for_change();
        self.replace_messages(compaction.apply_to(&self.messages));
    }

    fn rewind_messages(&mut self, entry_index: usize) {
        self.prepare_for_change();
        let mut messages = self.messages.clone();
        for entry in self.undo_stack.iter().skip(entry_index).rev() {
            messages.truncate(entry.start_index);
            messages.extend_from_slice(&entry.swapped_messages);
        }
        self.replace_messages(messages);
    }

    fn replace_messages(&mut self, messages: Vec<Rc<Message>>) {
        if let Some(entry) = self.undo_stack.last_mut() {
            // Undoing the entry must now restore the messages before it too.
            let earlier_messages = self.messages.iter().take(entry.start_index).cloned();
            entry.swapped_messages.splice(..0, earlier_messages);
            entry.start_index = 0;
        }
        self.messages = messages;
    }

    fn undo_entry(&mut self) {
        self.close_pending_calls();
        if let Some(mut entry) = self.undo_stack.pop() {
            entry.swap_messages(&mut self.messages);
            self.redo_stack.push(entry);
        }
    }

    fn redo_entry(&mut self) {
        self.close_pending_calls();
        if let Some(mut entry) = self.redo_stack.pop() {
            entry.swap_messages(&mut self.messages);
            self.undo_stack.push(entry);
        }
    }
}
