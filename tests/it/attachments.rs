//! Files that are attached to a prompt.

use crate::support::*;

/// Returns the user message that `prompt` becomes.
fn get_sent_message(project: &Project, prompt: &str) -> String {
    let server = Server::with_answers(1);
    project.run_prompt(&server, "ask", prompt).assert_status(0);
    server.last_chat().last_content().to_owned()
}

#[test]
fn attachments_follow_the_prompt_text() {
    let project = Project::with_files(&[
        ("a b.txt", "SPACED"),
        ("src/c.rs", "1\n2\n3\n4\n"),
        ("src/deep.py", "DEEP"),
    ]);
    assert!(
        get_sent_message(&project, "see @\"a b.txt\", please")
            .starts_with("see @\"a b.txt\", please\n\n<file path=\"a b.txt\">\nSPACED")
    );
    get_sent_message(&project, "@src/c.rs#2-3").assert_contains(">\n2\n3\n[Lines 2-3 of 4.");
    get_sent_message(&project, "what is in @src?").assert_contains("src/deep.py");
    get_sent_message(&project, "Explain `deep.py`.").assert_contains("DEEP");
    get_sent_message(&project, "mail me@a.com about @property")
        .assert_contains("@property\n\n[Directory");
}

#[test]
fn a_secret_ignored_outside_or_large_file_needs_the_at_sign() {
    let large = generate_prose(1, 9000) + "INSIDE";
    let files = [
        (".env", "INSIDE"),
        (".gitignore", "*.log"),
        ("x.log", "INSIDE"),
        ("../out.txt", "INSIDE"),
        ("big.txt", &large),
    ];
    let project = Project::with_files(&files);
    get_sent_message(&project, "see .env x.log ../out.txt big.txt").assert_not_contains("<file");
    let server = Server::with_answers(1);
    project
        .run_prompt(&server, "ask", "see @.env @../out.txt")
        .assert_status(1);
    server.last_chat().text().assert_not_contains("INSIDE");
    get_sent_message(&project, "see @x.log").assert_contains("INSIDE");
}

#[test]
fn a_file_that_the_model_has_is_not_attached_twice() {
    let project = Project::with_files(&[("a.txt", "BODY")]);
    let server = Server::scripted([text_reply("1"), write_call("a.txt", "NEW")]).then_answer(1);
    project
        .run_loom(&server, &["--mode", "full"], "read a.txt\nreplace a.txt\n")
        .assert_status(0)
        .stdout
        .assert_contains("attached a.txt");
    assert_eq!(
        (
            server.last_chat().text().matches("BODY").count(),
            project.read_file("a.txt").as_str()
        ),
        (1, "NEW")
    );
}

#[test]
fn an_image_is_sent_only_to_a_model_with_vision() {
    let project = Project::with_files(&[("p.png", "PNG")]);
    let server = Server::with_answers(1);
    project
        .run_prompt(&server, "ask", "see @p.png")
        .assert_status(1)
        .stderr
        .assert_contains("cannot see images");
    assert!(server.chats().is_empty());
    server.describe_model(8192, &["tools", "vision"]);
    project
        .run_prompt(&server, "ask", "see @p.png")
        .assert_status(0);
    assert_eq!(server.last_chat().messages()[1]["images"], json!(["UE5H"]));
    let server = Server::with_protocol(Protocol::OpenAi, []).then_answer(1);
    project
        .run_prompt(&server, "ask", "see @p.png")
        .assert_status(0);
    assert_eq!(
        server.last_chat().messages()[1]["content"][1]["image_url"]["url"],
        "data:image/png;base64,UE5H"
    );
}
