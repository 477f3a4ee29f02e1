//! The approval modes. `approval::Policy` decides what each one allows.

use clap::ValueEnum;
use serde::Deserialize;
use std::fmt;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Reads the project and changes nothing
    ReadOnly,
    /// Reads the project, and proposes a plan for you to accept
    Plan,
    /// Asks before each edit and command
    #[default]
    Ask,
    /// Edits the project and runs sandboxed commands without asking
    Auto,
    /// Never asks
    Full,
}

impl Mode {
    /// Returns the mode that Shift-Tab selects, which is never `Full`.
    pub fn get_next_in_cycle(self) -> Self {
        match self {
            Self::Ask => Self::Auto,
            Self::Auto => Self::Plan,
            Self::Plan => Self::ReadOnly,
            Self::ReadOnly | Self::Full => Self::Ask,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
