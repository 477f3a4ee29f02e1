//! How a helper enters the sandbox on Linux. All of this needs a process with one thread.
//!
//! Bubblewrap creates the namespaces once. A helper joins them from outside, so it needs no nested
//! user namespace, which some distributions forbid. Each command gets its own copy of the mounts.

use super::protocol::{Confinement, Mount, Overlay, ProjectOverlay, Report, SandboxSetup};
use anyhow::{Context, Result, bail};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount_bind, mount_bind_recursive,
};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{DumpableBehavior, Pid};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

/// Linux's limit for the descriptors in one message.
const MAX_LISTENERS: usize = 253;
/// A package manager opens many connections at once.
const LISTEN_BACKLOG: i32 = 4096;

/// Forks into the sandbox. Returns the child's pid in the parent, and `None` in the child.
pub(super) fn enter_sandbox(
    confinement: &Confinement,
    overlay: Option<&ProjectOverlay>,
) -> Result<Option<Pid>> {
    let init_user = join_namespaces(confinement.init_pid)?;
    let mut flags = UnshareFlags::NEWNS;
    flags.set(UnshareFlags::NEWNET, confinement.is_read_only);
    // SAFETY: `flags` does not include `FILES`, and the process has one thread.
    unsafe { rustix::thread::unshare_unsafe(flags) }?;
    make_mounts_private()?;
    if let Some(overlay) = overlay {
        mount_project_overlay(overlay)?;
    }
    for mount in &confinement.mounts {
        match apply_mount(mount) {
            // A background process has just removed the path.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result.with_context(|| format!("{mount:?}"))?,
        }
    }
    if confinement.is_read_only {
        set_read_only("/".as_ref())?;
    }
    if let Some(init_user) = init_user {
        rustix::thread::move_into_link_name_space(init_user.as_fd(), None)?;
    }
    drop_privileges()?;
    // SAFETY: the process has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error().into()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Gives an unconfined command its own mounts, with `overlay`.
pub(super) fn enter_overlay(overlay: &ProjectOverlay) -> Result<()> {
    let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
    let mut flags = UnshareFlags::NEWNS;
    flags.set(UnshareFlags::NEWUSER, !uid.is_root());
    // SAFETY: `flags` does not include `FILES`, and the process has one thread.
    unsafe { rustix::thread::unshare_unsafe(flags) }?;
    if !uid.is_root() {
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw()))?;
        std::fs::write("/proc/self/gid_map", format!("{0} {0} 1", gid.as_raw()))?;
    }
    make_mounts_private()?;
    mount_project_overlay(overlay)
}

fn make_mounts_private() -> Result<()> {
    Ok(rustix::mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?)
}

fn mount_project_overlay(ProjectOverlay { root, layers }: &ProjectOverlay) -> Result<()> {
    // A relative path needs no escapes in the options.
    std::env::set_current_dir(root)?;
    let options = CString::new(format!(
        "lowerdir=.,upperdir={0}/tree,workdir={0}/work,userxattr",
        layers.display()
    ))?;
    Ok(rustix::mount::mount(
        "overlay",
        root,
        "overlay",
        MountFlags::empty(),
        options.as_c_str(),
    )?)
}

/// Mounts the overlays, and sends the listeners for `setup.ports` over `socket`.
pub(super) fn prepare_sandbox(setup: &SandboxSetup, socket: &UnixStream) -> Result<()> {
    join_namespaces(setup.init_pid).context("cannot enter its namespaces")?;
    for overlay in &setup.overlays {
        // Some file systems have no overlays. The cache then starts empty.
        let _ = mount_overlay(overlay);
    }
    rustix::mount::unmount(setup.staging_directory.as_os_str(), UnmountFlags::DETACH)?;
    let mut listeners = Vec::new();
    for &port in &setup.ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let ipv6_port = listener.as_ref().map_or(Ok(port), |listener| {
            listener.local_addr().map(|address| address.port())
        })?;
        listeners.extend(listener);
        listeners.extend(TcpListener::bind((
            IpAddr::from(Ipv6Addr::LOCALHOST),
            ipv6_port,
        )));
    }
    listeners.truncate(MAX_LISTENERS);
    for listener in &listeners {
        rustix::net::listen(listener, LISTEN_BACKLOG)?;
    }
    let descriptors: Vec<_> = listeners.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_LISTENERS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let report = serde_json::to_vec(&Report::Started(std::process::id()))?;
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(&report)],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// Returns the listeners that `prepare_sandbox` has sent, in the order of their ports.
pub fn receive_listeners(socket: &UnixStream) -> Result<Vec<TcpListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_LISTENERS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut buffer = [0; 4096];
    let message = rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut buffer)],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    if let Report::Failed(cause) = serde_json::from_slice(&buffer[..message.bytes])? {
        bail!("{cause}");
    }
    let mut listeners = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            listeners.extend(descriptors.map(TcpListener::from));
        }
    }
    Ok(listeners)
}

/// Joins the init process's namespaces, with every capability in the user namespace that owns them.
/// Returns the init process's own user namespace if that is another one, which maps the real user id.
fn join_namespaces(init_pid: i32) -> Result<Option<File>> {
    let open_namespace = |name: &str| File::open(format!("/proc/{init_pid}/ns/{name}"));
    let init_user = open_namespace("user")?;
    let namespaces = [
        open_namespace("mnt")?,
        open_namespace("net")?,
        open_namespace("ipc")?,
        open_namespace("pid")?,
    ];
    // SAFETY: this request takes no argument, and returns a new descriptor.
    let owner = match unsafe { libc::ioctl(namespaces[0].as_raw_fd(), libc::NS_GET_USERNS) } {
        -1 => return Err(io::Error::last_os_error().into()),
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    let owner_inode = owner.metadata()?.ino();
    if owner_inode != std::fs::metadata("/proc/self/ns/user")?.ino() {
        rustix::thread::move_into_link_name_space(owner.as_fd(), None)?;
    }
    for namespace in &namespaces {
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
    }
    Ok((init_user.metadata()?.ino() != owner_inode).then_some(init_user))
}

fn apply_mount(mount: &Mount) -> io::Result<()> {
    match mount {
        Mount::ReadOnly(path) => {
            mount_bind_recursive(path, path)?;
            set_read_only(path)
        }
        Mount::Pinned(path) => Ok(mount_bind_recursive(path, path)?),
        Mount::Mask { path, source } => Ok(mount_bind(source, path)?),
    }
}

fn mount_overlay(Overlay { path, layers }: &Overlay) -> Result<()> {
    let options =
        format!("lowerdir={layers}/lower,upperdir={layers}/upper,workdir={layers}/work,userxattr");
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(rustix::mount::mount(
        "overlay",
        path,
        "overlay",
        flags,
        CString::new(options)?.as_c_str(),
    )?)
}

/// Makes the mount at `path`, and every mount below it, read-only.
fn set_read_only(path: &OsStr) -> io::Result<()> {
    let path = CString::new(path.as_bytes())?;
    // `struct mount_attr`: the flags to set, the flags to clear, the propagation and a namespace.
    let attributes: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    // SAFETY: both pointers are valid during the call, and the size is that of `attributes`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    };
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

fn drop_privileges() -> Result<()> {
    for index in 0..u64::BITS {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(
            1 << index,
        )) {
            // The kernel has no further capability.
            Err(rustix::io::Errno::INVAL) => break,
            result => result?,
        }
    }
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    rustix::thread::set_no_new_privs(true)?;
    // A command must not reach the supervisor's descriptors or its binary through `/proc`.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(())
}
