//! A sub-agent: another `Agent` on the same services, which changes nothing and stores no session.
//!
//! It has its parent's system prompt and tools, so the server keeps those cached for both.

use super::{Agent, AgentError, Services};
use crate::context::ContextWindow;
use crate::conversation::{Record, SystemPrompt};
use crate::event::{Decision, Event, EventSink, Frontend, PermissionRequest, TurnContext};
use crate::model::ModelInfo;
use crate::session::Session;
use crate::text;
use crate::tools::{TaskRunner, ToolError, ToolOutput, ToolRegistry};
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

pub(super) const INSTRUCTION: &str = "\n[You are a sub-agent. You can only read, search and run read-only \
    commands. Only your final answer is passed on, so give all that you found in it, with paths and \
    line numbers.]";

/// What a sub-agent inherits.
pub(super) struct Parent<'a> {
    pub services: &'a Rc<Services>,
    pub model: &'a ModelInfo,
    pub tools: &'a ToolRegistry,
    pub system_prompt: &'a SystemPrompt,
    pub context_window: usize,
}

impl TaskRunner for Parent<'_> {
    fn run_task<'a>(
        &'a self,
        prompt: String,
        call_id: &'a str,
        context: &'a TurnContext<'a>,
    ) -> LocalBoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let frontend = NestedFrontend {
                parent: context.frontend,
                call_id,
            };
            let context = TurnContext {
                frontend: &frontend,
                cancel_token: context.cancel_token.clone(),
                steering: None,
            };
            let mut agent = self.create_agent(&context);
            let result = agent.run_turn(prompt.into(), &context).await;
            let summary = text::pluralize(agent.session.conversation().call_count(), "call");
            let output = match result.answer {
                Ok(answer) => ToolOutput::new(answer, format!("answered after {summary}")),
                Err(AgentError::Cancelled(cancelled)) => return Err(cancelled.into()),
                Err(error) => ToolOutput {
                    is_failure: true,
                    ..ToolOutput::new(
                        format!("Error: the sub-agent failed: {error}"),
                        error.to_string(),
                    )
                },
            };
            Ok(ToolOutput {
                declined_calls: result.declined_calls,
                ..output
            })
        })
    }
}

impl Parent<'_> {
    fn create_agent(&self, events: &dyn EventSink) -> Agent {
        let mut agent = Agent {
            session: Session::in_memory(&self.services.workspace),
            model: self.model.clone(),
            tools: self.tools.clone(),
            window: ContextWindow::new(self.context_window),
            has_mcp_tools: true,
            is_subagent: true,
            ..Agent::new(Rc::clone(self.services))
        };
        agent
            .session
            .append(Record::System(self.system_prompt.clone()), events);
        agent.update_fixed_tokens();
        agent.window.keep_only_fixed_cache();
        agent
    }
}

/// Passes a sub-agent's calls and questions on, as parts of the call `call_id`.
struct NestedFrontend<'a> {
    parent: &'a dyn Frontend,
    call_id: &'a str,
}

impl EventSink for NestedFrontend<'_> {
    fn emit(&self, event: Event) {
        match event {
            Event::Waiting(_) | Event::Progress(_) | Event::Notice(_) => self.parent.emit(event),
            Event::CallStarted { .. } | Event::CallFinished { .. } => {
                self.parent.emit(Event::Nested {
                    call_id: self.call_id.into(),
                    event: Box::new(event),
                })
            }
            _ => {}
        }
    }
}

impl Frontend for NestedFrontend<'_> {
    fn is_interactive(&self) -> bool {
        self.parent.is_interactive()
    }

    fn request_permission(&self, request: PermissionRequest) -> LocalBoxFuture<'_, Decision> {
        self.parent.request_permission(PermissionRequest {
            call_id: Some(self.call_id.into()),
            ..request
        })
    }
}
