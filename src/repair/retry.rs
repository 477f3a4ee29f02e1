//! Chooses the retry for a defect: a hint that stays out of the history, and a response schema.
//! It has no side effects.

use super::guided::{self, GuidedRetry, PromptAnalysis};
use super::loops::LoopDetector;
use super::parse::literal;
use super::validation::Defect;
use crate::message::{Arguments, ToolSchema};
use crate::text;
use crate::tools::ToolRegistry;
use serde_json::{Value, json};

pub(super) const ANSWER_KEY: &str = "answer";
pub const MAX_QUOTED_PROMPT_CHARS: usize = 400;

#[derive(Debug)]
pub struct Retry {
    pub defect: Defect,
    /// A last user message for this request only.
    pub hint: String,
    pub response_schema: Value,
    pub guided: GuidedRetry,
}

impl Retry {
    pub(super) fn new(defect: Defect, instruction: &str, response_schema: Value) -> Self {
        let hint = format!("[Try again: {defect}.]\n{instruction}");
        Self {
            defect,
            hint,
            response_schema,
            guided: GuidedRetry::default(),
        }
    }
}

/// The state of the turn that a retry depends on.
pub struct RetryContext<'a> {
    pub tools: &'a ToolRegistry,
    pub prompt: &'a str,
    pub loop_detector: &'a LoopDetector,
    pub has_changed_files: bool,
    /// `Some` selects guided retries.
    pub prompt_analysis: Option<&'a PromptAnalysis>,
}

impl RetryContext<'_> {
    /// A hint repeats the prompt, since a model attends most to the end of its context.
    pub(super) fn quote_prompt(&self) -> String {
        text::format_preview(self.prompt, MAX_QUOTED_PROMPT_CHARS)
    }
}

/// Returns a retry that allows every tool, unless the model is in a loop or has chosen to answer.
pub fn choose_retry(defect: Defect, context: &RetryContext) -> Retry {
    if defect == Defect::Loop || (defect.is_repeat() && context.loop_detector.has_reached_limit()) {
        return build_answer_retry(Defect::Loop, context);
    }
    if let Some(analysis) = context.prompt_analysis {
        return guided::choose_retry(defect, analysis, context);
    }
    let instruction = format!(
        "To call a tool, reply {{\"name\": \"...\", \"arguments\": {{...}}}}. \
         If the work is done, reply {{\"{ANSWER_KEY}\": \"...\"}}."
    );
    Retry::new(
        defect,
        &instruction,
        build_call_or_answer_schema(context.tools),
    )
}

/// Returns a retry whose schema allows only an answer.
pub(super) fn build_answer_retry(defect: Defect, context: &RetryContext) -> Retry {
    let has_result = context.loop_detector.last_call().is_some();
    let source = if has_result {
        ", with the details from the result above"
    } else {
        ""
    };
    let instruction = format!(
        "Answer the user in a full sentence{source}.\n{}",
        context.quote_prompt()
    );
    Retry::new(defect, &instruction, build_string_schema(ANSWER_KEY))
}

pub(super) fn build_call_or_answer_schema(tools: &ToolRegistry) -> Value {
    let mut alternatives: Vec<_> = tools
        .iter()
        .map(|tool| build_object_schema(get_call_properties(&tool.offered_schema)))
        .collect();
    alternatives.push(build_string_schema(ANSWER_KEY));
    json!({"anyOf": alternatives})
}

pub(super) fn get_call_properties(tool: &ToolSchema) -> Vec<(&'static str, Value)> {
    vec![
        ("name", json!({"enum": [tool.name]})),
        ("arguments", tool.parameters.clone()),
    ]
}

/// Returns the schema of an object with one string under `key`.
pub fn build_string_schema(key: &str) -> Value {
    build_object_schema([(key, json!({"type": "string"}))])
}

/// Returns the schema of an object that requires all `properties`.
pub fn build_object_schema<'a>(properties: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Arguments = properties
        .into_iter()
        .map(|(key, schema)| (key.into(), schema))
        .collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Returns the string under `key` in the JSON `response`, even if the response ends inside it.
pub fn extract_string(response: &str, key: &str) -> Option<String> {
    let value = literal::parse_value(response)
        .or_else(|| literal::parse_value(&format!("{response}\"}}")))?;
    value.get(key)?.as_str().map(String::from)
}
