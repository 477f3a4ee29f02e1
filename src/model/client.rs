//! The client of one server. It holds no state of a conversation.

use super::http::{HttpClient, LineReader};
use super::stream::ResponseStream;
use super::{
    ChatRequest, InstalledModel, LoadedModel, ModelDetails, ModelError, ModelInfo, ServerErrorKind,
};
use super::{address, ollama, openai, prompted_tools};
use crate::config::Config;
use crate::event::EventSink;
use crate::message::Arguments;
use reqwest::RequestBuilder;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Ollama,
    OpenAi,
}

#[derive(Clone)]
pub struct ModelClient {
    http: HttpClient,
    /// Set by the first successful `detect_protocol`.
    protocol: Arc<OnceLock<Protocol>>,
    sampling_options: Arguments,
    keep_alive: Duration,
}

impl ModelClient {
    /// Sends no request.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let url = address::parse_address(config.host.as_deref().unwrap_or_default())?;
        Ok(Self {
            http: HttpClient::new(url)?,
            protocol: Arc::default(),
            sampling_options: config.options.clone(),
            keep_alive: config.keep_alive(),
        })
    }

    /// The server's address, without a password.
    pub fn address(&self) -> &str {
        &self.http.address
    }

    /// The detected protocol. It is `Ollama` before the first request.
    pub fn protocol(&self) -> Protocol {
        self.protocol.get().copied().unwrap_or(Protocol::Ollama)
    }

    /// Prefers Ollama's native API to its `/v1`, since only the native API can set the window.
    pub async fn detect_protocol(&self, events: &dyn EventSink) -> Result<Protocol, ModelError> {
        if let Some(protocol) = self.protocol.get() {
            return Ok(*protocol);
        }
        if !self.http.has_v1_suffix {
            return Ok(Protocol::Ollama);
        }
        let protocol = match self.get_ollama_version(events).await {
            Ok(_) => Protocol::Ollama,
            Err(error @ (ModelError::Unreachable { .. } | ModelError::NoResponse { .. })) => {
                return Err(error);
            }
            Err(_) => Protocol::OpenAi,
        };
        Ok(*self.protocol.get_or_init(|| protocol))
    }

    pub async fn get_ollama_version(&self, events: &dyn EventSink) -> Result<String, ModelError> {
        ollama::get_version(&self.http, events).await
    }

    /// Returns the models that can chat, newest first on Ollama.
    pub async fn list_models(
        &self,
        events: &dyn EventSink,
    ) -> Result<Vec<InstalledModel>, ModelError> {
        match self.detect_protocol(events).await? {
            Protocol::Ollama => ollama::list_models(&self.http, events).await,
            Protocol::OpenAi => openai::list_models(&self.http, events).await,
        }
    }

    /// Returns an empty list if the server does not report its loaded models.
    pub async fn list_loaded_models(&self, events: &dyn EventSink) -> Vec<LoadedModel> {
        match self.protocol() {
            Protocol::Ollama => ollama::list_loaded_models(&self.http, events).await,
            Protocol::OpenAi => Vec::new(),
        }
    }

    pub async fn find_loaded_model(
        &self,
        name: &str,
        events: &dyn EventSink,
    ) -> Option<LoadedModel> {
        let models = self.list_loaded_models(events).await;
        models
            .into_iter()
            .find(|model| super::is_same_model(&model.name, name))
    }

    pub async fn describe_model(
        &self,
        name: &str,
        events: &dyn EventSink,
    ) -> Result<ModelDetails, ModelError> {
        let result = match self.detect_protocol(events).await? {
            Protocol::Ollama => ollama::describe_model(&self.http, name, events).await,
            Protocol::OpenAi => openai::describe_model(&self.http, name, events).await,
        };
        match result {
            Ok(details) => Ok(details),
            Err(error) => Err(self.explain_unknown_model(error, name, events).await),
        }
    }

    /// Pulls the model `name` into Ollama, and reports the progress to `events`.
    pub async fn pull_model(&self, name: &str, events: &dyn EventSink) -> Result<(), ModelError> {
        ollama::pull_model(&self.http, name, events).await
    }

    pub async fn start_chat(
        &self,
        model: &ModelInfo,
        request: &ChatRequest<'_>,
        events: &dyn EventSink,
    ) -> Result<ResponseStream<'_>, ModelError> {
        match self
            .http
            .send_with_retries(self.build_chat_request(model, request), events)
            .await
        {
            Ok(response) => Ok(ResponseStream::new(
                LineReader::new(response),
                &self.http,
                self.protocol(),
            )),
            Err(error) => Err(self.explain_unknown_model(error, &model.name, events).await),
        }
    }

    /// Returns a future that sends `request` once, to fill the server's cache.
    /// It yields the server's token count for the prompt.
    pub fn prefill(
        &self,
        model: &ModelInfo,
        request: &ChatRequest,
    ) -> impl Future<Output = Result<usize, ModelError>> + Send + use<> {
        let request = self.build_chat_request(model, request);
        let http = self.http.clone();
        let protocol = self.protocol();
        let mut model = model.clone();
        async move {
            let response = http.send_once(request).await?;
            let mut stream = ResponseStream::new(LineReader::new(response), &http, protocol);
            while stream.read_delta(&mut model).await?.is_some() {}
            Ok(stream.into_summary().usage.prompt_tokens)
        }
    }

    fn build_chat_request(&self, model: &ModelInfo, request: &ChatRequest) -> RequestBuilder {
        if model.capabilities.tools || request.tools.is_empty() {
            return self.encode_chat_request(model, request);
        }
        let messages = prompted_tools::rewrite_messages(request.messages);
        let rewritten = ChatRequest {
            system_prompt: &prompted_tools::build_system_prompt(
                request.system_prompt,
                request.tools,
            ),
            messages: &messages.iter().collect::<Vec<_>>(),
            tools: &[],
            ..*request
        };
        self.encode_chat_request(model, &rewritten)
    }

    fn encode_chat_request(&self, model: &ModelInfo, request: &ChatRequest) -> RequestBuilder {
        let options = &mut self.sampling_options.clone();
        if let Some(sampling) = request.sampling {
            options.insert("temperature".into(), sampling.temperature.into());
            options.insert("seed".into(), sampling.seed.into());
        }
        let (path, body) = match self.protocol() {
            Protocol::Ollama => (
                "/api/chat",
                ollama::encode_request(model, request, options, self.keep_alive),
            ),
            Protocol::OpenAi => (
                "/v1/chat/completions",
                openai::encode_request(model, request, options),
            ),
        };
        // Serialization fails only for a map key that is not a string, and no request has one.
        let body = body.unwrap_or_default();
        tracing::debug!(body = %String::from_utf8_lossy(&body), "request");
        self.http.build_request(path, Some(body))
    }

    /// Adds the installed models to an `error` that reports an unknown model.
    async fn explain_unknown_model(
        &self,
        error: ModelError,
        name: &str,
        events: &dyn EventSink,
    ) -> ModelError {
        if error.server_error_kind() != Some(&ServerErrorKind::UnknownModel) {
            return error;
        }
        let models = self.list_models(events).await.unwrap_or_default();
        ModelError::ModelNotFound {
            name: name.into(),
            installed_names: models.into_iter().map(|model| model.name).collect(),
            can_pull: self.protocol() == Protocol::Ollama,
        }
    }
}
