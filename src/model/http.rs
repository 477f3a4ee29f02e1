//! HTTP requests to one server: the API key, retries while it is busy, and line-based responses.

use super::address;
use super::error::{ModelError, ServerError};
use crate::event::{Activity, Event, EventSink};
use anyhow::Context;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

pub(super) const MAX_LINE_BYTES: usize = 32 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A chat request has no timeout, since a server can take any time to read a prompt.
const METADATA_TIMEOUT: Duration = Duration::from_secs(30);
const BUSY_STATUSES: [u16; 4] = [429, 502, 503, 504];
const MAX_BUSY_RETRIES: u32 = 4;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// Builds a client for `url` alone. It follows no redirect, and uses no proxy for loopback.
pub fn build_client(url: &Url) -> anyhow::Result<Client> {
    create_client_builder(url)
        .build()
        .context("cannot create an HTTP client")
}

/// Returns the settings of `build_client`.
pub fn create_client_builder(url: &Url) -> ClientBuilder {
    let mut builder = Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    if address::is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates would take longer than the rest of the start-up.
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// It has no `Debug`, since it holds credentials.
#[derive(Clone)]
pub(super) struct HttpClient {
    client: Client,
    /// Without a final `/v1`.
    base_url: String,
    api_key: Option<String>,
    /// The configured address without its user name and password.
    pub address: String,
    pub has_v1_suffix: bool,
}

impl HttpClient {
    pub fn new(mut url: Url) -> anyhow::Result<Self> {
        let key_variable = match url.host_str() {
            Some("ollama.com") => "OLLAMA_API_KEY",
            _ => "LOOM_API_KEY",
        };
        let api_key = std::env::var(key_variable)
            .ok()
            .map(|key| key.trim().to_owned());
        let has_v1_suffix = url.path().ends_with("/v1");
        let mut base_url = url.as_str().trim_end_matches('/');
        if has_v1_suffix {
            base_url = base_url.strip_suffix("/v1").unwrap_or(base_url);
        }
        let base_url = base_url.to_owned();
        let _ = url.set_password(None);
        let _ = url.set_username("");
        Ok(Self {
            client: build_client(&url)?,
            base_url,
            api_key: api_key.filter(|key| !key.is_empty()),
            address: url.as_str().trim_end_matches('/').to_owned(),
            has_v1_suffix,
        })
    }

    /// Builds a POST if there is a `body`, else a GET.
    pub fn build_request(&self, path: &str, body: Option<Vec<u8>>) -> RequestBuilder {
        let url = format!("{}{path}", self.base_url);
        let request = match body {
            Some(body) => self
                .client
                .post(url)
                .header(CONTENT_TYPE, "application/json")
                .body(body),
            None => self.client.get(url),
        };
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// Fetches metadata, such as a list of models.
    pub async fn fetch_json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<Value>,
        events: &dyn EventSink,
    ) -> Result<T, ModelError> {
        let body = body.map(|body| body.to_string().into_bytes());
        let request = self.build_request(path, body).timeout(METADATA_TIMEOUT);
        let response = self.send_with_retries(request, events).await?;
        response
            .json()
            .await
            .map_err(|error| ModelError::UnexpectedResponse {
                address: self.address.clone(),
                cause: format!("{path}: {}", format_root_cause(error)),
            })
    }

    /// Sends `request`, and retries it while the server is busy. An error status is an error.
    pub async fn send_with_retries(
        &self,
        request: RequestBuilder,
        events: &dyn EventSink,
    ) -> Result<Response, ModelError> {
        for retry_count in 0..MAX_BUSY_RETRIES {
            let response = self
                .send(request.try_clone().ok_or(ModelError::InvalidApiKey)?)
                .await?;
            let status = response.status().as_u16();
            if !BUSY_STATUSES.contains(&status) {
                return self.check_status(response).await;
            }
            let backoff = FIRST_RETRY_DELAY * (1 << retry_count);
            let delay = parse_retry_after(&response)
                .unwrap_or(backoff)
                .min(MAX_RETRY_DELAY);
            let seconds = delay.as_secs_f32();
            events.notify(format!(
                "the server is busy (HTTP {status}): trying again in {seconds:.1} s"
            ));
            events.emit(Event::Waiting(Activity::WaitingForBusyServer));
            tokio::time::sleep(delay).await;
        }
        self.send_once(request).await
    }

    /// An error status is an error.
    pub async fn send_once(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        self.check_status(self.send(request).await?).await
    }

    /// Removes the API key from `body`, since servers echo a rejected key.
    pub fn parse_error(&self, status: Option<u16>, body: &str) -> ServerError {
        match &self.api_key {
            Some(key) => ServerError::parse(status, &body.replace(key, "[key]")),
            None => ServerError::parse(status, body),
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        let start_time = Instant::now();
        let response = request
            .send()
            .await
            .map_err(|error| self.convert_error(error))?;
        tracing::info!(
            address = self.address,
            path = response.url().path(),
            status = response.status().as_u16(),
            elapsed = ?start_time.elapsed(),
            "http"
        );
        Ok(response)
    }

    async fn check_status(&self, response: Response) -> Result<Response, ModelError> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = LineReader::new(response).read_to_end().await;
        Err(self.parse_error(Some(status.as_u16()), &body).into())
    }

    fn convert_error(&self, error: reqwest::Error) -> ModelError {
        let address = self.address.clone();
        if error.is_connect() {
            ModelError::Unreachable {
                address,
                cause: format_root_cause(error),
                is_ollama: !self.has_v1_suffix,
            }
        } else {
            ModelError::NoResponse {
                address,
                cause: format_root_cause(error),
            }
        }
    }
}

/// Omits the URL, which may have a password.
fn format_root_cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url())
        .root_cause()
        .to_string()
}

fn parse_retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(value)
        .ok()?;
    Some(
        time.duration_since(jiff::Timestamp::now())
            .try_into()
            .unwrap_or_default(),
    )
}

pub(super) struct LineReader {
    response: Response,
    buffer: BytesMut,
    codec: AnyDelimiterCodec,
}

impl LineReader {
    pub fn new(response: Response) -> Self {
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
        Self {
            response,
            buffer: BytesMut::new(),
            codec,
        }
    }

    /// Returns the next line, trimmed, or `None` when the response ends or the connection fails.
    pub async fn read_line(&mut self) -> Result<Option<String>, ModelError> {
        let line = loop {
            match self.codec.decode(&mut self.buffer) {
                Ok(None) => {}
                result => break result,
            }
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.buffer.extend_from_slice(&chunk),
                Ok(None) => break self.codec.decode_eof(&mut self.buffer),
                Err(_) => return Ok(None),
            }
        };
        let line = line.map_err(|_| ModelError::LineTooLong)?;
        Ok(line.map(|line| String::from_utf8_lossy(line.trim_ascii()).into_owned()))
    }

    /// Returns the remaining lines joined by spaces, up to about `MAX_LINE_BYTES`.
    pub async fn read_to_end(&mut self) -> String {
        let mut text = String::new();
        while text.len() < MAX_LINE_BYTES
            && let Ok(Some(line)) = self.read_line().await
        {
            text.push_str(&line);
            text.push(' ');
        }
        text
    }
}
