//! Splits text into words and identifiers into parts, and hashes them into terms.

use std::hash::Hasher;

/// A longer word is encoded data.
const MAX_WORD_BYTES: usize = 64;
const MIN_STEM_BYTES: usize = 3;
/// From here on, scripts have no spaces between words, so each character is a part.
const FIRST_IDEOGRAPH: char = '\u{2e80}';

pub type Term = u32;

/// Where in a file a term occurs. The same text is another term in each field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    /// An identifier or one of its parts, anywhere in the text.
    Text,
    /// A part of a defined name.
    NamePart,
    /// A whole defined name, alone or after its parent's.
    Symbol,
    /// A part of the file's name.
    FilePart,
    /// A part of a directory's name.
    DirectoryPart,
    /// The end of the path, as a traceback or an import has it.
    Location,
}

impl Field {
    pub fn hash_exact(self, words: &[&str]) -> Term {
        self.hash_bytes(words.iter().map(|word| word.as_bytes()))
    }

    /// Ignores letter case and English inflection.
    pub fn hash_stem(self, word: &str) -> Term {
        if !word.is_ascii() || word.len() > MAX_WORD_BYTES {
            return self.hash_exact(&[&word.to_lowercase()]);
        }
        let mut buffer = [0; MAX_WORD_BYTES];
        let lowercase = &mut buffer[..word.len()];
        lowercase.copy_from_slice(word.as_bytes());
        lowercase.make_ascii_lowercase();
        self.hash_bytes([to_stem(lowercase)])
    }

    fn hash_bytes<'a>(self, words: impl IntoIterator<Item = &'a [u8]>) -> Term {
        let mut hasher = rustc_hash::FxHasher::with_seed(self as usize);
        words.into_iter().for_each(|word| hasher.write(word));
        hasher.finish() as Term
    }
}

/// Removes at most one suffix of a plural, then one of a derived form, then a final vowel.
fn to_stem(word: &[u8]) -> &[u8] {
    let word = remove_suffix(
        word,
        match word {
            [.., b'i', b'e', b's' | b'd'] => 3,
            [.., b's', b's'] => 0,
            [.., b's'] => 1,
            _ => 0,
        },
    );
    let word = remove_suffix(
        word,
        match word {
            [.., b'i', b'n', b'g'] | [.., b'i', b'o', b'n'] => 3,
            [.., b'e', b'd' | b'r'] | [.., b'o', b'r'] => 2,
            _ => 0,
        },
    );
    let word = remove_suffix(word, usize::from(matches!(word, [.., b'e' | b'y'])));
    let has_double_letter = matches!(word, [.., previous, last] if previous == last);
    remove_suffix(word, usize::from(has_double_letter))
}

/// Keeps `word` whole if its stem would be too short.
fn remove_suffix(word: &[u8], suffix_length: usize) -> &[u8] {
    if word.len() < suffix_length + MIN_STEM_BYTES {
        return word;
    }
    &word[..word.len() - suffix_length]
}

/// Outside ASCII this only excludes the blocks of punctuation and symbols, which is much faster than
/// Unicode's tables.
fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || matches!(c, '\u{c0}'..'\u{2000}' | '\u{3040}'..'\u{fe00}')
}

/// Returns the identifiers and the words of `text`.
pub fn iter_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(is_letter(c) || c.is_ascii_digit() || c == '_'))
        .filter(|word| !word.is_empty() && (word.len() <= MAX_WORD_BYTES || !word.is_ascii()))
}

/// Returns the length in bytes of the part that `text` starts with.
fn get_part_length(text: &str) -> usize {
    let mut chars = text.char_indices().peekable();
    let mut previous = chars.next().map_or(' ', |(_, c)| c);
    while let Some((offset, c)) = chars.next() {
        if c.is_ascii_lowercase() && previous.is_ascii() {
            previous = c;
            continue;
        }
        let starts_capitalized = c.is_uppercase()
            && (previous.is_lowercase()
                || chars.peek().is_some_and(|(_, next)| next.is_lowercase()));
        if starts_capitalized || !is_letter(c) || previous.max(c) >= FIRST_IDEOGRAPH {
            return offset;
        }
        previous = c;
    }
    text.len()
}

/// Splits `word` at underscores, digits and changes of case: `HTTPServer_2` has `HTTP` and `Server`.
pub fn iter_parts(word: &str) -> impl Iterator<Item = &str> {
    let mut rest = word;
    let parts = std::iter::from_fn(move || {
        rest = &rest[rest.find(is_letter)?..];
        let (part, remainder) = rest.split_at(get_part_length(rest));
        rest = remainder;
        Some(part)
    });
    parts.filter(|part| part.len() > 1)
}

/// Returns the `Field::Text` terms of `word`, each with its text: the whole, and the parts of a compound.
pub fn iter_text_terms(word: &str) -> impl Iterator<Item = (Term, &str)> {
    let parts = iter_parts(word).filter(|part| part.len() < word.len());
    parts
        .chain((word.len() > 1).then_some(word))
        .map(|part| (Field::Text.hash_stem(part), part))
}

#[test]
fn identifiers_are_split_into_parts() {
    let cases = [
        ("parse_HTTPServer2go", "parse HTTP Server go"),
        ("__init__", "init"),
        ("getX", "get"),
        ("größeÄndern", "größe Ändern"),
        ("读取file", "读 取 file"),
        ("404", ""),
    ];
    for (word, expected) in cases {
        assert_eq!(iter_parts(word).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn inflections_have_one_stem() {
    let groups = [
        "query Queries queried",
        "parse parser parsing parsed parses",
        "validate validators validation",
        "map mapped mappings",
        "class classes",
        "clay",
        "Größe größe",
    ];
    let mut stems = std::collections::HashSet::new();
    for group in groups {
        let mut terms: Vec<_> = iter_words(group)
            .map(|word| Field::Text.hash_stem(word))
            .collect();
        terms.dedup();
        assert_eq!(terms.len(), 1, "{group}");
        assert!(stems.insert(terms[0]), "{group}");
    }
}
