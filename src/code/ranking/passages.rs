//! Finds a query's terms in each passage of a file. A passage is a definition without those that it
//! encloses, or a run of lines outside any definition.

use super::postings;
use super::query::{Hit, PHRASE_WORDS, Query};
use super::terms::{self, Field, Term};
use crate::code::definitions::{self, Definition};
use rustc_hash::FxHashMap;
use std::path::Path;

/// Text outside definitions is split into passages of this many lines.
const MAX_PASSAGE_LINES: usize = 30;
const MAX_LABEL_CHARS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Passage {
    /// The first line of the definition, or else the line with the most hits.
    pub line_number: usize,
    /// The text of that line.
    pub label: String,

    pub hits: Vec<Hit>,
    pub phrase_indexes: Vec<u32>,
    pub word_count: usize,
    /// The index in `Query::frames` of the innermost frame that is in it.
    pub frame_index: Option<usize>,
    max_line_hits: usize,
}

impl Passage {
    fn add_hit(&mut self, term_index: u32) {
        match self.hits.iter_mut().find(|(index, _)| *index == term_index) {
            Some((_, count)) => *count = count.saturating_add(1),
            None => self.hits.push((term_index, 1)),
        }
    }

    fn set_label(&mut self, line_number: usize, line: &str) {
        self.line_number = line_number;
        let line = line.trim().trim_end_matches(['{', ' ']);
        self.label = crate::text::truncate_chars(line, MAX_LABEL_CHARS);
    }
}

pub fn list_passages(query: &Query, path: &Path, text: &str) -> Vec<Passage> {
    let definitions = definitions::list_definitions(path, text);
    let mut passages: Vec<_> = (0..definitions.len())
        .map(|index| create_definition_passage(query, &definitions, index))
        .collect();
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let frames = query.frames.iter().enumerate();
    let frames: Vec<_> = frames.filter(|(_, (name, _))| *name == file_name).collect();
    // Each word's stem, and the indexes of its terms in the query.
    let mut known_words: FxHashMap<&str, (Term, Vec<u32>)> = FxHashMap::default();
    let mut last_words = [0; PHRASE_WORDS];
    let mut run_end = 0;
    let owners = assign_lines(&definitions, text);
    for ((line_number, line), owner) in (1..).zip(text.lines()).zip(owners) {
        if owner.is_none() && line_number > run_end {
            run_end = line_number + MAX_PASSAGE_LINES - 1;
            passages.push(Passage::default());
        }
        let index = owner.unwrap_or_else(|| passages.len() - 1);
        let passage = &mut passages[index];
        let mut hit_count = 0;
        for word in terms::iter_words(line) {
            let (stem, term_indexes) = known_words.entry(word).or_insert_with(|| {
                let indexes =
                    terms::iter_text_terms(word).filter_map(|(term, _)| query.find_term(term));
                (Field::Text.hash_stem(word), indexes.collect())
            });
            passage.word_count += 1;
            hit_count += term_indexes.len();
            term_indexes
                .iter()
                .for_each(|&index| passage.add_hit(index));
            last_words.rotate_left(1);
            last_words[PHRASE_WORDS - 1] = *stem;
            passage
                .phrase_indexes
                .extend(query.find_phrase(&last_words));
        }
        if let Some((index, _)) = frames.iter().find(|(_, frame)| frame.1 == line_number) {
            passage.frame_index = Some(passage.frame_index.unwrap_or(*index).min(*index));
            hit_count = usize::MAX;
        }
        if owner.is_none() && (hit_count > passage.max_line_hits || passage.label.is_empty()) {
            passage.max_line_hits = hit_count;
            passage.set_label(line_number, line);
        }
    }
    for passage in &mut passages {
        passage.phrase_indexes.sort_unstable();
        passage.phrase_indexes.dedup();
    }
    passages
}

fn create_definition_passage(query: &Query, definitions: &[Definition], index: usize) -> Passage {
    let mut passage = Passage::default();
    passage.set_label(definitions[index].first_line, definitions[index].header);
    postings::iter_definition_terms(definitions, index)
        .filter_map(|term| query.find_term(term))
        .for_each(|term_index| passage.add_hit(term_index));
    passage
}

/// Returns the index of each line's definition, which also has the comments and attributes above it.
fn assign_lines(definitions: &[Definition], text: &str) -> Vec<Option<usize>> {
    let lines: Vec<_> = text.lines().collect();
    let mut owners: Vec<_> = (1..=lines.len())
        .map(|line_number| definitions::find_enclosing(definitions, line_number))
        .collect();
    for (index, definition) in definitions.iter().enumerate() {
        let earlier_lines = lines
            .iter()
            .zip(&mut owners)
            .take(definition.first_line - 1);
        for (line, owner) in earlier_lines.rev() {
            if *owner != definition.parent || !line.trim_start().starts_with(['/', '*', '#', '@']) {
                break;
            }
            *owner = Some(index);
        }
    }
    owners
}
