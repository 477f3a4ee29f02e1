//! Edits a text in `$VISUAL` or `$EDITOR`.

use crate::frontend::terminal::modes;
use crate::{text, text_file};
use anyhow::{Context, Result, ensure};

pub fn edit_externally(draft: &str) -> Result<String> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .flat_map(std::env::var)
        .find(|editor| !editor.is_empty());
    let editor = editor.unwrap_or_else(|| "vi".into());
    let file = tempfile::Builder::new()
        .prefix("loom-")
        .suffix(".md")
        .tempfile()?;
    std::fs::write(&file, draft)?;
    // The variable may include arguments, so a shell splits it.
    let mut command = crate::process::build_command_without_keys("sh");
    command
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(file.path());
    let status = modes::run_in_original_mode(|| command.status()).context("cannot start sh")?;
    ensure!(
        status.success(),
        "`{editor}` failed, so the draft is unchanged: check $VISUAL and $EDITOR"
    );
    Ok(text::escape_controls(
        text_file::read(file.path())?.unwrap_or_default().trim_end(),
    ))
}
