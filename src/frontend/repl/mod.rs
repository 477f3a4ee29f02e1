//! The read loop, for a terminal and for piped lines. It knows no command by name.

mod completion;
mod editor;
mod external_editor;
mod input;
mod keys;
pub mod line;
mod plan_review;

use super::terminal::Console;
use super::{ErrorReport, ExitStatus};
use crate::agent::{Agent, TurnResult};
use crate::commands::{Command, CommandOutput, Invocation, NextAction};
use crate::config::Mode;
use crate::event::{EventSink, Frontend, TurnContext};
use crate::frontend::terminal::Style;
use anyhow::{Result, ensure};
use input::LineSource;
use line::Line;
use std::ops::ControlFlow;

pub async fn run(
    agent: &mut Agent,
    registry: &[Command],
    mut first_prompt: Option<String>,
    console: &Console,
) -> Result<ExitStatus> {
    console.accepts_input.set(console.is_interactive());
    let queries = registry.iter().filter(|command| command.is_query);
    console.input.query_commands.replace(
        queries
            .map(|command| format!("/{}", command.name))
            .collect(),
    );
    let mut repl = Repl {
        registry,
        console,
        has_failure: false,
    };
    if console.is_interactive() {
        agent.start_indexing();
    }
    let mut source = LineSource::new(registry, agent, console)?;
    loop {
        let result = if let Some(prompt) = first_prompt.take() {
            if console.is_interactive() {
                input::echo_line(&prompt, agent, console);
            }
            console
                .run_task(async |context| {
                    repl.perform_action(NextAction::SendPrompt(prompt), agent, context)
                        .await
                })
                .await
        } else if let (Some(line), next_source) = source.read_line(agent, console).await? {
            source = next_source;
            console
                .run_task(async |context| repl.handle_line(&line, agent, context).await)
                .await
        } else {
            break;
        };
        match result {
            Ok(ControlFlow::Break(())) => break,
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => {
                let report = ErrorReport::from(&error);
                console.print_error(&report);
                // They were typed for a turn that has not gone as expected.
                for command in console.input.restore_all() {
                    console.print_line(Style::Dim, &format!("  not run: {command}"));
                }
                if report.is_cancellation() && !console.is_interactive() {
                    return Ok(report.exit_status());
                }
                repl.has_failure = true;
            }
        }
    }
    // A user at a terminal has already seen each failure.
    Ok(if repl.has_failure && !console.is_interactive() {
        ExitStatus::Failure
    } else {
        ExitStatus::Success
    })
}

struct Repl<'a> {
    registry: &'a [Command],
    console: &'a Console,
    has_failure: bool,
}

impl Repl<'_> {
    async fn handle_line(
        &mut self,
        line: &str,
        agent: &mut Agent,
        context: &TurnContext<'_>,
    ) -> Result<ControlFlow<()>> {
        let registry = self.registry;
        let output = match line::parse_line(line, registry) {
            Line::Blank => CommandOutput::default(),
            Line::Invalid(explanation) => CommandOutput::from_text(explanation),
            Line::Prompt(prompt) => {
                CommandOutput::from_action(NextAction::SendPrompt(prompt.into()))
            }
            Line::Command(command, argument) => {
                command
                    .run(Invocation {
                        argument,
                        agent,
                        registry,
                        context,
                    })
                    .await?
            }
            Line::Shell(command) => {
                ensure!(
                    self.console.is_interactive(),
                    "a piped line cannot run !commands: run it in your shell"
                );
                agent.run_user_command(command, context).await?;
                CommandOutput::default()
            }
        };
        for block in &output.blocks {
            self.console.print_block(block);
        }

        self.perform_action(output.next_action, agent, context)
            .await
    }

    async fn perform_action(
        &mut self,
        action: NextAction,
        agent: &mut Agent,
        context: &TurnContext<'_>,
    ) -> Result<ControlFlow<()>> {
        match action {
            NextAction::Quit => return Ok(ControlFlow::Break(())),
            NextAction::Continue => {}
            NextAction::EditPrompt(prompt) => self.console.input.prepend(prompt),
            NextAction::Copy(text) => {
                let report = self.console.copy_to_clipboard(&text).await?;
                self.console.print_line(Style::Plain, report);
            }
            NextAction::SendPrompt(prompt) => self.send_prompt(prompt, agent, context).await?,
            NextAction::Fix(command) => {
                self.take_answer(agent.run_fix(&command, context).await)?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// In `plan` mode the answer is a plan, and a second turn carries it out if the user accepts it.
    async fn send_prompt(
        &mut self,
        prompt: String,
        agent: &mut Agent,
        context: &TurnContext<'_>,
    ) -> Result<()> {
        let answer = self.take_answer(agent.run_turn(prompt.into(), context).await)?;
        if agent.services().policy.mode() == Mode::Plan
            && !self.console.input.has_queued_message()
            && let Some((mode, prompt)) = plan_review::review_plan(&answer, context).await?
        {
            agent.services().policy.set_mode(mode);
            let result = agent.run_turn(prompt.into(), context).await;
            if result.answer.is_ok() && result.changed_files.is_empty() {
                context.notify("no file was changed for this plan".into());
            }
            self.take_answer(result)?;
        }
        Ok(())
    }

    fn take_answer(&mut self, result: TurnResult) -> Result<String> {
        self.has_failure |= !result.declined_calls.is_empty();
        Ok(result.answer?)
    }
}
