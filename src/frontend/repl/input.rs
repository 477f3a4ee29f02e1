//! The source of the read loop's lines: the line editor on a terminal, or else stdin.

use super::editor::{EditorResult, LineEditor};
use crate::agent::Agent;
use crate::commands::Command;
use crate::event::{Cancelled, Frontend};
use crate::frontend::stdin::PipedInput;
use crate::frontend::terminal::{Console, Style};
use crate::text;
use anyhow::Result;
use tokio::task::spawn_blocking;
use unicode_width::UnicodeWidthStr;

pub enum LineSource {
    Editor(Box<LineEditor>),
    Pipe(Box<PipedInput>),
}

impl LineSource {
    pub fn new(registry: &[Command], agent: &Agent, console: &Console) -> Result<Self> {
        if console.is_interactive() {
            Ok(Self::Editor(Box::new(LineEditor::new(
                registry,
                agent.services(),
                console.input.pastes.clone(),
            )?)))
        } else {
            Ok(Self::Pipe(Box::new(PipedInput::new())))
        }
    }

    /// Returns the next line, or `None` at the end of the input.
    /// The source moves to another thread for the read, and is returned with the line.
    pub async fn read_line(
        self,
        agent: &mut Agent,
        console: &Console,
    ) -> Result<(Option<String>, Self)> {
        match self {
            Self::Editor(editor) => read_typed_line(editor, agent, console).await,
            Self::Pipe(mut input) => {
                let read = spawn_blocking(move || Ok((input.read_line()?, Self::Pipe(input))));
                tokio::select! {
                    result = read => result?,
                    _ = tokio::signal::ctrl_c() => Err(Cancelled.into()),
                }
            }
        }
    }
}

const MAX_ECHOED_CHARS: usize = 400;

/// Shows a `line` that was not typed at the prompt, as if it had been.
pub fn echo_line(line: &str, agent: &Agent, console: &Console) {
    console.print_line(
        Style::Plain,
        &format!(
            "\n{}{}",
            format_prompt(agent),
            text::truncate_chars(line, MAX_ECHOED_CHARS)
        ),
    );
}

fn format_prompt(agent: &Agent) -> String {
    format!("{} ❯ ", agent.services().policy.mode())
}

/// Returns the oldest queued line, or else the one that the user types.
async fn read_typed_line(
    mut editor: Box<LineEditor>,
    agent: &mut Agent,
    console: &Console,
) -> Result<(Option<String>, LineSource)> {
    if let Some(line) = console.input.queue.take_oldest() {
        echo_line(&line, agent, console);
        editor.add_to_history(&line);
        return Ok((Some(line), LineSource::Editor(editor)));
    }
    console.print_line(Style::Plain, "");
    let mut draft = console.input.take_draft();
    loop {
        let result;
        (result, editor) = run_editor(editor, draft, agent).await?;
        draft = match result {
            EditorResult::Line(line) => return Ok((Some(line), LineSource::Editor(editor))),
            EditorResult::Quit => return Ok((None, LineSource::Editor(editor))),
            EditorResult::NextMode(draft) => draft,
        };
        let shown_text = format_prompt(agent) + &draft;
        console.erase_rows(
            shown_text
                .split('\n')
                .map(|line| line.width() / console.get_width() + 1)
                .sum(),
        );
        let policy = &agent.services().policy;
        policy.set_mode(policy.mode().get_next_in_cycle());
    }
}

/// While the user types, `agent` fills the server's cache.
async fn run_editor(
    mut editor: Box<LineEditor>,
    draft: String,
    agent: &mut Agent,
) -> Result<(EditorResult, Box<LineEditor>)> {
    let prompt = format_prompt(agent);
    let key_pressed = editor.key_notifier();
    let read = spawn_blocking(move || (editor.read_line(&prompt, draft), editor));
    let keep_cache_current = async {
        loop {
            agent.start_prefill().await;
            key_pressed.notified().await;
        }
    };
    let result = tokio::select! {
        biased;
        result = read => result?,
        never = keep_cache_current => never,
    };
    if !matches!(result.0, EditorResult::NextMode(_)) {
        agent.finish_prefill();
    }
    Ok(result)
}
