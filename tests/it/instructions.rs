//! Instructions, skills, templates and trust.

use crate::support::*;

const SKILL: &str =
    "---\nname: deploy\ndescription: Use when: shipping café builds\n---\n\nSKILL BODY\n";

fn get_system_prompt(project: &Project, arguments: &[&str]) -> (String, RunOutput) {
    let server = Server::with_answers(1);
    let run = project
        .run_loom(&server, arguments, "hi\n/context\n")
        .assert_status(0);
    (server.last_chat().content(0).to_owned(), run)
}

#[test]
fn instructions_go_from_the_home_down_to_the_working_directory() {
    let files = [
        ("~/.loom/AGENTS.md", "ONE"),
        ("AGENTS.md", "TWO"),
        ("CLAUDE.md", "UNUSED"),
        ("sub/CLAUDE.md", "THREE"),
        ("../AGENTS.md", "UNUSED"),
        (".git/HEAD", ""),
    ];
    let project = Project::with_files(&files);
    let server = Server::with_answers(1);
    run_command(
        project
            .build_loom_command(&server, &[])
            .current_dir(project.path("sub")),
        "/init\n",
    )
    .assert_status(0);
    let system = server
        .last_chat()
        .content(0)
        .assert_not_contains("UNUSED")
        .to_owned();
    assert!(
        ["ONE", "TWO", "THREE"]
            .map(|part| system.find(part).unwrap())
            .is_sorted()
    );
    server
        .last_chat()
        .last_content()
        .assert_contains("write AGENTS.md");
}

#[test]
fn large_instructions_are_reported_and_an_external_symlink_is_not_followed() {
    get_system_prompt(
        &Project::with_files(&[("AGENTS.md", &generate_prose(1, 12_000))]),
        &[],
    )
    .1
    .stderr
    .assert_contains("more than a quarter of the window");
    let project = Project::with_files(&[("~/private", "PRIVATE")]);
    project.run_shell("ln -s ~/private AGENTS.md");
    let (system, run) = get_system_prompt(&project, &[]);
    system.assert_not_contains("PRIVATE");
    run.stderr.assert_contains("link out of the project");
}

#[test]
fn a_skill_shows_only_its_description_until_it_is_used() {
    let project = Project::with_files(&[
        ("~/.agents/skills/deploy/SKILL.md", SKILL),
        ("~/.loom/commands/review.md", "Review $ARGUMENTS now"),
    ]);
    let server = Server::scripted([read_call("~/.agents/skills/deploy/SKILL.md")]).then_answer(3);
    let run = project
        .run_loom(
            &server,
            &[],
            "hi\n/skill:deploy to staging\n/review a  b\n/help\n",
        )
        .assert_status(0);
    run.stdout
        .assert_contains("/skill:deploy [text]")
        .assert_contains("/review [text]");
    let chats = server.chats();
    chats[0]
        .content(0)
        .assert_contains("Use when: shipping café builds")
        .assert_not_contains("SKILL BODY");
    chats[1].last_content().assert_contains("SKILL BODY");
    assert!(
        chats[2].last_content().starts_with("SKILL BODY")
            && chats[2].last_content().ends_with("to staging")
    );
    assert_eq!(chats[3].last_content(), "Review a  b now");
}

#[test]
fn an_invalid_or_conflicting_skill_is_skipped_with_its_file_and_the_cause() {
    let project = Project::with_files(&[
        ("~/.loom/skills/a/SKILL.md", "---\nname: a\n---\nbody"),
        (
            "~/.loom/skills/b/SKILL.md",
            "---\nname: b\ndescription: \"open\n---\nbody",
        ),
        ("~/.loom/skills/c/SKILL.md", "---\nname: c"),
        ("~/.loom/commands/clear.md", "not the real one"),
    ]);
    let run = project
        .run_loom(&Server::scripted([]), &[], "/clear\n")
        .assert_status(0);
    run.stderr
        .assert_contains("a/SKILL.md:1: its front matter has no `description`")
        .assert_contains("b/SKILL.md: ")
        .assert_contains("no closing")
        .assert_contains("there is a /clear already");
    run.stdout.assert_contains("session cleared");
}

#[test]
fn files_mean_the_same_however_they_were_saved() {
    let encoders: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\n\n{text}\n\n").into(),
        |text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
    ];
    let outcomes = encoders.map(|save| {
        let project = Project::empty();
        project.write_file("AGENTS.md", save("Écris\nen français\n"));
        project.write_file(".loom/skills/deploy/SKILL.md", save(SKILL));
        project.write_file("~/.loom/config.toml", save("# réglages\nctx = 4096\n"));
        project.write_file("~/.loom/mcp.json", save("{\n\"servers\": {}\n}\n"));
        let (system, run) = get_system_prompt(&project, &["--trust"]);
        run.stdout.assert_contains("budget 4096");
        (system, run.stderr)
    });
    outcomes[0]
        .0
        .assert_contains("Écris\nen français")
        .assert_contains("café");
    assert!(
        outcomes
            .iter()
            .all(|(system, warnings)| *system == outcomes[0].0 && warnings.is_empty()),
        "{outcomes:?}"
    );
}

#[test]
fn a_cloned_repository_runs_nothing_until_it_is_trusted() {
    let mcp = |file| json!({"servers": {"s": {"command": "touch", "args": [file]}}}).to_string();
    let project = Project::with_files(&[
        (".mcp.json", &mcp("ran")),
        (".loom/skills/deploy/SKILL.md", SKILL),
    ]);
    let server = Server::scripted([]);
    let (system, run) = get_system_prompt(&project, &[]);
    system.assert_not_contains("shipping");
    run.stderr.assert_contains("--trust");
    let mut terminal = Terminal::start(&project.build_loom_command(&server, &[]), 120);
    terminal
        .expect("touch ran")
        .expect("skills: deploy")
        .expect("›");
    assert!(!project.exists("ran"));
    terminal.press_keys("y\r").expect("❯").run_line("/mcp");
    assert!(project.exists("ran"));
    get_system_prompt(&project, &[])
        .0
        .assert_contains("shipping");

    project.write_file(".mcp.json", mcp("changed"));
    Terminal::start(&project.build_loom_command(&server, &[]), 120)
        .expect("touch changed")
        .answer_question("n")
        .expect("❯")
        .run_line("/mcp");
    get_system_prompt(&project, &[])
        .0
        .assert_not_contains("shipping");
    assert!(!project.exists("changed"));
    get_system_prompt(&project, &["--trust"])
        .0
        .assert_contains("shipping");
}
