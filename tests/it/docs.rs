//! The manual names exactly the commands, flags and keys that exist.

use crate::support::*;
use std::collections::BTreeSet;

/// The word after `mark` on each line that starts with it.
fn collect_words_after(mark: &str, text: &str) -> BTreeSet<String> {
    let word = |rest: &str| {
        rest.chars()
            .take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .collect()
    };
    text.lines()
        .filter_map(|line| line.trim_start().strip_prefix(mark))
        .map(word)
        .collect()
}

fn run_in_empty_project(arguments: &[&str], input: &str) -> RunOutput {
    Project::empty()
        .run_loom(&Server::scripted([]), arguments, input)
        .assert_status(0)
}

#[test]
fn the_documented_commands_flags_and_subcommands_are_the_real_ones() {
    let manual = include_str!("../../docs/commands.md")
        .split_once("## Slash commands")
        .unwrap()
        .1;
    assert_eq!(
        collect_words_after("| `/", manual),
        collect_words_after("/", &run_in_empty_project(&[], "/help\n").stdout)
    );
    let help = ["-p, ", "-h, ", "-V, "]
        .iter()
        .fold(run_in_empty_project(&["-h"], "").stdout, |help, short| {
            help.replace(short, "")
        });
    assert_eq!(
        collect_words_after("| `--", manual),
        collect_words_after("--", &help)
    );
    let mut subcommands = collect_words_after(
        "",
        help.split_once("Commands:\n")
            .unwrap()
            .1
            .split_once("\n\n")
            .unwrap()
            .0,
    );
    subcommands.remove("help");
    assert_eq!(collect_words_after("| `loom ", manual), subcommands);
}

#[test]
fn the_documented_config_keys_are_the_real_ones() {
    let project = Project::with_files(&[("~/.loom/config.toml", "unknown = 1")]);
    let error_text = project
        .run_prompt(&Server::scripted([]), "ask", "hi")
        .assert_status(1)
        .stderr;
    let real = collect_words_after(
        "`",
        &error_text
            .split_once("expected one of ")
            .unwrap()
            .1
            .replace(", ", "\n"),
    );
    let keys = include_str!("../../docs/configuration.md")
        .split_once("## Environment")
        .unwrap()
        .0;
    assert_eq!(collect_words_after("| `", keys), real);
}

#[test]
fn completions_and_the_man_page_come_from_the_flags() {
    run_in_empty_project(&["completions", "bash"], "")
        .stdout
        .assert_contains("--resume");
    run_in_empty_project(&["man"], "")
        .stdout
        .assert_contains(".TH loom")
        .assert_contains("resume");
}
