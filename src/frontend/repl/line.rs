//! Classifies an entered line. Only the read loop calls this, so no other text is ever a command.

use crate::commands::{ArgumentSpec, Command};
use std::path::Path;

const MAX_NAME_BYTES: usize = 255;
const MIN_SIMILARITY: f64 = 0.5;

pub enum Line<'a> {
    Blank,
    Prompt(&'a str),
    Shell(&'a str),
    Command(&'a Command, &'a str),
    /// Nothing runs and nothing is sent. The text explains why.
    Invalid(String),
}

pub fn parse_line<'a>(line: &'a str, registry: &'a [Command]) -> Line<'a> {
    let line = line.trim();
    if line.is_empty() {
        return Line::Blank;
    }
    let is_multiline = line.contains('\n');
    // `![` starts a Markdown image.
    if let Some(command) = line.strip_prefix('!')
        && !(is_multiline || command.is_empty() || command.starts_with('['))
    {
        return Line::Shell(command.trim());
    }
    let Some(invocation) = line.strip_prefix('/') else {
        return Line::Prompt(line);
    };
    let (name, argument) = invocation
        .split_once(char::is_whitespace)
        .unwrap_or((invocation, ""));
    match registry.iter().find(|command| command.name == name) {
        Some(command) => match command.argument {
            ArgumentSpec::None | ArgumentSpec::Line(..) if is_multiline => Line::Prompt(line),
            ArgumentSpec::None if !argument.is_empty() => {
                Line::Invalid(format!("usage: /{name} (it takes no argument)"))
            }
            _ => Line::Command(command, argument.trim()),
        },
        None if !is_multiline && is_valid_name(name) && !Path::new("/").join(name).exists() => {
            let suggestion =
                find_similar_name(name, registry).map(|name| format!("\ndid you mean /{name}?"));
            Line::Invalid(format!(
                "unknown command \"/{name}\" — try /help{}",
                suggestion.unwrap_or_default()
            ))
        }
        None => Line::Prompt(line),
    }
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_:".contains(c))
}

fn find_similar_name<'a>(name: &str, registry: &'a [Command]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = registry.iter().map(|command| {
        (
            strsim::normalized_damerau_levenshtein(&name, &command.name),
            command,
        )
    });
    let (similarity, command) = scored.max_by(|left, right| left.0.total_cmp(&right.0))?;
    (similarity >= MIN_SIMILARITY).then_some(&command.name)
}
