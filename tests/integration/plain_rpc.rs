//! `/SERVICE/rpc` and `/SERVICE/openrpc.json`.

use serde_json::{Value, json};

use crate::identity::{identity, some};
use crate::support::*;

fn post(gateway: &Gateway, headers: &[(&str, &str)], message: impl ToString) -> Response {
    gateway.http("POST", "/shop/rpc", headers, &message.to_string())
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

#[test]
fn ids_params_results_and_errors_pass_unchanged() {
    let error = r#"{"code":7,"message":"no","data":{"n":1.10}}"#;
    let backend = TestBackend::start(Wire::Unix, move |request| {
        if request.method == "read" {
            Reply::Error(error.into())
        } else {
            request.echo()
        }
    });
    let gateway = Gateway::for_backend(&backend);
    let number = "123456789012345678901234567890.10";
    for params in [format!(r#"{{"value":{number}}}"#), format!("[{number}]")] {
        let reply = post(
            &gateway,
            &[("X-Hero-User", "ada")],
            format!(r#"{{"jsonrpc":"2.0","id":"a","method":"echo","params":{params}}}"#),
        );
        assert_eq!(
            reply.body,
            format!(r#"{{"jsonrpc":"2.0","id":"a","result":{number}}}"#)
        );
        assert_eq!(identity(&backend), some(["", "", "ada", "/shop"]));
    }
    assert_eq!(
        post(&gateway, &[], request(1, "read", json!([]))).body,
        format!(r#"{{"jsonrpc":"2.0","id":1,"error":{error}}}"#)
    );
}

#[test]
fn what_the_gateway_refuses_has_the_standard_codes_and_sends_nothing() {
    let backend = TestBackend::start(Wire::Unix, |_| Reply::HangUp);
    let gateway = Gateway::for_backend(&backend);
    for (message, code) in [
        ("{".into(), -32700),
        ("[]".into(), -32600),
        (r#"{"jsonrpc":"2.0","id":1,"result":1}"#.into(), -32600),
        (
            json!(vec![request(1, "echo", json!({})); 101]).to_string(),
            -32600,
        ),
        (request(1, "nope", json!({})).to_string(), -32601),
        (
            request(1, "order_create", json!(["a", 0])).to_string(),
            -32602,
        ),
        (request(1, "echo", json!([1, 2])).to_string(), -32602),
        (request(1, "echo", json!(7)).to_string(), -32602),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"echo","params":[{"a":1,"a":2}]}"#.into(),
            -32602,
        ),
    ] {
        assert_eq!(
            post(&gateway, &[], &message).refusal(),
            (200, code),
            "{message}"
        );
    }
    assert_eq!(
        (
            backend.requests().len(),
            gateway.http("GET", "/shop/rpc", &[], "").status
        ),
        (0, 405)
    );
    assert_eq!(gateway.http("POST", "/shpo/rpc", &[], "{}").status, 404);
    let lost = post(&gateway, &[], request(1, "echo", json!({}))).json();
    assert_eq!(
        (&lost["error"]["code"], &lost["error"]["data"]),
        (&json!(-32603), &json!({"outcome": "unknown"}))
    );
    assert_eq!(
        post(&gateway, &[], notification("echo", json!({}))).status,
        503
    );
}

#[test]
fn a_batch_runs_concurrently_and_notifications_stay_notifications() {
    for wire in [Wire::Unix, Wire::Tcp] {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::for_backend(&backend);
        for message in [
            notification("echo", json!([1])),
            json!([
                notification("echo", json!([2])),
                notification("nope", json!([]))
            ]),
        ] {
            let response = post(&gateway, &[], message);
            assert_eq!((response.status, &*response.body), (204, ""));
        }
        backend.wait_for_requests(2);
        assert!(
            backend
                .requests()
                .iter()
                .all(|request| request.id.is_none())
        );

        let batch = json!([
            request(1, "hold", json!([1])),
            5,
            notification("echo", json!([3])),
            request(2, "hold", json!([2]))
        ]);
        let sent = send(
            &gateway.address,
            "POST",
            "/shop/rpc",
            &[],
            &batch.to_string(),
        );
        backend.wait_for_requests(5);
        backend.release();
        let replies = sent.response().json();
        let brief = replies
            .as_array()
            .unwrap()
            .iter()
            .map(|reply| json!([reply["id"], reply["result"], reply["error"]["code"]]));
        assert_eq!(
            Value::from_iter(brief),
            json!([[1, 1, null], [null, null, -32600], [2, 2, null]])
        );
    }
}

#[test]
fn calls_and_the_document_follow_the_same_policy_as_mcp() {
    let backend = TestBackend::echoing(Wire::Unix);
    let param = |name: &str, kind: &str| json!({"name": name, "schema": {"$ref": format!("#/components/schemas/{kind}")}});
    let mut spec = document(json!([
        {"name": "order.get", "params": [param("tenant", "Id"), param("id", "Id")]},
        {"name": "wipe", "params": [param("plan", "Secret")]},
        {"name": "debug", "params": []},
    ]));
    spec["servers"] = json!([{"url": "http://internal.example"}]);
    spec["components"] =
        json!({"schemas": {"Id": {"type": "string"}, "Secret": {"enum": ["classified"]}}});
    let policy = "exclude = ['debug']\nrequire.wipe = 'w'\nbind.tenant = 'context'\n[auth.keys.a]\nkey = 'a'\ncontext = '7'\nrate = '4/h'";
    let gateway = Gateway::with_spec(&backend, &spec, policy);
    let key = [("X-Api-Key", "a")];

    let shown = gateway.http("GET", "/shop/openrpc.json", &key, "");
    assert_eq!(
        shown.json(),
        post(&gateway, &key, request(1, "rpc.discover", json!([]))).json()["result"]
    );
    assert!(
        ["wipe", "classified", "debug", "tenant", "internal"]
            .iter()
            .all(|hidden| !shown.body.contains(hidden)),
        "{}",
        shown.body
    );
    gateway.process.folder.write("shown.json", &shown.body);
    assert_contains(
        gateway.process.folder.run(&["tools", "shown.json"]).stdout,
        "order_get(id?: string)",
    );

    for method in ["wipe", "debug"] {
        assert_eq!(
            post(&gateway, &key, request(1, method, json!([]))).refusal(),
            (200, -32601)
        );
    }
    assert_eq!(
        post(
            &gateway,
            &key,
            request(1, "order.get", json!({"tenant": "0"}))
        )
        .refusal(),
        (200, -32602)
    );
    assert_eq!(
        post(&gateway, &key, request(1, "order.get", json!(["1"]))).json()["result"],
        json!({"tenant": "7", "id": "1"})
    );
    assert_eq!(
        (
            post(&gateway, &key, request(1, "order.get", json!([]))).refusal(),
            backend.requests().len()
        ),
        ((429, 429), 1)
    );
}
