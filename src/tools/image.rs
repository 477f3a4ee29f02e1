//! Reads an image that is attached to a prompt.

use super::ToolOutput;
use crate::message::Image;
use crate::text;
use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::path::Path;

const MAX_IMAGE_BYTES: u64 = 20 << 20;

/// Returns `None` unless `path` is a file with the extension of a supported image format.
pub fn get_media_type(path: &Path) -> Option<&'static str> {
    let media_type = match path.extension()?.to_ascii_lowercase().to_str()? {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => return None,
    };
    path.is_file().then_some(media_type)
}

/// `name` identifies the file in errors.
pub(super) fn read_image(path: &Path, name: &str, media_type: &str) -> Result<ToolOutput> {
    let byte_count = path.metadata()?.len();
    ensure!(
        byte_count <= MAX_IMAGE_BYTES,
        "{name} is over the limit of {}: scale it down",
        text::format_size(MAX_IMAGE_BYTES)
    );
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let image = Image {
        media_type: media_type.into(),
        base64: BASE64_STANDARD.encode(bytes),
    };
    Ok(ToolOutput {
        image: Some(image),
        ..ToolOutput::new("", text::format_size(byte_count))
    })
}
