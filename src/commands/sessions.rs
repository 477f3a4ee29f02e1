//! `/resume`, `/fork` and `/export`.

use super::{ArgumentSpec, CommandOutput, Invocation};
use crate::agent::Agent;
use crate::event::EventSink;
use crate::message::Role;
use crate::session::SessionInfo;
use crate::workspace::Workspace;
use crate::{session, text};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Write;

const MAX_LISTED_SESSIONS: usize = 30;
const MAX_PICKER_SESSIONS: usize = 200;
const MAX_RECAP_CHARS: usize = 2000;

pub(super) const SESSION_ID: ArgumentSpec = ArgumentSpec::Line("id", |sources| {
    session::list_sessions(&sources.workspace)
        .into_iter()
        .map(|info| info.id)
        .collect()
});

pub(super) async fn resume_session(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let workspace = &agent.services().workspace;
    let mut id = argument.to_owned();
    if id.is_empty() && context.frontend.is_interactive() {
        let mut sessions = session::list_sessions(workspace);
        sessions.retain(|info| info.id != agent.session().id());
        sessions.truncate(MAX_PICKER_SESSIONS);
        let choice = context
            .select(
                "Resume which session?",
                sessions.iter().map(format_session).collect(),
            )
            .await?;
        id = choice
            .map(|index| sessions.swap_remove(index).id)
            .unwrap_or_default();
    }
    if id.is_empty() {
        return Ok(CommandOutput::from_text(format_session_list(workspace)));
    }
    let info = session::find_session(workspace, &id)?;
    agent.resume_session(&info, context)?;
    if let Err(error) = agent.ensure_connected(context).await {
        context.check_cancelled()?;
        context.notify(error.format_with_hint());
    }
    Ok(CommandOutput::from_text(describe_resumed_session(agent)))
}

pub(super) async fn fork_session(
    Invocation { agent, .. }: Invocation<'_>,
) -> Result<CommandOutput> {
    ensure!(
        !agent.session().messages().is_empty(),
        "there is nothing to fork yet"
    );
    let old_id = agent.session().id().to_owned();
    agent.fork_session()?;
    let new_id = agent.session().id();
    Ok(CommandOutput::from_text(format!(
        "forked: this is session {new_id}, and /resume {old_id} goes back"
    )))
}

pub(super) async fn export_session(
    Invocation {
        argument, agent, ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let workspace = &agent.services().workspace;
    let default_name = format!("loom-{}.md", agent.session().id());
    let path = workspace.resolve_path(if argument.is_empty() {
        &default_name
    } else {
        argument
    });
    let name = workspace.format_path(&path);
    ensure!(
        !path.exists(),
        "{name} exists already: give /export another name"
    );
    let markdown = agent.session().to_markdown()?;
    File::create_new(&path)
        .and_then(|mut file| file.write_all(markdown.as_bytes()))
        .with_context(|| format!("cannot write {name}"))?;
    Ok(CommandOutput::from_text(format!("exported to {name}")))
}

fn format_session(info: &SessionInfo) -> String {
    let prompt = text::format_preview(&info.read_first_prompt().unwrap_or_default(), 50);
    format!("{} {prompt}", text::pad_to_width(&info.format_age(), 12))
}

pub fn format_session_list(workspace: &Workspace) -> String {
    let sessions = session::list_sessions(workspace);
    if sessions.is_empty() {
        return "this project has no sessions yet".into();
    }
    let mut list = String::new();
    for info in sessions.iter().take(MAX_LISTED_SESSIONS) {
        list += &format!("  {}  {}\n", info.id, format_session(info));
    }
    let total = text::pluralize(sessions.len(), "session");
    format!("{list}{total} in all: /resume ID opens one, and Tab lists every id")
}

/// Returns the session's id, and the prompt and the answer of its last turn.
pub fn describe_resumed_session(agent: &Agent) -> String {
    let messages = agent.session().messages();
    let shorten = |text: &str| text::truncate_chars(text, MAX_RECAP_CHARS);
    let mut lines = vec![format!(
        "resumed session {} ({})",
        agent.session().id(),
        text::pluralize(messages.len(), "message")
    )];
    if let Some(index) = messages
        .iter()
        .rposition(|message| message.prompt_text().is_some())
    {
        lines.push(format!(
            "❯ {}",
            shorten(messages[index].prompt_text().unwrap_or_default())
        ));
        let answer = messages[index..]
            .iter()
            .rfind(|message| message.role == Role::Assistant && !message.content.is_empty());
        lines.extend(answer.map(|answer| format!("loom: {}", shorten(&answer.content))));
    }
    lines.push(format!(
        "  [ctx {}/{}]",
        agent.count_used_tokens(),
        agent.window().size()
    ));
    lines.join("\n")
}
