//! The five revisions on one endpoint.

use serde_json::{Value, json};

use crate::support::*;

fn start() -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    (backend, gateway)
}

#[test]
fn the_handshake_agrees_on_the_clients_revision_or_the_latest_that_has_one() {
    let (_backend, gateway) = start();
    for (asked, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-06-18", "2025-06-18"),
        (STATELESS, "2025-11-25"),
        ("1999", "2025-11-25"),
    ] {
        let response = gateway.post(
            &[("MCP-Protocol-Version", asked)],
            request(1, "initialize", json!({"protocolVersion": asked})),
        );
        assert_eq!(response.json()["result"]["protocolVersion"], agreed);
    }
}

#[test]
fn a_session_outlives_a_restart_but_not_a_delete() {
    let (_backend, first) = start();
    let session = first.session("2025-11-25");
    let gateway = Gateway::in_folder(&first.process.folder);
    let status = |session: &str, method| {
        gateway
            .post(
                &[("Mcp-Session-Id", session)],
                request(1, method, json!({})),
            )
            .status
    };

    assert_eq!(status(&session, "ping"), 200);
    assert_eq!(
        status(&start().1.session("2025-11-25"), "ping"),
        404,
        "signed with another key"
    );
    assert_eq!(status("nonsense", "ping"), 404);
    let mut stream = gateway.get(&[("Mcp-Session-Id", &session)]);
    assert_eq!(
        gateway
            .http("DELETE", "/mcp/shop", &[("Mcp-Session-Id", &session)], "")
            .status,
        200
    );
    assert_eq!(stream.event(), None);
    assert_eq!(
        (status(&session, "ping"), status(&session, "initialize")),
        (404, 200)
    );
}

#[test]
fn broken_messages_are_refused_with_their_cause() {
    let (_backend, gateway) = start();
    for (message, status, code, id, cause) in [
        (
            "{\"jsonrpc\":",
            400,
            -32700,
            json!(null),
            "EOF while parsing",
        ),
        ("", 400, -32700, json!(null), "EOF while parsing"),
        ("7", 400, -32600, json!(null), "expected an object"),
        (
            r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#,
            400,
            -32600,
            json!(null),
            "must be a string or a number",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"x"}"#,
            400,
            -32600,
            json!(null),
            "duplicate field",
        ),
        (
            r#"{"jsonrpc":"1.0","id":"a","method":"ping"}"#,
            400,
            -32600,
            json!("a"),
            "2.0",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1}"#,
            400,
            -32600,
            json!(1),
            "method",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"prompts/list"}"#,
            200,
            -32601,
            json!(1),
            "prompts/list",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#,
            200,
            -32602,
            json!(1),
            "name",
        ),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["echo"]}"#,
            200,
            -32602,
            json!(1),
            "expected an object",
        ),
        (
            &call_message(1, "order.create", "{}"),
            200,
            -32602,
            json!(1),
            r#"did you mean \"order_create\""#,
        ),
    ] {
        let response = gateway.post(&[], message);
        assert_eq!(
            (response.refusal(), response.json().get("id")),
            ((status, code), Some(&id)),
            "{message}"
        );
        assert_contains(&response.body, cause);
    }
}

#[test]
fn ids_come_back_as_they_were_sent() {
    let (_backend, gateway) = start();
    for id in [
        "0",
        "-1",
        "123456789012345678901234567890",
        r#""\u0041""#,
        r#""""#,
    ] {
        let response = gateway.post(
            &[],
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#),
        );
        assert_eq!(
            response.body,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#)
        );
    }
}

#[test]
fn notifications_and_replies_are_accepted_and_run_nothing() {
    let (backend, gateway) = start();
    let without_id = json!({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "echo"}});
    for message in [without_id, json!({"jsonrpc": "2.0", "id": 1, "result": {}})] {
        let response = gateway.post(&[], message);
        assert_eq!((response.status, response.body.as_str()), (202, ""));
    }
    assert!(backend.requests().is_empty());
}

#[test]
fn only_2025_03_26_has_batches() {
    let (_backend, gateway) = start();
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = format!(
        "[{},{notification},5,{}]",
        call_message(1, "echo", json!({"value": "a"})),
        request(2, "initialize", json!({}))
    );
    let replies = gateway
        .post(
            &[("Mcp-Session-Id", &gateway.session("2025-03-26"))],
            &batch,
        )
        .json();
    assert_eq!(replies[0]["result"]["content"][0]["text"], "a");
    assert_eq!(
        [&replies[1]["error"]["code"], &replies[2]["id"], &replies[3]],
        [&json!(-32600), &json!(2), &Value::Null]
    );
    assert_eq!(gateway.post(&[], json!([notification])).status, 202);

    for revision in ["2024-11-05", "2025-06-18", STATELESS] {
        assert_eq!(
            gateway
                .post(&[("MCP-Protocol-Version", revision)], &batch)
                .refusal(),
            (400, -32600)
        );
    }
    let pings = |count| json!(vec![request(1, "ping", json!({})); count]);
    assert_eq!(
        [0, 100, 101].map(|count| gateway.post(&[], pings(count)).status),
        [400, 200, 400]
    );
}

#[test]
fn stateless_requests_need_no_handshake() {
    let (_backend, gateway) = start();
    let result = |method, mut params: Value| {
        params["_meta"] = meta();
        let message = request(1, method, params);
        let response = gateway.post(
            &[mirrors(&message), vec![("Mcp-Session-Id", "ignored")]].concat(),
            &message,
        );
        assert_eq!(response.json()["result"]["resultType"], "complete");
        response.json()["result"].take()
    };
    assert_eq!(
        result("server/discover", json!({}))["supportedVersions"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    assert_eq!(result("tools/list", json!({}))["cacheScope"], "public");
    assert_eq!(
        result(
            "tools/call",
            json!({"name": "echo", "arguments": {"value": 1}})
        )["structuredContent"]["result"],
        1
    );
    assert_eq!(
        gateway.get(&[("MCP-Protocol-Version", STATELESS)]).status,
        405
    );
}

#[test]
fn stateless_headers_must_match_the_body() {
    let (backend, gateway) = start();
    let call = request(1, "tools/call", json!({"name": "echo", "_meta": meta()}));
    for (at, wrong) in [(1, "2025-11-25"), (2, "tools/list"), (3, "read")] {
        let mut headers = mirrors(&call);
        headers.push((headers[at].0, wrong));
        assert_eq!(
            gateway.post(&headers, &call).refusal(),
            (400, -32020),
            "twice: {headers:?}"
        );
        headers.remove(at);
        assert_eq!(
            gateway.post(&headers, &call).refusal(),
            (400, -32020),
            "wrong: {headers:?}"
        );
        headers.pop();
        assert_eq!(
            gateway.post(&headers, &call).refusal(),
            (400, -32020),
            "missing: {headers:?}"
        );
    }
    assert!(backend.requests().is_empty());
    let encoded = [&mirrors(&call)[..3], &[("Mcp-Name", "=?base64?ZWNobw==?=")]].concat();
    assert_eq!(gateway.post(&encoded, &call).status, 200);
}

#[test]
fn stateless_errors_have_their_own_statuses() {
    let (_backend, gateway) = start();
    let refusal = |method, params| {
        let message = request(1, method, params);
        gateway.post(&mirrors(&message), &message).refusal()
    };
    assert_eq!(refusal("tools/list", json!({})), (400, -32602));
    assert_eq!(
        refusal(
            "tools/list",
            json!({"_meta": {"io.modelcontextprotocol/protocolVersion": STATELESS}})
        ),
        (400, -32602)
    );
    assert_eq!(
        refusal("tools/call", json!({"name": "nope", "_meta": meta()})),
        (400, -32602)
    );
    assert_eq!(refusal("ping", json!({"_meta": meta()})), (404, -32601));
    assert_eq!(
        refusal("initialize", json!({"_meta": meta()})),
        (404, -32601)
    );

    let future = gateway.post(
        &[("MCP-Protocol-Version", "2099-01-01")],
        request(1, "tools/list", json!({})),
    );
    assert_eq!(future.refusal(), (400, -32022));
    assert_eq!(future.json()["error"]["data"]["requested"], "2099-01-01");
}
