//! `rpcgate demo`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_printed_curl_line_works() {
    for listen in ["127.0.0.1:0", "unix:it's.sock"] {
        let gateway = Gateway::demo(listen);
        let welcome = gateway.process.wait_for_output("Then ask");
        let line = welcome
            .lines()
            .find(|line| line.trim_start().starts_with("curl"))
            .unwrap();
        let output = Command::new("sh")
            .args(["-c", line])
            .env("no_proxy", "*")
            .output()
            .unwrap();
        assert_contains(
            String::from_utf8_lossy(&output.stdout),
            r#"\"X-Hero-User\":\"ada\""#,
        );
    }
}

#[test]
fn a_task_spans_both_services_and_changes_their_state() {
    let gateway = Gateway::demo("127.0.0.1:0");
    let call = |service, tool, arguments: Value| {
        serde_json::from_str::<Value>(&gateway.call_on(service, tool, arguments).text()).unwrap()
    };
    let tickets = call(
        "helpdesk",
        "ticket_list",
        json!({"status": "open", "category": "damage"}),
    );
    for ticket in tickets.as_array().unwrap() {
        call(
            "shop",
            "order_refund",
            json!({"id": ticket["order_id"], "reason": "damage"}),
        );
        call(
            "helpdesk",
            "ticket_reply",
            json!({"id": ticket["id"], "text": "Refunded."}),
        );
        call("helpdesk", "ticket_close", json!({"id": ticket["id"]}));
    }
    let refunded = call("shop", "order_list", json!({"status": "refunded"}));
    assert_eq!(
        refunded
            .as_array()
            .unwrap()
            .iter()
            .map(|order| &order["id"])
            .collect::<Vec<_>>(),
        [1, 2, 3, 5]
    );
    assert_eq!(
        call("helpdesk", "ticket_get", json!({"id": 3}))["replies"],
        json!(["Refunded."])
    );
    assert_contains(
        gateway.call("order_refund", json!({"id": 3})).error_text(),
        "409: Already refunded",
    );

    let order = call(
        "shop",
        "order_create",
        json!({"sku": "KET-4", "quantity": 3}),
    );
    assert_eq!(
        call("shop", "order_get", json!({"id": order["id"]}))["total_cents"],
        22500
    );
    assert_eq!(call("shop", "product_list", json!({}))[3]["stock"], 1);
    assert_contains(
        gateway
            .call("order_create", json!({"sku": "KET-4", "quantity": 2}))
            .error_text(),
        "1 left",
    );
    let ticket = call(
        "helpdesk",
        "ticket_create",
        json!({"subject": "Late", "category": "delivery", "order_id": order["id"]}),
    );
    assert_eq!(
        call("helpdesk", "ticket_list", json!({"order_id": order["id"]})),
        json!([ticket])
    );
}

#[test]
fn it_leaves_nothing_behind_but_the_state_folder() {
    let gateway = Gateway::demo("127.0.0.1:0");
    let folder = gateway.process.folder.clone();
    gateway.process.terminate();
    assert_eq!(gateway.process.finish().code, Some(0));
    let left = Vec::from_iter(
        std::fs::read_dir(folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().file_name()),
    );
    assert_eq!(left, [".state"]);
}
