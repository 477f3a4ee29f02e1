//! The index of a project's files at the last snapshot. Its file is a cache, and may be deleted.

use super::store::{MAX_FILE_BYTES, Store, StoreVersion};
use crate::file_change::FileState;
use crate::file_stat::FileStat;
use crate::{atomic, text};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ffi::OsStr;

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::SystemTime;

/// Changes with the layout of `Index`.
const MAGIC: &[u8] = b"loom index 1\n";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Content {
    Directory,
    Link(Vec<u8>),
    /// `is_stored` is false if the store could not take it.
    File {
        digest: u128,
        is_stored: bool,
    },
    /// A file or a whole directory that is over a limit, or cannot be read.
    Uncovered,
    /// A dependency or build directory, a large build product, or a nested `.git`.
    Generated,
    /// A socket, a pipe or a device.
    Special,
}

impl Content {
    /// Reads the path with `stat`, and puts a file's bytes in `store`.
    pub fn read_and_store(path: &Path, stat: FileStat, store: &Store) -> Self {
        match stat.get_file_type() {
            FileType::Directory => Self::Directory,
            FileType::Symlink => path.read_link().map_or(Self::Uncovered, |target| {
                Self::Link(target.into_os_string().into_vec())
            }),
            FileType::RegularFile if stat.size > MAX_FILE_BYTES => Self::Uncovered,
            FileType::RegularFile => std::fs::read(path).map_or(Self::Uncovered, |bytes| {
                let digest = text::compute_digest_number(&bytes);
                Self::File {
                    digest,
                    is_stored: store.put(&text::format_digest(digest), &bytes).is_ok(),
                }
            }),
            _ => Self::Special,
        }
    }

    pub fn is_uncovered(&self) -> bool {
        matches!(
            self,
            Self::Uncovered
                | Self::File {
                    is_stored: false,
                    ..
                }
        )
    }

    pub fn to_state(&self, stat: FileStat) -> FileState {
        match self {
            Self::Directory => FileState::Directory {
                mode: stat.mode & 0o777,
            },
            Self::Link(target) => FileState::Link(OsStr::from_bytes(target).into()),
            Self::File { digest, .. } => FileState::File {
                digest: text::format_digest(*digest),
                mode: stat.mode & 0o7777,
                owner: stat.get_other_owner(),
            },
            Self::Uncovered | Self::Generated | Self::Special => FileState::Unknown,
        }
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Entry {
    /// Relative to the project's root, and starting with `.`.
    #[serde(with = "serde_bytes")]
    pub path: Vec<u8>,
    pub stat: FileStat,
    pub content: Content,
}

impl Entry {
    pub fn as_path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Index {
    pub entries: Vec<Entry>,
    /// The start of the scan that `entries` comes from.
    pub scan_time: Option<SystemTime>,
    /// At this version the store had every content that `entries` calls stored.
    pub store_version: StoreVersion,
}

impl Index {
    /// Returns `None` if the file is missing, damaged or of another layout.
    pub fn load(path: &Path) -> Option<Self> {
        postcard::from_bytes(std::fs::read(path).ok()?.strip_prefix(MAGIC)?).ok()
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let mut bytes = postcard::to_vec(self).map_err(|error| anyhow::anyhow!("{error:?}"))?;
        bytes.splice(..0, MAGIC.iter().copied());
        Ok(atomic::write_private(path, &bytes)?)
    }

    pub fn collect_digests(&self) -> HashSet<u128> {
        let get_digest = |entry: &Entry| match entry.content {
            Content::File { digest, .. } => Some(digest),
            _ => None,
        };
        self.entries.iter().filter_map(get_digest).collect()
    }
}
