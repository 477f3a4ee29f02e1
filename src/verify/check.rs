//! A check's command, and the forms of it that run only some tests.

use crate::code::{self, Language};
use crate::shell::{Requirement, Script};
use crate::text_file;
use crate::workspace::Workspace;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A runner that prints after each test and then is silent for this long has hung.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// With more test files than this, a selection is no faster than the whole check.
const MAX_SELECTED_FILES: usize = 20;

const SLOW_DURATION: Duration = Duration::from_secs(60);
/// A check of unknown duration counts as slow if it has more test files.
const MAX_FAST_TEST_FILES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Runner {
    Cargo,
    Pytest,
    Unittest,
    /// `node --test`.
    Node,
    /// A package script that takes test files, such as Jest.
    PackageScript,
    Go,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// It starts in the working directory.
    pub command: String,
    /// The user has given the command.
    pub is_configured: bool,
    pub(super) runner: Runner,
    /// The directories in which its runners start.
    pub(super) directories: Vec<PathBuf>,
}

/// How to run a check that may be slow.
#[derive(Default)]
pub struct CheckPlan {
    /// These run first.
    pub affected_tests: Option<Check>,
    /// The whole check's time, if that is known and over `SLOW_DURATION`.
    pub slow_duration: Option<Duration>,
}

impl CheckPlan {
    /// `paths` are the files that the turn concerns.
    pub fn new(check: &Check, paths: &[PathBuf], workspace: &Workspace) -> Self {
        let duration = super::durations::load_duration(check, workspace);
        if check.is_configured || duration.is_some_and(|duration| duration <= SLOW_DURATION) {
            return Self::default();
        }
        let test_files = check.list_test_files(workspace);
        if duration.is_none() && test_files.len() <= MAX_FAST_TEST_FILES {
            return Self::default();
        }
        Self {
            affected_tests: check.select_affected_tests(&test_files, paths),
            slow_duration: duration,
        }
    }
}

impl Check {
    pub fn from_command(command: &str, workspace: &Workspace) -> Self {
        Self {
            command: command.trim().into(),
            is_configured: true,
            runner: Runner::Other,
            directories: vec![workspace.working_directory.clone()],
        }
    }

    /// Returns true if it needs a daemon such as Docker, which is outside any sandbox or overlay.
    pub fn needs_host(&self) -> bool {
        Script::parse(&self.command).find_requirement() == Requirement::Host
    }

    pub fn get_max_silence(&self) -> Option<Duration> {
        matches!(
            self.runner,
            Runner::Pytest | Runner::Unittest | Runner::Node
        )
        .then_some(MAX_SILENCE)
    }

    /// Returns the check for only the tests in `paths`, or `None` if the runner cannot select them.
    pub fn select_files(&self, paths: &[PathBuf]) -> Option<Self> {
        let directory = self.directories.first()?;
        let mut names = Vec::new();
        for path in paths {
            let path = path.strip_prefix(directory).ok()?;
            names.push(match self.runner {
                Runner::Go => format!("./{}", path.parent()?.to_str()?),
                Runner::Cargo if path.parent()? == "tests" => {
                    format!("--test={}", path.file_stem()?.to_str()?)
                }
                Runner::Cargo
                    if path.starts_with("src") && directory.join("src/lib.rs").exists() =>
                {
                    "--lib".into()
                }
                Runner::Cargo | Runner::Other => return None,
                _ if path.to_str()?.starts_with('-') => return None,
                _ => path.to_str()?.to_owned(),
            });
        }
        names.sort();
        names.dedup();
        if !(1..=MAX_SELECTED_FILES).contains(&names.len()) {
            return None;
        }
        let program = match self.runner {
            Runner::Unittest => self.command.split(" discover").next()?.to_owned(),
            Runner::Go => self.command.trim_end_matches(" ./...").to_owned(),
            Runner::Node | Runner::PackageScript
                if self.command.ends_with("npm test") && !self.command.ends_with("pnpm test") =>
            {
                format!("{} --", self.command)
            }
            _ => self.command.clone(),
        };
        let arguments = shlex::try_join(names.iter().map(String::as_str)).ok()?;
        Some(Self {
            command: format!("{program} {arguments}"),
            ..self.clone()
        })
    }

    /// Returns the test files that this check runs.
    fn list_test_files(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let is_test_file = |path: &PathBuf| {
            self.directories
                .iter()
                .any(|directory| path.starts_with(directory))
                && Language::from_path(path).is_some()
                && path
                    .file_name()
                    .is_some_and(|name| name != "conftest.py" && name != "__init__.py")
                && code::is_project_test(path, workspace)
        };
        workspace.iter_paths().filter(is_test_file).collect()
    }

    /// Returns the check for those of `test_files` that are in `paths` or name a module in `paths`.
    fn select_affected_tests(&self, test_files: &[PathBuf], paths: &[PathBuf]) -> Option<Self> {
        let stems: Vec<_> = paths
            .iter()
            .filter_map(|path| path.file_stem()?.to_str())
            .collect();
        let has_same_name = |file: &Path| {
            file.file_stem().is_some_and(|name| {
                stems
                    .iter()
                    .any(|stem| name.to_string_lossy().contains(stem))
            })
        };
        let has_reference = |file: &Path| {
            let source = text_file::read(file).ok().flatten().unwrap_or_default();
            super::source_file::iter_identifiers(&source)
                .any(|identifier| stems.contains(&identifier))
        };
        let select = |predicate: &dyn Fn(&Path) -> bool| {
            let files: Vec<_> = test_files
                .iter()
                .filter(|file| predicate(file))
                .cloned()
                .collect();
            self.select_files(&files)
        };
        select(&|file| has_same_name(file) || has_reference(file))
            .or_else(|| select(&has_same_name))
    }
}
