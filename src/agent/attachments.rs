//! Builds a prompt's message: piped input, `@path` mentions, and small files that it names.

use super::AgentError;
use super::executor::{Executor, ToolOutcome};
use crate::event::{CallStatus, Event, EventSink};
use crate::message::{Message, Role};
use crate::model::ModelInfo;
use crate::repair::RepairMode;
use crate::repair::named_files::{self, MAX_TESTED_WORDS};
use crate::tokens;
use crate::tools::{BuiltInTool, CallOrigin, ListFiles, ReadFile, ToolOutput, image};
use crate::workspace::Workspace;
use anyhow::anyhow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const MAX_NAMED_FILES: usize = 4;
const MAX_NAMED_FILE_BYTES: u64 = 4096;

#[derive(Debug)]
pub struct Prompt {
    pub text: String,
    /// It is sent as data: a mention in it attaches nothing.
    pub piped_input: Option<String>,
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self {
            text,
            piped_input: None,
        }
    }
}

#[derive(Debug, PartialEq)]
struct Mention {
    path: PathBuf,
    /// The first and the last line.
    lines: Option<(usize, usize)>,
}

/// Returns the message of `prompt` without files.
pub(super) fn create_prompt_message(prompt: &Prompt) -> Message {
    let mut message = Message::new(Role::User, &prompt.text);
    message.prompt_length = Some(prompt.text.len());
    if let Some(input) = &prompt.piped_input {
        message.content += &format!("\n\n<stdin>\n{}\n</stdin>", input.trim_end());
        message.has_piped_input = true;
    }
    message
}

pub(super) struct MessageBuilder<'a> {
    pub message: Message,
    pub executor: Executor<'a>,
    pub model: ModelInfo,
    /// The estimated tokens that all messages together can have.
    pub message_capacity: usize,
    pub declined_calls: &'a mut Vec<String>,
}

impl MessageBuilder<'_> {
    /// Attaches the files in `prompt`, within half of the free tokens.
    pub async fn attach_files(mut self, prompt: &str) -> Result<Message, AgentError> {
        let workspace = &self.executor.services.workspace;
        let mentions = parse_mentions(prompt, workspace, self.executor.context);
        let free_tokens = self
            .message_capacity
            .saturating_sub(tokens::estimate(&self.message.content));
        let mut token_budget = free_tokens / 2;
        for (index, mention) in mentions.iter().enumerate() {
            let token_count = self
                .attach_mention(mention, token_budget / (mentions.len() - index))
                .await?;
            token_budget = token_budget.saturating_sub(token_count);
        }
        if self.executor.repair_mode == RepairMode::Off {
            return Ok(self.message);
        }
        for path in find_small_named_files(prompt, workspace) {
            if mentions.iter().all(|mention| mention.path != path) {
                let token_count = self
                    .attach_named_file(path, token_budget.min(free_tokens / 6))
                    .await?;
                token_budget = token_budget.saturating_sub(token_count);
            }
        }
        Ok(self.message)
    }

    /// Returns the tokens that it added. An image that cannot be attached fails the turn.
    async fn attach_mention(
        &mut self,
        mention: &Mention,
        max_tokens: usize,
    ) -> Result<usize, AgentError> {
        let name = self.executor.services.workspace.format_path(&mention.path);
        let is_image = image::get_media_type(&mention.path).is_some();
        if is_image && !self.model.capabilities.vision {
            return Err(AgentError::VisionUnsupported {
                model_name: self.model.name.clone(),
                path: name,
            });
        }
        let outcome = self.read_mention(mention, max_tokens).await?;
        if outcome.status == CallStatus::Succeeded {
            return Ok(self.append_output(name, outcome.output));
        }
        let failure = format!("{name} is not attached: {}", outcome.output.summary);
        if is_image {
            return Err(anyhow!(failure).into());
        }
        self.executor.context.notify(failure);
        Ok(0)
    }

    /// Attaches the file only if all of it fits and the context lacks this version.
    async fn attach_named_file(
        &mut self,
        path: PathBuf,
        max_tokens: usize,
    ) -> Result<usize, AgentError> {
        let mention = Mention { path, lines: None };
        let output = self.read_mention(&mention, max_tokens).await?.output;
        let read_versions = self
            .executor
            .session
            .conversation()
            .find_read_versions(&mention.path);
        let is_new = output.file_read.as_ref().is_some_and(|read| {
            read.has_all_lines() && !read_versions.contains(read.version.as_str())
        });
        if !is_new {
            return Ok(0);
        }
        Ok(self.append_output(
            self.executor.services.workspace.format_path(&mention.path),
            output,
        ))
    }

    async fn read_mention(
        &mut self,
        mention: &Mention,
        max_tokens: usize,
    ) -> Result<ToolOutcome, AgentError> {
        let path = mention.path.to_string_lossy().into_owned();
        let call = if mention.path.is_dir() {
            ListFiles { path: Some(path) }.to_call()
        } else {
            let offset = mention.lines.map(|(first, _)| first);
            let limit = mention
                .lines
                .map(|(first, last)| last.saturating_sub(first).saturating_add(1));
            ReadFile {
                path,
                offset,
                limit,
            }
            .to_call()
        };
        let mut outcome = self
            .executor
            .execute_synthetic_call(call, CallOrigin::Attachment, max_tokens)
            .await;
        self.declined_calls.append(&mut outcome.declined_calls);
        self.executor.context.check_cancelled()?;
        Ok(outcome)
    }

    /// Returns the tokens of the text that it added.
    fn append_output(&mut self, name: String, output: ToolOutput) -> usize {
        let section = match output.image {
            Some(_) => format!("\n\n<image path=\"{name}\"/>"),
            None => format!(
                "\n\n<file path=\"{name}\">\n{}\n</file>",
                output.content.trim_end_matches('\n')
            ),
        };
        self.message.content += &section;
        self.message.images.extend(output.image);
        self.message.file_reads.extend(output.file_read);
        self.executor.context.emit(Event::Attached {
            path: name,
            summary: output.summary,
        });
        tokens::estimate(&section)
    }
}

/// Finds `@path`, `@"a path"` and `@path#20-45`. A word such as `@property` is not a mention.
fn parse_mentions(prompt: &str, workspace: &Workspace, events: &dyn EventSink) -> Vec<Mention> {
    let starts_word = |offset: &usize| {
        prompt[..*offset]
            .chars()
            .next_back()
            .is_none_or(|c| c.is_whitespace() || c == '(')
    };
    let offsets = prompt
        .match_indices('@')
        .map(|(offset, _)| offset)
        .filter(starts_word);
    let mut mentions = Vec::new();
    for offset in offsets.take(MAX_TESTED_WORDS) {
        let word = read_mention_word(&prompt[offset + 1..]);
        let (name, lines) = match split_line_range(word) {
            Some((name, lines)) => (name, Some(lines)),
            None => (word, None),
        };
        let mention = Mention {
            path: workspace.resolve_path(name),
            lines,
        };
        if name.is_empty() || mentions.contains(&mention) {
            continue;
        }
        if mention.path.exists() {
            mentions.push(mention);
        } else if name.contains(['.', '/']) && !prompt.contains('\n') {
            events.notify(format!("@{name} is not attached: there is no such file"));
        }
    }
    mentions
}

fn read_mention_word(text: &str) -> &str {
    match text.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        Some((quoted, _)) => quoted,
        None => named_files::trim_end_punctuation(
            text.split(char::is_whitespace).next().unwrap_or_default(),
        ),
    }
}

fn split_line_range(word: &str) -> Option<(&str, (usize, usize))> {
    let (name, range) = word.rsplit_once('#')?;
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some((name, (first.parse().ok()?, last.parse().ok()?)))
}

fn find_small_named_files(prompt: &str, workspace: &Workspace) -> Vec<PathBuf> {
    let is_small = |path: &Path| {
        path.metadata()
            .is_ok_and(|metadata| metadata.len() <= MAX_NAMED_FILE_BYTES)
    };
    let mut seen_paths = HashSet::new();
    named_files::iter_named_files(prompt, workspace)
        .map(|name| workspace.resolve_path(&name))
        .filter(|path| {
            seen_paths.insert(path.clone()) && is_small(path) && !workspace.is_ignored(path)
        })
        .take(MAX_NAMED_FILES)
        .collect()
}
