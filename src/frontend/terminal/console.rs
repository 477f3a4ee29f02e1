//! The terminal front end of the REPL and `-p`. It renders events, asks for permissions, and
//! cancels a task on Ctrl-C or Esc.

use super::input_line::InputLine;
use super::keyboard::Keyboard;
use super::questions::Question;
use super::screen::Stream;
use super::style::Style;
use super::transcript::Transcript;
use super::{clipboard, context_report, modes, shutdown};
use crate::commands::OutputBlock;
use crate::event::{Decision, Event, EventSink, Frontend, PermissionRequest, TurnContext};
use crate::frontend::ErrorReport;
use futures_util::future::LocalBoxFuture;
use std::cell::{Cell, RefCell};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const STATUS_INTERVAL: Duration = Duration::from_millis(200);
/// Streamed text redraws the footer at most this often, which only a very fast server reaches.
const FOOTER_INTERVAL: Duration = Duration::from_millis(5);
/// A task that takes longer than this rings the bell when it ends.
const BELL_THRESHOLD: Duration = Duration::from_secs(20);

pub struct Console {
    transcript: RefCell<Transcript>,
    /// `None` if the console is not interactive.
    keyboard: Option<Keyboard>,
    pub input: InputLine,
    /// What is typed during a task is shown, and Enter queues it. Only the REPL sets this.
    pub accepts_input: Cell<bool>,
    /// While a question is open, the lines that replace the footer.
    pub(super) question_lines: RefCell<Option<Vec<(Style, String)>>>,
    /// When the footer was last drawn. `None` outside a task.
    footer_time: Cell<Option<Instant>>,
}

impl Console {
    /// If `is_interactive`, this puts the terminal into cbreak mode.
    pub fn new(stream: Stream, is_interactive: bool) -> Self {
        let keyboard = if is_interactive {
            Keyboard::new().ok()
        } else {
            None
        };
        if keyboard.is_some() {
            modes::enable_cbreak_mode();
        }
        Self {
            transcript: RefCell::new(Transcript::new(stream)),
            keyboard,
            input: InputLine::default(),
            accepts_input: Cell::new(false),
            question_lines: RefCell::default(),
            footer_time: Cell::new(None),
        }
    }

    pub fn print_line(&self, style: Style, text: &str) {
        self.draw(|transcript| transcript.write_line(style, text));
    }

    pub fn print_block(&self, block: &OutputBlock) {
        self.draw(|transcript| match block {
            OutputBlock::Text(text) => transcript.write_line(Style::Plain, text),
            OutputBlock::Heading(text) => transcript.write_line(Style::Bold, text),
            OutputBlock::Diff(diff) => transcript.write_diff(diff, usize::MAX),
            OutputBlock::ContextReport(report) => {
                let text = context_report::format_report(report, transcript.screen.get_width());
                transcript.write_line(Style::Plain, &text);
            }
        });
    }

    pub fn print_error(&self, report: &ErrorReport) {
        self.draw(|transcript| {
            if report.is_cancellation() {
                transcript.write_diagnostic(Style::Dim, "  interrupted");
            } else {
                transcript.write_diagnostic(Style::Red, &format!("error: {}", report.text));
            }
        });
    }

    pub fn has_cursor_control(&self) -> bool {
        self.transcript.borrow().screen.has_cursor_control
    }

    pub fn get_width(&self) -> usize {
        self.transcript.borrow().screen.get_width()
    }

    /// Erases the `row_count` rows above the cursor.
    pub fn erase_rows(&self, row_count: usize) {
        if self.has_cursor_control() {
            self.draw(|transcript| {
                transcript
                    .screen
                    .write_raw(&format!("\x1b[{row_count}A\r\x1b[J"))
            });
        }
    }

    /// Returns a report for the user.
    pub async fn copy_to_clipboard(&self, text: &str) -> anyhow::Result<&'static str> {
        anyhow::ensure!(
            self.is_interactive(),
            "a piped line cannot use the clipboard: use /export"
        );
        if clipboard::copy_with_program(text).await {
            return Ok("copied the last answer");
        }
        anyhow::ensure!(
            self.has_cursor_control(),
            "there is no clipboard program: install wl-copy or xclip, or use /export"
        );
        self.draw(|transcript| {
            transcript
                .screen
                .write_raw(&clipboard::format_copy_sequence(text))
        });
        Ok("sent the last answer to the terminal's clipboard, if it allows that")
    }

    /// Runs `task`, and meanwhile updates the status and reads the keys.
    pub async fn run_task<T>(&self, task: impl AsyncFnOnce(&TurnContext) -> T) -> T {
        self.run_task_with(self, task).await
    }

    /// Like `run_task`, but the events and permission requests of `task` go to `frontend`.
    pub async fn run_task_with<T>(
        &self,
        frontend: &dyn Frontend,
        task: impl AsyncFnOnce(&TurnContext) -> T,
    ) -> T {
        shutdown::run_before_exit(async |cancel_token| {
            let context = TurnContext {
                frontend,
                cancel_token,
                steering: self.accepts_input.get().then_some(&self.input.queue),
            };
            self.run_event_loop(task(&context), &context.cancel_token)
                .await
        })
        .await
    }

    async fn run_event_loop<T>(
        &self,
        task: impl Future<Output = T>,
        cancel_token: &CancellationToken,
    ) -> T {
        let mut task = std::pin::pin!(task);
        let mut interrupts = signal(SignalKind::interrupt()).ok();
        let start_time = Instant::now();
        let mut status_timer =
            tokio::time::interval_at(start_time + STATUS_INTERVAL, STATUS_INTERVAL);
        let has_cursor_control = self.has_cursor_control();
        self.footer_time
            .set(has_cursor_control.then_some(start_time));
        if self.is_interactive() {
            modes::remember_active_mode();
        }
        if self.is_interactive() && has_cursor_control {
            self.draw(|transcript| transcript.screen.write_raw(modes::ENABLE_BRACKETED_PASTE));
        }
        // A closed terminal is always readable, so reading stops after the first Esc.
        let mut has_escaped = false;
        let result = loop {
            tokio::select! {
                biased;
                Some(()) = async { interrupts.as_mut()?.recv().await } => cancel_token.cancel(),
                result = &mut task => break result,
                Some(is_open) = async { Some(self.keyboard.as_ref()?.read_input().await) }, if !has_escaped => {
                    self.handle_keys();
                    has_escaped = !is_open;
                    if has_escaped {
                        cancel_token.cancel();
                    }
                }
                _ = status_timer.tick(), if has_cursor_control => self.draw_footer(),
            }
        };
        self.footer_time.set(None);
        if let Some(keyboard) = &self.keyboard {
            keyboard.finish_paste();
        }
        self.handle_keys();
        self.draw(Transcript::end_activity);
        if start_time.elapsed() > BELL_THRESHOLD && !cancel_token.is_cancelled() {
            self.ring_bell();
        }
        result
    }

    /// Passes the collected keys to the input line, unless a question is open.
    pub(super) fn handle_keys(&self) {
        if self.question_lines.borrow().is_some() {
            return;
        }
        while let Some(key) = self.keyboard.as_ref().and_then(Keyboard::take_key) {
            self.input.handle_key(key);
        }
        self.draw_footer();
    }

    pub(super) fn draw(&self, operation: impl FnOnce(&mut Transcript)) {
        operation(&mut self.transcript.borrow_mut());
        self.draw_footer();
    }

    /// Also flushes the output.
    pub(super) fn draw_footer(&self) {
        let mut transcript = self.transcript.borrow_mut();
        if self.footer_time.get().is_some() {
            self.footer_time.set(Some(Instant::now()));
            let lines = self
                .question_lines
                .borrow()
                .clone()
                .unwrap_or_else(|| self.format_footer(&transcript));
            transcript.screen.draw_footer(lines);
        }
        transcript.screen.flush();
    }

    fn format_footer(&self, transcript: &Transcript) -> Vec<(Style, String)> {
        let mut lines = Vec::from_iter(
            transcript
                .format_status()
                .map(|status| (Style::Dim, status)),
        );
        if self.accepts_input.get() {
            lines.extend(self.input.format_lines(transcript.screen.get_width()));
        }
        lines
    }

    pub(super) fn ring_bell(&self) {
        if self.is_interactive() {
            self.draw(|transcript| transcript.screen.write_raw("\x07"));
        }
    }
}

impl EventSink for Console {
    fn emit(&self, event: Event) {
        let is_streamed = matches!(
            event,
            Event::Text(_) | Event::Thinking(_) | Event::CallOutput { .. }
        );
        self.transcript.borrow_mut().render_event(event);
        if is_streamed
            && self
                .footer_time
                .get()
                .is_some_and(|time| time.elapsed() < FOOTER_INTERVAL)
        {
            self.transcript.borrow_mut().screen.flush();
        } else {
            self.draw_footer();
        }
    }
}

impl Frontend for Console {
    fn is_interactive(&self) -> bool {
        self.keyboard.is_some()
    }

    fn request_permission(&self, request: PermissionRequest) -> LocalBoxFuture<'_, Decision> {
        Box::pin(async move {
            match &self.keyboard {
                Some(keyboard) => Question::open(self, keyboard).read_decision(&request).await,
                None => Decision::NonInteractive,
            }
        })
    }

    fn select(&self, title: String, options: Vec<String>) -> LocalBoxFuture<'_, Option<usize>> {
        Box::pin(async move {
            let keyboard = self.keyboard.as_ref().filter(|_| !options.is_empty())?;
            let question = Question::open(self, keyboard);
            question.read_choice(&title, &options).await
        })
    }
}
