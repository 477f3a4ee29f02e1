//! Atomic file writes that keep a file's owner, mode, ACL and extended attributes.

use rustix::fs::XattrFlags;
use rustix::process::{Pid, test_kill_process};
use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

const TEMPORARY_PREFIX: &str = ".loom-";
const TEMPORARY_SUFFIX: &str = ".tmp";
/// Linux's limit for a value, and for the list of names.
const MAX_XATTR_BYTES: usize = 64 << 10;
/// These describe the old content, and the kernel removes or recomputes them on any write.
const CONTENT_XATTRS: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];

/// Replaces or creates the file at `path`, whose symlinks must be resolved already.
///
/// If a new file cannot replace it with the same metadata, as when it belongs to another
/// user, the file is overwritten in place. That is not atomic, and needs write permission.
pub fn write(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(directory)?;
    let existing = path.symlink_metadata().ok().filter(Metadata::is_file);
    match replace_file(path, bytes, existing.as_ref(), mode) {
        Err(error)
            if existing.is_some()
                && matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) =>
        {
            let mut file = File::options().write(true).open(path)?;
            file.write_all(bytes)?;
            file.set_len(bytes.len() as u64)?;
            file.sync_data()
        }
        result => result,
    }
}

fn replace_file(
    path: &Path,
    bytes: &[u8],
    existing: Option<&Metadata>,
    mode: Option<u32>,
) -> io::Result<()> {
    let mode = mode.or(existing.map(MetadataExt::mode));
    // The umask narrows 0o666 for a new file. A known mode is set last, since chown clears setuid.
    let mut temporary = TemporaryFile::create(path, if mode.is_some() { 0o600 } else { 0o666 })?;
    temporary.file.write_all(bytes)?;
    if let Some(existing) = existing {
        copy_xattrs(path, &temporary.file)?;
        let created = temporary.file.metadata()?;
        if (created.uid(), created.gid()) != (existing.uid(), existing.gid()) {
            fchown(&temporary.file, Some(existing.uid()), Some(existing.gid()))?;
        }
    }
    if let Some(mode) = mode {
        temporary
            .file
            .set_permissions(Permissions::from_mode(mode))?;
    }
    temporary.file.sync_data()?;
    temporary.rename_to(path)
}

/// On Linux this includes the ACL.
fn copy_xattrs(source: &Path, target: &File) -> io::Result<()> {
    let mut names = vec![0; MAX_XATTR_BYTES];
    let Ok(length) = rustix::fs::listxattr(source, &mut names[..]) else {
        return Ok(());
    };
    // The directory's default ACL must not reach a file that had none.
    let _ = rustix::fs::fremovexattr(target, "system.posix_acl_access");
    let mut value = vec![0; MAX_XATTR_BYTES];
    for name in names[..length].split(|&byte| byte == 0) {
        if name.is_empty() || CONTENT_XATTRS.contains(&name) {
            continue;
        }
        let name = OsStr::from_bytes(name);
        let length = rustix::fs::getxattr(source, name, &mut value[..])?;
        rustix::fs::fsetxattr(target, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(())
}

/// On Linux the file has no name until it is complete, so a kill leaves nothing behind.
struct TemporaryFile {
    file: File,
    path: PathBuf,
    has_name: bool,
}

impl TemporaryFile {
    fn create(target: &Path, mode: u32) -> io::Result<Self> {
        let path = target.with_file_name(format!(
            "{TEMPORARY_PREFIX}{}{TEMPORARY_SUFFIX}",
            std::process::id()
        ));
        let _ = std::fs::remove_file(&path);
        #[cfg(target_os = "linux")]
        if let Some(directory) = target.parent()
            && let Ok(file) = File::options()
                .write(true)
                .mode(mode)
                .custom_flags(libc::O_TMPFILE)
                .open(directory)
        {
            return Ok(Self {
                file,
                path,
                has_name: false,
            });
        }
        let file = File::options()
            .write(true)
            .mode(mode)
            .create_new(true)
            .open(&path)?;
        Ok(Self {
            file,
            path,
            has_name: true,
        })
    }

    fn rename_to(&mut self, target: &Path) -> io::Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        use std::os::fd::AsRawFd;
        if !self.has_name {
            let source = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            linkat(CWD, source, CWD, &self.path, AtFlags::SYMLINK_FOLLOW)?;
            self.has_name = true;
        }
        std::fs::rename(&self.path, target)?;
        self.has_name = false;
        Ok(())
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        if self.has_name {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

/// Removes the temporary files that killed processes have left in `directory`.
pub fn remove_stale_files(directory: &Path) {
    let parse_pid = |name: &OsStr| {
        Pid::from_raw(
            name.to_str()?
                .strip_prefix(TEMPORARY_PREFIX)?
                .strip_suffix(TEMPORARY_SUFFIX)?
                .parse()
                .ok()?,
        )
    };
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if parse_pid(&entry.file_name()).is_some_and(|pid| test_kill_process(pid).is_err()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes one of loom's own files, which only the user can read. It is not synced to the disk.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    create_private_directory(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Deletes the files in `directory` that have not been modified for `max_age`.
pub fn remove_old_files(directory: &Path, max_age: std::time::Duration) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        let modified_time = entry.metadata().and_then(|metadata| metadata.modified());
        if modified_time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age)) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
