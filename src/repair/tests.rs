//! Table tests for loop detection, response validation and the choice of a retry.

use super::calls::RepairedCall;
use super::guided::validation::{EditInspection, EditValidity};
use super::guided::{GuidedContext, GuidedDefect, GuidedState, PromptAnalysis};
use super::loops::{LoopDetector, Progress};
use super::response::Response;
use super::retry::{Retry, RetryContext, choose_retry};
use super::validation::{Defect, validate_response};
use crate::message::ToolCall;
use crate::tools::{Bash, BuiltInTool, ToolOutput, ToolRegistry};
use serde_json::{Value, json};

fn create_call(name: &str, arguments: Value) -> ToolCall {
    serde_json::from_value(json!({"id": "", "name": name, "arguments": arguments})).unwrap()
}

fn create_edit_call() -> ToolCall {
    create_call(
        "edit_file",
        json!({"path": "a.txt", "old_string": "a", "new_string": "b"}),
    )
}

fn create_call_response(call: ToolCall) -> Response {
    Response {
        calls: vec![RepairedCall::from(call)],
        ..Response::default()
    }
}

fn create_text_response(text: &str) -> Response {
    Response {
        text: text.into(),
        ..Response::default()
    }
}

fn create_retry(defect: Defect) -> Retry {
    Retry::new(defect, "", Value::Null)
}

fn record_call(
    detector: &mut LoopDetector,
    call: &ToolCall,
    result: &str,
    has_changed_files: bool,
) {
    let signature = ToolRegistry::with_built_in_tools().compute_signature(call);
    detector.record_call(
        call,
        signature,
        &ToolOutput::new(result, ""),
        has_changed_files,
    );
}

/// Returns one character for the progress of each step. A command `edit` changes files.
fn classify_steps(steps: &[(&str, &str)]) -> String {
    let mut detector = LoopDetector::default();
    let classify_step = |&(command, result): &(&str, &str)| {
        record_call(
            &mut detector,
            &Bash::new(command).to_call(),
            result,
            command == "edit",
        );
        match detector.finish_step() {
            Progress::Normal => '.',
            Progress::RepeatedLastCall => 'r',
            Progress::LoopDetected => 'S',
        }
    };
    steps.iter().map(classify_step).collect()
}

#[test]
fn only_identical_calls_with_identical_results_are_a_loop() {
    let test = ("make test", "failed");
    let cases = [
        (vec![test; 5], ".rrrS".to_owned()),
        (
            vec![
                ("date", "1"),
                ("date", "2"),
                ("date", "3"),
                ("date", "4"),
                ("date", "5"),
            ],
            ".....".into(),
        ),
        ([test, ("ls", "a")].repeat(5), "........SS".into()),
        (
            vec![test, test, test, test, ("ls", "a"), test, test],
            ".rrr..r".into(),
        ),
        (
            vec![test, test, ("edit", "1"), test, ("edit", "2"), test, test],
            ".r....r".into(),
        ),
        (
            vec![("sleep 1; cat log", "starting"); 20],
            ".".repeat(19) + "S",
        ),
    ];
    for (steps, expected) in cases {
        assert_eq!(classify_steps(&steps), expected, "{steps:?}");
    }
}

#[test]
fn standard_validation_rejects_a_call_only_in_a_loop() {
    let call = || create_call_response(create_edit_call());
    let unparsable = |response| Response {
        has_unparsable_call: true,
        ..response
    };
    let cases = [
        (create_text_response("Done."), None, Ok(())),
        (create_text_response(""), None, Err(Defect::Empty)),
        (
            unparsable(create_text_response("Next:")),
            None,
            Err(Defect::UnparsableCall),
        ),
        (unparsable(call()), None, Ok(())),
        (call(), None, Ok(())),
        (call(), Some(Defect::Empty), Ok(())),
        (
            create_call_response(create_call("edit_file", json!({}))),
            None,
            Ok(()),
        ),
        (call(), Some(Defect::Loop), Err(Defect::Loop)),
        (
            create_text_response(""),
            Some(Defect::Loop),
            Err(Defect::Loop),
        ),
        (create_text_response("Done."), Some(Defect::Loop), Ok(())),
    ];
    for (response, retry_cause, expected) in cases {
        let retry = retry_cause.map(create_retry);
        assert_eq!(
            validate_response(&response, retry.as_ref(), None),
            expected,
            "{response:?} {retry:?}"
        );
    }
}

#[derive(Debug, Default)]
struct GuidedCase {
    is_strict: bool,
    is_last_attempt: bool,
    /// The last call, and whether it changed files.
    last_call: Option<(ToolCall, bool)>,
    /// The validity of the response's edit, and whether its file is unread.
    edit: Option<(EditValidity, bool)>,
    retry_cause: Option<GuidedDefect>,
}

impl GuidedCase {
    fn validate(&self, response: &Response) -> Option<GuidedDefect> {
        let tools = ToolRegistry::with_built_in_tools();
        let mut state = GuidedState::default();
        state.strict_validation = self.is_strict;
        let mut loop_detector = LoopDetector::default();
        if let Some((call, has_changed_files)) = &self.last_call {
            record_call(&mut loop_detector, call, "result", *has_changed_files);
        }
        let inspect = |(validity, edits_unread_file)| EditInspection {
            fingerprint: compute_fingerprint(&response.calls[0].call),
            validity,
            edits_unread_file,
        };
        let context = GuidedContext {
            state: &state,
            tools: &tools,
            loop_detector: &loop_detector,
            messages: &[],
            edits: self.edit.map(inspect).into_iter().collect(),
            can_retry: !self.is_last_attempt,
        };
        let retry = self
            .retry_cause
            .clone()
            .map(Defect::Guided)
            .map(create_retry);
        match validate_response(response, retry.as_ref(), Some(&context)) {
            Ok(()) => None,
            Err(Defect::Guided(defect)) => Some(defect),
            Err(defect) => panic!("expected a guided defect, got {defect:?}"),
        }
    }
}

fn compute_fingerprint(call: &ToolCall) -> String {
    ToolRegistry::with_built_in_tools()
        .compute_signature(call)
        .fingerprint
}

#[test]
fn guided_validation_retries_a_suspect_edit_and_accepts_a_confirmed_one() {
    use EditValidity::{EmptyOldString, Invalid, RemovesMostLines, Valid};
    let fingerprint = || compute_fingerprint(&create_edit_call());
    let unread = || {
        Some(GuidedDefect::UnreadFile {
            fingerprint: fingerprint(),
        })
    };
    let shrinks = || {
        Some(GuidedDefect::RemovesMostLines {
            fingerprint: fingerprint(),
        })
    };
    let cases = [
        // (is_strict, validity, is_unread, retry_cause, expected)
        (false, Valid, true, None, None),
        (false, Invalid, false, None, None),
        (false, RemovesMostLines, false, None, None),
        (
            false,
            EmptyOldString,
            false,
            None,
            Some(GuidedDefect::EmptyOldString),
        ),
        (true, Valid, false, None, None),
        (true, Valid, true, None, unread()),
        (true, Valid, true, unread(), None),
        (true, Invalid, false, None, Some(GuidedDefect::InvalidEdit)),
        (true, RemovesMostLines, false, None, shrinks()),
        (true, RemovesMostLines, false, shrinks(), None),
    ];
    let response = create_call_response(create_edit_call());
    for (is_strict, validity, is_unread, retry_cause, expected) in cases {
        let mut case = GuidedCase {
            is_strict,
            edit: Some((validity, is_unread)),
            retry_cause,
            ..GuidedCase::default()
        };
        assert_eq!(case.validate(&response), expected, "{case:?}");
        case.is_last_attempt = true;
        assert_eq!(case.validate(&response), None, "{case:?}");
    }
}

#[test]
fn guided_validation_retries_a_repeat_and_accepts_a_confirmed_change() {
    let call = Bash::new("./step.sh").to_call();
    let repeated_change = || {
        Some(GuidedDefect::RepeatedCall {
            fingerprint: Some(compute_fingerprint(&call)),
        })
    };
    let cases = [
        // (is_strict, has_changed_files, retry_cause, expected)
        (false, false, None, None),
        (
            true,
            false,
            None,
            Some(GuidedDefect::RepeatedCall { fingerprint: None }),
        ),
        (false, true, None, repeated_change()),
        (true, true, repeated_change(), None),
    ];
    let response = create_call_response(call.clone());
    for (is_strict, has_changed_files, retry_cause, expected) in cases {
        let last_call = Some((call.clone(), has_changed_files));
        let case = GuidedCase {
            is_strict,
            last_call,
            retry_cause,
            ..GuidedCase::default()
        };
        assert_eq!(case.validate(&response), expected, "{case:?}");
    }
}

#[test]
fn guided_validation_rejects_responses_that_do_nothing() {
    let missing_path = GuidedDefect::MissingArgument {
        tool_name: "read_file".into(),
        argument: "path".into(),
    };
    let cases = [
        (
            create_call_response(create_call("read_file", json!({}))),
            Some(missing_path),
        ),
        (
            Response {
                is_schema_answer: true,
                ..Response::default()
            },
            Some(GuidedDefect::EmptyAnswer),
        ),
        (
            Response {
                has_tool_result_markup: true,
                ..create_text_response("{}")
            },
            Some(GuidedDefect::ImitatedResult),
        ),
        (
            Response {
                has_tool_result_markup: true,
                ..create_text_response("Done.")
            },
            None,
        ),
        (
            Response {
                action_name: Some("fly".into()),
                ..Response::default()
            },
            Some(GuidedDefect::InvalidAction {
                action_name: "fly".into(),
            }),
        ),
    ];
    for (response, expected) in cases {
        assert_eq!(
            GuidedCase::default().validate(&response),
            expected,
            "{response:?}"
        );
    }
}

#[derive(Debug, PartialEq)]
struct Offers {
    answer: bool,
    tools: bool,
    actions: bool,
}

/// Returns what a retry offers after `call_count` identical reads.
fn get_offers(
    defect: Defect,
    is_guided: bool,
    call_count: usize,
    has_changed_files: bool,
) -> Offers {
    let tools = ToolRegistry::with_built_in_tools();
    let mut loop_detector = LoopDetector::default();
    for _ in 0..call_count {
        record_call(
            &mut loop_detector,
            &create_call("read_file", json!({"path": "a.txt"})),
            "a",
            false,
        );
    }
    let analysis = PromptAnalysis {
        files: vec!["a.txt".into()],
        is_inquiry: true,
        ..PromptAnalysis::default()
    };
    let context = RetryContext {
        tools: &tools,
        prompt: "Can you fix a.txt?",
        loop_detector: &loop_detector,
        has_changed_files,
        prompt_analysis: is_guided.then_some(&analysis),
    };
    let schema = choose_retry(defect, &context).response_schema.to_string();
    Offers {
        answer: schema.contains("\"answer\""),
        tools: tools
            .iter()
            .all(|tool| schema.contains(&format!("[\"{}\"]", tool.name()))),
        actions: schema.contains("[\"a.txt\"]"),
    }
}

#[test]
fn a_retry_offers_every_tool_unless_the_model_loops_or_has_chosen_to_answer() {
    const ANSWER: Offers = Offers {
        answer: true,
        tools: false,
        actions: false,
    };
    const CALL_OR_ANSWER: Offers = Offers {
        tools: true,
        ..ANSWER
    };
    const ANYTHING: Offers = Offers {
        actions: true,
        ..CALL_OR_ANSWER
    };
    const CALL_OR_ACTION: Offers = Offers {
        answer: false,
        ..ANYTHING
    };
    let no_progress = || Defect::Guided(GuidedDefect::NoProgress);
    let invalid_edit = || Defect::Guided(GuidedDefect::InvalidEdit);
    let cases = [
        // (defect, is_guided, call_count, has_changed_files, expected)
        (Defect::Empty, false, 0, false, CALL_OR_ANSWER),
        (Defect::UnparsableCall, false, 1, true, CALL_OR_ANSWER),
        (Defect::Loop, false, 5, false, ANSWER),
        (Defect::Loop, true, 5, false, ANSWER),
        (Defect::Empty, true, 0, false, ANYTHING),
        (Defect::Empty, true, 1, true, CALL_OR_ANSWER),
        (no_progress(), true, 2, false, CALL_OR_ANSWER),
        (no_progress(), true, 5, false, ANSWER),
        (invalid_edit(), true, 1, false, CALL_OR_ACTION),
        (invalid_edit(), true, 1, true, CALL_OR_ANSWER),
        (
            Defect::Guided(GuidedDefect::EmptyAnswer),
            true,
            1,
            false,
            ANSWER,
        ),
    ];
    for (index, (defect, is_guided, call_count, has_changed_files, expected)) in
        cases.into_iter().enumerate()
    {
        assert_eq!(
            get_offers(defect, is_guided, call_count, has_changed_files),
            expected,
            "case {index}"
        );
    }
}
