//! One small tool that finds and calls MCP tools whose schemas would take too many tokens.

use crate::message::{Arguments, ToolSchema};
use crate::tools::{PreparedCall, Tool, ToolKind, ToolOutput, schema};
use crate::{text, tokens};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::cmp::Reverse;

const MAX_RESULTS: usize = 5;
const NAME_MATCH_WEIGHT: usize = 3;

#[derive(Deserialize, JsonSchema)]
struct GatewayArguments {
    query: Option<String>,
    tool: Option<String>,
    arguments: Option<Arguments>,
}

pub(super) fn build_gateway_tool(server_names: &[&str], tools: Vec<Tool>) -> Tool {
    let description = format!(
        "Tools of {}. Give query to find one, then tool and arguments to call it.",
        text::format_list(server_names, 10)
    );
    let schema = schema::derive_tool_schema::<GatewayArguments>("mcp", &description);
    Tool::new(
        schema,
        ToolKind::External,
        move |call: GatewayArguments, context| {
            let name = call.tool.unwrap_or_default();
            let suffix = format!("__{name}");
            let matches: Vec<_> = tools
                .iter()
                .filter(|tool| tool.name() == name || tool.name().ends_with(&suffix))
                .collect();
            if let [tool] = matches[..] {
                return tool.prepare(&call.arguments.unwrap_or_default(), context);
            }
            let query = call.query.unwrap_or(name);
            Ok(PreparedCall::from_output(search_tools(
                &tools,
                &query,
                context.max_result_tokens,
            )))
        },
    )
}

/// Returns the schemas that best match `query`, or all names if none matches.
fn search_tools(tools: &[Tool], query: &str, max_tokens: usize) -> ToolOutput {
    let query = query.to_lowercase();
    let scored = tools
        .iter()
        .map(|tool| (compute_score(&tool.schema, &query), &tool.schema));
    let mut matches: Vec<_> = scored.filter(|(score, _)| *score > 0).collect();
    matches.sort_by_key(|(score, _)| Reverse(*score));
    let content = if matches.is_empty() {
        let names: Vec<_> = tools.iter().map(Tool::name).collect();
        format!("Nothing matches. The tools are: {}", names.join(", "))
    } else {
        let lines: Vec<_> = matches
            .iter()
            .take(MAX_RESULTS)
            .map(|(_, schema)| json!(schema).to_string())
            .collect();
        lines.join("\n")
    };
    let content = tokens::truncate(&content, max_tokens, "Use a narrower query.");
    ToolOutput::new(content, text::pluralize(matches.len(), "tool"))
}

/// `query` must be in lower case.
fn compute_score(schema: &ToolSchema, query: &str) -> usize {
    let name = schema.name.to_lowercase();
    let description = schema.description.to_lowercase();
    let words = query
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .map(|word| {
            NAME_MATCH_WEIGHT * usize::from(name.contains(word))
                + usize::from(description.contains(word))
        })
        .sum()
}
