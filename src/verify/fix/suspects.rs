//! Ranks the functions that may cause a failure: those in its frames, those that its test calls,
//! and those that ranked search finds.

use crate::code::{self, Language, functions, ranking};
use crate::verify::source_file::{SourceFile, iter_identifiers};
use crate::verify::{Failure, FileVersions};
use crate::workspace::Workspace;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tokio_util::sync::CancellationToken;

const MAX_FILE_BYTES: u64 = 512 << 10;
const MAX_TOTAL_BYTES: usize = 128 << 20;
const MAX_CALL_DEPTH: usize = 5;
/// At each call depth, this many callers are followed, into this many files each.
const MAX_CALLERS: usize = 12;
const MAX_SEARCHED_FILES: usize = 30;
const MAX_SUSPECTS: usize = 9;
const FRAME_SCORE: f64 = 1.5;
const TEST_SCORE: f64 = 1.0;
/// For a test file in which the failing test is unknown.
const TEST_FILE_SCORE: f64 = 0.4;
/// For every function of a file that the prompt names or the turn has changed.
const HINT_SCORE: f64 = 0.3;
/// For the best match of ranked search.
const SEARCH_SCORE: f64 = 0.25;
const MAX_SEARCH_MATCHES: usize = 3;
const CALLEE_FACTOR: f64 = 0.8;

#[derive(Clone)]
pub(super) struct Suspect {
    pub file: Rc<SourceFile>,
    /// A function, or else the whole file.
    pub range: Range<usize>,
    pub name: Option<String>,
    pub score: f64,
    /// It is in a frame, or the test calls it. Otherwise only its file is suspect.
    pub is_reached: bool,
}

impl Suspect {
    pub fn get_key(&self) -> (&Path, usize, usize) {
        (&self.file.path, self.range.start, self.range.end)
    }

    pub fn get_text(&self) -> &str {
        self.file.get_text(&self.range)
    }
}

/// The project's source files, each parsed at its first use. Secrets and ignored files are absent.
pub(super) struct SourceIndex<'a> {
    workspace: &'a Workspace,
    contents: BTreeMap<PathBuf, Vec<u8>>,
    parsed_files: HashMap<PathBuf, Option<Rc<SourceFile>>>,
}

impl<'a> SourceIndex<'a> {
    /// Reads the working tree with `versions`.
    pub fn load(workspace: &'a Workspace, versions: &FileVersions) -> Self {
        let is_source = |path: &PathBuf| {
            Language::from_path(path).is_some()
                && path
                    .symlink_metadata()
                    .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)
                && !path
                    .iter()
                    .any(|name| name == "node_modules" || name == "site-packages")
        };
        let mut contents = BTreeMap::new();
        let mut total_bytes = 0;
        for path in workspace.iter_paths().filter(is_source) {
            let content = versions
                .get(&path)
                .cloned()
                .unwrap_or_else(|| std::fs::read(&path).ok());
            total_bytes += content.as_ref().map_or(0, Vec::len);
            if total_bytes > MAX_TOTAL_BYTES {
                break;
            }
            contents.extend(content.map(|content| (path, content)));
        }
        Self {
            workspace,
            contents,
            parsed_files: HashMap::new(),
        }
    }

    pub fn get_file(&mut self, path: &Path) -> Option<Rc<SourceFile>> {
        let content = self.contents.get(path)?;
        let parse = || {
            SourceFile::parse(path, content, self.workspace)
                .filter(|_| self.workspace.is_unprotected_project_path(path))
                .map(Rc::new)
        };
        self.parsed_files
            .entry(path.into())
            .or_insert_with(parse)
            .clone()
    }

    /// Returns the source of the test that has `failure`.
    pub fn find_test(&mut self, failure: &Failure) -> Option<Suspect> {
        let mut regions = self.list_frame_regions(failure).into_iter();
        let from_frame = regions.find(|region| {
            region.file.is_test_code(region.range.start)
                && region.range.len() < region.file.text.len()
        });
        from_frame.or_else(|| {
            let title = failure.name.split([' ', '[', '(', '/']).next()?;
            let name = iter_identifiers(title).last()?;
            let definitions = self.find_definitions(&HashSet::from([name]), None);
            definitions
                .into_iter()
                .find(|function| function.file.is_test_code(function.range.start))
        })
    }

    /// Returns the suspects for `failure`, best first. None is test code.
    pub fn rank_suspects(&mut self, failure: &Failure, hinted_paths: &[PathBuf]) -> Vec<Suspect> {
        let mut callers = self.list_frame_regions(failure);
        callers.extend(self.find_test(failure).map(|test| Suspect {
            score: TEST_SCORE,
            ..test
        }));
        let has_frames = !callers.is_empty();
        let mut suspects = Vec::new();
        for file in hinted_paths
            .iter()
            .filter_map(|path| self.get_file(path))
            .collect::<Vec<_>>()
        {
            if !file.is_test_file() {
                suspects.extend(list_functions(&file, HINT_SCORE));
            } else if !has_frames {
                callers.push(to_whole_file(file, TEST_FILE_SCORE));
            }
        }
        if callers.is_empty() {
            let paths: Vec<_> = self
                .contents
                .keys()
                .take(MAX_SEARCHED_FILES * 10)
                .cloned()
                .collect();
            let test_files = paths
                .iter()
                .filter_map(|path| self.get_file(path))
                .filter(|file| !file.test_ranges.is_empty());
            callers.extend(
                test_files
                    .take(MAX_CALLERS)
                    .map(|file| to_whole_file(file, TEST_FILE_SCORE)),
            );
        }
        let imported_files = self.list_imported_files(&callers);
        suspects.extend(
            self.follow_calls(callers)
                .into_iter()
                .map(|suspect| Suspect {
                    is_reached: true,
                    ..suspect
                }),
        );
        suspects.retain(|suspect| !suspect.file.is_test_code(suspect.range.start));
        let mut suspects = merge_suspects(suspects);
        // The bug may be in a constant, or a function may be missing.
        let suspect_files = suspects
            .iter()
            .take(1)
            .map(|suspect| Rc::clone(&suspect.file));
        let hinted_files = hinted_paths.iter().filter_map(|path| self.get_file(path));
        let last_file = suspect_files
            .chain(hinted_files)
            .chain(imported_files)
            .find(|file| !file.is_test_file());
        suspects.extend(last_file.map(|file| to_whole_file(file, 0.0)));
        merge_suspects(suspects)
    }

    /// Adds the score of ranked search for `text` to `suspects`. Its other matches join them only
    /// if the tests reach none, as when they run a program.
    pub fn add_search_matches(
        &mut self,
        mut suspects: Vec<Suspect>,
        text: &str,
        cancel_token: &CancellationToken,
    ) -> Vec<Suspect> {
        let is_in_scope = |path: &Path| {
            self.contents.contains_key(path) && !code::is_project_test(path, self.workspace)
        };
        let matches = ranking::find_matches(
            text,
            MAX_SEARCH_MATCHES,
            is_in_scope,
            self.workspace,
            cancel_token,
        )
        .unwrap_or_default();
        let has_reached = suspects.iter().any(|suspect| suspect.is_reached);
        for found in &matches {
            let score = SEARCH_SCORE * f64::from(found.score / matches[0].score);
            if let Some(file) = self.get_file(&found.path)
                && let Some(line) = file.find_line(found.line_number)
                && !file.is_test_code(line.start)
            {
                let suspect = find_region(file, line, score);
                if !has_reached
                    || suspects
                        .iter()
                        .any(|known| known.get_key() == suspect.get_key())
                {
                    suspects.push(suspect);
                }
            }
        }
        merge_suspects(suspects)
    }

    /// Returns `callers` and the functions that they reach.
    fn follow_calls(&mut self, mut callers: Vec<Suspect>) -> Vec<Suspect> {
        let mut reached = callers.clone();
        for _ in 0..MAX_CALL_DEPTH {
            let mut callees = Vec::new();
            for caller in callers.iter().take(MAX_CALLERS) {
                let factor = if caller.file.is_test_code(caller.range.start) {
                    1.0
                } else {
                    CALLEE_FACTOR
                };
                for mut callee in self.find_definitions(
                    &iter_identifiers(caller.get_text()).collect(),
                    Some(&caller.file),
                ) {
                    callee.score *= caller.score * factor;
                    if reached
                        .iter()
                        .all(|known| known.get_key() != callee.get_key())
                    {
                        callees.push(callee);
                    }
                }
            }
            callers = merge_suspects(callees);
            reached.extend(callers.iter().cloned());
        }
        reached
    }

    fn list_frame_regions(&mut self, failure: &Failure) -> Vec<Suspect> {
        let to_region = |frame: &crate::verify::report::Frame| {
            let file = self.get_file(&frame.path)?;
            let line = file.find_line(frame.line_number)?;
            if file.is_test_code(line.start) {
                return Some(
                    match functions::find_enclosing_function(&file.tree, line.start..line.start) {
                        Some(range) => Suspect {
                            file,
                            range,
                            name: None,
                            score: TEST_SCORE,
                            is_reached: false,
                        },
                        None => to_whole_file(file, TEST_FILE_SCORE),
                    },
                );
            }
            Some(find_region(file, line, FRAME_SCORE))
        };
        failure.frames.iter().filter_map(to_region).collect()
    }

    fn list_imported_files(&mut self, callers: &[Suspect]) -> Vec<Rc<SourceFile>> {
        let words: HashSet<_> = callers
            .iter()
            .flat_map(|caller| iter_identifiers(&caller.file.text))
            .collect();
        let is_imported = |path: &&PathBuf| {
            path.file_stem()
                .and_then(|stem| stem.to_str())
                .is_some_and(|stem| words.contains(stem))
        };
        let paths: Vec<_> = self
            .contents
            .keys()
            .filter(is_imported)
            .take(MAX_SEARCHED_FILES)
            .cloned()
            .collect();
        paths
            .iter()
            .filter_map(|path| self.get_file(path))
            .collect()
    }

    /// Returns the functions with one of `names`. The score of each is the chance that `caller` means it.
    fn find_definitions(
        &mut self,
        names: &HashSet<&str>,
        caller: Option<&SourceFile>,
    ) -> Vec<Suspect> {
        let alternatives = names.iter().copied().collect::<Vec<_>>().join("|");
        let pattern = format!(
            r"(?-u:\b)(?:(?:def|fn|func|function|const|let|var) +(?:{alternatives})(?-u:\b)|(?:{alternatives}) *(?:[(<][^;]*\{{|= *(?:async|function|\()))"
        );
        let Ok(definition) = regex::bytes::Regex::new(&pattern) else {
            return Vec::new();
        };
        let caller_words: HashSet<_> = caller
            .iter()
            .flat_map(|file| iter_identifiers(&file.text))
            .collect();
        let is_mentioned = |name: Option<&std::ffi::OsStr>| {
            name.and_then(|name| name.to_str())
                .is_some_and(|name| caller_words.contains(name))
        };
        let compute_relevance = |path: &Path| match caller {
            Some(caller) if caller.path == path => 1.0,
            _ if is_mentioned(path.file_stem()) => 0.9,
            Some(caller) if caller.path.parent() == path.parent() => 0.6,
            _ if is_mentioned(path.parent().and_then(Path::file_name)) => 0.6,
            _ => 0.4,
        };
        let is_same_family = |path: &Path| {
            Language::from_path(path)
                .zip(caller)
                .is_none_or(|(language, caller)| {
                    language == caller.language
                        || (language.is_ecmascript() && caller.language.is_ecmascript())
                })
        };
        let matches = self
            .contents
            .iter()
            .filter(|(path, content)| is_same_family(path) && definition.is_match(content));
        let mut paths: Vec<_> = matches
            .map(|(path, _)| (compute_relevance(path), path.clone()))
            .collect();
        paths.sort_by(|left, right| f64::total_cmp(&right.0, &left.0));
        let mut definitions = Vec::new();
        for (relevance, path) in paths.into_iter().take(MAX_SEARCHED_FILES) {
            let functions = self
                .get_file(&path)
                .map(|file| list_functions(&file, relevance).collect::<Vec<_>>())
                .unwrap_or_default();
            definitions.extend(functions.into_iter().filter(|function| {
                function
                    .name
                    .as_deref()
                    .is_some_and(|name| names.contains(name))
            }));
        }
        let mut totals: HashMap<Option<String>, f64> = HashMap::new();
        for function in &definitions {
            *totals.entry(function.name.clone()).or_default() += function.score.powi(2);
        }
        for function in &mut definitions {
            function.score = function.score.powi(2) / totals[&function.name].max(0.2);
        }
        definitions
    }
}

/// Adds the scores of equal suspects, and returns the best ones in order.
pub(super) fn merge_suspects(suspects: Vec<Suspect>) -> Vec<Suspect> {
    let mut merged: Vec<Suspect> = Vec::new();
    for suspect in suspects {
        match merged
            .iter_mut()
            .find(|known| known.get_key() == suspect.get_key())
        {
            Some(known) => {
                known.score += suspect.score;
                known.is_reached |= suspect.is_reached;
            }
            None => merged.push(suspect),
        }
    }
    merged.sort_by(|left, right| right.score.total_cmp(&left.score));
    merged.truncate(MAX_SUSPECTS);
    merged
}

fn list_functions(file: &Rc<SourceFile>, score: f64) -> impl Iterator<Item = Suspect> {
    file.functions.iter().map(move |function| Suspect {
        file: Rc::clone(file),
        range: function.range.clone(),
        name: Some(function.name.clone()),
        score,
        is_reached: false,
    })
}

fn to_whole_file(file: Rc<SourceFile>, score: f64) -> Suspect {
    Suspect {
        range: 0..file.text.len(),
        file,
        name: None,
        score,
        is_reached: false,
    }
}

/// Returns the function that overlaps `line`, or else the whole file.
fn find_region(file: Rc<SourceFile>, line: Range<usize>, score: f64) -> Suspect {
    let function = list_functions(&file, score)
        .find(|function| function.range.start < line.end && line.start < function.range.end);
    function.unwrap_or_else(|| to_whole_file(file, score))
}
