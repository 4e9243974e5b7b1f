//! The audit log.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const ADA: (&str, &str) = ("X-Api-Key", "hunter2");
const SETTINGS: &str = "auth.keys.ada = { key = 'hunter2', context = '7', rate = '5/h' }\naudit.file = 'log/audit.jsonl'\n";

fn start(backend: &TestBackend, more: &str) -> Gateway {
    let folder = Gateway::folder_for(backend, &format!("{SETTINGS}{more}"));
    folder.write("log/other", "");
    Gateway::in_folder(&folder)
}

fn records(folder: &Folder, count: usize) -> Vec<Value> {
    eventually(|| {
        let text = std::fs::read_to_string(folder.join("log/audit.jsonl")).ok()?;
        let records = text.lines().map(|line| serde_json::from_str(line).unwrap());
        (text.ends_with('\n') && text.lines().count() >= count).then(|| records.collect())
    })
}

#[test]
fn every_call_and_refusal_is_recorded_without_arguments_or_keys() {
    let backend = TestBackend::start(Wire::Unix, |request| match request.params.as_deref() {
        Some(r#"{"value":"fail"}"#) => Reply::Error(r#"{"code":7,"message":"hunter2"}"#.into()),
        Some(r#"{"value":"drop"}"#) => Reply::HangUp,
        _ => request.echo(),
    });
    let gateway = start(&backend, "defaults.require.read = 'x'");
    let folder = &gateway.process.folder;
    let held = request(1, "tools/call", json!({"name": "hold", "_meta": meta()}));
    let leaving = gateway.send(&[mirrors(&held), vec![ADA]].concat(), &held);
    backend.wait_for_requests(1);
    drop(leaving);
    records(folder, 1);
    for (tool, value) in [
        ("echo", "hunter2"),
        ("echo", "fail"),
        ("echo", "drop"),
        ("order_create", ""),
        ("read", ""),
        ("a\n\"b", ""),
        ("echo", ""),
    ] {
        gateway.post(&[ADA], call_message(1, tool, json!({"value": value})));
    }
    gateway.post(&[("X-Api-Key", "hunter22")], "{}");

    let mut records = records(folder, 9);
    assert_eq!(
        Vec::from_iter(
            records
                .iter()
                .map(|record| record["outcome"].as_str().unwrap())
        )
        .join(" "),
        "cancelled ok error unknown invalid forbidden unknown_tool rate_limited unauthenticated"
    );
    assert!(!json!(records).to_string().contains("hunter2"));
    let failed = records[2].as_object_mut().unwrap();
    assert!(
        failed.remove("duration_ms").unwrap().is_f64()
            && failed.remove("time").unwrap().is_string()
    );
    let expected = json!({
        "credential": "key ada", "user": "ada", "context": "7", "address": "127.0.0.1",
        "service": "shop", "tool": "echo", "method": "echo", "outcome": "error", "code": 7,
    });
    assert_eq!(
        (&records[2], &records[6]["tool"]),
        (&expected, &json!("a\n\"b"))
    );
    assert_eq!(
        folder
            .join("log/audit.jsonl")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn arguments_are_recorded_on_request_and_a_call_that_is_cut_off_at_exit_is_too() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = start(
        &backend,
        "audit.arguments = true\nlimits.shutdown_timeout = '1ms'",
    );
    let _waiting = gateway.send(&[ADA], call_message(1, "hold", "{\"value\":\n1.10}"));
    backend.wait_for_requests(1);
    gateway.process.terminate();
    let folder = gateway.process.folder.clone();
    assert_contains(gateway.process.finish().stderr, "calls still in flight");
    let record = &records(&folder, 1)[0];
    assert_eq!(
        (record["arguments"].to_string(), &record["outcome"]),
        (r#"{"value":1.10}"#.into(), &json!("cancelled"))
    );
}

#[test]
fn while_the_log_cannot_be_written_calls_are_refused_and_no_record_is_lost() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = start(&backend, "");
    let folder = &gateway.process.folder;
    let call = || ToolResult(gateway.post(&[ADA], call_message(1, "echo", "{}")));
    std::fs::remove_dir_all(folder.join("log")).unwrap();
    call().text();
    gateway.process.wait_for_log("calls are refused until");
    assert_contains(call().error_text(), "cannot write its audit log");

    folder.write("log/other", "");
    gateway.process.wait_for_log("takes records again");
    call().text();
    assert_eq!(
        (&records(folder, 2)[1]["skipped"], backend.requests().len()),
        (&json!(1), 2)
    );
    assert_contains(
        Gateway::folder_for(&backend, SETTINGS)
            .run(&["stdio", "-H", "X-Api-Key: hunter2"])
            .stderr,
        "audit: cannot write",
    );
}
