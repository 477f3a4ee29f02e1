//! The agent: one conversation with a model. `turn.rs` has its main loop.
//!
//! `docs/architecture.md` says which type owns which state.

mod attachments;
mod authorization;
mod chat;
mod check_runs;
mod command_paths;
mod compactor;
mod error;
mod executor;
mod fix_search;
mod fixing;
mod hints;
mod history;
mod intent;
mod jobs;
pub mod model_selection;
mod progress;
mod prompts;
mod recovery;
mod response;
mod rewind;
mod services;
mod subagent;
mod turn;
mod verification;

pub use attachments::Prompt;
pub use error::{AgentError, StopReason};
pub use history::{FileDiff, HistoryDirection};
pub use services::{Services, UsageTotals};
pub use turn::TurnResult;

use crate::config::{Profile, ThinkingLevel};
use crate::context::{ContextWindow, system_prompt};
use crate::conversation::{ModelChoice, Record};
use crate::event::{Activity, Event, EventSink, TurnContext};
use crate::message::FRAME_TOKENS;
use crate::model::{ChatRequest, ModelInfo, Protocol};
use crate::repair::RepairMode;
use crate::session::{Session, SessionInfo};
use crate::tools::ToolRegistry;
use crate::{mcp, tokens};
use chat::Chat;
use compactor::Compactor;
use executor::Executor;
use model_selection::SelectedModel;
use std::rc::Rc;

pub struct Agent {
    services: Rc<Services>,
    session: Session,
    model: ModelInfo,
    tools: ToolRegistry,
    window: ContextWindow,
    has_mcp_tools: bool,
    is_subagent: bool,
    hint_search: Option<hints::HintSearch>,
    /// The next turn reports these, since MCP tools may be registered while the user types.
    pending_warnings: Vec<String>,
}

impl Agent {
    /// Returns an agent with a new session. It sends no request.
    pub fn new(services: Rc<Services>) -> Self {
        let model = ModelInfo::from_config(&services.config);
        Self {
            session: Session::new(&services.workspace),
            tools: ToolRegistry::with_built_in_tools(),
            window: ContextWindow::new(model.requested_context_window),
            has_mcp_tools: false,
            is_subagent: false,
            hint_search: None,
            pending_warnings: Vec::new(),
            model,
            services,
        }
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn model(&self) -> &ModelInfo {
        &self.model
    }

    pub fn tools(&self) -> &ToolRegistry {
        &self.tools
    }

    pub fn window(&self) -> &ContextWindow {
        &self.window
    }

    pub fn count_used_tokens(&self) -> usize {
        self.window.count_used_tokens(self.session.messages())
    }

    pub fn get_profile(&self) -> Profile {
        self.services.get_profile(&self.model)
    }

    pub fn set_thinking_level(&mut self, level: ThinkingLevel) {
        self.model.thinking_level = Some(level);
    }

    /// Selects the model unless that is done. After a failure the agent is still usable.
    pub async fn ensure_connected(&mut self, context: &TurnContext<'_>) -> Result<(), AgentError> {
        if self.model.is_connected {
            return Ok(());
        }
        context.emit(Event::Waiting(Activity::Connecting));
        let stored = self.session.conversation().model().cloned();
        if let Some(stored) = &stored
            && let Some(selected) =
                model_selection::select_stored_model(&self.services, stored, context).await?
        {
            self.set_model(selected, context);
            return Ok(());
        }
        match model_selection::select_initial_model(&self.services, context).await {
            Ok(selected) => {
                if let Some(stored) = stored
                    && !self.services.config.is_model_from_flag
                {
                    context.notify(format!(
                        "this session's model {} is not available, so it continues with {}",
                        stored.name, selected.details.name
                    ));
                }
                self.set_model(selected, context);
                Ok(())
            }
            Err(error) => {
                self.update_system_prompt(context);
                Err(error)
            }
        }
    }

    /// Continues the conversation with the model `name`.
    pub async fn switch_model(
        &mut self,
        name: &str,
        context: &TurnContext<'_>,
    ) -> Result<(), AgentError> {
        let selected = model_selection::select_named_model(&self.services, name, context).await?;
        self.has_mcp_tools = false;
        self.set_model(selected, context);
        self.record_model(context);
        Ok(())
    }

    /// Starts a new session. The old one stays resumable.
    pub fn clear_session(&mut self, events: &dyn EventSink) {
        self.session = Session::new(&self.services.workspace);
        self.has_mcp_tools = false;
        self.reset_context(self.window.size(), events);
    }

    pub fn resume_session(
        &mut self,
        info: &SessionInfo,
        events: &dyn EventSink,
    ) -> anyhow::Result<()> {
        if info.id != self.session.id() {
            self.session = Session::open(&self.services.workspace, info, events)?;
            history::recover_interrupted_call(&self.services, &mut self.session, events);
            if self
                .session
                .conversation()
                .model()
                .is_some_and(|stored| *stored != self.get_model_choice())
            {
                self.model.is_connected = false;
                self.has_mcp_tools = false;
            }
            self.reset_context(self.window.size(), events);
        }
        Ok(())
    }

    pub fn fork_session(&mut self) -> anyhow::Result<()> {
        self.session.fork(&self.services.workspace)
    }

    /// Replaces the session, which must still be empty, by one that is marked as a script's.
    pub fn start_script_session(&mut self) {
        self.session = Session::for_script(&self.services.workspace);
    }

    /// Returns the difference between the first and the last state of each changed file.
    pub fn compute_session_diffs(&self) -> Vec<FileDiff> {
        history::compute_diffs(&self.services, self.session.conversation())
    }

    /// Compacts as an undo entry of its own, and returns a report.
    /// After an error the conversation is unchanged.
    pub async fn compact(
        &mut self,
        focus: &str,
        context: &TurnContext<'_>,
    ) -> Result<String, AgentError> {
        if !self.create_compactor(context).can_free_tokens() {
            return Ok(compactor::NOTHING_TO_COMPACT.into());
        }
        self.prepare_requests(context).await?;
        self.create_compactor(context).compact_manually(focus).await
    }

    /// Waits for the MCP servers, and registers their tools unless that is done.
    pub async fn ensure_mcp_tools(&mut self, context: &TurnContext<'_>) -> Result<(), AgentError> {
        if !self.has_mcp_tools {
            self.refresh_mcp_tools(context).await?;
        }
        Ok(())
    }

    /// A changed tool list invalidates the server's cache, so only the user's command repeats this.
    pub async fn refresh_mcp_tools(&mut self, context: &TurnContext<'_>) -> Result<(), AgentError> {
        if self.services.mcp.is_starting() {
            context.emit(Event::Waiting(Activity::StartingMcpServers));
            context
                .run_cancellable(self.services.mcp.wait_until_ready(mcp::STARTUP_WAIT))
                .await?;
        }
        self.register_mcp_tools();
        Ok(())
    }

    /// Sends the conversation in the background if the server's cache lacks it. It emits no event.
    pub async fn start_prefill(&mut self) {
        // A cloud model charges for each request.
        if !self.model.is_connected || self.model.is_cloud {
            return;
        }
        if !self.has_mcp_tools {
            self.services.mcp.wait_until_ready(mcp::STARTUP_WAIT).await;
            if self.services.mcp.is_starting() {
                return;
            }
            self.register_mcp_tools();
        }
        let client = &self.services.model_client;
        let is_unloaded = client.protocol() == Protocol::Ollama
            && self
                .window
                .cache
                .has_expired(self.services.config.keep_alive());
        if (self.window.cache.is_current() && !is_unloaded)
            || !self.window.fits(self.count_used_tokens())
        {
            return;
        }
        if is_unloaded {
            self.model.is_loaded = false;
        }
        let request = ChatRequest {
            system_prompt: &self.session.conversation().system_prompt().text,
            messages: &self
                .session
                .messages()
                .iter()
                .map(Rc::as_ref)
                .collect::<Vec<_>>(),
            tools: &self.tools.schemas(),
            max_tokens: 1,
            response_schema: None,
            sampling: None,
        };
        self.window
            .cache
            .start_prefill(client, &self.model, &request);
    }

    /// Takes the count of a finished prefill. Call this before the conversation changes.
    pub fn finish_prefill(&mut self) {
        if let Some(token_count) = self.window.cache.take_prefill_count() {
            self.window
                .observe_count(self.session.messages(), token_count);
            self.window.cache.cached_tokens = self.count_used_tokens();
            self.model.is_loaded = true;
        }
    }

    /// Completes the fixed part of every request: the model, the system prompt and the tools.
    async fn prepare_requests(&mut self, context: &TurnContext<'_>) -> Result<(), AgentError> {
        self.ensure_connected(context).await?;
        self.ensure_mcp_tools(context).await?;
        self.services.mcp.report_failures(context);
        context.notify_all(std::mem::take(&mut self.pending_warnings));
        Ok(())
    }

    fn set_model(&mut self, selected: SelectedModel, events: &dyn EventSink) {
        self.model = self
            .model
            .with_details(selected.details, selected.context_window);
        tracing::info!(model = ?self.model, profile = %self.get_profile(), "selected model");
        self.tools.set_profile(self.get_profile());
        self.reset_context(selected.context_window, events);
    }

    fn get_model_choice(&self) -> ModelChoice {
        ModelChoice {
            name: self.model.name.clone(),
            context_window: self.model.requested_context_window,
        }
    }

    /// Stores the model in the session, unless it is the stored one.
    fn record_model(&mut self, events: &dyn EventSink) {
        let choice = self.get_model_choice();
        if self.model.is_connected && self.session.conversation().model() != Some(&choice) {
            self.session.append(Record::Model(choice), events);
        }
    }

    /// For a new session or model, of which the server has nothing cached.
    fn reset_context(&mut self, window_size: usize, events: &dyn EventSink) {
        self.window.reset(window_size);
        self.update_system_prompt(events);
    }

    /// A conversation keeps its system prompt, unless that describes another directory.
    fn update_system_prompt(&mut self, events: &dyn EventSink) {
        let Services {
            workspace, skills, ..
        } = &*self.services;
        let described_directory = &self
            .session
            .conversation()
            .system_prompt()
            .working_directory;
        if self.session.messages().is_empty()
            || *described_directory != workspace.working_directory.to_string_lossy()
        {
            let mut warnings = Vec::new();

            let prompt = system_prompt::build_system_prompt(
                workspace,
                skills,
                self.window.size(),
                self.get_profile(),
                &mut warnings,
            );
            for warning in warnings {
                self.services.warn_once(warning, events);
            }
            self.session.append(Record::System(prompt), events);
        }
        self.update_fixed_tokens();
    }

    fn register_mcp_tools(&mut self) {
        let mut warnings = Vec::new();
        self.tools.set_external_tools(
            self.services
                .mcp
                .build_tools(self.window.size(), &mut warnings),
        );
        self.has_mcp_tools = true;
        self.pending_warnings = warnings;
        self.update_fixed_tokens();
    }

    fn update_fixed_tokens(&mut self) {
        let system_tokens =
            FRAME_TOKENS + tokens::estimate(&self.session.conversation().system_prompt().text);
        self.window
            .set_fixed_tokens(system_tokens + self.tools.estimate_tokens());
    }

    fn get_repair_mode(&self) -> RepairMode {
        RepairMode::new(&self.services.config, self.get_profile())
    }

    fn create_executor<'a>(&'a mut self, context: &'a TurnContext<'a>) -> Executor<'a> {
        Executor {
            repair_mode: self.get_repair_mode(),
            services: &self.services,
            model: &self.model,
            context_window: self.window.size(),
            is_subagent: self.is_subagent,
            tools: &self.tools,
            session: &mut self.session,
            context,
        }
    }

    fn create_compactor<'a>(&'a mut self, context: &'a TurnContext<'a>) -> Compactor<'a> {
        Compactor {
            chat: Chat {
                services: &self.services,
                tools: &self.tools,
                model: &mut self.model,
                context,
            },
            session: &mut self.session,
            window: &mut self.window,
        }
    }
}
