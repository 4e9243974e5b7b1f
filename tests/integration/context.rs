//! What an agent is sent besides results: entries, lists, stubs, the replies of plays, and errors.

use serde_json::{Value, json};

use crate::support::*;

fn ethereum(backend: &TestBackend) -> Gateway {
    let spec = std::fs::read_to_string(test_data("specs/execution-apis/openrpc.json")).unwrap();
    Gateway::with_spec(backend, &spec, "")
}

#[test]
fn connect_gives_the_search_entry_for_a_long_list_and_says_why() {
    let names = Vec::from_iter((0..500).map(|number| format!("method_{number}")));
    let long = spec_of(&Vec::from_iter(names.iter().map(String::as_str)));
    let table =
        |name| format!("[services.{name}]\nbackend = 'unix:none.sock'\nspec = '{name}.json'\n");
    let folder = Folder::with(&[
        ("rpcgate.toml", &(table("long") + &table("short"))),
        ("long.json", &long),
        ("short.json", &spec()),
    ]);
    let servers =
        |stdout: &str| serde_json::from_str::<Value>(stdout).unwrap()["mcpServers"].take();
    let urls = |long: &str| {
        let url = |name| json!({"url": format!("http://127.0.0.1:9988/mcp/{name}")});
        json!({"short": url("short"), "long": url(long)})
    };
    let run = folder.run(&["connect", "cursor"]);
    assert_eq!(servers(&run.stdout), urls("gateway"));
    assert_contains(run.stderr, "--direct gives the entry");
    assert_eq!(
        servers(&folder.run(&["connect", "cursor", "--direct"]).stdout),
        urls("long")
    );

    let flags = [
        "connect",
        "claude-desktop",
        "eth",
        "--backend",
        "unix:none.sock",
        "--spec",
        "long.json",
    ];
    let entry = servers(&folder.run(&flags).stdout);
    let args = entry["eth"]["args"].as_array().unwrap();
    let mut started = folder.spawn(&Vec::from_iter(
        args.iter().map(|word| word.as_str().unwrap()),
    ));
    started.send(request(
        1,
        "initialize",
        json!({"protocolVersion": "2025-11-25"}),
    ));
    started.receive();
    started.send(call_message(
        2,
        "describe_tool",
        json!({"service": "eth", "tool": "method_7"}),
    ));
    assert_contains(started.receive().to_string(), "def method_7");
}

#[test]
fn a_service_that_has_failed_is_listed_with_what_the_caller_may_know() {
    let backend = TestBackend::echoing(Wire::Unix);
    let broken = "[services.broken]\nbackend = 'unix:none.sock'\nspec = 'hidden-name.json'\n";
    let row = |client: Client| {
        let rows = client.json("list_services", json!({}));
        let mut rows = rows.as_array().unwrap().iter();
        rows.find(|row| row["service"] == "broken").unwrap().clone()
    };
    let open = Gateway::with_settings(&backend, broken);
    assert_eq!(row(open.at("/mcp"))["status"], "failed");
    assert_contains(row(open.at("/mcp")).to_string(), "hidden-name.json");

    let closed = Gateway::with_settings(&backend, &(key_table("ada", "7", "") + broken));
    let row = row(closed.at("/mcp").key("ada-key-0123456789"));
    assert!(
        row["status"] == "failed" && !row.to_string().contains("hidden-name"),
        "{row}"
    );
}

#[test]
fn a_service_that_is_down_is_listed_so() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "breaker.failures = 1");
    let status = || gateway.at("/mcp").json("list_services", json!({}))[0]["status"].take();
    assert_eq!(status(), Value::Null);
    backend.stop();
    gateway.call("echo", "{}").error_text();
    assert_eq!(status(), "down");
}

#[test]
#[cfg_attr(not(has_test_data), ignore = "needs RPCGATE_TEST_DATA")]
fn the_stubs_of_ethereum_are_short_whole_and_sent_once() {
    let gateway = ethereum(&TestBackend::echoing(Wire::Unix));
    let all = gateway.at("/mcp");
    for task in [
        "Find the largest receiver among the transactions of the latest block",
        "Simulate a call and estimate its gas",
        "Send a transaction and get its receipt and logs",
        "Build a payload with the engine",
        "Zzz",
    ] {
        let play = all.json("service_agent", json!({"task": task}));
        let stubs = play["awaiting"]["stubs"].as_str().unwrap();
        assert!(
            stubs.len() < 16_000 && stubs.matches("    def ").count() <= 8,
            "{stubs}"
        );
        assert_eq!(
            stubs.matches("^0x[0-9a-fA-F]{40}$").count().min(2),
            usize::from(stubs.contains("{40}"))
        );
        assert_eq!(
            having("awaiting_resume", all.resume(&play, "1 / 0"))["awaiting"]["stubs"],
            ""
        );
    }

    let described = all.json(
        "describe_tool",
        json!({"service": "shop", "tool": "eth_getTransactionByHash"}),
    );
    for key in ["to", "value", "hash", "gasPrice"] {
        assert_contains(
            described["python"].as_str().unwrap(),
            &format!("\"{key}\": "),
        );
        assert_contains(
            described["description"].as_str().unwrap(),
            &format!(", {key}"),
        );
    }
}

#[test]
fn a_repair_brings_the_stub_of_a_tool_that_was_tried_without_one() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let all = gateway.at("/mcp");
    let play = all.json("service_agent", json!({"task": "Echo seven"}));
    assert!(!play.to_string().contains("def order_create"));
    let play = all.resume(&play, "shop.echo()\nshop.order_create(sku=1)");
    let stubs = play["awaiting"]["stubs"].as_str().unwrap();
    assert!(
        stubs.contains("def order_create") && !stubs.contains("def echo"),
        "{stubs}"
    );
}

#[test]
fn a_reply_counts_the_calls_and_lists_the_first_writes_and_failures() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let agent = gateway.agent();
    assert!(
        agent
            .script("result = sum(shop.read(value=n) for n in range(51))")
            .to_string()
            .len()
            < 250
    );

    let play =
        agent.script("for n in range(20): shop.read(), shop.echo(value=n)\nshop.order_create()");
    assert_eq!(
        (
            &play["call_counts"]["total"],
            &play["call_counts"]["failed"]
        ),
        (&json!(41), &json!(1))
    );
    assert_eq!(
        column(&play["calls"], "tool"),
        json!(["echo", "echo", "echo", "echo", "echo", "order_create"])
    );
    assert_eq!(agent.calls_of(&play).as_array().unwrap().len(), 41);
}

#[test]
fn neither_a_long_error_nor_a_long_question_is_cut_silently() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let agent = gateway.agent();
    let error = agent.failure_of("raise ValueError('Start ' + 'x' * 5000 + ' end')");
    for part in ["ValueError: Start", "bytes are left out", "x end"] {
        assert_contains(&error, part);
    }
    let play = agent.script("ask('x' * 5000 + ' and all backups?')");
    assert_contains(play["awaiting"].to_string(), "and all backups?");
    assert_contains(agent.failure_of("ask('x' * 50000)"), "at most 32 KiB");
}

#[test]
fn a_play_that_is_still_running_gives_only_news() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let agent = gateway.agent();
    let play = agent.json("service_agent", json!({"task": "Echo, and hold"}));
    let script =
        json!({"play_sid": play["play_sid"], "input": "shop.echo()\nshop.hold()", "timeout_ms": 0});
    agent.json("play_resume", script);
    backend.wait_for_requests(2);
    let status = having(
        "running",
        agent.json("play_status", json!({"play_sid": play["play_sid"]})),
    );
    assert_eq!(status["call_counts"]["writes"], 2);
    assert!(!status.to_string().contains("echo"), "{status}");
    backend.release();
    assert_eq!(
        column(&agent.stopped(&play["play_sid"])["calls"], "tool"),
        json!(["echo", "hold"])
    );
}

#[test]
#[cfg_attr(not(has_test_data), ignore = "needs RPCGATE_TEST_DATA")]
fn errors_lead_to_the_right_next_call() {
    let gateway = ethereum(&TestBackend::echoing(Wire::Unix));
    let error = gateway
        .call(
            "eth_getBlockByNumber",
            json!({"Block": 57, "Hydrated_transactions": false}),
        )
        .error_text();
    assert_contains(&error, r#"(did you mean "0x39"?)"#);
    assert_contains(&error, r#""latest""#);
    let unknown = |tool| {
        gateway
            .at("/mcp")
            .error("describe_tool", json!({"service": "shop", "tool": tool}))
    };
    assert!(!unknown("eth_subscribe").contains("did you mean"));
    assert_contains(
        unknown("eth_getBalanse"),
        r#"did you mean "eth_getBalance""#,
    );
}

#[test]
fn a_read_only_play_with_no_declared_reads_names_the_setting() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec_of(&["echo"]), "");
    let play = gateway
        .agent()
        .json("service_agent", json!({"task": "Echo", "read_only": true}));
    assert_contains(having("failed", play).to_string(), "read_only setting");
}
