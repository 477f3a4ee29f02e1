//! Properties of the parsers of responses, shell commands and entered lines.

use super::{create_config, generate_text};
use crate::commands::list_built_in_commands;
use crate::event::{Event, EventSink};
use crate::frontend::repl::line::{Line, parse_line};
use crate::repair::parse::stream_parser::{ParsedResponse, ResponseParser};
use crate::repair::parse::{literal, text_calls};
use crate::shell::Script;
use crate::tools::ToolRegistry;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use std::cell::RefCell;

#[rustfmt::skip]
const RESPONSE_TOKENS: &[&str] = &[
    "<tool_call>", "</tool_call>", "<function=", "bash", ">", "<parameter=", "</parameter>",
    "{", "}", "[", "]", "(", ")", "\"", "'", "\\", "\\u00e9", ":", ",", "=", "\"name\":\"bash\"",
    r#"{"name":"bash","arguments":{"command":"ls"}}"#, "```", "```json", "`", "\n", " ", "word",
    "é", "日", "<think>", "</think>", "<tool_response>", "<", "call:", "<|\"|>",
];
const SHELL_TOKENS: &[&str] = &[
    "git", "status", " ", " ", "&&", ";", "|", "\n", "$(", ")", "`", "'", "\"", ">", "2>&1", "x",
    "\\", "#", "/", "!", "é", "=", "<", "&",
];

#[rustfmt::skip]
const VALUE_TOKENS: &[&str] = &[
    "x", " ", "\n", "\"", "}", "}}", "]", ",", "<", "</parameter>", "<parameter=all>", "</function>",
];

#[derive(Default)]
struct TextSink(RefCell<String>);

impl EventSink for TextSink {
    fn emit(&self, event: Event) {
        if let Event::Text(text) = event {
            self.0.borrow_mut().push_str(&text);
        }
    }
}

/// Returns the parsed `response` and the text that the parser emitted.
fn parse_in_chunks(response: &str, chunk_bytes: usize) -> (ParsedResponse, String) {
    let tools = ToolRegistry::with_built_in_tools();
    let sink = TextSink::default();
    let mut parser = ResponseParser::new(Some(&tools), &sink);
    let mut remaining = response;
    while !remaining.is_empty() {
        let length = remaining.ceil_char_boundary(chunk_bytes);
        parser.push(&remaining[..length]);
        remaining = &remaining[length..];
    }
    (parser.finish(true), sink.0.take())
}

fn generate_commands() -> impl Strategy<Value = Vec<Vec<String>>> {
    prop::collection::vec(prop::collection::vec("x[a-z]{1,4}", 1..4), 1..4)
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn chunk_boundaries_do_not_change_a_parsed_response(
        response in generate_text(RESPONSE_TOKENS, 14),
        chunk_bytes in 1..6usize,
    ) {
        let (expected, _) = parse_in_chunks(&response, usize::MAX);
        let (actual, emitted_text) = parse_in_chunks(&response, chunk_bytes);
        prop_assert!(emitted_text.ends_with(&actual.text));
        prop_assert_eq!(actual.text, expected.text);
        prop_assert_eq!(actual.thinking, expected.thinking);
        prop_assert_eq!(actual.calls, expected.calls);
    }

    #[test]
    fn a_call_is_parsed_exactly_and_truncated_arguments_are_rejected(
        content: String,
        index: Index,
    ) {
        let arguments = json!({"path": "f", "content": content});
        prop_assert_eq!(literal::parse_value(&arguments.to_string()), Some(arguments.clone()));

        let text = json!({"name": "write_file", "arguments": arguments}).to_string();
        let (calls, _) = text_calls::parse_calls(&text).unwrap();
        prop_assert_eq!(calls.len(), 1);
        prop_assert_eq!(&calls[0].arguments, &arguments);

        // Each of these prefixes ends before the brace that closes the arguments.
        let prefix = &text[..text.floor_char_boundary(index.index(text.len() - 1))];
        prop_assert_eq!(text_calls::parse_calls(prefix), None);
    }

    #[test]
    fn simple_commands_are_split_into_their_words(
        commands in generate_commands(),
        operator in "&&|;|\\||\n",
    ) {
        let lines: Vec<_> = commands.iter().map(|words| words.join(" ")).collect();
        let line = lines.join(&format!(" {operator} "));
        let script = Script::parse(&line);
        prop_assert!(script.is_plain);
        let parsed: Vec<_> = script.commands.iter().map(|command| command.list_texts()).collect();
        prop_assert_eq!(parsed, commands);
    }

    #[test]
    fn an_unquoted_expansion_or_redirection_is_never_simple(
        line in generate_text(SHELL_TOKENS, 10),
    ) {
        let line = line.replace(['\'', '"', '\\'], "");
        let has_operator =
            line.replace(' ', "").replace("2>&1", "").contains(['$', '`', '>', '<', '(']);
        let script = Script::parse(&line);
        let is_simple = script.is_plain && script.commands.iter().all(|command| command.is_literal());
        prop_assert!(!(has_operator && is_simple));
    }

    #[test]
    fn a_tagged_value_is_parsed_exactly_or_not_at_all(
        content in generate_text(VALUE_TOKENS, 6),
        has_closing_tag: bool,
    ) {
        // This is the markup of a further argument, so no parser could take it as content.
        let compact: String = content.split_whitespace().collect();
        if compact.contains("</parameter><parameter=") {
            return Ok(());
        }
        let closing_tag = if has_closing_tag { "</parameter>" } else { "" };
        let call = |path: &str, content: &str, closing_tag: &str| format!(
            "<tool_call>\n<function=write_file>\n<parameter=path>\n{path}\n</parameter>\n\
             <parameter=content>\n{content}.\n{closing_tag}\n</function>\n</tool_call>\n"
        );
        let text = call("a", &content, closing_tag) + &call("b", "two", "</parameter>");
        match text_calls::parse_calls(&text) {
            Some((calls, _)) => {
                let arguments: Vec<_> = calls.into_iter().map(|call| call.arguments).collect();
                let first = json!({"path": "a", "content": format!("{content}.")});
                prop_assert_eq!(arguments, [first, json!({"path": "b", "content": "two."})]);
            }
            None => prop_assert!(!has_closing_tag || content.contains('<')),
        }
    }

    #[test]
    fn an_unescaped_quote_never_truncates_a_value(content in generate_text(VALUE_TOKENS, 6)) {
        let content = content.replace('<', "");
        let text = format!(
            r#"<tool_call>{{"name":"write_file","arguments":{{"content":"{content}."}}}}</tool_call>"#
        );
        match text_calls::parse_calls(&text) {
            Some((calls, _)) => {
                prop_assert_eq!(&calls[0].arguments, &json!({"content": format!("{content}.")}));
            }
            None => prop_assert!(content.contains('"')),
        }
    }

    #[test]
    fn a_line_is_an_unchanged_prompt_or_a_single_line(
        prefix in "(/clear|/compact|/x|!)?",
        suffix in generate_text(SHELL_TOKENS, 10),
    ) {
        let line = prefix + &suffix;
        match parse_line(&line, &list_built_in_commands()) {
            Line::Prompt(prompt) => prop_assert_eq!(prompt, line.trim()),
            _ => prop_assert!(!line.trim().contains('\n')),
        }
    }
}
