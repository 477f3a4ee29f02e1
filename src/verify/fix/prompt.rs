//! The one message of the fix loop. It has no tools and no history, so it is read quickly.

use super::suspects::Suspect;
use crate::verify::Failure;
use crate::workspace::Workspace;
use crate::{text, tokens};

pub(super) const SYSTEM_PROMPT: &str = "You are an expert at debugging.";
const MAX_REQUEST_CHARS: usize = 600;
const MAX_FAILURE_TOKENS: usize = 300;
const MAX_TEST_TOKENS: usize = 150;
const MAX_HEADER_TOKENS: usize = 100;
/// For longer code, the model is asked for the changed lines only.
const MAX_REWRITTEN_TOKENS: usize = 180;
const MAX_GROUP_SIZE: usize = 3;
/// A further suspect joins a group only within this budget.
const MAX_GROUP_TOKENS: usize = 700;

/// Splits `suspects` into groups that each fill one message. One that is over `max_tokens` is dropped.
pub(super) fn group_suspects(suspects: &[Suspect], max_tokens: usize) -> Vec<Vec<Suspect>> {
    let count_tokens = |suspect: &Suspect| tokens::estimate(suspect.get_text());
    let mut groups: Vec<Vec<Suspect>> = Vec::new();
    for suspect in suspects
        .iter()
        .filter(|suspect| count_tokens(suspect) <= max_tokens)
    {
        let has_space = |group: &&mut Vec<Suspect>| {
            let token_count: usize = group.iter().chain([suspect]).map(count_tokens).sum();
            group
                .iter()
                .chain([suspect])
                .all(|member| member.name.is_some())
                && group.len() < MAX_GROUP_SIZE
                && token_count <= MAX_GROUP_TOKENS
        };
        let shown_bytes: usize = groups
            .iter()
            .flatten()
            .filter(|shown| shown.file.path == suspect.file.path)
            .map(|shown| shown.range.len())
            .sum();
        let adds_nothing =
            suspect.name.is_none() && shown_bytes > 0 && !has_top_level_value(suspect);
        match groups.last_mut().filter(has_space) {
            Some(group) => group.push(suspect.clone()),
            None if adds_nothing => {}
            None => groups.push(vec![suspect.clone()]),
        }
    }
    groups
}

fn has_top_level_value(suspect: &Suspect) -> bool {
    let file = &suspect.file;
    let is_outside = |offset: usize| {
        !file.is_test_code(offset)
            && file
                .functions
                .iter()
                .all(|function| !function.range.contains(&offset))
    };
    file.text
        .match_indices(" = ")
        .any(|(offset, _)| is_outside(offset) && !file.text[..offset].ends_with("exports"))
}

/// `tests` are the sources of the first `failures`.
pub(super) fn format_message(
    request: &str,
    group: &[Suspect],
    failures: &[Failure],
    tests: &[Suspect],
    workspace: &Workspace,
) -> String {
    let mut sections = vec![text::truncate_chars(request, MAX_REQUEST_CHARS)];
    let mut previous_path = None;
    for suspect in group {
        let file = &suspect.file;
        let is_new_file = previous_path.replace(&file.path) != Some(&file.path);
        let header = if is_new_file && suspect.name.is_some() {
            get_header(suspect)
        } else {
            ""
        };
        let source = format!(
            "{header}{}{}",
            file.get_indentation(suspect.range.start),
            suspect.get_text().trim_end()
        );
        sections.push(format!(
            "{}:\n```\n{source}\n```",
            workspace.format_path(&file.path)
        ));
    }
    let report = Failure::format_list(failures, workspace, MAX_FAILURE_TOKENS);
    // Most runners quote the assertion, and then a short test adds nothing.
    let is_quoted = |test: &&Suspect| {
        test.get_text().lines().count() <= 3
            && test
                .get_text()
                .lines()
                .skip(1)
                .any(|line| line.trim().len() > 3 && report.contains(line.trim()))
    };
    let test_sources = tokens::take_lines(
        tests
            .iter()
            .filter(|test| !is_quoted(test))
            .map(|test| test.get_text().to_owned()),
        MAX_TEST_TOKENS,
    );
    if !test_sources.is_empty() {
        sections.push(format!(
            "Failing tests:\n```\n{}\n```",
            test_sources.join("\n")
        ));
    }
    sections.push(format!("Test output:\n{report}"));
    let instruction = if group
        .iter()
        .any(|suspect| tokens::estimate(suspect.get_text()) > MAX_REWRITTEN_TOKENS)
    {
        "Explain the bug in one sentence. Then copy only the faulty lines into one code block, and give their replacement in a second code block."
    } else if group.iter().any(|suspect| suspect.name.is_some()) {
        "Name the faulty line in one sentence. Then give the corrected function in one code block, without comments."
    } else {
        "Name the faulty line in one sentence. Then give the corrected file in one code block, without comments."
    };
    sections.push(format!("The tests are right. {instruction}"));
    sections.join("\n\n").trim_start().into()
}

/// Returns the imports and the constants before the file's first function, if they are short.
fn get_header(suspect: &Suspect) -> &str {
    let text = suspect
        .file
        .functions
        .first()
        .map_or("", |first| suspect.file.get_text(&(0..first.range.start)));
    let header = &text[..text.rfind('\n').map_or(0, |index| index + 1)];
    if tokens::estimate(header) <= MAX_HEADER_TOKENS {
        header.trim_start()
    } else {
        ""
    }
}
