//! The diagnostic log that `LOOM_LOG` enables.

use crate::process::API_KEY_VARIABLES;
use crate::workspace::Workspace;
use crate::{atomic, text};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const DEFAULT_FILE_NAME: &str = "loom.log";

/// Starts the log if `LOOM_LOG` is set: to a level, for a file in loom's home, or to a path.
pub fn initialize_log(workspace: &Workspace) -> Result<()> {
    let setting = std::env::var_os("LOOM_LOG").unwrap_or_default();
    let default_path = workspace.loom_home.join(DEFAULT_FILE_NAME);
    let (level, path) = match setting.to_string_lossy().to_lowercase().as_str() {
        "" | "0" | "off" | "false" => return Ok(()),
        "error" | "warn" | "info" => (Level::INFO, default_path),
        "1" | "on" | "true" | "debug" | "trace" => (Level::DEBUG, default_path),
        path if path.contains('/') || path.ends_with(".log") => {
            (Level::DEBUG, workspace.working_directory.join(setting))
        }
        _ => bail!(
            "LOOM_LOG={} is neither a level nor a path: use `info`, `debug` or a path such as ./loom.log",
            setting.display()
        ),
    };
    let file = atomic::create_private_directory(path.parent().unwrap_or(&path))
        .and_then(|()| {
            File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
        })
        .with_context(|| {
            format!(
                "cannot write the log {}: set LOOM_LOG to a writable file",
                path.display()
            )
        })?;
    let keys = API_KEY_VARIABLES
        .iter()
        .flat_map(std::env::var)
        .map(|key| key.trim().to_owned());
    let writer = RedactingWriter {
        file,
        keys: keys.filter(|key| !key.is_empty()).collect(),
    };
    // Other crates are excluded, since their events can have HTTP headers.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(Mutex::new(writer));
    tracing_subscriber::registry()
        .with(filter)
        .with(layer)
        .try_init()?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        os = std::env::consts::OS,
        pid = std::process::id(),
        "start"
    );
    Ok(())
}

/// Removes API keys and control characters. Each `write` is one whole event.
struct RedactingWriter {
    file: File,
    keys: Vec<String>,
}

impl Write for RedactingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut line = String::from_utf8_lossy(bytes).into_owned();
        for key in &self.keys {
            line = line.replace(key, "[key]");
        }
        self.file
            .write_all(text::escape_controls(&line).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
