//! `write_file`: creates a file, or replaces one that the model has read completely.

use super::edit::{Replacement, TargetFile, WriteKind, escapes, line_numbers, placeholder};
use super::{BuiltInTool, PathRole, PrepareContext, PreparedCall, ToolKind};
use crate::code::notebook::Notebook;
use crate::text;
use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct WriteFile {
    pub path: String,
    pub content: String,
}

impl BuiltInTool for WriteFile {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create a file, or replace one that you have read completely.";
    const SHORT_DESCRIPTION: &str = "Create a new file.";
    const KIND: ToolKind = ToolKind::Edit;
    const ALIASES: &[&str] = &["Write", "write", "create_file", "write_to_file"];
    const PATH_ROLE: Option<PathRole> = Some(PathRole::NewFile);

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        let file = TargetFile::load(&self.path, context)?;
        let old_text = &file.document.text;
        let mut content = self.content;
        escapes::check_control_chars("content", &content, old_text)?;
        escapes::check_over_escaping(
            "content",
            &content,
            &file.path,
            old_text,
            content.as_bytes(),
        )?;
        if !old_text.is_empty() {
            validate_overwrite(&file, &content, context)?;
            // The document keeps its own BOM and its final newline.
            content = content.trim_start_matches('\u{feff}').to_owned();
            if old_text.ends_with(b"\n") && !content.is_empty() && !content.ends_with('\n') {
                content.push('\n');
            }
        }
        let new_text = file
            .document
            .apply_replacements(&[Replacement::new(0..old_text.len(), content)]);
        file.prepare_write(&new_text, WriteKind::WholeFile, context)
    }
}

fn validate_overwrite(file: &TargetFile, content: &str, context: &PrepareContext) -> Result<()> {
    let name = &file.name;
    let read_versions = context.conversation.find_read_versions(&file.path);
    ensure!(
        !read_versions.is_empty()
            || Notebook::parse(&file.path, &String::from_utf8_lossy(&file.document.text)).is_none(),
        "{name} is a notebook, whose outputs would be lost. Change a cell with edit_file, or write a new file."
    );
    ensure!(
        !read_versions.is_empty(),
        "{name} exists, and you have not read all of it. Read it first, or use edit_file."
    );
    let version = text::compute_digest(file.bytes.as_deref().unwrap_or_default());
    ensure!(
        read_versions.contains(version.as_str()),
        "{name} has changed since you read it. Read it again."
    );
    if let Some(line) = placeholder::find_placeholder(content, &file.document.text) {
        bail!("`{line}` would replace real code. Write the whole file, or use edit_file.");
    }
    ensure!(
        !has_copied_line_numbers(content, &file.document.text),
        "content has line numbers that {name} has not. Leave them out."
    );
    Ok(())
}

/// Returns true if `content` is numbered, and has a line of `old_text` after a number.
fn has_copied_line_numbers(content: &str, old_text: &[u8]) -> bool {
    let Some((_, unnumbered)) = line_numbers::strip_consecutive_numbers(content) else {
        return false;
    };
    let old_text = String::from_utf8_lossy(old_text);
    let old_lines: HashSet<_> = old_text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    unnumbered
        .lines()
        .any(|line| old_lines.contains(line.trim()))
}
