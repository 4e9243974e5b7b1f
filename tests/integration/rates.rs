//! Rate limits.

use serde_json::json;

use crate::support::*;

#[test]
fn each_caller_has_its_own_rate_and_past_it_gets_429() {
    let issuer = Issuer::start();
    let backend = TestBackend::echoing(Wire::Unix);
    let keys = "keys.ada.key = 'ada'\nkeys.bob = { key = 'bob', rate = '3/h' }\nkeys.agent = { key = 'agent', may_assert = true }";
    let settings = format!(
        "[auth]\nrate = '2/h'\nanonymous.rate = '1/h'\n{keys}\n{}",
        issuer.settings()
    );
    let gateway = Gateway::with_settings(&backend, &settings);
    let token = issuer.bearer(json!({}));
    for (headers, allowed) in [
        (vec![("X-Api-Key", "ada")], 2),
        (
            vec![("X-Api-Key", "ada"), ("X-Hero-User", "someone else")],
            0,
        ),
        (vec![("X-Api-Key", "bob")], 3),
        (vec![("X-Api-Key", "agent"), ("X-Hero-User", "ada")], 2),
        (vec![("X-Api-Key", "agent"), ("X-Hero-User", "eve")], 2),
        (vec![("Authorization", &token)], 2),
        (vec![], 1),
    ] {
        let before = backend.requests().len();
        for _ in 0..allowed {
            drop(ToolResult(gateway.post(&headers, call_message(1, "echo", "{}"))).text())
        }
        let refused = gateway.post(&headers, call_message(1, "echo", "{}"));
        let wait: u64 = refused.head.header("retry-after").unwrap().parse().unwrap();
        assert_eq!(
            (refused.refusal(), backend.requests().len() - before),
            ((429, 429), allowed)
        );
        assert!((1000..=3600).contains(&wait));
        assert_eq!(
            gateway
                .post(&headers, request(1, "tools/list", json!({})))
                .status,
            200
        );
    }
}

#[test]
fn every_call_of_a_batch_or_a_channel_counts() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, "[auth]\nanonymous.rate = '2/h'");
    let batch = gateway.post(
        &[],
        format!(
            "[{}]",
            [1, 2, 3].map(|id| call_message(id, "echo", "{}")).join(",")
        ),
    );
    assert_eq!(batch.json()[2]["error"]["code"], 429);

    let mut stream = gateway.get(&[]);
    gateway.http(
        "POST",
        &stream.event().unwrap(),
        &[],
        &call_message(1, "echo", "{}"),
    );
    assert_contains(
        stream.final_message()["result"].to_string(),
        "the limit is 2 in 1h",
    );
    assert_eq!(backend.requests().len(), 2);
}
