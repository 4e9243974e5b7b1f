//! Backends on which many calls share one stream.

use serde_json::json;

use crate::support::*;

const NO_ID: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Unreadable"}}"#;

#[test]
fn replies_are_found_among_notifications_and_requests_however_they_are_written() {
    for wire in Wire::STREAMS {
        let backend = TestBackend::start(wire, move |request| {
            let id = request.id.clone().unwrap();
            let messages = [
                format!(
                    r#"{{"jsonrpc":"2.0","method":"event","params":{{"id":{id},"result":"}}"}}}}"#
                ),
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ask"}}"#),
                r#"{"type":"heartbeat"}"#.into(),
                r#"{"jsonrpc":"2.0","id":2000000000,"result":"a stranger's"}"#.into(),
                format!("{{\r\n  \"result\": \"mine\",\n  \"id\": \"{id}\"\n}}"),
            ];
            Reply::Several(match wire {
                _ if request.method.is_empty() => Vec::new(),
                Wire::Ws => {
                    let joined = messages.concat();
                    let (start, end) = joined.split_at(joined.len() - 9);
                    ["", start, end]
                        .map(|part| Reply::Body(200, part.into()))
                        .into()
                }
                _ => messages
                    .concat()
                    .chars()
                    .map(|c| Reply::Raw(c.into()))
                    .collect(),
            })
        });
        assert_eq!(
            Gateway::for_backend(&backend).call("echo", "{}").text(),
            "mine"
        );
    }
}

#[test]
fn a_backends_own_request_is_refused() {
    let backend = TestBackend::start(Wire::Tcp, |request| match request.method.as_str() {
        "echo" => Reply::Body(200, r#"{"jsonrpc":"2.0","id":"q","method":"ask"}"#.into()),
        _ => Reply::Several(Vec::new()),
    });
    let gateway = Gateway::for_backend(&backend);
    let _call = gateway.send(&[], call_message(1, "echo", "{}"));
    backend.wait_for_requests(2);
    assert_eq!(backend.last().id.as_deref(), Some("\"q\""));
}

#[test]
fn an_error_without_an_id_goes_to_a_caller_only_if_no_other_can_have_caused_it() {
    for wire in Wire::STREAMS {
        let backend = TestBackend::start(wire, |request| match request.method.as_str() {
            "echo" => Reply::Body(200, NO_ID.into()),
            "read" => Reply::Several(vec![Reply::Body(200, NO_ID.into()), request.echo()]),
            _ => request.echo(),
        });
        let gateway = Gateway::with_spec(&backend, &spec(), "methods.hold.timeout = '2s'");
        assert_contains(
            gateway.call("echo", "{}").error_text(),
            "error -32700: Unreadable",
        );

        let held = gateway.send(&[], call_message(1, "hold", "{}"));
        backend.wait_for_requests(2);
        assert_eq!(gateway.call("read", json!({"value": 1})).text(), "1");
        assert_contains(ToolResult(held.response()).error_text(), "did not answer");
        assert_eq!(
            gateway.call("read", json!({"value": 2})).text(),
            "2",
            "the abandoned call may be the cause"
        );
    }
}

#[test]
fn a_websocket_handshake_has_the_settings_headers_and_no_callers() {
    let backend = TestBackend::echoing(Wire::Wss);
    let gateway = Gateway::with_spec(&backend, &spec(), "headers.X-Key = 'k'");
    gateway.post(&[("X-Hero-User", "ada")], call_message(1, "echo", "{}"));
    let head = backend.last().head;
    assert_eq!(
        (head.header("x-key"), head.header("x-hero-user")),
        (Some("k"), None)
    );
    assert_contains(
        gateway.process.folder.run(&["check"]).stdout,
        "it is not told who is calling",
    );
}

#[test]
fn a_refused_websocket_handshake_is_a_call_not_sent() {
    let mut backend = TestBackend::start(Wire::Http, |_| Reply::Body(403, String::new()));
    backend.address = backend.address.replace("http", "ws");
    let error = Gateway::for_backend(&backend)
        .call("echo", "{}")
        .error_text();
    assert_contains(&error, "403");
    assert_contains(&error, "was not sent");
}

#[test]
fn the_rejection_of_a_notification_goes_to_no_other_caller() {
    let backend = TestBackend::start(Wire::Tcp, |request| {
        if request.id.is_none() {
            Reply::Body(200, NO_ID.into())
        } else {
            request.echo()
        }
    });
    let gateway = Gateway::with_spec(&backend, &spec(), "methods.echo.notification = true");
    let held = gateway.send(&[], call_message(1, "hold", json!({"value": "mine"})));
    backend.wait_for_requests(1);
    gateway.call("echo", "{}").text();
    gateway.process.wait_for_log("names no single call");
    backend.release();
    assert_eq!(ToolResult(held.response()).text(), "mine");
}

#[test]
fn a_reply_that_was_cut_off_does_not_swallow_later_ones_for_good() {
    let backend = TestBackend::start(Wire::Tcp, |request| match request.method.as_str() {
        "echo" => Reply::Raw("{\"id\":1,\"result\":[1,\n".into()),
        _ => request.echo(),
    });
    let gateway = Gateway::with_spec(&backend, &spec(), "timeout = '1s'");
    assert_contains(
        gateway.call("echo", "{}").error_text(),
        "outcome is unknown",
    );
    backend.wait_for_closed(1);
    assert_eq!(gateway.call("read", json!({"value": 1})).text(), "1");
}

#[test]
fn garbage_that_quotes_a_reply_is_shown_to_no_other_caller() {
    let backend = TestBackend::start(Wire::Tcp, |request| match request.method.as_str() {
        "echo" => Reply::Raw(format!("oops {}\n", request.reply("result", "\"private\""))),
        _ => request.echo(),
    });
    let gateway = Gateway::for_backend(&backend);
    let other = gateway.send(&[], call_message(1, "hold", "{}"));
    backend.wait_for_requests(1);
    gateway.call("echo", "{}").error_text();
    let error = ToolResult(other.response()).error_text();
    assert!(
        error.contains("garbled") && !error.contains("private"),
        "{error}"
    );
}
