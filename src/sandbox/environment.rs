//! The environment of a confined command.

use super::{masks, user_config};
use crate::secrets;
use crate::workspace::Workspace;
use std::path::PathBuf;
use std::process::Command;

/// These lead out of the sandbox, or to something that it does not have.
#[rustfmt::skip]
const REMOVED_VARIABLES: &[&str] = &[
    "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "ALL_PROXY", "all_proxy",
    "RUSTC_WRAPPER", "GIT_CONFIG_PARAMETERS", "npm_config_cache", "PIP_CACHE_DIR", "UV_CACHE_DIR",
    "GOCACHE", "GOMODCACHE",
];
#[rustfmt::skip]
const PROXY_VARIABLES: &[&str] = &[
    "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "npm_config_proxy",
    "npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY",
];
const LOOPBACK_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0";
const FIXED_VARIABLES: &[(&str, &str)] = &[
    ("NO_PROXY", LOOPBACK_HOSTS),
    ("no_proxy", LOOPBACK_HOSTS),
    ("NODE_USE_ENV_PROXY", "1"),
    // Each of these avoids a question about a host that the work does not need.
    ("DO_NOT_TRACK", "1"),
    ("NEXT_TELEMETRY_DISABLED", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_audit", "false"),
    // A package manager would retry a blocked connection for up to a minute.
    ("CARGO_NET_RETRY", "1"),
    ("PIP_RETRIES", "2"),
    ("npm_config_fetch_retry_mintimeout", "100"),
    ("npm_config_fetch_retry_maxtimeout", "500"),
];

/// The sandbox's directories, at the paths that commands see.
pub(super) struct Directories {
    pub temp: PathBuf,
    pub cache: PathBuf,
    pub support: PathBuf,
}

pub(super) fn remove_credentials(command: &mut Command) {
    for (name, value) in std::env::vars_os() {
        if secrets::is_credential(&name.to_string_lossy(), &value.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    for name in REMOVED_VARIABLES {
        command.env_remove(name);
    }
}

pub(super) fn set_variables(
    command: &mut Command,
    workspace: &Workspace,
    directories: &Directories,
    proxy_port: u16,
) {
    let Directories {
        temp,
        cache,
        support,
    } = directories;
    command.envs(FIXED_VARIABLES.iter().copied());
    for name in PROXY_VARIABLES {
        command.env(name, format!("http://127.0.0.1:{proxy_port}"));
    }
    command.env("TMPDIR", temp);
    command.env("XDG_CACHE_HOME", cache);
    command.env("XDG_STATE_HOME", cache.join("state"));
    command.env(
        "npm_config_userconfig",
        support.join(user_config::NPM_CONFIG_FILE),
    );
    let has_outer_target = std::env::var_os("CARGO_TARGET_DIR")
        .is_some_and(|path| !workspace.contains(&workspace.resolve_path(path)));
    let has_outer_workspace = workspace
        .root
        .ancestors()
        .skip(1)
        .any(|directory| directory.join("Cargo.toml").exists());
    if has_outer_target || has_outer_workspace {
        command.env("CARGO_TARGET_DIR", cache.join("cargo-target"));
    }

    command.env(
        "GIT_CONFIG_GLOBAL",
        support.join(user_config::GIT_CONFIG_FILE),
    );
    let mut git_settings = vec![
        ("core.attributesFile", support.join(masks::ATTRIBUTES_FILE)),
        ("core.excludesFile", support.join(masks::EXCLUDES_FILE)),
    ];
    git_settings.extend(masks::GIT_FILTER_SETTINGS.map(|(key, value)| (key, value.into())));
    command.env("GIT_CONFIG_COUNT", git_settings.len().to_string());
    for (index, (key, value)) in git_settings.iter().enumerate() {
        command.env(format!("GIT_CONFIG_KEY_{index}"), key);
        command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
}
