//! `read_file`: reads a page of a text file, a notebook or a URL.

use super::read::page::PageRequest;
use super::read::web;
use super::{
    BuiltInTool, CallOrigin, PathRole, PrepareContext, PreparedCall, ToolKind, ToolOutput, image,
};
use crate::approval::Effect;
use crate::code::{notebook, outline};
use crate::message::FileRead;
use crate::{text, tokens};
use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use tokio_util::sync::CancellationToken;

/// No context window holds a larger file, so its version is not computed.
const MAX_VERSIONED_BYTES: u64 = 2 << 20;
/// Counting the lines of a larger file would take too long for one page.
const MAX_COUNTED_BYTES: u64 = 256 << 20;
const MAX_OUTLINE_TOKENS: usize = 2000;
/// A file is binary if this many bytes at its start include a NUL.
const BINARY_CHECK_BYTES: u64 = 8192;

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct ReadFile {
    pub path: String,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

impl BuiltInTool for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str = "Read a text file, a notebook or a URL. offset is the first line, and limit the \
        number of lines. A long file comes with an outline.";
    const SHORT_DESCRIPTION: &str = "Read a file. offset and limit count lines.";
    const KIND: ToolKind = ToolKind::Read;
    const ALIASES: &[&str] = &["Read", "read", "view", "cat", "open_file", "view_file"];
    const PATH_ROLE: Option<PathRole> = Some(PathRole::ExistingFile);

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        // Only a user message can carry an image.
        let accepts_images = context.origin == CallOrigin::Attachment;
        let request = PageRequest {
            first_line: self.offset.unwrap_or(1).max(1),
            max_lines: self.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX),
            max_tokens: context.max_result_tokens,
        };
        if let Some(url) = web::parse_url(&self.path).transpose()? {
            return Ok(PreparedCall::new(Effect::None, async move |context| {
                let text = web::download_text(url, context).await?;
                Ok(request.format_text(&text, &self.path, &context.turn.cancel_token)?)
            }));
        }
        Ok(PreparedCall::from_read(
            &self.path,
            context,
            move |path, workspace, cancel_token| {
                let name = workspace.format_path(path);
                match image::get_media_type(path) {
                    Some(media_type) if accepts_images => {
                        image::read_image(path, &name, media_type)
                    }
                    _ => read_file(request, path, &name, cancel_token),
                }
            },
        ))
    }
}

/// `name` identifies the file in messages.
fn read_file(
    request: PageRequest,
    path: &Path,
    name: &str,
    cancel_token: &CancellationToken,
) -> Result<ToolOutput> {
    let describe_failure = || format!("cannot read {name}");
    let metadata = path.metadata().with_context(describe_failure)?;
    ensure!(!metadata.is_dir(), "{name} is a folder. Use list_files.");
    ensure!(
        metadata.is_file(),
        "{name} is a pipe, socket or device, not a file."
    );
    if let Some(cells) = notebook::read_cells(path) {
        return request.format_text(&cells, name, cancel_token);
    }
    let mut file = File::open(path).with_context(describe_failure)?;
    let is_versioned = metadata.len() <= MAX_VERSIONED_BYTES;
    let mut bytes = Vec::new();
    if is_versioned {
        (&mut file)
            .take(MAX_VERSIONED_BYTES)
            .read_to_end(&mut bytes)
            .with_context(describe_failure)?;
    }
    let mut decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes.chain(file));
    let mut prefix = Vec::new();
    (&mut decoder)
        .take(BINARY_CHECK_BYTES)
        .read_to_end(&mut prefix)
        .with_context(describe_failure)?;
    ensure!(
        !prefix.contains(&0),
        "{name} is a binary file ({}), not text.",
        text::format_size(metadata.len())
    );
    let reader = BufReader::with_capacity(64 << 10, prefix.chain(decoder));
    let mut page = request.read(
        reader,
        name,
        metadata.len() <= MAX_COUNTED_BYTES,
        cancel_token,
    )?;
    let mut outline = None;
    if is_versioned && request.first_line == 1 && page.is_over_budget() {
        let source = encoding_rs::UTF_8.decode(&bytes).0;
        outline = outline::format_outline(
            path,
            &source,
            MAX_OUTLINE_TOKENS.min(request.max_tokens * 2 / 3),
        );
        if let Some(outline) = &outline {
            let max_tokens = request.max_tokens.saturating_sub(tokens::estimate(outline));
            page = PageRequest {
                max_tokens,
                ..request
            }
            .read(source.as_bytes(), name, true, cancel_token)?;
        }
    }
    let file_read = page
        .get_range()
        .filter(|_| is_versioned)
        .map(|range| FileRead {
            path: path.to_string_lossy().into_owned(),
            version: text::compute_digest(&bytes),
            range,
        });
    let mut output = ToolOutput {
        file_read,
        ..page.into_output(metadata.len())
    };
    if let Some(outline) = outline {
        output.content += &format!("\n{outline}");
        output.summary += ", and an outline";
    }
    Ok(output)
}
