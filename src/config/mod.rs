//! `config.toml`: the user's file, and the keys that a project may set.

pub mod last_models;
mod mode;
mod profile;
pub mod trust;

pub use mode::Mode;
pub use profile::Profile;

use crate::host::HostRule;
use crate::message::Arguments;
use crate::{text, text_file};
use anyhow::{Result, anyhow};
use serde::Deserialize;
use std::fmt;
use std::num::NonZero;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use toml::de::{DeTable, Deserializer};

const FILE_NAME: &str = "config.toml";
const MIN_CONTEXT_WINDOW: usize = 1024;
const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const DEFAULT_FIX_ATTEMPTS: u16 = 8;
const DEFAULT_KEEP_ALIVE_SECONDS: u32 = 30 * 60;
/// None of these keys selects where code is sent, or what runs without approval.
const PROJECT_KEYS: &[&str] = &[
    "model",
    "ctx",
    "think",
    "profile",
    "timeout",
    "check",
    "fix_attempts",
    "deny",
    "options",
];
const RESERVED_OPTIONS: &[&str] = &["num_ctx", "num_predict"];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    Off,
    On,
    Low,
    Medium,
    High,
    Max,
}

impl fmt::Display for ThinkingLevel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A context window of at least `MIN_CONTEXT_WINDOW` tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "usize")]
pub struct WindowSize(pub usize);

impl TryFrom<usize> for WindowSize {
    type Error = String;

    fn try_from(token_count: usize) -> Result<Self, String> {
        if token_count < MIN_CONTEXT_WINDOW {
            return Err(format!(
                "the window must be at least {MIN_CONTEXT_WINDOW} tokens"
            ));
        }
        Ok(Self(token_count))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub host: Option<String>,
    pub model: Option<String>,
    #[serde(rename = "ctx")]
    pub context_window: Option<WindowSize>,
    pub mode: Option<Mode>,
    #[serde(rename = "think")]
    pub thinking_level: Option<ThinkingLevel>,
    pub profile: Option<Profile>,
    keep_alive: Option<NonZero<u32>>,
    timeout: Option<NonZero<u32>>,
    pub check: Option<String>,
    fix_attempts: Option<u16>,
    repair: Option<bool>,
    #[serde(rename = "allow")]
    pub allowlist: Vec<String>,
    #[serde(rename = "deny")]
    pub denylist: Vec<String>,
    #[serde(rename = "allow_hosts")]
    pub allowed_hosts: Vec<HostRule>,
    pub sandbox_read: Vec<String>,
    pub sandbox_write: Vec<String>,
    pub options: Arguments,
    /// A cloud model is never used if a project selected it.
    #[serde(skip)]
    pub is_model_from_project: bool,
    /// Only a flag overrides the model or the window of a resumed session.
    #[serde(skip)]
    pub is_model_from_flag: bool,
    #[serde(skip)]
    pub is_window_from_flag: bool,
}

impl Config {
    pub fn load_user_config(loom_home: &Path) -> Result<Self> {
        match text_file::find_ignoring_case(loom_home, FILE_NAME) {
            Some(path) => load_file(&path, |_, _| true),
            None => Ok(Self::default()),
        }
    }

    /// Returns `None` if the project has no file. Each key that it may not set adds a warning.
    pub fn load_project_config(root: &Path, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let Some(path) = text_file::find_ignoring_case(&root.join(".loom"), FILE_NAME) else {
            return Ok(None);
        };
        let config = load_file(&path, |key, line| {
            let is_allowed = PROJECT_KEYS.contains(&key);
            if !is_allowed {
                warnings.push(format!(
                    "{}:{line}: `{key}` is ignored: a project may set only {}",
                    path.display(),
                    PROJECT_KEYS.join(", ")
                ));
            }
            is_allowed
        })?;
        Ok(Some(config))
    }

    /// Overrides each key that `project` sets.
    pub fn merge_project_config(&mut self, project: Self) {
        self.is_model_from_project = project.model.is_some();
        self.model = project.model.or(self.model.take());
        self.context_window = project.context_window.or(self.context_window);
        self.thinking_level = project.thinking_level.or(self.thinking_level);
        self.profile = project.profile.or(self.profile);
        self.timeout = project.timeout.or(self.timeout);
        self.check = project.check.or(self.check.take());
        self.fix_attempts = project.fix_attempts.or(self.fix_attempts);
        self.denylist.extend(project.denylist);
        self.options.extend(project.options);
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(
            self.timeout
                .map_or(DEFAULT_TIMEOUT_SECONDS, NonZero::get)
                .into(),
        )
    }

    pub fn has_timeout(&self) -> bool {
        self.timeout.is_some()
    }

    pub fn get_fix_attempts(&self) -> usize {
        self.fix_attempts.unwrap_or(DEFAULT_FIX_ATTEMPTS).into()
    }

    pub fn keep_alive(&self) -> Duration {
        Duration::from_secs(
            self.keep_alive
                .map_or(DEFAULT_KEEP_ALIVE_SECONDS, NonZero::get)
                .into(),
        )
    }

    pub fn is_repair_enabled(&self) -> bool {
        self.repair.unwrap_or(true)
    }
}

/// Loads the top-level keys for which `is_allowed(key, line_number)` is true.
fn load_file(path: &Path, mut is_allowed: impl FnMut(&str, usize) -> bool) -> Result<Config> {
    let source = text_file::read(path)?.unwrap_or_default();
    let get_line_number = |span: Option<Range<usize>>| {
        text::get_line_number(source.as_bytes(), span.map_or(0, |span| span.start))
    };
    let build_error = |span, message: &str| {
        let line_number = get_line_number(span);
        let line = source.lines().nth(line_number - 1).unwrap_or_default();
        let line = text::format_preview(line.trim(), 100);
        anyhow!("{}:{line_number}: {message}\n  in: {line}", path.display())
    };
    let mut table =
        DeTable::parse(&source).map_err(|error| build_error(error.span(), error.message()))?;
    let entries = std::mem::take(table.get_mut());
    for (key, value) in entries {
        if is_allowed(key.get_ref(), get_line_number(Some(key.span()))) {
            table.get_mut().insert(key, value);
        }
    }
    let options = table
        .get_ref()
        .get("options")
        .and_then(|options| options.get_ref().as_table());
    let mut option_keys = options.into_iter().flat_map(|options| options.keys());
    if let Some(key) = option_keys.find(|key| RESERVED_OPTIONS.contains(&key.get_ref().as_ref())) {
        return Err(build_error(
            Some(key.span()),
            "loom sets this option itself: use `ctx` for the window",
        ));
    }
    Config::deserialize(Deserializer::from(table))
        .map_err(|error| build_error(error.span(), error.message()))
}
