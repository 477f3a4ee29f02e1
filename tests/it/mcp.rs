//! MCP servers.

use crate::shell::wait_until_gone;
use crate::support::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp-server.sh");

fn create_project(tools: Value, protocol: &str, more_servers: Value) -> Project {
    let mut servers = more_servers;
    servers["s"] = json!({"command": "bash", "args": [SERVER, "tools", protocol], "env": {"GREETING": "${UNSET:-hello}"}});
    Project::with_files(&[
        ("tools", &tools.to_string()),
        (
            "~/.loom/mcp.json",
            &json!({"mcpServers": servers}).to_string(),
        ),
    ])
}

fn describe_tool(name: &str) -> Value {
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}})
}

fn get_offered_tools(server: &Server) -> Vec<Value> {
    server.last_chat().body["tools"].as_array().unwrap()[8..]
        .iter()
        .map(|tool| tool["function"].clone())
        .collect()
}

#[test]
fn tools_are_registered_under_their_servers_name_and_need_approval() {
    for protocol in ["old", "new"] {
        let project = create_project(json!([describe_tool("echo")]), protocol, json!({}));
        let server = Server::scripted([
            tool_call("mcp__s__read_file", json!({"path": "/no/where/tools"})),
            read_call("tools"),
        ])
        .then_answer(1);
        let mut terminal = project.open_terminal(&server, &[]);
        terminal
            .enter_line("go")
            .expect("/no/where/tools")
            .answer_question("y")
            .expect("❯")
            .run_line("/mcp")
            .wait_for_screen("s: ready · 2 tools · ~");
        assert_eq!(
            get_offered_tools(&server)
                .iter()
                .map(|tool| &tool["name"])
                .collect::<Vec<_>>(),
            ["mcp__s__echo", "mcp__s__read_file"]
        );
        assert_eq!(
            server.tool_results(),
            ["called with hello".into(), project.read_file("tools")]
        );
        terminal.press_keys("\x04").wait_for_exit();
        wait_until_gone(&project, "tools.pid");
    }
}

#[test]
fn schemas_are_reduced_to_what_ollama_accepts() {
    let properties = json!({
        "any": true,
        "nullable": {"type": ["null", "integer"], "maximum": 9},
        "either": {"anyOf": [{"type": "null"}, {"type": "boolean"}]},
        "choice": {"oneOf": [{"const": "a"}, {"const": "b"}]},
        "tree": {"$ref": "#/$defs/node"},
    });
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
    let tools = json!([
        {"name": "a", "inputSchema": {"type": "object", "properties": properties, "$defs": {"node": node}}},
        {"name": "b", "inputSchema": {"type": "object", "properties": []}},
    ]);
    let server = Server::with_answers(1);
    create_project(tools, "old", json!({}))
        .run_prompt(&server, "ask", "hi")
        .assert_status(0);
    let offered = get_offered_tools(&server);
    let simple = &offered[0]["parameters"]["properties"];
    assert_eq!(
        ["any", "nullable", "either", "choice", "tree"].map(|name| &simple[name]["type"]),
        ["string", "integer", "boolean", "string", "object"]
    );
    assert_eq!(
        [
            &simple["choice"]["enum"],
            &offered[1]["parameters"]["properties"]
        ],
        [&json!(["a", "b"]), &json!({})]
    );
    simple
        .to_string()
        .assert_contains("maximum: 9")
        .assert_not_contains("$ref");
}

#[test]
fn a_server_that_fails_hangs_or_exits_is_named_and_the_others_work() {
    let others = json!({
        "quits": {"command": "bash", "args": ["-c", "echo no config >&2"]},
        "missing": {"command": "no-such-program"},
        "silent": {"command": "bash", "args": ["-c", "echo $$ > silent.pid; exec sleep 600"]},
    });
    let project = create_project(json!([describe_tool("die")]), "old", others);
    let server = Server::scripted([tool_call("mcp__s__die", json!({})), bash_call("echo fine")])
        .then_answer(1);
    project
        .run_prompt(&server, "full", "go")
        .assert_status(0)
        .stderr
        .assert_contains("quits failed: it exited")
        .assert_contains("missing failed")
        .assert_contains("silent has not answered");
    server.tool_results()[0].assert_contains("MCP server s failed");
    server.tool_results()[1].assert_contains("fine");
    wait_until_gone(&project, "silent.pid");
}

#[test]
fn many_tools_are_replaced_by_a_gateway_and_results_are_bounded() {
    let tools: Value = (0..200)
        .map(|n| describe_tool(&format!("job{n}")))
        .chain([describe_tool("flood")])
        .collect();
    let server = Server::scripted([
        tool_call("mcp", json!({"query": "flood"})),
        tool_call("mcp", json!({"tool": "mcp__s__flood", "arguments": {}})),
    ])
    .then_answer(1);
    let project = create_project(tools, "old", json!({}));
    project
        .run_prompt(&server, "full", "go")
        .assert_status(0)
        .stderr
        .assert_contains("most of all s's");
    assert!(get_offered_tools(&server).len() == 1 && server.last_chat().count_tokens() < 4000);
    server.tool_results()[0]
        .assert_contains("Does flood.")
        .assert_not_contains("job1");
    server.tool_results()[1]
        .assert_contains("1 2 3")
        .assert_contains("were cut");
    project.run_calls_in_mode("auto", [tool_call("mcp", json!({"tool": "flood"}))])[0]
        .assert_contains("declined");
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let project = Project::with_files(&[("~/.loom/mcp.json", "{\n\"servers\": {,\n}")]);
    project
        .run_prompt(&Server::with_answers(1), "ask", "hi")
        .assert_status(0)
        .stderr
        .assert_contains("mcp.json:2: ");
}
