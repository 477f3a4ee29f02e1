//! Finds a project's test command from its files. It runs nothing.

mod python;
#[cfg(test)]
mod tests;

use super::check::{Check, Runner};
use crate::code::Language;
use crate::text_file;
use crate::workspace::Workspace;
use python::detect_python;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// With more packages than this and no hint at one of them, there is no check.
const MAX_PACKAGES: usize = 4;
/// The search for packages and for Python tests visits at most this many paths.
const MAX_VISITED_PATHS: usize = 2000;

#[derive(Debug, PartialEq)]
struct Package {
    directory: PathBuf,
    runner: Runner,
    command: String,
}

type Detector = fn(&Path, &Workspace) -> Option<Package>;

/// Returns the check of the packages that contain `paths`, or else that of the working directory.
pub fn detect_check(workspace: &Workspace, paths: &[PathBuf]) -> Option<Check> {
    if !workspace.is_project() {
        return None;
    }
    let mut origins: Vec<_> = paths
        .iter()
        .filter_map(|path| Some((path.parent()?, Language::from_path(path))))
        .collect();
    origins.dedup();
    let mut packages = Vec::new();
    for (directory, language) in origins.into_iter().take(MAX_VISITED_PATHS) {
        let package = find_enclosing_package(directory, language, workspace);
        packages.extend(package.filter(|package| !packages.contains(package)));
    }
    if packages.is_empty() {
        packages.extend(find_enclosing_package(
            &workspace.working_directory,
            None,
            workspace,
        ));
    }
    if packages.is_empty() && paths.is_empty() {
        packages = find_child_packages(workspace);
    }
    combine_packages(packages, workspace)
}

/// Each of several packages runs even if an earlier one fails.
fn combine_packages(packages: Vec<Package>, workspace: &Workspace) -> Option<Check> {
    let format_command = |package: &Package| match format_relative_path(
        &package.directory,
        &workspace.working_directory,
    ) {
        _ if package.directory == workspace.working_directory => Some(package.command.clone()),
        directory => Some(format!("cd {} && {}", directory?, package.command)),
    };
    let (runner, command) = match &packages[..] {
        [] => return None,
        [package] => (package.runner, format_command(package)?),
        _ => {
            let commands = packages
                .iter()
                .map(|package| Some(format!("({}) || status=1; ", format_command(package)?)));
            (
                Runner::Other,
                format!(
                    "status=0; {}exit $status",
                    commands.collect::<Option<String>>()?
                ),
            )
        }
    };
    Some(Check {
        command,
        is_configured: false,
        runner,
        directories: packages
            .into_iter()
            .map(|package| package.directory)
            .collect(),
    })
}

/// Returns `path` relative to `base`, quoted for the shell.
fn format_relative_path(path: &Path, base: &Path) -> Option<String> {
    let (depth, suffix) = base
        .ancestors()
        .enumerate()
        .find_map(|(depth, ancestor)| Some((depth, path.strip_prefix(ancestor).ok()?)))?;
    let suffix = suffix.to_str()?;
    let prefix = if depth == 0 && suffix.starts_with('-') {
        "./".into()
    } else {
        "../".repeat(depth)
    };
    shlex::try_quote((prefix + suffix).trim_end_matches('/'))
        .ok()
        .map(Into::into)
}

fn find_enclosing_package(
    directory: &Path,
    language: Option<Language>,
    workspace: &Workspace,
) -> Option<Package> {
    let find_with = |language| {
        iter_directories(directory, workspace)
            .find_map(|ancestor| detect_package(ancestor, language, workspace))
    };
    find_with(language).or_else(|| language.and_then(|_| find_with(None)))
}

fn find_child_packages(workspace: &Workspace) -> Vec<Package> {
    let walk = workspace
        .walk(&workspace.working_directory)
        .max_depth(Some(2))
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut packages: Vec<Package> = Vec::new();
    for entry in walk
        .flatten()
        .skip(1)
        .take(MAX_VISITED_PATHS)
        .filter(crate::workspace::is_directory_entry)
    {
        if packages
            .iter()
            .all(|package| !entry.path().starts_with(&package.directory))
        {
            packages.extend(detect_package(entry.path(), None, workspace));
        }
        if packages.len() > MAX_PACKAGES {
            return Vec::new();
        }
    }
    packages
}

fn detect_package(
    directory: &Path,
    language: Option<Language>,
    workspace: &Workspace,
) -> Option<Package> {
    let detectors: &[Detector] = match language {
        Some(Language::Rust) => &[detect_cargo],
        Some(Language::Python) => &[detect_python],
        Some(Language::JavaScript | Language::TypeScript | Language::Tsx) => &[detect_node],
        Some(Language::Go) => &[detect_go],
        Some(Language::Java) => &[detect_jvm],
        Some(Language::C) => &[detect_cmake, detect_make],
        Some(Language::Shell) | None => &[
            detect_cargo,
            detect_go,
            detect_python,
            detect_node,
            detect_jvm,
            detect_cmake,
            detect_make,
        ],
    };
    detectors
        .iter()
        .find_map(|detect| detect(directory, workspace))
}

/// Returns `directory` and its ancestors in the project.
fn iter_directories<'a>(
    directory: &'a Path,
    workspace: &'a Workspace,
) -> impl Iterator<Item = &'a Path> {
    directory
        .ancestors()
        .take_while(|ancestor| workspace.contains(ancestor))
}

fn read_text(directory: &Path, name: &str) -> Option<String> {
    text_file::read(&directory.join(name)).ok()?
}

fn create_package(directory: &Path, runner: Runner, command: impl Into<String>) -> Option<Package> {
    Some(Package {
        directory: directory.into(),
        runner,
        command: command.into(),
    })
}

/// A change to one crate can break the others of its workspace.
fn detect_cargo(directory: &Path, workspace: &Workspace) -> Option<Package> {
    read_text(directory, "Cargo.toml")?;
    let root = iter_directories(directory, workspace).find_map(|ancestor| {
        Some((
            ancestor,
            read_text(ancestor, "Cargo.toml").filter(|manifest| manifest.contains("[workspace"))?,
        ))
    });
    match root {
        Some((root, manifest)) if manifest.contains("members") => {
            create_package(root, Runner::Cargo, "cargo test --workspace --no-fail-fast")
        }
        _ => create_package(directory, Runner::Cargo, "cargo test --no-fail-fast"),
    }
}

fn detect_go(directory: &Path, _: &Workspace) -> Option<Package> {
    read_text(directory, "go.mod")?;
    create_package(directory, Runner::Go, "go test ./...")
}

fn detect_node(directory: &Path, workspace: &Workspace) -> Option<Package> {
    let source = read_text(directory, "package.json").unwrap_or_else(|| "{}".into());
    let Ok(manifest) = serde_json::from_str::<Value>(&source) else {
        // npm names the syntax error.
        return create_package(directory, Runner::Other, "npm test");
    };
    let Some(script) = manifest["scripts"]["test"]
        .as_str()
        .filter(|script| !script.contains("no test specified"))
    else {
        let is_test = |path: &PathBuf| {
            Language::from_path(path).is_some_and(Language::is_ecmascript)
                && path.to_string_lossy().contains("test")
        };
        let uses_node_runner = |path: PathBuf| {
            text_file::read(&path)
                .ok()
                .flatten()
                .is_some_and(|source| source.contains("node:test"))
        };
        let mut files = [directory.to_owned(), directory.join("test")]
            .into_iter()
            .flat_map(|parent| list_children(&parent))
            .filter(is_test);
        return files
            .any(uses_node_runner)
            .then(|| create_package(directory, Runner::Node, "node --test"))?;
    };
    let has_file = |name: &str| {
        iter_directories(directory, workspace).any(|ancestor| ancestor.join(name).exists())
    };
    let managers = [
        ("pnpm-lock.yaml", "pnpm test"),
        ("yarn.lock", "yarn test"),
        ("bun.lock", "bun run test"),
        ("bun.lockb", "bun run test"),
    ];
    let command = managers
        .iter()
        .find(|(lock_file, _)| has_file(lock_file))
        .map_or("npm test", |(_, command)| command);
    let runner = match script {
        "node --test" => Runner::Node,
        "jest" | "vitest" | "vitest run" => Runner::PackageScript,
        _ => Runner::Other,
    };
    // These would otherwise wait for changes.
    let prefix = if script.contains("react-scripts") {
        "CI=true "
    } else {
        ""
    };
    create_package(directory, runner, format!("{prefix}{command}")).filter(|_| {
        script
            .split(' ')
            .all(|word| word != "--watch" && word != "--watchAll")
    })
}

fn detect_jvm(directory: &Path, workspace: &Workspace) -> Option<Package> {
    let has_file =
        |directory: &Path, names: &[&str]| names.iter().any(|name| directory.join(name).is_file());
    let (names, wrapper, program, arguments): (&[&str], _, _, _) =
        if has_file(directory, &["pom.xml"]) {
            (&["pom.xml"], "mvnw", "mvn", "test -B")
        } else {
            (
                &[
                    "build.gradle",
                    "build.gradle.kts",
                    "settings.gradle",
                    "settings.gradle.kts",
                ],
                "gradlew",
                "gradle",
                "test --continue",
            )
        };
    // A module needs its siblings, so the build starts at the outermost one.
    let root = iter_directories(directory, workspace)
        .take_while(|ancestor| has_file(ancestor, names))
        .last()?;
    let program = if has_file(root, &[wrapper]) {
        format!("./{wrapper}")
    } else {
        program.into()
    };
    create_package(root, Runner::Other, format!("{program} {arguments}"))
}

fn detect_cmake(directory: &Path, _: &Workspace) -> Option<Package> {
    let source = read_text(directory, "CMakeLists.txt")?.to_lowercase();
    let has_tests = source.contains("project(")
        && (source.contains("enable_testing") || source.contains("include(ctest"));
    let command =
        "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure";
    create_package(directory, Runner::Other, command).filter(|_| has_tests)
}

fn detect_make(directory: &Path, _: &Workspace) -> Option<Package> {
    let source = ["GNUmakefile", "makefile", "Makefile"]
        .iter()
        .find_map(|name| read_text(directory, name))?;
    let has_target = |target: &&str| {
        source
            .lines()
            .filter_map(|line| line.split_once(':'))
            .any(|(names, rest)| {
                !names.starts_with(['\t', '#'])
                    && !rest.starts_with('=')
                    && names.split(' ').any(|name| name == *target)
            })
    };
    let target = ["test", "check"].into_iter().find(has_target)?;
    create_package(directory, Runner::Other, format!("make {target}"))
}

fn list_children(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .take(MAX_VISITED_PATHS)
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}
