//! Ranked search through `loom find`, `/find`, the `search` tool and a prompt's hints.

use crate::support::*;

const BILLING: &str = "class Invoice:\n    def compute_total(self):\n        return sum(self.items)\n\n    def apply_discount(self, coupon):\n        if coupon.expired:\n            raise ValueError('this coupon ran out last season')\n";

fn create_shop() -> Project {
    Project::with_files(&[
        ("shop/billing.py", BILLING),
        (
            "shop/mail.py",
            "def send_receipt(invoice):\n    return invoice.compute_total()\n",
        ),
        (
            "web/Session.kt",
            "class Session {\n    fun refreshAccessToken() {\n    }\n}\n",
        ),
        (
            "tests/test_billing.py",
            "def test_rejects_old_voucher():\n    Invoice().apply_discount(coupon)\n",
        ),
        ("plot.ipynb", &json!({"cells": [{"cell_type": "code", "source": "draw_histogram()", "outputs": [{"data": {"image/png": "A".repeat(300_000)}}]}]}).to_string()),
("shop/store.py", "def get(key): pass\n"),
("README.md",
            "# Shop\n\n## Deployment\nCopy it to a server.\n",
        ),
    ])
}

fn run_find(project: &Project, query: &str) -> FinishedRun {
    run_command(project.build_command(LOOM).args(["find", query]), "")
}

fn find_best(project: &Project, query: &str) -> String {
    let stdout = run_find(project, query).assert_status(0).stdout;
    stdout.lines().next().unwrap().into()
}

#[test]
fn each_kind_of_query_finds_its_definition() {
    let project = create_shop();
    let traceback = "Traceback (most recent call last):\n  File \"C:\\app\\shop\\mail.py\", line 2, in f\n  File \"C:\\app\\shop\\billing.py\", line 3, in g\nTypeError";
    for (query, expected) in [
        (
            "where are discounts applied?",
            "shop/billing.py:5 def apply_discount(self, coupon):",
        ),
        (
            "compute_total",
            "shop/billing.py:2 def compute_total(self):",
        ),
        (
            "I get 'this coupon ran out last season'",
            "shop/billing.py:5 ",
        ),
        (
            "refreshing the access tokens",
            "web/Session.kt:2 fun refreshAccessToken()",
        ),
        ("test_rejects_old_voucher", "tests/test_billing.py:1 "),
        ("deployment", "README.md:3 ## Deployment"),
        ("histogram", "plot.ipynb:2 draw_histogram()"),
        ("get", "shop/store.py:1 "),
        (traceback, "shop/billing.py:2 "),
    ] {
        find_best(&project, query).assert_contains(expected);
    }
    run_find(&project, "zeppelin")
        .assert_status(1)
        .stderr
        .assert_contains("no file has a word");
    run_find(&project, " ")
        .assert_status(1)
        .stderr
        .assert_contains("the query is empty");
    let output = run_command(
        project.build_command(LOOM).args(["find", "-"]),
        "send receipt\r\n",
    );
    output
        .assert_status(0)
        .stdout
        .assert_contains("shop/mail.py:1");
    let output = project.run_loom(&Server::scripted([]), &[], "/find send receipt\n");
    output
        .assert_status(0)
        .stdout
        .assert_contains("shop/mail.py:1");
}

#[test]
fn secrets_and_ignored_files_stay_out_and_controls_are_escaped() {
    let project = Project::with_files(&[
        (".gitignore", "build\n.env.local\n"),
        (".env", "DATABASE_PASSWORD=1"),
        ("build/out.py", "def database_password(): pass"),
        ("node_modules/a/index.js", "function databasePassword() {}"),
        (
            "notes.txt",
            "database password\n-----BEGIN RSA PRIVATE KEY-----\n",
        ),
        ("linked.py", "database password"),
        ("blob.bin", "\0database password"),
        ("app.py", "def read_database_password(): # \x1b]0;x\x07\n"),
    ]);
    project.run_shell("ln -s linked.py .env.local; ln -s .env public.py");
    let stdout = run_find(&project, "database password")
        .assert_status(0)
        .stdout;
    assert_eq!(stdout, "app.py:1 def read_database_password(): # ␛]0;x␇\n");
}

#[test]
fn the_cache_is_never_stale_and_may_be_damaged() {
    let project = create_shop();
    project.write_file("large.py", "x = 1\n".repeat(60_000));
    let get_cache = || {
        Some(
            project
                .path("~/.loom/search")
                .read_dir()
                .ok()?
                .next()?
                .ok()?
                .path(),
        )
    };
    // A file that has just changed is not cached, so the cache is written again until it has settled.
    wait_until(
        || {
            let before = get_cache().map(|path| path.metadata().unwrap().modified().unwrap());
            find_best(&project, "send receipt");
            before == Some(get_cache().unwrap().metadata().unwrap().modified().unwrap())
        },
        || "a stable cache".into(),
    );
    // The size, the inode and the modification time stay the same.
    project.run_shell("cp -p shop/mail.py ~/old; sed s/send_receipt/post_parcels/ ~/old > shop/mail.py; touch -r ~/old shop/mail.py; mv web/Session.kt web/Login.kt");
    find_best(&project, "parcel").assert_contains("shop/mail.py:1");
    find_best(&project, "refresh token").assert_contains("web/Login.kt:2");
    run_find(&project, "receipt").assert_status(1);
    let cache = get_cache().unwrap();
    let bytes = std::fs::read(&cache).unwrap();
    let flipped: Vec<u8> = bytes
        .iter()
        .map(|&byte| if byte > 200 { byte ^ 1 } else { byte })
        .collect();
    for damaged in [&bytes[..bytes.len() / 2], &flipped, &[]] {
        std::fs::write(&cache, damaged).unwrap();
        find_best(&project, "discount coupon").assert_contains("shop/billing.py:5");
    }
}

#[test]
fn a_phrase_without_a_match_gets_related_definitions_within_its_scope() {
    let results = create_shop().run_calls([
        search_call("where the total is computed"),
        tool_call(
            "search",
            json!({"pattern": "where the total is computed", "glob": "mail.*"}),
        ),
        search_call("compute_totals"),
        search_call("total \\d+"),
    ]);
    results[0].assert_contains(
        "No matches. Related by their words, best first:\nshop/billing.py:2 def compute_total",
    );
    results[1]
        .assert_contains("shop/mail.py:1")
        .assert_not_contains("billing");
    assert_eq!(results[2..], ["No matches.", "No matches."]);
}

#[test]
fn only_a_prompt_with_a_confident_match_gets_hints() {
    let project = create_shop();
    let send_prompt = |prompt: &str| {
        let server = Server::scripted([]).then_answer(1);
        project.run_prompt(&server, "ask", prompt).assert_status(0);
        server.chats()[0].last_content().to_owned()
    };
    for prompt in [
        "Why does `apply_discount` raise?",
        "where is the discount applied?",
    ] {
        // On a busy machine the search can miss its deadline.
        wait_until(
            || {
                send_prompt(prompt)
                    .contains("\nshop/billing.py:5 def apply_discount(self, coupon):")
            },
            || format!("hints for {prompt}"),
        );
    }
    for prompt in [
        "thanks",
        "reject the old voucher",
        "write a poem about an invoice in the rain",
        "explain apply_discount in shop/billing.py",
    ] {
        send_prompt(prompt).assert_not_contains("related code");
    }
}
