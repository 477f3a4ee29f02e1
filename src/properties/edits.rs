//! Properties of text matching and of line edits.

use super::{create_config, generate_text};
use crate::repair::guided::line_edits::{self, LineEdit};
use crate::tools::edit::matching::{find_replacements, split_words};
use crate::tools::edit::{Document, Replacement};
use proptest::prelude::*;
use proptest::sample::Index;

const CODE_TOKENS: &[&str] = &[
    "a", "b", "é", " ", "  ", "\t", "\n", "\n", "\r\n", "1\t", "2\t",
];

fn extract_letters(text: &str) -> String {
    text.replace(|c: char| !c.is_alphabetic(), "")
}

fn apply_line_edit(text: &str, edit: &LineEdit) -> String {
    let document = Document::decode(text.as_bytes()).unwrap();
    let replacements =
        find_replacements(&document.text, &edit.old, &edit.new, edit.replaces_all).unwrap();
    String::from_utf8(document.apply_replacements(&replacements)).unwrap()
}

/// Generates lines, of which none contains another.
fn generate_unique_lines() -> impl Strategy<Value = Vec<String>> {
    let add_suffixes = |lines: Vec<String>| {
        lines
            .iter()
            .enumerate()
            .map(|(index, line)| format!("{line}({index})\n"))
            .collect()
    };
    prop::collection::vec("[ \t]{0,2}[abé][abé =]{0,5}", 1..8).prop_map(add_suffixes)
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn an_edit_keeps_every_byte_outside_its_match(
        prefix in generate_text(CODE_TOKENS, 12),
        suffix in generate_text(CODE_TOKENS, 12),
        new in "[xy]*",
    ) {
        let document = Document::decode(format!("\u{feff}{prefix}OLD{suffix}").as_bytes()).unwrap();
        let replacements = find_replacements(&document.text, "OLD", &new, false).unwrap();
        let actual = document.encode(&document.apply_replacements(&replacements));
        prop_assert_eq!(actual, format!("\u{feff}{prefix}{new}{suffix}").into_bytes());
    }

    #[test]
    fn a_match_differs_only_in_whitespace_and_line_numbers(
        text in generate_text(CODE_TOKENS, 20),
        old in generate_text(CODE_TOKENS, 6),
        new in generate_text(CODE_TOKENS, 6),
        replace_all: bool,
    ) {
        let old = if old.is_empty() { "a".into() } else { old };
        let document = Document::decode(text.as_bytes()).unwrap();
        match find_replacements(&document.text, &old, &new, replace_all) {
            Ok(replacements) => {
                let match_count = replacements.len();
                prop_assert!(replace_all || match_count == 1);
                prop_assert!(extract_letters(&text).contains(&extract_letters(&old)));
                let edited = String::from_utf8(document.apply_replacements(&replacements)).unwrap();
                prop_assert_eq!(
                    extract_letters(&edited).len() + match_count * extract_letters(&old).len(),
                    extract_letters(&text).len() + match_count * extract_letters(&new).len()
                );
            }
            // A unique exact match is rejected only if it follows whitespace, splits a word, or gets a line number.
            Err(error) => {
                let text = text.replace('\r', "");
                let old = old.replace('\r', "");
                let is_unique = text.contains(&old) && text.find(&old) == text.rfind(&old);
                let has_partial_indentation = text.contains(&format!(" {old}")) || text.contains(&format!("\t{old}"));
                let is_explained = ["longer word", "its line number"].iter().any(|cause| error.to_string().contains(cause));
                prop_assert!(!is_unique || has_partial_indentation || is_explained, "{error}");
            }
        }
    }

    #[test]
    fn a_misindented_edit_makes_the_requested_change_or_none(
        file_indent in 0..4usize,
        quoted_indent in 1..4usize,
        new_depths in prop::collection::vec(0..2usize, 0..3),
        has_final_newline: bool,
    ) {
        let format_lines = |indent: usize| -> String {
            let depths = [0].iter().chain(&new_depths);
            depths.map(|depth| format!("{}new\n", "  ".repeat(indent + depth))).collect()
        };
        let trim = |text: String| if has_final_newline { text } else { text.trim_end().into() };
        let text = format!("first\n{}old\nlast\n", "  ".repeat(file_indent));
        let old = trim(format!("{}old\n", "  ".repeat(quoted_indent)));
        let new = trim(format_lines(quoted_indent));
        let document = Document::decode(text.as_bytes()).unwrap();
        match find_replacements(&document.text, &old, &new, false) {
            Ok(replacements) => {
                let expected = format!("first\n{}last\n", format_lines(file_indent));
                prop_assert_eq!(document.apply_replacements(&replacements), expected.as_bytes());
            }
            Err(_) => prop_assert_ne!(file_indent, quoted_indent),
        }
    }

    #[test]
    fn an_edit_with_other_spacing_makes_the_requested_change_or_none(
        old_tokens in prop::collection::vec("[ab&+(]", 1..5),
        new_token in "and|-|7",
        index: Index,
    ) {
        let mut new_tokens = old_tokens.clone();
        *index.get_mut(&mut new_tokens) = new_token;
        let text = format!("x={}\n", old_tokens.concat());
        let old = format!("x = {}", old_tokens.join(" "));
        let new = format!("x = {}", new_tokens.join(" "));
        let document = Document::decode(text.as_bytes()).unwrap();
        let collect_words = |text: &[u8]| split_words(text).map(<[u8]>::to_vec).collect::<Vec<_>>();
        match find_replacements(&document.text, &old, &new, false) {
            Ok(replacements) => {
                let edited = document.apply_replacements(&replacements);
                prop_assert_eq!(collect_words(&edited), collect_words(new.as_bytes()));
            }
            Err(error) => prop_assert!(error.to_string().contains("not in the file")),
        }
    }

    #[test]
    fn a_line_edit_changes_no_other_line(mut lines in generate_unique_lines(), index: Index) {
        let text = lines.concat();
        let append = line_edits::append_text(&text, "new").unwrap();
        prop_assert_eq!(apply_line_edit(&text, &append), format!("{text}new\n"));

        let index = index.index(lines.len());
        let line = lines[index].clone();
        let change = line_edits::change_line(&text, &line, "new");
        lines[index] = line.replace(line.trim(), "new");
        prop_assert_eq!(apply_line_edit(&text, &change), lines.concat());

        let deletion = line_edits::delete_line(&text, &line).unwrap();
        lines.remove(index);
        prop_assert_eq!(apply_line_edit(&text, &deletion), lines.concat());
    }

    #[test]
    fn rewriting_a_file_with_lf_line_endings_changes_nothing(
        text in generate_text(CODE_TOKENS, 20),
    ) {
        let document = Document::decode(text.as_bytes()).unwrap();
        let replacement = Replacement::new(0..text.len(), text.replace("\r\n", "\n"));
        prop_assert_eq!(document.apply_replacements(&[replacement]), text.into_bytes());
    }
}
