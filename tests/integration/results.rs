//! The shape of tool results.

use serde_json::json;

use crate::support::*;

const INTEGER: &str = "1234567890123456789012345678901234567890";
const DECIMAL: &str = "0.1000000000000000055511151231257827021181583404541015625000";

#[test]
fn long_numbers_cross_unchanged_in_both_directions() {
    let numbers = format!("[{INTEGER},-{INTEGER},{DECIMAL},1E400,-0.0]");
    for wire in Wire::ALL {
        let backend = TestBackend::echoing(wire);
        let result =
            Gateway::for_backend(&backend).call("echo", format!(r#"{{"value":{numbers}}}"#));
        assert_eq!(
            backend.last().params.unwrap(),
            format!(r#"{{"value":{numbers}}}"#)
        );
        assert_eq!(result.text(), numbers);
        assert_eq!(result.structured(), None);
    }
}

#[test]
fn an_object_is_structured_as_it_is_and_anything_else_is_wrapped() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    for (value, text, structured) in [
        (
            json!({"a": "\"é\\"}),
            r#"{"a":"\"é\\"}"#,
            json!({"a": "\"é\\"}),
        ),
        (
            json!("two\nlines"),
            "two\nlines",
            json!({"result": "two\nlines"}),
        ),
        (json!([1]), "[1]", json!({"result": [1]})),
        (json!(null), "null", json!({"result": null})),
    ] {
        let result = gateway.call("echo", json!({"value": value}));
        assert_eq!(
            (result.text().as_str(), result.structured()),
            (text, Some(structured))
        );
    }
    for (number, is_structured) in [
        (DECIMAL, false),
        ("1.000000000000000001", false),
        ("0.30000000000000004", true),
    ] {
        let result = gateway.call("echo", format!(r#"{{"value":{number}}}"#));
        assert_eq!(
            (result.text().as_str(), result.structured().is_some()),
            (number, is_structured)
        );
    }
}

#[test]
fn only_revisions_that_have_structured_content_get_it() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::for_backend(&backend);
    for (revision, is_structured) in [
        ("2024-11-05", false),
        ("2025-03-26", false),
        ("2025-06-18", true),
        ("2025-11-25", true),
    ] {
        let response = gateway.post(
            &[("Mcp-Session-Id", &gateway.session(revision))],
            call_message(1, "echo", "{}"),
        );
        assert_eq!(
            ToolResult(response).structured().is_some(),
            is_structured,
            "{revision}"
        );
    }
}

#[test]
fn a_backend_error_is_a_result_that_keeps_code_message_and_data() {
    let error =
        format!(r#"{{"code":-32601,"message":"Out of \"stock\"","data":{{"left":{INTEGER}}}}}"#);
    let backend = TestBackend::start(Wire::Unix, move |_| Reply::Error(error.clone()));
    assert_eq!(
        Gateway::for_backend(&backend)
            .call("echo", "{}")
            .error_text(),
        format!(
            r#"echo: the service returned error -32601: Out of "stock" (data: {{"left":{INTEGER}}})"#
        )
    );
}

#[test]
fn a_large_result_crosses_whole() {
    let text = "é\"".repeat(1 << 20);
    for wire in [Wire::Http, Wire::Ipc] {
        let backend = TestBackend::echoing(wire);
        assert!(
            Gateway::with_spec(&backend, &spec(), "result_budget = 'off'")
                .call("echo", json!({"value": text}))
                .text()
                == text
        );
    }
}

#[test]
fn a_result_that_is_sent_in_parts_reads_like_a_small_one() {
    const PART: usize = 64 << 10;
    let of_length = |length: usize| {
        let lines = "\r\n\t\"é\\\"€\\\\\",".repeat(length / 15 - 1);
        format!("[{lines}{}0]", " ".repeat(length - lines.len() - 3))
    };
    for result in [PART, PART + 1, 2 * PART, 9 * PART + 7].map(of_length) {
        let sent = result.clone();
        let value = serde_json::from_str::<serde_json::Value>(&result).unwrap();
        let backend = TestBackend::start(Wire::Unix, move |_| Reply::Result(sent.clone()));
        let gateway = Gateway::with_spec(&backend, &spec(), "result_budget = 'off'");
        let reply = gateway.call("echo", "{}");
        assert!(reply.text() == result && reply.structured() == Some(json!({"result": value})));
        assert!(!reply.0.body.contains(['\r', '\n']));

        // A batch joins the parts, and its revision has the text alone.
        let session = gateway.session("2025-03-26");
        let batch = gateway.post(
            &[("Mcp-Session-Id", &session)],
            format!("[{}]", call_message(1, "echo", "{}")),
        );
        assert!(
            batch.json()[0]["result"]
                == json!({"content": [{"type": "text", "text": result}], "isError": false})
        );
    }
}

#[test]
fn a_result_that_parsers_refuse_is_sent_as_text_only() {
    for result in [
        r#""cut \ud83d""#.to_owned(),
        r#"{"\uDC00":1}"#.into(),
        "[".repeat(250) + &"]".repeat(250),
    ] {
        let sent = result.clone();
        let backend = TestBackend::start(Wire::Unix, move |_| Reply::Result(sent.clone()));
        let reply = Gateway::for_backend(&backend).call("echo", "{}");
        assert_eq!((reply.text(), reply.structured()), (result, None));
    }
    let backend = TestBackend::start(Wire::Unix, |_| Reply::Result(r#""\ud83d\ude00""#.into()));
    assert_eq!(
        Gateway::for_backend(&backend)
            .call("echo", "{}")
            .structured(),
        Some(json!({"result": "😀"}))
    );
}
