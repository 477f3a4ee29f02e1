//! The command line. Help, completions and the man page all come from here.

use crate::config::{Mode, WindowSize};
use clap::{Parser, Subcommand};

/// A terminal coding agent for models that run on your own hardware
#[derive(Debug, Parser)]
#[command(name = "loom", version)]
pub struct Cli {
    /// Start the session with this prompt
    #[arg(value_name = "PROMPT", conflicts_with = "prompt", value_parser = parse_prompt)]
    pub first_prompt: Option<String>,

    /// Run one turn and print the answer. Piped stdin is attached as data
    #[arg(short, long, value_name = "PROMPT", allow_hyphen_values = true, value_parser = parse_prompt)]
    pub prompt: Option<String>,

    /// The model. Default: the last one used, else an installed one that can call tools
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,

    /// The server. One that ends in /v1 is OpenAI-compatible. Default: OLLAMA_HOST, else a local Ollama
    #[arg(long, global = true, value_name = "URL", value_parser = parse_host)]
    pub host: Option<String>,

    /// The context window in tokens
    #[arg(long = "ctx", global = true, value_name = "N", value_parser = parse_window_size)]
    pub context_window: Option<WindowSize>,

    /// What runs without asking. Default: ask
    #[arg(long, global = true, value_enum)]
    pub mode: Option<Mode>,

    /// Run this command or MCP tool without asking, as `allow` in the config. Repeatable
    #[arg(long = "allow", global = true, value_name = "RULE")]
    pub allow_rules: Vec<String>,

    /// The command that verifies a turn's work, or "" for none. Default: the project's tests
    #[arg(long, global = true, value_name = "COMMAND")]
    pub check: Option<String>,

    /// Continue this project's latest session
    #[arg(long = "continue", conflicts_with = "resume")]
    pub continue_latest: bool,

    /// Continue a session, or list them
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,

    /// With -p or fix, print one JSON event a line
    #[arg(long, global = true)]
    pub json: bool,

    /// Load the project's settings, MCP servers and skills for this run without asking
    #[arg(long, global = true)]
    pub trust: bool,

    #[command(subcommand)]
    pub task: Option<Task>,
}

#[derive(Debug, Subcommand)]
pub enum Task {
    /// Change the code until the check passes. Exits 0 only if it does
    Fix {
        /// The check. Default: --check, the config's, or the project's tests
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Rank files and definitions for a description, an issue text or a traceback. Needs no model
    Find {
        /// What to find, or `-` to read it from stdin
        #[arg(required = true, allow_hyphen_values = true)]
        query: Vec<String>,
    },
    /// Check the server, the model, the sandbox and MCP
    Doctor,
    /// Pull the recommended model, unless one that can call tools is installed
    Pull,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

fn parse_prompt(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("the prompt is empty"),
        flag if flag.starts_with("--") && !flag.contains(' ') => {
            Err("that is a flag: the prompt goes right after -p")
        }
        _ => Ok(text.to_owned()),
    }
}

fn parse_host(text: &str) -> anyhow::Result<String> {
    crate::model::address::parse_address(text).map(|_| text.to_owned())
}

fn parse_window_size(text: &str) -> Result<WindowSize, String> {
    text.parse::<usize>()
        .map_err(|_| "give a whole number of tokens, such as 32768")?
        .try_into()
}
