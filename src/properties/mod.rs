//! Property tests. They are seeded and quick.
//! `FUZZ_CASES=1000000 cargo test --release --lib` runs more cases, with a random seed.

mod edits;
mod history;
mod parsers;
mod rendering;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const DEFAULT_CASE_COUNT: u32 = 300;

pub fn create_config() -> ProptestConfig {
    let case_count = std::env::var("FUZZ_CASES")
        .ok()
        .map(|count| count.parse().unwrap());
    ProptestConfig {
        cases: case_count.unwrap_or(DEFAULT_CASE_COUNT),
        rng_seed: if case_count.is_some() {
            RngSeed::Random
        } else {
            RngSeed::Fixed(1)
        },
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Generates concatenations of `tokens`, which cover more of a parser than random characters do.
fn generate_text(
    tokens: &'static [&'static str],
    max_count: usize,
) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(tokens), 0..max_count)
        .prop_map(|tokens| tokens.concat())
}
