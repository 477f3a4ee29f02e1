//! `-p` and `loom fix`: one turn. stdout gets only the answer, or with `--json` one event on each line.

use super::stdin::PipedInput;
use super::terminal::{Console, Stream, Style};
use super::{ErrorReport, ExitStatus};
use crate::agent::{Agent, Prompt, StopReason, TurnResult, UsageTotals};
use crate::checklist::PlanStep;
use crate::event::{
    CallStatus, Decision, Event, EventSink, Frontend, PermissionRequest, TurnContext,
};
use crate::message::Arguments;
use crate::text;
use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use std::cell::RefCell;
use std::io::IsTerminal;
use std::time::Duration;

/// A stdin that is still open after this time may never get any input.
const STDIN_NOTICE_DELAY: Duration = Duration::from_secs(1);

/// The documented events: see `docs/scripting.md`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum JsonEvent<'a> {
    Start {
        session: &'a str,
        model: &'a str,
        window: usize,
    },
    Attached {
        path: &'a str,
    },
    Thinking {
        text: &'a str,
    },
    Text {
        text: &'a str,
    },
    Call {
        id: &'a str,
        name: &'a str,
        arguments: &'a Arguments,
        repaired: bool,
    },
    Result {
        id: &'a str,
        name: &'a str,
        ok: bool,
        content: &'a str,
    },
    Plan {
        steps: &'a [PlanStep],
    },
    Task {
        id: &'a str,
        event: Box<JsonEvent<'a>>,
    },
    Notice {
        text: &'a str,
    },
    Attempt {
        text: &'a str,
    },
    Context {
        used: usize,
        window: usize,
    },
    Done {
        status: i32,
        stop_reason: StopReason,
        answer: Option<&'a str>,
        error: Option<&'a str>,
        check: Option<JsonCheck<'a>>,
        changed_files: &'a [String],
        declined: &'a [String],
        requests: usize,
        tokens_in: usize,
        tokens_out: usize,
    },
}

#[derive(Serialize)]
struct JsonCheck<'a> {
    command: &'a str,
    passed: bool,
}

impl<'a> JsonEvent<'a> {
    /// Returns `None` for an event that only a terminal shows.
    fn from_event(event: &'a Event) -> Option<Self> {
        Some(match event {
            Event::Waiting(_)
            | Event::Progress(_)
            | Event::Steered(_)
            | Event::HintsAdded(_)
            | Event::ResponseEnded
            | Event::CallOutput { .. } => return None,
            Event::PlanUpdated(steps) => Self::Plan { steps },
            Event::Nested { call_id, event } => Self::Task {
                id: call_id,
                event: Box::new(Self::from_event(event)?),
            },
            Event::Thinking(text) => Self::Thinking { text },
            Event::Text(text) => Self::Text { text },
            Event::Attached { path, .. } => Self::Attached { path },
            Event::CallStarted {
                call_id,
                tool_name,
                arguments,
                is_repaired,
                ..
            } => Self::Call {
                id: call_id,
                name: tool_name,
                arguments,
                repaired: *is_repaired,
            },
            Event::CallFinished {
                call_id,
                tool_name,
                status,
                content,
                ..
            } => Self::Result {
                id: call_id,
                name: tool_name,
                ok: *status == CallStatus::Succeeded,
                content,
            },
            Event::Notice(text) => Self::Notice { text },
            Event::FixAttempt(text) => Self::Attempt { text },
            Event::TurnEnded {
                used_tokens,
                context_window,
                ..
            } => Self::Context {
                used: *used_tokens,
                window: *context_window,
            },
        })
    }

    fn print(&self) {
        let mut line = serde_json::to_string(self).unwrap_or_default();
        // JSON leaves the C1 controls unescaped, and some terminals interpret them.
        if line.contains(char::is_control) {
            let escape = |c: char| {
                if c.is_control() {
                    format!("\\u{:04x}", u32::from(c))
                } else {
                    c.into()
                }
            };
            line = line.chars().map(escape).collect();
        }
        Stream::Stdout.write(&(line + "\n"));
    }
}

#[derive(Clone, Copy)]
pub enum TurnKind<'a> {
    Prompt(&'a str),
    /// The fix loop, for this command unless it is empty.
    Fix(&'a str),
}

pub struct Headless<'a> {
    console: &'a Console,
    prints_json: bool,
    /// Only the next event shows whether this text is the answer, or precedes a call.
    pending_text: RefCell<String>,
}

impl<'a> Headless<'a> {
    pub fn new(console: &'a Console, prints_json: bool) -> Self {
        Self {
            console,
            prints_json,
            pending_text: RefCell::default(),
        }
    }

    /// Fails if the turn cannot start.
    pub async fn run_turn(
        &self,
        kind: TurnKind<'_>,
        agent: &mut Agent,
        context: &TurnContext<'_>,
    ) -> Result<TurnResult> {
        let piped_input = match kind {
            TurnKind::Prompt(_) => read_piped_input(context).await?,
            TurnKind::Fix(_) => None,
        };
        agent.ensure_connected(context).await?;
        if self.prints_json {
            JsonEvent::Start {
                session: agent.session().id(),
                model: &agent.model().name,
                window: agent.window().size(),
            }
            .print();
        }
        Ok(match kind {
            TurnKind::Prompt(text) => {
                agent
                    .run_turn(
                        Prompt {
                            text: text.into(),
                            piped_input,
                        },
                        context,
                    )
                    .await
            }
            TurnKind::Fix(command) => agent.run_fix(command, context).await,
        })
    }

    /// Prints the answer, the error or the `done` event, and returns the exit status.
    pub fn finish(&self, result: Result<TurnResult>, totals: UsageTotals) -> ExitStatus {
        let turn = result.as_ref().ok();
        let answer = match &result {
            Ok(turn) => turn.answer.as_ref().map_err(ErrorReport::from),
            Err(error) => Err(ErrorReport::from(error)),
        };
        let declined_calls = turn.map_or(&[][..], |turn| &turn.declined_calls);
        let status = match &answer {
            Ok(_) if declined_calls.is_empty() => ExitStatus::Success,
            Ok(_) => ExitStatus::Failure,
            Err(report) => report.exit_status(),
        };
        let error = answer.as_ref().err();
        if let Some(report) = error {
            self.flush_pending_text();
            self.console.print_error(report);
        }
        if self.prints_json {
            let done = JsonEvent::Done {
                status: status as i32,
                stop_reason: error.map_or(StopReason::Completed, |report| report.stop_reason),
                answer: answer.as_ref().ok().map(|answer| answer.as_str()),
                error: error.map(|report| report.text.as_str()),
                check: turn
                    .and_then(|turn| turn.verdict.as_ref())
                    .filter(|verdict| verdict.has_run())
                    .map(|verdict| JsonCheck {
                        command: &verdict.command,
                        passed: verdict.has_passed(),
                    }),
                changed_files: turn.map_or(&[], |turn| &turn.changed_files),
                declined: declined_calls,
                requests: totals.request_count,
                tokens_in: totals.usage.prompt_tokens,
                tokens_out: totals.usage.completion_tokens,
            };
            done.print();
        } else if let Ok(answer) = answer {
            let answer = if Stream::Stdout.is_terminal() {
                text::escape_controls(answer)
            } else {
                answer.clone()
            };
            Stream::Stdout.write(&(answer + "\n"));
        }
        status
    }

    fn flush_pending_text(&self) {
        let text = self.pending_text.take();
        if !text.is_empty() {
            self.console.emit(Event::Text(text));
        }
    }
}

impl EventSink for Headless<'_> {
    fn emit(&self, event: Event) {
        if self.prints_json {
            if let Some(json_event) = JsonEvent::from_event(&event) {
                json_event.print();
            }
            match event {
                Event::Notice(_) => self.console.emit(event),
                Event::TurnEnded {
                    verdict: Some(verdict),
                    ..
                } => self
                    .console
                    .print_line(Style::Plain, &format!("  {verdict}")),
                _ => {}
            }
            return;
        }
        match event {
            Event::Text(text) => self.pending_text.borrow_mut().push_str(&text),
            Event::CallStarted { .. } => {
                self.flush_pending_text();
                self.console.emit(event);
            }
            _ => self.console.emit(event),
        }
    }
}

impl Frontend for Headless<'_> {
    fn is_interactive(&self) -> bool {
        self.console.is_interactive()
    }

    fn request_permission(&self, request: PermissionRequest) -> LocalBoxFuture<'_, Decision> {
        self.console.request_permission(request)
    }
}

async fn read_piped_input(context: &TurnContext<'_>) -> Result<Option<String>> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    let mut handle = tokio::task::spawn_blocking(|| PipedInput::new().read_to_end());
    if let Ok(result) = tokio::time::timeout(STDIN_NOTICE_DELAY, &mut handle).await {
        return result?;
    }
    context
        .notify("waiting for stdin to end. If there is no input for loom, add </dev/null".into());
    context.run_cancellable(handle).await??
}
