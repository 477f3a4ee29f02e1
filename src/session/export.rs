//! Exports a session as Markdown.

use super::Session;
use crate::conversation::Record;
use crate::message::{Message, Role};
use crate::text;
use anyhow::Result;

impl Session {
    /// Returns the whole history, compacted and undone messages included.
    pub fn to_markdown(&self) -> Result<String> {
        let mut sections = vec![format!("# loom session {}", self.id)];
        for line in self.read_all_bytes()?.split(|&byte| byte == b'\n') {
            let section = match serde_json::from_slice(line) {
                Ok(Record::Message(message)) => format_message(&message),
                Ok(Record::Compaction(_)) => "*The conversation was compacted here.*".into(),
                Ok(Record::Undo | Record::Discard) => "*The last turn was undone.*".into(),
                Ok(Record::Rewind(_)) => "*The conversation was rewound here.*".into(),
                Ok(Record::Redo) => "*The undone turn was redone.*".into(),
                _ => continue,
            };
            sections.push(section);
        }
        Ok(sections.join("\n\n") + "\n")
    }
}

fn format_message(message: &Message) -> String {
    let heading = match message.role {
        Role::Tool => "### Result",
        Role::Assistant => "## loom",
        Role::User | Role::System => "## User",
    };
    let mut blocks = vec![heading.to_owned()];
    if !message.content.is_empty() {
        blocks.push(format_code_block(&message.content));
    }
    for call in &message.calls {
        blocks.push("### Call".into());
        blocks.push(format_code_block(&format!("{:#}", call.to_json())));
    }
    blocks.join("\n\n")
}

/// The fence is longer than any in `content`, so no heading, image or HTML in it takes effect.
fn format_code_block(content: &str) -> String {
    let longest_run = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!(
        "{fence}\n{}\n{fence}",
        text::escape_controls(content.trim_end())
    )
}
