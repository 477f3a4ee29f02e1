//! What a command sees outside the project: the system, the toolchains and the package caches.

use super::{ExtraPaths, git_directory};
use crate::secrets::SECRET_PATHS;
use crate::workspace::Workspace;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[rustfmt::skip]
const SYSTEM_PATHS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap",
    "/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew", "/var/cache/fontconfig",
    "/System", "/Library", "/Applications", "/private/etc", "/private/var/db", "/private/var/select",
];
/// loom may run as root, who owns these. `/run` has the sockets of daemons.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/letsencrypt",
    "/run",
];
/// Relative to the user's home directory.
#[rustfmt::skip]
const HOME_TOOLCHAINS: &[&str] = &[
    ".rustup", ".nvm", ".volta", ".fnm", ".bun/bin", ".deno/bin", ".pyenv", ".virtualenvs", ".rbenv",
    ".rvm", ".asdf", ".sdkman", ".ghcup", ".dotnet", ".conda/envs", "miniconda3", "anaconda3",
    "miniforge3", "micromamba", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/fnm",
    ".local/share/mise", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/gem",
    ".local/share/virtualenvs", ".tool-versions", ".config/git/ignore",
];
#[rustfmt::skip]
const TOOLCHAIN_VARIABLES: &[&str] = &[
    "RUSTUP_HOME", "JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR",
    "ANDROID_HOME", "DOTNET_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "CARGO_HTTP_CAINFO",
];
/// What the programs in `PREFIX/bin` need from `PREFIX`.
const PREFIX_ENTRIES: &[&str] = &["bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// Each cache in the home directory, and the subdirectories of it that start with the user's content.
const CACHES: &[(&str, &[&str])] = &[
    (
        ".cache",
        &[
            "pip",
            "uv",
            "go-build",
            "node",
            "yarn",
            "deno",
            "pypoetry",
            "ms-playwright",
        ],
    ),
    (".cargo", &["registry", "git"]),
    (".npm", &["_cacache"]),
    (".m2", &["repository", "wrapper"]),
    (".gradle", &["caches", "wrapper"]),
    (".nuget", &["packages"]),
    (".yarn", &["berry"]),
    (".bun/install", &["cache"]),
    (".local/share/pnpm/store", &[]),
    ("go/pkg", &["mod"]),
];

/// A directory that commands can write, in place of the user's own.
#[derive(Debug)]
pub(super) struct Cache {
    pub path: PathBuf,
    /// Names its directory in the sandbox's state.
    pub name: String,
    /// The user's subdirectories, whose content commands see and can change only in their copy.
    pub inherited_names: Vec<&'static str>,
}

#[derive(Debug)]
pub(super) struct View {
    pub readable: BTreeSet<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// These take precedence over a readable or writable ancestor.
    pub hidden: Vec<PathBuf>,
    pub caches: Vec<Cache>,
    /// The directories that `.git` refers to, in a linked work tree or a submodule.
    pub git_directories: Vec<PathBuf>,
}

impl View {
    pub fn new(workspace: &Workspace, extra_paths: &ExtraPaths) -> Self {
        let home = &workspace.user_home;
        let mut readable: BTreeSet<_> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();
        readable.extend(HOME_TOOLCHAINS.iter().map(|name| home.join(name)));
        readable.extend(
            TOOLCHAIN_VARIABLES
                .iter()
                .filter_map(std::env::var_os)
                .map(PathBuf::from),
        );
        readable.extend(list_program_paths(workspace));
        readable.retain(|path| {
            path.is_absolute()
                && path
                    .canonicalize()
                    .is_ok_and(|path| !home.starts_with(path))
        });
        readable.extend(
            extra_paths
                .readable
                .iter()
                .filter(|path| path.exists())
                .cloned(),
        );
        readable.insert(workspace.get_output_directory());

        let git_directories = git_directory::find_external_directories(&workspace.root);
        let mut writable = vec![workspace.root.clone()];
        writable.extend(
            git_directories
                .iter()
                .chain(&extra_paths.writable)
                .filter(|path| path.exists())
                .cloned(),
        );

        let mut hidden: Vec<_> = SYSTEM_SECRETS.iter().map(PathBuf::from).collect();
        hidden.extend(SECRET_PATHS.iter().map(|name| home.join(name)));
        let home_entries = home
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        hidden.extend(home_entries.filter(|path| workspace.has_secret_name(path)));
        hidden.extend([home.clone(), workspace.loom_home.clone()]);
        hidden.retain(|path| {
            path.exists() && !extra_paths.readable.contains(path) && !writable.contains(path)
        });

        let mut caches = list_caches(home);
        caches.retain(|cache| !writable.iter().any(|path| cache.path.starts_with(path)));
        Self {
            readable,
            writable,
            hidden,
            caches,
            git_directories,
        }
    }
}

pub(super) fn get_cargo_home(user_home: &Path) -> PathBuf {
    let configured = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    configured.unwrap_or_else(|| user_home.join(".cargo"))
}

fn list_caches(home: &Path) -> Vec<Cache> {
    let to_cache = |&(name, inherited_names): &(&str, &[&'static str])| {
        let path = if name == ".cargo" {
            get_cargo_home(home)
        } else {
            home.join(name)
        };
        let inherited_names = inherited_names
            .iter()
            .copied()
            .filter(|name| path.join(name).is_dir())
            .collect();
        Cache {
            path,
            name: name.trim_start_matches('.').replace('/', "-"),
            inherited_names,
        }
    };
    CACHES.iter().map(to_cache).collect()
}

/// Returns the directories in `PATH`, the targets of their symlinks, and what their programs need.
fn list_program_paths(workspace: &Workspace) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for directory in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if ["/bin", "/sbin", "/usr/bin", "/usr/sbin"]
            .iter()
            .any(|system| directory == Path::new(system))
            || workspace.contains(&directory)
        {
            continue;
        }
        let entries = directory.read_dir().into_iter().flatten().flatten();
        for link in entries.filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|file_type| file_type.is_symlink())
        }) {
            if let Ok(target) = link.path().canonicalize() {
                paths.extend(target.parent().map(list_prefix_entries).unwrap_or_default());
                paths.push(target);
            }
        }
        paths.extend(list_prefix_entries(&directory));
        paths.push(directory);
    }
    paths
}

fn list_prefix_entries(directory: &Path) -> Vec<PathBuf> {
    match directory.parent() {
        Some(prefix) if directory.ends_with("bin") && prefix.join("conda-meta").is_dir() => {
            vec![prefix.to_owned()]
        }
        // A version manager, such as pyenv, keeps its programs beside its shims.
        Some(prefix) if directory.ends_with("shims") => vec![prefix.to_owned()],
        Some(prefix) if directory.ends_with("bin") => PREFIX_ENTRIES
            .iter()
            .map(|name| prefix.join(name))
            .collect(),
        _ => Vec::new(),
    }
}
