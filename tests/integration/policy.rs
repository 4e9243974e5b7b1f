//! What a caller may see and call.

use serde_json::{Value, json};

use crate::support::*;

const AUTH: &str = "
    [auth]
    list_claims = ['shop.use', 'shop.write']
    keys.agent = { key = 'k', may_assert = true }
    [toolsets.set]
    tools.shop = ['*']
";

/// A request from the agent, for a user with the identity `headers`.
fn ask(
    gateway: &Gateway,
    endpoint: &str,
    headers: &[(&str, &str)],
    method: &str,
    mut params: Value,
) -> Value {
    params["_meta"] = meta();
    let message = request(1, method, params);
    let headers = [&mirrors(&message), headers, &[("X-Api-Key", "k")]].concat();
    gateway
        .http(
            "POST",
            &format!("/mcp/{endpoint}"),
            &headers,
            &message.to_string(),
        )
        .json()
}

fn titles(list: &Value) -> Vec<&str> {
    own_tools(list)
        .map(|tool| tool["title"].as_str().unwrap())
        .collect()
}

#[test]
fn a_tool_that_a_caller_may_not_use_is_neither_listed_suggested_nor_callable() {
    let backend = TestBackend::echoing(Wire::Unix);
    let spec = document(json!([{"name": "order.get"}, {"name": "order.wipe"}]));
    let settings = format!(
        "contexts = ['7']\nrequire.'*.wipe' = 'shop.write'\n[defaults]\nrequire.'*' = '{{service}}.use'\n{AUTH}"
    );
    let gateway = Gateway::with_spec(&backend, &spec, &settings);
    for (context, claims, allowed) in [
        ("7", "shop.use, shop.write", vec!["order.get", "order.wipe"]),
        ("7", "shop.use", vec!["order.get"]),
        ("7", "shop.write", vec![]),
        ("7", "shop.user,SHOP.USE,shop.use shop.write", vec![]),
        ("8", "shop.use,shop.write", vec![]),
    ] {
        let user = [("X-Hero-Context", context), ("X-Hero-Claims", claims)];
        for (endpoint, names) in [
            ("shop", vec!["order_wipe", "order.wipe"]),
            ("set", vec!["shop__order_wipe", "order_wipe", "order.wipe"]),
        ] {
            let list = ask(&gateway, endpoint, &user, "tools/list", json!({}));
            assert_eq!(
                (titles(&list), &list["result"]["cacheScope"]),
                (allowed.clone(), &json!("private"))
            );
            let call = |name| {
                ask(
                    &gateway,
                    endpoint,
                    &user,
                    "tools/call",
                    json!({"name": name}),
                )
            };
            let may_wipe = allowed.contains(&"order.wipe");
            for name in names {
                let before = backend.requests().len();
                assert_eq!(call(name).get("result").is_some(), may_wipe);
                assert_eq!(backend.requests().len() - before, usize::from(may_wipe));
            }
            assert_eq!(call("order_wpie").to_string().contains("wipe"), may_wipe);
        }
    }
}

#[test]
fn an_agent_lists_before_it_has_a_user_but_each_call_is_checked() {
    let backend = TestBackend::echoing(Wire::Unix);
    let settings = format!(
        "contexts = ['7']\nrequire = {{ '*' = 'shop.use', '{{read,hold}}' = ['shop.write', 'secret'] }}\n{AUTH}"
    );
    let gateway = Gateway::with_spec(&backend, &spec(), &settings);
    assert_eq!(
        titles(&ask(&gateway, "shop", &[], "tools/list", json!({}))),
        ["echo", "order_create"]
    );
    assert_eq!(
        ask(&gateway, "shop", &[], "tools/call", json!({"name": "echo"}))["error"]["code"],
        -32602
    );
    let user = [("X-Hero-Context", "7"), ("X-Hero-Claims", "shop.use")];
    assert_eq!(
        ask(
            &gateway,
            "shop",
            &user,
            "tools/call",
            json!({"name": "echo"})
        )["result"]["isError"],
        false
    );
    assert_eq!(backend.requests().len(), 1);
}

#[test]
fn a_bound_param_is_hidden_and_comes_only_from_the_identity() {
    let param = |name, kind| json!({"name": name, "required": true, "schema": {"type": kind}});
    let example =
        json!([{"params": [{"value": 1}, {"value": "x"}, {"value": "who"}, {"value": []}]}]);
    let params = json!([
        param("Tenant id", "integer"),
        param("sku", "string"),
        param("by", "string"),
        param("rights", "array")
    ]);
    let spec =
        document(json!([{"name": "buy", "params": params, "examples": example}, {"name": "ping"}]));
    let backend = TestBackend::echoing(Wire::Tcp);
    let gateway = Gateway::with_spec(
        &backend,
        &spec,
        &format!("bind = {{ 'Tenant id' = 'context', by = 'user', rights = 'claims' }}\n{AUTH}"),
    );
    let tool = &ask(&gateway, "shop", &[], "tools/list", json!({}))["result"]["tools"][0];
    assert_eq!(
        tool["description"],
        "Calls buy(sku: string).\n\nExample: {\"sku\":\"x\"}"
    );
    assert_eq!(
        tool["inputSchema"],
        json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]})
    );

    let call = |context, name, arguments| {
        let user = [
            ("X-Hero-Context", context),
            ("X-Hero-User", "a\",\"b"),
            ("X-Hero-Claims", "x,y"),
        ];
        let reply = ask(
            &gateway,
            "shop",
            &user,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        );
        reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        call("7", "buy", json!({"sku": "A"})),
        r#"[7,"A","a\",\"b",["x","y"]]"#
    );
    assert_eq!(call("", "ping", json!({})), "null");
    for (context, arguments, cause) in [
        ("7", json!({"sku": "A", "Tenant_id": 0}), "unknown argument"),
        ("7", json!({"sku": "A", "Tenant id": 0}), "unknown argument"),
        ("", json!({"sku": "A"}), "needs the caller's context"),
        (
            "7,0",
            json!({"sku": "A"}),
            "context is not one that this method takes",
        ),
    ] {
        assert_contains(call(context, "buy", arguments), cause);
    }
    assert_eq!(backend.requests().len(), 2);
}

#[test]
fn defaults_reach_the_services_in_specs_dir_and_check_warns_of_open_ones() {
    let mut spec = document(json!([{"name": "a"}, {"name": "b"}]));
    spec["servers"] = json!([{"url": "unix:none.sock"}]);
    for (pattern, expected) in [("a", "every caller may use 1 tool"), ("*", "0 warnings")] {
        let settings =
            format!("specs_dir = 'specs'\n[auth]\n[defaults]\nrequire.'{pattern}' = 'x'");
        let folder = Folder::with(&[
            ("rpcgate.toml", &settings),
            ("specs/found.json", &spec.to_string()),
        ]);
        assert_contains(folder.run(&["check"]).stdout, expected);
    }
}

#[test]
fn a_mistyped_bind_keeps_its_service_from_loading() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "bind = { valeu = 'context' }");
    gateway
        .process
        .wait_for_log(r#"bind: no method has a param "valeu" (did you mean "value"?)"#);
    assert_eq!(gateway.call("echo", json!({"value": "8"})).0.status, 503);
    assert!(backend.calls().is_empty());
}
