//! `trusted-dirs.json`: the user's decisions on whether to load each project's own settings.

use crate::workspace::Workspace;
use crate::{atomic, text, text_file};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Deserialize, Serialize)]
struct TrustRecord {
    /// The digest of the settings that can run a program.
    digest: String,
    #[serde(rename = "trusted")]
    is_trusted: bool,
}

#[derive(Debug, Deserialize, Serialize)]
struct TrustFile {
    version: u32,
    projects: BTreeMap<String, TrustRecord>,
}

/// Returns the stored decision, or `None` if there is none for these `executable_settings`.
pub fn load_decision(workspace: &Workspace, executable_settings: &str) -> Result<Option<bool>> {
    let file = load_file(workspace)?;
    let record = file.projects.get(workspace.root.to_string_lossy().as_ref());
    let digest = text::compute_digest(executable_settings);
    Ok(record
        .filter(|record| record.digest == digest)
        .map(|record| record.is_trusted))
}

pub fn save_decision(
    workspace: &Workspace,
    executable_settings: &str,
    is_trusted: bool,
) -> Result<()> {
    let mut file = load_file(workspace)?;
    let record = TrustRecord {
        digest: text::compute_digest(executable_settings),
        is_trusted,
    };
    file.projects
        .insert(workspace.root.to_string_lossy().into_owned(), record);
    let path = get_file_path(workspace);
    atomic::write_private(&path, &serde_json::to_vec_pretty(&file)?)
        .with_context(|| format!("cannot save the decision in {}", path.display()))
}

fn get_file_path(workspace: &Workspace) -> PathBuf {
    workspace.loom_home.join("trusted-dirs.json")
}

fn load_file(workspace: &Workspace) -> Result<TrustFile> {
    let path = get_file_path(workspace);
    let Some(source) = text_file::read(&path)? else {
        return Ok(TrustFile {
            version: FORMAT_VERSION,
            projects: BTreeMap::new(),
        });
    };
    let name = path.display();
    let file: TrustFile = serde_json::from_str(&source)
        .with_context(|| format!("{name} is damaged: fix or delete it"))?;
    ensure!(
        file.version <= FORMAT_VERSION,
        "{name} is from a newer loom: upgrade"
    );
    Ok(file)
}
