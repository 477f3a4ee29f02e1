//! Turns a model's response into valid calls, or into a retry.

pub mod calls;
pub mod guided;
pub mod loops;
pub mod named_files;
pub mod parse;
mod paths;
pub mod repetition;
pub mod response;
pub mod retry;
#[cfg(test)]
mod tests;
pub mod validation;

use crate::config::{Config, Profile};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RepairMode {
    /// `repair = false`.
    Off,
    /// Parsing, path mapping, and a retry of an empty or unparsable response.
    Standard,
    /// `Standard`, and everything in `guided`.
    Guided,
}

impl RepairMode {
    pub fn new(config: &Config, profile: Profile) -> Self {
        match profile {
            _ if !config.is_repair_enabled() => Self::Off,
            Profile::Standard => Self::Standard,
            Profile::Small => Self::Guided,
        }
    }
}
