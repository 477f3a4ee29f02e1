//! Commands that show or set the model, the mode and the tools.

use super::{ArgumentSpec, CommandOutput, CompletionSources, Invocation, NextAction};
use crate::agent::{Agent, AgentError};
use crate::config::{Mode, ThinkingLevel};
use crate::event::{NullSink, TurnContext};
use crate::model::{InstalledModel, is_same_model};
use crate::text::{self, pad_to_width};
use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use std::fmt::Display;
use std::time::Duration;

const COMPLETION_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) const MODEL_NAME: ArgumentSpec = ArgumentSpec::Line("name", complete_model_names);
pub(super) const MODE_NAME: ArgumentSpec = ArgumentSpec::Line("name", |_| list_variants::<Mode>());
pub(super) const THINKING_LEVEL: ArgumentSpec =
    ArgumentSpec::Line("level", |_| list_variants::<ThinkingLevel>());

pub(super) async fn show_usage(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let totals = invocation.agent.services().usage_totals();
    let usage = totals.usage;
    let generation_seconds = usage.generation_duration.as_secs_f64();
    Ok(CommandOutput::from_text(format!(
        "{} · {} tokens in · {} tokens out\n\
         {:.1} s reading the prompt · {generation_seconds:.1} s generating · {:.1} tokens a second",
        text::pluralize(totals.request_count, "request"),
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.prefill_duration.as_secs_f64(),
        usage.completion_tokens as f64 / generation_seconds.max(0.001),
    )))
}

pub(super) async fn list_tools(
    Invocation { agent, context, .. }: Invocation<'_>,
) -> Result<CommandOutput> {
    agent.ensure_mcp_tools(context).await?;
    let lines = agent.tools().iter().map(|tool| {
        format!(
            "  {} {}",
            pad_to_width(tool.name(), 12),
            text::format_preview(&tool.schema.description, 100)
        )
    });
    Ok(CommandOutput::from_text(
        lines.collect::<Vec<_>>().join("\n"),
    ))
}

pub(super) async fn select_model(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let mut name = argument.to_owned();
    if name.is_empty() {
        let mut models = list_models(agent, context).await?;
        models.sort_by_key(|model| !is_same_model(&model.name, &agent.model().name));
        let rows: Vec<_> = models
            .iter()
            .map(|model| format_model(model, agent))
            .collect();
        let profile = format!("profile: {}", agent.get_profile());
        match context
            .select(&format!("Switch to which model? ({profile})"), rows.clone())
            .await?
        {
            Some(index) => name = models.swap_remove(index).name,
            None => {
                return Ok(CommandOutput::from_text(format!(
                    "{}\n{profile}\n/model NAME switches and keeps the conversation",
                    rows.join("\n")
                )));
            }
        }
    }
    if !argument.is_empty() || !is_same_model(&name, &agent.model().name) {
        agent.switch_model(&name, context).await?;
    }
    Ok(CommandOutput::from_text(format!(
        "chatting with {name} [ctx {}/{}] in the {} profile",
        agent.count_used_tokens(),
        agent.window().size(),
        agent.get_profile()
    )))
}

pub(super) async fn select_mode(
    Invocation {
        argument,
        agent,
        context,
        ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let policy = &agent.services().policy;
    if !argument.is_empty() {
        let mode = parse_variant(argument)?;
        ensure!(
            context.frontend.is_interactive() || !policy.is_escalation(mode),
            "a piped line cannot raise the mode: use --mode {mode}"
        );
        policy.set_mode(mode);
    }
    let mode = policy.mode();
    let help = mode
        .to_possible_value()
        .and_then(|value| Some(value.get_help()?.to_string()));
    let mut description = help.unwrap_or_default().to_lowercase();
    if mode == Mode::Auto && !policy.is_auto() {
        description += ", but this directory is not a project, so it asks";
    }
    Ok(CommandOutput::from_text(format!(
        "mode: {mode} ({description})"
    )))
}

pub(super) async fn start_planning(invocation: Invocation<'_>) -> Result<CommandOutput> {
    invocation.agent.services().policy.set_mode(Mode::Plan);
    Ok(match invocation.argument {
        "" => CommandOutput::from_text(
            "mode: plan (describe the job, and nothing changes until you accept a plan)",
        ),
        prompt => CommandOutput::from_action(NextAction::SendPrompt(prompt.into())),
    })
}

pub(super) async fn select_thinking_level(
    Invocation {
        argument, agent, ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    if !agent.model().capabilities.thinking {
        return Ok(CommandOutput::from_text(format!(
            "{} does not support thinking",
            agent.model().name
        )));
    }
    if !argument.is_empty() {
        agent.set_thinking_level(parse_variant(argument)?);
    }
    let level = agent
        .model()
        .thinking_level
        .map_or("the model's default".into(), |level| level.to_string());
    Ok(CommandOutput::from_text(format!("thinking: {level}")))
}

pub(super) async fn list_mcp_servers(
    Invocation { agent, context, .. }: Invocation<'_>,
) -> Result<CommandOutput> {
    if agent.services().mcp.as_slice().is_empty() {
        let path = agent.services().workspace.loom_home.join("mcp.json");
        return Ok(CommandOutput::from_text(format!(
            "no MCP servers: add them to {}",
            path.display()
        )));
    }
    agent.refresh_mcp_tools(context).await?;
    let mut lines = Vec::new();
    for server in agent.services().mcp.as_slice() {
        lines.push(format!("{}: {}", server.name, server.describe_state()));
        for tool in server.build_tools() {
            lines.push(format!(
                "  {} ~{} tok",
                pad_to_width(tool.name(), 44),
                tool.schema.estimate_tokens()
            ));
        }
    }
    Ok(CommandOutput::from_text(lines.join("\n")))
}

async fn list_models(
    agent: &Agent,
    context: &TurnContext<'_>,
) -> Result<Vec<InstalledModel>, AgentError> {
    Ok(context
        .run_cancellable(agent.services().model_client.list_models(context))
        .await??)
}

fn format_model(model: &InstalledModel, agent: &Agent) -> String {
    let marker = if is_same_model(&model.name, &agent.model().name) {
        '*'
    } else {
        ' '
    };
    let size = if model.is_cloud {
        Some("cloud".into())
    } else {
        model.size_bytes.map(text::format_size)
    };
    format!(
        "{marker} {} {}",
        pad_to_width(&model.name, 30),
        size.unwrap_or_default()
    )
}

fn complete_model_names(sources: &CompletionSources) -> Vec<String> {
    let request = async {
        tokio::time::timeout(
            COMPLETION_TIMEOUT,
            sources.model_client.list_models(&NullSink),
        )
        .await
    };
    match tokio::runtime::Handle::current().block_on(request) {
        Ok(Ok(models)) => models.into_iter().map(|model| model.name).collect(),
        _ => Vec::new(),
    }
}

fn list_variants<T: ValueEnum + Display>() -> Vec<String> {
    T::value_variants().iter().map(T::to_string).collect()
}

fn parse_variant<T: ValueEnum + Display>(name: &str) -> Result<T> {
    T::from_str(name, true)
        .map_err(|_| anyhow!("\"{name}\" is none of {}", list_variants::<T>().join(", ")))
}
