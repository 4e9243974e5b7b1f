//! Listeners, routes, and the checks of `Host` and `Origin`.

use serde_json::json;

use crate::support::*;

fn ping() -> String {
    request(1, "ping", json!({})).to_string()
}

fn gateway_with(settings: &str) -> Gateway {
    let settings = format!("{settings}\n[services.shop]\nbackend = 'unix:gone.sock'\nspec = 's.json'");
    Gateway::in_folder(&Folder::with(&[("rpcgate.toml", &settings), ("s.json", &spec())]))
}

#[test]
fn hosts_and_origins_are_loopback_or_configured() {
    let gateway = gateway_with("public_url = 'https://gw.example.com/base'\nallowed_hosts = ['inner:80']");
    for (header, value, status) in [
        ("Host", "127.0.0.1:1", 200),
        ("Host", "[::1]:9988", 200),
        ("Host", "[::1]", 200),
        ("Host", "GW.example.com", 200),
        ("Host", "inner:9988", 200),
        ("Host", "evil.example", 403),
        ("Host", "localhost.evil.example", 403),
        ("Host", "127.0.0.1.evil.example:80", 403),
        ("Host", "localhost:80@evil.example", 403),
        ("Origin", "http://localhost:6274", 200),
        ("Origin", "https://gw.example.com", 200),
        ("Origin", "http://gw.example.com", 403),
        ("Origin", "http://localhost.evil.example", 403),
        ("Origin", "null", 403),
    ] {
        assert_eq!(gateway.post(&[(header, value)], ping()).status, status, "{header}: {value}");
    }
    assert_contains(gateway.get(&[]).event().unwrap(), "/base/mcp/shop?sessionId=");
}

#[test]
fn probes_answer_under_any_host_whatever_the_backends_state() {
    let gateway = gateway_with("");
    for path in ["/health", "/ready"] {
        assert_eq!(gateway.http("GET", path, &[("Host", "10.1.2.3:9988")], "").status, 200);
    }
}

#[test]
fn unknown_paths_name_the_nearest_service() {
    let gateway = gateway_with("");
    for (path, hint) in
        [("/mcp/shpo", r#"did you mean \"shop\""#), ("/mcp", "/mcp/shop"), ("/shop", "/mcp/shop")]
    {
        let response = gateway.http("POST", path, &[], &ping());
        assert_eq!(response.status, 404);
        assert_contains(&response.body, hint);
    }
    assert_eq!(gateway.http("PUT", "/mcp/shop", &[], "").head.header("allow"), Some("GET, POST, DELETE"));
}

#[test]
fn hand_written_clients_are_served() {
    let gateway = gateway_with("");
    for accept in [
        vec![],
        vec![("Accept", "application/json")],
        vec![("Accept", "text/event-stream")],
        vec![("Accept", "*/*")],
    ] {
        for params in [json!(null), json!([]), json!({"cursor": "x"})] {
            let list = gateway.http(
                "POST",
                "/mcp/shop/",
                &accept,
                &format!("\u{feff}{}", request(1, "tools/list", params)),
            );
            assert_eq!(list.json()["result"].as_object().unwrap().keys().collect::<Vec<_>>(), ["tools"]);
        }
    }
}

#[test]
fn a_request_may_have_16_mib_and_no_more() {
    let gateway = gateway_with("");
    let padded = |size: usize| ping() + &" ".repeat(size - ping().len());
    assert_eq!(gateway.post(&[], padded(16 << 20)).status, 200);
    let refused = gateway.post(&[], padded((16 << 20) + 1));
    assert_eq!(refused.status, 413);
    assert_contains(&refused.body, "limit of 16 MiB");
}

#[test]
fn a_unix_listener_serves_and_replaces_only_a_stale_socket() {
    let folder = gateway_with("").process.folder.clone();
    let address = format!("unix:{}", folder.join("gw.sock").display());
    let start = || folder.spawn(&["serve", "--listen", &address]);

    let killed = Gateway::from_process(start());
    assert_contains(start().finish().stderr, "it is in use");
    assert_eq!(killed.post(&[("Host", "anything")], ping()).status, 200);
    drop(killed);

    let gateway = Gateway::from_process(start());
    assert_eq!(gateway.tools().len(), 4);
    gateway.process.terminate();
    assert_eq!(gateway.process.finish().code, Some(0));
    assert!(!folder.join("gw.sock").exists());
}

#[test]
fn sigterm_ends_streams_and_lets_calls_finish() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let listen = request(7, "subscriptions/listen", json!({"_meta": meta(), "notifications": {}}));
    let mut subscription = gateway.post(&mirrors(&listen), &listen);
    let mut old_transport = gateway.get(&[]);
    gateway.http("POST", &old_transport.event().unwrap(), &[], &call_message(2, "hold", "{}"));
    let call = gateway.send(&[], call_message(1, "hold", json!({"value": "done"})));
    backend.wait_for_requests(2);

    gateway.process.terminate();
    assert_eq!(subscription.final_message()["id"], 7);
    backend.release();
    assert_eq!(ToolResult(call.response()).text(), "done");
    assert_eq!(old_transport.final_message()["id"], 2);
    assert_eq!(gateway.process.finish().code, Some(0));
}
