//! The choices of a permission request, and the parser of the typed decision.

use crate::event::{Decision, PermissionRequest};

pub fn format_choices(request: &PermissionRequest) -> String {
    let always_choice = match &request.grant_description {
        Some(grant) => format!(" · a: always allow {grant} · s: save that for this project"),
        None => String::new(),
    };
    format!("  y: yes{always_choice} · n: no, with a reason if you like")
}

/// Returns `None` if `line` is not one of the choices of `request`.
pub fn parse_decision(line: &str, request: &PermissionRequest) -> Option<Decision> {
    let line = line.trim();
    let (word, reason) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
    match (word.to_lowercase().as_str(), reason.trim()) {
        ("y" | "yes", "") => Some(Decision::Allow),
        ("a" | "always", "") if request.grant_description.is_some() => Some(Decision::AllowAlways),
        ("s" | "save", "") if request.grant_description.is_some() => Some(Decision::AllowAndSave),
        ("n" | "no", reason) => Some(Decision::Deny {
            reason: reason.to_owned(),
        }),
        _ => None,
    }
}
