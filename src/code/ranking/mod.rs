//! Ranked search: from a description, an issue text or a traceback to files and definitions.
//!
//! Every file gets a score from the index. The best ones are then read again, and the score of
//! each one's best passage is added.

mod confidence;
mod index;
mod passages;
mod postings;
mod query;
mod scoring;
mod terms;

use crate::project_scan::ProjectScan;

use crate::workspace::Workspace;
use anyhow::Result;
use index::Index;
use query::Query;
use rayon::prelude::*;
use scoring::{FileHits, Scorer};
use std::path::{Path, PathBuf};
use tokio_util::sync::CancellationToken;

pub use confidence::is_searchable;

/// The number of files whose passages are scored.
const MAX_CANDIDATES: usize = 20;

/// The best passage of one file.
#[derive(Clone, Debug)]
pub struct Match {
    pub path: PathBuf,
    pub line_number: usize,
    /// The text of that line. It is the header of the definition, if the passage is one.
    pub label: String,
    pub score: f32,
    /// The evidence is specific enough to show the match to a model that has not asked for it.
    pub is_confident: bool,
}

impl Match {
    /// Returns `path:line label`.
    pub fn format(&self, workspace: &Workspace) -> String {
        let path = workspace.format_path(&self.path).replace('\n', "␤");
        let line = format!("{path}:{} {}", self.line_number, self.label);
        line.trim_end().into()
    }
}

/// Returns up to `max_matches` files for `text`, best first, among those for whose absolute path
/// `is_in_scope` holds. None is secret or ignored.
pub fn find_matches(
    text: &str,
    max_matches: usize,
    is_in_scope: impl Fn(&Path) -> bool,
    workspace: &Workspace,
    cancel_token: &CancellationToken,
) -> Result<Vec<Match>> {
    let query = Query::parse(text);
    let index = Index::open(workspace, cancel_token)?;
    let (indexed_files, ()) = rayon::join(
        || index.load_files(cancel_token),
        || ProjectScan::register_secret_links(workspace),
    );
    let indexed_files = indexed_files?;
    let files: Vec<_> = indexed_files
        .par_iter()
        .map(|file| FileHits {
            path: file.path(),
            hits: query.list_hits(&file.postings),
            word_count: file.postings.word_count,
            definition_count: file.postings.definition_count,
        })
        .collect();
    let scorer = Scorer::new(&query, &files);
    let candidates: Vec<_> = scorer
        .rank_files(&files)
        .into_iter()
        .map(|(file, score)| (workspace.root.join(file.path), file, score))
        .filter(|(path, ..)| is_in_scope(path) && !workspace.is_secret(path))
        .take(MAX_CANDIDATES.max(max_matches))
        .collect();
    let passages: Vec<_> = candidates
        .par_iter()
        .map(|(path, ..)| {
            passages::list_passages(&query, path, &index::read_text(path).unwrap_or_default())
        })
        .collect();
    let mut matches = Vec::new();
    for ((path, file, file_score), best) in candidates
        .into_iter()
        .zip(scorer.select_passages(&passages))
    {
        let (passage, passage_score) = best.unzip();
        matches.push(Match {
            line_number: passage.map_or(1, |passage| passage.line_number),
            label: passage.map_or_else(String::new, |passage| passage.label.clone()),
            score: file_score + scoring::get_path_factor(file.path) * passage_score.unwrap_or(0.0),
            is_confident: passage
                .is_some_and(|passage| confidence::is_confident(&scorer, file, passage)),
            path,
        });
    }
    matches.sort_by(|left, right| right.score.total_cmp(&left.score));
    matches.truncate(max_matches);

    Ok(matches)
}
