//! What a command's text shows of the paths that it changes.

use super::authorization::Authorization;
use crate::approval::CommandEffect;
use crate::shell::PathResolver;
use crate::workspace::Workspace;
use std::path::PathBuf;

#[derive(Default)]
pub(super) struct CommandPaths {
    /// A change that is not at or under one of these is another process's. `None` if any path is possible.
    pub writable: Option<Vec<PathBuf>>,
    /// It deletes or writes these, also where a job writes too.
    pub targets: Vec<PathBuf>,
    pub redirected: Vec<PathBuf>,
    /// The user may create a secret during a command, but not one of these, which the command names.
    pub creatable: Vec<PathBuf>,
}

impl CommandPaths {
    pub fn new(
        command: &CommandEffect,
        authorization: &Authorization,
        workspace: &Workspace,
    ) -> Self {
        let resolver = PathResolver::new(&command.script, &command.directory, workspace);
        let writable = resolver.predict_written_paths();
        let redirected = resolver.find_redirected_paths();
        let targets = [
            writable.clone().unwrap_or_default(),
            redirected.clone(),
            resolver.find_deleted_paths(),
            resolver.find_overwritten_paths(),
        ]
        .concat();
        let has_no_secrets = authorization.sandbox.is_some() && !authorization.exposes_secrets();
        Self {
            writable,
            targets,
            redirected,
            creatable: if has_no_secrets {
                resolver.find_absent_paths()
            } else {
                Vec::new()
            },
        }
    }
}
