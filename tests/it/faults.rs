//! Seeded sequences of prompts, commands, steering, jobs, sub-agents, interrupts, server errors and
//! kills. The invariants are checked after each action. `FAULT_SEEDS=100` runs more sequences.

use crate::support::*;

const CONTEXT_WINDOW: usize = 4096;
const ACTION_COUNT: usize = 30;
const ORIGINAL_NOTES: &str = "\u{feff}first\r\nsecond\n/clear\r\n";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Compact,
    Undo,
    Inspect,
    Interrupt,
    Kill,
    Steer,
    Rewind,
    Prompt,
}

fn choose_action(rng: &mut Rng) -> Action {
    let rare_actions = [
        Action::Compact,
        Action::Undo,
        Action::Inspect,
        Action::Interrupt,
        Action::Kill,
        Action::Steer,
        Action::Steer,
        Action::Rewind,
    ];
    rare_actions
        .get(rng.next_below(16))
        .copied()
        .unwrap_or(Action::Prompt)
}

fn choose_reply(rng: &mut Rng, request: &Request) -> Reply {
    let number = rng.next_below(1000);
    if request.last_content().starts_with("hang") {
        return text_reply("partial").with_end(StreamEnd::Hang);
    }
    if request.last_content().starts_with("wait") {
        return waiting_call("rm ~/go");
    }
    match rng.next_below(if request.is_summary_request() { 6 } else { 18 }) {
        16 => background_call(&format!(
            "echo {number} >> job-{number}; sleep {}",
            number % 2 * 1000
        )),
        17 => task_call("explore"),
        0 | 1 => text_reply(&generate_prose(number, 40)),
        2 => text_reply("/clear"),
        3 => http_error(500, "an injected error"),
        4 => text_reply(""),
        5 => {
            let ends = [
                StreamEnd::Drop,
                StreamEnd::Length,
                StreamEnd::Line("invalid".into()),
            ];
            let reply = text_reply("half").with_call("bash", json!({"command": "touch never"}));
            reply.with_end(ends[number % 3].clone())
        }
        6 | 7 => {
            // A resumed loom does not yet know an OpenAI-compatible server's field for thinking.
            let thinking = if request.path.contains("v1") {
                ""
            } else {
                "hm"
            };
            read_call("long")
                .with_call("read_file", json!({"path": "notes"}))
                .with_thinking(thinking)
        }
        8 | 9 => edit_call("notes", "second", &format!("second {number}")),
        10 => write_call(&format!("new/{number}"), "x"),
        11 => bash_call(&format!("echo {number} >> made; seq 3000")),
        12 => tool_call("no_such_tool", json!({})),
        13 => http_error(400, "the input length exceeds the context length"),
        _ => text_reply(&generate_prose(number, 1500)),
    }
}

/// Returns true if `marker` appears before the next prompt.
fn wait_for_marker(terminal: &Terminal, marker: &str) -> bool {
    let has_stopped = || {
        [marker, "❯"]
            .iter()
            .any(|text| terminal.unread_output().contains(text))
    };
    wait_until(has_stopped, || terminal.screen());
    !terminal.unread_output().contains('❯')
}

fn enter_until_marker(terminal: &mut Terminal, line: &str, marker: &str) -> bool {
    wait_for_marker(terminal.enter_line(line), marker)
}

/// Enters `line`, and answers yes until the next prompt.
fn run_confirming(terminal: &mut Terminal, line: &str) {
    terminal.enter_line(line);
    while wait_for_marker(terminal, "›") {
        terminal.answer_question("y");
    }
    terminal.expect("❯");
}

fn is_from_subagent(request: &Request) -> bool {
    let prompt = request.content(1);
    prompt.starts_with("explore") || prompt.contains("): explore")
}

fn perform_action(
    action: Action,
    index: usize,
    project: &Project,
    terminal: &mut Terminal,
    rng: &mut Rng,
) {
    match action {
        Action::Steer => {
            if enter_until_marker(terminal, "wait", "waiting") {
                terminal
                    .press_keys(&format!("steer {index}\r"))
                    .expect("queued");
                project.release_waiting_call();
                terminal.expect("» steer");
            }
            terminal.expect("❯");
        }
        Action::Rewind => {
            let scope = ["files", "conversation", "both"][rng.next_below(3)];
            run_confirming(
                terminal,
                &format!("/rewind {} {scope}", rng.next_below(2) + 1),
            );
            terminal
                .press_keys("x\x03")
                .expect("\x1b[?2004l")
                .expect("❯");
        }
        Action::Compact => {
            terminal.run_line("/compact");
        }
        Action::Undo => {
            run_confirming(terminal, "/undo");
        }
        Action::Inspect => {
            terminal.run_line(
                [
                    "/context",
                    "/diff",
                    "/usage",
                    "/fork",
                    "/nope",
                    "/jobs",
                    "/jobs stop all",
                ][rng.next_below(7)],
            );
        }
        Action::Interrupt => {
            if enter_until_marker(terminal, "hang", "partial") {
                terminal.press_keys("\x03");
            }
            terminal.expect("❯");
        }
        Action::Kill => {
            enter_until_marker(terminal, "hang", "partial");
            terminal.send_signal("KILL");
            terminal.wait_for_exit();
        }
        Action::Prompt => {
            terminal.run_line(&format!("prompt {index}"));
        }
    }
}

fn assert_request_fits(request: &Request, label: &str) {
    let total_tokens = request.count_tokens() + request.max_response_tokens();
    // The response limit is based on an estimate, which has an error.
    let fits =
        request.count_tokens() < CONTEXT_WINDOW && total_tokens <= CONTEXT_WINDOW * 105 / 100;
    assert!(
        fits,
        "{label}: {total_tokens} tokens in {}",
        request.roles()
    );
    assert!(request.path.contains("v1") || request.body["truncate"] == false);
}

fn run_with_seed(seed: u64) {
    let project = Project::with_files(&[
        ("notes", ORIGINAL_NOTES),
        ("long", &generate_prose(1, 20_000)),
    ]);
    let mut action_rng = Rng(seed);
    let mut reply_rng = Rng(!seed);
    let protocol = PROTOCOLS[seed as usize % 2];
    let server = Server::with_handler(protocol, move |request| {
        choose_reply(&mut reply_rng, request)
    });
    let arguments = ["--mode", "full", "--ctx", "4096", "--continue"];
    let mut terminal = project.open_terminal(&server, &arguments[..4]);
    // The last request that was part of the history, unless the history was rewritten since.
    let mut baseline: Option<Request> = None;
    let mut checked_count = 0;
    for index in 0..ACTION_COUNT {
        let label = format!("seed {seed}, action {index}");
        // The first prompt creates the session that a restart continues.
        let action = if index == 0 {
            Action::Prompt
        } else {
            choose_action(&mut action_rng)
        };
        let output_offset = terminal.raw_output().len();
        perform_action(action, index, &project, &mut terminal, &mut action_rng);
        let output = terminal.raw_output().split_off(output_offset);
        output
            .assert_not_contains("session cleared")
            .assert_not_contains("panicked");

        let has_announced_rewrite =
            output.contains("compacted: ~") || output.contains("does not fit");
        for request in server.chats().split_off(checked_count) {
            checked_count += 1;
            request.assert_valid();
            assert_request_fits(&request, &label);
            if is_from_subagent(&request) {
                request.text().assert_not_contains("steer");
                continue;
            }
            if let Some(earlier) = &baseline {
                assert!(
                    has_announced_rewrite
                        || request.is_summary_request()
                        || request.extends(earlier),
                    "{label}: {} after {}, on this screen:\n{}",
                    request.roles(),
                    earlier.roles(),
                    terminal.screen()
                );
            }
            if !request.is_summary_request() && request.response_schema().is_none() {
                baseline = Some(request);
            }
        }
        if has_announced_rewrite || matches!(action, Action::Undo | Action::Rewind) {
            baseline = None;
        }
        if action == Action::Kill {
            terminal = project.open_terminal(&server, &arguments);
        }
        if output.contains("» steer") && !has_announced_rewrite {
            server
                .chats()
                .iter()
                .rfind(|request| !is_from_subagent(request))
                .unwrap()
                .text()
                .assert_contains(&format!("steer {index}"));
        }
        let notes = project.read_file("notes");
        assert_eq!(
            notes.replace(|c: char| c == ' ' || c.is_ascii_digit(), ""),
            ORIGINAL_NOTES
        );
        assert!(!project.exists("never"));
    }
    drop(terminal);
    let run = project
        .run_loom(&server, &["--continue"], &"/undo\n".repeat(40))
        .assert_status(0);
    assert_eq!(project.read_file("notes"), ORIGINAL_NOTES, "{}", run.stdout);
    assert_eq!(
        project.run_shell("ls -A"),
        "long\nnotes\n",
        "{}",
        run.stdout
    );
    run.stdout.assert_not_contains("\x1b");
}

#[test]
fn the_invariants_hold_through_random_faults() {
    let seed_count = std::env::var("FAULT_SEEDS").map_or(6, |count| count.parse().unwrap());
    (0..seed_count).for_each(run_with_seed);
}
