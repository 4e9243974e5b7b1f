//! Generated documents.

use std::path::Path;

use serde_json::{Map, Value, json};

/// Each method has three params, a result and an example. There is one record type for every ten methods,
/// and each refers to an earlier one, so a late method reaches most of the document.
pub fn document(methods: usize) -> Value {
    let record = |number: usize| json!({"$ref": format!("#/components/schemas/Record{number}")});
    let schemas: Map<String, Value> = (0..=methods / 10)
        .map(|number| {
            let properties = json!({
                "id": {"type": "string", "pattern": "^[a-z0-9-]+$"},
                "state": {"enum": ["open", "closed"]},
                "tags": {"type": "array", "items": {"type": "string"}},
                "parent": record(number.saturating_sub(1)),
            });
            (
                format!("Record{number}"),
                json!({"type": "object", "required": ["id"], "properties": properties}),
            )
        })
        .collect();
    let method = |number: usize| {
        json!({
            "name": format!("records.update{number}"),
            "summary": format!("Update a record of kind {number}."),
            "params": [
                {"name": "record", "required": true, "schema": record(number / 10)},
                {"name": "version", "description": "The version last seen.", "schema": {"type": "integer", "minimum": 0}},
                {"name": "note", "schema": {"type": ["string", "null"], "maxLength": number + 1}},
            ],
            "result": {"name": "record", "schema": record(number / 10)},
            "examples": [{"name": "a", "params": [{"name": "record", "value": {"id": "a-1"}}]}],
        })
    };
    json!({"openrpc": "1.3.2", "methods": Vec::from_iter((0..methods).map(method)), "components": {"schemas": schemas}})
}

/// The settings of 100 services `s0` to `s99` with 100 methods each, whose documents it writes into `folder`.
pub fn many_services(folder: &Path) -> std::io::Result<String> {
    let text = document(100).to_string();
    let service = |number| {
        std::fs::write(folder.join(format!("s{number}.json")), &text)?;
        Ok(format!(
            "[services.s{number}]\nbackend = 'unix:backend.sock'\nspec = 's{number}.json'\n"
        ))
    };
    (0..100).map(service).collect()
}
