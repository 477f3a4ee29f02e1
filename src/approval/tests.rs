//! Table tests of the policy.

use super::grants::Grant;
use super::policy::PolicyDecision;
use super::{CallAttributes, CommandEffect, Effect, FileWrite, Policy};
use crate::config::{Config, Mode};
use crate::shell::{Requirement, Script};
use crate::workspace::Workspace;

const MODES: [Mode; 4] = [Mode::ReadOnly, Mode::Ask, Mode::Auto, Mode::Full];

fn create_policy(mode: Mode, allowlist: &[&str]) -> Policy {
    let mut config = Config::default();
    config.mode = Some(mode);
    config.allowlist = allowlist.iter().map(|rule| rule.to_string()).collect();
    config.denylist = ["git push", "rm -rf", "mcp__s__denied"]
        .map(String::from)
        .into();
    Policy::new(
        &config,
        &Workspace::at("/project"),
        vec!["/skills/deploy".into()],
    )
    .unwrap()
}

fn create_command(line: &str) -> Effect {
    Effect::Command(CommandEffect::new(
        line.into(),
        "/project".into(),
        &Workspace::at("/project"),
    ))
}

fn write_effect(path: &str, is_overwrite: bool) -> Effect {
    Effect::Write(FileWrite {
        path: path.into(),
        is_overwrite,
        ..FileWrite::default()
    })
}

#[test]
fn each_effect_gets_its_decision_in_each_mode() {
    let plain = &CallAttributes::default();
    let sandboxed = &CallAttributes {
        is_sandboxed: true,
        ..plain.clone()
    };
    let example = &CallAttributes {
        may_be_example: true,
        ..sandboxed.clone()
    };
    let inferred = &CallAttributes {
        is_inferred: true,
        ..plain.clone()
    };
    let read = |path: &str| Effect::Read(path.into());
    let git_write = &CallAttributes {
        needs_git_write: true,
        ..sandboxed.clone()
    };
    let at_risk = &CallAttributes {
        paths_at_risk: vec!["/project/build".into()],
        ..sandboxed.clone()
    };
    let external = Effect::External {
        tool_name: "mcp__s__t".into(),
        arguments: String::new(),
    };
    for (effect, attributes, expected) in [
        (Effect::None, example, "allow allow allow allow"),
        (read("/project/a"), example, "allow allow allow allow"),
        (
            read("/skills/deploy/SKILL.md"),
            plain,
            "allow allow allow allow",
        ),
        (read("/project/.env"), plain, "ask ask ask allow"),
        (read("/other/a"), plain, "ask ask ask allow"),
        (
            write_effect("/project/a", true),
            plain,
            "deny ask allow allow",
        ),
        (
            write_effect("/project/a", false),
            inferred,
            "deny ask allow allow",
        ),
        (
            write_effect("/project/a", true),
            inferred,
            "deny ask ask deny",
        ),
        (
            write_effect("/project/a", false),
            example,
            "deny ask ask allow",
        ),
        (
            write_effect("/project/.GIT/config", false),
            plain,
            "deny ask ask allow",
        ),
        (write_effect("/other/a", false), plain, "deny ask ask allow"),
        (create_command("make"), plain, "deny ask ask allow"),
        (create_command("make"), sandboxed, "deny allow allow allow"),
        (create_command("make"), example, "deny ask ask allow"),
        (create_command("rm -r build"), at_risk, "deny ask ask allow"),
        (
            create_command("git commit -m x"),
            git_write,
            "deny ask ask allow",
        ),
        (create_command("ls"), sandboxed, "allow allow allow allow"),
        (create_command("ls"), plain, "ask ask ask allow"),
        (external, plain, "deny ask ask allow"),
    ] {
        let decisions =
            MODES.map(
                |mode| match create_policy(mode, &[]).evaluate_effect(&effect, attributes) {
                    PolicyDecision::Allow => "allow",
                    PolicyDecision::Ask(_) => "ask",
                    PolicyDecision::Deny(_) => "deny",
                },
            );
        assert_eq!(decisions.join(" "), expected, "{effect:?} {attributes:?}");
    }
}

#[test]
fn a_command_needs_a_grant_for_each_runner_or_else_for_the_exact_line() {
    let policy = create_policy(Mode::Ask, &["git status", "./ci.sh > log"]);
    let ask_for_prefixes = |prefixes: &[&str]| {
        Some(PolicyDecision::Ask(
            prefixes
                .iter()
                .map(|prefix| Grant::Prefix(prefix.to_string()))
                .collect(),
        ))
    };
    // `None` stands for a grant of the exact line.
    for (line, expected) in [
        ("git status --short", Some(PolicyDecision::Allow)),
        ("./ci.sh > log", Some(PolicyDecision::Allow)),
        ("cd src && git status 2>&1", Some(PolicyDecision::Allow)),
        (
            "cargo test; git status; cargo test a",
            ask_for_prefixes(&["cargo test"]),
        ),
        (
            "git diff | pytest",
            ask_for_prefixes(&["git diff", "pytest"]),
        ),
        (
            "git status 2>&1 | grep -v x | tail -n 5",
            Some(PolicyDecision::Allow),
        ),
        (
            "PYTHONPATH=src timeout 60 python3 -m pytest /project/tests",
            ask_for_prefixes(&["pytest"]),
        ),
        ("git status | grep -r x", None),
        ("git status | sort -o x", None),
        ("LD_PRELOAD=x git status", None),
        ("git show HEAD:.env", None),
        ("cd .. && git status", None),
        ("cd .git && git status", None),
        ("git status $HOME", None),
        ("git diff --outp=x", None),
        ("git status; rm a", None),
    ] {
        let expected =
            expected.unwrap_or(PolicyDecision::Ask(vec![Grant::ExactCommand(line.into())]));
        let decision = policy.evaluate_effect(&create_command(line), &CallAttributes::default());
        assert_eq!(decision, expected, "{line}");
    }
}

#[test]
fn only_a_mode_with_more_permissions_is_an_escalation() {
    let policy = create_policy(Mode::Ask, &[]);
    assert_eq!(
        MODES.map(|mode| policy.is_escalation(mode)),
        [false, false, true, true]
    );
}

#[test]
fn an_allow_rule_for_git_covers_only_git_and_readers() {
    let policy = create_policy(Mode::Auto, &["git add", "git commit"]);
    let attributes = CallAttributes {
        is_sandboxed: true,
        needs_git_write: true,
        ..CallAttributes::default()
    };
    for (line, is_allowed) in [
        ("git add *.py && git commit -m '/api: fix'", true),
        (
            "echo entry >> CHANGELOG && git commit -am \"$(cat <<E\nentry\nE\n)\"",
            true,
        ),
        ("git commit -m x; git reset --hard", false),
        ("./script && git commit -m x", false),
        ("git commit -m \"$(rm -r .git/refs)\"", false),
        ("git commit -m x > .git/HEAD", false),
        ("git -c core.hooksPath=x commit", false),
    ] {
        let decision = policy.evaluate_effect(&create_command(line), &attributes);
        assert_eq!(decision == PolicyDecision::Allow, is_allowed, "{line}");
    }
}

#[test]
fn a_deny_rule_matches_a_command_at_any_depth() {
    let policy = create_policy(Mode::Full, &["git push"]);
    for (line, is_denied) in [
        ("git push", true),
        ("make && /usr/bin/git -C . push origin", true),
        ("echo $(git push)", true),
        ("env A=1 timeout 5 git push", true),
        ("bash -lc 'git \"push\"'", true),
        ("for a in b; do rm -fr $a; done", true),
        ("find . -exec rm -r -f {} +", true),
        ("echo git push", false),
        ("git log --grep push", false),
        ("rm -f a", false),
    ] {
        assert_eq!(
            policy
                .check_deny_rules("bash", &create_command(line))
                .is_err(),
            is_denied,
            "{line}"
        );
    }
    assert!(
        policy
            .check_deny_rules("mcp__s__denied", &Effect::None)
            .is_err()
    );
}

#[test]
fn only_known_programs_that_print_are_read_only() {
    for (line, expected) in [
        ("ls -la src/*.rs | head -20", true),
        ("cd src && grep -rn \"a\\|b$\" . 2>/dev/null", true),
        ("grep -rn /api/users process.env", true),
        ("git --no-pager log -3; git branch -a; git stash list", true),
        ("sed -n '10,20p' a.py", true),
        ("sed -i s/a/b/ a.py", false),
        ("find . -name '*.o' -delete", false),
        ("git branch new", false),
        ("git diff --output=x", false),
        ("cat a > b", false),
        ("cat $(which x)", false),
        ("cat /etc/passwd", false),
        ("./ls", false),
        ("ls; make", false),
    ] {
        assert_eq!(create_command(line).is_read_only(), expected, "{line}");
    }
}

#[test]
fn a_command_line_has_the_requirement_of_its_most_demanding_command() {
    for (line, expected) in [
        ("git status && git clone x", Requirement::None),
        (
            "echo 'git commit'; cat <<E\ndocker ps\nE",
            Requirement::None,
        ),
        ("make && git -C sub commit -m x", Requirement::GitWrite),
        ("sh -c 'git stash'", Requirement::GitWrite),
        ("git add . && timeout 9 docker ps", Requirement::Host),
    ] {
        assert_eq!(Script::parse(line).find_requirement(), expected, "{line}");
    }
}
