//! Each bound on clients, at its edge and past it.

use serde_json::json;

use crate::support::*;

const POST: &str = "POST /mcp/shop HTTP/1.1\r\nHost: localhost\r\n";

fn start(limits: &str) -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, &format!("[limits]\n{limits}"));
    (backend, gateway)
}

fn ping(size: usize) -> String {
    let ping = request(1, "ping", json!({})).to_string();
    format!("{ping}{}", " ".repeat(size.saturating_sub(ping.len())))
}

#[test]
fn a_request_is_bounded_however_it_is_framed() {
    for (limits, limit, shown) in [
        ("", 16 << 20, "16 MiB"),
        ("request = '1KiB'", 1024, "1 KiB"),
    ] {
        let (_backend, gateway) = start(limits);
        let mut stdio = gateway.process.folder.spawn(&["stdio"]);
        for (size, status) in [(limit, 200), (limit + 1, 413)] {
            let chunked = format!(
                "{POST}Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{}\r\n0\r\n\r\n",
                ping(size)
            );
            for response in [
                gateway.post(&[], ping(size)),
                send_raw(&gateway.address, &chunked).response(),
            ] {
                assert_eq!(
                    (response.status, response.body.contains(shown)),
                    (status, status == 413)
                );
            }
            stdio.send(ping(size));
            assert_eq!(stdio.receive().to_string().contains(shown), status == 413);
        }
    }
}

#[test]
fn large_uploads_share_a_budget_that_small_ones_do_not_need() {
    let (_backend, gateway) = start("uploads = 200000");
    let unfinished = || {
        send_raw(
            &gateway.address,
            &format!("{POST}Content-Length: 100001\r\n\r\n{}", ping(100_000)),
        )
    };
    // Either of the two may be the one that is turned away.
    let holding = eventually(|| {
        Some(unfinished()).filter(|_| gateway.post(&[], ping(100_001)).status == 503)
    });
    assert_eq!(gateway.post(&[], ping(64 << 10)).status, 200);
    eventually(|| (gateway.post(&[], ping(100_000)).status == 200).then_some(()));
    drop(holding);
    eventually(|| (gateway.post(&[], ping(200_000)).status == 200).then_some(()));
}

#[test]
fn arguments_are_bounded_in_depth_even_inside_a_string() {
    let backend = TestBackend::echoing(Wire::Unix);
    for (limits, limit) in [("", 128), ("depth = 4", 4)] {
        let gateway = Gateway::with_spec(
            &backend,
            &one_param(json!({"type": "array"})),
            &format!("[limits]\n{limits}"),
        );
        let lists = |depth: usize| "[".repeat(depth - 1) + &"]".repeat(depth - 1);
        for quote in ["", "\""] {
            let call = |depth| {
                gateway
                    .call(
                        "f",
                        format!(r#"{{"value":{quote}{}{quote}}}"#, lists(depth)),
                    )
                    .0
                    .body
            };
            assert_contains(call(limit), r#""isError":false"#);
            assert_contains(
                call(limit + 1),
                if quote.is_empty() {
                    "nested deeper"
                } else {
                    r#""isError":true"#
                },
            );
        }
    }
}

#[test]
fn a_batch_is_bounded() {
    for (limits, limit) in [("", 100), ("batch = 2", 2)] {
        let (_backend, gateway) = start(limits);
        let status = |count| {
            gateway
                .post(&[], format!("[{}]", vec![ping(0); count].join(",")))
                .status
        };
        assert_eq!([limit, limit + 1].map(status), [200, 400]);
    }
}

#[test]
fn headers_must_arrive_in_time_however_they_trickle() {
    let (backend, gateway) = start("header_timeout = '500ms'");
    let held = gateway.send(&[], call_message(1, "hold", "{}"));
    let whole = "GET /health HTTP/1.1\r\n\r\n";
    let [mut idle, mut used] = [(); 2].map(|()| send_raw(&gateway.address, whole));
    let silent = send_raw(&gateway.address, "");
    let mut fresh = send_raw(&gateway.address, POST);
    eventually(|| (!fresh.write("X")).then_some(()));
    eventually(|| (!used.write("G")).then_some(()));
    assert_eq!(silent.until_closed(), "");

    idle.write("GET /health HTTP/1.1\r\nConnection: close\r\n\r\n");
    assert_eq!(idle.until_closed().matches("200 OK").count(), 2);
    backend.release();
    ToolResult(held.response()).text();
}

#[test]
fn a_body_must_arrive_in_time_and_an_idle_connection_ends() {
    let (_backend, gateway) = start("body_timeout = '300ms'\nkeep_alive = '500ms'");
    let late = send_raw(
        &gateway.address,
        &format!("{POST}Content-Length: 9\r\n\r\n{{"),
    );
    assert_contains(gateway.send(&[], ping(0)).until_closed(), "200 OK");
    assert_contains(late.until_closed(), "did not arrive within 300ms");
}

#[test]
fn a_connection_past_the_limit_waits_for_a_place() {
    let (backend, gateway) = start("connections = 2");
    let mut held = Vec::from_iter((0..2).map(|_| gateway.send(&[], call_message(1, "hold", "{}"))));
    backend.wait_for_requests(2);
    let waiting = gateway.send(&[], call_message(1, "echo", "{}"));
    // A gateway that would serve it has done so by the time another has started and answered.
    start("").1.call("echo", "{}").text();
    assert_eq!(backend.requests().len(), 2);
    held.pop();
    ToolResult(waiting.response()).text();
}

#[test]
fn streams_of_every_kind_share_one_limit() {
    let (_backend, gateway) = start("streams = 3");
    let listen = request(
        7,
        "subscriptions/listen",
        json!({"_meta": meta(), "notifications": {}}),
    );
    let open = || {
        [
            gateway.get(&[]),
            gateway.get(&[("MCP-Protocol-Version", "2025-11-25")]),
            gateway.post(&mirrors(&listen), &listen),
        ]
    };
    let first = open();
    assert_eq!(
        (
            first.each_ref().map(|stream| stream.status),
            open().map(|stream| stream.status)
        ),
        ([200; 3], [503; 3])
    );
    drop(first);
    eventually(|| {
        open()
            .iter()
            .all(|stream| stream.status == 200)
            .then_some(())
    });
}

#[test]
fn a_slow_reader_of_a_stream_is_dropped() {
    let (_backend, gateway) = start("write_timeout = '200ms'");
    let mut unread = gateway.get(&[]);
    let address = unread.event().unwrap();
    let message = call_message(1, "echo", json!({"value": "x".repeat(1 << 20)}));
    eventually(|| (gateway.http("POST", &address, &[], &message).status == 404).then_some(()));
    gateway.call("echo", "{}").text();
}

#[test]
fn sigterm_fails_ready_while_the_gateway_serves_out_its_delay() {
    let (_backend, gateway) = start("shutdown_delay = '1h'");
    gateway.process.terminate();
    gateway.process.wait_for_log("stopping");
    assert_eq!(
        ["/ready", "/health"].map(|path| gateway.http("GET", path, &[], "").status),
        [503, 200]
    );
    assert_eq!(
        gateway.call("echo", "{}").0.head.header("connection"),
        Some("close")
    );
}

#[test]
fn a_call_that_hangs_does_not_hold_up_the_exit_past_its_deadline() {
    let (backend, gateway) = start("shutdown_timeout = '100ms'");
    let _held = gateway.send(&[], call_message(1, "hold", "{}"));
    backend.wait_for_requests(1);
    gateway.process.terminate();
    let finished = gateway.process.finish();
    assert_eq!(
        (
            finished.code,
            finished.stderr.contains("calls still in flight")
        ),
        (Some(0), true)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn without_file_descriptors_the_gateway_backs_off_warns_once_and_recovers() {
    let (_backend, gateway) = start("");
    gateway.process.limit_files(32);
    let mut crowd = Vec::from_iter((0..60).map(|_| gateway.send(&[], ping(0))));
    gateway.process.wait_for_log("cannot accept");
    for client in crowd.drain(..) {
        assert_eq!(client.response().status, 200);
    }
    gateway.call("echo", "{}").text();
    assert_eq!(gateway.process.log().matches("cannot accept").count(), 1);
}

#[test]
fn a_requests_head_is_bounded() {
    let (_backend, gateway) = start("");
    assert_eq!(
        [63, 65].map(|size| gateway
            .post(&[("X", &"x".repeat(size << 10))], ping(0))
            .status),
        [200, 431]
    );
}
