//! Tokens that the gateway gets for a backend.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

/// Issues `token-01`, `token-02` and so on.
fn token_server(expires_in: Value) -> TestBackend {
    let count = AtomicUsize::new(1);
    TestBackend::start(Wire::Http, move |_| {
        let token = format!("token-{:02}", count.fetch_add(1, Ordering::Relaxed));
        Reply::Body(
            200,
            json!({"access_token": token, "token_type": "Bearer", "expires_in": expires_in})
                .to_string(),
        )
    })
}

fn gateway(backend: &TestBackend, tokens: &TestBackend, more: &str) -> Gateway {
    let client = "client_id = 'gate way'\nclient_secret = 'hunter2:&'";
    let oauth = format!(
        "[services.shop.oauth]\ntoken_url = '{}/token'\n{client}\n{more}",
        tokens.address
    );
    Gateway::with_spec(backend, &spec(), &oauth)
}

fn last_token(backend: &TestBackend) -> String {
    backend.last().head.header("authorization").unwrap().into()
}

#[test]
fn concurrent_calls_share_one_token() {
    for wire in [Wire::Http, Wire::Unix, Wire::Ws] {
        let backend = TestBackend::echoing(wire);
        let tokens = token_server(json!("3600"));
        let gateway = gateway(
            &backend,
            &tokens,
            "scopes = ['a', 'b']\nresource = 'https://shop'",
        );
        let calls =
            Vec::from_iter((0..20).map(|_| gateway.send(&[], call_message(1, "echo", "{}"))));
        for call in calls {
            drop(ToolResult(call.response()).text());
        }
        assert_eq!(
            (last_token(&backend).as_str(), tokens.requests().len()),
            ("Bearer token-01", 1)
        );
        assert_eq!(
            tokens.last().body,
            "grant_type=client_credentials&scope=a+b&resource=https%3A%2F%2Fshop"
        );
        // gate+way:hunter2%3A%26
        assert_eq!(
            last_token(&tokens),
            "Basic Z2F0ZSt3YXk6aHVudGVyMiUzQSUyNg=="
        );
    }
}

#[test]
fn a_token_is_replaced_as_it_runs_out_and_no_call_fails() {
    let backend = TestBackend::echoing(Wire::Unix);
    let tokens = token_server(json!(0.2));
    let gateway = gateway(&backend, &tokens, "client_auth = 'post'");
    eventually(|| {
        gateway.call("echo", "{}").text();
        (last_token(&backend).as_str() >= "Bearer token-03").then_some(())
    });
    assert!(
        tokens
            .last()
            .body
            .ends_with("&client_id=gate+way&client_secret=hunter2%3A%26")
    );
}

#[test]
fn a_refused_token_is_replaced_but_only_a_read_is_sent_again() {
    for (tool, requests) in [("read", 2), ("echo", 1)] {
        let backend = TestBackend::start(Wire::Unix, |request| {
            match request.head.header("authorization") {
                Some(refused @ "Bearer token-01") => Reply::Body(401, refused.into()),
                _ => request.echo(),
            }
        });
        let gateway = gateway(&backend, &token_server(json!(null)), "");
        let first = gateway.call(tool, "{}").0;
        assert_eq!(
            (
                first.json()["result"]["isError"] == true,
                backend.requests().len()
            ),
            (tool == "echo", requests)
        );
        assert!(!first.body.contains("token-01"));
        gateway.call("echo", "{}").text();
    }
}

#[test]
fn without_a_token_the_call_is_not_sent_and_no_secret_shows() {
    for (status, body, cause) in [
        (
            401,
            r#"{"error":"invalid_client","error_description":"hunter2:& is wrong"}"#,
            "invalid_client",
        ),
        (200, r#"{"token":"hunter2"}"#, "no bearer token"),
        (
            200,
            r#"{"access_token":"hunter2\r\nX: y"}"#,
            "no bearer token",
        ),
    ] {
        let backend = TestBackend::echoing(Wire::Unix);
        let gateway = gateway(
            &backend,
            &TestBackend::start(Wire::Http, move |_| Reply::Body(status, body.into())),
            "",
        );
        let error = gateway.call("echo", "{}").error_text();
        for part in [cause, "The call was not sent"].iter() {
            assert_contains(&error, part);
        }
        assert!(!(error + &gateway.process.wait_for_log("token server")).contains("hunter2"));
        assert!(backend.requests().is_empty());
    }
}

#[test]
fn a_token_server_that_hangs_opens_no_breaker_and_floods_no_log() {
    let backend = TestBackend::echoing(Wire::Unix);
    let tokens = TestBackend::start(Wire::Http, |_| Reply::Held(Reply::HangUp.into()));
    let gateway = gateway(
        &backend,
        &tokens,
        "[defaults]\ntimeout = '400ms'\nbreaker.failures = 1",
    );
    for _ in 0..3 {
        assert_contains(
            gateway.call("echo", "{}").error_text(),
            "\"shop\" needs a token",
        )
    }
    tokens.release();
    gateway.process.wait_for_log("needs a token");
    for _ in 0..20 {
        drop(gateway.call("echo", "{}").error_text());
    }
    assert_eq!(gateway.process.log().matches("needs a token").count(), 1);
}
