//! How long each check took when it last ran to its end. The files are a cache, and may be deleted.

use super::Check;
use crate::workspace::Workspace;
use crate::{atomic, text};
use std::path::PathBuf;
use std::time::Duration;

pub fn load_duration(check: &Check, workspace: &Workspace) -> Option<Duration> {
    let text = std::fs::read_to_string(get_path(check, workspace)).ok()?;
    text.parse().ok().map(Duration::from_secs)
}

pub fn save_duration(check: &Check, workspace: &Workspace, duration: Duration) {
    let _ = atomic::write_private(
        &get_path(check, workspace),
        duration.as_secs().to_string().as_bytes(),
    );
}

fn get_path(check: &Check, workspace: &Workspace) -> PathBuf {
    let key = text::compute_digest(workspace.compute_key() + &check.command);
    workspace.loom_home.join("check-durations").join(key)
}
