//! The tools in a large repository, beside ripgrep and git.

use crate::measurement::*;
use crate::support::*;
use std::process::Stdio;

const FILES: usize = 50_000;
const RUNS: usize = 9;

/// Source-like files, 100 to a directory. One in a thousand holds "needle".
pub fn generate_files(project: &Project, files: usize) {
    for n in 0..files {
        let text = format!(
            "// {n} {}\n{}",
            if n % 1000 == 0 { "needle" } else { "" },
            generate_prose(n, 1000)
        );
        project.write_file(&format!("pkg{}/mod{}/file{n}.rs", n / 2000, n / 100), text);
    }
}

pub fn run() {
    let project = Project::empty();
    generate_files(&project, FILES);
    project.run_shell(
        "git init -q && git config gc.auto 0 && git add . && git commit -qm files && sync",
    );
    let measure_program = |program: &str, arguments: &[&str]| {
        let mut command = project.build_command(program);
        command
            .args(arguments)
            .stdout(Stdio::null())
            .output()
            .ok()?;
        Some(measure_median(RUNS, || {
            measure_time(|| command.output().unwrap())
        }))
    };
    let print_comparison = |name: &str, own: f64, other_name: &str, other: Option<f64>| match other
    {
        Some(other) => print_row(
            name,
            [
                format_number(own),
                format!("{other_name}: {}", format_number(other)),
                format_number(own / other) + "×",
            ],
        ),
        None => print_row(
            name,
            [
                format_number(own),
                format!("{other_name} is not installed"),
                String::new(),
            ],
        ),
    };
    print_header(&[
        &format!("{FILES} files, ms"),
        "loom",
        "compared with",
        "loom ÷ that",
    ]);
    for pattern in ["needle", r"ne+dle\s*$", "window"] {
        let own = compute_median(measure_steps(&project, |_| {
            tool_call("search", json!({"pattern": pattern}))
        }));
        print_comparison(
            &format!("search for `{pattern}`"),
            own,
            "rg",
            measure_program("rg", &["-n", pattern, "."]),
        );
    }
    print_row(
        "list_files",
        [
            format_number(compute_median(measure_steps(&project, |_| {
                tool_call("list_files", json!({}))
            }))),
            String::new(),
            String::new(),
        ],
    );

    let git_status = measure_program("git", &["status"]);
    let commands = measure_steps(&project, |n| {
        bash_call(&format!("echo {n} >> pkg3/mod70/file7000.rs"))
    });
    print_comparison(
        "a command that edits a file, with undo",
        compute_median(commands[1..].to_vec()),
        "git status",
        git_status,
    );
    let creating = measure_steps(&project, |n| bash_call(&format!("touch pkg3/new{n}")));
    print_comparison(
        "a command that creates a file, with undo",
        compute_median(creating[1..].to_vec()),
        "git status",
        git_status,
    );
    print_comparison(
        "the first command ever",
        commands[0],
        "git status",
        git_status,
    );
    print_comparison(
        "the first command of a later run",
        creating[0],
        "git status",
        git_status,
    );

    let in_empty = measure_startup(&Project::empty());
    print_comparison(
        "start to first request",
        measure_startup(&project),
        "an empty directory",
        Some(in_empty),
    );
    let mut home = project;
    home.home = home.root.clone();
    print_comparison(
        "the same in a home directory",
        measure_startup(&home),
        "an empty directory",
        Some(in_empty),
    );
}

/// loom's time from each call to the request with its result. A new prompt keeps it from being a loop.
fn measure_steps(project: &Project, call: impl Fn(usize) -> Reply) -> Vec<f64> {
    let server = Server::scripted((0..=RUNS).flat_map(|n| [call(n), text_reply("done")]));
    project
        .run_loom(
            &server,
            &["--mode", "full"],
            &"go\n/clear\n".repeat(RUNS + 1),
        )
        .assert_status(0);
    let with_results = server
        .chats()
        .into_iter()
        .filter(|request| request.roles().ends_with('t'));
    with_results
        .map(|request| {
            request.last_content().assert_not_contains("Error");
            to_milliseconds(request.since_last_reply)
        })
        .collect()
}

fn measure_startup(project: &Project) -> f64 {
    measure_median(2 * RUNS, || {
        let server = Server::with_answers(1);
        let start_time = std::time::Instant::now();
        project.run_prompt(&server, "ask", "hello").assert_status(0);
        to_milliseconds(server.last_chat().arrival_time - start_time)
    })
}
