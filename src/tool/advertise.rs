//! The input and output schemas that clients see.

use serde_json::{Map, Value, json};

use super::Param;
use super::portable::{Detail, Renderer, Shape, Types};
use crate::openrpc::{Definitions, Descriptor};

/// A param as the tool has it and as the document does.
pub type Pair<'a> = (&'a Param, &'a Descriptor);

/// An input schema that every client takes, in at most `budget` bytes unless the keys alone need more.
pub fn portable_input<'a>(
    renderer: &mut Renderer<'a>,
    table: &'a Definitions,
    params: &[Pair<'_>],
    budget: usize,
) -> Value {
    renderer.fit(&Detail::LADDER, budget, |renderer| {
        object_of(params, |descriptor| {
            let mut shape = renderer.top(table.get(&descriptor.schema), &descriptor.description);
            if descriptor.is_deprecated && !shape.notes.iter().any(|note| note == "Deprecated.") {
                shape.notes.push("Deprecated.".into());
            }
            shape.under_key(&descriptor.name).into()
        })
    })
}

/// An input schema that holds the document's own schemas.
pub fn exact_input(table: &Definitions, params: &[Pair<'_>]) -> Value {
    table.bundle(object_of(params, |descriptor| exact(table, descriptor)))
}

fn exact(table: &Definitions, descriptor: &Descriptor) -> Value {
    let mut schema = match table.get(&descriptor.schema) {
        Value::Object(keywords) => keywords.clone(),
        // MCP wants an object for each property.
        accepts => Map::from_iter((*accepts == false).then(|| ("not".into(), json!({})))),
    };
    if !descriptor.description.is_empty() {
        schema.insert("description".into(), descriptor.description.as_ref().into());
    }
    schema.into()
}

fn object_of(params: &[Pair<'_>], mut schema_of: impl FnMut(&Descriptor) -> Value) -> Value {
    let properties: Map<_, _> =
        params.iter().map(|(param, descriptor)| (param.key.clone(), schema_of(descriptor))).collect();
    let required: Vec<&str> =
        params.iter().filter(|(param, _)| param.is_required).map(|(param, _)| param.key.as_str()).collect();
    let mut schema = json!({"type": "object"});
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

/// The schema of `structuredContent`, which holds an object as it is and anything else under `result`.
pub fn output<'a>(
    renderer: &mut Renderer<'a>,
    table: &'a Definitions,
    result: &Descriptor,
    is_exact: bool,
    budget: usize,
) -> Value {
    let schema = table.get(&result.schema);
    let types = renderer.types(schema);
    if types.overlaps(Types::OBJECT) && types != Types::OBJECT {
        // Either form may come, and a root cannot be a union.
        return json!({"type": "object", "properties": {}});
    }
    let mut inner = match is_exact {
        true => exact(table, result),
        false => renderer.fit(&Detail::LADDER, budget, |renderer| {
            let mut shape = renderer.top(schema, &result.description);
            if types == Types::OBJECT {
                shape.branches.clear();
                shape.keywords.shift_remove("allOf");
                shape.keywords.entry("properties").or_insert(json!({}));
            }
            shape.into()
        }),
    };
    if types == Types::OBJECT {
        inner["type"] = "object".into();
    } else {
        inner = json!({"type": "object", "properties": {"result": inner}, "required": ["result"]});
    }
    if is_exact { table.bundle(inner) } else { inner }
}

/// A short name for the type of `schema`, with the members of its first `levels` of objects.
pub fn label<'a>(renderer: &mut Renderer<'a>, schema: &'a Value, levels: usize) -> String {
    let outline =
        renderer.fit(&Detail::OUTLINE[1 - levels.min(1)..], 4000, |renderer| renderer.top(schema, "").into());
    Shape::label(&outline, levels)
}
