//! Reports the progress of one response.

use crate::event::{Activity, Event, EventSink, Progress};
use crate::model::Delta;
use std::time::{Duration, Instant};

const REPORT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct ProgressReporter {
    pub first_token_time: Option<Instant>,
    last_report_time: Option<Instant>,
    /// A server sends about one token in each delta.
    pub token_count: usize,
}

impl ProgressReporter {
    pub fn record_delta(&mut self, delta: &Delta, events: &dyn EventSink) {
        if let Some(progress) = &delta.prompt_progress {
            events.emit(Event::Progress(progress.clone()));
        }
        if delta.text.is_empty() && delta.thinking.is_empty() && !delta.has_call_fragment {
            return;
        }
        if self.first_token_time.is_none() {
            events.emit(Event::Waiting(Activity::Writing));
        }
        let now = Instant::now();
        let first_token_time = *self.first_token_time.get_or_insert(now);
        self.token_count += 1;
        if self
            .last_report_time
            .is_none_or(|time| now - time >= REPORT_INTERVAL)
        {
            self.last_report_time = Some(now);
            events.emit(Event::Progress(Progress::Writing {
                token_count: self.token_count,
                elapsed: now - first_token_time,
            }));
        }
    }
}
