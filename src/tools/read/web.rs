//! Downloads a URL for `read_file`, with approval for each host on the way, and converts it to text.

use super::html;
use crate::approval::{self, Denial, HostPurpose, Permission};
use crate::event::{Activity, Event, EventSink};
use crate::host::Destination;
use crate::model::http;
use crate::text;
use crate::tools::{ExecutionContext, ToolError};
use anyhow::{Context, Result, anyhow, ensure};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION, USER_AGENT};
use reqwest::{Response, Url};
use std::time::Duration;

const MAX_BODY_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Returns `None` if `path` is not meant as a URL.
pub fn parse_url(path: &str) -> Option<Result<Url>> {
    let (scheme, _) = path.trim().split_once("://")?;
    let is_http = ["http", "https"]
        .iter()
        .any(|known| scheme.eq_ignore_ascii_case(known));
    is_http.then(|| Url::parse(path.trim()).context("the URL is not valid"))
}

pub async fn download_text(
    mut url: Url,
    context: ExecutionContext<'_>,
) -> Result<String, ToolError> {
    for _ in 0..=MAX_REDIRECTS {
        let destination = authorize_host(&url, context).await?;
        context.turn.emit(Event::Waiting(Activity::Downloading));
        let response = context
            .turn
            .run_cancellable(send_request(&url, &destination))
            .await?
            .with_context(|| format!("cannot read {url}"))?;
        let location = response.headers().get(LOCATION);
        let Some(location) = location.filter(|_| response.status().is_redirection()) else {
            return read_body(response, context).await;
        };
        url = url
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .context("the server redirects to an invalid URL")?;
    }
    Err(anyhow!("the server redirects more than {MAX_REDIRECTS} times.").into())
}

async fn authorize_host(
    url: &Url,
    context: ExecutionContext<'_>,
) -> Result<Destination, ToolError> {
    let destination = Destination::from_url(url)
        .filter(|_| matches!(url.scheme(), "http" | "https"))
        .with_context(|| format!("{url} is not an http or https URL."))?;
    if destination.is_forbidden() {
        return Err(anyhow!(
            "{destination} is a link-local or metadata address, which loom never reads."
        )
        .into());
    }
    let purpose = HostPurpose::Download(url.as_str());
    match approval::request_host(
        context.policy,
        context.call_id,
        &destination,
        purpose,
        context.turn,
    )
    .await?
    {
        Permission::Denied(Denial::NonInteractive) => {
            Err(ToolError::HostNeedsApproval(destination.to_rule().into()))
        }
        Permission::Denied(denial) => Err(ToolError::Denied(denial)),
        _ => Ok(destination),
    }
}

async fn send_request(url: &Url, destination: &Destination) -> Result<Response> {
    let mut builder = http::create_client_builder(url).timeout(TIMEOUT);
    let uses_proxy = !destination.is_loopback()
        && Matcher::from_env()
            .intercept(&url.as_str().parse()?)
            .is_some();
    if !uses_proxy {
        let addresses = destination.resolve_addresses().await?;
        builder = builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    }
    let request = builder
        .build()?
        .get(url.clone())
        .header(USER_AGENT, concat!("loom/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, "text/markdown, text/*;q=0.9, */*;q=0.5");
    Ok(request.send().await?)
}

async fn read_body(
    mut response: Response,
    context: ExecutionContext<'_>,
) -> Result<String, ToolError> {
    let url = response.url().clone();
    if !response.status().is_success() {
        return Err(anyhow!(
            "cannot read {url}: the server reports {}",
            response.status()
        )
        .into());
    }
    let content_type = response.headers().get(CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let mut body = Vec::new();
    while let Some(chunk) = context
        .turn
        .run_cancellable(response.chunk())
        .await?
        .with_context(|| format!("cannot read {url}"))?
    {
        body.extend(chunk);
        if body.len() > MAX_BODY_BYTES {
            let limit = text::format_size(MAX_BODY_BYTES as u64);
            return Err(anyhow!("{url} is over {limit}. Download it with bash.").into());
        }
    }
    let convert = move |_: &_| convert_to_text(&body, &content_type);
    Ok(context.turn.run_blocking(convert).await??)
}

fn convert_to_text(body: &[u8], content_type: &str) -> Result<String> {
    let (_, charset) = content_type.split_once("charset=").unwrap_or_default();
    let encoding = encoding_rs::Encoding::for_label(charset.trim_matches('"').as_bytes());
    let text = encoding.unwrap_or(encoding_rs::UTF_8).decode(body).0;
    ensure!(
        !text.contains('\0'),
        "the page is binary data ({content_type}), not text."
    );
    if !content_type.contains("html") {
        return Ok(text.into_owned());
    }

    Ok(html::convert_to_text(&text))
}
