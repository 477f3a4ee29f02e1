//! Lists and finds a project's stored sessions.

use super::Header;
use crate::conversation::Record;
use crate::text;
use crate::workspace::Workspace;
use anyhow::{Context, Result, bail};
use std::cmp::Reverse;
use std::fs::{DirEntry, File};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::SystemTime;

const MAX_BYTES_BEFORE_FIRST_PROMPT: u64 = 8 << 20;

#[derive(Debug)]
pub struct SessionInfo {
    pub id: String,
    pub path: PathBuf,
    modified_time: SystemTime,
}

impl SessionInfo {
    pub fn format_age(&self) -> String {
        match self.modified_time.elapsed().unwrap_or_default().as_secs() / 60 {
            0 => "just now".into(),
            minutes @ 1..60 => format!("{minutes} min ago"),
            minutes @ 60..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }

    pub fn is_from_script(&self) -> bool {
        let read_header = || {
            let file = File::open(&self.path).ok()?;
            let line = BufReader::new(file.take(MAX_BYTES_BEFORE_FIRST_PROMPT))
                .lines()
                .next()?
                .ok()?;
            serde_json::from_str::<Header>(&line).ok()
        };
        read_header().is_some_and(|header| header.is_from_script)
    }

    pub fn read_first_prompt(&self) -> Option<String> {
        let file = File::open(&self.path).ok()?;
        let lines = BufReader::new(file.take(MAX_BYTES_BEFORE_FIRST_PROMPT)).split(b'\n');
        lines
            .map_while(Result::ok)
            .find_map(|line| match serde_json::from_slice(&line) {
                Ok(Record::Begin(kind)) => Some(kind.to_string()),
                _ => None,
            })
    }
}

/// The file name includes the project's key, so that a listing opens no file.
pub(super) fn get_session_path(workspace: &Workspace, id: &str) -> PathBuf {
    workspace
        .loom_home
        .join(format!("sessions/{id}-{}.jsonl", workspace.compute_key()))
}

/// Returns the project's sessions, newest first.
pub fn list_sessions(workspace: &Workspace) -> Vec<SessionInfo> {
    let suffix = format!("-{}.jsonl", workspace.compute_key());
    let to_session_info = |entry: DirEntry| {
        let id = entry
            .file_name()
            .to_str()?
            .strip_suffix(&suffix)?
            .to_owned();
        let metadata = entry
            .metadata()
            .ok()
            .filter(|metadata| metadata.len() > 0)?;
        Some(SessionInfo {
            id,
            path: entry.path(),
            modified_time: metadata.modified().ok()?,
        })
    };
    let Ok(entries) = workspace.loom_home.join("sessions").read_dir() else {
        return Vec::new();
    };
    let mut sessions: Vec<_> = entries.flatten().filter_map(to_session_info).collect();
    sessions.sort_by_key(|session| Reverse(session.modified_time));
    sessions
}

/// Returns the only session whose id starts with `id_prefix`.
pub fn find_session(workspace: &Workspace, id_prefix: &str) -> Result<SessionInfo> {
    let mut sessions = list_sessions(workspace);
    sessions.retain(|session| session.id.starts_with(&id_prefix.to_lowercase()));
    if sessions.len() > 1 {
        let ids: Vec<_> = sessions.iter().map(|session| &session.id).collect();
        bail!(
            "several ids start with \"{id_prefix}\" ({}): give a longer prefix",
            text::format_list(&ids, 5)
        );
    }
    sessions.pop().with_context(|| {
        format!("no session of this project starts with \"{id_prefix}\": /resume lists them")
    })
}
