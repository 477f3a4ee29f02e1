//! Parses calls that the server's parser missed, in the notation of each model family.

use super::literal::Cursor;
use crate::message::{Arguments, RawCall};
use crate::tools::ToolRegistry;
use serde_json::Value;

/// Markup that starts a call at any position.
pub(super) const OPENERS: &[&str] = &[
    "<tool_call>",
    "<function=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call>",
    "<start_function_call>",
    "<|channel|>commentary to=",
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>",
    "<|tool_call_start|>",
    "<function_calls>",
    "[TOOL_REQUEST]",
];

/// Markup that may follow a call, and is ignored.
const CLOSERS: &[&str] = &[
    "</tool_call>",
    "<tool_call|>",
    "<end_function_call>",
    "<|call|>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "<|tool_call_end|>",
    "</function_calls>",
    "[END_TOOL_REQUEST]",
    "<|eom_id|>",
    "```",
    "]",
    "}",
    ",",
    ";",
];

/// A tagged value that contains one of these has lost its own closing tag, or cannot be delimited.
const STRUCTURAL_TAGS: [&str; 8] = [
    "<parameter=",
    "</parameter>",
    "<function=",
    "</function>",
    "<arg_key>",
    "</arg_value>",
    "<tool_call>",
    "</tool_call>",
];
/// These keys describe a call, and are not its arguments.
const METADATA_KEYS: [&str; 5] = ["id", "type", "index", "call_id", "task"];

pub(super) const FENCES: &[&str] = &["```json", "```xml", "```tool_code", "```tool_call", "```"];
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input"];

/// The tags around the key and the value of one argument.
struct ArgumentTags {
    key_start: &'static str,
    key_end: &'static str,
    value_start: Option<&'static str>,
    value_end: &'static str,
}

const QWEN_TAGS: ArgumentTags = ArgumentTags {
    key_start: "<parameter=",
    key_end: ">",
    value_start: None,
    value_end: "</parameter>",
};
const GLM_TAGS: ArgumentTags = ArgumentTags {
    key_start: "<arg_key>",
    key_end: "</arg_key>",
    value_start: Some("<arg_value>"),
    value_end: "</arg_value>",
};

/// Returns the calls at the start of `text` and the text after them.
/// Returns `None` if there is no call, or if the markup of any is unbalanced.
pub fn parse_calls(text: &str) -> Option<(Vec<RawCall>, &str)> {
    let mut calls = Vec::new();
    let mut cursor = Cursor::new(text);
    let mut rest = text;
    loop {
        skip_openers(&mut cursor);
        let Some((name, arguments)) = read_call(&mut cursor) else {
            break;
        };
        calls.push(RawCall {
            id: String::new(),
            name,
            arguments,
        });
        let after_arguments = cursor.remaining();
        // A fence with a language opens the next call.
        while !cursor.peek().starts_with("```json") && cursor.consume_any(CLOSERS) {}
        rest = cursor.remaining();
        let has_closing_tag = after_arguments[..after_arguments.len() - rest.len()].contains('<');
        if !has_closing_tag && has_unopened_closing_tag(rest) {
            return None;
        }
    }
    let has_invalid_call = OPENERS
        .iter()
        .any(|opener| rest.trim_start().starts_with(opener));
    (!calls.is_empty() && !has_invalid_call).then_some((calls, rest))
}

/// Such a tag means that a quote or a tag inside a value was taken for the end of the call.
fn has_unopened_closing_tag(text: &str) -> bool {
    let first_opener = OPENERS.iter().filter_map(|opener| text.find(opener)).min();
    let before_opener = &text[..first_opener.unwrap_or(text.len())];
    let mut tags = CLOSERS
        .iter()
        .filter(|closer| closer.starts_with('<'))
        .chain(&STRUCTURAL_TAGS);
    tags.any(|tag| before_opener.contains(tag))
}

/// Returns how an untagged call to one of `tools` can start, without whitespace and quotes.
pub(super) fn list_untagged_prefixes(tools: &ToolRegistry) -> Vec<String> {
    let mut prefixes = vec![
        "{type:function".to_owned(),
        "{function:{".into(),
        "{arguments:".into(),
    ];
    for tool in tools.iter() {
        for name in tool.aliases.iter().copied().chain([tool.name()]) {
            prefixes.extend(NAME_KEYS.iter().map(|key| format!("{{{key}:{name}")));
        }
        // Aliases are excluded here, since `list()` and `run(x)` are ordinary code.
        for start in tool.schema.argument_names().chain([")"]) {
            prefixes.push(format!("{}({start}", tool.name()));
        }
    }
    prefixes
}

/// An opener that ends in `=` is followed by the tool's name, and is left to `read_call`.
fn skip_openers(cursor: &mut Cursor) {
    let openers = OPENERS
        .iter()
        .chain(FENCES)
        .chain(&["["])
        .filter(|opener| !opener.ends_with('='));
    while openers.clone().any(|opener| cursor.consume(opener)) {}
}

/// Returns the name and the arguments of one call.
fn read_call(cursor: &mut Cursor) -> Option<(String, Value)> {
    if cursor.peek().starts_with('{') {
        return convert_json_call(cursor.read_value()?);
    }
    if cursor.consume("<function=") {
        let name = cursor.read_until(">")?.trim().to_owned();
        let arguments = read_tagged_arguments(cursor, &QWEN_TAGS)?;
        cursor.consume("</function>");
        return Some((name, arguments));
    }
    if cursor.consume("<|channel|>commentary to=") {
        let name = cursor.read_word()?.to_owned();
        cursor.read_until("<|message|>")?;
        return Some((name, cursor.read_value()?));
    }
    cursor.consume_any(&["call:", "function<｜tool▁sep｜>"]);
    let name = cursor.read_word()?.to_owned();
    if cursor.consume("(") {
        return Some((name, Value::Object(cursor.read_pairs(")")?)));
    }
    let has_separator = cursor.consume("<｜tool▁sep｜>");
    if !has_separator && cursor.peek().starts_with('<') {
        return Some((name, read_tagged_arguments(cursor, &GLM_TAGS)?));
    }
    cursor.consume_any(&["[ARGS]", "```json"]);
    Some((name, cursor.read_value().filter(Value::is_object)?))
}

/// All values are strings here. The tool's schema gives them their types later.
fn read_tagged_arguments(cursor: &mut Cursor, tags: &ArgumentTags) -> Option<Value> {
    let mut arguments = Arguments::new();
    while cursor.consume(tags.key_start) {
        let key = cursor.read_until(tags.key_end)?.trim();
        if let Some(value_start) = tags.value_start
            && !cursor.consume(value_start)
        {
            return None;
        }
        let value = cursor.read_until(tags.value_end)?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        let is_unbalanced = STRUCTURAL_TAGS.iter().any(|tag| value.contains(tag));
        let is_duplicate = arguments.insert(key.to_owned(), value.into()).is_some();
        if is_unbalanced || is_duplicate {
            return None;
        }
    }
    // Other text here is the rest of a value that contains its own closing tag.
    let rest = cursor.peek();
    if !rest.is_empty() && !rest.starts_with("</function>") && !rest.starts_with("</tool_call>") {
        return None;
    }
    Some(Value::Object(arguments))
}

fn convert_json_call(mut value: Value) -> Option<(String, Value)> {
    if value["function"].is_object() {
        value = value["function"].take();
    }
    let Value::Object(mut object) = value else {
        return None;
    };
    // A tool's declaration has a name and parameters too.
    if object.contains_key("description") {
        return None;
    }
    let name = NAME_KEYS
        .iter()
        .find_map(|key| object.shift_remove(*key))?
        .as_str()?
        .to_owned();
    let arguments = ARGUMENT_KEYS
        .iter()
        .find_map(|key| object.shift_remove(*key));
    let Some(mut arguments) = arguments else {
        return Some((name, object.into()));
    };
    // A key beside the arguments is an argument whose brace closed too early.
    object.retain(|key, _| !METADATA_KEYS.contains(&key.as_str()));
    for (key, value) in object {
        let is_duplicate = arguments.as_object_mut()?.insert(key, value).is_some();
        if is_duplicate {
            return None;
        }
    }
    Some((name, arguments))
}
