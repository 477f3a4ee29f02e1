//! Widens a search that has no match. A small model guesses the file or the spelling, and then
//! takes "no matches" as the answer.

use crate::tools::ToolOutput;
use crate::tools::search::{Matches, Query, phrases};
use grep_regex::RegexMatcherBuilder;

/// A wider search with more matches than this is not shown.
const MAX_MATCHES: usize = 10;

const OTHER_FILES_HEADING: &str = "Found only in other files";

/// Returns labelled near misses for `query`, whose `pattern` has no match.
pub fn find_near_misses(query: &Query, pattern: &str) -> Option<ToolOutput> {
    find_with_wider_query(query, pattern).or_else(|| phrases::find_related(query, pattern))
}

fn find_with_wider_query(query: &Query, pattern: &str) -> Option<ToolOutput> {
    let workspace = query.workspace;
    let is_phrase = pattern.contains(' ')
        && pattern
            .chars()
            .all(|c| c.is_alphanumeric() || " ?".contains(c));
    let is_single_file = query.root.is_file()
        && query.root.starts_with(&workspace.working_directory)
        && workspace.is_project();
    if !is_phrase && !is_single_file {
        return suggest_reading(query, pattern);
    }
    let query = if is_single_file {
        query.with_root(&workspace.working_directory)
    } else {
        *query
    };
    let (heading, matches) = if !is_phrase {
        (OTHER_FILES_HEADING, find_matches_within_limit(&query)?)
    } else if let Some(matches) = find_regex_matches(&query, &pattern.trim().replace(' ', "[ _-]?"))
    {
        (
            if is_single_file {
                OTHER_FILES_HEADING
            } else {
                "Found with another spelling"
            },
            matches,
        )
    } else {
        return phrases::find_related(&query, pattern);
    };
    let content = format!("{heading}:\n{}", query.format_matches(matches).content);
    Some(ToolOutput::new(content, "only near misses"))
}

fn suggest_reading(query: &Query, pattern: &str) -> Option<ToolOutput> {
    if !pattern.contains('.') || !query.root.join(pattern.trim_start_matches('/')).is_file() {
        return None;
    }
    Some(ToolOutput::new(
        format!("No matches. {pattern} is a file: use read_file."),
        "0 matching lines",
    ))
}

fn find_matches_within_limit(query: &Query) -> Option<Matches> {
    let matches = query.find_matches().ok()?;
    (1..=MAX_MATCHES)
        .contains(&matches.total_count)
        .then_some(matches)
}

fn find_regex_matches(query: &Query, regex: &str) -> Option<Matches> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(true)
        .line_terminator(Some(b'\n'))
        .build(regex)
        .ok()?;
    find_matches_within_limit(&query.with_matcher(&matcher))
}
