//! The lifecycle of one MCP server: starting it, listing its tools, and detecting its exit.

use super::config::{ServerConfig, expand_variables};
use crate::model::http;
use crate::process::protocol::SpawnOptions;
use crate::process::{ProcessManager, SupervisedChild};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use rmcp::model::{ProtocolVersion, Tool};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, Peer, RoleClient, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;

/// Long enough for `npx` to download a server.
const START_TIMEOUT: Duration = Duration::from_secs(60);

type Service = RunningService<RoleClient, ()>;

#[derive(Clone)]
pub enum ConnectionState {
    Starting,
    Ready {
        peer: Peer<RoleClient>,
        tools: Vec<Tool>,
    },
    Failed(String),
}

/// Runs the server until it fails or exits, and publishes each change to `state`.
pub async fn supervise_server(
    config: ServerConfig,
    processes: ProcessManager,
    state: watch::Sender<ConnectionState>,
) {
    let connector = Connector {
        config,
        processes,
        stderr_tail: watch::Sender::default(),
    };
    let mut cause = match tokio::time::timeout(START_TIMEOUT, connector.start()).await {
        Ok(Ok((service, tools))) => {
            state.send_replace(ConnectionState::Ready {
                peer: service.peer().clone(),
                tools,
            });
            let _ = service.waiting().await;
            "it exited".to_owned()
        }
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => format!("no response in {} s", START_TIMEOUT.as_secs()),
    };
    // The expanded URL can contain a key.
    if let Ok(url) = connector.expand_url() {
        cause = cause.replace(url.as_str(), &connector.config.url);
    }
    // Lets the reader task reach the end of stderr.
    tokio::task::yield_now().await;
    if let Some(line) = connector.stderr_tail.borrow().trim().lines().next_back() {
        cause += &format!(" ({})", text::format_preview(line, 200));
    }
    state.send_replace(ConnectionState::Failed(cause));
}

struct Connector {
    config: ServerConfig,
    processes: ProcessManager,
    /// The last chunk that the server wrote to stderr.
    stderr_tail: watch::Sender<String>,
}

impl Connector {
    /// Tries the `initialize` handshake before discovery. A new server rejects that handshake
    /// immediately, whereas an old server may never answer a discovery request.
    async fn start(&self) -> Result<(Service, Vec<Tool>)> {
        let service = match self.connect(ClientLifecycleMode::Initialize).await? {
            Ok(service) => service,
            Err(ClientInitializeError::ConnectionClosed(_)) => bail!("it exited"),
            Err(ClientInitializeError::TransportError { .. }) if self.config.url.is_empty() => {
                bail!("it exited")
            }
            Err(first_error) => {
                let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
                let result = self
                    .connect(ClientLifecycleMode::Discover { preferred_versions })
                    .await?;
                result.map_err(|_| first_error)?
            }
        };
        let mut tools = service
            .list_all_tools()
            .await
            .context("it does not list its tools")?;
        tools.sort_by(|left, right| left.name.cmp(&right.name));
        Ok((service, tools))
    }

    /// The outer error is one of the configuration, and the inner one of the handshake.
    async fn connect(
        &self,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Result<Service, ClientInitializeError>> {
        if self.config.url.is_empty() {
            Ok(
                ().serve_with_lifecycle(self.spawn_process().await?, lifecycle)
                    .await,
            )
        } else {
            Ok(
                ().serve_with_lifecycle(self.build_http_transport()?, lifecycle)
                    .await,
            )
        }
    }

    fn expand_url(&self) -> Result<reqwest::Url> {
        reqwest::Url::parse(&expand_variables(&self.config.url)?).context("its url is not valid")
    }

    fn build_http_transport(&self) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
        let url = self.expand_url()?;
        let headers = self
            .config
            .headers
            .iter()
            .map(|(name, value)| Ok((name.parse()?, expand_variables(value)?.parse()?)));
        let headers = headers
            .collect::<Result<HashMap<_, _>>>()
            .context("a header is not valid")?;
        let config =
            StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        Ok(StreamableHttpClientTransport::with_client(
            http::build_client(&url)?,
            config,
        ))
    }

    async fn spawn_process(&self) -> Result<(ChildStdout, ChildStdin)> {
        let config = &self.config;
        ensure!(
            !config.command.is_empty(),
            "it has neither a `command` nor a `url`"
        );
        let mut command = self
            .processes
            .build_command(expand_variables(&config.command)?);
        for argument in &config.args {
            command.arg(expand_variables(argument)?);
        }
        for (name, value) in &config.env {
            command.env(name, expand_variables(value)?);
        }
        let stdio = [(); 3].map(|()| Stdio::piped());
        let result = SupervisedChild::spawn(&command, stdio, SpawnOptions::default()).await;
        let mut child = result.with_context(|| format!("cannot start {}", config.command))?;
        let stdin = child.process.stdin.take().context("it has no stdin")?;
        let stdout = child.process.stdout.take().context("it has no stdout")?;
        let mut stderr = child.process.stderr.take().context("it has no stderr")?;
        let stderr_tail = self.stderr_tail.clone();
        tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
                stderr_tail.send_replace(String::from_utf8_lossy(&buffer[..length]).into_owned());
            }
            child.wait_for_descendants().await;
        });
        Ok((stdout, stdin))
    }
}
