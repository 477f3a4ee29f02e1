//! The files that replace secrets in the sandbox, and the settings that make git ignore the substitution.

use super::state::StateDirectory;
use super::user_config;
use crate::workspace::Workspace;
use crate::{atomic, secrets, text};
use std::io;
use std::path::{Path, PathBuf};

const MASK_TEXT: &str = "# hidden by loom's sandbox\n";
const MAX_MASK_BYTES: u64 = 64 << 10;
pub(super) const ATTRIBUTES_FILE: &str = "git-attributes";
pub(super) const EXCLUDES_FILE: &str = "git-excludes";
/// With this filter, git reads a masked file as its version in the index.
/// Adding an untracked one fails.
pub(super) const GIT_FILTER_SETTINGS: [(&str, &str); 3] = [
    ("filter.loom-mask.clean", "git cat-file blob :%f"),
    ("filter.loom-mask.smudge", "cat"),
    ("filter.loom-mask.required", "true"),
];

/// Returns the name of the mask for the secret at `path`, in the support directory.
/// It has the secret's size, since git takes a file of another size as modified.
pub(super) fn create_mask(path: &Path, state: &StateDirectory) -> io::Result<String> {
    let size = path
        .metadata()
        .map_or(0, |metadata| metadata.len().min(MAX_MASK_BYTES)) as usize;
    let mut content = MASK_TEXT.as_bytes().to_vec();
    if path.ends_with(".npmrc") {
        content.splice(..0, user_config::redact_npmrc(path).into_bytes());
    }
    if path.ends_with(".git/config") {
        let config = std::fs::read_to_string(path)?;
        let public_lines = config
            .split_inclusive('\n')
            .filter(|line| !secrets::is_credential_setting(line));
        content = public_lines.collect::<String>().into_bytes();
    }
    content.resize(size, b'\n');
    let name = format!("mask-{}", text::compute_digest(&content));
    let mask_path = state.get_support_directory().join(&name);
    if !mask_path.exists() {
        std::fs::write(mask_path, content)?;
    }
    Ok(name)
}

/// Without these settings, `git commit -a` or `git add .` would commit a mask, and
/// `git log -p` would show a committed secret.
pub(super) fn write_git_settings(
    workspace: &Workspace,
    state: &StateDirectory,
    secret_paths: &[PathBuf],
) -> io::Result<()> {
    let mut attributes = user_config::read_git_file(workspace, state, "attributes");
    let mut excludes = user_config::read_git_file(workspace, state, "ignore");
    for glob in secrets::SECRET_GLOBS {
        attributes += &format!("{glob} -diff\n");
    }
    for path in secret_paths
        .iter()
        .filter_map(|path| path.strip_prefix(&workspace.root).ok())
    {
        // `?` matches one byte, so no other character needs an escape.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        let bytes = path.as_os_str().as_encoded_bytes().iter();
        let pattern: String = bytes
            .map(|&byte| {
                if is_plain(byte) {
                    char::from(byte)
                } else {
                    '?'
                }
            })
            .collect();
        attributes += &format!("/{pattern} filter=loom-mask -diff\n");
        excludes += &format!("/{pattern}\n");
    }
    for (name, content) in [(ATTRIBUTES_FILE, attributes), (EXCLUDES_FILE, excludes)] {
        let path = state.get_support_directory().join(name);
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&content) {
            atomic::write_private(&path, content.as_bytes())?;
        }
    }
    Ok(())
}
