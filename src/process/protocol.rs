//! The messages between loom and a helper process. Each is one line of JSON on a Unix socket.
//!
//! Paths are `OsString`s, which serde can encode even if they are not UTF-8.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// With this `argv[0]`, loom's binary runs as a helper. `argv[1]` is the socket's descriptor.
pub const HELPER_NAME: &str = "loom-helper";

#[derive(Debug, Deserialize, Serialize)]
pub enum Request {
    /// Runs a program, and terminates its descendants when the socket closes.
    Supervise(Program),
    /// Completes a new sandbox, and replies with its listening sockets.
    PrepareSandbox(SandboxSetup),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    pub options: SpawnOptions,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct SpawnOptions {
    pub confinement: Option<Confinement>,
    pub overlay: Option<ProjectOverlay>,
    /// A file whose modification time the helper sets when the program ends.
    pub end_marker: Option<OsString>,
}

/// Shows one command another version of the project, and keeps its writes out of the real one.
#[derive(Debug, Deserialize, Serialize)]
pub struct ProjectOverlay {
    pub root: OsString,
    /// Has the upper layer `tree`, and `work`.
    pub layers: OsString,
}

/// One command's view of the sandbox.
#[derive(Debug, Deserialize, Serialize)]
pub struct Confinement {
    /// The process that keeps the sandbox's namespaces alive.
    pub init_pid: i32,
    /// Nothing is writable, and there is no network.
    pub is_read_only: bool,
    /// These apply in order.
    pub mounts: Vec<Mount>,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Mount {
    ReadOnly(OsString),
    /// The directory stays writable, but cannot be renamed or removed.
    Pinned(OsString),
    Mask {
        path: OsString,
        source: OsString,
    },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct SandboxSetup {
    pub init_pid: i32,
    pub overlays: Vec<Overlay>,
    /// The mount with the overlays' directories, which commands must not see.
    pub staging_directory: OsString,
    /// The loopback ports to listen on. Zero selects a free one.
    pub ports: Vec<u16>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Overlay {
    pub path: OsString,
    /// Has the subdirectories `lower`, `upper` and `work`.
    pub layers: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Report {
    /// With the process id of the program.
    Started(u32),
    Failed(String),
    Exited(i32),
}
