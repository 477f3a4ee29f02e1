//! The macOS sandbox, which has never been run. It denies whatever it does not list.
//!
//! macOS has no namespaces, so commands share the machine's loopback, and caches are redirected
//! by variables.

use super::environment::Directories;
use super::state::StateDirectory;
use super::view::View;
use super::{Restrictions, user_config};
use crate::atomic::create_private_directory;
use crate::process::build_command_without_keys;
use crate::process::protocol::SpawnOptions;
use crate::workspace::{Workspace, resolve_symlinks};
use anyhow::Result;
use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The last matching rule takes precedence.
const BASE_PROFILE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read file-read-metadata ipc-posix-sem pseudo-tty)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/dtracehelper") (literal "/dev/ptmx")
  (regex #"^/dev/ttys[0-9]+$") (subpath "/dev/fd"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent"))"#;
const LOOPBACK_RULES: &str = r#"
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"#;
const CACHE_VARIABLES: [(&str, &str); 3] = [
    ("CARGO_HOME", "cargo"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", "gradle"),
];

pub(super) struct Backend {
    user_home: PathBuf,
}

impl Backend {
    /// Also returns the proxy's listener.
    pub async fn start(
        workspace: &Workspace,
        _: &View,
        state: &StateDirectory,
        _: &[u16],
    ) -> Result<(Self, Vec<TcpListener>)> {
        create_private_directory(&get_cache_directory(state))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        Ok((
            Self {
                user_home: workspace.user_home.clone(),
            },
            vec![listener],
        ))
    }

    pub fn confine(
        &self,
        restrictions: &Restrictions,
        view: &View,
        state: &StateDirectory,
    ) -> Result<(Command, SpawnOptions)> {
        let mut profile = Profile {
            text: BASE_PROFILE.into(),
            parameters: Vec::new(),
        };
        let cache_directory = get_cache_directory(state);
        let private_paths = [state.temp_directory.clone(), cache_directory.clone()];
        let public_files = user_config::list_public_files(&self.user_home);
        profile.add_rules(
            "allow file-read*",
            "subpath",
            view.readable
                .iter()
                .chain(&view.writable)
                .chain(&public_files),
        );
        if !restrictions.is_read_only {
            profile.text += LOOPBACK_RULES;
            profile.add_rules("allow file-write*", "subpath", &view.writable);
        }
        // The home directory has readable paths, and is otherwise denied by default.
        let hidden = view.hidden.iter().filter(|path| **path != self.user_home);
        profile.add_rules(
            "deny file-read* file-write*",
            "subpath",
            hidden.chain(&restrictions.secrets),
        );
        let own_paths = view.readable.iter().filter(|path| {
            view.hidden
                .iter()
                .any(|hidden| *hidden != self.user_home && path.starts_with(hidden))
        });
        profile.add_rules(
            "allow file-read*",
            "subpath",
            own_paths.chain([&state.get_support_directory()]),
        );
        profile.add_rules("allow file-read* file-write*", "subpath", &private_paths);
        profile.add_rules("deny file-write*", "subpath", &restrictions.read_only);
        // Renaming an ancestor would move a path out of its rule.
        let restricted = restrictions
            .read_only
            .iter()
            .chain(&restrictions.secrets)
            .chain(&restrictions.pinned);
        let mut ancestors: Vec<_> = restricted.flat_map(|path| path.ancestors()).collect();
        ancestors.sort();
        ancestors.dedup();
        profile.add_rules("deny file-write-unlink", "literal", ancestors);

        let mut command = build_command_without_keys("/usr/bin/sandbox-exec");
        for parameter in &profile.parameters {
            command.arg("-D").arg(parameter);
        }
        command.args(["-p", &profile.text, "bash"]);
        for (variable, name) in CACHE_VARIABLES {
            command.env(variable, cache_directory.join(name));
        }
        command.env("NPM_CONFIG_CACHE", cache_directory.join("npm"));
        Ok((command, SpawnOptions::default()))
    }

    pub fn get_directories(&self, _: &Workspace, state: &StateDirectory) -> Directories {
        Directories {
            temp: state.temp_directory.clone(),
            cache: get_cache_directory(state),
            support: state.get_support_directory(),
        }
    }
}

fn get_cache_directory(state: &StateDirectory) -> PathBuf {
    state.path.join("caches")
}

struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    /// Paths are passed as parameters, so that a file name cannot inject a rule.
    fn add_rules(
        &mut self,
        rule: &str,
        filter: &str,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) {
        for path in paths {
            let name = format!("P{}", self.parameters.len());
            self.text += &format!("\n({rule} ({filter} (param \"{name}\")))");
            let mut parameter = OsString::from(name + "=");
            parameter.push(resolve_symlinks(path.as_ref()));
            self.parameters.push(parameter);
        }
    }
}
