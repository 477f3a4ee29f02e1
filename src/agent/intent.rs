//! Asks the model whether the user has requested a fix. The question extends the cached
//! conversation, and works in any language.

use super::chat::{Chat, RequestOptions};
use super::turn::TurnState;
use super::{Agent, AgentError};
use crate::event::{Activity, TurnContext};
use crate::message::{Message, Role};
use crate::repair::retry;
use serde_json::json;

const KEY: &str = "request";
const FIX_CHOICE: &str = "fix a bug";
/// An uncertain model takes the first choice, so that must be the one that changes nothing.
const CHOICES: [&str; 3] = ["information only", "another change", FIX_CHOICE];
const MAX_ANSWER_TOKENS: usize = 32;
const MAX_THINKING_TOKENS: usize = 1024;

impl Agent {
    /// Sends at most one request in a turn. An invalid answer means no.
    pub(super) async fn is_fix_requested(
        &mut self,
        state: &mut TurnState,
        context: &TurnContext<'_>,
    ) -> Result<bool, AgentError> {
        if let Some(is_requested) = state.verification.is_fix_requested {
            return Ok(is_requested);
        }
        // The prompt is quoted, since loom's own lines and messages follow it.
        let quote = crate::text::format_preview(&state.prompt, retry::MAX_QUOTED_PROMPT_CHARS);
        let question = Message::new(
            Role::User,
            format!(
                "My request was: {quote}\nWhat did my request ask for? Choose: {}.",
                CHOICES.join(", ")
            ),
        );
        let schema = retry::build_object_schema([(KEY, json!({"enum": CHOICES}))]);
        let options = RequestOptions {
            system_prompt: &self.session.conversation().system_prompt().text,
            messages: self.session.messages(),
            ephemeral_message: Some(&question),
            response_schema: Some(&schema),
            max_tokens: if self.model.may_think() {
                MAX_THINKING_TOKENS
            } else {
                MAX_ANSWER_TOKENS
            },
            activity: Activity::Thinking,
        };
        let mut chat = Chat {
            services: &self.services,
            tools: &self.tools,
            model: &mut self.model,
            context,
        };
        let result = chat.send_request(options).await;
        context.check_cancelled()?;
        if let Some(error) = result
            .error
            .filter(|error| matches!(error, AgentError::Model(_)))
        {
            return Err(error);
        }
        let text = result.parsed.text.trim();
        let answer = retry::extract_string(text, KEY)
            .unwrap_or_else(|| text.trim_matches(['"', '.']).into());
        let is_requested = answer.eq_ignore_ascii_case(FIX_CHOICE);
        state.verification.is_fix_requested = Some(is_requested);
        Ok(is_requested)
    }
}
