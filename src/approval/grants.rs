//! What the user has allowed, and the file of the grants that are saved for a project.
//!
//! The serialized form of a grant is a stored format: see `docs/formats.md`.

use crate::host::HostRule;
use crate::workspace::Workspace;
use crate::{atomic, text_file};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ProjectEdits,
    Read(PathBuf),
    Write(PathBuf),
    /// A program and its subcommand, the whole line, or the name of an MCP tool.
    Prefix(String),
    ExactCommand(String),
    Host(HostRule),
}

impl Grant {
    pub fn describe(&self, workspace: &Workspace) -> String {
        match self {
            Self::ProjectEdits => "edits to this project's files".into(),
            Self::Read(path) => format!("reading {}", workspace.format_path(path)),
            Self::Write(path) => format!("writing {}", workspace.format_path(path)),
            Self::Prefix(prefix) => format!("`{prefix} …`"),
            Self::ExactCommand(line) => format!("exactly `{line}`"),
            Self::Host(rule) => format!("connections to {}", String::from(rule.clone())),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrantSource {
    /// The config or a flag.
    Settings,
    ThisRun,
    Saved,
}

#[derive(Deserialize, Serialize)]
struct GrantFile {
    version: u32,
    project: String,
    grants: Vec<Grant>,
}

pub(super) fn load_saved_grants(workspace: &Workspace) -> Result<Vec<Grant>> {
    let path = get_file_path(workspace);
    let Some(source) = text_file::read(&path)? else {
        return Ok(Vec::new());
    };
    let file: GrantFile = serde_json::from_str(&source)
        .with_context(|| format!("{} is damaged: fix or delete it", path.display()))?;
    ensure!(
        file.version <= FORMAT_VERSION,
        "{} is from a newer loom: upgrade",
        path.display()
    );
    Ok(file.grants)
}

/// Reads the file again, since another loom may have changed it.
pub(super) fn update_saved_grants(
    workspace: &Workspace,
    update: impl FnOnce(&mut Vec<Grant>),
) -> Result<()> {
    let mut grants = load_saved_grants(workspace)?;
    update(&mut grants);
    let file = GrantFile {
        version: FORMAT_VERSION,
        project: workspace.root.to_string_lossy().into_owned(),
        grants,
    };
    let path = get_file_path(workspace);
    atomic::write_private(&path, &serde_json::to_vec_pretty(&file)?)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn get_file_path(workspace: &Workspace) -> PathBuf {
    workspace
        .loom_home
        .join("permissions")
        .join(workspace.compute_key() + ".json")
}
