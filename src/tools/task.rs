//! `task`: has a sub-agent answer a question in a context of its own.

use super::{BuiltInTool, PrepareContext, PreparedCall, ToolError, ToolKind, ToolOutput};
use crate::approval::Effect;
use crate::event::TurnContext;
use crate::tokens;
use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Runs a sub-agent. `agent/` implements it, which this module cannot depend on.
pub trait TaskRunner {
    fn run_task<'a>(
        &'a self,
        prompt: String,
        call_id: &'a str,
        context: &'a TurnContext<'a>,
    ) -> LocalBoxFuture<'a, Result<ToolOutput, ToolError>>;
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct Task {
    prompt: String,
}

impl BuiltInTool for Task {
    const NAME: &str = "task";
    const DESCRIPTION: &str = "Have a read-only sub-agent answer a question that needs much \
        reading. It sees only prompt, and you get only its answer.";
    const KIND: ToolKind = ToolKind::Task;
    const ALIASES: &[&str] = &["Agent", "subagent", "delegate"];

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        ensure!(!self.prompt.trim().is_empty(), "prompt is empty.");
        let max_tokens = context.max_result_tokens;
        Ok(PreparedCall::new(Effect::None, async move |context| {
            let mut output = context
                .task_runner
                .run_task(self.prompt, context.call_id, context.turn)
                .await?;
            output.content =
                tokens::truncate(&output.content, max_tokens, "Ask a narrower question.");
            Ok(output)
        }))
    }
}
