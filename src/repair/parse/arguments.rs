//! Normalizes argument names from other agents, and values of the wrong type.

use super::literal;
use crate::message::{Arguments, ToolSchema};
use crate::text::is_same_identifier;
use serde_json::Value;

/// The synonyms of conventional argument names. They apply to any tool that declares the name.
const ARGUMENT_ALIASES: &[(&str, &[&str])] = &[
    (
        "path",
        &[
            "file_path",
            "url",
            "file",
            "file_name",
            "target_file",
            "absolute_path",
            "dir",
            "directory",
            "dir_path",
            "folder",
        ],
    ),
    ("command", &["cmd", "script", "command_line"]),
    (
        "cwd",
        &[
            "workdir",
            "working_directory",
            "working_dir",
            "directory",
            "dir",
            "dir_path",
        ],
    ),
    ("pattern", &["query", "regex", "text", "search"]),
    ("glob", &["include", "file_pattern"]),
    (
        "old_string",
        &["old_str", "old_text", "old", "search", "find"],
    ),
    (
        "new_string",
        &["new_str", "new_text", "new", "replace", "replacement"],
    ),
    ("all", &["replace_all"]),
    ("background", &["run_in_background", "is_background"]),
    ("steps", &["plan", "todos"]),
    ("context", &["context_lines", "-C"]),
    (
        "content",
        &["contents", "text", "file_text", "data", "code"],
    ),
    ("offset", &["start_line", "line_start"]),
    ("limit", &["max_lines", "num_lines"]),
];

/// Returns `value` as an object, also if it is one encoded as a string.
/// With `is_lenient`, that string need not be strict JSON.
pub fn parse_arguments(value: Value, is_lenient: bool) -> Option<Arguments> {
    match value {
        Value::Object(object) => Some(object),
        Value::Null => Some(Arguments::new()),
        Value::String(text) if text.trim().is_empty() => Some(Arguments::new()),
        Value::String(text) => match serde_json::from_str(&text) {
            Ok(value) => parse_arguments(value, is_lenient),
            Err(_) if is_lenient => parse_arguments(literal::parse_value(&text)?, is_lenient),
            Err(_) => None,
        },
        _ => None,
    }
}

/// Gives each argument the name and the type that `tool` declares, where that is unambiguous.
pub fn normalize_arguments(arguments: Arguments, tool: &ToolSchema) -> Arguments {
    let given_names: Vec<String> = arguments.keys().cloned().collect();
    let is_json_path = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.to_lowercase().ends_with(".json"))
    };
    let has_json_path = arguments.values().any(is_json_path);
    let mut normalized = Arguments::new();
    for (mut name, value) in arguments {
        let is_unused = |declared: &str| {
            !given_names.iter().any(|given| given == declared) && !normalized.contains_key(declared)
        };
        if tool.get_property(&name).is_none()
            && let Some(declared) = tool
                .argument_names()
                .find(|declared| is_alias(&name, declared) && is_unused(declared))
        {
            name = declared.to_owned();
        }
        let declared_type = tool
            .get_property(&name)
            .and_then(|property| property["type"].as_str());
        let is_json_content = has_json_path && name == "content";
        if let Some(value) =
            convert_value(value, declared_type.unwrap_or_default(), is_json_content)
        {
            normalized.insert(name, value);
        }
    }
    convert_equivalent_arguments(&mut normalized, tool);
    normalized
}

/// Replaces other agents' arguments that have an exact equivalent, and drops those that ask for the default.
fn convert_equivalent_arguments(arguments: &mut Arguments, tool: &ToolSchema) {
    let get_number = |name: &str| arguments.get(name).and_then(Value::as_u64);
    let first_line = get_number("offset").unwrap_or(1).max(1);
    let conversions = [
        (
            "end_line",
            "limit",
            get_number("end_line").and_then(|line| line.checked_sub(first_line)?.checked_add(1)),
        ),
        (
            "timeout_ms",
            "timeout",
            get_number("timeout_ms").map(|duration| duration.div_ceil(1000)),
        ),
    ];
    for (name, declared_name, value) in conversions {
        if let Some(value) = value
            && tool.get_property(name).is_none()
            && tool.get_property(declared_name).is_some()
            && !arguments.contains_key(declared_name)
        {
            arguments.shift_remove(name);
            arguments.insert(declared_name.into(), value.into());
        }
    }
    if tool.argument_names().eq(["path"]) {
        join_glob_argument(arguments);
    }
    arguments.retain(|name, value| {
        let is_default = match name.as_str() {
            "encoding" => value
                .as_str()
                .is_some_and(|encoding| is_same_identifier(encoding, "utf8")),
            "subagent_type" => value
                .as_str()
                .is_some_and(|name| ["general-purpose", "Explore"].contains(&name)),
            "run_in_background" | "is_background" | "append" | "dry_run" => *value == false,
            _ => false,
        };
        !is_default || tool.get_property(name).is_some()
    });
}

/// Other agents list files by a directory and a separate glob.
fn join_glob_argument(arguments: &mut Arguments) {
    let get_string = |name: &str| arguments.get(name).and_then(Value::as_str);
    let Some((name, glob)) = ["pattern", "glob"]
        .into_iter()
        .find_map(|name| Some((name, get_string(name)?)))
    else {
        return;
    };
    let path = match get_string("path") {
        None | Some("" | ".") => glob.to_owned(),
        Some(directory) if glob.contains('/') => {
            format!("{}/{glob}", directory.trim_end_matches('/'))
        }
        Some(directory) => format!("{}/**/{glob}", directory.trim_end_matches('/')),
    };
    arguments.shift_remove(name);
    arguments.insert("path".into(), path.into());
}

fn is_alias(name: &str, declared_name: &str) -> bool {
    let entries = ARGUMENT_ALIASES
        .iter()
        .filter(|(canonical, _)| *canonical == declared_name);
    let mut aliases = entries.flat_map(|(_, aliases)| aliases.iter());
    is_same_identifier(name, declared_name) || aliases.any(|alias| is_same_identifier(alias, name))
}

/// Converts `value` to `declared_type`. Returns `None` for a value that means "absent".
/// A fraction or a boolean never becomes a string, since `3.10` and `True` have lost their spelling.
fn convert_value(value: Value, declared_type: &str, is_json_content: bool) -> Option<Value> {
    match (declared_type, value) {
        (_, Value::Null) => None,
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),

        ("string", value @ (Value::Object(_) | Value::Array(_)))
            if is_json_content && !has_fraction(&value) =>
        {
            Some(format!("{value:#}\n").into())
        }
        ("integer", Value::Number(number)) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 => Some((float as i64).into()),
            _ => Some(number.into()),
        },
        ("integer" | "number" | "boolean" | "array" | "object", Value::String(text)) => {
            if text.trim().is_empty() {
                return None;
            }
            Some(literal::parse_value(&text).unwrap_or(text.into()))
        }
        (_, value) => Some(value),
    }
}

fn has_fraction(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_fraction),
        Value::Object(object) => object.values().any(has_fraction),
        _ => value.is_f64(),
    }
}
