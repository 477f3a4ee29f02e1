//! Estimates token counts without a tokenizer.

/// Costs are in hundredths of a token.
const COST_PER_TOKEN: usize = 100;

/// Returns the cost of `byte` after `previous`, which ends a run of `letter_count` letters.
///
/// Prose has about one token for four bytes, but digits, symbols and non-Latin text have far more.
/// The costs are a least-squares fit to SmolLM2's tokenizer. Its vocabulary is small, so they
/// overestimate for other models.
fn get_byte_cost(previous: u8, byte: u8, letter_count: usize) -> usize {
    match byte {
        b'0'..=b'9' if previous == b' ' => 160,
        b'0'..=b'9' => 100,
        b'A'..=b'Z' if previous.is_ascii_uppercase() => 20,
        b'A'..=b'Z' if previous.is_ascii_lowercase() => 70,
        b'a'..=b'z' if letter_count >= 16 => 40,
        b'a'..=b'z' if letter_count >= 6 => 9,
        b'a'..=b'z' if letter_count > 0 => 0,
        b'a'..=b'z' | b'A'..=b'Z' if previous == b' ' => 94,
        b'a'..=b'z' | b'A'..=b'Z' => 105,
        b' ' if previous == b' ' => 2,
        b' ' => 0,
        b'\n' | b'\r' | b'\t' if previous.is_ascii_whitespace() => 50,
        b'\n' | b'\r' | b'\t' => 80,
        0x80.. => 58,
        _ if previous.is_ascii_punctuation() => 24,
        _ => 120,
    }
}

fn iter_costs(text: &str) -> impl Iterator<Item = usize> {
    let mut previous = b'\n';
    let mut letter_count = 0;
    text.bytes().map(move |byte| {
        let cost = get_byte_cost(previous, byte, letter_count);
        letter_count = if byte.is_ascii_alphabetic() {
            letter_count + 1
        } else {
            0
        };
        previous = byte;
        cost
    })
}

pub fn estimate(text: &str) -> usize {
    iter_costs(text).sum::<usize>().div_ceil(COST_PER_TOKEN)
}

/// Returns the length in bytes of the longest prefix of `text` that costs at most `max_cost`.
fn get_prefix_length(text: &str, max_cost: usize) -> usize {
    let mut total_cost = 0;
    let fitting = iter_costs(text).take_while(|cost| {
        total_cost += cost;
        total_cost <= max_cost
    });
    fitting.count()
}

/// Returns the longest prefix of `text` within `max_tokens`.
pub fn take_prefix(text: &str, max_tokens: usize) -> &str {
    let length = get_prefix_length(text, max_tokens.saturating_mul(COST_PER_TOKEN));
    &text[..text.floor_char_boundary(length)]
}

/// Returns a suffix of `text` with about `max_tokens`.
pub fn take_suffix(text: &str, max_tokens: usize) -> &str {
    let total_cost: usize = iter_costs(text).sum();
    match total_cost.saturating_sub(max_tokens.saturating_mul(COST_PER_TOKEN)) {
        0 => text,
        excess => &text[text.ceil_char_boundary(get_prefix_length(text, excess) + 1)..],
    }
}

/// Returns `text` if it is within `max_tokens`, else a prefix and a note that ends in `advice`.
pub fn truncate(text: &str, max_tokens: usize, advice: &str) -> String {
    let prefix = take_prefix(text, max_tokens);
    match text.len() - prefix.len() {
        0 => text.to_owned(),
        omitted_bytes => format!("{prefix}\n[{omitted_bytes} more bytes were cut. {advice}]"),
    }
}

/// Takes lines, each with a newline, from `lines` while their total is within `max_tokens`.
pub fn take_lines(lines: impl IntoIterator<Item = String>, max_tokens: usize) -> Vec<String> {
    let mut token_count = 0;
    let fitting = lines.into_iter().take_while(|line| {
        token_count += estimate(line) + 1;
        token_count <= max_tokens
    });
    fitting.collect()
}
