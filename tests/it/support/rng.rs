//! Seeded random numbers and text.

const WORDS: [&str; 12] = [
    "the", "window", "holds", "every", "message", "that", "a", "model", "reads", "before", "it",
    "answers",
];

/// A linear congruential generator, which holds its seed.
pub struct Rng(pub u64);

impl Rng {
    /// Returns a number in `0..bound`.
    pub fn next_below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// Returns lines of words with at least `byte_count` bytes. Each `seed` gives another text.
pub fn generate_prose(seed: usize, byte_count: usize) -> String {
    let mut rng = Rng(seed as u64);
    let mut text = String::new();
    let mut word_count = 0;
    while text.len() < byte_count {
        word_count += 1;
        text += WORDS[rng.next_below(WORDS.len())];
        text.push(if word_count % 12 == 0 { '\n' } else { ' ' });
    }
    text
}
