//! Rebuilds a conversation from the lines of a session file, which may be damaged.

use super::{FORMAT_VERSION, Header};
use crate::conversation::{Conversation, Record, UndoEntryKind};
use crate::text;
use anyhow::{Result, ensure};
use std::path::Path;

#[derive(Debug)]
pub struct Replay {
    pub conversation: Conversation,
    /// The length of the file without a truncated last line.
    pub valid_length: usize,
    pub warnings: Vec<String>,
}

/// Applies the records in `bytes`. `path` only names the file in messages.
/// Fails if the format is newer than this build's, or if no record can be parsed.
pub fn replay_records(bytes: &[u8], path: &Path) -> Result<Replay> {
    let name = path.display();
    let mut replay = Replay {
        conversation: Conversation::default(),
        valid_length: bytes.len(),
        warnings: Vec::new(),
    };
    let mut damaged_lines = Vec::new();
    let mut record_count = 0;
    let mut entry_has_prompt = true;
    let body = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    for (index, line) in body.split_inclusive(|&byte| byte == b'\n').enumerate() {
        if let Ok(record) = serde_json::from_slice(line) {
            apply_record(&mut replay.conversation, record, &mut entry_has_prompt);
            record_count += 1;
        } else if let Ok(Header { version, .. }) = serde_json::from_slice(line) {
            ensure!(
                version <= FORMAT_VERSION,
                "{name} has format version {version}, and this loom reads up to {FORMAT_VERSION}: upgrade loom"
            );
        } else if !line.ends_with(b"\n") {
            replay.valid_length -= line.len();
            replay.warnings.push(format!(
                "{name}: the last line is truncated, and was dropped"
            ));
        } else if !line.trim_ascii().is_empty() {
            damaged_lines.push((index + 1).to_string());
        }
    }
    ensure!(
        record_count > 0,
        "{name} holds no readable record: resume another session"
    );
    if !damaged_lines.is_empty() {
        let line_numbers = text::format_list(&damaged_lines, 5);
        replay.warnings.push(format!(
            "{name}: damaged lines were skipped: {line_numbers}"
        ));
    }
    replay.conversation.close_pending_calls();
    Ok(replay)
}

/// Opens an undo entry for a prompt whose `Begin` record is damaged. Otherwise undoing that
/// prompt's turn would undo the previous turn too.
fn apply_record(conversation: &mut Conversation, record: Record, entry_has_prompt: &mut bool) {
    match &record {
        Record::Begin(_) => *entry_has_prompt = false,
        Record::Message(message)
            if !message.is_steering
                && let Some(prompt) = message.prompt_text() =>
        {
            if *entry_has_prompt {
                conversation.apply(Record::Begin(UndoEntryKind::Prompt(prompt.into())));
            }
            *entry_has_prompt = true;
        }
        _ => {}
    }
    conversation.apply(record);
}
