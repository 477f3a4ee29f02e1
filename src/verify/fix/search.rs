//! The search for one fix: the model's samples and the mutations run concurrently, until one passes.

use super::evaluator::{Evaluator, Rejection};
use super::mutations::list_mutations;
use super::suspects::Suspect;
use super::{Candidate, FixLoop, reply};
use crate::event::{Event, EventSink};
use crate::model::Sampling;
use crate::verify::Report;
use crate::{text, tokens};
use anyhow::Result;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, SetOnce};

const MAX_MUTATIONS: usize = 200;
const MAX_MUTATION_TIME: Duration = Duration::from_secs(90);
/// Each further rank adds this cost to a suspect's mutations.
const RANK_COST: usize = 6;
/// The first sample of a message is greedy. Each repeated candidate raises the temperature of the rest.
const BASE_TEMPERATURE: f64 = 0.7;
const TEMPERATURE_STEP: f64 = 0.2;
const MAX_TEMPERATURE: f64 = 1.3;
const MAX_ANSWER_BLOCKS: usize = 3;
const MAX_LINE_CHARS: usize = 80;

type Fix = (Candidate, Report);

pub(super) struct Search<'a, 'b, 'c> {
    pub fix_loop: &'c FixLoop<'a>,
    pub evaluator: Mutex<Evaluator<'a, 'b>>,
    pub suspects: &'c [Suspect],
    /// Each message, and the suspects that it shows.
    pub messages: Vec<(String, Vec<Suspect>)>,
    pub attempt_count: &'c Cell<usize>,
    pub first_attempt_end: SetOnce<()>,
}

impl Search<'_, '_, '_> {
    pub async fn find_fix(&self) -> Result<Option<Fix>> {
        let fix = if let Some(fix) = self.search_answer().await? {
            Some(fix)
        } else {
            let mut samples = pin!(self.search_samples());
            let mut mutations = pin!(self.search_mutations());
            tokio::select! {
                biased;
                result = &mut samples => match result? {
                    None => mutations.await?,
                    fix => fix,
                },
                result = &mut mutations => match result? {
                    None => samples.await?,
                    fix => fix,
                },
            }
        };
        let Some((candidate, report)) = fix else {
            return Ok(None);
        };
        let mut evaluator = self.evaluator.lock().await;
        evaluator
            .minimize_candidate(candidate, report)
            .await
            .map(Some)
    }

    async fn search_answer(&self) -> Result<Option<Fix>> {
        let blocks = reply::list_code_blocks(self.fix_loop.answer);
        let candidates = blocks
            .iter()
            .rev()
            .filter_map(|block| reply::splice_block(block, self.suspects));
        for candidate in candidates.take(MAX_ANSWER_BLOCKS) {
            let result = self.evaluate_candidate(&candidate, false).await?;
            self.report_candidate("the code in the answer", &candidate, &result);
            if let Ok(report) = result {
                return Ok(Some((candidate, report)));
            }
        }
        Ok(None)
    }

    async fn search_samples(&self) -> Result<Option<Fix>> {
        let result = self.run_attempts().await;
        let _ = self.first_attempt_end.set(());
        result
    }

    async fn run_attempts(&self) -> Result<Option<Fix>> {
        let FixLoop {
            sampler,
            context,
            max_attempts,
            ..
        } = self.fix_loop;
        let attempt_budget = max_attempts.saturating_sub(self.attempt_count.get());
        let mut requests = FuturesUnordered::new();
        let mut started_count = 0;
        let mut finished_count = 0;
        let mut temperature = BASE_TEMPERATURE;
        loop {
            // The first request runs alone, so that the others find its prompt in the cache.
            let slot_count = if finished_count == 0 {
                1
            } else {
                sampler.model.slot_count
            };
            while requests.len() < slot_count
                && started_count < attempt_budget
                && !self.messages.is_empty()
            {
                let (index, is_first) =
                    select_message(started_count, attempt_budget, self.messages.len());
                let (message, suspects) = &self.messages[index];
                let sampling = Sampling {
                    temperature: if is_first { 0.0 } else { temperature },
                    seed: create_seed(),
                };
                requests.push(sampler.request_candidate(message, suspects, sampling, *context));
                started_count += 1;
            }
            let candidate = match context.run_cancellable(requests.next()).await? {
                None => return Ok(None),
                Some(Ok(candidate)) => candidate,
                Some(Err(error)) => {
                    context.notify(format!("the fix loop continues without the model: {error}"));
                    self.attempt_count.set(*max_attempts);
                    return Ok(None);
                }
            };
            finished_count += 1;
            self.attempt_count.update(|count| count + 1);
            let label = format!("attempt {} of {max_attempts}", self.attempt_count.get());
            let Some(candidate) = candidate else {
                self.report_attempt(format!("{label}: the reply has no corrected code"));
                let _ = self.first_attempt_end.set(());
                continue;
            };
            let result = self.evaluate_candidate(&candidate, false).await?;
            self.report_candidate(&label, &candidate, &result);
            match result {
                Ok(report) => return Ok(Some((candidate, report))),
                Err(Rejection::Unchanged | Rejection::Duplicate) => {
                    temperature = MAX_TEMPERATURE.min(temperature + TEMPERATURE_STEP)
                }
                Err(_) => {}
            }
            let _ = self.first_attempt_end.set(());
        }
    }

    async fn search_mutations(&self) -> Result<Option<Fix>> {
        if !self.fix_loop.allows_mutations {
            return Ok(None);
        }
        if self.fix_loop.prefers_model {
            self.first_attempt_end.wait().await;
        }
        let mut mutations = Vec::new();
        for (rank, suspect) in self.suspects.iter().enumerate() {
            mutations.extend(
                list_mutations(suspect)
                    .into_iter()
                    .map(|mutation| (mutation.cost + rank * RANK_COST, mutation, &suspect.file)),
            );
        }
        mutations.sort_by_key(|(cost, ..)| *cost);
        let start_time = Instant::now();
        let mut tried_count = 0;
        for (_, mutation, file) in mutations
            .into_iter()
            .take(MAX_MUTATIONS)
            .take_while(|_| start_time.elapsed() < MAX_MUTATION_TIME)
        {
            let mut candidate = Candidate {
                file: Rc::clone(file),
                text: file.text.clone(),
            };
            candidate.text.replace_range(mutation.range, &mutation.text);
            let result = self.evaluate_candidate(&candidate, true).await?;
            tried_count += 1;
            if result.is_ok() {
                self.report_candidate(&format!("mutation {tried_count}"), &candidate, &result);
                return Ok(result.ok().map(|report| (candidate, report)));
            }
        }
        if tried_count > 0 {
            self.report_attempt(format!(
                "{} without the model: none passes",
                text::pluralize(tried_count, "mutation")
            ));
        }
        Ok(None)
    }

    /// Samples and mutations share one scratch version, so they take turns.
    async fn evaluate_candidate(
        &self,
        candidate: &Candidate,
        is_mutation: bool,
    ) -> Result<Result<Report, Rejection>> {
        let mut evaluator = self.evaluator.lock().await;
        evaluator.evaluate_candidate(candidate, is_mutation).await
    }

    fn report_candidate(
        &self,
        label: &str,
        candidate: &Candidate,
        result: &Result<Report, Rejection>,
    ) {
        let Candidate { file, text } = candidate;
        let common_count = file
            .text
            .lines()
            .zip(text.lines())
            .take_while(|(old, new)| old == new)
            .count();
        let mut location = self.fix_loop.workspace.format_path(&file.path);
        if *text != file.text {
            let line = text::truncate_chars(
                text.lines().nth(common_count).unwrap_or_default().trim(),
                MAX_LINE_CHARS,
            );
            location += &format!(":{} `{line}`", common_count + 1);
        }
        let outcome = result
            .as_ref()
            .map_or_else(Rejection::to_string, |_| "passes".into());
        self.report_attempt(format!(
            "{label}: {location} {}",
            tokens::take_prefix(&outcome, MAX_LINE_CHARS)
        ));
    }

    fn report_attempt(&self, summary: String) {
        self.fix_loop.context.emit(Event::FixAttempt(summary));
    }
}

/// Returns the index of the message for a request, and whether that is the message's first one.
/// The first message gets most requests, and each keeps its requests together for the cache.
fn select_message(
    request_index: usize,
    request_count: usize,
    message_count: usize,
) -> (usize, bool) {
    let first_count = request_count.div_ceil(2);
    match request_index.checked_sub(first_count) {
        Some(index) if message_count > 1 => {
            let share = (request_count - first_count)
                .div_ceil(message_count - 1)
                .max(2);
            (1 + index / share, index % share == 0)
        }
        _ => (0, request_index == 0),
    }
}

fn create_seed() -> u32 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(()) as u32 >> 1
}
