//! Runs the check on candidates, and decides which of them is a fix.

use super::{Candidate, comments};
use crate::code::syntax;
use crate::text;
use crate::verify::{Check, Failure, FileVersions, Report, Scratch};
use anyhow::Result;
use similar::{Algorithm, DiffTag};
use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

/// A candidate may take this multiple of the measured time, plus the margin.
const TIMEOUT_FACTOR: u32 = 3;
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);
/// After a build error or a hang, the time of a whole run is unknown. A model's candidate then gets
/// at least this time.
const MIN_UNMEASURED_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REVERTED_HUNKS: usize = 8;

pub(super) enum Rejection {
    Unchanged,
    Duplicate,
    SyntaxError(String),
    /// It restores the code that the user has asked to change.
    UndoesRequest,
    TimedOut,
    StillFails(String),
    Breaks(String),
    RunsFewerTests,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unchanged => f.write_str("changes nothing"),
            Self::Duplicate => f.write_str("was tried before"),
            Self::SyntaxError(error) => write!(f, "has a syntax error: {error}"),
            Self::UndoesRequest => f.write_str("undoes the requested change"),
            Self::TimedOut => f.write_str("timed out"),
            Self::StillFails(name) => write!(f, "still fails: {name}"),
            Self::Breaks(name) => write!(f, "has a new failure: {name}"),
            Self::RunsFewerTests => f.write_str("passes fewer tests"),
        }
    }
}

/// One check and its result before any candidate.
pub(super) struct Stage {
    pub check: Check,
    pub baseline: Report,
}

pub(super) struct Evaluator<'a, 'b> {
    pub scratch: &'b mut Scratch<'a>,
    /// The affected tests, if they can run alone, and then the whole check.
    pub stages: Vec<Stage>,
    pub base_versions: &'b FileVersions,
    pub targets: &'b [Failure],
    /// The versions that a candidate must not restore.
    pub rejected_versions: &'b FileVersions,
    pub seen_digests: HashSet<u128>,
}

impl Evaluator<'_, '_> {
    /// Returns the whole check's report if `candidate` removes the targets and breaks nothing.
    pub async fn evaluate_candidate(
        &mut self,
        candidate: &Candidate,
        is_mutation: bool,
    ) -> Result<Result<Report, Rejection>> {
        if let Some(rejection) = self.inspect_candidate(candidate) {
            return Ok(Err(rejection));
        }
        let mut versions = self.base_versions.clone();
        versions.insert(
            candidate.file.path.clone(),
            Some(candidate.file.encode(&candidate.text)),
        );
        let mut result = Err(Rejection::Unchanged);
        for Stage { check, baseline } in &self.stages {
            let report = self
                .scratch
                .run_check(check, &versions, compute_timeout(baseline, is_mutation))
                .await?;
            if let Some(rejection) = find_rejection(&report, baseline, self.targets, is_mutation) {
                return Ok(Err(rejection));
            }
            result = Ok(report);
        }
        Ok(result)
    }

    /// Reverts each hunk of `candidate` without which it still passes.
    pub async fn minimize_candidate(
        &mut self,
        mut candidate: Candidate,
        mut report: Report,
    ) -> Result<(Candidate, Report)> {
        let old_lines: Vec<_> = candidate
            .file
            .text
            .split_inclusive('\n')
            .map(String::from)
            .collect();
        let mut new_lines: Vec<_> = candidate
            .text
            .split_inclusive('\n')
            .map(String::from)
            .collect();
        let mut hunks = similar::capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines);
        hunks.retain(|hunk| hunk.tag() != DiffTag::Equal);
        for hunk in hunks.iter().rev().take(MAX_REVERTED_HUNKS) {
            let mut lines = new_lines.clone();
            lines.splice(
                hunk.new_range(),
                old_lines[hunk.old_range()].iter().cloned(),
            );
            let smaller = Candidate {
                text: lines.concat(),
                file: candidate.file.clone(),
            };
            if let Ok(smaller_report) = self.evaluate_candidate(&smaller, true).await? {
                (candidate, report, new_lines) = (smaller, smaller_report, lines);
            }
        }
        Ok((candidate, report))
    }

    fn inspect_candidate(&mut self, Candidate { file, text }: &Candidate) -> Option<Rejection> {
        let compute_digest = |text: &str| {
            let lines = comments::list_lines(file.language, text)
                .into_iter()
                .map(|line| line.code)
                .filter(|code| !code.is_empty());
            text::compute_digest_number(
                format!("{}{:?}", file.path.display(), lines.collect::<Vec<_>>()).as_bytes(),
            )
        };
        let digest = compute_digest(text);
        let rejected_version = self
            .rejected_versions
            .get(&file.path)
            .and_then(Option::as_deref);
        if digest == compute_digest(&file.text) {
            Some(Rejection::Unchanged)
        } else if !self.seen_digests.insert(digest) {
            Some(Rejection::Duplicate)
        } else if rejected_version
            .is_some_and(|bytes| compute_digest(&String::from_utf8_lossy(bytes)) == digest)
        {
            Some(Rejection::UndoesRequest)
        } else {
            syntax::find_new_error(&file.path, &file.text, text).map(Rejection::SyntaxError)
        }
    }
}

/// A mutation seldom fixes a build error, and often causes an infinite loop, so its timeout is short.
fn compute_timeout(baseline: &Report, is_mutation: bool) -> Duration {
    let measured_timeout = baseline.duration * TIMEOUT_FACTOR + TIMEOUT_MARGIN;
    match (baseline.has_timed_out(), is_mutation) {
        (true, true) => 2 * TIMEOUT_MARGIN,
        (true, false) => MIN_UNMEASURED_TIMEOUT.max(baseline.duration),
        (false, false) if baseline.passed_count.unwrap_or(0) == 0 => {
            MIN_UNMEASURED_TIMEOUT.max(measured_timeout)
        }
        (false, _) => measured_timeout,
    }
}

fn find_rejection(
    report: &Report,
    baseline: &Report,
    targets: &[Failure],
    is_mutation: bool,
) -> Option<Rejection> {
    let is_target = |failure: &&Failure| failure.is_in(targets);
    // After a build error is fixed, tests can fail that did not run before.
    let has_started_tests =
        !is_mutation && baseline.passed_count.unwrap_or(0) == 0 && report.passed_count > Some(0);
    let has_lost_tests = match (report.passed_count, baseline.passed_count) {
        (Some(count), earlier_count) => {
            count == 0
                || (count <= earlier_count.unwrap_or(0)
                    && !baseline.failures.is_empty()
                    && !report.failures.is_empty())
                || count < earlier_count.unwrap_or(0)
        }
        (None, earlier_count) => earlier_count.is_some_and(|count| count > 0),
    };
    if report.has_timed_out() {
        Some(Rejection::TimedOut)
    } else if let Some(failure) = report.failures.iter().find(is_target) {
        Some(Rejection::StillFails(failure.name.clone()))
    } else if let Some(failure) = report
        .list_new_failures(baseline)
        .first()
        .filter(|_| !has_started_tests)
    {
        Some(Rejection::Breaks(failure.name.clone()))
    } else {
        has_lost_tests.then_some(Rejection::RunsFewerTests)
    }
}
