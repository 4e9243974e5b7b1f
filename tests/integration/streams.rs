//! Progress, cancellation and event streams over HTTP.

use serde_json::{Value, json};

use crate::support::*;

const ACCEPT: (&str, &str) = ("Accept", "application/json, text/event-stream");

fn cancellation(id: impl Into<Value>) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id.into()}})
}

fn slow_call() -> Value {
    request(
        1,
        "tools/call",
        json!({"name": "hold", "_meta": {"progressToken": "t"}}),
    )
}

#[test]
fn a_slow_call_reports_rising_progress_to_a_client_that_can_take_it() {
    let backend = TestBackend::start(Wire::Unix, |_| {
        Reply::Held(Reply::Result("{\n\"a\":\r\n1}".into()).into())
    });
    let gateway = Gateway::for_backend(&backend);
    let without_token = gateway.send(&[ACCEPT], call_message(1, "hold", "{}"));
    let without_streams = gateway.send(&[("Accept", "application/json")], slow_call());
    let mut stream = gateway.post(
        &[ACCEPT, ("MCP-Protocol-Version", "2025-11-25")],
        slow_call(),
    );
    for count in 1..=3 {
        let params = &stream.message().unwrap()["params"];
        assert_eq!(
            (&params["progressToken"], &params["progress"]),
            (&json!("t"), &json!(count))
        );
    }
    backend.release();
    assert_eq!(
        stream.final_message()["result"]["structuredContent"],
        json!({"a": 1})
    );
    assert_eq!(stream.event(), None);
    for call in [without_token, without_streams] {
        assert_eq!(ToolResult(call.response()).text(), "{\n\"a\":\r\n1}");
    }
}

#[test]
fn a_cancellation_ends_the_call_of_its_own_session_only() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let [mine, theirs] = [(); 2].map(|()| gateway.session("2025-11-25"));
    let [cancelled, other] = [&mine, &theirs].map(|session| {
        gateway.send(
            &[("Mcp-Session-Id", session)],
            call_message(1, "hold", "{}"),
        )
    });
    let sessionless = gateway.send(&[], call_message(1, "hold", "{}"));
    backend.wait_for_requests(3);

    gateway.post(&[], cancellation(1));
    gateway.post(&[("Mcp-Session-Id", &theirs)], cancellation("1"));
    assert_eq!(
        gateway
            .post(&[("Mcp-Session-Id", &mine)], cancellation(1))
            .status,
        202
    );
    assert_eq!(cancelled.response().event(), None);
    backend.wait_for_closed(1);

    backend.release();
    for call in [other, sessionless] {
        assert_eq!(ToolResult(call.response()).text(), "null");
    }
}

#[test]
fn a_disconnect_cancels_a_stateless_call() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let call = request(1, "tools/call", json!({"name": "hold", "_meta": meta()}));
    let sent = gateway.send(&mirrors(&call), &call);
    backend.wait_for_requests(1);
    drop(sent);
    backend.wait_for_closed(1);
}

#[test]
fn a_disconnect_does_not_cancel_a_call_in_a_session() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "timeout = '1s'");
    drop(gateway.post(&[ACCEPT], slow_call()));
    gateway.process.wait_for_log("did not answer within 1s");
}

#[test]
fn a_subscription_is_acknowledged_with_what_is_honoured() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true});
    let listen = request(
        "s",
        "subscriptions/listen",
        json!({"_meta": meta(), "notifications": wanted}),
    );
    assert_eq!(
        gateway.post(&mirrors(&listen), &listen).message().unwrap()["params"],
        json!({"_meta": {"io.modelcontextprotocol/subscriptionId": "s"}, "notifications": {"toolsListChanged": true}})
    );
}

#[test]
fn a_sessions_second_stream_replaces_its_first() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let session = gateway.session("2025-06-18");
    let [mut first, second] = [(); 2].map(|()| gateway.get(&[("Mcp-Session-Id", &session)]));
    assert_eq!((first.event(), second.status), (None, 200));
}

#[test]
fn a_bare_get_opens_http_sse_whose_calls_run_concurrently_and_can_be_cancelled() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let mut stream = gateway.get(&[]);
    let path = stream.event().unwrap();
    let post = |message: String| assert_eq!(gateway.http("POST", &path, &[], &message).status, 202);

    post(request(0, "initialize", json!({"protocolVersion": "2024-11-05"})).to_string());
    assert_eq!(
        stream.final_message()["result"]["protocolVersion"],
        "2024-11-05"
    );
    post(call_message(1, "hold", "{}"));
    backend.wait_for_requests(1);
    post(call_message(2, "echo", "{}"));
    assert_eq!(stream.final_message()["id"], 2);
    post(cancellation(1).to_string());
    backend.wait_for_closed(1);
    assert_eq!(
        gateway
            .http("POST", "/mcp/shop?sessionId=00", &[], "{}")
            .status,
        404
    );
}

#[test]
fn a_client_that_stops_reading_does_not_stop_its_calls_deadlines() {
    let backend = TestBackend::start(Wire::Unix, |request| match request.method.as_str() {
        "echo" => Reply::Result(json!("x".repeat(1 << 20)).to_string()),
        _ => request.echo(),
    });
    let gateway = Gateway::with_spec(&backend, &spec(), "methods.hold.timeout = '2s'");
    let mut unread = gateway.get(&[]);
    let path = unread.event().unwrap();
    for message in (2..50)
        .map(|id| call_message(id, "echo", "{}"))
        .chain([slow_call().to_string()])
    {
        gateway.http("POST", &path, &[], &message);
    }
    gateway.process.wait_for_log("did not answer within 2s");
}
