//! The whole permission decision for a call: the policy's decision, then the user's if needed.

mod command_rules;
mod grants;
mod hosts;
mod policy;
#[cfg(test)]
mod tests;

pub use grants::GrantSource;
pub use hosts::HostPolicy;
pub use policy::Policy;

use crate::event::EventSink;
use crate::event::{Cancelled, Decision, Detail, PermissionRequest, TurnContext};
use crate::host::Destination;
use crate::shell::{PathResolver, Script};
use crate::text;
use crate::workspace::Workspace;
use grants::Grant;
use policy::PolicyDecision;
use std::path::PathBuf;
use std::rc::Rc;

const MAX_LISTED_PATHS: usize = 5;

/// What a prepared call would do.
#[derive(Debug)]
pub enum Effect {
    None,
    Read(PathBuf),
    Write(FileWrite),
    Command(CommandEffect),
    /// A call to an MCP server, which may do anything.
    External {
        tool_name: String,
        arguments: String,
    },
}

impl Effect {
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::None | Self::Read(_) => true,
            Self::Command(command) => command.is_read_only,
            Self::Write(_) | Self::External { .. } => false,
        }
    }
}

#[derive(Debug)]
pub struct CommandEffect {
    pub line: String,
    pub script: Script,
    /// The directory in which it starts.
    pub directory: PathBuf,
    /// It has only known programs that print, and names no secret and nothing outside the project.
    pub is_read_only: bool,
    pub is_background: bool,
}

impl CommandEffect {
    pub fn new(line: String, directory: PathBuf, workspace: &Workspace) -> Self {
        let script = Script::parse(&line);
        let is_read_only = PathResolver::new(&script, &directory, workspace).is_read_only();
        Self {
            line,
            script,
            directory,
            is_read_only,
            is_background: false,
        }
    }

    /// Returns the line, after a `cd` if it does not start in the working directory.
    fn format_line(&self, workspace: &Workspace) -> String {
        if self.directory == workspace.working_directory {
            return self.line.clone();
        }
        let directory = workspace.format_path(&self.directory);
        format!(
            "cd {} && {}",
            shlex::try_quote(&directory).unwrap_or_default(),
            self.line
        )
    }
}

#[derive(Debug, Default)]
pub struct FileWrite {
    pub path: PathBuf,
    pub content: Rc<[u8]>,
    pub diff: String,
    /// The write replaces all of an existing file.
    pub is_overwrite: bool,
    /// The write removes more lines than it adds, and at least as many as the file then has.
    pub removes_most_lines: bool,
}

/// The facts about a call, besides its effect, that the policy uses.
#[derive(Clone, Debug, Default)]
pub struct CallAttributes {
    pub is_sandboxed: bool,
    /// The command writes to an existing `.git`.
    pub needs_git_write: bool,
    /// What the command may destroy and undo cannot restore.
    pub paths_at_risk: Vec<PathBuf>,
    /// The secrets that the command copies or changes. With a mask it would destroy their content.
    pub exposed_secrets: Vec<PathBuf>,
    /// The call was text beside prose.
    pub may_be_example: bool,
    /// loom inferred the call's target, or the model picked it under a schema.
    pub is_inferred: bool,
}

/// Why a call may not run. The text is for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("loom is in read-only mode, so this cannot run. Tell the user what you would do.")]
    ReadOnlyMode,
    #[error("loom is in plan mode, so this cannot run yet. Answer with your plan.")]
    PlanMode,
    #[error(
        "a sub-agent can only read, search and run read-only commands. Answer with what you have found."
    )]
    Subagent,
    #[error("the user's deny rule `{0}` forbids this. Do not try it in another way.")]
    Rule(String),
    #[error(
        "that would replace all of {path}. If you mean that, call again with exactly this path: {path}"
    )]
    InferredOverwrite { path: String },
    #[error("the user declined this call. Do not try it again.")]
    Declined,
    #[error("the user declined this call and says: {0}")]
    DeclinedWithReason(String),
    #[error("this call was declined: it needs approval, and nobody is there to give it.")]
    NonInteractive,
}

#[derive(Debug, PartialEq)]
pub enum Permission {
    GrantedByPolicy,
    /// The user has seen the effect and approved it.
    GrantedByUser,
    Denied(Denial),
}

/// Decides whether the call `call_id` may have `effect`, and asks the user if the policy says so.
pub async fn request_permission(
    policy: &Policy,
    call_id: &str,
    effect: &Effect,
    attributes: &CallAttributes,
    context: &TurnContext<'_>,
) -> Result<Permission, Cancelled> {
    let grants = match policy.evaluate_effect(effect, attributes) {
        PolicyDecision::Allow => return Ok(Permission::GrantedByPolicy),
        PolicyDecision::Deny(denial) => return Ok(Permission::Denied(denial)),
        PolicyDecision::Ask(grants) => grants,
    };
    let (title, detail) = describe_effect(effect, attributes, policy);
    let request = PermissionRequest {
        call_id: Some(call_id.into()),
        title,
        detail,
        grant_description: None,
    };
    ask_user(policy, request, grants, context).await
}

#[derive(Clone, Copy, Debug)]
pub enum HostPurpose<'a> {
    /// A sandboxed command connects.
    Command,
    /// `read_file` downloads this URL.
    Download(&'a str),
}

/// Decides whether a call may reach `destination`. A decision holds for the run, for both purposes.
pub async fn request_host(
    policy: &Policy,
    call_id: &str,
    destination: &Destination,
    purpose: HostPurpose<'_>,
    context: &TurnContext<'_>,
) -> Result<Permission, Cancelled> {
    if policy.hosts.is_allowed(destination) {
        return Ok(Permission::GrantedByPolicy);
    }
    if policy.hosts.is_denied(destination) {
        return Ok(Permission::Denied(Denial::Declined));
    }
    let (subject, detail) = match purpose {
        HostPurpose::Command => ("commands", Detail::None),
        HostPurpose::Download(_) if policy.is_unrestricted() => {
            return Ok(Permission::GrantedByPolicy);
        }
        HostPurpose::Download(url) => ("read_file and commands", Detail::Text(url.into())),
    };
    let rule = destination.to_rule();
    let location = if destination.is_loopback() {
        " on this machine"
    } else {
        ""
    };
    let request = PermissionRequest {
        call_id: Some(call_id.into()),
        title: format!(
            "Let {subject} connect to {}{location}?",
            String::from(rule.clone())
        ),
        detail,
        ..PermissionRequest::default()
    };
    let permission = ask_user(policy, request, vec![Grant::Host(rule.clone())], context).await?;
    match permission {
        Permission::Denied(Denial::NonInteractive) => {}
        Permission::Denied(_) => policy.hosts.add_denied(rule),
        _ if policy.hosts.is_allowed(destination) => {}
        _ => policy.add_grants([Grant::Host(rule)], GrantSource::ThisRun),
    }
    Ok(permission)
}

/// An "always" decision adds `grants`.
async fn ask_user(
    policy: &Policy,
    mut request: PermissionRequest,
    grants: Vec<Grant>,
    context: &TurnContext<'_>,
) -> Result<Permission, Cancelled> {
    let describe = |grant: &Grant| match grant {
        Grant::ExactCommand(_) => "this exact command".into(),
        _ => grant.describe(policy.workspace()),
    };
    request.grant_description = grants
        .iter()
        .map(describe)
        .reduce(|left, right| format!("{left} and {right}"));
    match context.request_permission(request).await? {
        Decision::Allow => {}
        Decision::AllowAlways => policy.add_grants(grants, GrantSource::ThisRun),
        Decision::AllowAndSave => match grants::update_saved_grants(policy.workspace(), |saved| {
            saved.extend_from_slice(&grants)
        }) {
            Ok(()) => policy.add_grants(grants, GrantSource::Saved),
            Err(error) => {
                context.notify(format!("the grant holds only for this run: {error:#}"));
                policy.add_grants(grants, GrantSource::ThisRun);
            }
        },
        Decision::Deny { reason } if reason.is_empty() => {
            return Ok(Permission::Denied(Denial::Declined));
        }
        Decision::Deny { reason } => {
            return Ok(Permission::Denied(Denial::DeclinedWithReason(reason)));
        }
        Decision::NonInteractive => return Ok(Permission::Denied(Denial::NonInteractive)),
    }
    Ok(Permission::GrantedByUser)
}

fn describe_effect(
    effect: &Effect,
    attributes: &CallAttributes,
    policy: &Policy,
) -> (String, Detail) {
    let workspace = policy.workspace();
    match effect {
        Effect::None => ("Run this call?".into(), Detail::None),
        Effect::Read(path) => (
            format!("Read {}?", workspace.format_path(path)),
            Detail::None,
        ),
        Effect::Write(write) => (
            format!("Write {}?", workspace.format_path(&write.path)),
            Detail::Diff(write.diff.clone()),
        ),
        Effect::Command(command) => (
            format_command_question(command, attributes, policy),
            Detail::Text(command.format_line(workspace)),
        ),
        Effect::External {
            tool_name,
            arguments,
        } => (
            format!("Call {tool_name}?"),
            Detail::Text(arguments.clone()),
        ),
    }
}

fn format_command_question(
    command: &CommandEffect,
    attributes: &CallAttributes,
    policy: &Policy,
) -> String {
    let question = if policy.is_auto() && !policy.uses_sandbox(command) {
        "Run this command outside the sandbox?"
    } else if attributes.is_sandboxed && attributes.needs_git_write {
        "Run this command, and let it write to .git?"
    } else {
        "Run this command?"
    };
    let mut question = question.to_owned();
    if command.is_background {
        question += " It stays running in the background.";
    }
    for (label, paths) in [
        ("It can read", &attributes.exposed_secrets),
        ("/undo cannot restore", &attributes.paths_at_risk),
    ] {
        let names: Vec<_> = paths
            .iter()
            .map(|path| policy.workspace().format_path(path))
            .collect();
        if !names.is_empty() {
            question += &format!(" {label} {}.", text::format_list(&names, MAX_LISTED_PATHS));
        }
    }
    question
}
