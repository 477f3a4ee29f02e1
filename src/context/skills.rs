//! Skills and prompt templates: Markdown files with front matter.

use crate::workspace::{Workspace, resolve_symlinks};
use crate::{text, text_file};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_DESCRIPTION_CHARS: usize = 1024;
/// Other agents' directories, under the project's root and under the user's home directory.
const SHARED_DIRECTORIES: [&str; 2] = [".agents", ".claude"];

/// A skill or a template.
#[derive(Clone, Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub body: String,
    /// The system prompt does not list it.
    pub is_user_only: bool,
}

#[derive(Debug, Default)]
pub struct SkillSet {
    pub skills: Vec<Skill>,
    pub templates: Vec<Skill>,
}

impl SkillSet {
    pub fn load_user_skills(workspace: &Workspace, warnings: &mut Vec<String>) -> Self {
        Loader {
            is_safe: &|_| true,
            warnings,
        }
        .load_all(&workspace.loom_home, &workspace.user_home)
    }

    pub fn load_project_skills(workspace: &Workspace, warnings: &mut Vec<String>) -> Self {
        let is_safe = &|path: &Path| workspace.contains(path) && !workspace.is_secret(path);
        Loader { is_safe, warnings }.load_all(&workspace.root.join(".loom"), &workspace.root)
    }

    /// Adds the entries of `other` whose names are unused.
    pub fn merge(&mut self, other: Self) {
        for (entries, new_entries) in [
            (&mut self.skills, other.skills),
            (&mut self.templates, other.templates),
        ] {
            entries.extend(new_entries);
            entries.sort_by(|left, right| left.name.cmp(&right.name));
            entries.dedup_by(|left, right| left.name == right.name);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum FileKind {
    Skill,
    Template,
}

struct Loader<'a> {
    /// Tests a path whose symlinks are resolved.
    is_safe: &'a dyn Fn(&Path) -> bool,
    warnings: &'a mut Vec<String>,
}

impl Loader<'_> {
    fn load_all(&mut self, loom_directory: &Path, shared_parent: &Path) -> SkillSet {
        let mut set = self.load_directory(loom_directory);
        for name in SHARED_DIRECTORIES {
            set.merge(self.load_directory(&shared_parent.join(name)));
        }
        set
    }

    fn load_directory(&mut self, directory: &Path) -> SkillSet {
        let mut set = SkillSet::default();
        for skill_directory in list_sorted_paths(&directory.join("skills")) {
            if let Some(path) = text_file::find_ignoring_case(&skill_directory, "SKILL.md") {
                set.skills.extend(self.load_file(
                    &path,
                    skill_directory.file_name(),
                    FileKind::Skill,
                ));
            }
        }
        for path in list_sorted_paths(&directory.join("commands")) {
            if path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            {
                set.templates
                    .extend(self.load_file(&path, path.file_stem(), FileKind::Template));
            }
        }
        set
    }

    /// An invalid file adds a warning.
    fn load_file(
        &mut self,
        path: &Path,
        default_name: Option<&OsStr>,
        kind: FileKind,
    ) -> Option<Skill> {
        match self.parse_file(path, &default_name?.to_string_lossy(), kind) {
            Ok(skill) => Some(skill),
            Err(error) => {
                self.warnings.push(format!("skipped {error:#}"));
                None
            }
        }
    }

    fn parse_file(&self, path: &Path, default_name: &str, kind: FileKind) -> Result<Skill> {
        let file_name = path.display();
        ensure!(
            (self.is_safe)(&resolve_symlinks(path)),
            "{file_name}: it is a link out of the project, or to a secret"
        );
        let source = text_file::read(path)?.unwrap_or_default();
        let (front_matter, body) =
            split_front_matter(source.trim_start()).with_context(|| file_name.to_string())?;
        let body = body.trim();
        let name = match front_matter.name.as_deref() {
            Some(name) if kind == FileKind::Skill && !name.trim().is_empty() => name,
            _ => default_name,
        };
        let description = match front_matter.description.as_deref() {
            Some(description) if !description.trim().is_empty() => description,
            _ if kind == FileKind::Skill => {
                bail!("{file_name}:1: its front matter has no `description`")
            }
            _ => body
                .lines()
                .next()
                .with_context(|| format!("{file_name}:1: it is empty"))?,
        };
        Ok(Skill {
            // The name becomes a command, which is one word.
            name: text::escape_controls(&join_words(name, "-")),
            description: text::format_preview(&join_words(description, " "), MAX_DESCRIPTION_CHARS),
            path: path.to_owned(),
            body: body.to_owned(),
            is_user_only: front_matter.disable_model_invocation,
        })
    }
}

fn join_words(text: &str, separator: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(separator)
}

fn list_sorted_paths(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    disable_model_invocation: bool,
}

/// Returns the front matter of `source`, which may have none, and the text after it.
fn split_front_matter(source: &str) -> Result<(FrontMatter, &str)> {
    let (first_line, rest) = source.split_once('\n').unwrap_or((source, ""));
    if first_line.trim() != "---" {
        return Ok((FrontMatter::default(), source));
    }
    let yaml: String = rest
        .split_inclusive('\n')
        .take_while(|line| line.trim() != "---")
        .collect();
    let body = rest[yaml.len()..]
        .strip_prefix("---")
        .context("the front matter that starts on line 1 has no closing `---`")?;
    // The newline replaces the opening `---`, so that an error has the file's line number.
    let front_matter = serde_saphyr::from_str::<Option<FrontMatter>>(&format!("\n{yaml}"))
        .or_else(|error| {
            let quoted_yaml: String = yaml.lines().map(quote_value).collect();
            serde_saphyr::from_str(&quoted_yaml)
                .map_err(|_| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
        })?;
    Ok((front_matter.unwrap_or_default(), body))
}

/// People write `description: Use when: …`, which is valid YAML only with quotes.
fn quote_value(line: &str) -> String {
    if let Some((key, value)) = line.split_once(": ")
        && !key.starts_with(' ')
        && !value.starts_with(['"', '\'', '|', '>'])
        && value.contains([':', '[', '`', '@', '*', '{'])
    {
        return format!("{key}: {}\n", serde_json::Value::from(value.trim()));
    }
    format!("{line}\n")
}
