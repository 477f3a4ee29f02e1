//! The sandbox's own directories: its `/tmp`, and its caches and support files in loom's home.

use crate::atomic::create_private_directory;
use crate::workspace::Workspace;
use anyhow::{Context, Result};
use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The depth to which the sandbox creates mount points in its `/tmp`.
const MOUNT_POINT_DEPTH: usize = 1;

pub(super) struct StateDirectory {
    /// One loom at a time uses it, since an overlay cannot share its upper layer.
    pub path: PathBuf,
    pub temp_directory: PathBuf,
    _lock: File,
}

impl StateDirectory {
    pub fn create(workspace: &Workspace) -> Result<Self> {
        let parent = workspace
            .loom_home
            .join("sandbox")
            .join(workspace.compute_key());
        let (path, lock) = lock_free_slot(&parent)
            .with_context(|| format!("cannot write {}", parent.display()))?;
        let mut builder = tempfile::Builder::new();
        builder
            .prefix("loom-")
            .permissions(Permissions::from_mode(0o700));
        let temp_directory = builder.tempdir()?.keep().canonicalize()?;
        let state = Self {
            path,
            temp_directory,
            _lock: lock,
        };
        let _ = std::fs::remove_dir_all(state.get_support_directory());
        create_private_directory(&state.get_support_directory())?;
        create_private_directory(&workspace.get_output_directory())?;
        Ok(state)
    }

    /// Holds masks and copies of settings. Commands can only read it.
    pub fn get_support_directory(&self) -> PathBuf {
        self.path.join("support")
    }
}

impl Drop for StateDirectory {
    /// A file in the temporary directory may be the only copy, so only an empty one is removed.
    fn drop(&mut self) {
        remove_empty_directories(&self.temp_directory, MOUNT_POINT_DEPTH);
    }
}

fn remove_empty_directories(path: &Path, depth: usize) {
    if depth > 0 {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            remove_empty_directories(&entry.path(), depth - 1);
        }
    }
    let _ = std::fs::remove_dir(path);
}

fn lock_free_slot(parent: &Path) -> std::io::Result<(PathBuf, File)> {
    let mut index = 0;
    loop {
        let path = parent.join(index.to_string());
        create_private_directory(&path)?;
        let lock = File::open(&path)?;
        if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok((path, lock));
        }
        index += 1;
    }
}
