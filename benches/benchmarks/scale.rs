//! Each command and tool through each interface, at a large size and at ten times that.

use crate::measurement::*;
use crate::support::*;
use crate::tree;
use std::time::Duration;

const RUNS: usize = 3;
const WINDOW: &str = "4000000";

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    Repl,
    Pipe,
    Headless,
}

/// A project at each of the two sizes. A case gets the factor, 1 or 10.
struct Fixture([(usize, Project); 2]);

impl Fixture {
    fn new(title: &str, setup: impl Fn(&Project, usize)) -> Self {
        print_row(&format!("**{title}**"), vec![String::new(); 3]);
        Self([1, 10].map(|factor| {
            let project = Project::empty();
            setup(&project, factor);
            (factor, project)
        }))
    }

    /// `case` gives a line to enter and the server's first reply. `before` is a shell script to run first.
    fn measure_time(
        &self,
        name: &str,
        before: &str,
        flags: &[&str],
        case: impl Fn(usize) -> (String, Reply),
    ) {
        let is_command = case(1).0.starts_with('/');
        let cell = |interface| {
            let at_size = |(factor, project): &(usize, Project)| {
                let (line, reply) = case(*factor);
                format_number(measure_median(RUNS, || {
                    project.run_shell(before);
                    measure_input(project, interface, flags, &line, &reply)
                }))
            };
            if is_command && interface == Interface::Headless {
                String::new()
            } else {
                self.0.each_ref().map(at_size).join(" → ")
            }
        };
        print_row(
            name,
            [Interface::Repl, Interface::Pipe, Interface::Headless].map(cell),
        );
    }

    fn measure_call(&self, name: &str, before: &str, reply: &Reply) {
        self.measure_time(name, before, &[], |_| ("go".into(), reply.clone()));
    }

    fn measure_line(&self, line: &str, before: &str, flags: &[&str]) {
        self.measure_time(&format!("`{line}`"), before, flags, |_| {
            (line.into(), text_reply("ok"))
        });
    }
}

/// In the REPL, from the keys to the next prompt. Otherwise the whole process.
fn measure_input(
    project: &Project,
    interface: Interface,
    flags: &[&str],
    line: &str,
    reply: &Reply,
) -> f64 {
    // The number of requests depends on the line, so there is no script.
    let mut first_reply = Some(reply.clone());
    let server = Server::with_handler(Protocol::Ollama, move |_| {
        first_reply.take().unwrap_or_else(|| text_reply("ok"))
    });
    server.describe_model(WINDOW.parse().unwrap(), &["completion", "tools"]);
    let flags = [&["--mode", "full", "--ctx", WINDOW], flags].concat();
    match interface {
        Interface::Repl => {
            let mut terminal = project.open_terminal(&server, &flags);
            wait_until(
                || !server.all_chats().is_empty(),
                || "the prefill request".into(),
            );
            let time = measure_time(|| _ = terminal.run_line(&format!("\x1b[200~{line}\x1b[201~")));
            terminal.raw_output().assert_not_contains("error:");
            time
        }
        Interface::Pipe => measure_time(|| {
            project
                .run_loom(&server, &flags, &(line.replace('\n', " ") + "\n"))
                .assert_status(0)
        }),
        Interface::Headless => {
            let (prompt, data) = line.split_once('\n').unwrap_or((line, ""));
            measure_time(|| {
                project
                    .run_loom(&server, &[&flags[..], &["-p", prompt]].concat(), data)
                    .assert_status(0)
            })
        }
    }
}

pub fn run() {
    print_header(&["ms, at each size", "REPL", "piped", "`-p`"]);
    measure_text();
    measure_files();
    measure_sessions();
    let skills = Fixture::new("20 → 200 skills", |project, factor| {
        for n in 0..20 * factor {
            let skill = format!(
                "---\nname: s{n}\ndescription: {}\n---\n{}",
                generate_prose(n, 40),
                generate_prose(n, 5000)
            );
            project.write_file(&format!("~/.loom/skills/s{n}/SKILL.md"), skill);
        }
    });
    for line in ["hello", "/help", "/skill:s1"] {
        skills.measure_line(line, "", &[]);
    }
    measure_idle_time();
}

fn measure_text() {
    let fixture = Fixture::new("100 kB → 1 MB of text", |_, _| {});
    let code = |bytes: usize| {
        (0..bytes / 40)
            .map(|n| format!("let value_{n} = compute(\"text\", {n});\n"))
            .collect::<String>()
    };
    fixture.measure_time("a reply in prose", "", &[], |factor| {
        (
            "go".into(),
            text_reply(&generate_prose(1, factor * 100_000)),
        )
    });
    fixture.measure_time("a reply in code", "", &[], |factor| {
        (
            "go".into(),
            text_reply(&format!("```rust\n{}```", code(factor * 100_000))),
        )
    });
    fixture.measure_time("a paste", "", &[], |factor| {
        (generate_prose(1, factor * 100_000), text_reply("ok"))
    });
    fixture.measure_time("`write_file`", "rm -f new", &[], |factor| {
        ("go".into(), write_call("new", &code(factor * 100_000)))
    });

    let fixture = Fixture::new("a file of 1.5 → 15 MB", |project, factor| {
        project.write_file("original", code(factor * 1_300_000))
    });
    fixture.measure_call(
        "`edit_file`",
        "cp original code",
        &edit_call("code", "value_777 ", "renamed "),
    );
    fixture.measure_call(
        "`edit_file`, no match",
        "cp original code",
        &edit_call("code", "let valeu_777 = compute(1);", "x"),
    );

    let fixture = Fixture::new("a file of 10 → 100 MB", |project, factor| {
        project.write_file("log", generate_prose(1, factor * 10_000_000))
    });
    fixture.measure_call(
        "`read_file`",
        "",
        &tool_call(
            "read_file",
            json!({"path": "log", "offset": 100_000, "limit": 200}),
        ),
    );
    fixture.measure_call(
        "`search`",
        "",
        &tool_call("search", json!({"pattern": "needle"})),
    );
    fixture.measure_call("`bash` that prints it", "", &bash_call("cat log"));
}

fn measure_files() {
    let fixture = Fixture::new("10,000 → 100,000 files", |project, factor| {
        tree::generate_files(project, factor * 10_000)
    });
    fixture.measure_call(
        "`search`",
        "",
        &tool_call("search", json!({"pattern": "needle"})),
    );
    fixture.measure_call("`list_files`", "", &tool_call("list_files", json!({})));
    fixture.measure_call("`read_file`, no such path", "", &read_call("file7O.rs"));
    fixture.measure_call("`bash`, the first of a run", "", &bash_call("true"));
    fixture.measure_line("explain file70.rs", "", &[]);
}

/// Stores a session by running loom, and keeps a copy of the home to start each case from.
fn store_sessions(project: &Project, prompts: usize, copies: usize) {
    project
        .run_loom(
            &Server::scripted([text_reply(&generate_prose(1, 200))]),
            &[],
            &(generate_prose(2, 50) + "\n"),
        )
        .assert_status(0);
    let path = project.list_sessions().remove(0);
    let stored = std::fs::read_to_string(&path).unwrap();
    let (start, exchange) = stored.split_at(stored.find("{\"begin\"").unwrap());
    let name = path.file_name().unwrap().to_str().unwrap();
    for copy in 0..copies {
        project.write_file(
            &format!("~/stored/{copy:08x}{}", &name[8..]),
            start.to_owned() + &exchange.repeat(prompts),
        );
    }
}

fn measure_sessions() {
    let restore = "rm -rf ~/.loom/sessions *.md; cp -r ~/stored ~/.loom/sessions";
    let fixture = Fixture::new(
        "a resumed session of 1,000 → 10,000 messages",
        |project, factor| store_sessions(project, factor * 500, 1),
    );
    let lines = "hello /context /compact /undo /redo /retry /diff /fork /export /clear /init /usage /tools /model /mode /think /mcp";
    lines
        .split(' ')
        .for_each(|line| fixture.measure_line(line, restore, &["--continue"]));
    fixture.measure_line("/resume 0", restore, &[]);
    Fixture::new("100 → 1,000 sessions", |project, factor| {
        store_sessions(project, 20, factor * 100)
    })
    .measure_line("/resume", restore, &[]);
}

fn measure_idle_time() {
    let project = Project::empty();
    let server = Server::with_answers(1);
    let mut terminal = project.open_terminal(&server, &[]);
    terminal.run_line("hello");
    let nanoseconds = || -> u64 {
        let times = project.run_shell(&format!(
            "cut -d' ' -f1 /proc/{}/task/*/schedstat",
            terminal.pid()
        ));
        times.lines().map(|time| time.parse::<u64>().unwrap()).sum()
    };
    std::thread::sleep(Duration::from_secs(1));
    let before = nanoseconds();
    std::thread::sleep(Duration::from_secs(5));
    println!(
        "\nCPU time in 5 s at the prompt: {} µs",
        nanoseconds().saturating_sub(before) / 1000
    );
}
