//! `/find` and `loom find`.

use super::{CommandOutput, Invocation};
use crate::code::ranking;
use crate::event::TurnContext;
use crate::workspace::Workspace;
use anyhow::{Result, ensure};
use std::path::Path;

const MAX_MATCHES: usize = 10;

/// Returns one line for each of the best files under the working directory. Fails if there is none.
pub async fn find_code(
    query: &str,
    workspace: &Workspace,
    context: &TurnContext<'_>,
) -> Result<String> {
    ensure!(
        !query.trim().is_empty(),
        "the query is empty: describe the code to find"
    );
    let query = query.to_owned();
    let workspace = workspace.clone();
    let search = move |cancel_token: &_| {
        let is_in_scope = |path: &Path| path.starts_with(&workspace.working_directory);
        let matches =
            ranking::find_matches(&query, MAX_MATCHES, is_in_scope, &workspace, cancel_token)?;
        let lines: Vec<_> = matches
            .iter()
            .map(|found| found.format(&workspace))
            .collect();
        Ok(lines.join("\n"))
    };
    let listing = context.run_blocking(search).await??;
    ensure!(
        !listing.is_empty(),
        "no file has a word of the query: try other words"
    );
    Ok(listing)
}

pub(super) async fn run_find(invocation: Invocation<'_>) -> Result<CommandOutput> {
    let workspace = &invocation.agent.services().workspace;
    let listing = find_code(invocation.argument, workspace, invocation.context).await?;
    Ok(CommandOutput::from_text(listing))
}
