//! The state of a path before and after a call. The serialized form is a stored format.

use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Absent,
    #[serde(rename = "folder")]
    Directory {
        mode: u32,
    },
    File {
        digest: String,
        mode: u32,
        /// `None` for the user that loom runs as.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        owner: Option<Owner>,
    },
    Link(#[serde(with = "path_format")] PathBuf),
    /// The state cannot be restored: the file is too large or unreadable, or another process
    /// changed it too.
    Unknown,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl FileState {
    /// Compares without the owner, which only root can restore.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::File { digest, mode, .. },
                Self::File {
                    digest: other_digest,
                    mode: other_mode,
                    ..
                },
            ) => digest == other_digest && mode == other_mode,
            _ => self == other,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileChange {
    #[serde(with = "path_format")]
    pub path: PathBuf,
    pub before: FileState,
    pub after: FileState,
    /// Snapshots around a command found at least part of the change, so it may be the user's own.
    #[serde(rename = "by_command")]
    pub is_from_command: bool,
}

impl FileChange {
    /// Returns a change that an edit tool made.
    pub fn new(path: &Path, before: FileState, after: FileState) -> Self {
        Self {
            path: path.to_owned(),
            before,
            after,
            is_from_command: false,
        }
    }

    /// Returns true if a write at or under one of `paths` can have made this change.
    pub fn may_result_from_writing(&self, paths: &[PathBuf]) -> bool {
        let is_hard_link = self
            .path
            .metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.nlink() > 1);
        is_hard_link
            || paths
                .iter()
                .any(|path| self.path.starts_with(path) || path.starts_with(&self.path))
    }

    pub fn reversed(&self) -> Self {
        Self {
            before: self.after.clone(),
            after: self.before.clone(),
            ..self.clone()
        }
    }

    /// Returns true if the path is a directory or absent in both states.
    pub fn is_directory(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .all(|state| state.is_directory() || **state == FileState::Absent)
    }
}

/// A path is a string, or an array of bytes if it is not UTF-8.
mod path_format {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().as_encoded_bytes().serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(serde_bytes::ByteBuf::deserialize(deserializer)?.into_vec()).into())
    }
}
