//! The steps that the model plans for a long job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    #[serde(alias = "todo")]
    Pending,
    #[serde(alias = "in-progress", alias = "in progress")]
    InProgress,
    #[serde(alias = "done")]
    Completed,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct PlanStep {
    #[serde(
        alias = "content",
        alias = "text",
        alias = "title",
        alias = "description"
    )]
    pub step: String,
    #[serde(default)]
    #[schemars(!default)]
    pub status: StepStatus,
}

impl fmt::Display for PlanStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = match self.status {
            StepStatus::Pending => ' ',
            StepStatus::InProgress => '>',
            StepStatus::Completed => 'x',
        };
        write!(f, "[{mark}] {}", self.step)
    }
}
