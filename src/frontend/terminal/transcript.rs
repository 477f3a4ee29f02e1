//! Renders each event of a turn.

use super::diff;
use super::markdown::MarkdownRenderer;
use super::output_buffer::OutputBuffer;
use super::screen::{ERASE_TO_LINE_END, Screen, Stream};
use super::status::Status;
use super::style::Style;
use crate::checklist::StepStatus;
use crate::event::{Activity, CallStatus, Detail, Event, PermissionRequest};
use crate::text;

const RESPONSE_LABEL: &str = "loom: ";
const MAX_THINKING_BYTES: usize = 200;
const MAX_TITLE_CHARS: usize = 400;
const MAX_SUMMARY_CHARS: usize = 200;
const MAX_CHANGED_FILES: usize = 20;
/// A permission request and `/diff` have no such limit.
const MAX_RESULT_DIFF_LINES: usize = 40;
const MAX_RESULT_LINE_CHARS: usize = 1000;

pub struct Transcript {
    pub screen: Screen,
    status: Status,
    /// The indentation of a call, which is deeper in a sub-agent.
    call_indent: &'static str,
    /// The last call's title as it is shown, and its tool.
    last_call: (String, String),
    is_in_response: bool,
    markdown: Option<MarkdownRenderer>,
    thinking_bytes: usize,
    /// The id of the call whose title ends at the cursor.
    call_at_cursor: Option<String>,
    command_output: OutputBuffer,
}

impl Transcript {
    pub fn new(stream: Stream) -> Self {
        Self {
            screen: Screen::new(stream),
            status: Status::default(),
            call_indent: "  ",
            last_call: Default::default(),
            is_in_response: false,
            markdown: None,
            thinking_bytes: 0,
            call_at_cursor: None,
            command_output: OutputBuffer::default(),
        }
    }

    pub fn render_event(&mut self, event: Event) {
        match event {
            Event::Waiting(activity) => self.status.set_activity(activity),
            Event::Progress(progress) => self.status.set_progress(progress),
            Event::Steered(text) => self.write_line(
                Style::Bold,
                &format!("» {}", text::truncate_chars(&text, MAX_TITLE_CHARS)),
            ),
            Event::PlanUpdated(steps) => {
                for step in steps {
                    let style = match step.status {
                        StepStatus::Pending => Style::Plain,
                        StepStatus::InProgress => Style::Cyan,
                        StepStatus::Completed => Style::Dim,
                    };
                    self.write_line(
                        style,
                        &format!("    {}", step.to_string().replace('\n', " ")),
                    );
                }
            }
            Event::Nested { event, .. } => {
                let outer_indent = std::mem::replace(&mut self.call_indent, "    │ ");
                self.render_event(*event);
                self.call_indent = outer_indent;
            }
            Event::Thinking(text) => self.write_thinking(&text),
            Event::Text(text) => self.write_response_text(&text),
            Event::ResponseEnded => self.flush_pending(),
            Event::Attached { path, summary } => {
                self.write_line(Style::Dim, &format!("  + attached {path} ({summary})"))
            }
            Event::HintsAdded(hints) => {
                for hint in hints {
                    let line = text::truncate_to_width(
                        &format!("  + hint {hint}"),
                        self.screen.get_width() - 1,
                    );
                    self.write_line(Style::Dim, &line);
                }
            }
            Event::CallStarted {
                call_id,
                tool_name,
                title,
                is_repaired,
                ..
            } => self.write_call(call_id, tool_name, &title, is_repaired),
            Event::CallOutput { text, .. } => {
                for line in self.command_output.push(&text) {
                    self.write_output_line(&line);
                }
            }
            Event::CallFinished {
                call_id,
                status,
                summary,
                diff,
                ..
            } => {
                self.write_result(&call_id, status, &summary);
                self.write_diff(&diff.unwrap_or_default(), MAX_RESULT_DIFF_LINES);
            }
            Event::Notice(text) => {
                self.write_diagnostic(Style::Magenta, &format!("  note: {text}"))
            }
            Event::FixAttempt(text) => self.write_line(
                Style::Plain,
                &format!("  {}", text::format_preview(&text, MAX_TITLE_CHARS)),
            ),
            Event::TurnEnded {
                changed_files,
                verdict,
                used_tokens,
                context_window,
            } => {
                if !changed_files.is_empty() {
                    let list = text::format_list(&changed_files, MAX_CHANGED_FILES);
                    self.write_line(Style::Plain, &format!("  changed: {list}"));
                }
                if let Some(verdict) = verdict {
                    let style = if verdict.has_passed() {
                        Style::Green
                    } else {
                        Style::Magenta
                    };
                    self.write_line(style, &format!("  {verdict}"));
                }
                self.write_line(
                    Style::Dim,
                    &format!("  [ctx {used_tokens}/{context_window}]"),
                );
            }
        }
    }

    pub fn write_line(&mut self, style: Style, line: &str) {
        self.flush_pending();
        self.screen.write_line(style, line);
    }

    /// Writes an error or a notice to stderr, or to the screen if both are terminals.
    pub fn write_diagnostic(&mut self, style: Style, line: &str) {
        if self.screen.stream.is_terminal() && Stream::Stderr.is_terminal() {
            self.write_line(style, line);
            return;
        }
        self.flush_pending();
        self.screen.flush();
        Stream::Stderr.write(&(text::escape_controls(line) + "\n"));
    }

    pub fn write_diff(&mut self, unified_diff: &str, max_lines: usize) {
        let mut lines = diff::number_lines(unified_diff);
        for (style, line) in lines.by_ref().take(max_lines) {
            let max_chars = if max_lines == usize::MAX {
                usize::MAX
            } else {
                MAX_RESULT_LINE_CHARS
            };
            self.write_line(style, &text::truncate_chars(&line, max_chars));
        }
        let omitted_count = lines.count();
        if omitted_count > 0 {
            let omitted = text::pluralize(omitted_count, "line");
            self.write_line(Style::Dim, &format!("      … {omitted} more: see /diff"));
        }
    }

    pub fn write_permission_request(&mut self, request: &PermissionRequest) {
        let (title, tool_name) = &self.last_call;
        let mut is_in_title = false;
        if let Detail::Text(text) = &request.detail
            && request.call_id.is_some()
            && self.call_at_cursor.is_some()
        {
            is_in_title = *title == format!("{tool_name}({text})");
            // The detail follows in full, so it replaces its preview.
            if !is_in_title && self.screen.has_cursor_control {
                self.screen.write_raw(&format!("\r{ERASE_TO_LINE_END}"));
                self.screen.write_text(Style::Cyan, "  ⚙ ");
                self.screen.write_text(Style::Plain, tool_name);
            }
        }
        self.end_activity();
        match &request.detail {
            Detail::None => {}
            Detail::Text(_) if is_in_title => {}
            Detail::Text(text) => {
                for line in text.split('\n') {
                    self.write_line(Style::Plain, &format!("    {line}"));
                }
            }
            Detail::Diff(diff) => self.write_diff(diff, usize::MAX),
        }
        self.write_line(
            Style::Bold,
            &format!("  {}", request.title.replace('\n', "␤")),
        );
    }

    /// Completes any partial output, and leaves the cursor at the start of a line.
    pub fn flush_pending(&mut self) {
        if let Some(markdown) = self.markdown.take() {
            self.screen.write_raw(&markdown.finish());
            self.screen.is_mid_line = false;
        }
        let output = std::mem::take(&mut self.command_output);
        let omitted_count = output.count_omitted_lines();
        if omitted_count > 0 {
            self.write_output_line(&format!(
                "… {} more",
                text::pluralize(omitted_count, "line")
            ));
        }
        for line in output.into_tail() {
            self.write_output_line(&line);
        }
        self.screen.clear_footer();
        self.screen.end_line();
        self.is_in_response = false;
        self.call_at_cursor = None;
        self.thinking_bytes = 0;
    }

    pub fn end_activity(&mut self) {
        self.status = Status::default();
        self.flush_pending();
    }

    pub fn format_status(&self) -> Option<String> {
        let mut status = format!("  {}", self.status.format()?);
        if let Some(line) = self.command_output.get_latest_line() {
            status += &format!(" · {}", line.trim());
        }
        Some(status)
    }

    fn write_response_text(&mut self, text: &str) {
        if !self.is_in_response {
            self.flush_pending();
            self.screen.write_text(Style::Heading, RESPONSE_LABEL);
            if self.screen.has_styles {
                self.markdown = Some(MarkdownRenderer::new(
                    self.screen.get_width(),
                    RESPONSE_LABEL.len(),
                ));
            }
            self.is_in_response = true;
            self.status.set_activity(Activity::Writing);
        }
        let text = text.replace('\r', "");
        match &mut self.markdown {
            Some(markdown) => self
                .screen
                .write_raw(&markdown.push(&text::escape_controls(&text))),
            None => self.screen.write_text(Style::Plain, &text),
        }
    }

    fn write_thinking(&mut self, thinking: &str) {
        if self.thinking_bytes == 0 {
            self.flush_pending();
            self.screen.write_text(Style::Dim, "  thinking: ");
            self.status.set_activity(Activity::Thinking);
        }
        if let Some(remaining_bytes) = MAX_THINKING_BYTES.checked_sub(self.thinking_bytes) {
            let prefix = &thinking[..thinking.floor_char_boundary(remaining_bytes)];
            self.screen
                .write_text(Style::Dim, &prefix.replace(['\n', '\r'], " "));
            if thinking.len() > remaining_bytes {
                self.screen.write_text(Style::Dim, "…\n");
            }
        }
        self.thinking_bytes += thinking.len();
    }

    fn write_call(&mut self, call_id: String, tool_name: String, title: &str, is_repaired: bool) {
        self.flush_pending();
        let title = text::format_preview(title, MAX_TITLE_CHARS);
        let title = text::truncate_to_width(
            &title,
            self.screen.get_width() - 3 - self.call_indent.chars().count(),
        );
        self.screen
            .write_text(Style::Cyan, &format!("{}⚙ ", self.call_indent));
        self.screen.write_text(Style::Plain, &title);
        if is_repaired {
            self.screen.write_text(Style::Dim, " (repaired)");
        }
        self.call_at_cursor = Some(call_id);
        self.last_call = (title, tool_name);
    }

    fn write_output_line(&mut self, line: &str) {
        self.call_at_cursor = None;
        self.screen.write_line(Style::Dim, &format!("    {line}"));
    }

    fn write_result(&mut self, call_id: &str, status: CallStatus, summary: &str) {
        let style = if status == CallStatus::Succeeded {
            Style::Dim
        } else {
            Style::Red
        };
        let summary = text::format_preview(summary, MAX_SUMMARY_CHARS);
        if self.call_at_cursor.as_deref() == Some(call_id)
            && !self.command_output.has_partial_line()
        {
            self.screen.write_text(style, &format!(" → {summary}"));
        } else {
            self.write_line(style, &format!("{}  → {summary}", self.call_indent));
        }
        self.end_activity();
    }
}
