//! What using the server's prompt cache saves, on real Ollama.

use crate::agents::Agent;
use crate::measurement::*;
use crate::proxy::{self, Proxy};
use crate::support::*;
use std::time::{Duration, Instant};

const WINDOW: usize = 8192;
const PAUSE: Duration = Duration::from_secs(10);
const PROMPT: &str = "What is a variable?";

pub fn run() {
    let model = &std::env::var("LIVE_MODEL").unwrap_or_else(|_| "smollm2-135m".into());
    let peer = Agent::Pi
        .find_executable()
        .map(|_| measure_median(3, || measure_first_token(Agent::Pi, model)));
    let own = measure_median(3, || measure_first_token(Agent::Loom, model));
    print_header(&[&format!("{model}, ms"), "loom", "compared with", "ratio"]);
    if let Some(peer) = peer {
        let cells = [
            format_number(own),
            format!("pi: {}", format_number(peer)),
            format_number(peer / own) + "×",
        ];
        print_row("first token after a 10 s pause", cells);
    }
    let (tokens, cached, cold) = measure_compaction(model);
    let cells = [
        format_number(cached),
        format!("a cold read: {}", format_number(cold)),
        format_number(cold / cached) + "×",
    ];
    print_row(
        &format!("reading the prompt of /compact at {tokens} tokens"),
        cells,
    );
}

fn send_chat(request: &Value) -> Value {
    proxy::post_json(
        &format!("{}/api/chat", proxy::get_server_url("LIVE_OLLAMA")),
        request,
    )
}

/// Leaves the model loaded, with another prompt in its cache.
fn evict_cache(model: &str) {
    let messages = [
        json!({"role": "system", "content": "1"}),
        json!({"role": "user", "content": "2"}),
    ];
    send_chat(&json!({"model": model, "messages": messages, "options": {"num_predict": 1}}));
}

fn measure_first_token(agent: Agent, model: &str) -> f64 {
    evict_cache(model);
    let project = Project::with_files(&[("notes.txt", "")]);
    let proxy = Proxy::start();
    let mut terminal = Terminal::start(
        &agent.build_command(&project, &proxy.url, model, WINDOW, None),
        120,
    );
    terminal
        .expect(agent.get_ready_text(model))
        .press_keys(PROMPT);
    std::thread::sleep(PAUSE);
    let enter_time = Instant::now();
    terminal.press_keys("\r");
    let exchange = proxy.wait_for_exchange(PROMPT);
    exchange.response.assert_contains("200 OK");
    to_milliseconds(exchange.response_start_time.unwrap() - enter_time)
}

/// The size of the summary request, and the time that Ollama takes to read it, cached and cold.
fn measure_compaction(model: &str) -> (Value, f64, f64) {
    let project = Project::empty();
    let proxy = Proxy::start();
    // Each reply ends with its first sentence.
    project.write_config("[options]\ntemperature = 0\nstop = ['.', '<|im_end|>']");
    let prompts: String = (0..4)
        .map(|seed| generate_prose(seed, 5900).replace('\n', " ") + " Say OK.\n")
        .collect();
    run_command(
        &mut Agent::Loom.build_command(&project, &proxy.url, model, WINDOW, None),
        &(prompts + "/compact\n"),
    )
    .assert_status(0);
    let exchange = proxy.wait_for_exchange("Summarize the conversation");
    let mut request = proxy::parse_last_json(&exchange.request);
    let cached = proxy::parse_last_json(&exchange.response);

    evict_cache(model);
    request["options"]["num_predict"] = 1.into();
    let reading = |answer: &Value| answer["prompt_eval_duration"].as_f64().unwrap() / 1e6;
    (
        cached["prompt_eval_count"].clone(),
        reading(&cached),
        reading(&send_chat(&request)),
    )
}
