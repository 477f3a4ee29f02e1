//! MCP servers, which start in the background and whose tools join the registry.

pub mod config;
mod connection;
mod gateway;
mod tools;

use crate::event::EventSink;
use crate::process::ProcessManager;
use crate::text;
use crate::tools::{Tool, estimate_schema_tokens};
use connection::ConnectionState;
use std::cell::Cell;
use std::collections::HashSet;
use std::time::Duration;
use tokio::sync::watch;

/// The time that the first turn waits for servers that are starting.
pub const STARTUP_WAIT: Duration = Duration::from_secs(5);

pub struct McpServer {
    pub name: String,
    state: watch::Receiver<ConnectionState>,
    is_failure_reported: Cell<bool>,
}

impl McpServer {
    /// Returns no tools unless the server is ready.
    pub fn build_tools(&self) -> Vec<Tool> {
        match &*self.state.borrow() {
            ConnectionState::Ready { peer, tools } => tools
                .iter()
                .map(|tool| tools::adapt_tool(&self.name, peer, tool))
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(*self.state.borrow(), ConnectionState::Ready { .. })
    }

    pub fn describe_state(&self) -> String {
        match &*self.state.borrow() {
            ConnectionState::Starting => "still starting".into(),
            ConnectionState::Failed(cause) => format!("failed: {cause}"),
            ConnectionState::Ready { tools, .. } => {
                let token_count = estimate_schema_tokens(&self.build_tools());
                format!(
                    "ready · {} · ~{token_count} tokens",
                    text::pluralize(tools.len(), "tool")
                )
            }
        }
    }

    fn is_starting(&self) -> bool {
        matches!(*self.state.borrow(), ConnectionState::Starting)
    }
}

pub struct McpServers {
    servers: Vec<McpServer>,
}

impl McpServers {
    pub fn start(configs: config::ServerConfigs, processes: &ProcessManager) -> Self {
        let mut servers = Vec::new();
        for (name, config) in configs {
            let (sender, state) = watch::channel(ConnectionState::Starting);
            tokio::spawn(connection::supervise_server(
                config,
                processes.clone(),
                sender,
            ));
            servers.push(McpServer {
                name,
                state,
                is_failure_reported: Cell::new(false),
            });
        }
        Self { servers }
    }

    pub fn as_slice(&self) -> &[McpServer] {
        &self.servers
    }

    pub fn is_starting(&self) -> bool {
        self.servers.iter().any(McpServer::is_starting)
    }

    /// Returns when every server is ready or has failed, or after `timeout`.
    pub async fn wait_until_ready(&self, timeout: Duration) {
        let wait_for_all = async {
            for server in &self.servers {
                let mut state = server.state.clone();
                let _ = state
                    .wait_for(|state| !matches!(state, ConnectionState::Starting))
                    .await;
            }
        };
        let _ = tokio::time::timeout(timeout, wait_for_all).await;
    }

    /// Reports each server's failure once.
    pub fn report_failures(&self, events: &dyn EventSink) {
        for server in &self.servers {
            if let ConnectionState::Failed(cause) = &*server.state.borrow()
                && !server.is_failure_reported.get()
            {
                server.is_failure_reported.set(true);
                events.notify(format!("MCP server {} failed: {cause}", server.name));
            }
        }
    }

    /// Returns the tools of the ready servers in a stable order, or one gateway tool if they would
    /// take more than a tenth of `context_window`.
    pub fn build_tools(&self, context_window: usize, warnings: &mut Vec<String>) -> Vec<Tool> {
        let mut tools = Vec::new();
        let mut tokens_by_server = Vec::new();
        for server in &self.servers {
            let name = server.name.as_str();
            if server.is_starting() {
                warnings.push(format!(
                    "MCP server {name} has not answered yet: /mcp adds its tools once it has"
                ));
            }
            let server_tools = server.build_tools();
            if !server_tools.is_empty() {
                tokens_by_server.push((name, estimate_schema_tokens(&server_tools)));
                tools.extend(server_tools);
            }
        }
        let mut seen_names = HashSet::new();
        tools.retain(|tool| seen_names.insert(tool.name().to_owned()));
        let token_count = estimate_schema_tokens(&tools);
        if token_count > context_window / 10
            && let Some((largest_server, _)) = tokens_by_server
                .iter()
                .max_by_key(|(_, token_count)| token_count)
        {
            warnings.push(format!(
                "MCP tools would take ~{token_count} of {context_window} tokens, most of all \
                 {largest_server}'s: the model gets one tool that finds them"
            ));
            let server_names: Vec<_> = tokens_by_server.iter().map(|(name, _)| *name).collect();
            return vec![gateway::build_gateway_tool(&server_names, tools)];
        }
        tools
    }
}
