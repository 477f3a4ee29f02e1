//! Scores files and passages: BM25 for each field, with a weight for each.
//!
//! The constants here and in `query.rs` are fitted as `docs/search.md` describes.

use super::passages::Passage;
use super::query::{Hit, Query};
use super::terms::Field;
use crate::code::file_kind::{FileKind, is_secondary_path};
use rustc_hash::FxHashMap;
use std::path::Path;

const NAME_PART_WEIGHT: f32 = 0.3;
const SYMBOL_WEIGHT: f32 = 0.6;
const FILE_PART_WEIGHT: f32 = 1.2;
const DIRECTORY_PART_WEIGHT: f32 = 0.6;
const LOCATION_WEIGHT: f32 = 5.0;
/// BM25's `k1` and `b`.
const TEXT_SATURATION: f32 = 1.2;
const TEXT_LENGTH_PENALTY: f32 = 0.6;
const NAME_SATURATION: f32 = 0.6;
const NAME_LENGTH_PENALTY: f32 = 0.4;
const PASSAGE_SATURATION: f32 = 1.2;
const PASSAGE_LENGTH_PENALTY: f32 = 0.5;
const PASSAGE_WORDS: f32 = 150.0;
const PASSAGE_NAME_WEIGHT: f32 = 0.5;
const PASSAGE_SYMBOL_WEIGHT: f32 = 1.5;
const PHRASE_WEIGHT: f32 = 3.0;
/// More phrases in one passage are a copy of its code, which adds little evidence.
const PHRASE_EXPONENT: f32 = 0.7;
const FRAME_LINE_WEIGHT: f32 = 10.0;
const SECONDARY_FACTOR: f32 = 0.5;
const NON_SOURCE_FACTOR: f32 = 0.5;

/// A file of the project, with the query's terms that it has.
pub struct FileHits<'a> {
    /// Relative to the root.
    pub path: &'a Path,
    pub hits: Vec<Hit>,
    pub word_count: usize,
    pub definition_count: usize,
}

pub struct Scorer<'a> {
    pub query: &'a Query,
    /// Each term's weight in the query, times its inverse document frequency.
    pub term_weights: Vec<f32>,
    /// The number of files that have each term.
    pub file_counts: Vec<usize>,
    mean_word_count: f32,
    mean_definition_count: f32,
}

impl<'a> Scorer<'a> {
    pub fn new(query: &'a Query, files: &[FileHits]) -> Self {
        let mut file_counts = vec![0; query.terms.len()];
        for (index, _) in files.iter().flat_map(|file| &file.hits) {
            file_counts[*index as usize] += 1;
        }
        let total = files.len() as f32;
        let compute_idf = |count: f32| ((total - count + 0.5) / (count + 0.5)).ln_1p();
        let term_weights = (query.terms.iter().zip(&file_counts))
            .map(|(term, &count)| term.weight * compute_idf(count as f32))
            .collect();
        Self {
            query,
            term_weights,
            file_counts,
            mean_word_count: compute_mean(files.iter().map(|file| file.word_count)),
            mean_definition_count: compute_mean(files.iter().map(|file| file.definition_count)),
        }
    }

    /// Returns the `files` that have a hit, best first, each with its score.
    pub fn rank_files<'b>(&self, files: &'b [FileHits]) -> Vec<(&'b FileHits<'b>, f32)> {
        let mut ranked: Vec<_> = files
            .iter()
            .filter(|file| !file.hits.is_empty())
            .map(|file| (file, get_path_factor(file.path) * self.score_file(file)))
            .collect();
        ranked.sort_unstable_by(|left, right| {
            right
                .1
                .total_cmp(&left.1)
                .then_with(|| left.0.path.cmp(right.0.path))
        });
        ranked
    }

    fn score_file(&self, file: &FileHits) -> f32 {
        let text_length = file.word_count as f32 / self.mean_word_count;
        let name_length = file.definition_count as f32 / self.mean_definition_count;
        self.sum_hits(&file.hits, |field, count| match field {
            Field::Text => saturate(count, TEXT_SATURATION, TEXT_LENGTH_PENALTY, text_length),
            Field::NamePart => {
                NAME_PART_WEIGHT
                    * saturate(count, NAME_SATURATION, NAME_LENGTH_PENALTY, name_length)
            }
            Field::Symbol => SYMBOL_WEIGHT,
            Field::FilePart => FILE_PART_WEIGHT,
            Field::DirectoryPart => DIRECTORY_PART_WEIGHT,
            Field::Location => LOCATION_WEIGHT,
        })
    }

    /// Returns for each file the passage of its innermost frame, or else its best one, with the best score.
    pub fn select_passages<'b>(
        &self,
        files: &'b [impl AsRef<[Passage]>],
    ) -> Vec<Option<(&'b Passage, f32)>> {
        let mut phrase_counts: FxHashMap<u32, f32> = FxHashMap::default();
        let passages = files.iter().flat_map(AsRef::as_ref);
        for &index in passages.flat_map(|passage| &passage.phrase_indexes) {
            *phrase_counts.entry(index).or_default() += 1.0;
        }
        let select = |passages: &'b [Passage]| {
            let scored = passages
                .iter()
                .rev()
                .map(|passage| (passage, self.score_passage(passage, &phrase_counts)));
            let (best, score) = scored.max_by(|left, right| left.1.total_cmp(&right.1))?;
            let framed = passages
                .iter()
                .filter(|passage| passage.frame_index.is_some());
            Some((
                framed
                    .min_by_key(|passage| passage.frame_index)
                    .unwrap_or(best),
                score,
            ))
        };
        files.iter().map(AsRef::as_ref).map(select).collect()
    }

    fn score_passage(&self, passage: &Passage, phrase_counts: &FxHashMap<u32, f32>) -> f32 {
        let length = passage.word_count as f32 / PASSAGE_WORDS;
        let term_score = self.sum_hits(&passage.hits, |field, count| match field {
            Field::Text => saturate(count, PASSAGE_SATURATION, PASSAGE_LENGTH_PENALTY, length),
            Field::NamePart => PASSAGE_NAME_WEIGHT,
            _ => PASSAGE_SYMBOL_WEIGHT,
        });
        let phrase_share: f32 = (passage.phrase_indexes.iter())
            .map(|index| phrase_counts[index].recip())
            .sum();
        let frame_score = passage
            .frame_index
            .map_or(0.0, |index| FRAME_LINE_WEIGHT / (index + 1) as f32);
        term_score + PHRASE_WEIGHT * phrase_share.powf(PHRASE_EXPONENT) + frame_score
    }

    fn sum_hits(&self, hits: &[Hit], score_hit: impl Fn(Field, f32) -> f32) -> f32 {
        let scores = hits.iter().map(|&(index, count)| {
            let field = self.query.terms[index as usize].field;
            self.term_weights[index as usize] * score_hit(field, count.into())
        });
        scores.sum()
    }
}

/// Returns the factor for all scores of the file at the relative `path`. Tests and documents repeat
/// a description's words more often than the code that it is about.
pub fn get_path_factor(path: &Path) -> f32 {
    if FileKind::from_path(path) != FileKind::Source {
        NON_SOURCE_FACTOR
    } else if is_secondary_path(path) {
        SECONDARY_FACTOR
    } else {
        1.0
    }
}

/// BM25's function of a term's `count`, in a text of `length` times the mean.
fn saturate(count: f32, saturation: f32, length_penalty: f32, length: f32) -> f32 {
    let norm = 1.0 - length_penalty + length_penalty * length;
    count * (saturation + 1.0) / (count + saturation * norm)
}

/// Ignores zeros, and is at least 1.
fn compute_mean(values: impl Iterator<Item = usize> + Clone) -> f32 {
    let count = values.clone().filter(|&value| value > 0).count();
    (values.sum::<usize>() as f32 / count.max(1) as f32).max(1.0)
}
