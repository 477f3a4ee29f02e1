//! Asks the user what to do with the plan that a turn in `plan` mode has proposed.

use super::external_editor::edit_externally;
use crate::config::Mode;
use crate::event::{Cancelled, Event, EventSink, TurnContext};

const OPTIONS: [&str; 4] = [
    "accept, in ask mode",
    "accept, in auto mode",
    "edit it in $EDITOR",
    "keep planning",
];

/// Returns the mode and the prompt with which to carry out `plan`, or `None` to keep planning.
pub async fn review_plan(
    plan: &str,
    context: &TurnContext<'_>,
) -> Result<Option<(Mode, String)>, Cancelled> {
    let mut edited_plan = plan.trim().to_owned();
    let mode = loop {
        match context
            .select("Carry out this plan?", OPTIONS.map(String::from).into())
            .await?
        {
            Some(0) => break Mode::Ask,
            Some(1) => break Mode::Auto,
            Some(2) => match edit_externally(&edited_plan) {
                Ok(text) if text.trim().is_empty() => return Ok(None),
                Ok(text) => {
                    edited_plan = text;
                    context.emit(Event::Text(edited_plan.clone()));
                    context.emit(Event::ResponseEnded);
                }
                Err(error) => context.notify(format!("{error:#}")),
            },
            _ => return Ok(None),
        }
    };
    let prompt = if edited_plan == plan.trim() {
        "Carry out that plan.".into()
    } else {
        format!("I have edited the plan. Carry out this version:\n\n{edited_plan}")
    };
    Ok(Some((mode, prompt)))
}
