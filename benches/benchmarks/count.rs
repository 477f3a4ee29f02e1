//! loom's estimate for the next request, against what real Ollama counts in it.

use crate::agents::Agent;
use crate::measurement::*;
use crate::proxy;
use crate::support::*;

const CHINESE: &str = "这个程序在终端里运行，帮助用户阅读和修改代码。模型在本地计算机上工作，所以窗口很小，读取提示也很慢。\
    我们必须珍惜每一个词元，并且在对话变长的时候及时总结，否则服务器会悄悄丢掉最早的消息。文件的每一次修改都可以撤销。";

pub fn run() {
    let items = (0..35).map(
        |n| json!({"id": n * 7919, "name": format!("item {n}"), "tags": ["a", "b"], "ok": true}),
    );
    print_header(&["new text", "estimate", "count", "error"]);
    for (kind, text) in [
        ("prose", include_str!("../../docs/context.md").to_owned()),
        (
            "Rust",
            include_str!("../../src/context/token_counter.rs").to_owned(),
        ),
        ("Python", include_str!("../../evals/relay.py").to_owned()),
        ("JSON", Value::from_iter(items).to_string()),
        (
            "hashes",
            Project::empty().run_shell("for n in $(seq 20); do echo $n | sha256sum; done"),
        ),
        ("Chinese", CHINESE.repeat(5)),
    ] {
        let (estimate, count) = measure(&text);
        print_row(
            kind,
            [
                format_number(estimate),
                format_number(count),
                format!("{:+.1}%", (estimate / count - 1.0) * 100.0),
            ],
        );
    }
}

/// `text` is the second prompt, so the estimate is the count after the first plus that of the new message.
fn measure(text: &str) -> (f64, f64) {
    let project = Project::empty();
    project.write_config("repair = false\n[options]\ntemperature = 0\nstop = ['.', '<|im_end|>']");
    let loom = |arguments: &[&str], input: &str| {
        let mut command = Agent::Loom.build_command(
            &project,
            &proxy::get_server_url("LIVE_OLLAMA"),
            "smollm2-135m",
            8192,
            None,
        );
        run_command(command.args(arguments), input)
            .assert_status(0)
            .stdout
    };
    let parse_number_after = |prefix: &str, output: &str| -> f64 {
        let rest = output
            .rsplit_once(prefix)
            .unwrap()
            .1
            .trim_start_matches([' ', '~']);
        rest.split(|c: char| !c.is_ascii_digit())
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let before = parse_number_after("\"used\":", &loom(&["--json", "-p", "Say hello"], ""));
    let second = loom(&["--continue", "--json", "-p", "Say OK"], text);
    second.assert_contains("\"requests\":1,");
    (
        before + parse_number_after("#3  user", &loom(&["--continue"], "/context\n")),
        parse_number_after("\"tokens_in\":", &second),
    )
}
