//! How to start loom and each peer.

use crate::support::*;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    Loom,
    Pi,
    Crush,
}

impl Agent {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// With links resolved. `None`, and a line that says so, for a peer that is not on PATH.
    pub fn find_executable(self) -> Option<PathBuf> {
        let directories = std::env::var_os("PATH").unwrap_or_default();
        let found = match self {
            Self::Loom => Some(LOOM.into()),
            _ => std::env::split_paths(&directories)
                .find_map(|directory| directory.join(self.name()).canonicalize().ok()),
        };
        if found.is_none() {
            println!("{} is not installed, so it is skipped.\n", self.name());
        }
        found
    }

    /// Interactive, unless there is a `prompt`. `url` has no `/v1`.
    pub fn build_command(
        self,
        project: &Project,
        url: &str,
        model: &str,
        window: usize,
        prompt: Option<&str>,
    ) -> Command {
        let mut command = project.build_command(if self == Self::Loom {
            LOOM.into()
        } else {
            self.name()
        });
        let before_prompt: &[&str] = match self {
            Self::Loom => {
                command.args([
                    "--host",
                    url,
                    "--model",
                    model,
                    "--ctx",
                    &window.to_string(),
                ]);
                &["-p"]
            }
            Self::Pi => {
                let models = [json!({"id": model, "contextWindow": window})];
                let provider = json!({"baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "none", "models": models});
                project.write_file(
                    "~/.pi/agent/models.json",
                    json!({"providers": {"local": provider}}).to_string(),
                );
                command.envs([
                    ("PI_OFFLINE", "1"),
                    ("PI_SKIP_VERSION_CHECK", "1"),
                    ("PI_TELEMETRY", "0"),
                ]);
                command.args(["--provider", "local", "--model", model]);
                &["-p"]
            }
            Self::Crush => {
                let choice = json!({"provider": "local", "model": model});
                let models = [
                    json!({"id": model, "name": model, "context_window": window, "default_max_tokens": 4096}),
                ];
                let settings = json!({
                    "options": {"disable_default_providers": true},
                    "models": {"large": choice, "small": choice},
                    "providers": {"local": {"type": "openai-compat", "base_url": format!("{url}/v1/"), "models": models}},
                });
                project.write_file("~/.config/crush/crush.json", settings.to_string());
                project.write_file(".crush/init", "");
                command.envs([
                    ("CRUSH_DISABLE_METRICS", "1"),
                    ("CRUSH_DISABLE_PROVIDER_AUTO_UPDATE", "1"),
                ]);
                &["run", "-q"]
            }
        };
        if let Some(prompt) = prompt {
            command.args(before_prompt).arg(prompt);
        }
        command
    }

    pub fn read_call(self, path: &str) -> Reply {
        match self {
            Self::Loom => read_call(path),
            Self::Pi => tool_call("read", json!({"path": path})),
            Self::Crush => tool_call("view", json!({"file_path": path})),
        }
    }

    /// What the screen shows once it takes input. The peers draw their prompt with the model's name.
    pub fn get_ready_text(self, model: &str) -> &str {
        if self == Self::Loom { "❯" } else { model }
    }

    /// The key that stops a reply.
    pub fn interrupt_keys(self) -> &'static [&'static str] {
        match self {
            Self::Loom => &["\x03"],
            Self::Pi => &["\x1b"],
            // The first asks, and the second confirms. This encoding of Esc spares it a timeout.
            Self::Crush => &["\x1b[27u", "\x1b[27u"],
        }
    }
}
