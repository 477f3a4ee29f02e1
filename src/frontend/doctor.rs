//! `loom doctor`: checks the set-up, and says how to fix each problem.

use super::ExitStatus;
use super::terminal::{Console, Style};
use crate::agent::{Agent, AgentError, Services};
use crate::event::{EventSink, TurnContext};
use crate::model::{ModelClient, ModelError, ModelInfo, Protocol, get_recommended_model};
use crate::sandbox;
use crate::{atomic, mcp};
use anyhow::Result;
use std::path::Path;

/// The first Ollama with an option that disables truncation.
const MIN_OLLAMA_VERSION: [u32; 3] = [0, 12, 4];
const RECOMMENDED_CONTEXT_WINDOW: usize = 16_384;

enum Finding {
    Ok(String),
    /// loom works, but less well than it could.
    Warning(String),
    Error(String),
}

struct Report<'a> {
    console: &'a Console,
    status: ExitStatus,
}

impl Report<'_> {
    fn add_finding(&mut self, subject: &str, finding: Finding) {
        let (style, label, text) = match finding {
            Finding::Ok(text) => (Style::Plain, "ok  ", text),
            Finding::Warning(text) => (Style::Magenta, "note", text),
            Finding::Error(text) => {
                self.status = ExitStatus::Failure;
                (Style::Red, "FAIL", text)
            }
        };
        let text = text.replace('\n', "\n                ");
        self.console
            .print_line(style, &format!("{label}  {subject:<9} {text}"));
    }
}

pub async fn run(
    mut agent: Agent,
    console: &Console,
    context: &TurnContext<'_>,
) -> Result<ExitStatus> {
    let mut report = Report {
        console,
        status: ExitStatus::Success,
    };
    match context
        .run_cancellable(check_server(&agent.services().model_client, context))
        .await?
    {
        Ok(finding) => {
            report.add_finding("server", finding);
            check_model(&mut agent, &mut report, context).await?;
        }
        Err(error) => report.add_finding(
            "server",
            Finding::Error(AgentError::from(error).format_with_hint()),
        ),
    }
    let services = agent.services();
    report.add_finding("sandbox", check_sandbox(services).await);
    report.add_finding("home", check_home(&services.workspace.loom_home));
    context
        .run_cancellable(services.mcp.wait_until_ready(3 * mcp::STARTUP_WAIT))
        .await?;
    if services.mcp.as_slice().is_empty() {
        report.add_finding("MCP", Finding::Ok("no servers are set up".into()));
    }
    for server in services.mcp.as_slice() {
        let state = format!("{}: {}", server.name, server.describe_state());
        let finding = if server.is_ready() {
            Finding::Ok(state)
        } else {
            Finding::Error(format!("{state}\nhint: check its entry in mcp.json"))
        };
        report.add_finding("MCP", finding);
    }
    Ok(report.status)
}

async fn check_server(client: &ModelClient, events: &dyn EventSink) -> Result<Finding, ModelError> {
    let address = client.address();
    if client.detect_protocol(events).await? == Protocol::OpenAi {
        client.list_models(events).await?;
        return Ok(Finding::Ok(format!(
            "an OpenAI-compatible server at {address}"
        )));
    }
    let version = client.get_ollama_version(events).await?;
    let numbers: Vec<u32> = version
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
        .collect();
    // A build from source reports 0.0.0.
    if numbers[..] < MIN_OLLAMA_VERSION[..] && numbers != [0, 0, 0] {
        return Ok(Finding::Error(format!(
            "Ollama {version} at {address} silently drops old messages\nhint: upgrade it to 0.12.4 or later"
        )));
    }
    Ok(Finding::Ok(format!("Ollama {version} at {address}")))
}

async fn check_model(
    agent: &mut Agent,
    report: &mut Report<'_>,
    context: &TurnContext<'_>,
) -> Result<()> {
    if let Err(error) = agent.ensure_connected(context).await {
        context.check_cancelled()?;
        report.add_finding("model", Finding::Error(error.format_with_hint()));
        return Ok(());
    }
    let client = &agent.services().model_client;
    report.add_finding(
        "model",
        check_capabilities(agent.model(), client.protocol()),
    );
    report.add_finding("profile", Finding::Ok(agent.get_profile().to_string()));
    report.add_finding(
        "processor",
        context
            .run_cancellable(check_processor(client, agent.model(), context))
            .await?,
    );
    report.add_finding("window", check_context_window(agent.window().size()));
    Ok(())
}

fn check_capabilities(model: &ModelInfo, protocol: Protocol) -> Finding {
    let name = &model.name;
    if !model.capabilities.tools {
        let recommended_name = get_recommended_model().name;
        return Finding::Warning(format!(
            "{name} has no native tools: one that has, such as {recommended_name}, does better"
        ));
    }
    let mut description = format!("{name}, with tools");
    // Only Ollama reports the other capabilities.
    if protocol == Protocol::Ollama && model.capabilities.thinking {
        description += ", thinking";
    }
    if protocol == Protocol::Ollama && model.capabilities.vision {
        description += ", vision";
    }
    Finding::Ok(description)
}

async fn check_processor(
    client: &ModelClient,
    model: &ModelInfo,
    events: &dyn EventSink,
) -> Finding {
    if client.protocol() == Protocol::OpenAi {
        return Finding::Ok("this server does not report it".into());
    }
    let warning = match client
        .find_loaded_model(&model.name, events)
        .await
        .map(|loaded| loaded.gpu_percent)
    {
        Some(100..) => return Finding::Ok("GPU".into()),
        Some(0) => {
            "CPU only: if this machine has a GPU, see Ollama's log for why it is unused".into()
        }
        Some(percent) => format!(
            "{percent}% GPU, the rest CPU: a lower --ctx or a smaller model would be faster"
        ),
        None => "unknown, since the model is not loaded: send a prompt, then run this again".into(),
    };
    Finding::Warning(warning)
}

fn check_context_window(size: usize) -> Finding {
    if size >= RECOMMENDED_CONTEXT_WINDOW {
        return Finding::Ok(format!("{size} tokens"));
    }
    Finding::Warning(format!(
        "{size} tokens, so loom compacts often: raise --ctx if the model and the memory allow"
    ))
}

async fn check_sandbox(services: &Services) -> Finding {
    match services.start_sandbox().await {
        Ok(_) => Finding::Ok("it works, so --mode auto runs commands without asking".into()),
        Err(error) => Finding::Warning(format!(
            "none ({error}), so --mode auto asks: {}",
            sandbox::INSTALLATION_HINT
        )),
    }
}

fn check_home(path: &Path) -> Finding {
    match atomic::create_private_directory(path).and_then(|()| tempfile::tempfile_in(path)) {
        Ok(_) => Finding::Ok(path.display().to_string()),
        Err(error) => Finding::Error(format!(
            "cannot write {}: {error}\nhint: set LOOM_HOME",
            path.display()
        )),
    }
}
