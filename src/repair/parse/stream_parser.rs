//! Splits a streaming response into visible text, inline thinking, and calls written as text.

use super::arguments;
use super::quoting::QuoteTracker;
use super::text_calls::{self, FENCES, OPENERS};
use crate::event::{Event, EventSink};
use crate::message::RawCall;
use crate::tools::{ToolKind, ToolRegistry};

const THINKING_START_TAGS: &[&str] = &[
    "<think>",
    "<thinking>",
    "<|channel|>analysis<|message|>",
    "<|channel>thought",
];
const THINKING_END_TAGS: &[&str] = &["</think>", "</thinking>", "<|end|>", "<channel|>"];
/// This is removed too, except after an example call, which it closes.
const CALL_END_TAG: &str = "</tool_call>";
/// These are removed.
const STRAY_TAGS: &[&str] = &[
    "<tool_response>",
    "</tool_response>",
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|channel|>commentary<|message|>",
    "<|return|>",
    "<|im_end|>",
    CALL_END_TAG,
];
/// The text that is examined for the start of an untagged call.
const LOOKAHEAD_BYTES: usize = 160;
/// After this many passages that only looked like calls, the rest of the response is text.
const MAX_FALSE_POSITIVES: usize = 16;
/// An example is short, so a longer buffer is not parsed again until the response ends.
const MAX_EXAMPLE_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum PrefixMatch {
    None,
    /// More text is needed to decide.
    Partial,
    /// With the length of the prefix.
    Full(usize),
}

#[derive(Debug, Default)]
pub struct ParsedResponse {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<RawCall>,
    /// The calls are beside prose.
    pub may_be_example: bool,
    /// The response has call markup that could not be parsed.
    pub has_unparsable_call: bool,
}

pub struct ResponseParser<'a> {
    /// Without tools, nothing is a call.
    tools: Option<&'a ToolRegistry>,
    events: &'a dyn EventSink,
    untagged_prefixes: Vec<String>,
    parsed: ParsedResponse,
    /// Text that is not classified yet.
    buffer: String,
    /// `buffer` starts with what may be a call, and grows until that is decided.
    is_buffering_call: bool,
    false_positive_count: usize,
    /// The complete calls that were followed by more prose, and so are text.
    pub example_count: usize,
    /// A read-only call at the start of the response runs, also if an explanation follows it.
    pub runs_explained_reads: bool,
    /// Whitespace is emitted only when text follows it.
    pending_whitespace: String,
    is_in_thinking: bool,
    /// The response has had thinking, so an end tag does not reclassify the text before it.
    has_thinking: bool,
    /// The current line has visible text.
    is_mid_line: bool,
    quotes: QuoteTracker,
}

impl<'a> ResponseParser<'a> {
    /// Returns a parser that emits `Text` and `Thinking` to `events` as soon as they are certain.
    pub fn new(tools: Option<&'a ToolRegistry>, events: &'a dyn EventSink) -> Self {
        Self {
            tools,
            events,
            untagged_prefixes: tools
                .map(text_calls::list_untagged_prefixes)
                .unwrap_or_default(),
            parsed: ParsedResponse::default(),
            buffer: String::new(),
            is_buffering_call: false,
            false_positive_count: 0,
            example_count: 0,
            runs_explained_reads: false,
            pending_whitespace: String::new(),
            is_in_thinking: false,
            has_thinking: false,
            is_mid_line: false,
            quotes: QuoteTracker::default(),
        }
    }

    /// Adds thinking that the server has already separated from the text.
    pub fn push_thinking(&mut self, thinking: &str) {
        if !thinking.is_empty() {
            self.has_thinking = true;
            self.emit_thinking(thinking);
        }
    }

    pub fn push(&mut self, text: &str) {
        self.buffer += text;
        self.process_buffer(false);
        while self.is_buffering_call
            && self.buffer.len() <= MAX_EXAMPLE_BYTES
            && self.is_buffering_example()
        {
            self.example_count += 1;
            self.release_buffer(false);
        }
    }

    /// Ends a complete response. Unless `accepts_calls` is set, a buffered call becomes text.
    pub fn finish(mut self, accepts_calls: bool) -> ParsedResponse {
        self.process_buffer(true);
        while self.is_buffering_call {
            if accepts_calls && self.take_calls() {
                break;
            }
            self.release_buffer(true);
        }
        self.parsed
    }

    /// Ends an incomplete response. A buffered call is dropped, since it may be truncated.
    pub fn abort(mut self) -> ParsedResponse {
        self.process_buffer(true);
        ParsedResponse {
            has_unparsable_call: self.is_buffering_call,
            ..self.parsed
        }
    }

    /// Treats the start of the buffered call as text, and continues after it.
    fn release_buffer(&mut self, is_final: bool) {
        self.is_buffering_call = false;
        self.false_positive_count += 1;
        let first_char: String = self
            .buffer
            .drain(..self.buffer.ceil_char_boundary(1))
            .collect();
        self.emit_text(&first_char);
        self.process_buffer(is_final);
    }

    /// Returns true if the buffered call is between prose and the start of another sentence.
    fn is_buffering_example(&self) -> bool {
        if self.parsed.text.is_empty() {
            return false;
        }
        let Some((_, rest)) = text_calls::parse_calls(&self.buffer) else {
            return false;
        };
        let (first_word, remainder) = rest.trim_start().split_once(' ').unwrap_or_default();
        first_word
            .chars()
            .all(|c| c.is_alphabetic() || ",'".contains(c))
            && !first_word.starts_with([',', '\''])
            && remainder.starts_with(char::is_alphabetic)
    }

    /// Returns true if the buffer is an attempt at calls, valid or not, and so is not text.
    fn take_calls(&mut self) -> bool {
        let tagged_body = OPENERS
            .iter()
            .find_map(|opener| self.buffer.strip_prefix(opener));
        let is_tagged = tagged_body.is_some();
        let follows_prose = !self.parsed.text.is_empty();
        let Some((calls, rest)) = text_calls::parse_calls(&self.buffer) else {
            // A tag after prose is only mentioned, unless a call's body follows it.
            self.parsed.has_unparsable_call =
                tagged_body.is_some_and(|body| !follows_prose || looks_like_call_body(body));
            return self.parsed.has_unparsable_call;
        };
        // A result that the model invented after its call is not an explanation.
        let ends_response =
            rest.trim().is_empty() || rest.trim_start().starts_with("<tool_response>");
        let is_mentioned =
            follows_prose || rest.starts_with([' ', ',', '.']) || rest.contains("</think");
        let is_accepted = if is_tagged {
            ends_response || !is_mentioned
        } else {
            // An explanation would start after a space or on a new line.
            let has_invented_result = !follows_prose
                && rest.starts_with(char::is_alphabetic)
                && self.buffer.trim_end_matches(rest).ends_with('}');
            let is_explained_read = self.runs_explained_reads
                && !follows_prose
                && calls.iter().all(|call| self.is_read_only(call));
            (ends_response || has_invented_result || is_explained_read)
                && calls
                    .iter()
                    .all(|call| self.is_plausible_call(call, follows_prose))
        };
        if is_accepted {
            self.parsed.calls = calls;
            self.parsed.may_be_example = !ends_response || (follows_prose && !is_tagged);
        }
        is_accepted
    }

    fn is_read_only(&self, call: &RawCall) -> bool {
        self.tools
            .and_then(|tools| tools.get_kind(&call.name))
            .is_some_and(ToolKind::is_read_only)
    }

    /// Distinguishes an untagged call from data such as `{"name": "terminal", "version": "1.0"}`.
    fn is_plausible_call(&self, call: &RawCall, follows_prose: bool) -> bool {
        let Some(tool) = self.tools.and_then(|tools| tools.find_by_alias(&call.name)) else {
            return false;
        };
        if !follows_prose && tool.name() == call.name {
            return true;
        }
        let given = arguments::parse_arguments(call.arguments.clone(), true).unwrap_or_default();
        let given = arguments::normalize_arguments(given, &tool.schema);
        let has_declared_argument = given
            .keys()
            .any(|name| tool.schema.get_property(name).is_some());
        (given.is_empty() || has_declared_argument)
            && tool.schema.find_missing_argument(&given).is_none()
    }

    /// Classifies the buffer up to a possible call, or to markup that is still incomplete.
    fn process_buffer(&mut self, is_final: bool) {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut offset = 0;
        while offset < buffer.len() && !self.is_buffering_call {
            let rest = &buffer[offset..];
            match self.process_markup(rest, is_final) {
                PrefixMatch::Full(length) => offset += length,
                PrefixMatch::Partial => break,
                PrefixMatch::None => {
                    let length = self.get_plain_length(rest);
                    self.emit_text(&rest[..length]);
                    offset += length;
                }
            }
        }
        buffer.drain(..offset);
        self.buffer = buffer;
    }

    /// Returns the length of `text` up to the next character that can start markup.
    fn get_plain_length(&self, text: &str) -> usize {
        let first_length = text.ceil_char_boundary(1);
        let is_indentation = !self.is_mid_line && text.starts_with([' ', '\t']);
        if is_indentation || text.starts_with(['`', '\n']) {
            return first_length;
        }
        text[first_length..]
            .find(['<', '[', '{', '`', '\n'])
            .map_or(text.len(), |offset| first_length + offset)
    }

    /// Applies any markup at the start of `text`. A full match has the length that is consumed.
    fn process_markup(&mut self, text: &str, is_final: bool) -> PrefixMatch {
        let incomplete = if is_final {
            PrefixMatch::None
        } else {
            PrefixMatch::Partial
        };
        if self.is_in_thinking {
            return match match_prefix(text, THINKING_END_TAGS) {
                PrefixMatch::Partial => incomplete,
                PrefixMatch::None => PrefixMatch::None,
                end_tag => {
                    self.is_in_thinking = false;
                    end_tag
                }
            };
        }
        if self.quotes.is_quoted() && !self.parsed.text.is_empty() {
            return PrefixMatch::None;
        }
        if self.false_positive_count > 0 && text.starts_with(CALL_END_TAG) {
            return PrefixMatch::None;
        }
        let call = self.match_call_start(text);
        let start_tag = self.match_tag(text, THINKING_START_TAGS, is_final);
        let end_tag = self.match_tag(text, THINKING_END_TAGS, is_final);
        let stray_tag = self.match_tag(text, STRAY_TAGS, is_final);
        if matches!(call, PrefixMatch::Full(_)) {
            self.is_buffering_call = true;
            return PrefixMatch::Full(0);
        }
        // After any text, a start tag is only mentioned.
        if matches!(start_tag, PrefixMatch::Full(_)) && self.parsed.text.is_empty() {
            self.is_in_thinking = true;
            self.has_thinking = true;
            return start_tag;
        }
        let is_mentioned = self.parsed.text.contains("<think")
            || (self.is_mid_line && self.pending_whitespace.ends_with(' '));
        if matches!(end_tag, PrefixMatch::Full(_)) && !is_mentioned {
            // Some templates write the start tag themselves, so the text so far was thinking.
            if text.starts_with("</think") && !self.has_thinking {
                self.has_thinking = true;
                self.parsed.thinking += &self.parsed.text;
                self.parsed.text.clear();
            }
            return end_tag;
        }
        if matches!(stray_tag, PrefixMatch::Full(_)) {
            return stray_tag;
        }
        if [call, start_tag, end_tag, stray_tag].contains(&PrefixMatch::Partial) {
            incomplete
        } else {
            PrefixMatch::None
        }
    }

    /// A tag that is a word in a sentence does not match, so the next character is needed too.
    fn match_tag(&self, text: &str, tags: &[&str], is_final: bool) -> PrefixMatch {
        match match_prefix(text, tags) {
            PrefixMatch::Full(length) if length == text.len() && !is_final => PrefixMatch::Partial,
            PrefixMatch::Full(length)
                if self
                    .quotes
                    .is_word_in_sentence(text[length..].chars().next()) =>
            {
                PrefixMatch::None
            }
            result => result,
        }
    }

    fn match_call_start(&self, text: &str) -> PrefixMatch {
        if self.tools.is_none() || self.false_positive_count >= MAX_FALSE_POSITIVES {
            return PrefixMatch::None;
        }
        match match_prefix(text, OPENERS) {
            PrefixMatch::None => self.match_untagged_call(text),
            result => result,
        }
    }

    fn match_untagged_call(&self, text: &str) -> PrefixMatch {
        if text.starts_with(char::is_whitespace)
            || (self.is_mid_line && !text.starts_with(['{', '[', '`']))
        {
            return PrefixMatch::None;
        }
        let lookahead = &text[..text.floor_char_boundary(LOOKAHEAD_BYTES)];
        let compact = lookahead.replace(|c: char| c.is_whitespace() || c == '"' || c == '\'', "");
        let after_fence = FENCES.iter().find_map(|fence| compact.strip_prefix(fence));
        let body = after_fence.unwrap_or(&compact).trim_start_matches('[');
        let untagged = match_prefix(body, &self.untagged_prefixes);
        let tagged = match_prefix(body, OPENERS);
        let is_fenced_tag = after_fence.is_some() && matches!(tagged, PrefixMatch::Full(_));
        if is_fenced_tag || matches!(untagged, PrefixMatch::Full(_)) {
            return PrefixMatch::Full(0);
        }
        let may_match_later = untagged != PrefixMatch::None
            || tagged != PrefixMatch::None
            || FENCES.iter().any(|fence| fence.starts_with(&compact));
        if may_match_later && lookahead.len() == text.len() {
            PrefixMatch::Partial
        } else {
            PrefixMatch::None
        }
    }

    fn emit_thinking(&mut self, thinking: &str) {
        self.parsed.thinking += thinking;
        self.events.emit(Event::Thinking(thinking.into()));
    }

    /// `text` is one newline, or has none.
    fn emit_text(&mut self, text: &str) {
        if self.is_in_thinking {
            return self.emit_thinking(text);
        }
        self.quotes.push(text);
        if text == "\n" {
            self.is_mid_line = false;
        }
        let visible = text.trim_end();
        if !visible.is_empty() {
            if self.parsed.text.is_empty()
                && let Some(offset) = self.pending_whitespace.rfind('\n')
            {
                self.pending_whitespace.drain(..=offset);
            }
            let emitted = std::mem::take(&mut self.pending_whitespace) + visible;
            self.parsed.text += &emitted;
            self.events.emit(Event::Text(emitted));
            self.is_mid_line = true;
        }
        self.pending_whitespace += &text[visible.len()..];
    }
}

fn looks_like_call_body(body: &str) -> bool {
    let first_word = body.split_whitespace().next().unwrap_or_default();
    first_word.contains(['{', '[', '<', '>', '(']) && body.trim_end().ends_with(['}', ']', '>'])
}

fn match_prefix(text: &str, prefixes: &[impl AsRef<str>]) -> PrefixMatch {
    let mut prefixes = prefixes.iter().map(AsRef::as_ref);
    match prefixes.clone().find(|prefix| text.starts_with(prefix)) {
        Some(prefix) => PrefixMatch::Full(prefix.len()),
        None if prefixes.any(|prefix| prefix.starts_with(text)) => PrefixMatch::Partial,
        None => PrefixMatch::None,
    }
}
