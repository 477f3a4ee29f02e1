//! Drives the real binary against a scripted server, with one module for each topic.

#![allow(
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "a test fails by panicking"
)]

mod approvals;
mod attachments;
mod compaction;
mod configuration;
mod connection;
mod context;
mod conversation;
mod docs;
mod edits;
mod environment;
mod exactness;
mod exploring;
mod faults;
mod fix_loop;
mod guided;
mod habits;
mod headless;
mod instructions;
mod jobs;
mod limits;
mod live;
mod logging;
mod mcp;
mod planning;
mod profiles;
mod proxy;
mod quickstart;
mod ranked_search;
mod read_loop;
mod reading;
mod repair;
mod rewind;
mod sandbox;
mod secrets;
mod sessions;
mod shell;
mod snapshot;
mod steering;
mod subagents;
mod support;
mod terminal;
mod undo;
mod undo_limits;
mod verification;
