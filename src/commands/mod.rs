//! Slash commands and their registry. A command returns its output, and never draws.

mod built_in;
mod context_report;
mod find;
mod history;
mod jobs;
mod permissions;
mod sessions;
mod settings;

pub use built_in::list_built_in_commands;
pub use context_report::ContextReport;
pub use find::find_code;
pub use sessions::{describe_resumed_session, format_session_list};

use crate::agent::Agent;
use crate::context::skills::{Skill, SkillSet};
use crate::event::TurnContext;
use crate::model::ModelClient;
use crate::text;
use crate::workspace::Workspace;
use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

pub struct Invocation<'a> {
    pub argument: &'a str,
    pub agent: &'a mut Agent,
    pub registry: &'a [Command],
    pub context: &'a TurnContext<'a>,
}

#[derive(Debug)]
pub enum OutputBlock {
    Text(String),
    Heading(String),
    /// The hunks of a unified diff.
    Diff(String),
    ContextReport(ContextReport),
}

/// What the front end does after it has shown a command's output.
#[derive(Debug, Default)]
pub enum NextAction {
    #[default]
    Continue,
    SendPrompt(String),
    /// Runs the fix loop, for this command unless it is empty.
    Fix(String),
    /// Puts this text in the line editor.
    EditPrompt(String),
    Copy(String),
    Quit,
}

#[derive(Debug, Default)]
pub struct CommandOutput {
    pub blocks: Vec<OutputBlock>,
    pub next_action: NextAction,
}

impl CommandOutput {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::from_blocks(vec![OutputBlock::Text(text.into())])
    }

    pub fn from_blocks(blocks: Vec<OutputBlock>) -> Self {
        Self {
            blocks,
            next_action: NextAction::Continue,
        }
    }

    pub fn from_action(next_action: NextAction) -> Self {
        Self {
            blocks: Vec::new(),
            next_action,
        }
    }
}

/// What the completion of an argument can use. It runs on the line editor's thread.
pub struct CompletionSources {
    pub workspace: Workspace,
    pub model_client: ModelClient,
}

#[derive(Clone, Copy, Debug)]
pub enum ArgumentSpec {
    None,
    /// One line, with its name for the help and a function that lists its completions.
    Line(&'static str, fn(&CompletionSources) -> Vec<String>),
    /// Any number of lines.
    Text,
}

impl ArgumentSpec {
    /// Returns one line without completions.
    pub const fn named(name: &'static str) -> Self {
        Self::Line(name, |_| Vec::new())
    }
}

type Handler = dyn for<'a> Fn(Invocation<'a>) -> LocalBoxFuture<'a, Result<CommandOutput>>;

pub struct Command {
    pub name: String,
    pub description: String,
    pub argument: ArgumentSpec,
    /// It changes nothing for a later message, so that need not wait for it.
    pub is_query: bool,
    handler: Box<Handler>,
}

impl Command {
    pub fn new(
        name: &str,
        description: &str,
        argument: ArgumentSpec,
        handler: impl AsyncFn(Invocation) -> Result<CommandOutput> + 'static,
    ) -> Self {
        let handler = Rc::new(handler);
        Self {
            name: name.into(),
            description: description.into(),
            argument,
            is_query: false,
            handler: Box::new(move |invocation| {
                let handler = Rc::clone(&handler);
                Box::pin(async move { handler(invocation).await })
            }),
        }
    }

    fn into_query(self) -> Self {
        Self {
            is_query: true,
            ..self
        }
    }

    pub async fn run(&self, invocation: Invocation<'_>) -> Result<CommandOutput> {
        (self.handler)(invocation).await
    }

    fn format_usage(&self) -> String {
        match self.argument {
            ArgumentSpec::None => format!("/{}", self.name),
            ArgumentSpec::Line(argument, _) => format!("/{} [{argument}]", self.name),
            ArgumentSpec::Text => format!("/{} [text]", self.name),
        }
    }
}

/// Fails if a name in `built_in` is empty or repeated. Such a skill or template adds a warning.
pub fn build_registry(
    built_in: Vec<Command>,
    skill_set: &SkillSet,
    warnings: &mut Vec<String>,
) -> Result<Vec<Command>> {
    let mut registry = Vec::new();
    for command in built_in {
        let name = &command.name;
        ensure!(
            is_name_available(&registry, name),
            "the command name \"{name}\" is empty or taken"
        );
        registry.push(command);
    }
    for skill in &skill_set.skills {
        let directory = skill.path.parent().unwrap_or(&skill.path).display();
        let body = format!("{}\n\n(This skill's files are in {directory}.)", skill.body);
        add_prompt_command(
            &mut registry,
            &format!("skill:{}", skill.name),
            skill,
            body,
            warnings,
        );
    }
    for template in &skill_set.templates {
        add_prompt_command(
            &mut registry,
            &template.name,
            template,
            template.body.clone(),
            warnings,
        );
    }
    Ok(registry)
}

fn is_name_available(registry: &[Command], name: &str) -> bool {
    !name.is_empty() && registry.iter().all(|command| command.name != name)
}

fn add_prompt_command(
    registry: &mut Vec<Command>,
    name: &str,
    source: &Skill,
    body: String,
    warnings: &mut Vec<String>,
) {
    if !is_name_available(registry, name) {
        warnings.push(format!(
            "skipped {}: there is a /{name} already",
            source.path.display()
        ));
        return;
    }
    let handler = async move |invocation: Invocation| {
        Ok(CommandOutput::from_action(NextAction::SendPrompt(
            expand_arguments(&body, invocation.argument),
        )))
    };
    let description = text::format_preview(&source.description, 100);
    registry.push(Command::new(
        name,
        &description,
        ArgumentSpec::Text,
        handler,
    ));
}

fn expand_arguments(body: &str, arguments: &str) -> String {
    if body.contains("$ARGUMENTS") {
        body.replace("$ARGUMENTS", arguments)
    } else {
        format!("{body}\n\n{arguments}").trim_end().to_owned()
    }
}

#[test]
fn an_empty_or_repeated_name_fails_the_build() {
    for (names, is_valid) in [
        (&["a", "b"][..], true),
        (&["a", "a"], false),
        (&[""], false),
    ] {
        let commands = names.iter().map(|name| {
            Command::new(name, "", ArgumentSpec::None, async |_| {
                Ok(CommandOutput::default())
            })
        });
        let result = build_registry(commands.collect(), &SkillSet::default(), &mut Vec::new());
        assert_eq!(result.is_ok(), is_valid, "{names:?}");
    }
}
