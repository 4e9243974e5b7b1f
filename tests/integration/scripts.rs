//! What `run_script` offers a script, and the rules that its calls are under.

use serde_json::json;

use crate::support::*;

#[test]
fn a_script_works_across_services_and_only_its_answer_comes_back() {
    let gateway = Gateway::demo("127.0.0.1:0");
    let code = "
import datetime
since = datetime.date.today() - datetime.timedelta(days=inputs['days'])
recent = {order['id'] for order in shop.order_list(since=since)}
tickets = helpdesk.ticket_list(status='open', category='damage')
print('found', len(tickets))
result = [shop.order_refund(id=t['order_id'])['id'] for t in tickets if t['order_id'] in recent]";
    let play = gateway
        .at("/mcp")
        .json("run_script", json!({"code": code, "inputs": {"days": 7}}));
    let play = having("success", play);
    assert_eq!(
        [&play["result"], &play["logs"]],
        [&json!([3, 5]), &json!("found 3\n")]
    );
    let refund = json!({"service": "shop", "tool": "order_refund", "arguments": {"id": 5}, "outcome": "ok", "write": true});
    assert_eq!(play["calls"][1], refund);
    assert_eq!(
        gateway.at("/mcp/shop").json("order_get", json!({"id": 5}))["status"],
        "refunded"
    );
}

#[test]
fn a_failed_call_raises_with_code_message_and_data() {
    let backend = TestBackend::start(Wire::Unix, |_| {
        Reply::Error(r#"{"code":7,"message":"No","data":[1]}"#.into())
    });
    let gateway = Gateway::for_backend(&backend);
    let caught =
        "try:\n  shop.echo()\nexcept RpcError as e:\n  result = [e.code, e.message, e.data]";
    assert_eq!(gateway.agent().result_of(caught), json!([7, "No", [1]]));
    for (code, cause) in [
        (
            "x = 1\nshop.echo()",
            "line 2, in <module>\n    shop.echo()\nRpcError: No (code 7, data [1])",
        ),
        (
            "shop.order_create(sku='A', quantity=0)",
            "less than the minimum of 1",
        ),
        ("shop.ecko()", r#"did you mean "echo""#),
        ("shop.echo(1)", "takes only keyword arguments"),
        ("def (", "SyntaxError"),
        ("result = float('nan')", "not JSON compliant"),
        ("exit(3)", "SystemExit: 3"),
    ] {
        assert_contains(gateway.agent().failure_of(code), cause);
    }
}

#[test]
fn names_that_python_cannot_spell_can_be_called() {
    let backend = TestBackend::echoing(Wire::Unix);
    let params = json!([{"name": "from", "schema": {}}, {"name": "a-b", "schema": {}}]);
    let spec =
        document(json!([{"name": "2fa-check", "paramStructure": "by-name", "params": params}]));
    let gateway = Gateway::with_spec(&backend, &spec, "");
    let code = "result = [call('shop', '2fa-check', {'from': 1, 'a-b': 2}), shop._2fa_check(from_=1, a_b=2)]";
    assert_eq!(
        gateway.agent().result_of(code),
        json!([{"from": 1, "a-b": 2}, {"from": 1, "a-b": 2}])
    );
}

#[test]
fn numbers_and_text_pass_through_a_script_unchanged() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let value =
        r#"[123456789012345678901234567890,0.12345678901234567890123,1.5,"'''\"\n\u0000é"]"#;
    let arguments =
        format!(r#"{{"code":"result = shop.echo(**inputs)","inputs":{{"value":{value}}}}}"#);
    assert_contains(
        gateway.agent().call("run_script", arguments).text(),
        &format!(r#""result":{value}"#),
    );
    assert_eq!(
        backend.last().params.unwrap(),
        format!(r#"{{"value":{value}}}"#)
    );
}

#[test]
fn the_standard_library_is_there() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let code = "
import base64, collections, csv, dataclasses, datetime, decimal, fractions, hashlib, hmac, io, itertools, logging
import math, re, secrets, statistics, struct, textwrap, typing, unicodedata, urllib.parse, uuid, zlib
import xml.etree.ElementTree as xml
@dataclasses.dataclass
class Point:
    x: int
result = [hashlib.sha256(b'').hexdigest()[:4], decimal.Decimal('0.1') * 3, datetime.date(2024, 2, 29), {1},
    statistics.median([1, 2, 9]), zlib.crc32(b'a'), xml.fromstring('<a>b</a>').text, uuid.uuid4().version, Point(1).x]";
    assert_eq!(
        gateway.agent().result_of(code),
        json!(["e3b0", 0.3, "2024-02-29", [1], 2, 3904355907_u32, "b", 4, 1])
    );
}

#[test]
fn what_models_commonly_write_works() {
    let backend = TestBackend::start(Wire::Unix, |_| Reply::Result("1e-7".into()));
    let code = "
import dataclasses, datetime, enum, mimetypes, statistics, typing
@dataclasses.dataclass
class Point:
    x: int
price: Order = shop.read()
result = [statistics.mean([price, price]), {datetime.date(2024, 2, 29): Point(1)}, enum.Enum('E', 'a').a,
    list(typing.get_type_hints(Point)), mimetypes.guess_type('a.png')[0], RpcError(1, 'no')]";
    let error = json!({"code": 1, "message": "no", "data": null});
    let mut result = Gateway::for_backend(&backend).agent().result_of(code);
    assert_eq!(
        result.as_array_mut().unwrap().remove(0).as_f64(),
        Some(1e-7)
    );
    assert_eq!(
        result,
        json!([{"2024-02-29": {"x": 1}}, 1, ["x"], "image/png", error])
    );
}

#[test]
fn a_cancelled_script_keeps_its_logs_and_reads() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let play = json!({"play_sid": gateway.agent().start("print('begun')\nshop.read()\nwhile True: shop.read()")});
    backend.wait_for_requests(2);
    gateway.agent().json("play_cancel", play.clone());
    let calls = || gateway.agent().calls_of(&play);
    let play = eventually(|| {
        Some(gateway.agent().json("play_status", play.clone())).filter(|play| play["logs"] != "")
    });
    assert_eq!(
        [&play["status"], &play["logs"], &calls()[0]["outcome"]],
        ["cancelled", "begun\n", "ok"]
    );
}

#[test]
fn parallel_calls_are_in_flight_at_once() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let sid = gateway
        .agent()
        .start("result = parallel([(shop.hold, {'value': n}) for n in range(5)])");
    backend.wait_for_requests(5);
    backend.release();
    assert_eq!(
        gateway.agent().stopped(&sid)["result"],
        json!([0, 1, 2, 3, 4])
    );
    let code = "a, b = parallel([('shop', 'nope', {}), (shop.read, {'value': 1})], return_errors=True)\nresult = [a.code, b]";
    assert_eq!(gateway.agent().result_of(code), json!([-32601, 1]));
}

#[test]
fn read_only_refuses_all_that_is_not_declared_so_and_names_the_setting() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let play = gateway.agent().json(
        "run_script",
        json!({"code": "shop.read()\nshop.echo()", "read_only": true}),
    );
    assert_contains(
        play["error"].as_str().unwrap(),
        r#"the setting read_only of the service "shop""#,
    );
    assert_eq!(
        Vec::from_iter(backend.calls().iter().map(|call| call.method.clone())),
        ["read"]
    );
}

#[test]
fn each_call_is_made_as_the_caller_under_its_claims_rate_and_audit() {
    let backend = TestBackend::echoing(Wire::Unix);
    let settings = "audit.file = 'audit.jsonl'\n[defaults]\nrequire = { 'order_*' = 'write' }\n\
        [auth]\nanonymous = { claims = ['agent.run'] }\n\
        [auth.keys.ada]\nkey = 'ada-key-0123456789'\ncontext = '7'\nclaims = ['agent.run']\nrate = '6/h'\n\
        [auth.keys.bob]\nkey = 'bob-key-0123456789'";
    let gateway = Gateway::with_settings(&backend, settings);
    let ada = gateway.agent().key("ada-key-0123456789");
    assert_contains(
        ada.failure_of("shop.order_create(sku='A', quantity=1)"),
        "may not use",
    );
    assert_contains(ada.failure_of("while True: shop.echo()"), "Too many calls");
    assert_eq!(backend.calls().len(), 3);
    let head = backend.last().head;
    let identity = [
        "x-hero-user",
        "x-hero-context",
        "x-hero-claims",
        "x-api-key",
    ]
    .map(|name| head.header(name));
    assert_eq!(identity, [Some("ada"), Some("7"), Some("agent.run"), None]);
    let audited =
        r#""user":"ada","context":"7","address":"127.0.0.1","service":"shop","tool":"echo""#;
    eventually(|| {
        gateway
            .process
            .folder
            .read("audit.jsonl")
            .contains(audited)
            .then_some(())
    });

    for stranger in [gateway.agent().key("bob-key-0123456789"), gateway.agent()] {
        assert!(stranger.names().is_empty());
        assert_contains(
            stranger
                .call("run_script", json!({"code": "shop.echo()"}))
                .0
                .body,
            "Unknown tool",
        );
    }
}

#[test]
fn a_question_stops_the_script_and_its_answer_resumes_it_without_a_second_write() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    let agent = gateway.agent();
    let code = "print('begun')\nresult = [shop.echo(value=1), ask('Which?'), shop.read(value=2), ask('Which?')]";
    let play = having("awaiting_resume", agent.script(code));
    assert_eq!(
        [&play["awaiting"]["input"], &play["awaiting"]["question"]],
        ["answer", "Which?"]
    );
    assert!(gateway.process.children().is_empty());
    assert_contains(
        agent.error("play_resume", json!({"play_sid": play["play_sid"]})),
        "Which?",
    );

    having("awaiting_resume", agent.resume(&play, "a"));
    let done = agent.resume(&play, json!({"b": 2}));
    assert_eq!(
        [&done["result"], &done["logs"]],
        [&json!([1, "a", 2, {"b": 2}]), &json!("begun\n")]
    );
    assert_eq!(backend.calls().len(), 2);
    assert_contains(
        agent.error(
            "play_resume",
            json!({"play_sid": play["play_sid"], "input": 1}),
        ),
        "awaits nothing",
    );
}

#[test]
fn a_write_with_an_unknown_outcome_stops_the_play_and_is_named() {
    let backend = TestBackend::start(Wire::Unix, |_| Reply::HangUp);
    let gateway = Gateway::for_backend(&backend);
    let error = gateway
        .agent()
        .failure_of("for n in range(2):\n  try: shop.echo(value=n)\n  except RpcError: pass");
    assert_contains(&error, "outcome is unknown");
    assert_contains(&error, r#"shop.echo({"value":0})"#);
    assert_eq!(backend.calls().len(), 1);
}

#[test]
fn plain_calls_never_touch_the_store() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, "state_dir = 'state'");
    let file = gateway.process.folder.join("state/rpcgate.db");
    gateway.call("echo", json!({})).text();
    gateway
        .at("/mcp")
        .call("call_tool", json!({"service": "shop", "tool": "echo"}))
        .text();
    assert!(!file.exists());
    gateway.agent().result_of("");
    assert!(file.exists());
}

#[test]
fn calls_in_parallel_keep_no_result_past_the_bound_of_the_journal() {
    let backend = TestBackend::start(Wire::Unix, |request| {
        Reply::Body(
            200,
            request.reply("result", &format!("\"{}\"", "x".repeat(14 << 20))),
        )
    });
    let gateway = Gateway::for_backend(&backend);
    let play = having(
        "failed",
        gateway.agent().script("parallel([(shop.read, {})] * 6)"),
    );
    assert_contains(
        play["error"].as_str().unwrap(),
        "calls and results passed 64 MiB",
    );
    assert_eq!(
        column(&gateway.agent().calls_of(&play), "outcome")
            .to_string()
            .matches("ok")
            .count(),
        4
    );
}
