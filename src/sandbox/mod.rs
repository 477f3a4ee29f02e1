//! The sandbox that all confined commands of one run share.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod environment;
mod git_directory;
mod masks;

pub mod proxy;
#[cfg_attr(
    target_os = "linux",
    allow(dead_code, reason = "it is compiled on Linux, so that it is checked")
)]
mod seatbelt;
mod state;
mod user_config;
mod view;

#[cfg(target_os = "linux")]
use bubblewrap::Backend;
#[cfg(not(target_os = "linux"))]
use seatbelt::Backend;

use crate::approval::HostPolicy;
use crate::process::protocol::SpawnOptions;
use crate::process::{CommandEvent, RunningCommand, build_command_without_keys};
use crate::project_scan::ProjectScan;
use crate::workspace::Workspace;
use anyhow::{Context, Result, ensure};
use proxy::Proxy;
use state::StateDirectory;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use view::View;

const START_TIMEOUT: Duration = Duration::from_secs(10);

/// Each path is one mount, and Linux allows 100,000 in a namespace.
const MAX_RESTRICTED_PATHS: usize = 50_000;

pub const INSTALLATION_HINT: &str = if cfg!(target_os = "macos") {
    "check that sandbox-exec works"
} else {
    "install bubblewrap (`apt install bubblewrap`) and allow it user namespaces"
};

/// The paths outside the project that the user has added.
#[derive(Debug, Default)]
pub struct ExtraPaths {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

/// What one command may do in the project.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// It can write nothing, and has no network.
    pub is_read_only: bool,
    /// It can write `.git`, except for the hooks and the configuration.
    pub can_write_git: bool,
    /// Paths that undo does not cover.
    pub read_only_paths: Vec<PathBuf>,
    /// Paths whose destruction the user has approved, such as a nested repository.
    pub approved_paths: Vec<PathBuf>,
    /// Its secrets are masked.
    pub scan: ProjectScan,
}

/// The paths that a backend restricts for one command.
#[derive(Debug, Default)]
struct Restrictions {
    is_read_only: bool,
    /// These cannot be renamed or removed.
    pinned: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
}

pub struct Sandbox {
    workspace: Workspace,
    view: View,
    state: StateDirectory,
    backend: Backend,
    pub proxy: Proxy,
}

impl Sandbox {
    /// Succeeds only if a permitted write works in the sandbox, and a forbidden one fails.
    pub async fn start(
        workspace: &Workspace,
        extra_paths: &ExtraPaths,
        hosts: HostPolicy,
    ) -> Result<Self> {
        let result = tokio::time::timeout(
            START_TIMEOUT,
            Self::start_and_verify(workspace, extra_paths, hosts),
        )
        .await;
        result
            .ok()
            .with_context(|| format!("it did not start in {} s", START_TIMEOUT.as_secs()))?
    }

    async fn start_and_verify(
        workspace: &Workspace,
        extra_paths: &ExtraPaths,
        hosts: HostPolicy,
    ) -> Result<Self> {
        let state = StateDirectory::create(workspace)?;
        user_config::write_copies(workspace, &state)?;
        let view = View::new(workspace, extra_paths);
        let (backend, listeners) =
            Backend::start(workspace, &view, &state, &hosts.list_loopback_ports()).await?;
        let proxy = Proxy::start(listeners, hosts)?;
        let sandbox = Self {
            workspace: workspace.clone(),
            view,
            state,
            backend,
            proxy,
        };
        sandbox.verify_confinement().await?;
        if cfg!(target_os = "linux") {
            workspace.set_private_temp_directory(sandbox.temp_directory());
        }
        Ok(sandbox)
    }

    /// The directory that commands see as their temporary one.
    pub fn temp_directory(&self) -> &Path {
        &self.state.temp_directory
    }

    /// Returns a confined `bash -c SCRIPT`, which starts in `directory`.
    pub fn build_command(
        &self,
        script: &str,
        directory: &Path,
        access: &Access,
    ) -> Result<(Command, SpawnOptions)> {
        let restrictions = self.build_restrictions(access);
        let path_count = restrictions.secrets.len() + restrictions.read_only.len();
        ensure!(
            path_count <= MAX_RESTRICTED_PATHS,
            "the sandbox would have to protect {path_count} paths, over its limit of {MAX_RESTRICTED_PATHS}"
        );
        masks::write_git_settings(&self.workspace, &self.state, &restrictions.secrets)?;
        self.confine_script(script, directory, &restrictions)
    }

    /// Removes what a command with `Access::can_write_git` could leave to redirect git.
    pub fn clean_git_directory(&self) {
        git_directory::remove_redirection(&self.workspace.root.join(".git"));
    }

    fn confine_script(
        &self,
        script: &str,
        directory: &Path,
        restrictions: &Restrictions,
    ) -> Result<(Command, SpawnOptions)> {
        let (mut command, options) = self
            .backend
            .confine(restrictions, &self.view, &self.state)?;
        command
            .args(["-c", script])
            .current_dir(self.workspace.to_sandbox_path(directory));
        environment::remove_credentials(&mut command);
        environment::set_variables(
            &mut command,
            &self.workspace,
            &self.backend.get_directories(&self.workspace, &self.state),
            self.proxy.port(),
        );
        Ok((command, options))
    }

    fn build_restrictions(&self, access: &Access) -> Restrictions {
        let mut restrictions = Restrictions {
            is_read_only: access.is_read_only,
            secrets: access.scan.secrets.clone(),
            ..Restrictions::default()
        };
        if access.is_read_only {
            return restrictions;
        }
        let root = &self.workspace.root;
        for path in access
            .scan
            .protected_paths
            .iter()
            .chain(&self.view.git_directories)
            .cloned()
        {
            let is_git_directory = path.is_dir()
                && (path.ends_with(".git") || self.view.git_directories.contains(&path));
            if path.parent() != Some(root) && access.approved_paths.contains(&path) {
                continue;
            }
            if is_git_directory && access.can_write_git {
                restrictions
                    .read_only
                    .extend(git_directory::list_executable_settings(&path));
                restrictions.pinned.push(path);
            } else {
                restrictions.read_only.push(path);
            }
        }
        restrictions
            .read_only
            .extend_from_slice(&access.read_only_paths);
        restrictions
    }

    async fn verify_confinement(&self) -> Result<()> {
        let script = r#"echo >"$TMPDIR/probe"; test ! -w / && ! ls /proc/1/root/ 2>/dev/null"#;
        let (command, options) =
            self.confine_script(script, &self.workspace.root, &Restrictions::default())?;
        let mut command = RunningCommand::start(command, options).await?;
        let mut output = String::new();
        let exit_code = loop {
            match command.read_event().await {
                CommandEvent::Output(text) => output += &text,
                CommandEvent::Exited(code) => break code,
            }
        };
        ensure!(
            std::fs::remove_file(self.temp_directory().join("probe")).is_ok(),
            "a write in it failed: {}",
            output.trim()
        );
        ensure!(exit_code == 0, "it does not confine commands");
        Ok(())
    }
}

fn build_bash_command() -> Command {
    build_command_without_keys("bash")
}
