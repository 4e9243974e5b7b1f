//! Logs, metrics and traces.

use serde_json::{Value, json};

use crate::support::*;

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[test]
fn metrics_count_calls_breakers_and_reloads_under_labels_that_no_caller_chooses() {
    let backend = TestBackend::start(Wire::Unix, |request| {
        if request.method == "hold" {
            Reply::HangUp
        } else {
            request.echo()
        }
    });
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        "breaker = { failures = 1, pause = '1h' }",
    );
    let page = || gateway.http("GET", "/metrics", &[], "").body;
    let series = page().lines().count();
    for tool in ["echo", "echo", "order_create", "made_up", "hold", "echo"] {
        gateway.call(tool, "{}");
    }
    for content in [spec_of(&["a"]), "{".into()] {
        gateway.process.folder.replace("shop.json", content);
        gateway.manage("config.reload", json!({})).unwrap();
    }
    let page = page();
    for sample in [
        r#"calls_total{service="shop",outcome="ok"} 2"#,
        r#"calls_total{service="shop",outcome="invalid"} 1"#,
        r#"calls_total{service="shop",outcome="unknown"} 1"#,
        r#"calls_total{service="shop",outcome="not_sent"} 1"#,
        r#"call_duration_seconds_bucket{service="shop",le="+Inf"} 5"#,
        r#"refused_total{reason="unknown_tool"} 1"#,
        r#"breakers_open{service="shop"} 1"#,
        r#"service_up{service="shop"} 0"#,
        r#"service_error{service="shop"} 1"#,
        r#"reloads_total{outcome="ok"} 1"#,
        r#"reloads_total{outcome="error"} 1"#,
    ] {
        assert_contains(&page, &format!("\nrpcgate_{sample}\n"));
    }
    assert_eq!(page.lines().count(), series);
}

#[test]
fn under_auth_metrics_need_a_credential() {
    let gateway = Gateway::with_settings(
        &TestBackend::echoing(Wire::Unix),
        "auth = { anonymous = {}, keys.ada.key = 'ada' }",
    );
    let token = gateway.admin_token();
    let status = |headers: &[(&str, &str)]| gateway.http("GET", "/metrics", headers, "").status;
    assert_eq!(
        [
            status(&[]),
            status(&[("X-Api-Key", "ada")]),
            status(&[("X-Api-Key", &token)])
        ],
        [401, 200, 200]
    );
}

#[test]
fn a_valid_trace_context_reaches_the_backend_from_meta_or_else_from_headers() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "forward = ['/chat']");
    let seen = || {
        ["traceparent", "tracestate"]
            .map(|name| backend.last().head.header(name).map(str::to_owned))
    };
    let other = PARENT.replace("4bf9", "ffff");
    let headers = [("traceparent", other.as_str()), ("tracestate", "h=1")];
    for (meta, headers, expected) in [
        (
            json!({"traceparent": PARENT, "tracestate": "m=1"}),
            &headers[..],
            [Some(PARENT), Some("m=1")],
        ),
        (
            json!({"traceparent": PARENT, "tracestate": "m=1\r\nX: y"}),
            &[],
            [Some(PARENT), None],
        ),
        (
            json!({"traceparent": 7}),
            &headers,
            [Some(&*other), Some("h=1")],
        ),
        (
            json!({"traceparent": format!("{PARENT}\r\nX: y")}),
            &[("traceparent", "00-0-0-0")],
            [None, None],
        ),
    ] {
        ToolResult(gateway.post(
            headers,
            request(1, "tools/call", json!({"name": "echo", "_meta": meta})),
        ))
        .text();
        assert_eq!(seen(), expected.map(|value| value.map(str::to_owned)));
    }
    let call = request(1, "echo", json!({})).to_string();
    for (path, parent, body) in [
        ("/shop/rpc", PARENT, &*call),
        ("/shop/chat", &other, "hello"),
    ] {
        gateway.http("POST", path, &[("traceparent", parent)], body);
        assert_eq!(seen(), [Some(parent.into()), None]);
    }
}

#[test]
fn logs_can_be_json_lines() {
    let backend = TestBackend::echoing(Wire::Unix);
    let mut process = Gateway::folder_for(&backend, "").spawn_with(
        &[("RPCGATE_LOG_FORMAT", "json"), ("RPCGATE_LOG", "debug")],
        &["stdio"],
    );
    process.send(call_message(1, "echo", json!({"value": "hunter2"})));
    let log = process.finish().stderr;
    let lines = Vec::from_iter(
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let call = lines.iter().find(|line| line["message"] == "call").unwrap();
    assert_eq!(
        [
            &call["level"],
            &call["service"],
            &call["method"],
            &call["outcome"]
        ],
        ["DEBUG", "shop", "echo", "ok"]
    );
    assert!(!log.contains("hunter2"));
}

#[test]
fn a_collector_that_is_down_costs_one_warning_and_no_call() {
    let backend = TestBackend::echoing(Wire::Unix);
    let collector = TestBackend::echoing(Wire::Http);
    collector.stop();
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.address.as_str()),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ];
    let folder = Gateway::folder_for(&backend, "");
    let gateway =
        Gateway::from_process(folder.spawn_with(&variables, &["serve", "--listen", "127.0.0.1:0"]));
    for _ in 0..20 {
        drop(gateway.call("echo", "{}").text());
    }
    gateway.process.wait_for_log("spans are being lost");
    gateway.process.terminate();
    assert_eq!(gateway.process.finish().stderr.matches("WARN").count(), 1);

    let grpc = folder
        .spawn_with(
            &[variables[0], ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")],
            &["stdio"],
        )
        .finish();
    assert_contains(grpc.stderr, "only the protocol http/protobuf");
}
