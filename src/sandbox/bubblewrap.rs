//! The Linux sandbox. One `bwrap` process holds its namespaces and its base mounts for the run.

use super::environment::{self, Directories};
use super::state::StateDirectory;
use super::view::View;
use super::{Restrictions, build_bash_command, masks, user_config};
use crate::atomic::create_private_directory;
use crate::process::protocol::{Confinement, Mount, Overlay, Request, SandboxSetup, SpawnOptions};
use crate::process::{self, namespaces};
use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;

const SUPPORT_PATH: &str = "/run/loom";
const STAGING_PATH: &str = "/run/loom-staging";
const TEMP_PATH: &str = "/tmp";
/// It exits when loom closes its stdin. As process 1, it ignores the commands' signals.
const INIT_SCRIPT: &str = "echo ready >&2; read";
#[rustfmt::skip]
const INIT_OPTIONS: &[&str] = &[
    "--unshare-user-try", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1",
    "--new-session", "--die-with-parent", "--info-fd", "1", 
    "--chdir", "/", "--cap-drop", "ALL",
    // The init process sees the project without masks. A process with fewer capabilities cannot open
    // its `/proc/1/root`, so it keeps an unused one.
    "--cap-add", "CAP_WAKE_ALARM",
];

#[derive(Clone, Debug, PartialEq)]
enum BaseMount {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// A directory of the sandbox's own, which hides the host's.
    Private(PathBuf),
    Symlink(PathBuf),
    /// An empty, read-only directory, or an unreadable file.
    Hidden,
}

#[derive(Deserialize)]
struct InitInfo {
    #[serde(rename = "child-pid")]
    pid: i32,
}

pub(super) struct Backend {
    init_process: RefCell<Child>,
    init_pid: i32,
}

impl Backend {
    /// Also returns listeners in the sandbox: first the proxy's, and then those for `ports`.
    pub async fn start(
        workspace: &Workspace,
        view: &View,
        state: &StateDirectory,
        ports: &[u16],
    ) -> Result<(Self, Vec<TcpListener>)> {
        let mut mounts = plan_mounts(view, state, &workspace.user_home);
        let overlays = add_caches(&mut mounts, view, state)?;
        let backend = Self::start_init_process(&remove_redundant_mounts(mounts)).await?;
        let request = Request::PrepareSandbox(SandboxSetup {
            init_pid: backend.init_pid,
            overlays,
            staging_directory: STAGING_PATH.into(),
            ports: [&[0], ports].concat(),
        });
        let (mut helper, socket) = process::spawn_helper(
            &request,
            &build_bash_command(),
            [(); 3].map(|()| Stdio::null()),
        )?;
        helper.wait().await?;
        Ok((backend, namespaces::receive_listeners(&socket)?))
    }

    pub fn confine(
        &self,
        restrictions: &Restrictions,
        view: &View,
        state: &StateDirectory,
    ) -> Result<(Command, SpawnOptions)> {
        // After the init process's exit, its pid could be that of another process.
        ensure!(
            self.init_process.borrow_mut().try_wait()?.is_none(),
            "the sandbox has exited: restart loom"
        );
        let mut mounts: Vec<_> = restrictions
            .pinned
            .iter()
            .map(|path| Mount::Pinned(path.into()))
            .collect();
        mounts.extend(
            restrictions
                .read_only
                .iter()
                .map(|path| Mount::ReadOnly(path.into())),
        );
        for path in restrictions
            .secrets
            .iter()
            .chain(&list_visible_sockets(view))
        {
            let source = Path::new(SUPPORT_PATH).join(masks::create_mask(path, state)?);
            mounts.push(Mount::Mask {
                path: path.into(),
                source: source.into(),
            });
        }
        let confinement = Confinement {
            init_pid: self.init_pid,
            is_read_only: restrictions.is_read_only,
            mounts,
        };
        Ok((
            build_bash_command(),
            SpawnOptions {
                confinement: Some(confinement),
                ..SpawnOptions::default()
            },
        ))
    }

    pub fn get_directories(&self, workspace: &Workspace, _: &StateDirectory) -> Directories {
        Directories {
            temp: TEMP_PATH.into(),
            cache: workspace.user_home.join(".cache"),
            support: SUPPORT_PATH.into(),
        }
    }

    async fn start_init_process(mounts: &BTreeMap<PathBuf, BaseMount>) -> Result<Self> {
        let mut command = process::build_command_without_keys("bwrap");
        environment::remove_credentials(&mut command);
        command.args(INIT_OPTIONS);
        add_mount_arguments(&mut command, mounts);
        command.args(["--", "bash", "-c", INIT_SCRIPT]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut init_process = tokio::process::Command::from(command);
        // Ctrl-C and Ctrl-Z must not reach it.
        let mut init_process = init_process
            .process_group(0)
            .spawn()
            .context("its program is not installed")?;
        let mut first_line = String::new();
        BufReader::new(init_process.stderr.as_mut().context("it has no stderr")?)
            .read_line(&mut first_line)
            .await?;
        ensure!(first_line == "ready\n", "{}", first_line.trim());
        let mut info = [0; 4096];
        let length = init_process
            .stdout
            .as_mut()
            .context("it has no stdout")?
            .read(&mut info)
            .await?;
        let InitInfo { pid } =
            serde_json::from_slice(&info[..length]).context("it reports no process")?;
        Ok(Self {
            init_process: RefCell::new(init_process),
            init_pid: pid,
        })
    }
}

/// The map's order puts each path after its ancestors.
fn plan_mounts(
    view: &View,
    state: &StateDirectory,
    user_home: &Path,
) -> BTreeMap<PathBuf, BaseMount> {
    let mut mounts = BTreeMap::new();
    for path in view
        .readable
        .iter()
        .chain(&user_config::list_public_files(user_home))
    {
        let Ok(target) = path.canonicalize() else {
            continue;
        };
        if target != *path {
            mounts.insert(path.clone(), BaseMount::Symlink(target.clone()));
        }
        mounts.insert(target.clone(), BaseMount::ReadOnly(target));
    }
    mounts.extend(
        view.hidden
            .iter()
            .filter_map(|path| Some((path.canonicalize().ok()?, BaseMount::Hidden))),
    );
    mounts.insert(
        TEMP_PATH.into(),
        BaseMount::Private(state.temp_directory.clone()),
    );
    mounts.extend(
        view.writable
            .iter()
            .map(|path| (path.clone(), BaseMount::Writable(path.clone()))),
    );
    mounts.insert(
        SUPPORT_PATH.into(),
        BaseMount::ReadOnly(state.get_support_directory()),
    );
    mounts
}

/// Adds the mounts of the caches, and returns the overlays to mount on them.
fn add_caches(
    mounts: &mut BTreeMap<PathBuf, BaseMount>,
    view: &View,
    state: &StateDirectory,
) -> Result<Vec<Overlay>> {
    let layer_root = state.path.join("layers");
    create_private_directory(&layer_root)?;
    mounts.insert(STAGING_PATH.into(), BaseMount::Private(layer_root.clone()));
    let mut overlays = Vec::new();
    // A mount point cannot be created in a directory that the user has made readable.
    let can_mount = |path: &Path| {
        path.exists()
            || !view
                .readable
                .iter()
                .any(|readable| path.starts_with(readable))
    };
    for cache in view.caches.iter().filter(|cache| can_mount(&cache.path)) {
        let directory = state.path.join("caches").join(&cache.name);
        create_private_directory(&directory)?;
        for name in &cache.inherited_names {
            let layer_name = format!("{}-{name}", cache.name);
            let _ = create_private_directory(&directory.join(name));
            for layer in ["lower", "upper", "work"] {
                create_private_directory(&layer_root.join(&layer_name).join(layer))?;
            }
            let layers = format!("{STAGING_PATH}/{layer_name}");
            mounts.insert(
                Path::new(&layers).join("lower"),
                BaseMount::ReadOnly(cache.path.join(name)),
            );
            overlays.push(Overlay {
                path: cache.path.join(name).into(),
                layers,
            });
        }
        mounts.insert(cache.path.clone(), BaseMount::Private(directory));
    }
    Ok(overlays)
}

/// Keeps a mount only if it changes what its nearest ancestor shows.
fn remove_redundant_mounts(
    mut mounts: BTreeMap<PathBuf, BaseMount>,
) -> BTreeMap<PathBuf, BaseMount> {
    // In the private /tmp, a write beside a project that is under /tmp would seem to succeed.
    let first_names = mounts
        .keys()
        .filter_map(|path| path.strip_prefix(TEMP_PATH).ok()?.iter().next());
    let parents: Vec<_> = first_names
        .map(|name| Path::new(TEMP_PATH).join(name))
        .collect();
    for parent in parents {
        mounts.entry(parent).or_insert(BaseMount::Hidden);
    }
    let mut needed: BTreeMap<PathBuf, BaseMount> = BTreeMap::new();
    for (path, mount) in mounts {
        let ancestor = path
            .ancestors()
            .skip(1)
            .find_map(|ancestor| needed.get(ancestor));
        let is_needed = match (ancestor, &mount) {
            (Some(BaseMount::Symlink(_)), _) => false,
            (
                Some(BaseMount::ReadOnly(_) | BaseMount::Writable(_)),
                BaseMount::ReadOnly(_) | BaseMount::Symlink(_),
            ) => false,
            (Some(BaseMount::Private(_)), BaseMount::Hidden) => {
                path.parent() == Some(Path::new(TEMP_PATH))
            }
            (None | Some(BaseMount::Hidden), BaseMount::Hidden) => false,
            _ => true,
        };
        if is_needed {
            needed.insert(path, mount);
        }
    }
    needed
}

fn add_mount_arguments(command: &mut Command, mounts: &BTreeMap<PathBuf, BaseMount>) {
    let mut empty_directories = vec![Path::new("/")];
    for (path, mount) in mounts {
        match mount {
            BaseMount::ReadOnly(source) => command.arg("--ro-bind").arg(source),
            BaseMount::Writable(source) | BaseMount::Private(source) => {
                command.arg("--bind").arg(source)
            }
            BaseMount::Symlink(target) => command.arg("--symlink").arg(target),
            BaseMount::Hidden if path.is_file() => command.args(["--ro-bind", "/dev/null"]),
            BaseMount::Hidden => {
                empty_directories.push(path);
                command.arg("--tmpfs")
            }
        };
        command.arg(path);
    }
    command.args(["--dev", "/dev", "--proc", "/proc"]);
    // A file that is moved into a writable tmpfs would be lost.
    for path in empty_directories {
        command.arg("--remount-ro").arg(path);
    }
}

/// A read-only mount does not prevent a connection to a daemon or an agent.
fn list_visible_sockets(view: &View) -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths = table
        .lines()
        .filter_map(|row| Some(Path::new(&row[row.find(" /")? + 1..])));
    let is_visible = |path: &PathBuf| {
        path.ancestors().any(|ancestor| {
            view.readable.contains(ancestor)
                || view.writable.iter().any(|writable| writable == ancestor)
        })
    };
    let is_socket = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|metadata| metadata.file_type().is_socket())
    };
    paths
        .filter_map(|path| path.canonicalize().ok())
        .filter(is_visible)
        .filter(is_socket)
        .collect()
}
