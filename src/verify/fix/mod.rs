//! The fix loop. It tries candidates in a [`Scratch`], and returns those that pass without writing them.

mod comments;
mod evaluator;
mod mutations;
mod prompt;
mod reply;
mod sampler;
mod search;
mod suspects;
#[cfg(test)]
mod tests;

pub use sampler::Sampler;

use super::source_file::SourceFile;
use super::{Check, Failure, FileVersions, Report, Scratch};
use crate::event::{Activity, Event, EventSink, TurnContext};
use crate::workspace::Workspace;
use anyhow::Result;
use evaluator::{Evaluator, Stage};
use search::Search;
use std::cell::Cell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use suspects::{SourceIndex, Suspect};

/// The failures whose suspects are ranked. Further ones join the first group.
const MAX_ANALYZED_FAILURES: usize = 20;
const MAX_SHOWN_TESTS: usize = 2;
/// Above this time for the whole check, a candidate runs the failing tests' files first.
const MAX_UNSTAGED_DURATION: Duration = Duration::from_secs(2);

/// A new text for one file.
struct Candidate {
    file: Rc<SourceFile>,
    text: String,
}

pub struct FixLoop<'a> {
    pub workspace: &'a Workspace,
    pub context: &'a TurnContext<'a>,
    pub sampler: Sampler<'a>,
    pub check: &'a Check,
    /// The user's prompt, which may be empty.
    pub request: &'a str,
    /// The model's last answer, which often has the corrected code in place of an edit.
    pub answer: &'a str,
    /// The files that the request names or the turn has changed.
    pub hinted_paths: &'a [PathBuf],
    /// The versions that a candidate must not restore.
    pub rejected_versions: FileVersions,
    pub max_attempts: usize,
    /// A mutation knows nothing of the request, so it could disable a requested change.
    pub allows_mutations: bool,
    /// Mutations wait for the model's first candidate, which is less likely to pass by accident.
    pub prefers_model: bool,
}

pub struct FixResult {
    pub versions: FileVersions,
    /// The whole check's report with `versions`.
    pub report: Report,
    /// The text that each fix was made from, in order.
    pub start_texts: Vec<(PathBuf, String)>,
}

impl<'a> FixLoop<'a> {
    /// Fixes `targets` group by group, starting from `versions` and their `report`.
    /// Returns `None` if no group is fixed.
    pub async fn run(
        &self,
        scratch: &mut Scratch<'a>,
        start: FixResult,
        mut targets: Vec<Failure>,
    ) -> Result<Option<FixResult>> {
        let FixResult {
            mut versions,
            mut report,
            mut start_texts,
        } = start;
        let attempt_count = Cell::new(0);

        while !targets.is_empty() {
            self.context.emit(Event::Waiting(Activity::SearchingForFix));
            let mut index = SourceIndex::load(self.workspace, &versions);
            let (group, suspects) = take_group(&mut targets, &mut index, self.hinted_paths);
            let description = format!(
                "{} {}\n{}",
                self.request,
                group[0].name,
                group[0].lines.join("\n")
            );
            let suspects =
                index.add_search_matches(suspects, &description, &self.context.cancel_token);
            if suspects.is_empty() {
                self.context.notify(format!(
                    "the fix loop finds no source code that {} depends on",
                    group[0].name
                ));
                continue;
            }
            let evaluator = Evaluator {
                stages: self
                    .measure_stages(scratch, &versions, &report, &group)
                    .await?,
                scratch,
                base_versions: &versions,
                targets: &group,
                rejected_versions: &self.rejected_versions,
                seen_digests: HashSet::new(),
            };
            let search = Search {
                fix_loop: self,
                evaluator: evaluator.into(),
                suspects: &suspects,
                messages: self.format_messages(&suspects, &group, &mut index),
                attempt_count: &attempt_count,
                first_attempt_end: Default::default(),
            };
            let Some((Candidate { file, text }, new_report)) = search.find_fix().await? else {
                break;
            };
            versions.insert(file.path.clone(), Some(file.encode(&text)));
            targets.retain(|target| target.is_in(&new_report.failures));
            targets.extend(new_report.list_new_failures(&report));
            report = new_report;
            start_texts.push((file.path.clone(), file.text.clone()));
        }
        Ok((!start_texts.is_empty()).then_some(FixResult {
            versions,
            report,
            start_texts,
        }))
    }

    async fn measure_stages(
        &self,
        scratch: &mut Scratch<'a>,
        versions: &FileVersions,
        report: &Report,
        failures: &[Failure],
    ) -> Result<Vec<Stage>> {
        let mut stages = vec![Stage {
            check: self.check.clone(),
            baseline: report.clone(),
        }];
        if report.duration <= MAX_UNSTAGED_DURATION || report.has_timed_out() {
            return Ok(stages);
        }
        let frame_paths = failures
            .iter()
            .flat_map(|failure| &failure.frames)
            .map(|frame| frame.path.clone());
        let (test_paths, source_paths): (Vec<_>, Vec<_>) =
            frame_paths.partition(|path| crate::code::is_project_test(path, self.workspace));
        let paths = if test_paths.is_empty() && self.check.runner == super::check::Runner::Cargo {
            source_paths
        } else {
            test_paths
        };
        if let Some(check) = self.check.select_files(&paths) {
            let baseline = scratch
                .run_check(&check, versions, report.duration * 3)
                .await?;
            if !baseline.failures.is_empty() && baseline.list_new_failures(report).is_empty() {
                stages.insert(0, Stage { check, baseline });
            }
        }
        Ok(stages)
    }

    fn format_messages(
        &self,
        suspects: &[Suspect],
        failures: &[Failure],
        index: &mut SourceIndex,
    ) -> Vec<(String, Vec<Suspect>)> {
        let tests: Vec<_> = failures
            .iter()
            .take(MAX_SHOWN_TESTS)
            .filter_map(|failure| index.find_test(failure))
            .collect();
        let groups = prompt::group_suspects(suspects, self.sampler.context_window / 4);
        groups
            .into_iter()
            .map(|group| {
                (
                    prompt::format_message(self.request, &group, failures, &tests, self.workspace),
                    group,
                )
            })
            .collect()
    }
}

/// Returns those of `failures` that involve one of `paths`: in a frame, in the test or in a suspect.
pub fn select_related_failures(
    failures: &[Failure],
    paths: &[PathBuf],
    workspace: &Workspace,
) -> Vec<Failure> {
    let mut index = SourceIndex::load(workspace, &FileVersions::new());
    let mut is_related = |failure_index: usize, failure: &Failure| {
        let is_unknown = failure.frames.is_empty() || failure_index >= MAX_ANALYZED_FAILURES;
        is_unknown
            || failure
                .frames
                .iter()
                .any(|frame| paths.contains(&frame.path))
            || {
                let suspects = index.rank_suspects(failure, &[]);
                suspects.is_empty()
                    || suspects
                        .iter()
                        .any(|suspect| paths.contains(&suspect.file.path))
            }
    };
    failures
        .iter()
        .enumerate()
        .filter(|(failure_index, failure)| is_related(*failure_index, failure))
        .map(|(_, failure)| failure.clone())
        .collect()
}

/// Removes the first of `failures` and those that share a suspect with it, since one bug
/// probably causes them all. Returns them and their suspects.
fn take_group(
    failures: &mut Vec<Failure>,
    index: &mut SourceIndex,
    hinted_paths: &[PathBuf],
) -> (Vec<Failure>, Vec<Suspect>) {
    let mut group = Vec::new();
    let mut suspects: Vec<Suspect> = Vec::new();
    for (failure_index, failure) in std::mem::take(failures).into_iter().enumerate() {
        let own_suspects = if failure_index < MAX_ANALYZED_FAILURES {
            index.rank_suspects(&failure, hinted_paths)
        } else {
            Vec::new()
        };
        let is_shared = |own: &Suspect| {
            own.is_reached
                && suspects
                    .iter()
                    .any(|known| known.is_reached && known.get_key() == own.get_key())
        };
        if group.is_empty()
            || !own_suspects.iter().any(|own| own.is_reached)
            || own_suspects.iter().any(is_shared)
        {
            suspects.extend(own_suspects);
            group.push(failure);
        } else {
            failures.push(failure);
        }
    }
    (group, suspects::merge_suspects(suspects))
}
