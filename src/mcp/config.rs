//! `mcp.json`, in loom's format and in the one that other agents use.

use crate::text_file;
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

pub type ServerConfigs = BTreeMap<String, ServerConfig>;

/// The serialized form is part of the stored trust digest, so it must not change.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ServerConfig {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    disabled: bool,
}

impl fmt::Display for ServerConfig {
    /// Writes everything that starting the server would run or send.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut words: Vec<_> = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        words.push(self.command.clone());
        words.extend_from_slice(&self.args);
        words.push(self.url.clone());
        words.extend(
            self.headers
                .iter()
                .map(|(name, value)| format!("[{name}: {value}]")),
        );
        f.write_str(words.join(" ").trim())
    }
}

#[derive(Deserialize)]
struct ConfigFile {
    #[serde(alias = "mcpServers")]
    servers: ServerConfigs,
}

/// Returns the enabled servers in the file `name` of `directory`. An invalid file adds a warning.
pub fn load_servers(directory: &Path, name: &str, warnings: &mut Vec<String>) -> ServerConfigs {
    let Some(path) = text_file::find_ignoring_case(directory, name) else {
        return ServerConfigs::new();
    };
    parse_file(&path).unwrap_or_else(|error| {
        warnings.push(format!("{error:#}; its MCP servers are skipped"));
        ServerConfigs::new()
    })
}

fn parse_file(path: &Path) -> Result<ServerConfigs> {
    let source = text_file::read(path)?.unwrap_or_default();
    if source.trim().is_empty() {
        return Ok(ServerConfigs::new());
    }
    let mut file: ConfigFile = serde_json::from_str(&source)
        .map_err(|error| anyhow!("{}:{}: {error}", path.display(), error.line()))?;
    file.servers.retain(|_, server| !server.disabled);
    Ok(file.servers)
}

/// Expands `${VAR}` and `${VAR:-default}` in `text`.
pub(super) fn expand_variables(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((prefix, rest)) = text.split_once("${")
        && let Some((expression, suffix)) = rest.split_once('}')
    {
        let value = match expression.split_once(":-") {
            Some((name, default)) => get_variable(name)
                .filter(|value| !value.is_empty())
                .unwrap_or(default.into()),
            None => {
                get_variable(expression).with_context(|| format!("${{{expression}}} is not set"))?
            }
        };
        expanded += prefix;
        expanded += &value;
        text = suffix;
    }
    Ok(expanded + text)
}

/// `LOOM_API_KEY` is only for the model server. `OLLAMA_API_KEY` expands, since Ollama's own MCP
/// server needs it.
fn get_variable(name: &str) -> Option<String> {
    if name == "LOOM_API_KEY" {
        return None;
    }
    std::env::var(name).ok()
}
