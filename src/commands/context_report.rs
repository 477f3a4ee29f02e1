//! `/context`: what fills the context window.

use super::{CommandOutput, Invocation, OutputBlock};
use crate::agent::Agent;
use crate::message::{Message, Role};
use crate::{text, tokens};
use anyhow::{Context, Result};
use std::rc::Rc;

const PREVIEW_CHARS: usize = 40;

#[derive(Debug)]
pub struct MessageRow {
    pub label: String,
    pub token_count: usize,
    pub preview: String,
}

#[derive(Debug)]
pub struct ContextReport {
    /// The first row is the system prompt.
    pub rows: Vec<MessageRow>,
    pub used_tokens: usize,
    pub context_window: usize,
    pub compaction_threshold: usize,
    /// These add up to `used_tokens`.
    pub tokens_by_category: Vec<(&'static str, usize)>,
}

pub(super) async fn show_context(
    Invocation {
        argument, agent, ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let conversation = agent.session().conversation();
    let system_message = Message::new(Role::System, &conversation.system_prompt().text);
    let mut messages = vec![&system_message];
    messages.extend(conversation.messages().iter().map(Rc::as_ref));
    if argument.is_empty() {
        return Ok(CommandOutput::from_blocks(vec![
            OutputBlock::ContextReport(ContextReport {
                rows: messages.iter().map(|message| build_row(message)).collect(),
                used_tokens: agent.count_used_tokens(),
                context_window: agent.window().size(),
                compaction_threshold: agent.window().get_compaction_threshold(),
                tokens_by_category: count_tokens_by_category(&messages, agent),
            }),
        ]));
    }
    let index: Option<usize> = argument.trim_start_matches('#').parse().ok();
    let message = index
        .and_then(|index| messages.get(index))
        .with_context(|| {
            format!(
                "there is no message {argument}: give 0 to {}",
                messages.len() - 1
            )
        })?;
    Ok(CommandOutput::from_text(format_message(message)))
}

fn format_message(message: &Message) -> String {
    let mut parts = vec![format!("── {} ──", format_label(message))];
    if !message.thinking.is_empty() {
        parts.push(format!("(thinking) {}", message.thinking));
    }
    if !message.content.is_empty() {
        parts.push(message.content.clone());
    }
    parts.extend(
        message
            .calls
            .iter()
            .map(|call| format!("⚙ {:#}", call.to_json())),
    );
    parts.join("\n")
}

fn format_label(message: &Message) -> String {
    match (message.calls.first(), &message.call_ref) {
        (Some(call), _) => format!("assistant  ⚙ {}", call.name),
        (_, Some(call_ref)) => format!("tool ⇐ {}", call_ref.name),
        _ => format!("{:?}", message.role).to_lowercase(),
    }
}

fn build_row(message: &Message) -> MessageRow {
    let preview = if message.content.is_empty() && !message.calls.is_empty() {
        format!("({} tool call(s), no text)", message.calls.len())
    } else {
        text::format_preview(&message.content, PREVIEW_CHARS).replace('\t', " ")
    };
    MessageRow {
        label: format_label(message),
        token_count: message.estimate_tokens(),
        preview,
    }
}

/// Scales the estimates so that they add up to the count that is based on the server's.
fn count_tokens_by_category(messages: &[&Message], agent: &Agent) -> Vec<(&'static str, usize)> {
    let estimate_role = |role| -> usize {
        messages
            .iter()
            .filter(|message| message.role == role)
            .map(|message| message.estimate_tokens())
            .sum()
    };
    let thinking_tokens = messages
        .iter()
        .map(|message| tokens::estimate(&message.thinking))
        .sum();
    let instruction_tokens = agent
        .session()
        .conversation()
        .system_prompt()
        .instruction_tokens
        .min(estimate_role(Role::System));
    let mut categories = vec![
        ("system", estimate_role(Role::System) - instruction_tokens),
        ("tools", agent.tools().estimate_tokens()),
        ("instructions", instruction_tokens),
        ("user", estimate_role(Role::User)),
        (
            "assistant",
            estimate_role(Role::Assistant).saturating_sub(thinking_tokens),
        ),
        ("thinking", thinking_tokens),
        ("tool results", estimate_role(Role::Tool)),
    ];
    let mut remaining_estimate: usize = categories.iter().map(|(_, token_count)| token_count).sum();
    let mut remaining_tokens = agent.count_used_tokens();
    for (_, token_count) in &mut categories {
        let share = *token_count * remaining_tokens / remaining_estimate.max(1);
        remaining_estimate -= *token_count;
        remaining_tokens -= share;
        *token_count = share;
    }
    categories
}
