//! Chooses between pytest, unittest and a plain script, and finds the interpreter.

use super::{
    MAX_VISITED_PATHS, Package, Runner, create_package, format_relative_path, iter_directories,
    list_children, read_text,
};
use crate::text_file;
use crate::workspace::Workspace;
use std::path::{Path, PathBuf};

const MAX_INSPECTED_FILES: usize = 20;
/// A project that needs more commands has a test runner of its own.
const MAX_JOINED_COMMANDS: usize = 8;
const RUNNER_SCRIPTS: [&str; 2] = ["runtests.py", "tests/runtests.py"];
const PYTHON_MARKERS: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "pytest.ini",
    "tox.ini",
    "pytest.toml",
    "manage.py",
];

pub(super) fn detect_python(directory: &Path, workspace: &Workspace) -> Option<Package> {
    let has_marker = |directory: &Path| {
        PYTHON_MARKERS
            .iter()
            .any(|name| directory.join(name).is_file())
    };
    let is_top = directory == workspace.root || directory == workspace.working_directory;
    if !has_marker(directory) && (!is_top || iter_directories(directory, workspace).any(has_marker))
    {
        return None;
    }
    let test_files = list_test_files(directory, has_marker(directory), workspace);
    let first_file = test_files.first()?;
    let sources = test_files
        .iter()
        .take(MAX_INSPECTED_FILES)
        .filter_map(|path| text_file::read(path).ok()?);
    let source: String = sources.collect();
    let environment = iter_directories(directory, workspace)
        .flat_map(|ancestor| [".venv", "venv", "env"].map(|name| ancestor.join(name)))
        .find(|path| path.join("pyvenv.cfg").is_file());
    let python = match &environment {
        Some(environment) => format_relative_path(&environment.join("bin/python"), directory)?,
        None if directory.join("uv.lock").exists() => "uv run python".into(),
        None if directory.join("poetry.lock").exists() => "poetry run python".into(),
        None => "python3".into(),
    };
    let mentions_pytest =
        |name: &&str| read_text(directory, name).is_some_and(|text| text.contains("pytest"));
    let uses_pytest = source.contains("pytest")
        || directory.join("conftest.py").exists()
        || PYTHON_MARKERS.iter().any(mentions_pytest)
        || has_pytest(environment.as_deref());
    let format_path = |path: &Path| format_relative_path(path, directory);
    let has_name = |suffix: &str| {
        test_files
            .iter()
            .all(|path| path.to_string_lossy().ends_with(suffix))
    };
    let mut test_directories: Vec<_> = test_files.iter().filter_map(|path| path.parent()).collect();
    test_directories.sort();
    test_directories.dedup();
    let (runner, command) =
        if directory.join("manage.py").is_file() && !PYTHON_MARKERS.iter().any(mentions_pytest) {
            (Runner::Other, format!("{python} manage.py test"))
        } else if !source.contains("def test")
            && !source.contains("import pytest")
            && test_directories == [directory]
        {
            let commands = test_files
                .iter()
                .map(|path| Some(format!("{python} {}", format_path(path)?)));
            (
                Runner::Other,
                commands.collect::<Option<Vec<_>>>()?.join(" && "),
            )
        } else if (uses_pytest || !source.contains("TestCase")) && has_name("/tests.py") {
            (
                Runner::Pytest,
                format!("{python} -m pytest -q {}", format_path(first_file)?),
            )
        } else if uses_pytest || !source.contains("TestCase") {
            (Runner::Pytest, format!("{python} -m pytest -q"))
        } else {
            let is_importable = |path: &Path| {
                path.ancestors()
                    .take_while(|ancestor| *ancestor != directory)
                    .all(|package| package.join("__init__.py").exists())
            };
            let pattern = if has_name("_test.py") {
                " -p '*_test.py'"
            } else {
                ""
            };
            let format_command = |path: &Path| match (is_importable(path), pattern) {
                (true, "") => Some(format!("{python} -m unittest")),
                (true, _) => Some(format!("{python} -m unittest discover{pattern}")),
                (false, _) => Some(format!(
                    "{python} -m unittest discover -s {}{pattern}",
                    format_path(path)?
                )),
            };
            let mut commands: Vec<_> = test_directories
                .into_iter()
                .map(format_command)
                .collect::<Option<_>>()?;
            commands.sort();
            commands.dedup();
            (Runner::Unittest, commands.join(" && "))
        };
    if command.matches(" && ").count() >= MAX_JOINED_COMMANDS {
        let script = RUNNER_SCRIPTS
            .iter()
            .find(|name| directory.join(name).is_file())?;
        return create_package(directory, Runner::Other, format!("{python} {script}"));
    }
    create_package(directory, runner, command)
}

/// Without `is_package`, the tests of a package further down do not count.
fn list_test_files(directory: &Path, is_package: bool, workspace: &Workspace) -> Vec<PathBuf> {
    let is_test = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with("_test.py")
            || name == "tests.py"
            || (name.starts_with("test_") && name.ends_with(".py"))
    };
    let list_tree = |root: &Path| {
        let walk = workspace
            .walk_filtered(root, |path| !path.ends_with("site-packages"))
            .build();
        walk.flatten()
            .take(MAX_VISITED_PATHS)
            .map(ignore::DirEntry::into_path)
    };
    let test_trees = ["tests", "test"]
        .into_iter()
        .flat_map(|name| list_tree(&directory.join(name)));
    let mut paths: Vec<_> = list_children(directory)
        .into_iter()
        .chain(test_trees)
        .filter(is_test)
        .collect();
    if paths.is_empty() && is_package {
        paths = list_tree(directory).filter(is_test).collect();
    }
    paths.sort();
    paths
}

fn has_pytest(environment: Option<&Path>) -> bool {
    let directories = match environment {
        Some(environment) => vec![environment.join("bin")],
        None => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    directories
        .iter()
        .find(|directory| directory.join("python3").exists())
        .is_some_and(|directory| directory.join("pytest").exists())
}
