//! Which methods become tools and under what names: filters, overrides, toolsets and output schemas.

use serde_json::{Value, json};

use crate::support::*;

fn methods(names: &[&str]) -> Value {
    document(
        names
            .iter()
            .map(|name| json!({"name": name, "params": []}))
            .collect(),
    )
}

fn names(tools: &[Value]) -> Vec<&str> {
    tools
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect()
}

fn naming_backend() -> TestBackend {
    TestBackend::start(Wire::Unix, |request| {
        Reply::Result(json!(request.method).to_string())
    })
}

#[test]
fn the_backend_gets_the_original_name_whichever_name_was_called() {
    let backend = naming_backend();
    let long = "long.".repeat(20);
    let originals = ["wallet.sign", "ping ", "a.b", "a_b", "a\"\nb", &long];
    let gateway = Gateway::with_spec(&backend, &methods(&originals), "");
    for (tool, original) in gateway.tools().iter().zip(originals) {
        assert_portable(tool);
        assert_eq!(tool["title"], original);
        assert_eq!(
            gateway.call(tool["name"].as_str().unwrap(), "{}").text(),
            original
        );
        assert_eq!(gateway.call(original, "{}").text(), original);
    }
}

#[test]
fn odd_params_get_safe_keys_and_are_mapped_back() {
    let params = json!([{"name": "Block hash", "schema": {}}, {"name": "x", "required": true, "schema": {}}, {"name": "x", "schema": {}}]);
    let spec = document(
        json!([{"name": "list", "params": params}, {"name": "named", "paramStructure": "by-name", "params": params}]),
    );
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec, "");
    assert_eq!(
        gateway.call("list", json!({"x_2": 3, "x": 2})).text(),
        "[null,2,3]"
    );
    for key in ["Block_hash", "Block hash"] {
        assert_eq!(
            gateway.call("named", json!({key: 1, "x": 2})).text(),
            r#"{"Block hash":1,"x":2}"#
        );
    }
    assert_contains(
        gateway
            .call("named", json!({"Block_hash": 1, "Block hash": 2, "x": 2}))
            .error_text(),
        "given twice",
    );
}

#[test]
fn an_excluded_method_cannot_be_called_under_any_name() {
    let backend = naming_backend();
    let spec = methods(&["debug.wipe", "debug_wipe ", "get.a", "get_a", "other"]);
    let all = Gateway::with_spec(&backend, &spec, "").tools();
    let settings = "include = ['get*', 'debug*']\nexclude = ['debug.*', 'debug_wipe', 'get_a']\n\
                    methods.'debug.wipe'.name = 'wipe'\n[toolsets.set]\ntools.shop = ['*']";
    let gateway = Gateway::with_spec(&backend, &spec, settings);
    assert_eq!(
        names(&gateway.tools()),
        [names(&all)[2]],
        "a filter renames nothing"
    );

    let hidden = [0, 1, 3, 4]
        .into_iter()
        .flat_map(|at| ["name", "title"].map(|key| all[at][key].as_str().unwrap()));
    for name in hidden.chain(["wipe"]) {
        for (endpoint, name) in [
            ("shop", name),
            ("set", name),
            ("set", &format!("shop__{name}")),
        ] {
            assert_eq!(
                gateway.call_on(endpoint, name, "{}").0.refusal(),
                (200, -32602),
                "{name}"
            );
        }
    }
    assert!(backend.requests().is_empty());
}

#[test]
fn overrides_change_the_name_and_text_and_read_only_is_never_guessed() {
    let backend = naming_backend();
    let settings =
        "read_only = ['list']\nmethods.get_item = { name = 'fetch', description = 'Ours.' }";
    let gateway = Gateway::with_spec(&backend, &methods(&["get_item", "list"]), settings);
    let tools = gateway.tools();
    assert_eq!(
        [
            &tools[0]["name"],
            &tools[0]["description"],
            &tools[0]["annotations"]
        ],
        [&json!("fetch"), &json!("Ours."), &Value::Null]
    );
    assert_eq!(tools[1]["annotations"], json!({"readOnlyHint": true}));
    assert_eq!(gateway.call("fetch", "{}").text(), "get_item");
}

#[test]
fn check_reports_settings_that_do_not_fit_the_document() {
    for (settings, code, line) in [
        (
            "exclude = ['debgu_*']",
            0,
            r#"warning: rpcgate.toml:3: service "shop": exclude: the pattern "debgu_*" matches no method"#,
        ),
        (
            "require = { 'ste' = 'w' }",
            1,
            r#"error: rpcgate.toml:3: service "shop": require: the pattern "ste" matches"#,
        ),
        (
            "[defaults]\nrequire = { 'ste' = 'w' }",
            0,
            r#"require: the pattern "ste" matches no method"#,
        ),
        (
            "[defaults]\nbind = { tenant = 'context' }",
            0,
            r#"bind: no method has a param "tenant""#,
        ),
        (
            "methods.gte.timeout = '1s'",
            1,
            r#"there is no method "gte" (did you mean "get"?)"#,
        ),
        ("methods.get.name = 'a.b'", 1, "must be 1 to 48 letters"),
        ("methods.get.name = 'set'", 1, "is taken by the method set"),
        (
            "[toolsets.t]\ntools.shpo = ['*']",
            1,
            r#"error: rpcgate.toml:4: toolset "t": unknown service "shpo" (did you mean "shop"?)"#,
        ),
        (
            "[toolsets.t]\ntools.shop = ['x*']",
            0,
            r#"toolset "t": the pattern "x*" matches no method"#,
        ),
    ] {
        let settings = format!("[services.shop]\nbackend = 'unix:a'\nspec = 's.json'\n{settings}");
        let finished = Folder::with(&[
            ("rpcgate.toml", &settings),
            ("s.json", &methods(&["get", "set"]).to_string()),
        ])
        .run(&["check"]);
        assert_contains(finished.stdout, line);
        assert_eq!(finished.code, Some(code), "{settings}");
    }
}

#[test]
fn a_toolset_joins_services_and_each_call_goes_to_its_own() {
    let shop = naming_backend();
    let crm = naming_backend();
    let settings = format!(
        "[services.crm]\nprobe = false\nbackend = '{}'\nspec = 'shop.json'\n[toolsets.support]\ntools = {{ shop = ['get'], crm = ['get', 'ticket.*'] }}",
        crm.address
    );
    let gateway = Gateway::with_spec(&shop, &methods(&["get", "ticket.close", "wipe"]), &settings);
    assert_eq!(
        names(&gateway.tools_of("support")),
        ["crm__get", "crm__ticket_close", "shop__get"]
    );

    for name in ["crm__get", "ticket.close", "ticket_close", "shop__get"] {
        gateway.call_on("support", name, "{}").text();
    }
    assert_eq!((crm.requests().len(), shop.requests().len()), (3, 1));
    assert_eq!(
        crm.last().head.header("x-forwarded-prefix"),
        Some("/mcp/crm")
    );
    for name in ["get", "wipe", "shop__wipe"] {
        assert_eq!(
            gateway.call_on("support", name, "{}").0.refusal(),
            (200, -32602),
            "{name}"
        );
    }

    let mut stdio = gateway.process.folder.spawn(&["stdio", "support"]);
    stdio.send(call_message(1, "crm__get", "{}"));
    assert_eq!(stdio.receive()["result"]["content"][0]["text"], "get");
}

#[test]
fn a_toolset_serves_the_services_that_it_has() {
    let settings = "[services.down]\nbackend = 'unix:gone.sock'\n[toolsets.set]\ntools = { shop = ['*'], down = ['*'] }";
    let gateway = Gateway::with_spec(&naming_backend(), &methods(&["get"]), settings);
    assert_eq!(names(&gateway.tools_of("set")), ["shop__get"]);
    assert_eq!(
        gateway.call_on("set", "get", "{}").0.refusal(),
        (200, -32602),
        "it may mean the missing service"
    );
}

#[test]
fn exact_schemas_keep_what_portable_ones_rewrite() {
    let node = json!({"oneOf": [{"const": 1}, {"type": ["array", "null"], "items": {"$ref": "#/components/schemas/Node"}}]});
    let mut spec = one_param(json!({"$ref": "#/components/schemas/Node"}));
    spec["components"] = json!({"schemas": {"Node": node}});
    let tools = Gateway::with_spec(&naming_backend(), &spec, "schemas = 'exact'").tools();
    let node: Value =
        serde_json::from_str(&node.to_string().replace("components/schemas", "$defs")).unwrap();
    let expected = json!({"type": "object", "properties": {"value": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}});
    assert_eq!(tools[0]["inputSchema"], expected);
}

#[test]
fn with_an_output_schema_structured_content_is_always_sent_and_fits_it() {
    let object =
        json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}});
    for (schema, values, misfit) in [
        (
            object.clone(),
            vec![json!({"a": u64::MAX})],
            Some(json!({"a": "1"})),
        ),
        (
            json!({"type": "array", "items": object}),
            vec![json!([{"a": 1}])],
            Some(json!({"result": [{}]})),
        ),
        (
            json!({"oneOf": [object, {"type": "null"}]}),
            vec![json!({"a": 1}), json!(null)],
            None,
        ),
        (
            json!({"oneOf": [object, {"type": "object", "required": ["b"]}]}),
            vec![json!({"b": 1})],
            None,
        ),
    ] {
        let mut spec = one_param(json!({}));
        spec["methods"][0]["result"] = json!({"name": "r", "schema": schema});
        let backend = TestBackend::echoing(Wire::Unix);
        assert_eq!(
            Gateway::with_spec(&backend, &spec, "").tools()[0].get("outputSchema"),
            None
        );

        let gateway = Gateway::with_spec(&backend, &spec, "output_schema = true");
        let tool = &gateway.tools()[0];
        assert_portable(tool);
        for value in values {
            assert!(jsonschema::is_valid(
                &tool["outputSchema"],
                &gateway
                    .call("f", json!({"value": value}))
                    .structured()
                    .unwrap()
            ));
        }
        assert!(misfit.is_none_or(|misfit| !jsonschema::is_valid(&tool["outputSchema"], &misfit)));
        let old = gateway.post(
            &[("MCP-Protocol-Version", "2025-03-26")],
            request(1, "tools/list", json!({})),
        );
        assert!(
            !old.body.contains("outputSchema"),
            "that revision has no structured content"
        );
    }
}
