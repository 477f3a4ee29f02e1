//! The terms of one file with their counts, in the packed form that the index stores.

use super::terms::{self, Field, Term};
use crate::code::definitions;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::hash::BuildHasher;
use std::path::Path;

/// A term and its count, which saturates.
const POSTING_BYTES: usize = size_of::<Term>() + 1;
/// A file with one of these stems is the module that its directory names.
const MODULE_STEMS: &[&str] = &["__init__", "index", "mod"];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Postings<'a> {
    #[serde(borrow, with = "serde_bytes")]
    packed: Cow<'a, [u8]>,
    pub word_count: usize,
    pub definition_count: usize,
}

impl Postings<'_> {
    /// `path` is relative to the project's root.
    pub fn new(path: &Path, text: &str) -> Self {
        // The key is a hash, since comparing the words takes longer than all else.
        let mut word_counts: FxHashMap<u64, (&str, usize)> = FxHashMap::default();
        word_counts.reserve(text.len() / 32);
        for word in terms::iter_words(text) {
            let key = FxBuildHasher.hash_one(word);
            word_counts.entry(key).or_insert((word, 0)).1 += 1;
        }
        let mut counts: FxHashMap<Term, usize> = FxHashMap::default();
        counts.reserve(word_counts.len() * 2);
        let mut add = |term, count| *counts.entry(term).or_default() += count;
        for &(word, count) in word_counts.values() {
            terms::iter_text_terms(word).for_each(|(term, _)| add(term, count));
        }
        let definitions = definitions::list_definitions(path, text);
        for index in 0..definitions.len() {
            iter_definition_terms(&definitions, index).for_each(|term| add(term, 1));
        }
        for term in list_path_terms(path) {
            add(term, 1);
        }
        let mut packed = Vec::with_capacity(counts.len() * POSTING_BYTES);
        for (term, count) in counts {
            packed.extend(term.to_le_bytes());
            packed.push(count.try_into().unwrap_or(u8::MAX));
        }
        Self {
            packed: packed.into(),
            word_count: word_counts.values().map(|(_, count)| count).sum(),
            definition_count: definitions.len(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Term, u8)> {
        let (postings, _) = self.packed.as_chunks::<POSTING_BYTES>();
        postings
            .iter()
            .map(|&[term @ .., count]| (Term::from_le_bytes(term), count))
    }
}

pub fn iter_definition_terms(
    definitions: &[definitions::Definition],
    index: usize,
) -> impl Iterator<Item = Term> {
    let name = definitions[index].name;
    let parent = definitions[index].parent.map(|parent| &definitions[parent]);
    terms::iter_parts(name)
        .map(|part| Field::NamePart.hash_stem(part))
        .chain([Field::Symbol.hash_exact(&[name])])
        .chain(parent.map(|parent| Field::Symbol.hash_exact(&[parent.name, name])))
}

fn list_path_terms(path: &Path) -> Vec<Term> {
    let path = path.to_string_lossy();
    let mut names: Vec<_> = path.split('/').collect();
    let mut path_terms: Vec<_> = iter_location_terms(&names).collect();
    let file_name = names.pop().unwrap_or_default();
    let stem = file_name
        .rsplit_once('.')
        .map_or(file_name, |(stem, _)| stem);
    if !MODULE_STEMS.contains(&stem) {
        names.push(stem);
    }
    if let Some(module) = names.last_chunk::<2>() {
        path_terms.push(Field::Location.hash_exact(module));
    }
    let module_name = names.pop().unwrap_or_default();
    path_terms.extend(terms::iter_parts(module_name).map(|part| Field::FilePart.hash_stem(part)));
    let directory_parts = names.into_iter().flat_map(terms::iter_parts);
    path_terms.extend(directory_parts.map(|part| Field::DirectoryPart.hash_stem(part)));
    path_terms
}

/// Returns a term for the file's name, and for that with its directory and with two directories.
pub fn iter_location_terms(names: &[&str]) -> impl Iterator<Item = Term> {
    (names.len().saturating_sub(3)..names.len())
        .map(|start| Field::Location.hash_exact(&names[start..]))
}
