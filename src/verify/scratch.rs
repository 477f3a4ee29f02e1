//! Runs a check on another version of the project, without changing the working tree.
//!
//! An overlay shows that version at the project's own path, so builds are incremental and absolute
//! paths work. Where the system allows none, the check runs in a copy.

use super::{Check, Report, project_copy};
use crate::event::{Cancelled, TurnContext};
use crate::process::protocol::{ProjectOverlay, SpawnOptions};
use crate::process::{self, CommandEvent, CommandResult, ExitReason, RunningCommand};
use crate::project_scan::ProjectScan;
use crate::sandbox::{Access, Sandbox};
use crate::workspace::{Workspace, get_modified_time};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use tempfile::TempDir;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// The content of each file that differs from the working tree. `None` if it is absent.
pub type FileVersions = BTreeMap<PathBuf, Option<Vec<u8>>>;

pub struct Scratch<'a> {
    workspace: &'a Workspace,
    context: &'a TurnContext<'a>,
    confinement: Option<(&'a Sandbox, Access)>,
    /// Has `tree`, which is the overlay's upper layer or the copy, and the overlay's `work`.
    directory: TempDir,
    pub is_overlay: bool,
    versions: FileVersions,
}

impl<'a> Scratch<'a> {
    pub async fn create(
        workspace: &'a Workspace,
        sandbox: Option<&'a Sandbox>,
        context: &'a TurnContext<'a>,
    ) -> Result<Self> {
        let parent = sandbox.map_or_else(std::env::temp_dir, |sandbox| {
            sandbox.temp_directory().into()
        });
        let mut access = Access::default();
        if sandbox.is_some() {
            access.scan = ProjectScan::new(workspace);
            access.scan.remove_tracked_fixtures(&workspace.root);
        }
        let mut scratch = Self {
            workspace,
            context,
            directory: TempDir::with_prefix_in("loom-check-", parent.canonicalize()?)?,
            confinement: sandbox.map(|sandbox| (sandbox, access)),
            is_overlay: true,
            versions: FileVersions::new(),
        };
        for name in ["tree", "work"] {
            crate::atomic::create_private_directory(&scratch.directory.path().join(name))?;
        }
        let probe = scratch.run_command("touch .", PROBE_TIMEOUT).await;
        context.check_cancelled()?;
        if !probe.is_ok_and(|result| result.exit_reason == ExitReason::Exited(0)) {
            scratch.switch_to_copy().await?;
        }
        tracing::info!(is_overlay = scratch.is_overlay, "scratch");
        Ok(scratch)
    }

    /// Runs `check` on the working tree with `versions`.
    pub async fn run_check(
        &mut self,
        check: &Check,
        versions: &FileVersions,
        timeout: Duration,
    ) -> Result<Report> {
        self.apply_versions(versions)?;
        let result = self.run_command(&check.command, timeout).await?;
        Ok(Report::parse(&result, check, self.workspace))
    }

    async fn switch_to_copy(&mut self) -> Result<()> {
        self.is_overlay = false;
        let mut secrets = Vec::new();
        if let Some((_, access)) = &mut self.confinement {
            secrets.clone_from(&access.scan.secrets);
            access.read_only_paths.push(self.workspace.root.clone());
        }
        let workspace = self.workspace.clone();
        let tree = self.get_tree();
        let copy = move |cancel_token: &_| {
            project_copy::copy_project(&workspace, &tree, &secrets, cancel_token)
        };
        self.context
            .run_blocking(copy)
            .await?
            .context("cannot copy the project")
    }

    fn get_tree(&self) -> PathBuf {
        self.directory.path().join("tree")
    }

    /// Returns the directory that commands see in place of the project's root.
    fn get_visible_root(&self) -> PathBuf {
        if self.is_overlay {
            self.workspace.root.clone()
        } else {
            self.workspace.to_sandbox_path(&self.get_tree())
        }
    }

    /// A file that returns to the working tree's content is written too, since a build tool
    /// notices only a newer modification time.
    fn apply_versions(&mut self, versions: &FileVersions) -> Result<()> {
        for path in self
            .versions
            .keys()
            .filter(|path| !versions.contains_key(*path))
        {
            self.write_file(path, std::fs::read(path).ok().as_deref())?;
        }
        for (path, content) in versions
            .iter()
            .filter(|(path, content)| self.versions.get(*path) != Some(content))
        {
            self.write_file(path, content.as_deref())?;
        }
        self.versions.clone_from(versions);
        Ok(())
    }

    fn write_file(&self, path: &Path, content: Option<&[u8]>) -> Result<()> {
        let target = self
            .get_tree()
            .join(path.strip_prefix(&self.workspace.root)?);
        let parent = target.parent().context("it has no directory")?;
        // A command may have replaced a directory with a symlink that leads out of the tree.
        anyhow::ensure!(
            crate::workspace::resolve_symlinks(parent) == parent,
            "{} is a symlink",
            parent.display()
        );
        std::fs::create_dir_all(parent)?;
        let _ = std::fs::remove_file(&target);
        let Some(content) = content else {
            return if self.is_overlay {
                create_whiteout(&target)
            } else {
                Ok(())
            };
        };
        let mut file = File::create_new(&target)?;
        std::io::Write::write_all(&mut file, content)?;
        if let Ok(metadata) = path.metadata() {
            file.set_permissions(metadata.permissions())?;
        }
        // Python takes a file of the same size and second as unchanged.
        let next_second = get_modified_time(path).map(|time| time + Duration::from_secs(1));
        if let Some(time) = next_second.filter(|time| *time > SystemTime::now()) {
            file.set_modified(time)?;
        }
        Ok(())
    }

    fn build_command(&self, script: &str) -> Result<(Command, SpawnOptions)> {
        let Workspace {
            root,
            working_directory,
            ..
        } = self.workspace;
        let visible_root = self.get_visible_root();
        let script = script.replace(&*root.to_string_lossy(), &visible_root.to_string_lossy());
        let directory = visible_root.join(working_directory.strip_prefix(root)?);
        let (mut command, mut options) = match &self.confinement {
            Some((sandbox, access)) => sandbox.build_command(&script, &directory, access)?,
            None => (
                process::build_shell_command(&script, &directory),
                SpawnOptions::default(),
            ),
        };
        command.envs(process::CHECK_ENVIRONMENT);
        let layers = self.workspace.to_sandbox_path(self.directory.path());
        // A shared build directory would keep a candidate's build products.
        if std::env::var_os("CARGO_TARGET_DIR").is_some()
            || command
                .get_envs()
                .any(|(name, _)| name == "CARGO_TARGET_DIR")
        {
            command.env("CARGO_TARGET_DIR", layers.join("target"));
        }
        if self.is_overlay {
            options.overlay = Some(ProjectOverlay {
                root: root.into(),
                layers: layers.into(),
            });
        } else {
            // An editable install refers to the working tree.
            let inherited = std::env::var("PYTHONPATH")
                .unwrap_or_default()
                .replace(&*root.to_string_lossy(), &visible_root.to_string_lossy());
            let paths = std::env::split_paths(&inherited)
                .chain([visible_root.join("src"), visible_root.clone()]);
            command.env("PYTHONPATH", std::env::join_paths(paths)?);
        }
        Ok((command, options))
    }

    async fn run_command(&self, script: &str, timeout: Duration) -> Result<CommandResult> {
        let (command, options) = self.build_command(script)?;
        let start_time = Instant::now();
        let mut command = RunningCommand::start(command, options).await?;
        let wait_for_exit = async {
            loop {
                if let CommandEvent::Exited(code) = command.read_event().await {
                    return ExitReason::Exited(code);
                }
            }
        };
        let result: Result<_, Cancelled> = self
            .context
            .run_cancellable(tokio::time::timeout(timeout, wait_for_exit))
            .await;
        let duration = start_time.elapsed();
        command.terminate().await;
        let exit_reason = result?.unwrap_or(ExitReason::TimedOut(timeout));
        let output = command.finish(|_| {}).await.into_text();
        let output = output.replace(
            &*self.get_visible_root().to_string_lossy(),
            &self.workspace.root.to_string_lossy(),
        );
        Ok(CommandResult {
            output,
            exit_reason,
            duration,
        })
    }
}

impl Drop for Scratch<'_> {
    /// The kernel creates this directory without permissions, so a recursive removal fails on it.
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(self.directory.path().join("work/work"));
    }
}

/// Hides the lower layer's file at `path`.
#[cfg(target_os = "linux")]
fn create_whiteout(path: &Path) -> Result<()> {
    use rustix::fs::{CWD, FileType, Mode};
    Ok(rustix::fs::mknodat(
        CWD,
        path,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn create_whiteout(_: &Path) -> Result<()> {
    anyhow::bail!("this system has no overlays")
}
