//! Listeners, routes, and the checks of `Host` and `Origin`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

fn ping() -> String {
    request(1, "ping", json!({})).to_string()
}

fn gateway_with(settings: &str) -> Gateway {
    let settings =
        format!("{settings}\n[services.shop]\nbackend = 'unix:gone.sock'\nspec = 's.json'");
    Gateway::in_folder(&Folder::with(&[
        ("rpcgate.toml", &settings),
        ("s.json", &spec()),
    ]))
}

#[test]
fn hosts_and_origins_are_loopback_or_configured() {
    let gateway = gateway_with(
        "public_url = 'https://gw.example.com/base'\nallowed_hosts = ['inner:80']\nauth.anonymous = {}",
    );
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
        assert_eq!(
            gateway.post(&[(header, value)], ping()).status,
            status,
            "{header}: {value}"
        );
    }
    assert_contains(
        gateway.get(&[]).event().unwrap(),
        "/base/mcp/shop?sessionId=",
    );
}

#[test]
fn probes_answer_under_any_host_whatever_the_backends_state() {
    let gateway = gateway_with("");
    for path in ["/health", "/ready"] {
        assert_eq!(
            gateway
                .http("GET", path, &[("Host", "10.1.2.3:9988")], "")
                .status,
            200
        );
    }
}

#[test]
fn unknown_paths_name_the_nearest_service() {
    let gateway = gateway_with("");
    for (path, hint) in [
        ("/mcp/shpo", r#"did you mean \"shop\""#),
        ("/shop", "/mcp/shop"),
    ] {
        let response = gateway.http("POST", path, &[], &ping());
        assert_eq!(response.status, 404);
        assert_contains(&response.body, hint);
    }
    assert_eq!(
        gateway
            .http("PUT", "/mcp/shop", &[], "")
            .head
            .header("allow"),
        Some("GET, POST, DELETE")
    );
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
            assert_eq!(
                list.json()["result"]
                    .as_object()
                    .unwrap()
                    .keys()
                    .collect::<Vec<_>>(),
                ["tools"]
            );
        }
    }
}

#[test]
fn only_pages_of_listed_origins_may_read_the_answers() {
    let gateway = gateway_with("allowed_origins = ['https://App.example:443/']\n[auth]");
    let asking = [
        ("Access-Control-Request-Method", "POST"),
        ("Access-Control-Request-Headers", "authorization"),
    ];
    for (origin, statuses, is_shared) in [
        ("https://app.example", [204, 401], true),
        ("http://localhost:6274", [401, 401], false),
        ("http://app.example", [403, 403], false),
        ("https://app.example.evil.example", [403, 403], false),
    ] {
        let preflight = gateway.http(
            "OPTIONS",
            "/mcp/shop",
            &[&asking[..], &[("Origin", origin)]].concat(),
            "",
        );
        let call = gateway.post(&[("Origin", origin)], ping());
        assert_eq!([preflight.status, call.status], statuses);
        assert_eq!(
            preflight.head.header("access-control-allow-headers"),
            is_shared.then_some("authorization")
        );
        assert_eq!(
            call.head.header("access-control-expose-headers").is_some(),
            is_shared
        );
        for response in [preflight, call] {
            assert_eq!(
                response.head.header("access-control-allow-origin"),
                is_shared.then_some(origin)
            );
            assert_eq!(response.head.header("vary"), Some("origin"));
        }
    }
}

#[test]
fn a_unix_listener_gets_its_mode() {
    for mode in [0o600, 0o666] {
        let folder = Folder::with(&[(
            "rpcgate.toml",
            &format!("listen = 'unix:gw.sock'\nsocket_mode = '{mode:04o}'"),
        )]);
        let _gateway = Gateway::from_process(folder.spawn(&["serve"]));
        assert_eq!(
            folder
                .join("gw.sock")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            mode
        );
    }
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
    let listen = request(
        7,
        "subscriptions/listen",
        json!({"_meta": meta(), "notifications": {}}),
    );
    let mut subscription = gateway.post(&mirrors(&listen), &listen);
    let mut old_transport = gateway.get(&[]);
    gateway.http(
        "POST",
        &old_transport.event().unwrap(),
        &[],
        &call_message(2, "hold", "{}"),
    );
    let call = gateway.send(&[], call_message(1, "hold", json!({"value": "done"})));
    backend.wait_for_requests(2);

    gateway.process.terminate();
    assert_eq!(subscription.final_message()["id"], 7);
    backend.release();
    assert_eq!(ToolResult(call.response()).text(), "done");
    assert_eq!(old_transport.final_message()["id"], 2);
    assert_eq!(gateway.process.finish().code, Some(0));
}
