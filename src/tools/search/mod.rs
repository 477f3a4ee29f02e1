//! `search`: finds matching lines with ripgrep's libraries. The result is sorted and bounded.

mod excerpts;
pub mod phrases;

use super::edit::escapes;
use super::{BuiltInTool, PathRole, PrepareContext, PreparedCall, ToolKind, ToolOutput};
use crate::project_scan::ProjectScan;
use crate::workspace::Workspace;
use crate::{secrets, text, tokens};
use anyhow::{Context, Result, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Bytes;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use ignore::WalkState;
use ignore::overrides::{Override, OverrideBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};
use tokio_util::sync::CancellationToken;

const MAX_SHOWN_MATCHES: usize = 100;
/// The bytes of a long line that are shown on each side of the match's start.
const EXCERPT_RADIUS: usize = 120;
const MAX_CONTEXT_LINES: usize = 100;
const MAX_LINE_BYTES: usize = 16 << 20;
/// Cancellation is checked once for this many matches in a file.
const MATCHES_PER_CANCEL_CHECK: usize = 1024;

/// Returns the output of a search for a pattern that has no match, or `None` for the default.
pub type SearchFallback = fn(&Query, &str) -> Option<ToolOutput>;

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Search {
    pub pattern: String,
    pub path: Option<String>,
    pub glob: Option<String>,
    pub context: Option<usize>,
}

impl BuiltInTool for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str = "Find a regex or text in the files. Lower case matches any case. context is the \
        number of lines around each match. A description in words finds related definitions.";
    const SHORT_DESCRIPTION: &str = "Find text or a regex in all files.";
    const KIND: ToolKind = ToolKind::Search;
    const ADVANCED_ARGUMENTS: &[&str] = &["context"];
    const ALIASES: &[&str] = &[
        "Grep",
        "grep",
        "rg",
        "search_files",
        "grep_search",
        "search_file_content",
    ];
    const PATH_ROLE: Option<PathRole> = Some(PathRole::Directory);

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        let Self {
            pattern,
            path,
            glob,
            context: context_lines,
        } = self;
        let context_lines = context_lines.unwrap_or(0);
        ensure!(
            context_lines <= MAX_CONTEXT_LINES,
            "context is at most {MAX_CONTEXT_LINES}. Use read_file for more lines."
        );
        escapes::check_control_chars("pattern", &pattern, b"")?;
        let (matcher, is_regex) = build_matcher(&pattern)?;
        let max_tokens = context.max_result_tokens;
        let skips_secrets = !context.policy.is_unrestricted();
        let fallback = context.search_fallback;
        Ok(PreparedCall::from_read(
            &path.unwrap_or_default(),
            context,
            move |root, workspace, cancel_token| {
                let glob = glob.as_deref().unwrap_or_default();
                let query = Query {
                    matcher: &matcher,
                    root,
                    workspace,
                    is_regex,
                    glob,
                    context_lines,
                    max_tokens,
                    skips_secrets,
                    cancel_token,
                };
                let matches = query.find_matches()?;
                if matches.total_count == 0
                    && let Some(output) = fallback(&query, &pattern)
                {
                    return Ok(output);
                }
                Ok(query.format_matches(matches))
            },
        ))
    }
}

fn build_searcher() -> Searcher {
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .build()
}

/// Also returns whether `pattern` is a valid regex. If it is not, it matches as plain text.
fn build_matcher(pattern: &str) -> Result<(RegexMatcher, bool)> {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .case_smart(true)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'));
    // Code such as `items[0]` is a valid regex that does not match itself, so both forms are used.
    if builder.build(pattern).is_ok()
        && let Ok(matcher) = builder.build_many(&[pattern, &regex_syntax::escape(pattern)])
    {
        return Ok((matcher, true));
    }
    let matcher = builder.fixed_strings(true).build(pattern).ok();
    Ok((
        matcher.context("the pattern is too large or spans lines. Search for one line of it.")?,
        false,
    ))
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    matcher: &'a RegexMatcher,
    /// The file or directory to search.
    pub root: &'a Path,
    pub workspace: &'a Workspace,
    is_regex: bool,
    glob: &'a str,
    context_lines: usize,
    max_tokens: usize,
    skips_secrets: bool,
    cancel_token: &'a CancellationToken,
}

#[derive(Debug, Default)]
pub struct Matches {
    /// The first `MAX_SHOWN_MATCHES` lines, by path and line number.
    pub lines: BTreeMap<(PathBuf, u64), String>,
    pub total_count: usize,
    secret_files: Vec<String>,
    unreadable_files: Vec<String>,
}

impl Matches {
    fn add_file(&mut self, path: &Path, lines: Vec<(u64, String)>, match_count: usize) {
        self.total_count += match_count;
        let sorts_last = self
            .lines
            .last_key_value()
            .is_some_and(|((last_path, _), _)| last_path.as_path() < path);
        if self.lines.len() == MAX_SHOWN_MATCHES && sorts_last {
            return;
        }
        for (line_number, line) in lines {
            self.lines.insert((path.to_owned(), line_number), line);
        }
        while self.lines.len() > MAX_SHOWN_MATCHES {
            self.lines.pop_last();
        }
    }
}

impl<'a> Query<'a> {
    pub fn with_root(self, root: &'a Path) -> Self {
        Self { root, ..self }
    }

    pub fn with_matcher(self, matcher: &'a RegexMatcher) -> Self {
        Self { matcher, ..self }
    }

    fn build_filter(&self) -> Result<Override> {
        let working_directory = &self.workspace.working_directory;
        let glob_base = if self.root.starts_with(working_directory) {
            working_directory
        } else {
            self.root
        };
        build_glob_filter(self.glob, glob_base)
    }

    pub fn find_matches(&self) -> Result<Matches> {
        let filter = &self.build_filter()?;
        let matches = Mutex::new(Matches::default());
        let tracked_ignored_files = &self.workspace.list_tracked_ignored_files();
        let is_selected = |path: &Path| !filter.matched(path, false).is_ignore();
        let link_scan = &Once::new();
        let mut searcher = build_searcher();
        for path in tracked_ignored_files
            .iter()
            .filter(|path| path.starts_with(self.root) && is_selected(path))
        {
            if path
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.is_file())
            {
                self.search_file(path, &mut searcher, &matches, link_scan);
            }
        }
        self.workspace.walk(self.root).build_parallel().run(|| {
            let mut searcher = build_searcher();
            let matches = &matches;
            Box::new(move |entry| {
                if let Ok(entry) = entry
                    && entry
                        .file_type()
                        .is_some_and(|file_type| file_type.is_file())
                    && is_selected(entry.path())
                    && !tracked_ignored_files.contains(entry.path())
                {
                    self.search_file(entry.path(), &mut searcher, matches, link_scan);
                }
                if self.cancel_token.is_cancelled() {
                    WalkState::Quit
                } else {
                    WalkState::Continue
                }
            })
        });
        Ok(matches.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn format_matches(&self, matches: Matches) -> ToolOutput {
        let found: Vec<_> = matches.lines.iter().collect();
        let blocks = found
            .chunk_by(|(left, _), (right, _)| left.0 == right.0)
            .flat_map(|file_matches| {
                let ((path, _), _) = file_matches[0];
                let lines: Vec<_> = file_matches
                    .iter()
                    .map(|((_, number), line)| (*number as usize, line.as_str()))
                    .collect();
                excerpts::format_blocks(
                    path,
                    &self.workspace.format_path(path),
                    &lines,
                    self.context_lines,
                )
            });
        let mut lines = tokens::take_lines(blocks, self.max_tokens);
        let omitted_count = matches.total_count - lines.len();
        if matches.total_count == 0 {
            lines.push("No matches.".into());
        } else if lines.is_empty() && self.context_lines > 0 {
            lines.push(format!(
                "[{omitted_count} matches, and none fits with its context. Lower context.]"
            ));
        } else if omitted_count > 0 {
            lines.push(format!(
                "[{omitted_count} more matches. Narrow the pattern, the path or the glob.]"
            ));
        }
        if !self.is_regex {
            lines.push(
                "[The pattern is not a valid regex, so it was searched as plain text.]".into(),
            );
        }
        for (mut files, reason) in [
            (matches.secret_files, "secret"),
            (matches.unreadable_files, "unreadable or one huge line"),
        ] {
            if !files.is_empty() {
                files.sort();
                lines.push(format!(
                    "[Skipped as {reason}: {}]",
                    text::format_list(&files, 3)
                ));
            }
        }
        ToolOutput::new(
            lines.join("\n"),
            text::pluralize(matches.total_count, "matching line"),
        )
    }

    fn search_file(
        &self,
        path: &Path,
        searcher: &mut Searcher,
        matches: &Mutex<Matches>,
        link_scan: &Once,
    ) {
        let lock_matches = || matches.lock().unwrap_or_else(PoisonError::into_inner);
        // A secret that is the root has been approved.
        let needs_check = self.skips_secrets && path != self.root;
        if needs_check
            && secrets::is_secret_file_name(&path.file_name().unwrap_or_default().to_string_lossy())
        {
            lock_matches()
                .secret_files
                .push(self.workspace.format_path(path));
            return;
        }
        let mut lines = Vec::new();
        let mut match_count = 0;
        let sink = Bytes(|line_number, line| {
            match_count += 1;
            if match_count <= MAX_SHOWN_MATCHES {
                lines.push((line_number, self.format_excerpt(line)));
            }
            Ok(match_count % MATCHES_PER_CANCEL_CHECK != 0 || !self.cancel_token.is_cancelled())
        });
        if searcher.search_path(self.matcher, path, sink).is_err() {
            lock_matches()
                .unreadable_files
                .push(self.workspace.format_path(path));
        }
        // The full test walks the project and reads the file again, so it runs only after a match.
        let is_secret = || {
            link_scan.call_once(|| ProjectScan::register_secret_links(self.workspace));
            self.workspace.is_secret(path)
        };
        if match_count > 0 && needs_check && is_secret() {
            lock_matches()
                .secret_files
                .push(self.workspace.format_path(path));
        } else if match_count > 0 {
            lock_matches().add_file(path, lines, match_count);
        }
    }

    fn format_excerpt(&self, line: &[u8]) -> String {
        let line = line.trim_ascii_end();
        if line.len() <= 2 * EXCERPT_RADIUS {
            return String::from_utf8_lossy(line).into_owned();
        }
        let offset = self
            .matcher
            .find(line)
            .ok()
            .flatten()
            .map_or(0, |range| range.start());
        let excerpt =
            &line[offset.saturating_sub(EXCERPT_RADIUS)..line.len().min(offset + EXCERPT_RADIUS)];
        format!(
            "…{}… [line cut]",
            String::from_utf8_lossy(excerpt).trim_matches(char::REPLACEMENT_CHARACTER)
        )
    }
}

/// `glob` may also be a directory (`src`), an extension (`.rs`) or a list (`*.rs,*.py`).
/// The result is not given to the walk, where it would include ignored files.
fn build_glob_filter(glob: &str, base: &Path) -> Result<Override> {
    let mut builder = OverrideBuilder::new(base);
    let has_alternation = glob.contains('{');
    let patterns = glob.split(|c| c == ',' && !has_alternation).map(str::trim);
    for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
        let (negation, pattern) = pattern.split_at(usize::from(pattern.starts_with('!')));
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let prefix = match pattern.chars().next() {
            Some('/') => "",
            Some('.') => "**/*",
            _ => "**/",
        };
        for suffix in ["", "/**"] {
            builder
                .add(&format!("{negation}{prefix}{pattern}{suffix}"))
                .context("glob is not valid. Write it like *.rs")?;
        }
    }
    Ok(builder.build()?)
}
