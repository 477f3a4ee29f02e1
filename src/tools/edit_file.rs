//! `edit_file`: replaces one passage of a file, or every exact match.

use super::edit::{Replacement, TargetFile, WriteKind, cells, escapes, matching, placeholder};
use super::{BuiltInTool, PathRole, PrepareContext, PreparedCall, ToolKind, paths};
use crate::code::notebook::Notebook;
use crate::undo::MAX_FILE_BYTES;
use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct EditFile {
    pub path: String,
    pub old_string: String,
    pub new_string: String,
    pub all: Option<bool>,
}

impl BuiltInTool for EditFile {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replace old_string with new_string. old_string must be copied from the file and \
        match once, so add a nearby line if needed. With all, every match is replaced.";
    const SHORT_DESCRIPTION: &str = "Change text inside a file.";
    const KIND: ToolKind = ToolKind::Edit;
    const ALIASES: &[&str] = &[
        "Edit",
        "edit",
        "str_replace",
        "replace",
        "replace_in_file",
        "str_replace_editor",
    ];
    const PATH_ROLE: Option<PathRole> = Some(PathRole::ExistingFile);

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        let file = TargetFile::load(&self.path, context)?;

        escapes::check_control_chars("new_string", &self.new_string, &file.document.text)?;
        let replacements = self.find_file_replacements(&file, context)?;
        let inserted_bytes = replacements.len().saturating_mul(self.new_string.len());
        ensure!(
            inserted_bytes as u64 <= MAX_FILE_BYTES,
            "the edit would make {} too large.",
            file.name
        );
        if self.new_string.len() < self.old_string.len()
            && let Some(line) =
                placeholder::find_placeholder(&self.new_string, self.old_string.as_bytes())
        {
            bail!(
                "`{line}` would replace real code. Write the code out, or edit a smaller passage."
            );
        }
        let new_text = file.document.apply_replacements(&replacements);
        escapes::check_over_escaping(
            "new_string",
            &self.new_string,
            &file.path,
            &file.document.text,
            &new_text,
        )?;
        file.prepare_write(&new_text, WriteKind::Edit, context)
    }
}

impl EditFile {
    /// Returns the edit of the fewest whole lines that turns `old_text` into `new_text` and has only one match.
    pub fn from_texts(path: String, old_text: &str, new_text: &str) -> Self {
        let old_lines: Vec<_> = old_text.split_inclusive('\n').collect();
        let new_lines: Vec<_> = new_text.split_inclusive('\n').collect();
        let is_equal = |(old, new): &(&&str, &&str)| old == new;
        let mut prefix_count = old_lines
            .iter()
            .zip(&new_lines)
            .take_while(is_equal)
            .count();
        let mut suffix_count = old_lines[prefix_count..]
            .iter()
            .rev()
            .zip(new_lines[prefix_count..].iter().rev())
            .take_while(is_equal)
            .count();
        loop {
            let old_string = old_lines[prefix_count..old_lines.len() - suffix_count].concat();
            let is_unique = !old_string.trim().is_empty()
                && old_text.find(&old_string) == old_text.rfind(&old_string);
            if is_unique || prefix_count + suffix_count == 0 {
                let new_string = new_lines[prefix_count..new_lines.len() - suffix_count].concat();
                return Self {
                    path,
                    old_string,
                    new_string,
                    all: None,
                };
            }
            prefix_count = prefix_count.saturating_sub(1);
            suffix_count = suffix_count.saturating_sub(1);
        }
    }

    /// In a notebook, `old_string` is the text of a cell, or else JSON with a quote or an escape.
    fn find_file_replacements(
        &self,
        file: &TargetFile,
        context: &PrepareContext,
    ) -> Result<Vec<Replacement>> {
        let find = |text: &[u8]| self.find_replacements(text, file, context);
        let text = &file.document.text;
        if let Ok(json) = str::from_utf8(text)
            && let Some(notebook) = Notebook::parse(&file.path, json)
        {
            let is_json = self.old_string.contains(['"', '\\'])
                && json.replace("\r\n", "\n").contains(&self.old_string)
                && !notebook
                    .cells
                    .iter()
                    .any(|cell| cell.get_source().contains(&self.old_string));
            if !is_json {
                return cells::edit_cells(&notebook, json, find);
            }
        }
        find(text)
    }

    fn find_replacements(
        &self,
        text: &[u8],
        file: &TargetFile,
        context: &PrepareContext,
    ) -> Result<Vec<Replacement>> {
        if self.old_string.is_empty() {
            ensure!(
                text.is_empty(),
                "old_string is empty. To add text, give the line before it as old_string, \
                 and both as new_string."
            );
            return Ok(vec![Replacement::new(0..0, &self.new_string)]);
        }
        if file.bytes.is_none() {
            return Err(paths::build_not_found_error(&file.path, context.workspace));
        }
        let result = matching::find_replacements(
            text,
            &self.old_string,
            &self.new_string,
            self.all.unwrap_or(false),
        );
        // The error quotes the file, which must not leak content that needs approval.
        if result.is_err()
            && !context.policy.can_read(&file.path)
            && context
                .conversation
                .find_read_versions(&file.path)
                .is_empty()
        {
            bail!(
                "old_string does not match one place in {}. Read it first.",
                file.name
            );
        }
        result
    }
}
