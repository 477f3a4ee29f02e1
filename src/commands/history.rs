//! `/undo`, `/redo`, `/retry` and `/rewind`.

use super::{CommandOutput, Invocation, NextAction};
use crate::agent::HistoryDirection;

use crate::event::TurnContext;
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use std::num::NonZeroUsize;

const MAX_PROMPT_CHARS: usize = 60;
/// Each scope with its argument and its label in the picker.
const SCOPES: [(RewindScope, &str, &str); 3] = [
    (RewindScope::Both, "both", "both"),
    (
        RewindScope::Conversation,
        "conversation",
        "only the conversation",
    ),
    (RewindScope::Files, "files", "only the files"),
];

#[derive(Clone, Copy, PartialEq)]
enum RewindScope {
    Both,
    Conversation,
    Files,
}

pub(super) async fn undo_entries(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let count = if argument.is_empty() {
        1
    } else {
        parse_count(argument)?
    };
    let entry_count = agent.session().conversation().undo_entries().len();
    ensure!(
        count <= entry_count.max(1),
        "this session has only {}, so nothing was undone",
        text::pluralize(entry_count, "turn")
    );
    let report = agent
        .move_in_history(HistoryDirection::Undo, count, context)
        .await?;
    Ok(CommandOutput::from_text(report))
}

pub(super) async fn redo_entry(
    Invocation { agent, context, .. }: Invocation<'_>,
) -> Result<CommandOutput> {
    let report = agent
        .move_in_history(HistoryDirection::Redo, 1, context)
        .await?;
    Ok(CommandOutput::from_text(report))
}

pub(super) async fn rewind_to_prompt(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let entries = agent.session().conversation().undo_entries();
    let entry_count = entries.len();
    let prompts: Vec<_> = entries
        .iter()
        .enumerate()
        .rev()
        .filter_map(|(index, entry)| Some((index, entry.join_prompts()?)))
        .collect();
    if prompts.is_empty() {
        return Ok(CommandOutput::from_text("there is no prompt to go back to"));
    }
    let labels: Vec<_> = prompts
        .iter()
        .map(|(_, prompt)| text::format_preview(prompt, MAX_PROMPT_CHARS))
        .collect();
    let (number, scope_name) = argument.split_once(' ').unwrap_or((argument, ""));
    let index = match number {
        "" => match context
            .select("Go back to before which prompt?", labels.clone())
            .await?
        {
            Some(index) => index,
            None => return Ok(CommandOutput::from_text(format_prompt_list(&labels))),
        },
        _ => parse_count(number)? - 1,
    };
    let (entry_index, prompt) = prompts.get(index).cloned().with_context(|| {
        format!(
            "this session has only {}: /rewind lists them",
            text::pluralize(prompts.len(), "prompt")
        )
    })?;
    let report = match choose_scope(scope_name.trim(), context).await? {
        RewindScope::Files => {
            return Ok(CommandOutput::from_text(
                agent.rewind_files(entry_index, context).await?,
            ));
        }
        RewindScope::Both => {
            agent
                .move_in_history(HistoryDirection::Undo, entry_count - entry_index, context)
                .await?
        }
        RewindScope::Conversation => {
            agent.rewind_conversation(entry_index, context);
            format!(
                "the conversation is back at before: {}\n  the files are unchanged, and /undo reverses this",
                labels[index]
            )
        }
    };
    Ok(CommandOutput {
        next_action: NextAction::EditPrompt(prompt),
        ..CommandOutput::from_text(report)
    })
}

async fn choose_scope(name: &str, context: &TurnContext<'_>) -> Result<RewindScope> {
    let index = match name {
        "" => {
            context
                .select(
                    "Restore the files and the conversation?",
                    SCOPES.map(|(.., label)| label.into()).into(),
                )
                .await?
        }
        _ => SCOPES
            .iter()
            .position(|(_, known, _)| name.eq_ignore_ascii_case(known)),
    };
    match index {
        Some(index) => Ok(SCOPES[index].0),
        None => bail!("say what to restore: /rewind N both, conversation or files"),
    }
}

fn format_prompt_list(labels: &[String]) -> String {
    let lines: String = (1..)
        .zip(labels)
        .map(|(number, label)| format!("  {number}. {label}\n"))
        .collect();
    lines + "/rewind N both, conversation or files goes back to before prompt N"
}

fn parse_count(text: &str) -> Result<usize> {
    let count: NonZeroUsize = text
        .parse()
        .ok()
        .with_context(|| format!("\"{text}\" is not a count: give a whole number from 1"))?;
    Ok(count.get())
}

pub(super) async fn retry_turn(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let session = invocation.agent.session();
    if let Some(prompt) = session.unsent_prompt() {
        return Ok(CommandOutput::from_action(NextAction::SendPrompt(
            prompt.into(),
        )));
    }
    let prompt = match session.conversation().undo_entries().last() {
        Some(entry) if let Some(prompt) = entry.join_prompts() => prompt,
        Some(entry) => {
            return Ok(CommandOutput::from_text(format!(
                "the last entry was {}: /undo it first",
                entry.kind
            )));
        }
        None => return Ok(CommandOutput::from_text("nothing to retry")),
    };
    let output = undo_entries(invocation).await?;
    Ok(CommandOutput {
        next_action: NextAction::SendPrompt(prompt),
        ..output
    })
}
