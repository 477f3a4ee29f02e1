//! A request that the scripted server received.

use super::Value;
use std::io::BufRead;
use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub headers: String,
    pub body: Value,
    pub raw_body: String,
    pub arrival_time: Instant,
    #[allow(dead_code, reason = "only the benchmarks measure time")]
    pub since_last_reply: Duration,
}

impl Request {
    /// Returns `None` when the connection is closed.
    pub(super) fn read_from(reader: &mut impl BufRead) -> Option<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head).ok()? == 0 {
                return None;
            }
        }
        let headers = head.to_lowercase();
        let length = headers
            .lines()
            .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let arrival_time = Instant::now();
        Some(Self {
            path: head.split(' ').nth(1)?.into(),
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            raw_body: String::from_utf8_lossy(&body).into_owned(),
            arrival_time,
            since_last_reply: Duration::ZERO,
        })
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn content(&self, index: usize) -> &str {
        self.messages()[index]["content"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn last_content(&self) -> &str {
        self.content(self.messages().len() - 1)
    }

    /// The last message, up to what loom says about the project.
    pub fn last_prompt(&self) -> &str {
        self.last_content()
            .split("\n\n[Directory: ")
            .next()
            .unwrap()
    }

    /// The content of all messages.
    pub fn text(&self) -> String {
        let contents: Vec<_> = (0..self.messages().len())
            .map(|index| self.content(index))
            .collect();
        contents.join("\n")
    }

    /// The first letter of each message's role.
    pub fn roles(&self) -> String {
        self.messages()
            .iter()
            .map(|message| &message["role"].as_str().unwrap()[..1])
            .collect()
    }

    pub fn max_response_tokens(&self) -> usize {
        let num_predict = self.body["options"]["num_predict"].as_u64();
        num_predict
            .or(self.body["max_tokens"].as_u64())
            .unwrap_or(0) as usize
    }

    pub fn response_schema(&self) -> Option<&Value> {
        self.body.get("format").or(self.body.get("response_format"))
    }

    pub fn is_chat(&self) -> bool {
        self.path.ends_with("/api/chat") || self.path.ends_with("/chat/completions")
    }

    pub fn is_prefill(&self) -> bool {
        self.max_response_tokens() == 1
    }

    pub fn is_summary_request(&self) -> bool {
        self.last_content()
            .starts_with("Summarize the conversation")
    }

    /// Returns a quarter of the bytes. Like most templates, it drops the thinking of earlier turns.
    pub fn count_tokens(&self) -> usize {
        let last_prompt_index = self.roles().rfind('u').unwrap_or(0);
        let mut byte_count = self.text().len();
        for message in &self.messages()[last_prompt_index..] {
            byte_count += message["thinking"].as_str().map_or(0, str::len);
        }
        let calls = self
            .messages()
            .iter()
            .filter_map(|message| message.get("tool_calls"));
        for json in calls.chain(self.body.get("tools")) {
            byte_count += json.to_string().len();
        }
        byte_count / 4 + 4 * self.messages().len()
    }

    /// Returns true if the server's cache of `earlier` is a prefix of this request.
    pub fn extends(&self, earlier: &Request) -> bool {
        let is_unchanged = |pointer| self.body.pointer(pointer) == earlier.body.pointer(pointer);
        self.messages().starts_with(earlier.messages())
            && ["/tools", "/options/num_ctx", "/keep_alive"]
                .into_iter()
                .all(is_unchanged)
    }

    /// Asserts that one system message comes first, and that each call is followed by its result.
    #[track_caller]
    pub fn assert_valid(&self) {
        let roles = self.roles();
        assert_eq!(roles.rfind('s'), Some(0));
        let mut pending_ids = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                let id = &message["tool_call_id"];
                assert_eq!(
                    pending_ids.pop(),
                    Some(id),
                    "a result has no call in {roles}"
                );
            } else {
                assert!(pending_ids.is_empty(), "a call has no result in {roles}");
                let calls = message["tool_calls"].as_array().into_iter().flatten();
                pending_ids = calls.rev().map(|call| &call["id"]).collect();
            }
        }
        assert!(
            pending_ids.is_empty() && !roles.ends_with('a'),
            "invalid last message in {roles}"
        );
    }
}
