//! Detects identical calls with identical results within one turn. It never prevents a call.

use crate::message::ToolCall;
use crate::text;
use crate::tools::{CallSignature, ToolOutput};
use std::collections::{HashMap, HashSet};

/// The model is stuck at this many identical calls with no new result between them.
const MAX_IDENTICAL_CALLS: usize = 5;
const MAX_IDENTICAL_POLLS: usize = 20;
/// Appended to the result of a repeated call.
pub const REPEAT_WARNING: &str =
    "\n[You already made this call and got this result. Do something else, or give your answer.]";

/// The progress of one step, from best to worst.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Progress {
    Normal,
    /// The step only repeated the previous call.
    RepeatedLastCall,
    LoopDetected,
}

#[derive(Debug)]
pub struct LastCall {
    pub call: ToolCall,
    pub fingerprint: String,
    /// It did not fail, and it printed or changed something.
    pub is_successful: bool,
    /// It did not fail, and it changed files.
    pub has_changed_files: bool,
    /// The number of times that it gave this result, with no new result between them.
    result_count: usize,
}

#[derive(Debug, Default)]
pub struct LoopDetector {
    /// Digests of a call and its result, since the last new file change.
    seen_results: HashSet<String>,
    /// The fingerprint of every call, without whitespace.
    seen_calls: HashSet<String>,
    /// The digests of a call and its result, for the calls that changed files.
    seen_changes: HashSet<String>,
    /// The repeats of each digest since the last new result.
    repeat_counts: HashMap<String, usize>,
    /// The repeats since the last new result that were retried instead of run.
    discarded_count: usize,
    last_call: Option<LastCall>,
    /// The best progress among the calls of the current step.
    step_progress: Option<Progress>,
}

impl LoopDetector {
    pub fn last_call(&self) -> Option<&LastCall> {
        self.last_call.as_ref()
    }

    /// Records a call that has run. Returns true if it already gave this result.
    pub fn record_call(
        &mut self,
        call: &ToolCall,
        signature: CallSignature,
        output: &ToolOutput,
        has_changed_files: bool,
    ) -> bool {
        let fingerprint = remove_whitespace(&signature.fingerprint);
        let digest = text::compute_digest(fingerprint.clone() + &output.content.replace(' ', ""));
        self.seen_calls.insert(fingerprint);
        // A change that the model confirmed in a retry counts only once.
        if has_changed_files {
            self.discarded_count = 0;
        }
        // After a new change, the same test output is a new result.
        if has_changed_files && self.seen_changes.insert(digest.clone()) {
            self.seen_results.clear();
        }
        let is_new_result = self.seen_results.insert(digest.clone());
        let mut result_count = 1;
        if is_new_result {
            self.repeat_counts.clear();
            self.discarded_count = 0;
        } else {
            let repeat_count = self.repeat_counts.entry(digest).or_default();
            *repeat_count += 1;
            result_count += *repeat_count;
        }
        let progress = self.classify_call(&signature, result_count);
        self.step_progress = Some(
            self.step_progress
                .map_or(progress, |best| best.min(progress)),
        );
        let has_changed_files = has_changed_files && !output.is_failure;
        self.last_call = Some(LastCall {
            call: call.clone(),
            fingerprint: signature.fingerprint,
            is_successful: has_changed_files || !(output.is_failure || output.is_empty),
            has_changed_files,
            result_count,
        });
        !is_new_result
    }

    /// Counts a repeated call that was retried instead of run.
    pub fn record_discarded_repeat(&mut self) {
        self.discarded_count += 1;
    }

    /// Returns true if the repeats of the last call, discarded ones included, reach the limit.
    pub fn has_reached_limit(&self) -> bool {
        let result_count = self
            .last_call
            .as_ref()
            .map_or(0, |last_call| last_call.result_count);
        result_count + self.discarded_count >= MAX_IDENTICAL_CALLS
    }

    /// Returns the progress of the calls since the previous `finish_step`.
    pub fn finish_step(&mut self) -> Progress {
        self.step_progress.take().unwrap_or(Progress::Normal)
    }

    pub fn is_new_call(&self, signature: &CallSignature) -> bool {
        !self
            .seen_calls
            .contains(&remove_whitespace(&signature.fingerprint))
    }

    pub fn is_last_call(&self, signature: &CallSignature) -> bool {
        self.last_call
            .as_ref()
            .is_some_and(|last_call| last_call.fingerprint == signature.fingerprint)
    }

    fn classify_call(&self, signature: &CallSignature, result_count: usize) -> Progress {
        let limit = if signature.is_polling {
            MAX_IDENTICAL_POLLS
        } else {
            MAX_IDENTICAL_CALLS
        };
        if result_count + self.discarded_count >= limit {
            Progress::LoopDetected
        } else if result_count > 1 && !signature.is_polling && self.is_last_call(signature) {
            Progress::RepeatedLastCall
        } else {
            Progress::Normal
        }
    }
}

/// Models vary the whitespace of a call that they repeat.
fn remove_whitespace(fingerprint: &str) -> String {
    fingerprint.replace("\\n", "").replace(' ', "")
}
