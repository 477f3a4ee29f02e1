//! The sandbox's only way to the network: an HTTP proxy that decides by host, and decrypts nothing.

use crate::approval::HostPolicy;
use crate::host::Destination;
use anyhow::{Context, Result, bail, ensure};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use reqwest::Url;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
/// These concern the connection to the proxy.
const HOP_HEADERS: [&str; 4] = [
    "connection",
    "proxy-connection",
    "proxy-authorization",
    "keep-alive",
];

/// A connection that waits for a decision.
pub struct HostRequest {
    pub destination: Destination,
    /// True allows the connection. Dropping it denies.
    pub reply: oneshot::Sender<bool>,
}

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    hosts: HostPolicy,
    subscriber: Mutex<Option<mpsc::UnboundedSender<HostRequest>>>,
    /// The user's own proxy settings.
    upstream: Matcher,
}

/// The start of a client's request.
struct RequestHead {
    method: String,
    url: Url,
    /// Without `HOP_HEADERS`, and with a line ending after each.
    headers: Vec<u8>,
    /// The bytes that followed the head.
    body: Vec<u8>,
}

impl Proxy {
    /// Each of `listeners` on the first one's port is a proxy. Any other forwards its port to the
    /// machine's own loopback.
    pub(super) fn start(listeners: Vec<std::net::TcpListener>, hosts: HostPolicy) -> Result<Self> {
        let port = listeners
            .first()
            .context("its loopback has no free port")?
            .local_addr()?
            .port();
        let shared = Arc::new(Shared {
            hosts,
            subscriber: Mutex::default(),
            upstream: Matcher::from_env(),
        });
        for listener in listeners {
            listener.set_nonblocking(true)?;
            let forwarded_port = Some(listener.local_addr()?.port()).filter(|&other| other != port);
            tokio::spawn(accept_connections(
                TcpListener::from_std(listener)?,
                forwarded_port,
                Arc::clone(&shared),
            ));
        }
        Ok(Self { port, shared })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Returns the connections to hosts that are not allowed yet. Without a receiver they are denied.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<HostRequest> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self
            .shared
            .subscriber
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(sender);
        receiver
    }
}

async fn accept_connections(
    listener: TcpListener,
    forwarded_port: Option<u16>,
    shared: Arc<Shared>,
) {
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let shared = Arc::clone(&shared);
        tokio::spawn(async move {
            let mut server = match forwarded_port {
                Some(port) => shared.forward_port(port).await?,
                None => shared.handle_request(&mut client).await?,
            };
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await?;
            anyhow::Ok(())
        });
    }
}

impl Shared {
    async fn forward_port(&self, port: u16) -> Result<TcpStream> {
        let destination = Destination {
            host: "localhost".into(),
            port,
        };
        ensure!(self.hosts.is_allowed(&destination), "its rule was revoked");
        connect_to(&destination).await
    }

    /// Returns the connection to the server, or sends the client an error.
    async fn handle_request(&self, client: &mut TcpStream) -> Result<TcpStream> {
        let head = read_head(client).await?;
        let destination = Destination::from_url(&head.url).context("the request names no host")?;
        let is_allowed = self.authorize(&destination).await;
        tracing::info!(%destination, is_allowed, "proxy");
        let (status, cause) = if is_allowed {
            match self.send_request(&head, &destination, client).await {
                Ok(server) => return Ok(server),
                Err(error) => (
                    "502 Bad Gateway",
                    format!("cannot connect to {destination}: {error:#}"),
                ),
            }
        } else {
            (
                "403 Forbidden",
                format!("loom's sandbox blocked the connection to {destination}"),
            )
        };
        let response = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{cause}\n",
            cause.len() + 1
        );
        client.write_all(response.as_bytes()).await?;
        bail!(cause)
    }

    async fn authorize(&self, destination: &Destination) -> bool {
        if destination.is_forbidden() {
            return false;
        }
        if self.hosts.is_allowed(destination) {
            return true;
        }
        let (reply, decision) = oneshot::channel();
        let subscriber = self
            .subscriber
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let request = HostRequest {
            destination: destination.clone(),
            reply,
        };
        subscriber.is_some_and(|subscriber| subscriber.send(request).is_ok())
            && decision.await == Ok(true)
    }

    async fn send_request(
        &self,
        head: &RequestHead,
        destination: &Destination,
        client: &mut TcpStream,
    ) -> Result<TcpStream> {
        let is_tunnel = head.method == "CONNECT";
        let upstream = if destination.is_loopback() {
            None
        } else {
            self.upstream.intercept(&head.url.as_str().parse()?)
        };
        let mut server = match &upstream {
            Some(upstream) => connect_to_upstream(upstream).await?,
            None => connect_to(destination).await?,
        };
        if is_tunnel && upstream.is_none() {
            client
                .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                .await?;
        } else {
            server
                .write_all(&head.format(destination, upstream.as_ref()))
                .await?;
        }
        server.write_all(&head.body).await?;
        Ok(server)
    }
}

impl RequestHead {
    fn format(&self, destination: &Destination, upstream: Option<&Intercept>) -> Vec<u8> {
        let is_tunnel = self.method == "CONNECT";
        let target = match (upstream, self.url.query()) {
            _ if is_tunnel => destination.to_string(),
            (Some(_), _) => self.url.to_string(),
            (None, Some(query)) => format!("{}?{query}", self.url.path()),
            (None, None) => self.url.path().to_owned(),
        };
        let mut head = format!("{} {target} HTTP/1.1\r\n", self.method).into_bytes();
        head.extend(&self.headers);
        if let Some(authorization) = upstream.and_then(Intercept::basic_auth) {
            head.extend([b"Proxy-Authorization: ", authorization.as_bytes(), b"\r\n"].concat());
        }
        // A client would reuse the connection for another host.
        if !is_tunnel {
            head.extend(b"Connection: close\r\n");
        }
        head.extend(b"\r\n");
        head
    }
}

async fn read_head(client: &mut TcpStream) -> Result<RequestHead> {
    let mut bytes = Vec::with_capacity(4096);
    loop {
        ensure!(
            client.read_buf(&mut bytes).await? > 0 && bytes.len() <= MAX_HEAD_BYTES,
            "the request is incomplete or too large"
        );
        let mut header_slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut header_slots);
        let httparse::Status::Complete(length) = request.parse(&bytes)? else {
            continue;
        };
        let method = request.method.unwrap_or_default().to_owned();
        let target = request.path.unwrap_or_default();
        let url = Url::parse(&if method == "CONNECT" {
            format!("https://{target}")
        } else {
            target.into()
        })?;
        // A request for an `https` URL would be sent in plain text.
        ensure!(
            method == "CONNECT" || url.scheme() == "http",
            "only `http` URLs are forwarded"
        );
        let mut headers = Vec::new();
        for header in request.headers.iter() {
            if !HOP_HEADERS
                .iter()
                .any(|name| header.name.eq_ignore_ascii_case(name))
            {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        return Ok(RequestHead {
            method,
            url,
            headers,
            body: bytes[length..].to_vec(),
        });
    }
}

async fn connect_to(destination: &Destination) -> Result<TcpStream> {
    let connect = async {
        let addresses = destination.resolve_addresses().await?;
        Ok(TcpStream::connect(&addresses[..]).await?)
    };
    tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
}

async fn connect_to_upstream(upstream: &Intercept) -> Result<TcpStream> {
    let uri = upstream.uri();
    ensure!(
        uri.scheme_str() == Some("http"),
        "your own proxy is not an http:// one"
    );
    let address = format!(
        "{}:{}",
        uri.host().unwrap_or_default(),
        uri.port_u16().unwrap_or(80)
    );
    Ok(tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??)
}
