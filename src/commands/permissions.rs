//! `/permissions`: lists and revokes what runs without approval.

use super::{CommandOutput, Invocation};
use crate::approval::GrantSource;
use anyhow::{Context, Result};

pub(super) async fn manage_permissions(
    Invocation {
        argument, agent, ..
    }: Invocation<'_>,
) -> Result<CommandOutput> {
    let services = agent.services();
    let grants = services.policy.list_grants();
    let mut lines = Vec::new();
    if argument.is_empty() {
        for (index, (grant, source)) in grants.iter().enumerate() {
            lines.push(format!(
                "  {} {} ({})",
                index + 1,
                grant.describe(&services.workspace),
                describe_source(*source)
            ));
        }
        lines.extend(
            services
                .policy
                .deny_rules()
                .iter()
                .map(|rule| format!("  denied: `{rule}`")),
        );
        lines.push(if grants.is_empty() {
            "nothing is granted".into()
        } else {
            "/permissions revoke N|all removes a grant".into()
        });
        return Ok(CommandOutput::from_text(lines.join("\n")));
    }
    let selection = match argument.strip_prefix("revoke ").map(str::trim) {
        Some("all") => Some(&grants[..]),
        Some(number) => number
            .parse::<usize>()
            .ok()
            .and_then(|number| grants.get(number.checked_sub(1)?..number)),
        None => None,
    };
    for (grant, source) in selection
        .context("usage: /permissions revoke N|all, with a number that /permissions lists")?
    {
        services.policy.revoke_grant(grant)?;
        let note = if *source == GrantSource::Settings {
            " for this run: it is in your settings"
        } else {
            ""
        };
        lines.push(format!(
            "revoked {}{note}",
            grant.describe(&services.workspace)
        ));
    }
    Ok(CommandOutput::from_text(lines.join("\n")))
}

fn describe_source(source: GrantSource) -> &'static str {
    match source {
        GrantSource::Settings => "from the config or a flag",
        GrantSource::ThisRun => "for this run",
        GrantSource::Saved => "saved for this project",
    }
}
