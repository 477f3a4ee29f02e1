//! loom's keys in the line editor.

use crate::frontend::terminal::Pastes;
use rustyline::{
    CharSearch, Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers,
    Movement, RepeatCount,
};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, PoisonError};

/// A key that ends the editing without submitting the line.
#[derive(Clone, Copy)]
pub enum ExitKey {
    CtrlC,
    ExternalEditor,
    ShiftTab,
    DoubleEscape,
}

/// Handles every key, since it must see all those of a paste.
pub struct KeyHandler {
    /// Gets an exit key and the current line, which rustyline's `Interrupted` error lacks.
    sender: Sender<(ExitKey, String)>,
    pastes: Pastes,
    /// The text so far, during a paste.
    paste: Mutex<Option<String>>,
}

impl KeyHandler {
    pub fn new(sender: Sender<(ExitKey, String)>, pastes: Pastes) -> Self {
        Self {
            sender,
            pastes,
            paste: Mutex::default(),
        }
    }

    /// Returns `None` if `key` is not part of a paste.
    fn handle_paste(&self, key: KeyEvent) -> Option<Cmd> {
        let mut state = self.paste.lock().unwrap_or_else(PoisonError::into_inner);
        if key.0 == KeyCode::BracketedPasteStart {
            *state = Some(String::new());
        }
        let paste = state.as_mut()?;
        match key {
            KeyEvent(KeyCode::Char(c), Modifiers::NONE) => paste.push(c),
            KeyEvent(KeyCode::Tab, _) => paste.push('\t'),
            KeyEvent(KeyCode::Enter, _) => paste.push('\r'),
            KeyEvent(KeyCode::Char('J'), Modifiers::CTRL) => paste.push('\n'),
            KeyEvent(KeyCode::BracketedPasteEnd, _) => {
                let text = state.take()?.replace("\r\n", "\n").replace('\r', "\n");
                return Some(Cmd::Insert(1, self.pastes.collapse(text)));
            }
            _ => {}
        }
        Some(Cmd::Noop)
    }

    fn exit(&self, key: ExitKey, context: &EventContext) -> Cmd {
        let _ = self.sender.send((key, context.line().to_owned()));
        Cmd::Interrupt
    }
}

impl ConditionalEventHandler for KeyHandler {
    fn handle(
        &self,
        event: &Event,
        _: RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        let key = *event.get(0)?;
        // Ctrl-X Ctrl-E is the only sequence.
        if event.get(1).is_some() {
            return Some(self.exit(ExitKey::ExternalEditor, context));
        }
        if let Some(command) = self.handle_paste(key) {
            return Some(command);
        }
        let line = context.line();
        let has_alt = key.1.contains(Modifiers::ALT);
        let has_ctrl = key.1.contains(Modifiers::CTRL);
        Some(match key.0 {
            KeyCode::Char('C') if has_ctrl => self.exit(ExitKey::CtrlC, context),
            KeyCode::Char('G') if has_ctrl => self.exit(ExitKey::ExternalEditor, context),
            KeyCode::BackTab => self.exit(ExitKey::ShiftTab, context),
            KeyCode::Char('J') if has_ctrl => Cmd::Newline,
            KeyCode::Enter if key.1 != Modifiers::NONE => Cmd::Newline,
            _ if (key.0 == KeyCode::Backspace || key == KeyEvent::ctrl('W'))
                && self
                    .pastes
                    .find_final_placeholder(&line[..context.pos()])
                    .is_some() =>
            {
                Cmd::Kill(Movement::ViCharSearch(1, CharSearch::Backward('[')))
            }
            _ if !line.is_empty() => return None,
            // rustyline reports only a second Esc. It takes a single one as Alt for the next key,
            // but on an empty line that was a late attempt to interrupt.
            KeyCode::Esc => self.exit(ExitKey::DoubleEscape, context),
            KeyCode::Char('D') if has_ctrl => Cmd::EndOfFile,
            KeyCode::Char(c) if has_alt && !has_ctrl => Cmd::Insert(1, c.into()),
            KeyCode::Up if has_alt => Cmd::PreviousHistory,
            _ => return None,
        })
    }
}
