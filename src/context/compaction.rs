//! Plans what a compaction keeps. It has no side effects, and all counts are estimates.

use super::environment;
use crate::conversation::Compaction;
use crate::message::{
    Environment, Message, ReadRange, RetainedContext, Role, estimate_total_tokens,
};
use crate::workspace::Workspace;
use crate::{text, tokens};
use std::collections::HashSet;
use std::rc::Rc;

const TAIL_MESSAGE_COUNT: usize = 6;
const MAX_SUMMARY_TOKENS: usize = 1500;
const MAX_LISTED_FILES: usize = 30;
/// The text that replaces dropped messages or a pruned result takes about this many tokens.
const MIN_FREED_TOKENS: usize = 30;
const MIN_PRUNED_RESULT_TOKENS: usize = 100;
const PROMPT_LABEL_TOKENS: usize = 6;
const PRUNED_RESULT: &str =
    "[This old result was removed to make room. Call again if you need it.]";

pub fn format_instruction(focus: &str, max_tokens: usize) -> String {
    let mut instruction = format!(
        "Summarize the conversation so far, so that you can go on from the summary alone: what was \
         found, decided and changed, and what is left to do. Call no tool. Use at most {} words.",
        max_tokens / 2
    );
    if !focus.is_empty() {
        instruction += &format!(" Above all: {focus}");
    }
    instruction
}

pub struct CompactionPlanner<'a> {
    pub messages: &'a [Rc<Message>],
    /// The tokens of messages that should remain.
    pub target_tokens: usize,
    /// The model is still working on the last prompt.
    pub is_mid_turn: bool,
    pub changed_files: Vec<String>,
    pub workspace: &'a Workspace,
}

impl CompactionPlanner<'_> {
    /// Returns the plan with the longest tail that meets the target, or else the shortest tail.
    /// Returns `None` if a summary would free no tokens.
    pub fn create_plan(&self) -> Option<CompactionPlan> {
        let messages = self.messages;
        // A tail must not start with a result.
        let mut tail_indexes =
            (0..messages.len()).filter(|&index| messages[index].role != Role::Tool);
        let min_index = tail_indexes
            .clone()
            .rfind(|&index| messages.len() - index >= TAIL_MESSAGE_COUNT)
            .unwrap_or(0);
        let max_index = match tail_indexes.next_back() {
            Some(index) if self.must_keep_last_step(index) => index,
            _ => messages.len(),
        };
        let candidates = (min_index..max_index).filter(|&index| messages[index].role != Role::Tool);
        let plan = candidates
            .map(|index| self.create_plan_at(index))
            .find(|plan| self.meets_target(plan));
        plan.or_else(|| Some(self.create_plan_at(max_index)).filter(|plan| self.frees_tokens(plan)))
    }

    /// The model has not yet responded to the prompt or the results from `index` on.
    fn must_keep_last_step(&self, index: usize) -> bool {
        let last_step = &self.messages[index..];
        self.is_mid_turn
            && (last_step[0].role == Role::User
                || estimate_total_tokens(last_step) <= self.target_tokens)
    }

    fn create_plan_at(&self, tail_index: usize) -> CompactionPlan {
        let (dropped, tail) = self.messages.split_at(tail_index);
        let drops_current_prompt =
            self.is_mid_turn && !tail.iter().any(|message| message.starts_turn());
        let retained = retain_context(dropped, self.target_tokens / 3, drops_current_prompt);
        let last_prompt = dropped.iter().rfind(|message| message.starts_turn());
        CompactionPlan {
            tail_index,
            drops_current_prompt,
            drops_piped_input: drops_current_prompt
                && last_prompt.is_some_and(|prompt| prompt.has_piped_input),
            read_files: retained
                .read_paths
                .iter()
                .map(|path| self.workspace.format_path(path.as_ref()))
                .collect(),
            changed_files: self.changed_files.clone(),
            retained,
            environment: environment::merge_environments(dropped),
            max_summary_tokens: (self.target_tokens / 4).min(MAX_SUMMARY_TOKENS),
        }
    }

    fn meets_target(&self, plan: &CompactionPlan) -> bool {
        let tail_tokens = estimate_total_tokens(&self.messages[plan.tail_index..]);
        let summary_tokens =
            plan.build_summary_message("").estimate_tokens() + plan.max_summary_tokens;
        tail_tokens <= estimate_total_tokens(self.messages) / 2
            && tail_tokens + summary_tokens <= self.target_tokens
            && self.frees_tokens(plan)
    }

    fn frees_tokens(&self, plan: &CompactionPlan) -> bool {
        let dropped_tokens = estimate_total_tokens(&self.messages[..plan.tail_index]);
        dropped_tokens > plan.build_summary_message("").estimate_tokens() + MIN_FREED_TOKENS
    }
}

#[derive(Debug)]
pub struct CompactionPlan {
    /// The messages from this index on are kept.
    tail_index: usize,
    retained: RetainedContext,
    environment: Environment,
    /// The last retained prompt is the one that the model is working on.
    drops_current_prompt: bool,
    pub drops_piped_input: bool,
    read_files: Vec<String>,
    changed_files: Vec<String>,
    pub max_summary_tokens: usize,
}

impl CompactionPlan {
    pub fn to_compaction(&self, summary: &str) -> Compaction {
        let message = Box::new(self.build_summary_message(summary));
        Compaction {
            pruned_results: Vec::new(),
            summary: Some((self.tail_index, message)),
        }
    }

    fn build_summary_message(&self, summary: &str) -> Message {
        let RetainedContext {
            prompts,
            omitted_count,
            ..
        } = &self.retained;
        let mut content = format!("[Context summary]\n{summary}\n");
        for (label, files) in [
            ("Files read", &self.read_files),
            ("Files changed", &self.changed_files),
        ] {
            if !files.is_empty() {
                content += &format!("\n{label}: {}", text::format_list(files, MAX_LISTED_FILES));
            }
        }
        if *omitted_count > 0 {
            content += &format!(
                "\n[{} by the user left out]",
                text::pluralize(*omitted_count, "past message")
            );
        }
        for (index, prompt) in prompts.iter().enumerate() {
            let is_current = self.drops_current_prompt && index + 1 == prompts.len();
            let label = if is_current {
                "current request"
            } else {
                "past"
            };
            content += &format!("\n\nUser ({label}): {prompt}");
        }
        if self.drops_piped_input {
            content += "\n[The input that was piped in with it is no longer in the context.]";
        }
        let mut message = Message::new(Role::User, content);
        environment::append_environment(&mut message, self.environment.clone());
        message.retained = Some(Box::new(self.retained.clone()));
        message
    }
}

/// Collects the prompts and the read files of the `dropped` messages, earlier summaries included.
fn retain_context(
    dropped: &[Rc<Message>],
    token_budget: usize,
    has_current_prompt: bool,
) -> RetainedContext {
    let mut prompts: Vec<String> = Vec::new();
    let mut read_paths: Vec<&str> = Vec::new();
    let mut omitted_count = 0;
    for message in dropped {
        if let Some(earlier) = &message.retained {
            prompts.extend_from_slice(&earlier.prompts);
            read_paths.extend(earlier.read_paths.iter().rev().map(String::as_str));
            omitted_count += earlier.omitted_count;
        }
        match (message.prompt_text(), prompts.last_mut()) {
            // It is part of the request that it corrects.
            (Some(text), Some(prompt)) if message.is_steering => *prompt += &format!("\n{text}"),
            (text, _) => prompts.extend(text.map(String::from)),
        }
        let reads = message
            .file_reads
            .iter()
            .filter(|read| matches!(read.range, ReadRange::Lines { .. }));
        read_paths.extend(reads.map(|read| read.path.as_str()));
    }
    let selected_prompts = select_prompts(&prompts, token_budget, has_current_prompt);
    let mut seen_paths = HashSet::new();
    let newest_paths = read_paths
        .into_iter()
        .rev()
        .filter(|path| seen_paths.insert(*path));
    RetainedContext {
        omitted_count: omitted_count + prompts.len() - selected_prompts.len(),
        prompts: selected_prompts,
        read_paths: newest_paths
            .take(MAX_LISTED_FILES)
            .map(String::from)
            .collect(),
    }
}

/// Spends `token_budget` on the first prompt, and then on the others from the newest to the oldest.
/// The first and the newest are truncated if they do not fit, and a current prompt is kept whole.
fn select_prompts(
    prompts: &[String],
    mut token_budget: usize,
    has_current_prompt: bool,
) -> Vec<String> {
    let Some(newest_index) = prompts.len().checked_sub(1) else {
        return Vec::new();
    };
    let mut selected: Vec<Option<String>> = vec![None; prompts.len()];
    for index in std::iter::once(0).chain((1..prompts.len()).rev()) {
        let prompt = prompts[index].as_str();
        let token_count = tokens::estimate(prompt) + PROMPT_LABEL_TOKENS;
        if has_current_prompt && index == newest_index {
            selected[index] = Some(prompt.to_owned());
        } else if token_count <= token_budget {
            token_budget -= token_count;
            selected[index] = Some(prompt.to_owned());
        } else if index == 0 || index == newest_index {
            token_budget /= 2;
            selected[index] = Some(tokens::truncate(
                prompt,
                token_budget,
                "Ask the user if they matter.",
            ));
        }
    }
    selected.into_iter().flatten().collect()
}

/// Replaces large results with a stub, oldest first, until `target_tokens` remain.
/// The results of the last step are kept, since the model has not read them yet.
pub fn prune_results(messages: &[Rc<Message>], target_tokens: usize) -> Compaction {
    let last_step_index = messages
        .iter()
        .rposition(|message| message.role != Role::Tool)
        .unwrap_or(0);
    let mut excess_tokens = estimate_total_tokens(messages).saturating_sub(target_tokens);
    let mut pruned_results = Vec::new();
    for (index, message) in messages[..last_step_index].iter().enumerate() {
        if excess_tokens > 0
            && message.role == Role::Tool
            && message.estimate_tokens() > MIN_PRUNED_RESULT_TOKENS
        {
            pruned_results.push((index, PRUNED_RESULT.into()));
            excess_tokens =
                excess_tokens.saturating_sub(message.estimate_tokens() - MIN_FREED_TOKENS);
        }
    }
    Compaction {
        pruned_results,
        summary: None,
    }
}

/// Returns the longest suffix of `messages` within `max_tokens` that does not start with a result.
pub fn take_newest_messages(messages: &[Rc<Message>], max_tokens: usize) -> &[Rc<Message>] {
    let mut suffix_tokens = estimate_total_tokens(messages);
    for (index, message) in messages.iter().enumerate() {
        if suffix_tokens <= max_tokens && message.role != Role::Tool {
            return &messages[index..];
        }
        suffix_tokens -= message.estimate_tokens();
    }
    &[]
}
