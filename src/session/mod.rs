//! A conversation and the append-only file that stores it.

mod catalog;
mod export;
mod replay;

pub use catalog::{SessionInfo, find_session, list_sessions};
#[cfg(test)]
pub use replay::replay_records;

use crate::conversation::{Conversation, Record};
use crate::event::EventSink;
use crate::message::Message;
use crate::workspace::Workspace;
use crate::{atomic, text};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Debug, Deserialize, Serialize)]
struct Header {
    version: u32,
    #[serde(default)]
    project: String,
    #[serde(default)]
    created: String,
    /// `-p` or `loom fix` has started the session.
    #[serde(rename = "script", default, skip_serializing_if = "std::ops::Not::not")]
    is_from_script: bool,
}

#[derive(Debug)]
pub struct Session {
    id: String,
    conversation: Conversation,
    /// The last prompt, if it failed before it entered the conversation. It is not stored.
    unsent_prompt: Option<String>,
    path: PathBuf,
    /// Created with the first message, and locked from then on.
    file: Option<File>,
    /// Bytes that are not in `file` yet, as when the disk is full.
    write_buffer: Vec<u8>,
    has_write_error: bool,
    is_stored: bool,
}

impl Session {
    pub fn new(workspace: &Workspace) -> Self {
        Self::create(workspace, false)
    }

    /// The REPL's `--continue` prefers other sessions to this one.
    pub fn for_script(workspace: &Workspace) -> Self {
        Self::create(workspace, true)
    }

    /// Returns a session that never has a file.
    pub fn in_memory(workspace: &Workspace) -> Self {
        Self {
            is_stored: false,
            ..Self::new(workspace)
        }
    }

    fn create(workspace: &Workspace, is_from_script: bool) -> Self {
        let now = jiff::Timestamp::now();
        let id = text::compute_digest(format!("{now} {}", std::process::id()))[..8].to_owned();
        let mut session = Self {
            path: catalog::get_session_path(workspace, &id),
            id,
            conversation: Conversation::default(),
            unsent_prompt: None,
            file: None,
            write_buffer: Vec::new(),
            has_write_error: false,
            is_stored: true,
        };
        session.buffer_line(&Header {
            version: FORMAT_VERSION,
            project: workspace.root.to_string_lossy().into_owned(),
            created: format!("{now:.0}"),
            is_from_script,
        });
        session
    }

    /// Opens a stored session. If its file is locked or read-only, this opens a copy.
    pub fn open(workspace: &Workspace, info: &SessionInfo, events: &dyn EventSink) -> Result<Self> {
        let locked_file = open_locked(&info.path);
        let mut bytes = read_file(&info.path)?;
        let replay = replay::replay_records(&bytes, &info.path)?;
        events.notify_all(replay.warnings);
        let is_truncated = replay.valid_length < bytes.len();
        bytes.truncate(replay.valid_length);
        let lacks_newline = !bytes.ends_with(b"\n");

        let mut session = Self::new(workspace);
        session.conversation = replay.conversation;
        match locked_file {
            Ok(file) => {
                if is_truncated {
                    file.set_len(replay.valid_length as u64)?;
                }
                session.id = info.id.clone();
                session.path = info.path.clone();
                session.file = Some(file);
                session.write_buffer.clear();
            }
            Err(error) => {
                events.notify(format!(
                    "session {}: {error}; continuing in a copy, {}",
                    info.id, session.id
                ));
                session.write_buffer = bytes;
            }
        }
        if lacks_newline {
            session.write_buffer.push(b'\n');
        }
        Ok(session)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub fn messages(&self) -> &[Rc<Message>] {
        self.conversation.messages()
    }

    pub fn unsent_prompt(&self) -> Option<&str> {
        self.unsent_prompt.as_deref()
    }

    pub fn set_unsent_prompt(&mut self, prompt: String) {
        self.unsent_prompt = Some(prompt);
    }

    /// Applies and stores `record`. This is the only way to change the conversation.
    /// The first of consecutive write errors is reported to `events`.
    pub fn append(&mut self, record: Record, events: &dyn EventSink) {
        if matches!(record, Record::Begin(_) | Record::Undo | Record::Redo) {
            self.unsent_prompt = None;
        }
        if !self.is_stored {
            return self.conversation.apply(record);
        }
        let needs_file = self.file.is_some() || matches!(record, Record::Message(_));
        self.buffer_line(&record);
        self.conversation.apply(record);
        if !needs_file {
            return;
        }
        let result = self.flush();
        if let Err(error) = &result
            && !self.has_write_error
        {
            events.notify(format!(
                "this session is not being saved: cannot write {}: {error}. Free some space or set LOOM_HOME",
                self.path.display()
            ));
        }
        self.has_write_error = result.is_err();
    }

    /// Gives each pending call a result. A replay does the same, so nothing is stored.
    pub fn close_pending_calls(&mut self) {
        self.conversation.close_pending_calls();
    }

    /// Continues in a copy of the file, under a new id. The old file is unchanged.
    pub fn fork(&mut self, workspace: &Workspace) -> Result<()> {
        let mut copy = Self::new(workspace);
        copy.write_buffer = self.read_all_bytes()?;
        copy.flush()
            .with_context(|| format!("cannot write {}", copy.path.display()))?;
        copy.conversation = std::mem::take(&mut self.conversation);
        copy.unsent_prompt = self.unsent_prompt.take();
        *self = copy;
        Ok(())
    }

    /// Returns the file's content followed by the write buffer.
    fn read_all_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = if self.file.is_some() {
            read_file(&self.path)?
        } else {
            Vec::new()
        };
        bytes.extend(&self.write_buffer);
        Ok(bytes)
    }

    fn buffer_line(&mut self, value: &impl Serialize) {
        if let Ok(json) = serde_json::to_vec(value) {
            self.write_buffer.extend(json);
            self.write_buffer.push(b'\n');
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(create_locked(&self.path)?),
        };
        while !self.write_buffer.is_empty() {
            let byte_count = file.write(&self.write_buffer)?;
            self.write_buffer.drain(..byte_count);
        }
        Ok(())
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    atomic::create_private_directory(path.parent().unwrap_or(path))?;
    let file = File::options()
        .append(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    // Some network file systems have no locks, and the session must still be saved there.
    let _ = file.try_lock();
    Ok(file)
}

fn open_locked(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("it is open in another loom")),
        _ => Ok(file),
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let mut file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    ensure!(
        file.metadata()?.len() <= MAX_FILE_BYTES,
        "{name} is over the limit of {}: start a new session",
        text::format_size(MAX_FILE_BYTES)
    );
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    Ok(bytes)
}
