//! What is known about a model.

use super::openai::ReasoningField;
use crate::config::{Config, ThinkingLevel};
use std::time::Duration;

pub const DEFAULT_CONTEXT_WINDOW: usize = 32_768;

#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    pub tools: bool,
    pub thinking: bool,
    pub vision: bool,
    /// The server can report how much of a prompt it has read.
    pub prompt_progress: bool,
}

#[derive(Debug)]
pub struct InstalledModel {
    pub name: String,
    pub is_cloud: bool,
    pub size_bytes: Option<u64>,
}

/// A model that Ollama has in memory.
#[derive(Debug)]
pub struct LoadedModel {
    pub name: String,
    pub context_window: Option<usize>,
    /// From 0, entirely on the CPU, to 100.
    pub gpu_percent: u64,
}

/// What a server reports about one model.
#[derive(Debug)]
pub struct ModelDetails {
    pub name: String,
    pub capabilities: Capabilities,
    pub is_cloud: bool,
    pub is_loaded: bool,
    pub parameter_count: Option<u64>,
    /// The number of requests that the server works on at once.
    pub slot_count: usize,
    pub max_context_window: Option<usize>,
    /// The window to use if the user configures none.
    pub default_context_window: Option<usize>,
}

/// The speed at which the server has read prompts. Each measurement halves the weight of the earlier ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadSpeed {
    token_count: f64,
    seconds: f64,
}

impl ReadSpeed {
    pub fn record(&mut self, token_count: usize, duration: Duration) {
        self.token_count = self.token_count / 2.0 + token_count as f64;
        self.seconds = self.seconds / 2.0 + duration.as_secs_f64();
    }

    /// Returns `None` without a measurement.
    pub fn estimate_duration(self, token_count: usize) -> Option<Duration> {
        Duration::try_from_secs_f64(token_count as f64 * self.seconds / self.token_count).ok()
    }
}

/// A conversation's model, with what its responses and errors have shown.
#[derive(Clone, Debug)]
pub struct ModelInfo {
    pub name: String,
    /// False until the server has described the model.
    pub is_connected: bool,
    pub capabilities: Capabilities,
    pub is_cloud: bool,
    pub is_loaded: bool,
    pub parameter_count: Option<u64>,
    pub slot_count: usize,
    /// The `num_ctx` of each request to Ollama. The real window can be smaller.
    pub requested_context_window: usize,
    pub thinking_level: Option<ThinkingLevel>,
    /// The chat template rejects two user messages in a row.
    pub requires_alternating_roles: bool,
    /// Ollama has been asked how it loaded the model.
    pub is_placement_checked: bool,
    pub read_speed: ReadSpeed,
    /// A server accepts thinking only under the field name that it sent it with.
    pub(super) reasoning_field: ReasoningField,
}

impl ModelInfo {
    /// Returns the model that `config` names, before any request.
    pub fn from_config(config: &Config) -> Self {
        Self {
            name: config.model.clone().unwrap_or_default(),
            is_connected: false,
            capabilities: Capabilities::default(),
            is_cloud: false,
            is_loaded: false,
            parameter_count: None,
            slot_count: 1,
            requested_context_window: config
                .context_window
                .map_or(DEFAULT_CONTEXT_WINDOW, |size| size.0),
            thinking_level: config.thinking_level,
            requires_alternating_roles: false,
            is_placement_checked: false,
            read_speed: ReadSpeed::default(),
            reasoning_field: ReasoningField::default(),
        }
    }

    pub fn may_think(&self) -> bool {
        self.capabilities.thinking && self.thinking_level != Some(ThinkingLevel::Off)
    }

    /// Returns the model that `details` describes. It keeps the user's thinking level.
    pub fn with_details(&self, details: ModelDetails, context_window: usize) -> Self {
        Self {
            name: details.name,
            is_connected: true,
            capabilities: details.capabilities,
            is_cloud: details.is_cloud,
            is_loaded: details.is_loaded,
            parameter_count: details.parameter_count,
            slot_count: details.slot_count,
            requested_context_window: context_window,
            thinking_level: self.thinking_level,
            requires_alternating_roles: false,
            is_placement_checked: false,
            read_speed: ReadSpeed::default(),
            reasoning_field: self.reasoning_field,
        }
    }
}

#[derive(Debug)]
pub struct RecommendedModel {
    pub name: &'static str,
    pub download_size: &'static str,
}

/// Returns a model that fits this machine's memory.
pub fn get_recommended_model() -> RecommendedModel {
    let memory_bytes = sysinfo::System::new().map_or(0, |mut system| {
        system.refresh_memory();
        system.total_memory()
    });
    let (name, download_size) = match memory_bytes >> 30 {
        0..12 => ("qwen3.5:4b", "3.4 GB"),
        12..30 => ("qwen3.5:9b", "6.6 GB"),
        _ => ("qwen3.6:27b", "17 GB"),
    };
    RecommendedModel {
        name,
        download_size,
    }
}

pub fn is_same_model(left: &str, right: &str) -> bool {
    left.trim_end_matches(":latest") == right.trim_end_matches(":latest")
}

/// Parses a size such as "1.7B", "134.52M" or "30B-A3B".
pub(super) fn parse_parameter_count(size: &str) -> Option<u64> {
    let (number, suffix) = size.split_at(size.find(|c: char| c.is_ascii_alphabetic())?);
    let multiplier = match suffix.chars().next()?.to_ascii_uppercase() {
        'M' => 1e6,
        'B' => 1e9,
        'T' => 1e12,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * multiplier).round() as u64)
}

#[test]
fn parameter_counts_are_parsed() {
    for (size, expected) in [
        ("1.7B", Some(1_700_000_000)),
        ("134.52M", Some(134_520_000)),
        ("4b", Some(4_000_000_000)),
        ("30B-A3B", Some(30_000_000_000)),
        ("8x7B", None),
        ("unknown", None),
        ("", None),
    ] {
        assert_eq!(parse_parameter_count(size), expected, "{size}");
    }
}
