//! Tools for a model whose template has none. The system prompt declares them, and calls are text.

use crate::message::{Message, Role, ToolSchema};

pub(super) fn build_system_prompt(system_prompt: &str, tools: &[&ToolSchema]) -> String {
    let declarations: Vec<_> = tools.iter().flat_map(serde_json::to_string).collect();
    format!(
        "{system_prompt}\n\nYour tools:\n{}\n\nTo call one, reply with only:\n\
         <tool_call>{{\"name\": \"tool_name\", \"arguments\": {{\"argument\": \"value\"}}}}</tool_call>",
        declarations.join("\n")
    )
}

/// Converts calls and results to text. Consecutive messages with one role are merged, since such
/// templates often require alternating roles.
pub(super) fn rewrite_messages(messages: &[&Message]) -> Vec<Message> {
    let mut rewritten: Vec<Message> = Vec::new();
    for message in messages {
        let mut next = match message.role {
            Role::Tool => Message::new(
                Role::User,
                format!("<tool_response>\n{}\n</tool_response>", message.content),
            ),
            role => Message::new(role, &message.content),
        };
        for call in &message.calls {
            next.content += &format!("<tool_call>{}</tool_call>", call.to_json());
        }
        next.images = message.images.clone();
        match rewritten.last_mut() {
            Some(last) if last.role == next.role => {
                last.content += &format!("\n\n{}", next.content);
                last.images.extend(next.images);
            }
            _ => rewritten.push(next),
        }
    }
    rewritten
}
