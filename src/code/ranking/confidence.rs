//! Decides whether a match is likely enough to be worth a prompt's tokens.

use super::passages::Passage;
use super::query::Query;
use super::scoring::{FileHits, Scorer};
use super::terms::Field;
use crate::code::file_kind::is_secondary_path;

/// A name that more files define does not identify one.
const MAX_DEFINING_FILES: usize = 3;
const MIN_TEXT_TERMS: usize = 2;
/// Three overlapping phrases are five words in a row.
const MIN_PHRASES: usize = 3;
/// The share of a description's weight that a passage and its path must have.
const MIN_COVERAGE: f32 = 0.6;

/// Returns false if no match for `text` could be confident, as for "thanks" or "go on".
pub fn is_searchable(text: &str) -> bool {
    let terms = Query::parse(text).terms;
    let text_terms = terms.iter().filter(|term| term.field == Field::Text);
    text_terms.count() >= MIN_TEXT_TERMS || terms.iter().any(|term| term.is_code)
}

pub fn is_confident(scorer: &Scorer, file: &FileHits, passage: &Passage) -> bool {
    let terms = &scorer.query.terms;
    let has_symbol = passage.hits.iter().any(|&(index, _)| {
        let term = &terms[index as usize];
        term.field == Field::Symbol
            && term.is_code
            && scorer.file_counts[index as usize] <= MAX_DEFINING_FILES
    });
    // The words of a routine request, such as "run the tests", are often in a test's name.
    has_symbol
        || passage.frame_index.is_some()
        || passage.phrase_indexes.len() >= MIN_PHRASES
        || (!is_secondary_path(file.path) && covers_description(scorer, file, passage))
}

/// Returns true if `passage` has most of the query's words, and two are in its name or its path.
fn covers_description(scorer: &Scorer, file: &FileHits, passage: &Passage) -> bool {
    let get_field = |index: usize| scorer.query.terms[index].field;
    let passage_indexes = passage.hits.iter().map(|&(index, _)| index as usize);
    let file_indexes = file.hits.iter().map(|&(index, _)| index as usize);
    let name_hits = passage_indexes
        .clone()
        .filter(|&index| get_field(index) == Field::NamePart);
    let path_hits = file_indexes
        .filter(|&index| matches!(get_field(index), Field::FilePart | Field::DirectoryPart));
    let sum_weights = |indexes: &mut dyn Iterator<Item = usize>| -> f32 {
        indexes
            .filter(|&index| get_field(index) == Field::Text)
            .map(|index| scorer.term_weights[index])
            .sum()
    };
    let covered_weight = sum_weights(&mut passage_indexes.clone());
    let total_weight = sum_weights(&mut (0..scorer.term_weights.len()));
    name_hits.count() + path_hits.count() >= MIN_TEXT_TERMS
        && covered_weight >= MIN_COVERAGE * total_weight
}
