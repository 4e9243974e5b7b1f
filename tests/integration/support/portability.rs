//! What the strictest clients ask of a tool.

use serde_json::{Value, json};

const KEYWORDS: [&str; 21] = [
    "type",
    "description",
    "default",
    "enum",
    "anyOf",
    "allOf",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
];

#[track_caller]
pub fn assert_portable(tool: &Value) {
    let is_word = |text: &str, longest, extra: &str| {
        (1..=longest).contains(&text.len())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    assert!(is_word(tool["name"].as_str().unwrap(), 48, "_-"), "{tool}");
    assert!(!tool["description"].as_str().unwrap().is_empty(), "{tool}");
    assert!(
        tool["inputSchema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .all(|key| is_word(key, 64, "_.-")),
        "{tool}"
    );
    for root in [tool.get("inputSchema"), tool.get("outputSchema")]
        .into_iter()
        .flatten()
    {
        assert!(
            root["type"] == "object" && root["properties"].is_object(),
            "{tool}"
        );
        assert!(root.get("anyOf").or(root.get("allOf")).is_none(), "{tool}");
        jsonschema::draft202012::meta::validate(root)
            .unwrap_or_else(|error| panic!("{error}: {tool}"));
        assert_eq!(fault(root), None, "{tool}");
    }
    let mut by_default = tool.clone();
    by_default.as_object_mut().unwrap().remove("outputSchema");
    assert!(
        json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [by_default]}})
            .to_string()
            .len()
            < 16_000,
        "{}",
        tool["name"]
    );
}

fn fault(schema: &Value) -> Option<String> {
    let Some(keywords) = schema.as_object() else {
        return Some(format!("{schema} is not an object"));
    };
    let is_sound = keywords
        .keys()
        .all(|keyword| KEYWORDS.contains(&keyword.as_str()))
        && !schema["type"].is_array()
        && (schema["type"] != "array" || schema["items"].is_object())
        && schema["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .all(Value::is_string);
    let lists = ["anyOf", "allOf"]
        .into_iter()
        .filter_map(|keyword| schema[keyword].as_array())
        .flatten();
    let single = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|keyword| schema.get(keyword));
    let properties = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.values());
    if is_sound {
        lists.chain(single).chain(properties).find_map(fault)
    } else {
        Some(schema.to_string())
    }
}
