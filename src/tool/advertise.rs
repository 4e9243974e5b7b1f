//! The input and output schemas that clients see.

use std::collections::{BTreeSet, BinaryHeap};

use serde_json::{Map, Value, json};

use super::Param;
use super::portable::{Detail, Rendered, Renderer, Shape, Types};
use crate::spec::{Definitions, Descriptor};

/// A param as the tool has it and as the document does.
pub type Pair<'a> = (&'a Param, &'a Descriptor);

/// An input schema that every client takes, and what it loses. It has at most `budget` bytes unless the
/// keys alone need more. The largest param gives up detail first, so a small one keeps all of it.
pub fn portable_input(
    renderer: &mut Renderer<'_>,
    params: &[Pair<'_>],
    budget: usize,
) -> (Value, BTreeSet<&'static str>) {
    let ladder = &Detail::LADDER;
    let mut rendered: Vec<Rendered> = params
        .iter()
        .map(|(_, param)| renderer.top(param, ladder, 0))
        .collect();
    let mut largest: BinaryHeap<(usize, usize)> =
        rendered.iter().map(|one| one.bytes).zip(0..).collect();
    let frame = object_of(params, params.iter().map(|_| 0.into()))
        .to_string()
        .len();
    let mut total = frame + rendered.iter().map(|one| one.bytes).sum::<usize>();
    while total > budget
        && let Some((bytes, at)) = largest.pop()
    {
        rendered[at] = renderer.top(params[at].1, ladder, rendered[at].rung + 1);
        total = total - bytes + rendered[at].bytes;
        largest.extend((rendered[at].rung < ladder.len()).then_some((rendered[at].bytes, at)));
    }
    let losses = rendered
        .iter()
        .flat_map(|one| &one.losses)
        .copied()
        .collect();
    (
        object_of(params, rendered.into_iter().map(|one| one.schema)),
        losses,
    )
}

/// An input schema that holds the document's own schemas.
pub fn exact_input(table: &Definitions, params: &[Pair<'_>]) -> Value {
    table.bundle(object_of(
        params,
        params
            .iter()
            .map(|(_, descriptor)| exact(table, descriptor)),
    ))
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

fn object_of(params: &[Pair<'_>], schemas: impl Iterator<Item = Value>) -> Value {
    let properties: Map<_, _> = params
        .iter()
        .map(|(param, _)| param.key.clone())
        .zip(schemas)
        .collect();
    let required: Vec<&str> = params
        .iter()
        .filter(|(param, _)| param.is_required)
        .map(|(param, _)| param.key.as_str())
        .collect();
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
) -> Value {
    let schema = table.get(&result.schema);
    let types = renderer.types(schema);
    if types.overlaps(Types::OBJECT) && types != Types::OBJECT {
        // Either form may come, and a root cannot be a union.
        return json!({"type": "object", "properties": {}});
    }
    let mut inner = if is_exact {
        exact(table, result)
    } else {
        renderer.top(result, &Detail::LADDER, 0).schema
    };
    match inner.as_object_mut().filter(|_| types == Types::OBJECT) {
        Some(root) => {
            root.insert("type".into(), "object".into());
            if !is_exact {
                root.retain(|keyword, _| !matches!(keyword.as_str(), "anyOf" | "allOf"));
                root.entry("properties").or_insert(json!({}));
            }
        }
        None => {
            inner =
                json!({"type": "object", "properties": {"result": inner}, "required": ["result"]})
        }
    }
    if is_exact { table.bundle(inner) } else { inner }
}

/// A short name for the type of a param or result, with or without the names of its members.
pub fn label(renderer: &mut Renderer<'_>, descriptor: &Descriptor, has_members: bool) -> String {
    Shape::label(
        &renderer
            .top(descriptor, &Detail::OUTLINE, usize::from(!has_members))
            .schema,
        has_members.into(),
    )
}
