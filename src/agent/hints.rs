//! Adds to a prompt the definitions that ranked search finds for it.

use super::Agent;
use crate::approval::Effect;
use crate::code::ranking::{self, Match};
use crate::event::{Cancelled, Event, EventSink, TurnContext};
use crate::message::{Message, Role};
use crate::repair::RepairMode;
use crate::tokens;
use crate::tools::{BuiltInTool, Search};
use std::path::Path;
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// A slower search still finishes in the background, which fills its cache for the next prompt.
const MAX_WAIT: Duration = Duration::from_millis(250);
const MAX_HINTS: usize = 3;
const MAX_HINT_TOKENS: usize = 90;
/// A further match is a hint only with this share of the best one's score.
const MIN_SCORE_RATIO: f32 = 0.7;

pub(super) struct HintSearch {
    handle: JoinHandle<anyhow::Result<Vec<Match>>>,
    /// `None` if the result is not for the current prompt.
    deadline: Option<Instant>,
}

impl Agent {
    /// Fills the cache of ranked search in the background.
    pub fn start_indexing(&mut self) {
        self.start_search(String::new(), None);
    }

    /// Starts the search for `prompt`, which `append_hints` completes.
    pub(super) fn start_hint_search(&mut self, prompt: &str) {
        if let Some(search) = &mut self.hint_search {
            search.deadline = None;
        }
        if ranking::is_searchable(prompt) {
            self.start_search(prompt.into(), Some(Instant::now() + MAX_WAIT));
        }
    }

    pub(super) async fn append_hints(
        &mut self,
        message: &mut Message,
        context: &TurnContext<'_>,
    ) -> Result<(), Cancelled> {
        let Some(HintSearch {
            handle,
            deadline: Some(deadline),
        }) = &mut self.hint_search
        else {
            return Ok(());
        };
        let Ok(result) = context
            .run_cancellable(tokio::time::timeout_at(*deadline, handle))
            .await?
        else {
            return Ok(());
        };
        self.hint_search = None;
        let matches = result.map_err(Into::into).flatten().unwrap_or_default();
        let hints = self.select_hints(&matches, message);
        if !hints.is_empty() {
            message.content += &format!("\n[Possibly related code:\n{}]", hints.join("\n"));
            context.emit(Event::HintsAdded(hints));
        }
        Ok(())
    }

    /// The new search follows an unfinished one, whose cache it then has.
    fn start_search(&mut self, text: String, deadline: Option<Instant>) {
        let services = &self.services;
        let is_denied = services
            .policy
            .check_deny_rules(Search::NAME, &Effect::None)
            .is_err();
        if is_denied || self.get_repair_mode() == RepairMode::Off {
            return;
        }
        let workspace = services.workspace.clone();
        let search = move || {
            let is_in_scope = |path: &Path| path.starts_with(&workspace.working_directory);
            ranking::find_matches(
                &text,
                MAX_HINTS,
                is_in_scope,
                &workspace,
                &CancellationToken::new(),
            )
        };
        let earlier_search = self.hint_search.take();
        let handle = tokio::spawn(async move {
            if let Some(earlier) = earlier_search {
                let _ = earlier.handle.await;
                if deadline.is_some_and(|deadline| deadline < Instant::now()) {
                    return Ok(Vec::new());
                }
            }
            tokio::task::spawn_blocking(search).await?
        });
        self.hint_search = Some(HintSearch { handle, deadline });
    }

    /// Returns nothing if the best match is uncertain, or in a file that `message` attaches.
    fn select_hints(&self, matches: &[Match], message: &Message) -> Vec<String> {
        let is_attached = |found: &Match| {
            let mut reads = message.file_reads.iter();
            reads.any(|read| read.has_all_lines() && Path::new(&read.path) == found.path)
        };
        let Some(best) = matches
            .first()
            .filter(|best| best.is_confident && !is_attached(best))
        else {
            return Vec::new();
        };
        let prompts = self
            .session
            .messages()
            .iter()
            .filter(|earlier| earlier.role == Role::User);
        let hints = matches
            .iter()
            .filter(|found| found.score >= MIN_SCORE_RATIO * best.score && !is_attached(found))
            .map(|found| found.format(&self.services.workspace))
            .filter(|hint| {
                !prompts
                    .clone()
                    .any(|earlier| earlier.content.contains(hint))
            });
        tokens::take_lines(hints, MAX_HINT_TOKENS)
    }
}
