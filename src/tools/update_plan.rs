//! `update_plan`: replaces the model's checklist.

use super::{BuiltInTool, PrepareContext, PreparedCall, ToolKind, ToolOutput};
use crate::approval::Effect;
use crate::checklist::{PlanStep, StepStatus};
use crate::event::{Event, EventSink};
use crate::tokens;
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
pub struct UpdatePlan {
    #[schemars(with = "Vec<PlanStep>")]
    steps: Vec<StepArgument>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(
    untagged,
    expecting = "each step needs `step`, and a `status` of pending, in_progress or completed"
)]
enum StepArgument {
    Step(PlanStep),
    Pending(String),
}

impl BuiltInTool for UpdatePlan {
    const NAME: &str = "update_plan";
    const DESCRIPTION: &str =
        "Show the user your checklist for a long job. Send every step each time.";
    const KIND: ToolKind = ToolKind::Plan;
    const ALIASES: &[&str] = &["TodoWrite", "write_todos", "update_todo_list"];

    fn prepare(self, context: &PrepareContext) -> Result<PreparedCall> {
        let to_step = |argument| match argument {
            StepArgument::Step(step) => step,
            StepArgument::Pending(step) => PlanStep {
                step,
                status: StepStatus::Pending,
            },
        };
        let steps: Vec<_> = self.steps.into_iter().map(to_step).collect();
        let checklist: String = steps.iter().map(|step| format!("\n{step}")).collect();
        // A compaction keeps it whole.
        let max_tokens = context.context_window / 8;
        ensure!(
            tokens::estimate(&checklist) <= max_tokens,
            "the plan is over {max_tokens} tokens. Use fewer or shorter steps."
        );
        let completed = steps
            .iter()
            .filter(|step| step.status == StepStatus::Completed);
        let summary = format!("{} of {} done", completed.count(), steps.len());
        Ok(PreparedCall::new(Effect::None, async move |context| {
            context.turn.emit(Event::PlanUpdated(steps));
            Ok(ToolOutput {
                checklist: Some(checklist),
                ..ToolOutput::new(format!("The plan is updated: {summary}."), summary)
            })
        }))
    }
}
