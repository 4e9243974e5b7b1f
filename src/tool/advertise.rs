//! The input and output schemas that clients see.

use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::Param;
use super::portable::{Detail, Rendered, Renderer, Shape, Types};
use crate::spec::{Definitions, Descriptor};

/// A param as the tool has it and as the document does.
pub type Pair<'p, 'd> = (&'p Param, &'d Descriptor);

/// Makes what clients see of a document's params and results. What many methods have alike is made once.
pub struct Advertiser<'a> {
    table: &'a Definitions,
    renderer: Renderer<'a>,
    /// By the JSON of a schema, and by whether members are named.
    labels: HashMap<(String, bool), Rc<str>>,
    properties: HashMap<PropertyKey<'a>, Rc<Property>>,
}

/// All that a param's advertised schema depends on.
#[derive(PartialEq, Eq, Hash)]
struct PropertyKey<'a> {
    schema: String,
    name: &'a str,
    description: &'a str,
    is_deprecated: bool,
    first_rung: usize,
}

/// A param's advertised schema.
struct Property {
    json: String,
    rung: usize,
    losses: BTreeSet<&'static str>,
}

impl<'a> Advertiser<'a> {
    pub fn new(table: &'a Definitions) -> Self {
        Self {
            table,
            renderer: Renderer::new(table),
            labels: HashMap::new(),
            properties: HashMap::new(),
        }
    }

    /// The JSON of an input schema that every client takes, and what it loses. It has at most `budget` bytes unless
    /// the keys alone need more. The largest param gives up detail first, so a small one keeps all of it.
    pub fn portable_input(
        &mut self,
        params: &[Pair<'_, 'a>],
        budget: usize,
    ) -> (String, BTreeSet<&'static str>) {
        let mut shown = Vec::from_iter(params.iter().map(|(_, param)| self.property(param, 0)));
        let sizes = shown.iter().map(|property| property.json.len());
        let mut largest: BinaryHeap<(usize, usize)> = sizes.clone().zip(0..).collect();
        let mut total = object_of(params, params.iter().map(|_| "0")).len() + sizes.sum::<usize>();
        while total > budget
            && let Some((bytes, at)) = largest.pop()
        {
            shown[at] = self.property(params[at].1, shown[at].rung + 1);
            let Property { json, rung, .. } = &*shown[at];
            total = total - bytes + json.len();
            largest.extend((*rung < Detail::LADDER.len()).then_some((json.len(), at)));
        }
        let losses = shown
            .iter()
            .flat_map(|property| &property.losses)
            .copied()
            .collect();
        (
            object_of(params, shown.iter().map(|property| &*property.json)),
            losses,
        )
    }

    fn property(&mut self, param: &'a Descriptor, first_rung: usize) -> Rc<Property> {
        let key = PropertyKey {
            schema: self.table.get(&param.schema).to_string(),
            name: &param.name,
            description: &param.description,
            is_deprecated: param.is_deprecated,
            first_rung,
        };
        let render = || {
            let Rendered {
                json, rung, losses, ..
            } = self.renderer.top(param, &Detail::LADDER, first_rung);
            Rc::new(Property { json, rung, losses })
        };
        Rc::clone(self.properties.entry(key).or_insert_with(render))
    }

    /// A short name for the type of a param or result, with or without the names of its members.
    pub fn label(&mut self, descriptor: &Descriptor, has_members: bool) -> Rc<str> {
        let key = (self.table.get(&descriptor.schema).to_string(), has_members);
        let render = || {
            let outline =
                self.renderer
                    .top(descriptor, &Detail::OUTLINE, usize::from(!has_members));
            Shape::label(&outline.schema, has_members.into()).into()
        };
        Rc::clone(self.labels.entry(key).or_insert_with(render))
    }

    /// The schema of `structuredContent`, which holds an object as it is and anything else under `result`.
    pub fn output(&mut self, result: &Descriptor, is_exact: bool) -> Value {
        let table = self.table;
        let schema = table.get(&result.schema);
        let types = self.renderer.types(schema);
        if types.overlaps(Types::OBJECT) && types != Types::OBJECT {
            // Either form may come, and a root cannot be a union.
            return json!({"type": "object", "properties": {}});
        }
        let mut inner = if is_exact {
            exact(table, result)
        } else {
            self.renderer.top(result, &Detail::LADDER, 0).schema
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
                inner = json!({"type": "object", "properties": {"result": inner}, "required": ["result"]})
            }
        }
        if is_exact { table.bundle(inner) } else { inner }
    }
}

/// The JSON of an input schema that holds the document's own schemas.
pub fn exact_input(table: &Definitions, params: &[Pair<'_, '_>]) -> String {
    let schemas = params
        .iter()
        .map(|(param, descriptor)| (param.key.clone(), exact(table, descriptor)));
    let mut schema = json!({"type": "object", "properties": Map::from_iter(schemas)});
    if let Some(required) = required(params) {
        schema["required"] = required;
    }
    table.bundle(schema).to_string()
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

/// The JSON of the schema of an object that has `params`, whose own schemas are the JSON of `schemas`.
fn object_of<'s>(params: &[Pair<'_, '_>], schemas: impl Iterator<Item = &'s str>) -> String {
    let property =
        |((param, _), json): (&Pair<'_, '_>, &str)| format!("{}:{json}", Value::from(&*param.key));
    let properties = Vec::from_iter(params.iter().zip(schemas).map(property)).join(",");
    let required = required(params)
        .map(|keys| format!(r#","required":{keys}"#))
        .unwrap_or_default();
    format!(r#"{{"type":"object","properties":{{{properties}}}{required}}}"#)
}

/// The keys of the params that are required, if any is.
fn required(params: &[Pair<'_, '_>]) -> Option<Value> {
    let required = params.iter().filter(|(param, _)| param.is_required);
    let keys = Vec::from_iter(required.map(|(param, _)| param.key.as_str()));
    (!keys.is_empty()).then(|| keys.into())
}
