//! `scripts/quickstart`, with stubs for cargo, Ollama's command line, Python and curl.

use crate::support::*;

const OLLAMA: &str = r#"#!/bin/sh
echo "ollama $*" >> ~/log
case $1 in
  serve) echo $$ > ~/server.pid; exec sleep 600 ;;
  list) kill -0 "$(cat ~/server.pid)" ;;
  show) test -e ~/imported ;;
  create) grep -q tool_call Modelfile && touch ~/imported ;;
esac"#;

fn run_quickstart(project: &Project, server: &Server, arguments: &[&str]) -> (RunOutput, String) {
    project.write_file("~/log", "");
    project.write_file("~/bin/ollama", OLLAMA);
    project.write_file(
        "~/bin/python3",
        "#!/bin/sh\nmkdir -p $3/bin; ln -sf /bin/true $3/bin/pip; ln -sf /bin/true $3/bin/python\n",
    );
    project.write_file("~/bin/cargo", "#!/bin/sh\n");
    project.write_file(
        "~/bin/curl",
        "#!/bin/sh\necho \"curl $*\" >> ~/log; while [ $1 != -o ]; do shift; done; touch $2\n",
    );
    project.run_shell(&format!(
        "chmod +x ~/bin/*; mkdir -p ~/target/release; ln -sf {LOOM} ~/target/release/loom"
    ));
    let mut script =
        project.build_command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/quickstart"));
    script.env(
        "PATH",
        format!(
            "{}:{}",
            project.path("~/bin").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let run = run_command(
        script
            .env("CARGO_TARGET_DIR", project.path("~/target"))
            .env("OLLAMA_HOST", server.url())
            .args(arguments),
        "hi\n",
    )
    .assert_status(0);
    crate::shell::wait_until_gone(project, "~/server.pid");
    (run, project.read_file("~/log"))
}

fn create_server_without_models(pull_response: Value) -> Server {
    let server = Server::scripted([]);
    server.set_route("/api/tags", json!({"models": []}));
    server.set_route("/api/pull", pull_response);
    server
}

#[test]
fn with_a_model_installed_it_only_opens_the_playground() {
    let server = Server::with_answers(1);
    run_quickstart(&Project::empty(), &server, &["--ctx", "4096"])
        .1
        .assert_contains("ollama serve")
        .assert_not_contains("create");
    server.last_chat().content(1).assert_contains("clamp.rs");
    assert!(
        server
            .state()
            .requests
            .iter()
            .all(|request| request.path != "/api/pull")
    );
}

#[test]
fn it_pulls_the_recommended_model() {
    let server = create_server_without_models(json!({"status": "success"}));
    let (run, log) = run_quickstart(&Project::empty(), &server, &["--version"]);
    run.stdout.assert_contains("is installed");
    log.assert_not_contains("curl");
}

#[test]
fn if_the_pull_fails_it_imports_the_demo_model_once() {
    let project = Project::empty();
    let server = create_server_without_models(json!({"error": "pull model manifest: no route"}))
        .then_answer(2);
    let (run, log) = run_quickstart(&project, &server, &[]);
    run.stderr
        .assert_contains("no route")
        .assert_contains("only good for a demo");
    log.assert_contains("huggingface.co/HuggingFaceTB/SmolLM3-3B")
        .assert_contains("ollama create smollm3-3b");
    assert_eq!(server.last_chat().body["model"], "smollm3-3b");
    run_quickstart(&project, &server, &["--demo"])
        .1
        .assert_not_contains("curl")
        .assert_not_contains("create");
}
