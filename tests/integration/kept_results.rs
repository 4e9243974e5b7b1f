//! Results that are over their budget: what is sent in their place, and how they are read.

use serde_json::{Value, json};

use crate::support::*;

/// More digits than a float has.
const TOTAL: &str = "9007199254740993.10";
const READER: &str = "shop_read_result";

fn orders(count: usize) -> String {
    let order = |id| {
        format!(
            r#"{{"id":{id},"total":{TOTAL},"state":"{}","note":"{}"}}"#,
            ["open", "paid"][id % 2],
            "é".repeat(40)
        )
    };
    format!(
        r#"{{"page":1,"orders":[{}]}}"#,
        Vec::from_iter((0..count).map(order)).join(",")
    )
}

/// `read` gives as many orders as its value says, and `hold` an error with them.
fn shop() -> TestBackend {
    TestBackend::start(Wire::Unix, |request| {
        let params: Value = serde_json::from_str(request.params.as_deref().unwrap()).unwrap();
        let orders = orders(params["value"].as_u64().unwrap_or(0) as usize);
        match &*request.method {
            "read" => Reply::Result(orders),
            "hold" => Reply::Error(format!(
                r#"{{"code":7,"message":"Out of stock","data":{orders}}}"#
            )),
            _ => request.echo(),
        }
    })
}

/// Every item that `selection` gives, page by page.
fn all_items(client: &Client, mut selection: Value, budget: usize) -> Vec<Value> {
    let mut items = Vec::new();
    loop {
        let text = client.call(READER, &selection).text();
        assert!(text.len() <= budget, "{}", text.len());
        let page: Value = serde_json::from_str(&text).unwrap();
        items.extend_from_slice(page["items"].as_array().unwrap());
        if page["next_offset"].is_null() {
            assert_eq!(page["total"], items.len());
            return items;
        }
        selection["offset"] = page["next_offset"].clone();
    }
}

#[test]
fn a_large_result_is_described_and_read_in_pages_digit_for_digit_with_no_second_call() {
    let backend = shop();
    let gateway = Gateway::for_backend(&backend);
    let client = gateway.at("/mcp/shop");
    let reply = client.call("read", json!({"value": 1000}));
    assert!(reply.text().len() <= 4200 && reply.structured().is_none());
    let partial: Value = serde_json::from_str(&reply.text()).unwrap();
    let whole: Value = serde_json::from_str(&orders(1000)).unwrap();
    assert_eq!(
        (&partial["partial"], &partial["bytes"]),
        (&json!(true), &json!(orders(1000).len()))
    );
    let order = json!({"id": "number", "total": "number", "state": "string", "note": "string"});
    assert_eq!(
        partial["shape"],
        json!({"page": "number", "orders": ["1000 items", order]})
    );
    assert_eq!(partial["preview"]["orders"][1], whole["orders"][1]);
    assert_contains(partial["note"].as_str().unwrap(), READER);

    let id = &partial["result_id"];
    let all = all_items(
        &client,
        json!({"result_id": id, "path": "$.orders"}),
        40_000,
    );
    assert_eq!(Value::from(all), whole["orders"]);
    let selection = json!({"result_id": id, "path": "$.orders[?@.state == 'paid']", "fields": ["id", "total"], "offset": 1, "limit": 1});
    assert_eq!(
        client.call(READER, selection).text(),
        format!(r#"{{"items":[{{"id":3,"total":{TOTAL}}}],"total":500,"next_offset":2}}"#)
    );
    let code = format!("result = len(stored({id})['orders'])");
    assert_eq!(gateway.agent().result_of(&code), 1000);
    assert_eq!(backend.calls().len(), 1);
}

#[test]
fn a_wrong_path_or_field_names_the_keys_that_exist() {
    let backend = shop();
    let gateway = Gateway::for_backend(&backend);
    let client = gateway.at("/mcp/shop");
    let id = client.json("read", json!({"value": 1000}))["result_id"].take();
    for (selection, said) in [
        (json!({"result_id": id, "path": "$.result.orders"}), "page"),
        (
            json!({"result_id": id, "path": "$.orders[*].amount"}),
            "state",
        ),
        (
            json!({"result_id": id, "path": "$.orders[?@.status == 'open']"}),
            "state",
        ),
        (
            json!({"result_id": id, "path": "$.orders", "fields": ["amount"]}),
            "state",
        ),
        (
            json!({"result_id": id, "path": "$.orders["}),
            "not valid JSONPath",
        ),
        (json!({"result_id": "result_\0"}), "not found"),
    ] {
        assert_contains(&client.call(READER, selection).0.body, said);
    }
}

#[test]
fn the_shape_has_what_only_one_item_has_and_a_lone_row_stays_a_row() {
    let backend = shop();
    let gateway = Gateway::for_backend(&backend);
    let client = gateway.at("/mcp/shop");
    let mut rows = Vec::from_iter((0..5000).map(|id| json!({"id": id})));
    rows[4000] = json!({"id": "x", "error": "declined"});
    let shape = client.json("echo", json!({"value": rows}))["shape"].take();
    assert_eq!(
        shape[1],
        json!({"id": "number or string", "error (in 1 of 5000)": "string"})
    );

    let rows = Vec::from_iter((0..5000).map(|id| json!([id, "name"])));
    let id = client.json("echo", json!({"value": rows}))["result_id"].take();
    let page = client.json(READER, json!({"result_id": id, "path": "$[?@[0] == 5]"}));
    assert_eq!(page, json!({"items": [[5, "name"]], "total": 1}));
}

#[test]
fn another_budget_gives_another_id_so_that_no_ids_parts_change() {
    let backend = shop();
    let small = format!(
        "[services.small]\nbackend = '{}'\nspec = 'shop.json'\nprobe = false\nresult_budget = 1000",
        backend.address
    );
    let gateway = Gateway::with_settings(&backend, &small);
    let id = |path| gateway.at(path).json("read", json!({"value": 1000}))["result_id"].take();
    assert_ne!(id("/mcp/shop"), id("/mcp/small"));
}

#[test]
fn a_repair_is_given_a_kept_result_that_has_expired_since() {
    let backend = shop();
    let gateway = Gateway::with_settings(&backend, "limits.result_ttl = '4s'");
    let all = gateway.at("/mcp");
    let play = all.json("service_agent", json!({"task": "Echo"}));
    all.result_of("result = 'the sandbox is proven'");
    let id = gateway.at("/mcp/shop").json("read", json!({"value": 1000}))["result_id"].take();
    let script = format!("result = shop.echo(value=len(stored({id})['orders']))");
    let play = all.resume(&play, format!("{script}\n1 / 0"));
    let selection = json!({"result_id": id, "path": "page"});
    eventually(|| {
        all.call("read_result", &selection)
            .0
            .body
            .contains("not found")
            .then_some(())
    });
    let play = having("success", all.resume(&play, script));
    assert_eq!(
        json!([play["result"], play["call_counts"]["writes"]]),
        json!([1000, 1])
    );
}

#[test]
fn a_long_string_comes_in_parts_that_join_to_the_whole() {
    let backend = shop();
    let gateway = Gateway::with_spec(&backend, &spec(), "result_budget = '2kB'");
    let client = gateway.at("/mcp/shop");
    let text = "é\"\n😀x".repeat(2000);
    let partial = client.call("echo", json!({"value": text})).text();
    assert!(partial.len() <= 2000);
    let id = serde_json::from_str::<Value>(&partial).unwrap()["result_id"].take();
    let parts = all_items(&client, json!({"result_id": id}), 2000);
    assert!(String::from_iter(parts.iter().map(|part| part.as_str().unwrap())) == text);
}

#[test]
fn errors_nested_calls_and_scripts_results_keep_to_the_budget_too() {
    let backend = shop();
    let gateway = Gateway::for_backend(&backend);
    let all = gateway.at("/mcp");
    let error: Value =
        serde_json::from_str(&gateway.call("hold", json!({"value": 1000})).error_text()).unwrap();
    assert_contains(error["note"].as_str().unwrap(), "Out of stock");
    let nested = all.json(
        "call_tool",
        json!({"service": "shop", "tool": "read", "arguments": {"value": 1000}}),
    );
    let play = all.script("result = shop.read(value=1000)");
    assert_eq!(play["preview"]["status"], "success");
    for (partial, path) in [(error, "$.data"), (nested, "$"), (play, "$.result")] {
        let selection =
            json!({"result_id": partial["result_id"], "path": format!("{path}.orders[-1].id")});
        assert_eq!(all.json("read_result", selection)["items"], json!([999]));
    }
}

#[test]
fn programs_get_whole_results() {
    let backend = shop();
    let whole = orders(1000);
    let arguments = r#"{"value":1000}"#;
    let gateway = Gateway::for_backend(&backend);
    let plain = request(1, "read", json!({"value": 1000})).to_string();
    assert!(
        gateway
            .http("POST", "/shop/rpc", &[], &plain)
            .body
            .contains(&whole)
    );
    assert_eq!(
        gateway
            .agent()
            .result_of("result = len(shop.read(value=1000)['orders'])"),
        1000
    );
    let url = &gateway.address;
    let called = gateway
        .process
        .folder
        .run(&["call", "--url", url, "shop", "read", arguments]);
    assert!(called.stdout.len() >= whole.len(), "{}", called.stderr);

    for setting in ["result_budget = 'off'", "output_schema = true"] {
        let gateway = Gateway::with_spec(&backend, &spec(), setting);
        assert!(gateway.call("read", arguments).text() == whole);
        assert!(!gateway.at("/mcp/shop").list().contains(READER));
    }
}

#[test]
fn a_result_at_the_budget_is_sent_as_it_is() {
    let size = orders(20).len();
    let backend = shop();
    let gateway = Gateway::with_spec(&backend, &spec(), &format!("result_budget = {size}"));
    assert_eq!(
        gateway.call("read", json!({"value": 20})).text(),
        orders(20)
    );
    assert_contains(
        gateway
            .at("/mcp/shop")
            .error(READER, json!({"result_id": "result_1"})),
        "not found",
    );
    assert_contains(
        gateway.call("read", json!({"value": 21})).text(),
        r#""partial":true"#,
    );
}

#[test]
fn a_backends_own_name_wins_and_its_results_are_then_whole() {
    let backend = shop();
    let gateway = Gateway::with_spec(&backend, &spec_of(&["read", READER]), "");
    assert!(gateway.call("read", json!({"value": 1000})).text() == orders(1000));
    assert_eq!(gateway.call(READER, json!({"value": 7})).text(), "7");
}

fn is_its_callers_alone_on_every_replica_within_a_quota(store: &str) {
    let backend = shop();
    let keys = key_table("ada", "7", "agent.run") + &key_table("bob", "7", "agent.run");
    let folder = Gateway::folder_for(
        &backend,
        &format!("{store}limits.result_quota = '200kB'\n{keys}"),
    );
    let replicas = [Gateway::in_folder(&folder), Gateway::in_folder(&folder)];
    let ada = |replica: usize| replicas[replica].at("/mcp/shop").key("ada-key-0123456789");
    let bob = |path| replicas[0].at(path).key("bob-key-0123456789");
    let id = ada(0).json("read", json!({"value": 1000}))["result_id"].take();
    let selection = json!({"result_id": id, "path": "page"});
    assert_eq!(ada(1).json(READER, selection.clone())["items"], json!([1]));
    assert_contains(bob("/mcp/shop").error(READER, selection), "not found");
    assert_contains(
        bob("/mcp").failure_of(&format!("stored({id})")),
        "not found",
    );

    assert_eq!(ada(1).json("read", json!({"value": 1000}))["result_id"], id);
    assert!(ada(1).call("read", json!({"value": 1001})).text() == orders(1001));
    assert_eq!(
        bob("/mcp/shop").json("read", json!({"value": 1001}))["partial"],
        true
    );
}

#[test]
fn in_sqlite_a_result_is_its_callers_alone_on_every_replica_within_a_quota() {
    is_its_callers_alone_on_every_replica_within_a_quota("");
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn in_postgres_a_result_is_its_callers_alone_on_every_replica_within_a_quota() {
    is_its_callers_alone_on_every_replica_within_a_quota(&postgres_store());
}

#[test]
fn a_result_expires() {
    let backend = shop();
    let gateway = Gateway::with_settings(&backend, "limits.result_ttl = '300ms'");
    let client = gateway.at("/mcp/shop");
    let id = client.json("read", json!({"value": 1000}))["result_id"].take();
    let selection = json!({"result_id": id, "path": "page"});
    eventually(|| {
        client
            .call(READER, &selection)
            .0
            .body
            .contains("not found")
            .then_some(())
    });
}

#[test]
fn a_result_that_cannot_be_kept_is_sent_whole() {
    let backend = shop();
    let gateway = Gateway::with_settings(&backend, "store = 'postgres://127.0.0.1:1/none'");
    assert!(gateway.call("read", json!({"value": 1000})).text() == orders(1000));
    gateway.process.wait_for_log("is sent whole");
}
