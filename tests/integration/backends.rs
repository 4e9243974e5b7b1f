//! Calls to backends on every wire, and what becomes of them when a backend fails.

use serde_json::json;

use crate::support::*;

#[test]
fn calls_share_one_connection_on_every_wire() {
    for wire in Wire::ALL {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::for_backend(&backend);
        for number in 0..5 {
            assert_eq!(
                gateway.call("echo", json!({"value": number})).text(),
                number.to_string()
            );
        }
        assert_eq!(backend.connections(), 1, "{wire:?}");
    }
}

#[test]
fn concurrent_calls_each_get_their_own_reply() {
    for wire in [Wire::Http, Wire::Unix, Wire::Tcp, Wire::Ipc, Wire::Ws] {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::for_backend(&backend);
        let calls: Vec<_> = (0..40)
            .map(|number| gateway.send(&[], call_message(1, "hold", json!({"value": number}))))
            .collect();
        backend.wait_for_requests(40);
        assert_eq!(
            gateway.call("echo", json!({"value": "overtakes"})).text(),
            "overtakes"
        );
        backend.release();
        for (number, call) in calls.into_iter().enumerate() {
            assert_eq!(ToolResult(call.response()).text(), number.to_string());
        }
        assert_eq!(backend.connections() == 1, Wire::STREAMS.contains(&wire));
    }
}

#[test]
fn a_write_is_not_resent_when_the_backend_hangs_up() {
    for wire in Wire::ALL {
        let backend = TestBackend::start(wire, |request| {
            if request.method == "read" {
                request.echo()
            } else {
                Reply::HangUp
            }
        });
        let gateway = Gateway::for_backend(&backend);
        assert_contains(
            gateway.call("echo", "{}").error_text(),
            "outcome is unknown",
        );
        gateway.call("read", "{}").text();
        assert_contains(
            gateway.call("echo", "{}").error_text(),
            "outcome is unknown",
        );
        assert_eq!(backend.requests().len(), 3, "{wire:?}");
    }
}

#[test]
fn a_read_is_resent_once_when_the_backend_hangs_up() {
    for wire in Wire::ALL {
        let backend = TestBackend::start(wire, |_| Reply::HangUp);
        assert_contains(
            Gateway::for_backend(&backend)
                .call("read", "{}")
                .error_text(),
            "safe to try again",
        );
        assert_eq!(backend.requests().len(), 2, "{wire:?}");
    }
}

#[test]
fn a_close_between_calls_fails_no_call() {
    for wire in Wire::ALL {
        let backend = TestBackend::start(wire, |request| Reply::ThenClose(request.echo().into()));
        let gateway = Gateway::for_backend(&backend);
        for count in 1..=20 {
            assert_eq!(
                gateway.call("echo", json!({"value": count})).text(),
                count.to_string()
            );
            backend.wait_for_closed(count);
        }
        assert_eq!(backend.requests().len(), 20, "{wire:?}");
    }
}

#[test]
fn a_dead_backend_is_named_and_the_others_work() {
    let backend = TestBackend::echoing(Wire::Unix);
    let services = [
        ("shop", backend.address.as_str()),
        ("a", "unix:gone.sock"),
        ("b", "ipc:gone.sock"),
        ("c", "http://127.0.0.1:1"),
        ("d", "tcp://127.0.0.1:1"),
    ];
    let settings = services.map(|(name, backend)| {
        format!("[services.{name}]\nbackend = '{backend}'\nspec = 's.json'\n")
    });
    let gateway = Gateway::in_folder(&Folder::with(&[
        ("rpcgate.toml", &settings.concat()),
        ("s.json", &spec()),
    ]));
    for (name, cause) in [
        ("a", "gone.sock: No such file"),
        ("b", "gone.sock: No such file"),
        ("c", "refused"),
        ("d", "refused"),
    ] {
        let error = gateway.call_on(name, "echo", "{}").error_text();
        assert_contains(&error, cause);
        assert_contains(&error, "The call was not sent");
    }
    assert_eq!(gateway.call("echo", json!({"value": 1})).text(), "1");
}

#[test]
fn calls_take_turns_among_replicas_and_pass_over_a_dead_one() {
    let one = TestBackend::echoing(Wire::Http);
    let two = TestBackend::echoing(Wire::Tcp);
    let settings = format!(
        "[services.shop]\nspec = 's.json'\nprobe = false\nbackend = ['{}', 'unix:gone.sock', '{}']",
        one.address, two.address
    );
    let gateway = Gateway::in_folder(&Folder::with(&[
        ("rpcgate.toml", &settings),
        ("s.json", &spec()),
    ]));
    for _ in 0..6 {
        drop(gateway.call("echo", "{}").text());
    }
    assert_eq!((one.requests().len(), two.requests().len()), (2, 4));
}

#[test]
fn a_call_ends_at_its_deadline_and_the_late_reply_goes_to_no_one() {
    for wire in [Wire::Http, Wire::Tcp] {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::with_spec(&backend, &spec(), "methods.hold.timeout = '300ms'");
        let error = gateway.call("hold", json!({"value": "late"})).error_text();
        assert_contains(error, "did not answer within 300ms. The outcome is unknown");
        backend.release();
        assert_eq!(
            gateway.call("echo", json!({"value": "mine"})).text(),
            "mine"
        );
    }
}

#[test]
fn garbled_replies_name_the_cause_and_the_next_call_works() {
    type Garble = fn(&Received) -> Reply;
    let cases: [(Wire, Garble, &str); 9] = [
        (
            Wire::Http,
            |_| Reply::Body(200, "<html>".into()),
            r#"it is not a JSON-RPC reply: "<html>""#,
        ),
        (
            Wire::Http,
            |_| Reply::Body(200, String::new()),
            "it is not a JSON-RPC reply",
        ),
        (
            Wire::Http,
            |_| Reply::Body(502, "Bad gateway".into()),
            "answered HTTP 502",
        ),
        (
            Wire::Http,
            |_| Reply::Body(200, r#"{"id":999,"result":1}"#.into()),
            "its id is not that of the request",
        ),
        (Wire::Http, |_| Reply::Raw("{}\n".into()), "it is not HTTP"),
        (
            Wire::Http,
            |_| {
                Reply::ThenClose(
                    Reply::Raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{".into()).into(),
                )
            },
            "closed the connection",
        ),
        (
            Wire::Tcp,
            |_| Reply::Raw("oops\n".into()),
            "it is not a JSON object",
        ),
        (
            Wire::Tcp,
            |_| Reply::Raw("{\"oops\"}\n".into()),
            "it is not a JSON-RPC reply",
        ),
        (
            Wire::Tcp,
            |request| Reply::Raw(request.reply("other", "1")),
            "neither a result nor an error",
        ),
    ];
    for (wire, garble, cause) in cases {
        let backend = TestBackend::start(wire, move |request| {
            if request.method == "read" {
                request.echo()
            } else {
                garble(request)
            }
        });
        let gateway = Gateway::for_backend(&backend);
        assert_contains(gateway.call("echo", "{}").error_text(), cause);
        assert_eq!(gateway.call("read", json!({"value": 1})).text(), "1");
    }
}

#[test]
fn an_oversized_reply_is_refused_by_its_announced_length() {
    let backend = TestBackend::start(Wire::Http, |_| {
        Reply::Raw(format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
            (64 << 20) + 1
        ))
    });
    assert_contains(
        Gateway::for_backend(&backend)
            .call("echo", "{}")
            .error_text(),
        "limit of 64 MiB",
    );
}

#[test]
fn an_error_in_an_http_error_is_read() {
    let backend = TestBackend::start(Wire::Http, |request| {
        Reply::Body(
            500,
            request.reply("error", r#"{"code":1,"message":"No such GID"}"#),
        )
    });
    assert_eq!(
        Gateway::for_backend(&backend)
            .call("echo", "{}")
            .error_text(),
        "echo: the service returned error 1: No such GID"
    );
}

#[test]
fn an_untrusted_certificate_is_refused() {
    let mut backend = TestBackend::echoing(Wire::Https);
    backend.certificate = TestBackend::echoing(Wire::Https).certificate.clone();
    assert_contains(
        Gateway::for_backend(&backend)
            .call("echo", "{}")
            .error_text(),
        "invalid peer certificate",
    );
    assert!(backend.requests().is_empty());
}

#[test]
fn credentials_reach_the_backend_but_no_error_or_log() {
    let mut backend = TestBackend::start(Wire::Http, |request| {
        Reply::Body(401, format!("{:?}", request.head))
    });
    backend.address =
        backend.address.replace("://", "://ada:hunter2%21@") + "/v3/hunter2-path?key=hunter2-query";
    let gateway = Gateway::with_spec(&backend, &spec(), "headers.X-Key = 'Token hunter2-header'");
    let error = gateway.call("echo", "{}").error_text();

    let head = backend.last().head;
    assert_eq!(
        head.line,
        "POST /v3/hunter2-path?key=hunter2-query HTTP/1.1"
    );
    assert_eq!(head.header("authorization"), Some("Basic YWRhOmh1bnRlcjIh"));
    assert_eq!(head.header("x-key"), Some("Token hunter2-header"));
    assert_contains(&error, "answered HTTP 401");
    gateway.process.wait_for_log("answered HTTP 401");
    assert!(!(error + &gateway.process.log()).contains("hunter2"));
}

#[test]
fn a_unix_backend_is_posted_to_at_its_path() {
    for (setting, line) in [
        ("", "POST /rpc HTTP/1.1"),
        ("path = '/api/v2'", "POST /api/v2 HTTP/1.1"),
    ] {
        let backend = TestBackend::echoing(Wire::Unix);
        Gateway::with_spec(&backend, &spec(), setting)
            .call("echo", "{}")
            .text();
        assert_eq!(backend.last().head.line, line);
    }
}

#[test]
fn every_way_to_frame_an_http_reply_is_read() {
    const BODY: &str = r#"{"result":"whole"}"#;
    let chunks = format!(
        "5;note=1\r\n{}\r\nD\r\n{}\r\n0\r\nTrailer: 1\r\n\r\n",
        &BODY[..5],
        &BODY[5..]
    );
    for (reply, closes, connections) in [
        (
            format!("HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n{chunks}"),
            false,
            1,
        ),
        (
            format!(
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nCONTENT-LENGTH: 18, 18\r\n\r\n{BODY}"
            ),
            false,
            1,
        ),
        (
            format!("HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 18\r\n\r\n{BODY}"),
            false,
            2,
        ),
        (
            format!("HTTP/1.0 200 OK\r\nContent-Length: 18\r\n\r\n{BODY}"),
            false,
            2,
        ),
        (
            format!(
                "HTTP/1.1 200 OK\r\nContent-Length: 18\r\n\r\n{BODY}HTTP/1.1 500 Stray\r\n\r\n"
            ),
            false,
            2,
        ),
        (format!("HTTP/1.1 200 OK\r\n\r\n{BODY}"), true, 2),
    ] {
        for wire in Wire::HTTP {
            let raw = reply.clone();
            let backend = TestBackend::start(wire, move |_| match Reply::Raw(raw.clone()) {
                raw if closes => Reply::ThenClose(raw.into()),
                raw => raw,
            });
            let gateway = Gateway::for_backend(&backend);
            for _ in 0..2 {
                assert_eq!(gateway.call("echo", "{}").text(), "whole");
            }
            assert_eq!(backend.connections(), connections, "{wire:?} {reply}");
        }
    }
}

#[test]
fn broken_http_framing_is_an_error() {
    let endless = format!("X: {}", "x".repeat(70_000));
    for (rest, cause) in [
        (
            "Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
            "Content-Length is not one number",
        ),
        (
            "Content-Length: -1\r\n\r\n",
            "Content-Length is not one number",
        ),
        ("Transfer-Encoding: chunked\r\n\r\nzz\r\n", "no valid size"),
        (
            "Transfer-Encoding: chunked\r\n\r\n1\r\n{}\r\n",
            "does not have the size",
        ),
        (&endless, "limit of 64 KiB"),
    ] {
        let reply = format!("HTTP/1.1 200 OK\r\n{rest}");
        let backend = TestBackend::start(Wire::Unix, move |_| Reply::Raw(reply.clone()));
        assert_contains(
            Gateway::for_backend(&backend)
                .call("echo", "{}")
                .error_text(),
            cause,
        );
    }
}

#[test]
fn a_proxys_json_error_page_is_not_taken_for_the_backends_answer() {
    for page in [
        r#"{"error":"upstream timeout"}"#,
        r#"{"error":{"code":504,"message":"x"}}"#,
        r#"{"result":"failed"}"#,
    ] {
        let backend = TestBackend::start(Wire::Unix, |_| Reply::Body(504, page.into()));
        let error = Gateway::for_backend(&backend)
            .call("echo", "{}")
            .error_text();
        assert_contains(&error, "answered HTTP 504");
        assert_contains(&error, "outcome is unknown");
    }
}

#[test]
fn what_a_backend_repeats_of_a_request_gives_away_no_credential_and_logs_no_argument() {
    let backend = TestBackend::start(Wire::Unix, |request| match request.method.as_str() {
        "echo" => Reply::Error(
            json!({"code": 1, "message": "bad hunter2-key", "data": ["hunter2-key"]}).to_string(),
        ),
        _ => Reply::Body(500, request.params.clone().unwrap()),
    });
    let gateway = Gateway::with_spec(&backend, &spec(), "headers.X-Key = 'hunter2-key'");
    assert_contains(
        gateway.call("echo", "{}").error_text(),
        r#"bad [hidden] (data: ["[hidden]"])"#,
    );
    gateway
        .call("read", json!({"value": "hunter2"}))
        .error_text();
    assert!(
        !gateway
            .process
            .wait_for_log("answered HTTP 500")
            .contains("hunter2")
    );
}

#[test]
fn a_reply_with_another_id_is_not_quoted_under_any_status() {
    for status in [200, 500] {
        for body in [
            r#"{"id":999,"result":"theirs"}"#,
            r#"{"id":999,"other":"theirs"}"#,
        ] {
            let backend = TestBackend::start(Wire::Unix, move |_| Reply::Body(status, body.into()));
            let error = Gateway::for_backend(&backend)
                .call("echo", "{}")
                .error_text();
            assert!(
                error.contains("not that of the request") && !error.contains("theirs"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_read_whose_second_try_never_left_is_not_called_unsent() {
    let backend = TestBackend::start(Wire::Unix, |_| Reply::HangUp);
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        "breaker = { failures = 1, pause = '1h' }",
    );
    assert_contains(
        gateway.call("read", "{}").error_text(),
        "The method only reads",
    );
}

#[test]
fn a_result_loses_the_services_credentials_and_nothing_else() {
    let headers = "headers = { Authorization = 'Bearer s3cret/key=', X-Api-Key = 'k-0123456', X-Token = '1234567', X-Tenant = 'acme-corp' }";
    for wire in [Wire::Unix, Wire::Ws] {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::with_spec(&backend, &spec(), headers);
        let value = r#"{"k-0123456": ["Bearer s3cret\/key\u003d", "acme-corp", 1.10, "s3cret%2Fkey%3D", 1234567]}"#;
        assert_eq!(
            gateway
                .call("echo", format!(r#"{{"value":{value}}}"#))
                .text(),
            r#"{"[hidden]": ["Bearer [hidden]", "acme-corp", 1.10, "[hidden]", "[hidden]"]}"#
        );
        let open = Gateway::with_spec(
            &backend,
            &spec(),
            &format!("{headers}\nhide_credentials = false"),
        );
        assert_eq!(
            open.call("echo", format!(r#"{{"value":{value}}}"#)).text(),
            value
        );
    }
}

#[test]
fn a_refusal_says_that_the_call_did_not_run_and_a_void_reply_is_a_success() {
    let backend = TestBackend::start(Wire::Unix, |request| match request.params.as_deref() {
        None => Reply::Body(
            200,
            format!(
                r#"{{"jsonrpc":"2.0","id":{}}}"#,
                request.id.as_ref().unwrap()
            ),
        ),
        Some(params) => Reply::Raw(format!(
            "HTTP/1.1 {} X\r\nRetry-After: 7\r\nLocation: http://other.invalid/a?key\r\nContent-Length: 0\r\n\r\n",
            params.trim_matches(|c: char| !c.is_ascii_digit())
        )),
    });
    let gateway = Gateway::for_backend(&backend);
    for status in [307, 401, 403, 404, 405, 413, 415, 429] {
        let error = gateway.call("echo", json!({"value": status})).error_text();
        assert!(
            error.ends_with(
                "(Location: http://other.invalid/a) (Retry-After: 7). The call was not run."
            ),
            "{error}"
        );
    }
    for status in [302, 400, 500] {
        assert_contains(
            gateway.call("echo", json!({"value": status})).error_text(),
            "may have run",
        );
    }
    let code =
        "try: shop.echo(value=429)\nexcept RpcError as error: result = [error.data, shop.echo()]";
    assert_eq!(
        gateway.agent().result_of(code),
        json!([{"outcome": "not_sent"}, null])
    );
    assert_eq!(backend.calls().len(), 13);
}

#[test]
fn a_redirect_that_keeps_the_post_is_followed_within_the_origin_for_a_few_steps() {
    let moved = |to| {
        Reply::Raw(format!(
            "HTTP/1.1 308 X\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n"
        ))
    };
    let backend = TestBackend::start(Wire::Http, move |request| {
        match (request.target(), &*request.method) {
            ("/", _) => moved("/v2/"),
            ("/v2/", _) | (_, "hold") => moved("rpc"),
            _ => request.echo(),
        }
    });
    let gateway = Gateway::for_backend(&backend);
    assert_eq!(
        (
            gateway.call("echo", json!({"value": 1})).text().as_str(),
            backend.last().target()
        ),
        ("1", "/v2/rpc")
    );
    assert_contains(
        gateway.call("hold", "{}").error_text(),
        "The call was not run",
    );
    assert_eq!(backend.calls().len(), 3 + 6);
}

#[test]
fn a_probe_that_gets_a_proxys_502_leaves_the_backend_down_and_its_breaker_open() {
    let backend = TestBackend::start(Wire::Unix, |_| Reply::Body(502, "x".repeat(100_000)));
    let settings = format!(
        "[services.shop]\nbackend = '{}'\nspec = 'shop.json'\nbreaker = {{ failures = 1, pause = '1h' }}",
        backend.address
    );
    let gateway = Gateway::in_folder(&Folder::with(&[
        ("rpcgate.toml", &settings),
        ("shop.json", &spec()),
    ]));
    gateway.call("echo", "{}").error_text();
    gateway.manage("router.scan", json!({})).unwrap();
    let status = gateway.status_of("shop");
    assert_eq!(
        [&status["status"], &status["open_breakers"]],
        [&json!("down"), &json!(1)]
    );
}
