//! What clients see of a reload.

use serde_json::{Value, json};

use crate::support::*;

fn start(settings: &str) -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, settings);
    (backend, gateway)
}

fn handshake(revision: &str) -> Value {
    request(0, "initialize", json!({"protocolVersion": revision}))
}

fn listen() -> Value {
    request(
        7,
        "subscriptions/listen",
        json!({"_meta": meta(), "notifications": {"toolsListChanged": true}}),
    )
}

/// A stream of each kind that HTTP has, past its opening messages.
fn streams(gateway: &Gateway, headers: &[(&str, &str)]) -> Vec<Response> {
    let mut streams = Vec::from_iter(["2025-03-26", "2025-06-18", "2025-11-25"].map(|revision| {
        let opened = gateway.post(headers, handshake(revision));
        gateway.get(
            &[
                headers,
                &[(
                    "Mcp-Session-Id",
                    opened.head.header("mcp-session-id").unwrap(),
                )],
            ]
            .concat(),
        )
    }));
    let mut sse = gateway.get(headers);
    gateway.http(
        "POST",
        &sse.event().unwrap(),
        headers,
        &handshake("2024-11-05").to_string(),
    );
    for mut stream in [
        sse,
        gateway.post(&[headers, &mirrors(&listen())].concat(), listen()),
    ] {
        stream.message().unwrap();
        streams.push(stream);
    }
    streams
}

fn expect_change(streams: &mut [Response]) {
    for stream in streams.iter_mut() {
        assert_eq!(
            stream.message().unwrap()["method"],
            "notifications/tools/list_changed"
        )
    }
}

fn expect_end(streams: &mut [Response]) {
    for stream in streams {
        for message in std::iter::from_fn(|| stream.message()) {
            assert_eq!(message["id"], 7);
        }
    }
}

#[test]
fn every_revision_and_transport_is_told_once_and_only_of_a_change_to_its_list() {
    let (_backend, gateway) = start("");
    let folder = &gateway.process.folder;
    let mut streams = streams(&gateway, &[]);
    let processes = [
        (handshake("2025-11-25"), false),
        (listen(), false),
        (listen(), true),
    ]
    .map(|(opening, is_bridge)| {
        let mut process = folder.spawn(
            &["stdio", "shop", "--connect", &gateway.address][..if is_bridge { 4 } else { 2 }],
        );
        process.send(opening);
        process.receive();
        process
    });
    // None of these changes a list.
    folder.replace("shop.json", spec() + "\n");
    folder.replace(
        "rpcgate.toml",
        folder.read("rpcgate.toml") + "\ntimeout = '9s'\n[services.other]\nbackend = 'unix:none'",
    );
    gateway.manage("config.reload", json!({})).unwrap();
    folder.replace("shop.json", "{");
    gateway.manage("config.reload", json!({})).unwrap();

    folder.replace("shop.json", spec_of(&["a"]));
    expect_change(&mut streams);
    for mut process in processes {
        assert_eq!(
            process.receive()["method"],
            "notifications/tools/list_changed"
        );
        process.send(request(1, "tools/list", json!({})));
        assert_eq!(process.receive()["result"]["tools"][0]["name"], "a");
        assert!(!process.finish().stdout.contains("list_changed"));
    }
    gateway.process.terminate();
    expect_end(&mut streams);
}

#[test]
fn new_claims_change_only_their_holders_list_and_a_revoked_key_loses_its_streams() {
    let keys = |ada: &str| {
        format!("[defaults]\nrequire.echo = 'e'\n[auth.keys]\nbob.key = 'bob-key'\n{ada}")
    };
    let (backend, gateway) = start(&keys("ada.key = 'ada-key'"));
    let folder = &gateway.process.folder;
    let rewrite = |ada: &str| {
        folder.replace(
            "rpcgate.toml",
            Gateway::folder_for(&backend, &keys(ada)).read("rpcgate.toml"),
        )
    };
    let [mut ada, mut bob] =
        ["ada-key", "bob-key"].map(|key| streams(&gateway, &[("X-Api-Key", key)]));
    let mut stdio = folder.spawn_with(&[("RPCGATE_API_KEY", "ada-key")], &["stdio"]);
    stdio.send(listen());
    stdio.receive();

    rewrite("ada = { key = 'ada-key', claims = ['e'] }");
    expect_change(&mut ada);
    ToolResult(gateway.post(&[("X-Api-Key", "ada-key")], call_message(1, "echo", "{}"))).text();
    assert_eq!(
        stdio.receive()["method"],
        "notifications/tools/list_changed"
    );

    rewrite("ada = { key = 'another-key', claims = ['e'] }");
    expect_end(&mut ada);
    assert_eq!(
        gateway
            .post(&[("X-Api-Key", "ada-key")], call_message(1, "echo", "{}"))
            .status,
        401
    );
    assert_eq!(stdio.receive()["id"], 7);
    stdio.send(call_message(1, "echo", "{}"));
    assert_contains(stdio.finish().stderr, "not valid");

    folder.replace("shop.json", spec_of(&["echo", "a"]));
    expect_change(&mut bob);
    gateway.process.terminate();
    expect_end(&mut bob);
    assert_eq!(backend.calls().len(), 1);
}

#[test]
fn replicas_with_one_signing_key_serve_each_others_sessions() {
    let [(_a, one), (_b, two), (_c, stranger)] =
        ["1", "1", "2"].map(|digit| start(&format!("signing_key = '{}'", digit.repeat(32))));
    let session = one.session("2025-11-25");
    let status = |gateway: Gateway| {
        gateway
            .post(
                &[("Mcp-Session-Id", &session)],
                call_message(1, "echo", "{}"),
            )
            .status
    };
    assert_eq!([two, stranger].map(status), [200, 404]);
}
