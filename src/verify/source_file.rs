//! A parsed source file of the project.

use crate::code::functions::{self, Function};
use crate::code::{self, Language};
use crate::tools::edit::{Document, Replacement};
use crate::workspace::Workspace;
use std::ops::Range;
use std::path::{Path, PathBuf};
use tree_sitter::Tree;

pub struct SourceFile {
    pub path: PathBuf,
    pub language: Language,
    /// With LF line ends.
    pub text: String,
    pub tree: Tree,
    pub functions: Vec<Function>,
    /// The whole file if it is a test file.
    pub test_ranges: Vec<Range<usize>>,
    document: Document,
}

impl SourceFile {
    /// Returns `None` unless `bytes` is valid text in a known language.
    pub fn parse(path: &Path, bytes: &[u8], workspace: &Workspace) -> Option<Self> {
        let language = Language::from_path(path)?;
        let document = Document::decode(bytes).ok()?;
        let text = document.to_lf_text().ok()?;
        let tree = language.parse(&text)?;
        let mut test_ranges = Vec::new();
        if code::is_test_path(path.strip_prefix(&workspace.root).ok()?) {
            test_ranges.push(0..text.len());
        } else if language == Language::Rust {
            test_ranges = functions::list_inline_tests(&tree, &text);
        }
        Some(Self {
            path: path.into(),
            functions: functions::list_functions(&tree, &text),
            language,
            text,
            tree,
            test_ranges,
            document,
        })
    }

    pub fn is_test_code(&self, offset: usize) -> bool {
        self.test_ranges.iter().any(|range| range.contains(&offset))
    }

    pub fn is_test_file(&self) -> bool {
        self.test_ranges.first() == Some(&(0..self.text.len()))
    }

    pub fn get_text(&self, range: &Range<usize>) -> &str {
        self.text.get(range.clone()).unwrap_or_default()
    }

    /// Returns the range of a line without its indentation.
    pub fn find_line(&self, line_number: usize) -> Option<Range<usize>> {
        let line = self.text.lines().nth(line_number.checked_sub(1)?)?.trim();
        self.text.substr_range(line).map(Into::into)
    }

    /// Returns the whitespace at the start of the line that has `offset`.
    pub fn get_indentation(&self, offset: usize) -> &str {
        let line = &self.text[self.text[..offset].rfind('\n').map_or(0, |index| index + 1)..offset];
        &line[..line.len() - line.trim_start().len()]
    }

    /// Returns the file's bytes with `text` as its content, in its own encoding and line ends.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let replacement = Replacement::new(0..self.document.text.len(), text);
        self.document
            .encode(&self.document.apply_replacements(&[replacement]))
    }
}

pub fn iter_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}
