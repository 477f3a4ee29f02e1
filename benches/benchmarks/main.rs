//! The benchmarks. `scripts/bench` runs them, and `docs/benchmarks.md` explains each result.

#![allow(
    clippy::print_stdout,
    clippy::unwrap_used,
    reason = "this is a report, run by hand"
)]

mod agents;
mod cache;
mod count;
mod measurement;
mod peers;
mod proxy;
mod scale;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod tree;

fn main() {
    let selected: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let groups: [(&str, fn()); 5] = [
        ("peers", peers::run),
        ("tree", tree::run),
        ("scale", scale::run),
        ("cache", cache::run),
        ("count", count::run),
    ];
    for name in &selected {
        assert!(
            groups.iter().any(|(group, _)| group == name),
            "no group is named {name}: see scripts/bench"
        );
    }
    for (name, run) in groups {
        if selected.is_empty() || selected.iter().any(|word| word == name) {
            println!("\n## {name}\n");
            run();
        }
    }
}
