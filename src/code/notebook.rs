//! A Jupyter notebook, and its text as cells.

use crate::process::terminal_text;
use crate::text;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::path::Path;

/// A larger notebook is read as JSON, page by page.
const MAX_NOTEBOOK_BYTES: u64 = 64 << 20;
const MAX_OUTPUT_CHARS: usize = 1000;

#[derive(Deserialize)]
pub struct Notebook<'a> {
    #[serde(borrow)]
    pub cells: Vec<Cell<'a>>,
}

#[derive(Deserialize)]
pub struct Cell<'a> {
    cell_type: String,
    /// One string, or one for each line.
    #[serde(borrow)]
    pub source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Value>,
}

impl Cell<'_> {
    pub fn get_source(&self) -> String {
        join_lines(&serde_json::from_str(self.source.get()).unwrap_or_default())
    }
}

/// Returns the cells of the file at `path`, or `None` if it is not a valid notebook.
pub fn read_cells(path: &Path) -> Option<String> {
    if !is_notebook_path(path) || path.metadata().ok()?.len() > MAX_NOTEBOOK_BYTES {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    Some(Notebook::parse(path, &encoding_rs::UTF_8.decode(&bytes).0)?.format_cells())
}

pub fn is_notebook_path(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

impl<'a> Notebook<'a> {
    /// Returns `None` unless `path` names a notebook, and `json` is one.
    pub fn parse(path: &Path, json: &'a str) -> Option<Self> {
        if !is_notebook_path(path) {
            return None;
        }
        serde_json::from_str(json).ok()
    }

    /// Images and other data are only named.
    fn format_cells(&self) -> String {
        let mut content = String::new();
        for (number, cell) in (1..).zip(&self.cells) {
            let source = remove_data_urls(&cell.get_source());
            content += &format!(
                "[Cell {number}, {}]\n{}\n",
                cell.cell_type,
                source.trim_end()
            );
            for output in &cell.outputs {
                let output = text::truncate_chars(&format_output(output), MAX_OUTPUT_CHARS);
                content += &format!("[Output]\n{}\n", output.trim_end());
            }
        }
        content
    }
}

fn join_lines(value: &Value) -> String {
    match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().unwrap_or_default().into(),
    }
}

fn format_output(output: &Value) -> String {
    if let Some(name) = output["ename"].as_str() {
        let message = terminal_text::to_plain_text(&join_lines(&output["evalue"]));
        return format!("{name}: {message}");
    }
    let text = join_lines(&output["text"]) + &join_lines(&output["data"]["text/plain"]);
    let mut text = terminal_text::to_plain_text(&text);
    let media_types = output["data"].as_object().into_iter().flatten();
    for (media_type, _) in media_types.filter(|(media_type, _)| *media_type != "text/plain") {
        text += &format!(" [{media_type} omitted]");
    }
    text.trim_start_matches(' ').into()
}

/// A Markdown cell can embed an image.
fn remove_data_urls(source: &str) -> String {
    let mut parts = source.split(";base64,");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        text += ";base64,…";
        text += part.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c));
    }
    text
}
