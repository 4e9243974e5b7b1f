//! Validation errors from which a model can mend its call in one try.

use serde_json::{Value, json};

use crate::support::*;

fn assert_explained(schema: Value, cases: &[(Value, &str)]) {
    let gateway = Gateway::with_spec(&TestBackend::echoing(Wire::Unix), &one_param(schema), "");
    for (value, expected) in cases {
        let error = gateway.call("f", json!({"value": value})).error_text();
        assert_eq!(
            error.split_once(". Expected: f(").unwrap().0,
            format!("f: {expected}")
        );
    }
}

#[test]
fn in_a_tagged_union_only_the_meant_branch_speaks() {
    let branch = |kind, key: &str| {
        let properties = json!({"kind": {"const": kind}, key: {"type": "string", "minLength": 4}});
        json!({"type": "object", "properties": properties, "required": ["kind", key], "additionalProperties": false})
    };
    assert_explained(
        json!({"oneOf": [branch("card", "number"), branch("bank", "iban"), {"type": "integer"}]}),
        &[
            (
                json!({"kind": "bank", "iban": "DE"}),
                r#"/value/iban: "DE" is shorter than 4 characters"#,
            ),
            (
                json!({"kind": "card", "nmber": "4242"}),
                r#"/value: the key "number" is required; /value: unknown key "nmber" (did you mean "number"?)"#,
            ),
            (
                json!({"kind": "cash"}),
                r#"/value/kind: "cash" is not one of "card", "bank""#,
            ),
            (json!(true), "/value: true is not of type object or integer"),
        ],
    );
}

#[test]
fn in_an_untagged_union_each_way_out_is_given() {
    let block = json!({"oneOf": [{"type": "string", "pattern": "^0x[0-9a-f]+$"}, {"type": "string", "enum": ["latest", "safe"]}]});
    assert_explained(
        json!({"type": "array", "items": block}),
        &[(
            json!(["0x1", "newest"]),
            r#"/value/1: it fits none of the allowed forms; satisfy one: (1) "newest" does not match "^0x[0-9a-f]+$" (2) "newest" is not one of "latest", "safe""#,
        )],
    );
    assert_explained(
        json!({"oneOf": [{"required": ["hash"]}, {"required": ["number"]}]}),
        &[(
            json!({}),
            r#"/value: it fits none of the allowed forms; satisfy one: (1) the key "hash" is required (2) the key "number" is required"#,
        )],
    );
}

#[test]
fn conditions_and_rarer_keywords_are_explained_too() {
    assert_explained(
        json!({
            "if": {"required": ["gift"]},
            "then": {"required": ["to"]},
            "not": {"required": ["a", "b"]},
            "propertyNames": {"maxLength": 4},
            "properties": {"tags": {"contains": {"const": "new"}}},
        }),
        &[
            (json!({"gift": true}), r#"/value: the key "to" is required"#),
            (
                json!({"a": 1, "b": 1}),
                r#"/value: it must not match {"required":["a","b"]}"#,
            ),
            (
                json!({"toolong": 1}),
                r#"/value: the key "toolong" is longer than 4 characters"#,
            ),
            (
                json!({"tags": ["old"]}),
                r#"/value/tags: 0 items match {"const":"new"}, but at least 1 must"#,
            ),
        ],
    );
}

#[test]
fn an_error_deep_in_a_recursive_union_is_found_without_trying_every_path() {
    let branch =
        |op| json!({"type": "object", "properties": {"of": {"$ref": "#"}, "op": {"const": op}}});
    let value = (0..60).fold(json!("x"), |inner, _| json!({"of": inner, "op": "neg"}));
    let expected = format!(
        r#"/value{}: "x" is not of type object or number"#,
        "/of".repeat(60)
    );
    assert_explained(
        json!({"oneOf": [branch("abs"), branch("neg"), {"type": "number"}]}),
        &[(value, &expected)],
    );
}

#[test]
fn an_error_stays_short_however_large_the_value() {
    let gateway = Gateway::with_spec(
        &TestBackend::echoing(Wire::Unix),
        &one_param(json!({"items": {"type": "integer"}})),
        "",
    );
    assert!(
        gateway
            .call("f", json!({"value": vec!["x".repeat(1000); 1000]}))
            .error_text()
            .len()
            < 2000
    );
}

#[test]
fn in_a_union_tagged_by_its_one_key_that_key_picks_the_branch() {
    let branch = |key: &str| json!({"properties": {key: {"required": ["id"]}}, "required": [key], "additionalProperties": false});
    assert_explained(
        json!({"oneOf": [branch("Sender"), branch("Module"), branch("EventModule")]}),
        &[
            (
                json!({"Module": {}}),
                r#"/value/Module: the key "id" is required"#,
            ),
            (
                json!({"Sendr": {}}),
                r#"/value: unknown key "Sendr" (did you mean "Sender"?)"#,
            ),
        ],
    );
}
