//! The system prompt. Only instructions and skills make it differ between projects, so it stays cached.

use super::instructions::{self, InstructionFile};
use super::skills::Skill;
use crate::config::Profile;
use crate::conversation::SystemPrompt;
use crate::workspace::Workspace;
use crate::{text, tokens};

const SMALL_PROMPT: &str = "You are loom, a coding agent working in the current folder. \
    Use relative paths. Answer briefly when the job is done.";
const STANDARD_PROMPT: &str = "\
You are loom, a coding agent. You work in the user's project with the tools.
- Lines in [brackets] after a user's message are from loom. Use paths relative to the directory there.
- Search first, and read only the lines that you need. Read code before you change it.
- Make the smallest change that does the job, in the project's style. Never weaken a test.
- After a change, run the project's tests or the code. Report only what you saw, and say what you \
did not verify.
- Do not work around a declined call. Commit only if the user asks.
- When the job is done, answer briefly.";

pub fn build_system_prompt(
    workspace: &Workspace,
    skills: &[Skill],
    context_window: usize,
    profile: Profile,
    warnings: &mut Vec<String>,
) -> SystemPrompt {
    let mut text = String::from(match profile {
        Profile::Small => SMALL_PROMPT,
        Profile::Standard => STANDARD_PROMPT,
    });
    let base_tokens = tokens::estimate(&text);
    let files = instructions::load_instructions(workspace, warnings);
    text += &format_instructions(&files, context_window / 2, warnings);
    text += &format_skill_list(skills, workspace, context_window / 5, warnings);
    let instruction_tokens = tokens::estimate(&text).saturating_sub(base_tokens);
    if instruction_tokens > context_window / 4 {
        let names: Vec<_> = files.iter().map(|file| &file.name).collect();
        warnings.push(format!(
            "instructions take ~{instruction_tokens} of {context_window} tokens, more than a quarter \
             of the window: shorten {} or raise --ctx",
            text::format_list(&names, 3)
        ));
    }
    let working_directory = workspace.working_directory.to_string_lossy().into_owned();
    SystemPrompt {
        text,
        working_directory,
        instruction_tokens,
    }
}

/// The last of `files` is the most specific, so it gets its share of `token_budget` first.
fn format_instructions(
    files: &[InstructionFile],
    mut token_budget: usize,
    warnings: &mut Vec<String>,
) -> String {
    let mut sections = Vec::new();
    for InstructionFile { name, text } in files.iter().rev() {
        let content = tokens::truncate(text, token_budget, &format!("They are in {name}."));
        if content != *text {
            warnings.push(format!(
                "{name} is truncated, since instructions may take at most half the window"
            ));
        }
        token_budget = token_budget.saturating_sub(tokens::estimate(&content));
        sections.push(format!("\n\nInstructions from {name}:\n{content}"));
    }
    sections.reverse();
    sections.concat()
}

fn format_skill_list(
    skills: &[Skill],
    workspace: &Workspace,
    token_budget: usize,
    warnings: &mut Vec<String>,
) -> String {
    let listable_skills = skills.iter().filter(|skill| !skill.is_user_only);
    let lines = listable_skills.clone().map(|skill| {
        format!(
            "- {} ({}): {}",
            skill.name,
            workspace.format_path(&skill.path),
            skill.description
        )
    });
    let lines = tokens::take_lines(lines, token_budget);
    let omitted_count = listable_skills.count() - lines.len();
    if omitted_count > 0 {
        warnings.push(format!(
            "the system prompt omits {}, since the list exceeds a fifth of the window: \
             /skill:NAME still sends them",
            text::pluralize(omitted_count, "skill")
        ));
    }
    if lines.is_empty() {
        return String::new();
    }
    format!(
        "\n\nSkills. Read one's file when it fits the job:\n{}",
        lines.join("\n")
    )
}
