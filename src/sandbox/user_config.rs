//! Copies of the user's settings for git and the package managers, without credentials.

use super::state::StateDirectory;
use super::view::get_cargo_home;
use crate::workspace::Workspace;
use crate::{git, secrets};
use std::io;
use std::path::{Path, PathBuf};

pub(super) const GIT_CONFIG_FILE: &str = "gitconfig";
pub(super) const NPM_CONFIG_FILE: &str = "npmrc";
/// These hold credentials or refer to files that the sandbox does not have.
const OMITTED_GIT_SECTIONS: &[&str] = &[
    "credential",
    "http",
    "url",
    "sendemail",
    "include",
    "includeif",
];
/// Each git setting that names a file of the user's, and that file's default name.
const GIT_FILE_SETTINGS: [(&str, &str); 2] = [
    ("core.excludesfile", "ignore"),
    ("core.attributesfile", "attributes"),
];
/// A value such as `true`, `none` or `7` is too short to be a credential.
const MAX_SWITCH_BYTES: usize = 5;
const NPM_KEY_ENDINGS: &[&str] = &["registry", "linker", "cafile", "prefix", "loglevel"];

pub(super) fn write_copies(workspace: &Workspace, state: &StateDirectory) -> io::Result<()> {
    let directory = state.get_support_directory();
    let mut git_config = String::new();
    for (key, value) in git::list_global_settings(&workspace.root) {
        if let Some((_, name)) = GIT_FILE_SETTINGS
            .iter()
            .find(|(setting, _)| *setting == key)
        {
            let _ = std::fs::copy(workspace.resolve_path(&value), directory.join(name));
        }
        git_config.extend(format_git_setting(&key, &value));
    }
    std::fs::write(directory.join(GIT_CONFIG_FILE), git_config)?;
    std::fs::write(
        directory.join(NPM_CONFIG_FILE),
        redact_npmrc(&workspace.user_home.join(".npmrc")),
    )
}

/// Returns the user's global `ignore` or `attributes` file, with a final newline.
pub(super) fn read_git_file(workspace: &Workspace, state: &StateDirectory, name: &str) -> String {
    let paths = [
        state.get_support_directory().join(name),
        workspace.user_home.join(".config/git").join(name),
    ];
    paths
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok())
        .unwrap_or_default()
        + "\n"
}

/// Returns the settings files of pip, uv and Cargo that have no credential.
pub(super) fn list_public_files(user_home: &Path) -> Vec<PathBuf> {
    let names = [
        ".config/pip/pip.conf",
        ".pip/pip.conf",
        ".config/uv/uv.toml",
    ];
    let mut paths = names.map(|name| user_home.join(name)).to_vec();
    paths.push(get_cargo_home(user_home).join("config.toml"));
    let has_credential = |line: &str| {
        line.split_once('=')
            .is_some_and(|(key, value)| secrets::is_credential(key, value.trim()))
    };
    paths.retain(|path| {
        std::fs::read_to_string(path).is_ok_and(|content| !content.lines().any(has_credential))
    });
    paths
}

/// Returns the registries and the switches in the `.npmrc` at `path`.
pub(super) fn redact_npmrc(path: &Path) -> String {
    let is_public = |line: &&str| {
        let (key, value) = line.split_once('=').unwrap_or_default();
        let is_known = NPM_KEY_ENDINGS
            .iter()
            .any(|ending| key.trim().ends_with(ending));
        (is_known || (1..=MAX_SWITCH_BYTES).contains(&value.trim().len()))
            && !secrets::is_credential(key, value)
    };
    let content = std::fs::read_to_string(path).unwrap_or_default();
    content
        .lines()
        .filter(is_public)
        .map(|line| format!("{line}\n"))
        .collect()
}

fn format_git_setting(key: &str, value: &str) -> Option<String> {
    let (section, rest) = key.split_once('.')?;
    if OMITTED_GIT_SECTIONS.contains(&section) || secrets::is_credential(key, value) {
        return None;
    }
    let quote = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
        )
    };
    Some(match rest.rsplit_once('.') {
        Some((subsection, name)) => format!(
            "[{section} {}]\n{name} = {}\n",
            quote(subsection),
            quote(value)
        ),
        None => format!("[{section}]\n{rest} = {}\n", quote(value)),
    })
}
