//! A model server that replies from a script and records its requests.

use super::{Reply, Request, StreamEnd, Value, http_error, json, text_reply, wait_until};
use std::collections::{HashMap, VecDeque};
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Ollama,
    OpenAi,
}

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Ollama, Protocol::OpenAi];

type Handler = Box<dyn FnMut(&Request) -> Reply + Send>;

pub struct ServerState {
    pub requests: Vec<Request>,
    /// The status and body for each path other than a chat.
    pub routes: HashMap<String, (u16, String)>,
    /// When the client closed each connection that hung.
    pub close_times: Vec<Instant>,
    last_reply_time: Instant,
    script: VecDeque<Reply>,
    /// Replaces `script`.
    handler: Option<Handler>,
    unexpected_request_count: usize,
}

/// Dropping it fails the test unless the chat requests matched the script in number.
pub struct Server {
    pub address: String,
    protocol: Protocol,
    state: Arc<Mutex<ServerState>>,
    creation_site: &'static Location<'static>,
}

impl Server {
    #[track_caller]
    pub fn scripted(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with_protocol(Protocol::Ollama, replies)
    }

    /// Expects `count` chat requests, and replies "ok" to each.
    #[track_caller]
    pub fn with_answers(count: usize) -> Self {
        Self::scripted([]).then_answer(count)
    }

    #[track_caller]
    pub fn with_handler(
        protocol: Protocol,
        handler: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let server = Self::with_protocol(protocol, []);
        server.state().handler = Some(Box::new(handler));
        server
    }

    #[track_caller]
    pub fn with_protocol(protocol: Protocol, replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = ServerState {
            requests: Vec::new(),
            routes: HashMap::new(),
            close_times: Vec::new(),
            last_reply_time: Instant::now(),
            script: replies.into_iter().collect(),
            handler: None,
            unexpected_request_count: 0,
        };
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            protocol,
            state: Arc::new(Mutex::new(state)),
            creation_site: Location::caller(),
        };
        if protocol == Protocol::Ollama {
            server.set_route("/api/version", json!({"version": "0.24.0"}));
            server.set_route("/api/tags", json!({"models": [{"name": "m:latest"}]}));
            server.set_route("/api/ps", json!({"models": []}));
            server.describe_model(8192, &["completion", "tools"]);
        } else {
            server.set_route(
                "/v1/models",
                json!({"data": [{"id": "m", "max_model_len": 8192}]}),
            );
        }
        let state = Arc::clone(&server.state);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                std::thread::spawn(move || serve_connection(&connection, &state));
            }
        });
        server
    }

    /// Appends `count` replies of "ok" to the script.
    pub fn then_answer(self, count: usize) -> Self {
        self.state().script.extend(vec![text_reply("ok"); count]);
        self
    }

    /// Makes the server report that its model has `count` parameters.
    pub fn with_parameter_count(self, count: u64) -> Self {
        let (path, pointer, key, value) = match self.protocol {
            Protocol::Ollama => (
                "/api/show",
                "/model_info",
                "general.parameter_count",
                json!(count),
            ),
            Protocol::OpenAi => ("/v1/models", "/data/0", "meta", json!({"n_params": count})),
        };
        let mut body: Value = serde_json::from_str(&self.state().routes[path].1).unwrap();
        body.pointer_mut(pointer).unwrap()[key] = value;
        self.set_route(path, body);
        self
    }

    pub fn url(&self) -> String {
        match self.protocol {
            Protocol::Ollama => format!("http://{}", self.address),
            Protocol::OpenAi => format!("http://{}/v1", self.address),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, ServerState> {
        self.state.lock().unwrap()
    }

    /// `path` may end in `#MODEL`, to match only requests about that model.
    pub fn set_route(&self, path: &str, body: Value) {
        self.state()
            .routes
            .insert(path.into(), (200, body.to_string()));
    }

    pub fn describe_model(&self, context_length: usize, capabilities: &[&str]) {
        let info = json!({"general.architecture": "llama", "llama.context_length": context_length});
        self.set_route(
            "/api/show",
            json!({"capabilities": capabilities, "model_info": info}),
        );
    }

    /// The chat requests, prefills included.
    pub fn all_chats(&self) -> Vec<Request> {
        self.state()
            .requests
            .iter()
            .filter(|request| request.is_chat())
            .cloned()
            .collect()
    }

    /// The chat requests, without prefills.
    pub fn chats(&self) -> Vec<Request> {
        self.all_chats()
            .into_iter()
            .filter(|request| !request.is_prefill())
            .collect()
    }

    #[track_caller]
    pub fn last_chat(&self) -> Request {
        self.chats().pop().expect("no chat request arrived")
    }

    /// The tool results in the last request.
    #[track_caller]
    pub fn tool_results(&self) -> Vec<String> {
        let request = self.last_chat();
        let roles = request.roles();
        roles
            .match_indices('t')
            .map(|(index, _)| request.content(index).to_owned())
            .collect()
    }

    #[track_caller]
    pub fn wait_for_chats(&self, count: usize) {
        wait_until(
            || self.chats().len() >= count,
            || format!("chat request {count}"),
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let state = self.state();
        let extra_count = state.unexpected_request_count;
        let unused_count = state.script.len();
        assert!(
            extra_count == 0 && unused_count == 0,
            "the server from {} got {extra_count} requests beyond its script, and has {unused_count} unused replies",
            self.creation_site
        );
    }
}

impl ServerState {
    fn choose_reply(&mut self, request: &Request) -> Reply {
        if !request.is_chat() {
            let path = request.path.split('?').next().unwrap_or_default();
            let model = request.body["model"].as_str().unwrap_or_default();
            let route = self
                .routes
                .get(&format!("{path}#{model}"))
                .or(self.routes.get(path));
            let response = route.cloned().unwrap_or((404, "404 page not found".into()));
            return Reply {
                plain_response: Some(response),
                ..Reply::default()
            };
        }
        if request.is_prefill() {
            return text_reply(".").with_end(StreamEnd::Length);
        }
        if let Some(handler) = &mut self.handler {
            return handler(request);
        }
        self.script.pop_front().unwrap_or_else(|| {
            self.unexpected_request_count += 1;
            http_error(500, "this request is beyond the test's script")
        })
    }
}

/// Returns when the connection closes.
fn serve_connection(mut connection: &TcpStream, state: &Mutex<ServerState>) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(connection);
    loop {
        let mut request = Request::read_from(&mut reader)?;
        let mut locked_state = state.lock().ok()?;
        request.since_last_reply = request.arrival_time - locked_state.last_reply_time;
        locked_state.requests.push(request.clone());
        let reply = locked_state.choose_reply(&request);
        let request_index = locked_state.requests.len();
        drop(locked_state);

        if let Some((status, body)) = reply.plain_response {
            let response = format!(
                "HTTP/1.1 {status} X\r\nRetry-After: 0\r\nContent-Type: application/json\r\n\
                 Content-Length: {}\r\n\r\n{body}",
                body.len()
            );
            connection.write_all(response.as_bytes()).ok()?;
            continue;
        }
        let protocol = if request.path.ends_with("/api/chat") {
            Protocol::Ollama
        } else {
            Protocol::OpenAi
        };
        let lines = reply.encode(protocol, request.count_tokens(), request_index);
        let chunks: String = lines
            .iter()
            .map(|line| format!("{:x}\r\n{line}\r\n", line.len()))
            .collect();
        let is_complete = !matches!(
            reply.end,
            StreamEnd::Hang | StreamEnd::HangAfter(_) | StreamEnd::Drop
        );
        if reply.end != StreamEnd::Hang || !chunks.is_empty() {
            let head =
                "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked";
            let last_chunk = if is_complete { "0\r\n\r\n" } else { "" };
            state.lock().ok()?.last_reply_time = Instant::now();
            connection
                .write_all(format!("{head}\r\n\r\n{chunks}{last_chunk}").as_bytes())
                .ok()?;
        }
        if matches!(reply.end, StreamEnd::Hang | StreamEnd::HangAfter(_)) {
            let _ = reader.read(&mut [0]);
            state.lock().ok()?.close_times.push(Instant::now());
        }
        if !is_complete {
            return None;
        }
    }
}
