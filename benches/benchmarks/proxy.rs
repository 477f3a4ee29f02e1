//! The real servers, and a relay that records what passes between an agent and Ollama.

use crate::support::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub fn get_server_url(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run scripts/bench"))
}

/// The last line of the answer.
pub fn post_json(url: &str, body: &Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["-fsS", "--noproxy", "*", "--data-binary", "@-", url]);
    parse_last_json(
        &run_command(&mut curl, body.to_string())
            .assert_status(0)
            .stdout,
    )
}

pub fn parse_last_json(stream: &str) -> Value {
    serde_json::from_str(stream.lines().rfind(|line| line.starts_with('{')).unwrap()).unwrap()
}

#[derive(Clone, Default)]
pub struct Exchange {
    pub request: String,
    pub response: String,
    /// Ollama sends nothing, not even headers, before the first token.
    pub response_start_time: Option<Instant>,
}

type Log = Arc<Mutex<Vec<Arc<Mutex<Exchange>>>>>;

pub struct Proxy {
    pub url: String,
    log: Log,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            log: Log::default(),
        };
        let log = Arc::clone(&proxy.log);
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| relay_connection(client, &log))
        });
        proxy
    }

    /// Waits until the answer to the first request that holds `text` has begun.
    pub fn wait_for_exchange(&self, text: &str) -> Exchange {
        loop {
            let log = self.log.lock().unwrap().clone();
            let mut exchanges = log.iter().map(|exchange| exchange.lock().unwrap().clone());
            match exchanges.find(|exchange| exchange.request.contains(text)) {
                Some(exchange) if exchange.response_start_time.is_some() => return exchange,
                _ => std::thread::sleep(std::time::Duration::from_millis(50)),
            }
        }
    }
}

fn relay_connection(client: TcpStream, log: &Log) {
    let server =
        TcpStream::connect(get_server_url("LIVE_OLLAMA").trim_start_matches("http://")).unwrap();
    let log = Arc::clone(log);
    let current = Log::default();
    let answered = Arc::clone(&current);
    copy_stream(&client, &server, move |text| {
        let mut current = current.lock().unwrap();
        if current
            .last()
            .is_none_or(|last| last.lock().unwrap().response_start_time.is_some())
        {
            current.push(Arc::default());
            log.lock().unwrap().extend(current.last().cloned());
        }
        current.last().unwrap().lock().unwrap().request += text;
    });
    copy_stream(&server, &client, move |text| {
        let current = answered.lock().unwrap();
        let mut exchange = current.last().unwrap().lock().unwrap();
        exchange
            .response_start_time
            .get_or_insert_with(Instant::now);
        exchange.response += text;
    });
}

fn copy_stream(from: &TcpStream, to: &TcpStream, record: impl Fn(&str) + Send + 'static) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            record(&String::from_utf8_lossy(&buffer[..length]));
            let _ = to.write_all(&buffer[..length]);
        }
        to.shutdown(Shutdown::Both)
    });
}
