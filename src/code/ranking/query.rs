//! Turns a description, an issue text or a traceback into weighted terms.

use super::postings::{self, Postings};
use super::terms::{self, Field, Term};
use rustc_hash::FxHashMap;

/// Of a longer text, such as a log, only the start and the end are used.
const MAX_QUERY_BYTES: usize = 32 << 10;
const TITLE_WEIGHT: f32 = 8.0;
/// A plain word that happens to be a defined name.
const PLAIN_SYMBOL_WEIGHT: f32 = 0.3;
/// The weight of a traceback's frame, relative to the frame that it has called.
const FRAME_DECAY: f32 = 0.6;
const FRAME_WEIGHT: f32 = 2.0;
/// BM25's `k3`: how soon the repetitions of a term in the query saturate.
const QUERY_SATURATION: f32 = 6.0;
pub const PHRASE_WORDS: usize = 3;
/// These are rare in code, so they would otherwise count as specific.
const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before \
    being but by can could defined did do does doesn don for from get had has have here how i if implemented in into is \
    isn it its just like me my no not now of on only or our please s should so some t than that the \
    their them then there these they this those to too us very was we were what when where which \
    while who why will with would you your";

#[derive(Debug)]
pub struct QueryTerm {
    pub field: Field,
    pub weight: f32,
    /// The query spells it as code: in backticks, as a call or a member, or as a compound name.
    pub is_code: bool,
}

/// A term's index in the query, and its count in a file or a passage.
pub type Hit = (u32, u8);

#[derive(Debug, Default)]
pub struct Query {
    pub terms: Vec<QueryTerm>,
    term_indexes: FxHashMap<Term, u32>,
    /// Each sequence of `PHRASE_WORDS` words. They find quoted messages and copied code.
    phrase_indexes: FxHashMap<[Term; PHRASE_WORDS], u32>,
    /// The file name and the line number of each frame, innermost first.
    pub frames: Vec<(String, usize)>,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        let text = shorten_text(text.trim());
        let (title, body) = text.split_once('\n').unwrap_or((&text, ""));
        query.add_words(title, if body.is_empty() { 1.0 } else { TITLE_WEIGHT });
        query.add_words(body, 1.0);
        query.add_paths(&text);
        // A stop word alone, such as `get`, can only be a name.
        if query.terms.is_empty() {
            terms::iter_words(&text).for_each(|word| query.add_name(word));
        }
        for term in &mut query.terms {
            term.weight *= (QUERY_SATURATION + 1.0) / (QUERY_SATURATION + term.weight);
        }
        let words: Vec<_> = terms::iter_words(&text).collect();
        for phrase in words.array_windows::<PHRASE_WORDS>() {
            if phrase.iter().filter(|word| !is_stop_word(word)).count() > 1 {
                let index = query.phrase_indexes.len() as u32;
                let key = phrase.map(|word| Field::Text.hash_stem(word));
                query.phrase_indexes.entry(key).or_insert(index);
            }
        }
        query
    }

    pub fn find_term(&self, term: Term) -> Option<u32> {
        self.term_indexes.get(&term).copied()
    }

    pub fn find_phrase(&self, words: &[Term; PHRASE_WORDS]) -> Option<u32> {
        self.phrase_indexes.get(words).copied()
    }

    pub fn list_hits(&self, postings: &Postings) -> Vec<Hit> {
        postings
            .iter()
            .filter_map(|(term, count)| Some((self.find_term(term)?, count)))
            .collect()
    }

    fn add_term(&mut self, field: Field, term: Term, weight: f32, is_code: bool) {
        let next_index = self.terms.len() as u32;
        let index = *self.term_indexes.entry(term).or_insert(next_index);
        if index == next_index {
            self.terms.push(QueryTerm {
                field,
                weight: 0.0,
                is_code: false,
            });
        }
        self.terms[index as usize].weight += weight;
        self.terms[index as usize].is_code |= is_code;
    }

    fn add_words(&mut self, text: &str, weight: f32) {
        let mut previous_word = "";
        let mut previous_end = 0;
        for word in terms::iter_words(text) {
            let Some(range) = text.substr_range(word) else {
                continue;
            };
            let separator = &text[previous_end..range.start];
            let is_member = matches!(separator, "." | "::" | "#");
            if is_member {
                let pair = [previous_word, word];
                self.add_term(Field::Symbol, Field::Symbol.hash_exact(&pair), weight, true);
                let module = Field::Location.hash_exact(&pair);
                self.add_term(Field::Location, module, weight, false);
            }
            let is_code = is_member
                || separator.ends_with('`')
                || text[range.end..].starts_with('(')
                || word.contains('_')
                || terms::iter_parts(word).nth(1).is_some();
            self.add_word(word, weight, is_code);
            previous_word = word;
            previous_end = range.end;
        }
    }

    fn add_word(&mut self, word: &str, weight: f32, is_code: bool) {
        if is_stop_word(word) && !is_code {
            return;
        }
        let factor = if is_code { 1.0 } else { PLAIN_SYMBOL_WEIGHT };
        let symbol = Field::Symbol.hash_exact(&[word]);
        self.add_term(Field::Symbol, symbol, weight * factor, is_code);
        for (term, _) in terms::iter_text_terms(word).filter(|(_, part)| !is_stop_word(part)) {
            self.add_term(Field::Text, term, weight, is_code);
        }
        for part in terms::iter_parts(word).filter(|part| !is_stop_word(part)) {
            for field in [Field::NamePart, Field::FilePart, Field::DirectoryPart] {
                self.add_term(field, field.hash_stem(part), weight, is_code);
            }
        }
    }

    fn add_name(&mut self, name: &str) {
        self.add_term(Field::Symbol, Field::Symbol.hash_exact(&[name]), 1.0, false);
        self.add_term(Field::NamePart, Field::NamePart.hash_stem(name), 1.0, false);
    }

    fn add_paths(&mut self, text: &str) {
        let mut frames = Vec::new();
        let is_separator = |c: char| !c.is_alphanumeric() && !"_-./\\".contains(c);
        for word in text.split(is_separator) {
            let path = word.trim_end_matches('.');
            let Some(range) = text.substr_range(path).filter(|_| path.contains('.')) else {
                continue;
            };
            match parse_line_number(&text[range.end..]) {
                Some(line_number) => frames.push((path, line_number)),
                None => self.add_path(path, 1.0),
            }
        }
        if text.contains("most recent call last") {
            frames.reverse();
        }
        let mut weight = FRAME_WEIGHT;
        for (path, line_number) in frames {
            self.add_path(path, weight);
            weight *= FRAME_DECAY;
            let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
            self.frames.push((name.into(), line_number));
        }
    }

    fn add_path(&mut self, path: &str, weight: f32) {
        let names: Vec<_> = path.split(['/', '\\']).collect();
        for term in postings::iter_location_terms(&names) {
            self.add_term(Field::Location, term, weight, true);
        }
    }
}

fn shorten_text(text: &str) -> String {
    if text.len() <= MAX_QUERY_BYTES {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(MAX_QUERY_BYTES / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - MAX_QUERY_BYTES / 2)..];
    format!("{start}\n{end}")
}

fn is_stop_word(word: &str) -> bool {
    static WORDS: std::sync::LazyLock<rustc_hash::FxHashSet<&str>> =
        std::sync::LazyLock::new(|| STOP_WORDS.split(' ').collect());
    WORDS.contains(word.to_ascii_lowercase().as_str())
}

/// Parses the number in `", line 7`, `:7`, `(7,` or `#L7`, which follow a path.
fn parse_line_number(text: &str) -> Option<usize> {
    let digits = ["\", line ", ":", "(", "#L", " line "]
        .iter()
        .find_map(|prefix| text.strip_prefix(prefix))?;
    let number = digits.split(|c: char| !c.is_ascii_digit()).next()?;
    number.parse().ok()
}
