//! The line editor and its history.

use super::completion::EditorHelper;
use super::external_editor::edit_externally;
use super::keys::{ExitKey, KeyHandler};
use crate::agent::Services;
use crate::commands::{Command, CompletionSources};
use crate::frontend::terminal::{Pastes, Stream, Style, modes};
use crate::{atomic, text};
use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Event, EventHandler, KeyEvent};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use tokio::sync::Notify;

const CONTINUATION_PROMPT: &str = "  ";
const MAX_HISTORY_ENTRIES: usize = 1000;
/// A longer entry would slow every later start.
const MAX_HISTORY_ENTRY_BYTES: usize = 16 << 10;

pub enum EditorResult {
    Line(String),
    /// Shift-Tab was pressed with this draft.
    NextMode(String),
    Quit,
}

pub struct LineEditor {
    pastes: Pastes,
    editor: rustyline::Editor<EditorHelper, FileHistory>,
    history_path: PathBuf,
    exit_keys: Receiver<(ExitKey, String)>,
    key_pressed: Arc<Notify>,
}

impl LineEditor {
    pub fn new(registry: &[Command], services: &Services, pastes: Pastes) -> Result<Self> {
        let config = rustyline::Config::builder()
            .completion_type(CompletionType::List)
            .max_history_size(MAX_HISTORY_ENTRIES)?
            .build();
        let mut editor = rustyline::Editor::with_config(config)?;
        let workspace = &services.workspace;
        let sources = CompletionSources {
            workspace: workspace.clone(),
            model_client: services.model_client.clone(),
        };
        let key_pressed = Arc::new(Notify::new());
        editor.set_helper(Some(EditorHelper::new(
            registry,
            sources,
            Arc::clone(&key_pressed),
        )));
        let history_path = workspace
            .loom_home
            .join("history")
            .join(workspace.compute_key());
        // The file does not exist before the first line.
        let _ = editor.load_history(&history_path);

        let (sender, exit_keys) = mpsc::channel();
        for event in [
            Event::Any,
            Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')]),
        ] {
            let handler = KeyHandler::new(sender.clone(), pastes.clone());
            editor.bind_sequence(event, EventHandler::Conditional(Box::new(handler)));
        }
        Ok(Self {
            pastes,
            editor,
            history_path,
            exit_keys,
            key_pressed,
        })
    }

    /// Returns what is notified while the user types.
    pub fn key_notifier(&self) -> Arc<Notify> {
        Arc::clone(&self.key_pressed)
    }

    /// Blocks until the user enters a line, starting from `draft`.
    pub fn read_line(&mut self, first_prompt: &str, mut draft: String) -> EditorResult {
        let mut has_warned = false;
        // The earlier lines, each of which ended in a backslash.
        let mut continued_lines = String::new();
        loop {
            let prompt = if continued_lines.is_empty() {
                first_prompt
            } else {
                CONTINUATION_PROMPT
            };
            let result = self.read_physical_line(prompt, &std::mem::take(&mut draft));
            let prefix = std::mem::take(&mut continued_lines);
            match (result, self.exit_keys.try_recv().ok()) {
                (Ok(line), _) => {
                    if let Some(line) = line.strip_suffix('\\') {
                        continued_lines = format!("{prefix}{line}\n");
                        continue;
                    }
                    let line = self.pastes.expand(&(prefix + &line));
                    self.add_to_history(&line);
                    return EditorResult::Line(line);
                }
                (_, Some((ExitKey::ExternalEditor, line))) => {
                    draft = prefix + &line;
                    match edit_externally(&self.pastes.expand(&draft)) {
                        Ok(edited) => draft = edited,
                        Err(error) => print_message(&format!("error: {error:#}")),
                    }
                }
                (_, Some((ExitKey::ShiftTab, line))) => {
                    return EditorResult::NextMode(prefix + &line);
                }
                (_, Some((ExitKey::DoubleEscape, _))) if prefix.is_empty() => {
                    return EditorResult::Line("/rewind".into());
                }
                (_, Some((ExitKey::DoubleEscape, _))) => draft = prefix,
                (_, Some((ExitKey::CtrlC, line))) if !line.is_empty() => has_warned = false,
                (_, Some((ExitKey::CtrlC, _))) if has_warned => return EditorResult::Quit,
                (_, Some((ExitKey::CtrlC, _))) => {
                    has_warned = true;
                    print_message("(ctrl-c again, or ctrl-d, quits)");
                }
                (Err(ReadlineError::Interrupted), None) => {}
                (Err(ReadlineError::Io(error)), None) if error.kind() == ErrorKind::InvalidData => {
                    print_message("error: that input is not UTF-8: check the terminal's encoding");
                }
                (Err(_), None) => return EditorResult::Quit,
            }
        }
    }

    fn read_physical_line(&mut self, prompt: &str, draft: &str) -> rustyline::Result<String> {
        if modes::is_dumb_terminal() {
            // There rustyline relies on the terminal's own line editing.
            let line =
                modes::run_in_original_mode(|| self.editor.readline(&format!("{prompt}{draft}")))?;
            return Ok(format!("{draft}{line}"));
        }
        self.editor
            .readline_with_initial(&(prompt, &Style::Heading.paint(prompt)), (draft, ""))
    }

    /// Ignores a failure: the session reports a home directory that cannot be written.
    pub fn add_to_history(&mut self, line: &str) {
        if line.len() > MAX_HISTORY_ENTRY_BYTES {
            return;
        }
        if let Ok(true) = self.editor.add_history_entry(line) {
            let _ = self
                .history_path
                .parent()
                .map(atomic::create_private_directory);
            let _ = self.editor.append_history(&self.history_path);
        }
    }
}

fn print_message(message: &str) {
    Stream::Stderr.write(&(text::escape_controls(message) + "\n"));
}
