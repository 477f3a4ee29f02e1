//! Builds the services and the agent, and starts the front end that the command line selects.

mod project_settings;

use crate::agent::{Agent, Services, model_selection};
use crate::cli::{Cli, Task};
use crate::commands::{self, Command};
use crate::config::Config;
use crate::context::skills::SkillSet;
use crate::event::{EventSink, Frontend, TurnContext};
use crate::frontend::headless::{Headless, TurnKind};
use crate::frontend::stdin::PipedInput;
use crate::frontend::terminal::{Console, Stream, Style, modes, shutdown};
use crate::frontend::{ErrorReport, ExitStatus, doctor, repl};
use crate::steering::QueuedLine;
use crate::workspace::Workspace;
use crate::{logging, mcp, session};
use anyhow::{Context, Result, anyhow, ensure};
use clap::CommandFactory;
use project_settings::ProjectSettings;
use std::rc::Rc;

pub async fn run(cli: Cli) -> ExitStatus {
    let console = match (&cli.prompt, &cli.task) {
        (Some(_), _) | (_, Some(Task::Fix { .. })) => {
            Console::new(Stream::Stderr, modes::is_interactive(&std::io::stderr()))
        }
        (None, None) => Console::new(Stream::Stdout, modes::is_interactive(&std::io::stdout())),
        (None, Some(_)) => Console::new(Stream::Stdout, false),
    };
    run_frontend(&cli, &console).await.unwrap_or_else(|error| {
        let report = ErrorReport::from(&error);
        console.print_error(&report);
        report.exit_status()
    })
}

async fn run_frontend(cli: &Cli, console: &Console) -> Result<ExitStatus> {
    shutdown::install_handlers().context("cannot install the signal handlers")?;
    match (&cli.task, &cli.prompt) {
        (Some(_), _) if cli.first_prompt.is_some() => {
            console.print_error(&ErrorReport::from(&anyhow!(
                "a prompt must be one argument: put it in quotes"
            )));
            Ok(ExitStatus::BadUsage)
        }
        (Some(Task::Fix { command }), _) => {
            Ok(run_headless(TurnKind::Fix(&join_command(command)?), cli, console).await)
        }
        (None, Some(prompt)) => Ok(run_headless(TurnKind::Prompt(prompt), cli, console).await),
        _ if cli.json => {
            console.print_error(&ErrorReport::from(&anyhow!("--json needs --prompt or fix")));
            Ok(ExitStatus::BadUsage)
        }
        (Some(task), _) => run_subcommand(task, cli, console).await,
        (None, None) => {
            let (mut agent, registry) = console
                .run_task(async |context| start_repl(cli, console, context).await)
                .await?;
            repl::run(&mut agent, &registry, cli.first_prompt.clone(), console).await
        }
    }
}

/// One word is a whole command line. Several are a program and its arguments.
fn join_command(words: &[String]) -> Result<String> {
    match words {
        [line] => Ok(line.clone()),
        _ => Ok(shlex::try_join(words.iter().map(String::as_str))?),
    }
}

async fn build_agent(cli: &Cli, context: &TurnContext<'_>) -> Result<(Agent, SkillSet)> {
    let workspace = Workspace::discover()?;
    logging::initialize_log(&workspace)?;
    let mut config = Config::load_user_config(&workspace.loom_home)?;
    let project = ProjectSettings::load_if_trusted(&workspace, cli.trust, context).await?;
    config.merge_project_config(project.config.unwrap_or_default());
    apply_overrides(&mut config, cli);

    let mut warnings = Vec::new();
    let mut skill_set = project.skill_set;
    skill_set.merge(SkillSet::load_user_skills(&workspace, &mut warnings));
    let mut mcp_servers =
        mcp::config::load_servers(&workspace.loom_home, "mcp.json", &mut warnings);
    mcp_servers.extend(project.mcp_servers);
    context.notify_all(warnings);
    let services = Services::new(workspace, config, skill_set.skills.clone(), mcp_servers)?;
    Ok((Agent::new(Rc::new(services)), skill_set))
}

/// Flags override the environment, which overrides the files.
fn apply_overrides(config: &mut Config, cli: &Cli) {
    let host_variable = std::env::var("OLLAMA_HOST")
        .ok()
        .filter(|host| !host.trim().is_empty());
    config.host = cli.host.clone().or(host_variable).or(config.host.take());
    config.context_window = cli.context_window.or(config.context_window);
    config.check = cli.check.clone().or(config.check.take());
    config.mode = cli.mode.or(config.mode);
    config.allowlist.extend_from_slice(&cli.allow_rules);
    config.is_window_from_flag = cli.context_window.is_some();
    config.is_model_from_flag = cli.model.is_some();
    if cli.model.is_some() {
        config.model = cli.model.clone();
        config.is_model_from_project = false;
    }
}

/// Resumes the session that the flags select. Returns false if they select none.
fn resume_session(cli: &Cli, agent: &mut Agent, events: &dyn EventSink) -> Result<bool> {
    let workspace = &agent.services().workspace;
    let info = match cli.resume.as_deref() {
        Some(id) if !id.is_empty() => session::find_session(workspace, id)?,
        _ if cli.continue_latest => {
            let mut sessions = session::list_sessions(workspace);
            ensure!(
                !sessions.is_empty(),
                "this project has no session to continue: start loom without --continue"
            );
            let is_repl = cli.prompt.is_none() && cli.task.is_none();
            let index = sessions
                .iter()
                .position(|info| !is_repl || !info.is_from_script());
            sessions.swap_remove(index.unwrap_or(0))
        }
        _ => return Ok(false),
    };
    agent.resume_session(&info, events)?;
    Ok(true)
}

/// A failure to connect is only reported, since each turn tries again.
async fn start_repl(
    cli: &Cli,
    console: &Console,
    context: &TurnContext<'_>,
) -> Result<(Agent, Vec<Command>)> {
    let (mut agent, skill_set) = build_agent(cli, context).await?;
    let mut warnings = Vec::new();
    let registry = commands::build_registry(
        commands::list_built_in_commands(),
        &skill_set,
        &mut warnings,
    )?;
    let is_resumed = resume_session(cli, &mut agent, context)?;
    let connection = agent.ensure_connected(context).await;
    let model_name = if agent.model().name.is_empty() {
        "no model yet"
    } else {
        &agent.model().name
    };
    let version = env!("CARGO_PKG_VERSION");
    console.print_line(
        Style::Bold,
        &format!(
            "loom v{version} - chatting with {model_name} (/help for commands, ctrl-d to quit)"
        ),
    );
    context.notify_all(warnings);
    if let Err(error) = connection {
        context.check_cancelled()?;
        console.print_error(&ErrorReport::from(&error));
    }
    if is_resumed {
        console.print_line(Style::Plain, &commands::describe_resumed_session(&agent));
    } else if cli.resume.is_some() && console.is_interactive() && cli.first_prompt.is_none() {
        console.input.queue.push(QueuedLine {
            text: "/resume".into(),
            waits_for_turn: true,
        });
    } else if cli.resume.is_some() {
        console.print_line(
            Style::Plain,
            &commands::format_session_list(&agent.services().workspace),
        );
    }
    Ok((agent, registry))
}

async fn run_headless(kind: TurnKind<'_>, cli: &Cli, console: &Console) -> ExitStatus {
    if cli.resume.as_deref() == Some("") {
        let error = anyhow!("with -p, --resume needs an id: `loom --resume` lists them");
        console.print_error(&ErrorReport::from(&error));
        return ExitStatus::BadUsage;
    }
    let headless = Headless::new(console, cli.json);
    let mut agent = None;
    let task = async |context: &TurnContext| {
        let agent = agent.insert(build_agent(cli, context).await?.0);
        agent.start_script_session();
        resume_session(cli, agent, context)?;
        headless.run_turn(kind, agent, context).await
    };
    let result = console.run_task_with(&headless, task).await;
    let totals = agent.as_ref().map(|agent| agent.services().usage_totals());
    headless.finish(result, totals.unwrap_or_default())
}

async fn run_subcommand(task: &Task, cli: &Cli, console: &Console) -> Result<ExitStatus> {
    let mut output = Vec::new();
    match task {
        // It runs as a headless turn.
        Task::Fix { .. } => {}
        Task::Find { query } => {
            let query = match &query[..] {
                [word] if word == "-" => PipedInput::new().read_to_end()?.unwrap_or_default(),
                words => words.join(" "),
            };
            let workspace = Workspace::discover()?;
            let task = async |context: &TurnContext| {
                commands::find_code(&query, &workspace, context).await
            };
            let listing = console.run_task(task).await?;
            console.print_line(Style::Plain, &listing);
        }
        Task::Doctor => {
            let task = async |context: &TurnContext| {
                doctor::run(build_agent(cli, context).await?.0, console, context).await
            };
            return console.run_task(task).await;
        }
        Task::Pull => {
            let task = async |context: &TurnContext| -> Result<String> {
                let (agent, _) = build_agent(cli, context).await?;
                Ok(model_selection::pull_model_if_needed(agent.services(), context).await?)
            };
            let name = console.run_task(task).await?;
            console.print_line(Style::Plain, &format!("{name} is installed"));
        }
        Task::Completions { shell } => {
            clap_complete::generate(*shell, &mut Cli::command(), "loom", &mut output)
        }
        Task::Man => clap_mangen::Man::new(Cli::command()).render(&mut output)?,
    }
    Stream::Stdout.write(&String::from_utf8_lossy(&output));
    Ok(ExitStatus::Success)
}
