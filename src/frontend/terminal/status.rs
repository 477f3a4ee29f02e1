//! The status line: what loom waits for, for how long, and how far that has come.

use crate::event::{Activity, Progress};
use crate::text;
use std::time::{Duration, Instant};

/// The status appears when an activity has lasted this long.
const STATUS_DELAY: Duration = Duration::from_millis(400);
/// A response without a token for this long is reported as silent.
const SILENCE_THRESHOLD: Duration = Duration::from_secs(3);
const PROGRESS_BAR_WIDTH: usize = 20;

/// Each part has the time at which it was set.
#[derive(Default)]
pub struct Status {
    activity: Option<(Activity, Instant)>,
    progress: Option<(Progress, Instant)>,
}

impl Status {
    /// Thinking and writing are parts of one response, and a download reports as it goes, so these
    /// keep their timer.
    pub fn set_activity(&mut self, activity: Activity) {
        match (&mut self.activity, &activity) {
            (Some((current @ Activity::Pulling { .. }, _)), Activity::Pulling { .. })
            | (
                Some((current @ (Activity::Thinking | Activity::Writing), _)),
                Activity::Thinking | Activity::Writing,
            ) => *current = activity,
            _ => {
                self.activity = Some((activity, Instant::now()));
                self.progress = None;
            }
        }
    }

    pub fn set_progress(&mut self, progress: Progress) {
        self.progress = Some((progress, Instant::now()));
    }

    pub fn format(&self) -> Option<String> {
        let (activity, start_time) = self.activity.as_ref()?;
        if start_time.elapsed() < STATUS_DELAY {
            return None;
        }
        let name = describe_activity(activity);
        let description = match &self.progress {
            Some((progress, time)) => describe_progress(&name, progress, time.elapsed()),
            None => name,
        };
        Some(format!(
            "{description} · {} s",
            start_time.elapsed().as_secs()
        ))
    }
}

/// `age` is the time since `progress` was reported.
fn describe_progress(activity_name: &str, progress: &Progress, age: Duration) -> String {
    match *progress {
        Progress::Reading {
            token_count,
            time_left,
        } => match time_left.checked_sub(age) {
            Some(left) => format!(
                "reading {token_count} tok · ~{} s left",
                left.as_secs().saturating_add(1)
            ),
            // Ollama sends nothing of a call until that is complete.
            None => "reading, or writing a call".into(),
        },
        Progress::Writing {
            token_count,
            elapsed,
        } => {
            let tokens = format!("{activity_name} · {token_count} tok");
            if age >= SILENCE_THRESHOLD {
                format!("{tokens} · none for {} s", age.as_secs())
            } else if token_count > 1 {
                format!(
                    "{tokens} · {:.1} tok/s",
                    (token_count - 1) as f64 / elapsed.as_secs_f64().max(0.001)
                )
            } else {
                tokens
            }
        }
    }
}

fn describe_activity(activity: &Activity) -> String {
    match activity {
        Activity::Connecting => "connecting".into(),
        Activity::WaitingForBusyServer => "waiting for the server".into(),
        Activity::Pulling {
            completed_bytes,
            total_bytes,
        } => {
            let fraction = (*completed_bytes as f64 / (*total_bytes).max(1) as f64).min(1.0);
            let bar = "█".repeat((fraction * PROGRESS_BAR_WIDTH as f64) as usize);
            let completed = text::format_size(*completed_bytes);
            format!(
                "pulling {bar:░<PROGRESS_BAR_WIDTH$} {completed} of {}",
                text::format_size(*total_bytes)
            )
        }
        Activity::LoadingModel => "loading the model".into(),
        Activity::ReadingPrompt { token_count } => format!("reading {token_count} new tokens"),
        Activity::Thinking => "thinking".into(),
        Activity::Writing => "writing".into(),
        Activity::Summarizing => "summarizing".into(),
        Activity::StartingMcpServers => "waiting for MCP servers".into(),
        Activity::CallingMcpServer { name } => format!("waiting for {name}"),
        Activity::TakingSnapshot => "saving the project's files for /undo".into(),
        Activity::CheckingEarlierVersion => "running the check on the earlier files".into(),
        Activity::SearchingForFix => "searching for a fix".into(),
        Activity::Downloading => "downloading".into(),
        Activity::RunningCommand => "running the command".into(),
    }
}

#[test]
fn progress_tells_slow_from_stuck() {
    let reading = Progress::Reading {
        token_count: 900,
        time_left: Duration::from_millis(29_500),
    };
    let writing = Progress::Writing {
        token_count: 41,
        elapsed: Duration::from_secs(8),
    };
    for (progress, age, expected) in [
        (&reading, 10, "reading 900 tok · ~20 s left"),
        (&reading, 31, "reading, or writing a call"),
        (&writing, 0, "writing · 41 tok · 5.0 tok/s"),
        (&writing, 7, "writing · 41 tok · none for 7 s"),
    ] {
        assert_eq!(
            describe_progress("writing", progress, Duration::from_secs(age)),
            expected
        );
    }
}
