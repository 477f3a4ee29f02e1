//! The file that a call changes: loading it, and preparing the write that replaces it.

use super::diff::{Diff, compute_diff};
use super::document::Document;
use crate::approval::{Effect, FileWrite};
use crate::code::syntax;
use crate::message::{FileRead, ReadRange};
use crate::tools::{PrepareContext, PreparedCall, ToolOutput};
use crate::undo::MAX_FILE_BYTES;
use crate::workspace::resolve_symlinks;
use crate::{atomic, text, tokens};
use anyhow::{Context, Result, ensure};
use rustix::fs::Access;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The model wrote the change, so its start is enough to confirm it.
const MAX_FEEDBACK_TOKENS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteKind {
    Edit,
    /// The model wrote all of the new text.
    WholeFile,
}

pub struct TargetFile {
    pub path: PathBuf,
    /// The path as messages show it.
    pub name: String,
    /// `None` if the file does not exist.
    pub bytes: Option<Vec<u8>>,
    pub document: Document,
}

impl TargetFile {
    pub fn load(path: &str, context: &PrepareContext) -> Result<Self> {
        ensure!(
            !path.ends_with('/'),
            "{path} names a folder. Give a file's path, or use bash to make a folder."
        );
        let path = context.resolve_path(path);
        let name = context.workspace.format_path(&path);
        let describe_failure = || format!("cannot change {name}");
        let bytes = read_writable_file(&path).with_context(describe_failure)?;
        let document = Document::decode(bytes.as_deref().unwrap_or_default())
            .with_context(describe_failure)?;
        Ok(Self {
            path,
            name,
            bytes,
            document,
        })
    }

    /// Returns the call that replaces the file's text with `new_text`.
    pub fn prepare_write(
        self,
        new_text: &[u8],
        kind: WriteKind,
        context: &PrepareContext,
    ) -> Result<PreparedCall> {
        let content: Rc<[u8]> = self.document.encode(new_text).into();
        self.validate_content(new_text, &content)?;
        if self.bytes.as_deref() == Some(&content) {
            return Ok(PreparedCall::from_output(self.report_no_change(&content)));
        }
        let old_text = String::from_utf8_lossy(&self.document.text);
        let new_text = String::from_utf8_lossy(new_text);
        let diff = compute_diff(&old_text, &new_text);
        let mut report = self.describe_change(kind, &diff, context.max_result_tokens);
        if let Some(error) = syntax::find_new_error(&self.path, &old_text, &new_text) {
            report += &format!("\nWarning: the file now has a syntax error: {error}");
        }
        let range = match &self.bytes {
            Some(bytes) if kind == WriteKind::Edit => {
                ReadRange::EditOf(text::compute_digest(bytes))
            }
            _ => ReadRange::Whole,
        };
        let file_read = FileRead {
            path: self.path.to_string_lossy().into_owned(),
            version: text::compute_digest(&content),
            range,
        };
        let mut summary = format!("+{} -{}", diff.added_lines.len(), diff.removed_count);
        // Writing through the link could change a file outside the project, as in pnpm's store.
        if self
            .path
            .metadata()
            .is_ok_and(|metadata| metadata.nlink() > 1)
        {
            report += "\nIt was a hard link, and is now a separate file: its other names keep the old content.";
            summary += ", and its hard link is broken";
        }
        let output = ToolOutput {
            file_read: Some(file_read),
            ..ToolOutput::new(report, summary)
        };
        let new_line_count = new_text.trim_ascii().split('\n').count();
        let effect = Effect::Write(FileWrite {
            path: self.path.clone(),
            content: Rc::clone(&content),
            is_overwrite: kind == WriteKind::WholeFile && self.bytes.is_some(),
            removes_most_lines: diff.removed_count > diff.added_lines.len()
                && diff.removed_count >= new_line_count,
            diff: diff.unified,
        });
        Ok(PreparedCall::new(effect, async move |_| {
            self.write_if_unchanged(&content)?;
            Ok(output)
        }))
    }

    fn validate_content(&self, new_text: &[u8], encoded: &[u8]) -> Result<()> {
        let name = &self.name;
        ensure!(
            encoded.len() as u64 <= MAX_FILE_BYTES,
            "{name} would be over {}.",
            text::format_size(MAX_FILE_BYTES)
        );
        let old_text = &self.document.text;
        if str::from_utf8(old_text).is_ok() {
            return Ok(());
        }
        let old_chars = collect_non_ascii_chars(old_text);
        ensure!(
            collect_non_ascii_chars(new_text).is_subset(&old_chars),
            "{name} has bytes that are not UTF-8, so this text would damage it. Write only ASCII, and edit only the text around \u{fffd}."
        );
        Ok(())
    }

    fn report_no_change(&self, content: &[u8]) -> ToolOutput {
        let mut report = format!("No change: {} already has this content.", self.name);
        if content.contains(&b'\r') {
            report += " It keeps its CRLF line ends: use bash to convert them.";
        }
        ToolOutput::new(report, "no change")
    }

    /// Quotes the added lines and not the diff, which a small model mistakes for the content.
    fn describe_change(&self, kind: WriteKind, diff: &Diff, max_tokens: usize) -> String {
        let name = &self.name;
        if self.bytes.is_none() {
            return format!("Created {name}.");
        }
        if kind == WriteKind::WholeFile {
            return format!("Replaced the content of {name}.");
        }
        match tokens::truncate(
            &diff.added_lines.join("\n"),
            MAX_FEEDBACK_TOKENS.min(max_tokens),
            "",
        )
        .trim_end()
        {
            "" => format!("Edited {name}: the text is removed."),
            lines => format!("Edited {name}. The changed lines are now:\n{lines}"),
        }
    }

    /// Fails if the file or a symlink on its path has changed since `load`.
    fn write_if_unchanged(&self, content: &[u8]) -> Result<()> {
        let Self {
            path, name, bytes, ..
        } = self;
        let is_unchanged = resolve_symlinks(path) == *path && read_writable_file(path)? == *bytes;
        ensure!(
            is_unchanged,
            "{name} changed in the meantime and was not written. Read it again."
        );
        atomic::write(path, content, None).with_context(|| format!("cannot write {name}"))
    }
}

/// Returns `None` if the file does not exist.
fn read_writable_file(path: &Path) -> Result<Option<Vec<u8>>> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(metadata.is_file(), "it is a folder or a special file");
    ensure!(
        metadata.len() <= MAX_FILE_BYTES,
        "it is over {}. Use bash.",
        text::format_size(MAX_FILE_BYTES)
    );
    // The atomic rename would bypass these permissions.
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    rustix::fs::access(path, Access::WRITE_OK).context("this user may not write it")?;
    Ok(Some(std::fs::read(path)?))
}

/// Invalid bytes are skipped.
fn collect_non_ascii_chars(text: &[u8]) -> HashSet<char> {
    text.utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars())
        .filter(|c| !c.is_ascii())
        .collect()
}
