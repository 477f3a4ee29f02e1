//! Chooses the hint and the schema of a guided retry.

use super::actions::{self, ActionSet, build_action_schema};
use super::{GuidedDefect, PromptAnalysis};
use crate::repair::retry::{
    ANSWER_KEY, Retry, RetryContext, build_answer_retry, build_call_or_answer_schema,
    build_string_schema, get_call_properties,
};
use crate::repair::validation::Defect;
use crate::tools::{CallSignature, ListFiles, ToolKind, parse_call};
use serde_json::{Value, json};

const ANSWER_ACTION: &str = "answer a question";
/// After a tool result, `ANSWER_ACTION` makes a model invent a question.
const REPORT_ACTION: &str = "give the answer";
const CALL_ACTION: &str = "use another tool";

/// The parts of a retry that only guided retries use.
#[derive(Debug, Default)]
pub struct GuidedRetry {
    pub(super) actions: Option<ActionSet>,
    /// The model was stuck on its last call, and should not return to it.
    pub(super) excludes_last_call: bool,
}

impl Retry {
    /// Returns true if `signature` is that of the valid call which caused this retry.
    pub(super) fn is_confirmed_by(&self, signature: &CallSignature) -> bool {
        match &self.defect {
            Defect::Guided(
                GuidedDefect::RepeatedCall {
                    fingerprint: Some(fingerprint),
                }
                | GuidedDefect::UnreadFile { fingerprint }
                | GuidedDefect::RemovesMostLines { fingerprint },
            ) => *fingerprint == signature.fingerprint,
            _ => false,
        }
    }

    /// Returns true if the model had chosen a call, and only has to add an argument.
    pub(super) fn completes_call(&self) -> bool {
        matches!(
            self.defect,
            Defect::Guided(GuidedDefect::MissingArgument { .. })
        )
    }
}

pub fn choose_retry(defect: Defect, analysis: &PromptAnalysis, context: &RetryContext) -> Retry {
    let builder = RetryBuilder {
        defect: defect.clone(),
        analysis,
        context,
    };
    let Defect::Guided(defect) = defect else {
        return builder.allow_call_or_answer();
    };
    let has_result = context.loop_detector.last_call().is_some();
    match defect {
        GuidedDefect::NoProgress
            if builder.is_task_complete() && !builder.was_last_call_read_only() =>
        {
            builder.build_completion_retry()
        }
        GuidedDefect::RepeatedCall { .. }
        | GuidedDefect::NoProgress
        | GuidedDefect::QuotedCall
        | GuidedDefect::ImitatedResult => builder.retry_stalled_turn(),
        GuidedDefect::EmptyAnswer => build_answer_retry(builder.defect, context),
        GuidedDefect::InvalidAction { .. } | GuidedDefect::BareActionName => {
            builder.allow_call_or_answer()
        }
        GuidedDefect::MissingArgument { .. } => builder.offer_actions(None),
        GuidedDefect::UnreadFile { .. } if has_result => builder.allow_call_or_answer(),
        // The task may be complete, and the edit an unnecessary one.
        _ if context.has_changed_files => builder.build_completion_retry(),
        GuidedDefect::UnreadFile { .. }
        | GuidedDefect::EmptyOldString
        | GuidedDefect::InvalidEdit
        | GuidedDefect::RemovesMostLines { .. } => builder.offer_actions(None),
    }
}

struct RetryBuilder<'a> {
    defect: Defect,
    analysis: &'a PromptAnalysis,
    context: &'a RetryContext<'a>,
}

impl RetryBuilder<'_> {
    fn allow_call_or_answer(self) -> Retry {
        if self.context.has_changed_files {
            return self.build_completion_retry();
        }
        let has_result = self.context.loop_detector.last_call().is_some();
        self.offer_actions(Some(if has_result {
            REPORT_ACTION
        } else {
            ANSWER_ACTION
        }))
    }

    /// For a model that has no next step.
    fn retry_stalled_turn(self) -> Retry {
        let mut retry = if self.is_task_complete() {
            self.suggest_answer()
        } else {
            self.allow_call_or_answer()
        };
        retry.guided.excludes_last_call = true;
        retry
    }

    /// Offers no actions, since a list of them invites another change, often the reverse of the last.
    fn build_completion_retry(self) -> Retry {
        let instruction = format!(
            "{}\nIf all of this is done, reply {{\"{ANSWER_KEY}\": \"...\"}} with a full sentence. \
             If not, call a tool.",
            self.context.quote_prompt()
        );
        Retry::new(
            self.defect,
            &instruction,
            build_call_or_answer_schema(self.context.tools),
        )
    }

    /// A call needs the action key here. In its usual form the model would only copy its last call.
    fn suggest_answer(self) -> Retry {
        let instruction = format!(
            "Answer the user in a full sentence, with the details from the result above. \
             If work remains, {CALL_ACTION}.\n{}",
            self.context.quote_prompt()
        );
        let mut schemas = vec![build_string_schema(ANSWER_KEY)];
        schemas.extend(self.build_call_schemas());
        Retry::new(self.defect, &instruction, json!({"anyOf": schemas}))
    }

    /// Offers the actions and every tool, and an answer under the name `answer_action`.
    fn offer_actions(self, answer_action: Option<&'static str>) -> Retry {
        let mut names = Vec::new();
        let mut schemas = Vec::new();
        if let Some(name) = answer_action {
            names.push(name);
            schemas.push(build_action_schema(
                name,
                vec![(ANSWER_KEY, json!({"type": "string"}))],
            ));
        }
        let actions = ActionSet::new(self.analysis);
        for (name, schema) in actions.build_schemas() {
            if !self.was_just_tried(name) {
                names.push(name);
                schemas.push(schema);
            }
        }
        names.push(CALL_ACTION);
        schemas.extend(self.build_call_schemas());
        let instruction = format!(
            "{}\nChoose one: {}",
            self.context.quote_prompt(),
            names.join(", ")
        );
        let mut retry = Retry::new(self.defect, &instruction, json!({"anyOf": schemas}));
        retry.guided.actions = Some(actions);
        retry
    }

    fn build_call_schemas(&self) -> Vec<Value> {
        let tools = self.context.tools.iter();
        tools
            .map(|tool| build_action_schema(CALL_ACTION, get_call_properties(&tool.offered_schema)))
            .collect()
    }

    /// A model that is offered the action that it has just tried selects it again.
    fn was_just_tried(&self, name: &str) -> bool {
        let has_failed = matches!(&self.defect, Defect::Guided(GuidedDefect::InvalidAction { action_name }) if action_name == name);
        let last_call = self.context.loop_detector.last_call();
        has_failed
            || last_call.and_then(|last_call| actions::find_equivalent_action(&last_call.call))
                == Some(name)
    }

    fn was_last_call_read_only(&self) -> bool {
        let last_call = self.context.loop_detector.last_call();
        let kind =
            last_call.and_then(|last_call| self.context.tools.get_kind(&last_call.call.name));
        kind.is_some_and(ToolKind::is_read_only)
    }

    /// Returns true if the last call succeeded, and was probably not just preparation.
    fn is_task_complete(&self) -> bool {
        let Some(last_call) = self
            .context
            .loop_detector
            .last_call()
            .filter(|call| call.is_successful)
        else {
            return false;
        };
        if let Some(listing) = parse_call::<ListFiles>(&last_call.call) {
            return self.analysis.is_inquiry
                && listing
                    .path
                    .is_some_and(|path| self.analysis.names_directory(&path));
        }
        self.analysis.is_inquiry || !self.was_last_call_read_only()
    }
}
