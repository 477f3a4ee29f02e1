//! The profiles, which select how much guidance a model gets.

use serde::Deserialize;
use std::fmt;

const MIN_STANDARD_PARAMETERS: u64 = 4_000_000_000;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Adds the guided retries of `repair::guided`.
    Small,
    Standard,
}

impl Profile {
    /// Returns the default for a model. An unknown `parameter_count` gives `Standard`.
    pub fn from_parameter_count(parameter_count: Option<u64>) -> Self {
        match parameter_count {
            Some(1..MIN_STANDARD_PARAMETERS) => Self::Small,
            _ => Self::Standard,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Small => "small",
            Self::Standard => "standard",
        })
    }
}
