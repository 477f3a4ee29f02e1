//! The list of built-in commands, and the handlers that work on the conversation.

use super::{
    ArgumentSpec, Command, CommandOutput, Invocation, NextAction, OutputBlock, context_report,
    find, history, jobs, permissions, sessions, settings,
};
use crate::message::Role;
use crate::text;
use anyhow::{Context, Result};

const INIT_PROMPT: &str = "Look at this project's layout, README and build files. Then write AGENTS.md, or \
    improve it if it exists: at most 30 lines on what the project is, the commands to build, test \
    and lint it, and the conventions to follow. State only what you saw.";
const KEY_HELP: &str = "\
    @path attaches a file · !cmd runs a command · ctrl-j starts a new line · ctrl-g opens $EDITOR\n\
    ctrl-r searches the history · esc or ctrl-c interrupts · ctrl-d quits\n\
    shift-tab changes the mode · esc twice rewinds · enter during a turn queues a message";

pub fn list_built_in_commands() -> Vec<Command> {
    let none = ArgumentSpec::None;
    vec![
        Command::new("help", "list the commands and keys", none, show_help).into_query(),
        Command::new(
            "clear",
            "start a new session; the old one stays resumable",
            none,
            clear_session,
        ),
        Command::new(
            "compact",
            "replace older messages with a summary",
            ArgumentSpec::named("focus"),
            compact_conversation,
        ),
        Command::new(
            "context",
            "show what fills the window, or one message whole",
            ArgumentSpec::named("N"),
            context_report::show_context,
        )
        .into_query(),
        Command::new(
            "usage",
            "show requests, tokens and speed",
            none,
            settings::show_usage,
        )
        .into_query(),
        Command::new(
            "tools",
            "list the model's tools",
            none,
            settings::list_tools,
        )
        .into_query(),
        Command::new(
            "model",
            "list the models, or switch to one",
            settings::MODEL_NAME,
            settings::select_model,
        ),
        Command::new(
            "mode",
            "show or set what runs without asking",
            settings::MODE_NAME,
            settings::select_mode,
        ),
        Command::new(
            "permissions",
            "list what runs without asking, or revoke a grant",
            ArgumentSpec::named("revoke N"),
            permissions::manage_permissions,
        ),
        Command::new(
            "think",
            "show or set how much the model thinks",
            settings::THINKING_LEVEL,
            settings::select_thinking_level,
        ),
        Command::new(
            "find",
            "rank files and definitions for a description",
            ArgumentSpec::Text,
            find::run_find,
        )
        .into_query(),
        Command::new(
            "fix",
            "change the code until the check passes",
            ArgumentSpec::named("command"),
            async |invocation| {
                Ok(CommandOutput::from_action(NextAction::Fix(
                    invocation.argument.into(),
                )))
            },
        ),
        Command::new(
            "plan",
            "have the model propose a plan before it changes anything",
            ArgumentSpec::Text,
            settings::start_planning,
        ),
        Command::new(
            "jobs",
            "list the background jobs, or stop one",
            ArgumentSpec::named("stop ID"),
            jobs::manage_jobs,
        )
        .into_query(),
        Command::new(
            "undo",
            "undo the last turn, or N turns, with the file changes",
            ArgumentSpec::named("N"),
            history::undo_entries,
        ),
        Command::new("redo", "reverse the last /undo", none, history::redo_entry),
        Command::new(
            "rewind",
            "go back to an earlier prompt",
            ArgumentSpec::named("N scope"),
            history::rewind_to_prompt,
        ),
        Command::new("copy", "copy the last answer", none, copy_answer).into_query(),
        Command::new(
            "retry",
            "undo the last turn and send its prompt again",
            none,
            history::retry_turn,
        ),
        Command::new("diff", "show what this session changed", none, show_diffs).into_query(),
        Command::new(
            "resume",
            "list this project's sessions, or open one",
            sessions::SESSION_ID,
            sessions::resume_session,
        ),
        Command::new(
            "fork",
            "continue in a copy of this session",
            none,
            sessions::fork_session,
        ),
        Command::new(
            "export",
            "write the session as Markdown",
            ArgumentSpec::named("file"),
            sessions::export_session,
        ),
        Command::new("init", "have the model draft AGENTS.md", none, async |_| {
            Ok(CommandOutput::from_action(NextAction::SendPrompt(
                INIT_PROMPT.into(),
            )))
        }),
        Command::new(
            "mcp",
            "show the MCP servers and their tools",
            none,
            settings::list_mcp_servers,
        ),
        Command::new("quit", "leave loom", none, async |_| {
            Ok(CommandOutput::from_action(NextAction::Quit))
        }),
    ]
}

async fn show_help(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let mut help = String::new();
    for command in invocation.registry {
        help += &format!(
            "  {} {}\n",
            text::pad_to_width(&command.format_usage(), 17),
            command.description
        );
    }
    Ok(CommandOutput::from_text(format!("{help}\n{KEY_HELP}")))
}

async fn clear_session(invocation: Invocation<'_>) -> Result<CommandOutput> {
    invocation.agent.clear_session(invocation.context);
    Ok(CommandOutput::from_text("session cleared"))
}

async fn compact_conversation(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let result = agent.compact(argument, context).await;
    // An interrupt ends a script, but only the command on a terminal.
    if !context.frontend.is_interactive() {
        context.check_cancelled()?;
    }
    let report = result.unwrap_or_else(|error| {
        format!(
            "compaction failed, conversation untouched: {}",
            error.format_with_hint()
        )
    });
    Ok(CommandOutput::from_text(report))
}

async fn copy_answer(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let mut messages = invocation.agent.session().messages().iter();
    let answer =
        messages.rfind(|message| message.role == Role::Assistant && !message.content.is_empty());
    let answer = answer.context("there is no answer to copy yet")?;
    Ok(CommandOutput::from_action(NextAction::Copy(
        answer.content.clone(),
    )))
}

async fn show_diffs(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let diffs = invocation.agent.compute_session_diffs();
    let total = format!("{} changed", text::pluralize(diffs.len(), "file"));
    let mut blocks = Vec::new();
    for diff in diffs {
        blocks.push(OutputBlock::Heading(diff.title));
        blocks.push(OutputBlock::Diff(diff.unified_diff));
    }
    blocks.push(OutputBlock::Text(total));
    Ok(CommandOutput::from_blocks(blocks))
}
