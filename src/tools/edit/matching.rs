//! Finds the range of a file that an edit refers to.

use super::document::{Replacement, split_lines};
use super::mismatch::{self, MAX_LISTED_MATCHES};
use super::{indentation, line_numbers};
use crate::text::get_line_number;
use anyhow::{Result, ensure};
use memchr::memmem::Finder;
use std::ops::Range;

/// Returns the replacements of `old` by `new` in `text`, in order. There is exactly one unless
/// `replace_all` is set. The error explains a missing or an ambiguous match.
pub fn find_replacements(
    text: &[u8],
    old: &str,
    new: &str,
    replace_all: bool,
) -> Result<Vec<Replacement>> {
    let old = old.replace("\r\n", "\n");
    let new = new.replace("\r\n", "\n");
    let mut replacements = match_exact_or_trimmed(text, &old, &new, replace_all)?;
    if replacements.is_empty() {
        replacements = match_without_line_numbers(text, &old, &new)?;
    }
    if replacements.is_empty() {
        replacements.extend(match_single_word_change(text, &old, &new));
    }
    if replacements.is_empty() {
        return Err(mismatch::build_no_match_error(text, &old));
    }
    check_character_boundaries(text, &replacements)?;
    if let [replacement] = &replacements[..]
        && line_numbers::strip_consecutive_numbers(&old).is_none()
        && let Some((number, _)) = line_numbers::strip_consecutive_numbers(&new)
    {
        ensure!(
            number != get_line_number(text, replacement.range.start) || number == 1,
            "new_string starts with its line number. Leave the numbers out."
        );
    }
    Ok(replacements)
}

/// Splits `text` into identifiers, numbers and single punctuation characters.
pub fn split_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let chunks = text.chunk_by(|left, right| is_word_byte(left) && is_word_byte(right));
    chunks.filter(|word| !word.trim_ascii().is_empty())
}

/// Returns the index of the only word that differs between `old_words` and `new_words`.
pub fn find_changed_word(old_words: &[&[u8]], new_words: &[&[u8]]) -> Option<usize> {
    if old_words.len() != new_words.len() {
        return None;
    }
    let mut indexes = (0..old_words.len()).filter(|&index| old_words[index] != new_words[index]);
    let index = indexes.next()?;
    indexes.next().is_none().then_some(index)
}

fn match_exact_or_trimmed(
    text: &[u8],
    old: &str,
    new: &str,
    replace_all: bool,
) -> Result<Vec<Replacement>> {
    let ranges = find_exact_matches(text, old.as_bytes(), !replace_all);
    if ranges.len() > 1 && !replace_all {
        let offsets: Vec<_> = ranges.iter().map(|range| range.start).collect();
        let advice = "to pick one, or set all=true to change every one";
        return Err(mismatch::build_ambiguity_error(text, &offsets, advice));
    }
    if ranges.is_empty() {
        return Ok(match_trimmed_lines(text, old, new)?.into_iter().collect());
    }
    for range in &ranges {
        check_indentation(text, range.start, old, new)?;
        check_word_boundaries(text, range, old)?;
    }
    Ok(ranges
        .into_iter()
        .map(|range| Replacement::new(range, new))
        .collect())
}

/// Rejects a match that starts in or just after its line's indentation, if `new` would then have
/// another depth than the one that it is written with.
fn check_indentation(text: &[u8], offset: usize, old: &str, new: &str) -> Result<()> {
    let skipped_length = text[..offset]
        .iter()
        .rev()
        .take_while(|byte| b" \t".contains(byte))
        .count();
    let line_offset = offset - skipped_length;
    let is_line_start = text[..line_offset].last().is_none_or(|&byte| byte == b'\n');
    if skipped_length == 0 || !is_line_start || old.trim().is_empty() || old.starts_with('\n') {
        return Ok(());
    }
    let old_indentation = indentation::get_indentation(old);
    let is_one_line = !old.trim_end().contains('\n');
    let second_line = new.lines().skip(1).find(|line| !line.trim().is_empty());
    let is_misaligned = if new.trim().is_empty() {
        old.ends_with('\n')
    } else {
        // Only the first line gets the indentation that `old` lacks.
        let has_shallower_line = second_line.is_some_and(|line| {
            let depth = indentation::get_indentation(line).len();
            depth == 0 || !old_indentation.is_empty()
        });
        indentation::get_indentation(new.trim_start_matches('\n')) != old_indentation
            || (is_one_line && has_shallower_line)
    };
    if !is_misaligned {
        return Ok(());
    }
    let (line, _) = split_lines(&text[line_offset..]).next().unwrap_or_default();
    Err(mismatch::build_indentation_error(
        text,
        line_offset,
        &[&String::from_utf8_lossy(line)],
        &[old.lines().next().unwrap_or(old)],
    ))
}

/// Rejects a match of several words that starts or ends inside a word, as `x = 1` does in `max = 10`.
fn check_word_boundaries(text: &[u8], range: &Range<usize>, old: &str) -> Result<()> {
    let is_ascii_word = |index: usize| {
        text.get(index)
            .is_some_and(|byte| byte.is_ascii() && is_word_byte(byte))
    };
    let is_inside_word =
        |offset: usize| offset > 0 && is_ascii_word(offset - 1) && is_ascii_word(offset);
    ensure!(
        !old.trim().contains(char::is_whitespace)
            || !(is_inside_word(range.start) || is_inside_word(range.end)),
        "old_string matches line {} only inside a longer word. Copy whole words from the file.",
        get_line_number(text, range.start)
    );
    Ok(())
}

/// In Shift JIS, GBK and Big5, the second byte of a character can equal an ASCII character.
fn check_character_boundaries(text: &[u8], replacements: &[Replacement]) -> Result<()> {
    let may_split_character = |replacement: &Replacement| {
        let offset = replacement.range.start;
        let follows_high_byte = text[..offset].last().is_some_and(|byte| !byte.is_ascii());
        follows_high_byte && matches!(text.get(offset), Some(b'0'..=b'9' | b'@'..))
    };
    ensure!(
        !replacements.iter().any(may_split_character) || str::from_utf8(text).is_ok(),
        "the file is not UTF-8, and old_string may match part of a character. Start it with other text."
    );
    Ok(())
}

/// The numbers count only if they are the real ones. Otherwise they may be code, as in `404: "x"`.
fn match_without_line_numbers(text: &[u8], old: &str, new: &str) -> Result<Vec<Replacement>> {
    let Some((first_number, old)) = line_numbers::strip_consecutive_numbers(old) else {
        return Ok(Vec::new());
    };
    let Some(new) = line_numbers::strip_replacement_numbers(new, first_number) else {
        return Ok(Vec::new());
    };
    if old.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut replacements = match_exact_or_trimmed(text, &old, &new, false)?;
    replacements.retain(|replacement| {
        let offset = replacement.range.start;
        let previous_byte = text[..offset].iter().rfind(|byte| !b" \t".contains(byte));
        previous_byte.is_none_or(|&byte| byte == b'\n')
            && get_line_number(text, offset) == first_number
    });
    Ok(replacements)
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..)
}

/// CRLF in `text` matches LF in `needle`, since the model sees no difference.
fn find_exact_matches(text: &[u8], needle: &[u8], allows_overlap: bool) -> Vec<Range<usize>> {
    let mut normalized = Vec::with_capacity(text.len());
    let mut crlf_offsets = Vec::new();
    for (line, ending) in split_lines(text) {
        normalized.extend(line);
        if ending.len() == 2 {
            crlf_offsets.push(normalized.len());
        }
        normalized.extend(ending.last());
    }
    let to_text_offset =
        |offset: usize| offset + crlf_offsets.partition_point(|&crlf| crlf < offset);
    let finder = Finder::new(needle);
    let mut ranges = Vec::new();
    let mut offset = 0;
    while let Some(distance) = normalized.get(offset..).and_then(|rest| finder.find(rest)) {
        let start = offset + distance;
        ranges.push(to_text_offset(start)..to_text_offset(start + needle.len()));
        // Finding every overlapping match could take quadratic time.
        let overlaps_next = allows_overlap && ranges.len() <= MAX_LISTED_MATCHES;
        offset = start
            + if overlaps_next {
                1
            } else {
                needle.len().max(1)
            };
    }
    ranges
}

/// Matches whole lines, ignoring the whitespace at both ends of each.
fn match_trimmed_lines(text: &[u8], old: &str, new: &str) -> Result<Option<Replacement>> {
    if old.trim().is_empty() {
        return Ok(None);
    }
    let old_lines: Vec<&str> = old.lines().collect();
    let start = match &find_trimmed_matches(text, &old_lines)[..] {
        [] => return Ok(None),
        [offset] => *offset,
        offsets => {
            return Err(mismatch::build_ambiguity_error(
                text,
                offsets,
                "to pick one",
            ));
        }
    };
    let matched: Vec<_> = split_lines(&text[start..]).take(old_lines.len()).collect();
    let mut end = start
        + matched
            .iter()
            .map(|(line, ending)| line.len() + ending.len())
            .sum::<usize>();
    if !old.ends_with('\n') {
        end -= matched.last().map_or(0, |(_, ending)| ending.len());
    }
    let decoded: Vec<_> = matched
        .iter()
        .map(|(line, _)| String::from_utf8_lossy(line))
        .collect();
    let file_lines: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let Some(mut new) = indentation::reindent(&file_lines, &old_lines, new) else {
        return Err(mismatch::build_indentation_error(
            text,
            start,
            &file_lines,
            &old_lines,
        ));
    };
    let lacks_final_newline = end == text.len() && !text.ends_with(b"\n");
    if lacks_final_newline && old.ends_with('\n') && new.ends_with('\n') {
        new.pop();
    }
    Ok(Some(Replacement::new(start..end, new)))
}

/// Returns the offset of each run of lines that equals `expected_lines` when trimmed.
fn find_trimmed_matches(text: &[u8], expected_lines: &[&str]) -> Vec<usize> {
    // Searching all trimmed lines as one string takes linear time.
    let mut haystack = b"\n".to_vec();
    let mut haystack_offsets = Vec::new();
    let mut text_offsets = Vec::new();
    let mut text_offset = 0;
    for (line, ending) in split_lines(text) {
        haystack_offsets.push(haystack.len() - 1);
        text_offsets.push(text_offset);
        haystack.extend(line.trim_ascii());
        haystack.push(b'\n');
        text_offset += line.len() + ending.len();
    }
    let mut needle = "\n".to_owned();
    for line in expected_lines {
        needle += line.trim_ascii();
        needle.push('\n');
    }
    let ranges = find_exact_matches(&haystack, needle.as_bytes(), true);
    let line_indexes = ranges
        .iter()
        .filter_map(|range| haystack_offsets.binary_search(&range.start).ok());
    line_indexes.map(|index| text_offsets[index]).collect()
}

/// Matches ignoring all whitespace. The only accepted change is that of one identifier or number
/// into another, so that the file keeps its layout and no tokens join.
fn match_single_word_change(text: &[u8], old: &str, new: &str) -> Option<Replacement> {
    let old_words: Vec<_> = split_words(old.as_bytes()).collect();
    let new_words: Vec<_> = split_words(new.as_bytes()).collect();
    let changed_index = find_changed_word(&old_words, &new_words)?;
    let (old_word, new_word) = (old_words[changed_index], new_words[changed_index]);
    let offset = old.as_bytes().element_offset(old_word.first()?)?;
    let expected = [
        &old.as_bytes()[..offset],
        new_word,
        &old.as_bytes()[offset + old_word.len()..],
    ]
    .concat();
    if expected != new.as_bytes() || !old_word.iter().chain(new_word).all(is_word_byte) {
        return None;
    }
    let haystack = join_words(split_words(text));
    let [range] = &find_exact_matches(&haystack, &join_words(old_words.into_iter()), true)[..]
    else {
        return None;
    };
    let first_index = memchr::memchr_iter(b' ', &haystack[..range.start]).count();
    let word = split_words(text).nth(first_index + changed_index)?;
    let start = text.element_offset(word.first()?)?;
    Some(Replacement::new(
        start..start + word.len(),
        String::from_utf8_lossy(new_word),
    ))
}

/// Puts one space before, between and after `words`.
fn join_words<'a>(words: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut joined = vec![b' '];
    for word in words {
        joined.extend(word);
        joined.push(b' ');
    }
    joined
}
