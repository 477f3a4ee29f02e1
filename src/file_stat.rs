//! The metadata by which a cache tells that a file has changed.

use crate::file_change::Owner;
use rustix::fs::{AtFlags, FileType};
use serde::{Deserialize, Serialize};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The resolution of file times, and that of a file system that stores only whole seconds.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// Metadata that changes whenever a file's content, or a directory's list of names, does.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct FileStat {
    pub change_time: Duration,
    pub size: u64,
    pub inode: u64,
    pub mode: u32,
    owner: (u32, u32),
}

impl FileStat {
    /// Does not follow a symlink.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the field types differ between systems"
    )]
    pub fn read(directory: impl AsFd, path: &Path) -> Option<Self> {
        let stat = rustix::fs::statat(directory, path, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Self {
            change_time: Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32),
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            mode: stat.st_mode as u32,
            owner: (stat.st_uid, stat.st_gid),
        })
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the type of a mode differs between systems"
    )]
    pub fn get_file_type(self) -> FileType {
        FileType::from_raw_mode(self.mode as rustix::fs::RawMode)
    }

    /// Returns true if a change just after `time` could have left this metadata as it is.
    pub fn is_racy(self, time: SystemTime) -> bool {
        let is_coarse = self.change_time.subsec_nanos() == 0;
        let tick = if is_coarse {
            COARSE_CLOCK_TICK
        } else {
            CLOCK_TICK
        };
        SystemTime::UNIX_EPOCH + self.change_time + tick >= time
    }

    /// Returns `None` if a file that this process creates has the same owner.
    pub fn get_other_owner(self) -> Option<Owner> {
        let (uid, gid) = self.owner;
        let is_own = uid == rustix::process::geteuid().as_raw()
            && gid == rustix::process::getegid().as_raw();
        (!is_own).then_some(Owner { uid, gid })
    }
}
