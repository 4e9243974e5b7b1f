//! Recorded requests and replies of an Ethereum node, through the gateway and a backend that replays them.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

/// The recordings whose requests the document itself forbids, with what the gateway says of each.
const FORBIDDEN: [(&str, &str); 2] = [
    (
        "eth_getStorageAt/get-storage-invalid-key-too-large.io",
        "does not match \"^0x[0-9a-f]{0,64}$\"",
    ),
    (
        "eth_getStorageAt/get-storage-invalid-key.io",
        "/Storage_slot: \"0xasdf\" does not match",
    ),
];

/// Each pair, with the name of its file.
fn recordings() -> Vec<(String, Value, Value)> {
    let folders = std::fs::read_dir(test_data("replay"))
        .unwrap()
        .map(|folder| folder.unwrap().path());
    let mut files: Vec<_> = folders
        .flat_map(|folder| folder.read_dir().unwrap())
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    let mut pairs = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let marked = |mark| {
            text.lines()
                .filter_map(move |line| line.strip_prefix(mark))
                .map(|json| serde_json::from_str(json).unwrap())
        };
        let name = file
            .strip_prefix(test_data("replay"))
            .unwrap()
            .display()
            .to_string();
        pairs.extend(
            marked(">>")
                .zip(marked("<<"))
                .map(|(request, reply)| (name.clone(), request, reply)),
        );
    }
    pairs
}

#[test]
#[cfg_attr(not(has_test_data), ignore = "needs RPCGATE_TEST_DATA")]
fn the_backend_gets_the_recorded_params_and_the_caller_the_recorded_answer() {
    let next_reply = Arc::new(Mutex::new(Value::Null));
    let reply = Arc::clone(&next_reply);
    let backend = TestBackend::start(Wire::Http, move |_| match reply.lock().unwrap().take() {
        reply if reply.get("error").is_some() => Reply::Error(reply["error"].to_string()),
        reply => Reply::Result(reply["result"].to_string()),
    });
    let gateway = Gateway::with_spec(
        &backend,
        &std::fs::read_to_string(test_data("specs/execution-apis/openrpc.json")).unwrap(),
        "",
    );
    let tools = gateway.tools();

    let mut refused = Vec::new();
    let mut passed = 0;
    for (name, request, reply) in recordings() {
        let method = request["method"].as_str().unwrap();
        let keys =
            tools.iter().find(|tool| tool["title"] == method).unwrap()["inputSchema"]["properties"]
                .as_object()
                .unwrap()
                .keys();
        let params = request["params"].as_array().cloned().unwrap_or_default();
        assert!(params.len() <= keys.len(), "{name}");
        *next_reply.lock().unwrap() = reply.clone();
        let result = gateway.call(method, keys.cloned().zip(params.clone()).collect::<Value>());
        if !next_reply.lock().unwrap().is_null() {
            refused.push((name, result.error_text()));
            continue;
        }

        let sent = backend.last();
        assert_eq!(
            (sent.method.as_str(), sent.params),
            (
                method,
                (!params.is_empty()).then(|| json!(params).to_string())
            ),
            "{name}"
        );
        match (&reply["error"], &reply["result"]) {
            (Value::Null, Value::String(text)) => assert_eq!(result.text(), *text, "{name}"),
            (Value::Null, value) => assert_eq!(result.text(), value.to_string(), "{name}"),
            (error, _) => {
                let data = error
                    .get("data")
                    .map(|data| format!(" (data: {data})"))
                    .unwrap_or_default();
                assert_contains(
                    result.error_text(),
                    &format!(
                        "error {}: {}{data}",
                        error["code"],
                        error["message"].as_str().unwrap()
                    ),
                );
            }
        }
        passed += 1;
    }
    assert_eq!(refused.len(), FORBIDDEN.len(), "{refused:#?}");
    for ((name, error), (expected_name, cause)) in refused.iter().zip(FORBIDDEN) {
        assert_eq!(name, expected_name);
        assert_contains(error, cause);
    }
    assert_eq!(passed, 101);
}
