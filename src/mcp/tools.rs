//! Adapts a tool of an MCP server to loom's registry.

use crate::approval::Effect;
use crate::event::{Activity, Event, EventSink};
use crate::message::{Arguments, ToolSchema};
use crate::tools::{PrepareContext, PreparedCall, Tool, ToolKind, ToolOutput, schema};
use crate::{text, tokens};
use anyhow::Context;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::{Peer, RoleClient};
use serde_json::{Value, json};

#[derive(Clone)]
struct RemoteTool {
    server_name: String,
    peer: Peer<RoleClient>,
    /// The server's name for the tool.
    remote_name: String,
    /// The registry's name for the tool.
    name: String,
}

pub(super) fn adapt_tool(
    server_name: &str,
    peer: &Peer<RoleClient>,
    tool: &rmcp::model::Tool,
) -> Tool {
    let is_invalid = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
    let name = format!("mcp__{server_name}__{}", tool.name).replace(is_invalid, "_");
    let schema = ToolSchema {
        name: name.clone(),
        description: tool.description.as_deref().unwrap_or_default().to_owned(),
        parameters: schema::simplify_schema(&json!(*tool.input_schema)),
    };
    let remote = RemoteTool {
        server_name: server_name.into(),
        peer: peer.clone(),
        remote_name: tool.name.to_string(),
        name,
    };
    Tool::new(schema, ToolKind::External, move |arguments, context| {
        Ok(remote.clone().prepare(arguments, context))
    })
}

impl RemoteTool {
    fn prepare(self, arguments: Arguments, context: &PrepareContext) -> PreparedCall {
        let Self {
            server_name,
            peer,
            remote_name,
            name,
        } = self;
        let effect = Effect::External {
            tool_name: name,
            arguments: format!("{:#}", json!(arguments)),
        };
        let request = CallToolRequestParams::new(remote_name).with_arguments(arguments);
        let max_tokens = context.max_result_tokens;
        let timeout = context.default_timeout;
        PreparedCall::new(effect, async move |context| {
            context
                .turn
                .emit(Event::Waiting(Activity::CallingMcpServer {
                    name: server_name.clone(),
                }));
            let response = tokio::time::timeout(timeout, peer.call_tool(request));
            let response = context.turn.run_cancellable(response).await?.ok();
            let result = response
                .with_context(|| {
                    format!(
                        "MCP server {server_name} gave no answer in {} s",
                        timeout.as_secs()
                    )
                })?
                .with_context(|| format!("MCP server {server_name} failed"))?;
            Ok(convert_result(&result, max_tokens))
        })
    }
}

fn convert_result(result: &CallToolResult, max_tokens: usize) -> ToolOutput {
    let mut blocks: Vec<_> = result
        .content
        .iter()
        .map(|block| format_block(&json!(block)))
        .collect();
    if blocks.is_empty() {
        blocks.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    let is_empty = blocks.is_empty();
    let content = if is_empty {
        "[no output]".into()
    } else {
        tokens::truncate(&blocks.join("\n"), max_tokens, "Ask for less.")
    };
    let summary = text::format_preview(content.lines().next().unwrap_or_default(), 60);
    ToolOutput {
        is_failure: result.is_error == Some(true),
        is_empty,
        ..ToolOutput::new(content, summary)
    }
}

fn format_block(block: &Value) -> String {
    let fields = [&block["text"], &block["resource"]["text"], &block["uri"]];
    match fields.into_iter().find_map(Value::as_str) {
        Some(text) => text.into(),
        None => format!(
            "[{} content is left out]",
            block["type"].as_str().unwrap_or("other")
        ),
    }
}
