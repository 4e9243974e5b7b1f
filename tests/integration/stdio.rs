//! `rpcgate stdio`, in process and as a bridge.

use serde_json::{Value, json};

use crate::support::*;

/// Runs `test` against both kinds of `stdio`.
fn on_both(test: impl Fn(&TestBackend, Process)) {
    for is_bridge in [false, true] {
        let backend = TestBackend::echoing(Wire::Unix);
        let gateway = Gateway::for_backend(&backend);
        let args = if is_bridge {
            vec!["stdio", "shop", "--connect", &gateway.address]
        } else {
            vec!["stdio", "shop"]
        };
        test(&backend, gateway.process.folder.spawn(&args));
    }
}

fn initialize(process: &mut Process) {
    process.send(request(
        0,
        "initialize",
        json!({"protocolVersion": "2025-11-25"}),
    ));
    process.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    assert_eq!(process.receive()["result"]["protocolVersion"], "2025-11-25");
}

fn stateless_call(id: u32, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool, "_meta": meta()}))
}

#[test]
fn calls_run_concurrently_and_are_answered_after_the_input_ends() {
    on_both(|backend, mut process| {
        initialize(&mut process);
        process.send(call_message(1, "hold", json!({"value": {"a": 1}})));
        process.send(call_message(2, "echo", "{}"));
        process.close_input();
        assert_eq!(process.receive()["id"], 2);
        backend.release();
        assert_eq!(
            process.receive()["result"]["structuredContent"],
            json!({"a": 1})
        );
        let finished = process.finish();
        assert_eq!((finished.code, finished.stdout.as_str()), (Some(0), ""));
    });
}

#[test]
fn more_calls_than_the_concurrency_limit_are_all_answered() {
    on_both(|_, mut process| {
        for id in 0..600 {
            process.send(call_message(id, "echo", "{}"));
        }
        assert_eq!(
            process
                .finish()
                .stdout
                .matches(r#""isError":false"#)
                .count(),
            600
        );
    });
}

#[test]
fn a_cancelled_call_gets_no_reply_with_or_without_the_handshake() {
    on_both(|backend, mut process| {
        initialize(&mut process);
        for (count, call) in [
            (1, call_message(1, "hold", "{}")),
            (2, stateless_call(2, "hold").to_string()),
        ] {
            process.send(call);
            backend.wait_for_requests(count);
            process.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": count}}));
            backend.wait_for_closed(count);
        }
        assert_eq!(process.finish().stdout, "");
    });
}

#[test]
fn progress_and_subscriptions_share_the_channel() {
    on_both(|backend, mut process| {
        process.send(request(
            1,
            "subscriptions/listen",
            json!({"_meta": meta(), "notifications": {"toolsListChanged": true}}),
        ));
        assert_eq!(
            process.receive()["method"],
            "notifications/subscriptions/acknowledged"
        );
        let mut call = stateless_call(2, "hold");
        call["params"]["_meta"]["progressToken"] = json!(5);
        process.send(call);
        assert_eq!(process.receive()["params"]["progressToken"], 5);
        backend.release();
        assert_contains(process.finish().stdout, r#""id":2,"result""#);
    });
}

#[test]
fn bad_lines_are_answered_and_the_session_goes_on() {
    on_both(|_, mut process| {
        initialize(&mut process);
        for (line, cause) in [
            ("not json".to_owned(), "-32700"),
            ("x".repeat((16 << 20) + 9), "limit of 16 MiB"),
        ] {
            process.send("\r");
            process.send(line);
            assert_contains(process.receive()["error"].to_string(), cause);
        }
        process.send(format!("{}\r", request(3, "ping", json!({}))));
        assert_eq!(process.receive()["id"], 3);
    });
}

#[test]
fn the_bridge_answers_for_a_gateway_that_is_down_or_lacks_the_service() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    for (url, cause) in [
        ("unix:gone.sock".to_owned(), "Is it running?"),
        (
            format!("{}/mcp", gateway.address),
            r#"did you mean \"shop\""#,
        ),
    ] {
        let mut process = gateway
            .process
            .folder
            .spawn(&["stdio", "shpo", "--connect", &url]);
        process.send(request("a", "initialize", json!({})));
        let reply = process.receive();
        assert_eq!(reply["id"], "a");
        assert_contains(reply.to_string(), cause);
    }
}

#[test]
fn the_bridge_outlives_a_gateway_that_forgets_its_session() {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::for_backend(&backend).process.folder.clone();
    let start = || Gateway::from_process(folder.spawn(&["serve", "--listen", "unix:gw.sock"]));
    let first = start();
    let mut process = folder.spawn(&["stdio", "shop", "--connect", "unix:gw.sock"]);
    initialize(&mut process);

    drop(first);
    std::fs::remove_dir_all(folder.join(".state")).unwrap();
    let _second = start();
    process.send(call_message(1, "echo", json!({"value": 1})));
    assert_eq!(
        process.receive()["result"]["structuredContent"]["result"],
        1
    );
}

#[test]
fn a_client_is_told_when_a_late_backend_brings_its_tools() {
    let folder = Folder::with(&[]);
    let mut process = folder.spawn(&["stdio", "--backend", "unix:rpc.sock"]);
    initialize(&mut process);
    process.send(request(1, "tools/list", json!({})));
    assert_contains(
        process.receive()["error"]["message"].to_string(),
        "cannot be reached at rpc.sock",
    );

    let _backend = TestBackend::start_in(&folder, Wire::Unix, |_| Reply::Result(spec()));
    assert_eq!(
        process.receive()["method"],
        "notifications/tools/list_changed"
    );
    process.send(request(2, "tools/list", json!({})));
    assert_eq!(process.receive()["result"]["tools"][0]["name"], "echo");
}

#[test]
fn sigterm_lets_calls_finish() {
    on_both(|backend, mut process| {
        process.send(call_message(1, "hold", "{}"));
        backend.wait_for_requests(1);
        process.terminate();
        backend.release();
        assert_eq!(process.receive()["result"]["isError"], false);
    });
}

#[test]
fn the_bridge_leaves_no_request_unanswered_while_the_gateway_is_down() {
    let mut process = Folder::with(&[]).spawn(&["stdio", "shop", "--connect", "unix:gone.sock"]);
    for (message, id_at) in [
        (json!([request(1, "ping", json!({}))]), "/0/id"),
        (request(1, "tools/call", json!({"name": 5})), "/id"),
    ] {
        process.send(message);
        assert_eq!(process.receive().pointer(id_at), Some(&json!(1)));
    }
}
