//! loom beside pi and crush, against a scripted server that answers at once.

use crate::agents::Agent;
use crate::measurement::*;
use crate::proxy;
use crate::support::*;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

const MODEL: &str = "scripted";
const WINDOW: usize = 131_072;
const READS: usize = 50;
const RUNS: usize = 9;
const MEASURES: [&str; 8] = [
    "fixed prompt with tools, bytes",
    "fixed prompt with tools, tokens",
    "start to first request, ms",
    "own time per tool step, ms",
    "peak memory, MiB",
    "prompt on screen, ms",
    "interrupt to closed connection, ms",
    "installed size, MiB",
];

pub fn run() {
    let agents = [Agent::Loom, Agent::Pi, Agent::Crush];
    let agents: Vec<_> = agents
        .into_iter()
        .filter_map(|agent| Some((agent, agent.find_executable()?)))
        .collect();
    let columns: Vec<_> = agents
        .iter()
        .map(|(agent, program)| measure(*agent, program))
        .collect();
    let names: Vec<_> = agents.iter().map(|(agent, _)| agent.name()).collect();
    print_header(
        &["measure"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .chain(["better peer ÷ loom"])
            .collect::<Vec<_>>(),
    );
    for (index, measure) in MEASURES.iter().enumerate() {
        let values: Vec<f64> = columns.iter().map(|column| column[index]).collect();
        let ratio = values[1..]
            .iter()
            .copied()
            .reduce(f64::min)
            .map(|best| format_number(best / values[0]) + "×");
        print_row(
            measure,
            values
                .iter()
                .map(|&value| format_number(value))
                .chain([ratio.unwrap_or_default()]),
        );
    }
}

fn measure(agent: Agent, program: &Path) -> Vec<f64> {
    let project = Project::empty();
    (0..READS).for_each(|n| project.write_file(&format_file_name(n), generate_prose(n, 1000)));
    project.run_shell("git init -q");
    let runs: Vec<_> = (0..RUNS)
        .map(|_| {
            [
                &measure_headless(agent, &project)[..],
                &measure_interactive(agent, &project),
            ]
            .concat()
        })
        .collect();
    let medians = (0..runs[0].len()).map(|index| compute_median(runs.iter().map(|run| run[index])));
    medians
        .chain([measure_installed_size(agent, program, &project)])
        .collect()
}

fn format_file_name(n: usize) -> String {
    format!("module_{n}.txt")
}

/// It has the agent make `reads` reads, and then never finishes its reply.
fn create_server(agent: Agent, reads: usize) -> Server {
    let server = Server::with_handler(Protocol::Ollama, move |request| {
        match request.roles().matches('t').count() {
            _ if request.body["tools"].is_null() => text_reply("A title"),
            done if done < reads => agent.read_call(&format_file_name(done)),
            _ => text_reply("Thinking it over").with_end(StreamEnd::Hang),
        }
    });
    server.describe_model(WINDOW, &["completion", "tools"]);
    server
}

/// The first `count` requests that are not for a title.
fn wait_for_steps(server: &Server, count: usize) -> Vec<Request> {
    let is_step = |request: &&Request| !request.body["tools"].is_null() && !request.is_prefill();
    wait_until(
        || server.state().requests.iter().filter(is_step).count() >= count,
        || format!("step {count}"),
    );
    server
        .state()
        .requests
        .iter()
        .filter(is_step)
        .take(count)
        .cloned()
        .collect()
}

fn measure_headless(agent: Agent, project: &Project) -> [f64; 5] {
    let server = create_server(agent, READS);
    let mut command = agent.build_command(project, &server.url(), MODEL, WINDOW, Some("Say hello"));
    let start_time = Instant::now();
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let steps = wait_for_steps(&server, READS + 1);
    let peak = read_process_status(child.id(), "VmHWM") / 1024.0;
    child.kill().unwrap();
    child.wait().unwrap();
    steps[READS]
        .body
        .to_string()
        .assert_contains(generate_prose(READS - 1, 1000).lines().nth(3).unwrap());

    let first = &steps[0];
    let own_time: Duration = steps[1..].iter().map(|step| step.since_last_reply).sum();
    let bytes = first.body.to_string().len() as f64;
    [
        bytes,
        count_tokens(first),
        to_milliseconds(first.arrival_time - start_time),
        to_milliseconds(own_time) / READS as f64,
        peak,
    ]
}

/// The messages' text and the tools' JSON, by SmolLM2's tokenizer.
fn count_tokens(request: &Request) -> f64 {
    let url = proxy::get_server_url("LIVE_LLAMA_SERVER").replace("/v1", "/tokenize");
    let content = format!("{}\n{}", request.text(), request.body["tools"]);
    proxy::post_json(&url, &json!({"content": content}))["tokens"]
        .as_array()
        .unwrap()
        .len() as f64
}

fn measure_interactive(agent: Agent, project: &Project) -> [f64; 2] {
    let server = create_server(agent, 0);
    let command = agent.build_command(project, &server.url(), MODEL, WINDOW, None);
    let start_time = Instant::now();
    let mut terminal = Terminal::start(&command, 120);
    terminal.expect(agent.get_ready_text(MODEL));
    let on_screen = to_milliseconds(start_time.elapsed());

    let pause = || std::thread::sleep(Duration::from_millis(500));
    for keys in ["Say hello", "\r"] {
        pause();
        terminal.press_keys(keys);
    }
    wait_for_steps(&server, 1);
    let mut press_time = start_time;
    for keys in agent.interrupt_keys() {
        pause();
        press_time = Instant::now();
        terminal.press_keys(keys);
    }
    wait_until(
        || !server.state().close_times.is_empty(),
        || terminal.screen(),
    );
    [
        on_screen,
        to_milliseconds(server.state().close_times[0] - press_time),
    ]
}

/// The binary, or the npm package without Node.
fn measure_installed_size(agent: Agent, program: &Path, project: &Project) -> f64 {
    let package = program
        .ancestors()
        .filter(|directory| directory.join("package.json").exists());
    let path = package
        .last()
        .filter(|_| agent == Agent::Pi)
        .unwrap_or(program);
    let usage = run_command(project.build_command("du").arg("-sb").arg(path), "")
        .assert_status(0)
        .stdout;
    usage
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / f64::from(1 << 20)
}
