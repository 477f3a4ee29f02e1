//! loom, a terminal coding agent for local models. `docs/architecture.md` describes its structure.
//!
//! The library exists for the binary and its tests, and is not a stable interface.

mod agent;
mod approval;
mod atomic;
mod checklist;
pub mod cli;
mod code;
mod commands;
mod config;
mod confusable;
mod context;
mod conversation;
mod event;
mod file_change;
mod file_stat;
mod frontend;
mod git;
mod host;
mod logging;
mod mcp;
mod message;
mod model;
mod process;
mod project_scan;
#[cfg(test)]
mod properties;
mod repair;
mod sandbox;
mod secrets;
mod session;
mod shell;
mod startup;
mod steering;
mod text;
mod text_file;
mod tokens;
mod tools;
mod undo;
mod verify;
mod workspace;

pub use process::supervisor::run_if_requested as run_helper_if_requested;

/// Exits the process. It returns only if the runtime cannot be created.
pub fn run(cli: cli::Cli) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(startup::run(cli));
    // Dropping the runtime would wait for a thread that is still reading stdin.
    frontend::terminal::shutdown::exit(status as i32)
}
