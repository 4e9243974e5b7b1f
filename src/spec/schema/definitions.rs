//! A document's schemas in one table and one dialect, JSON Schema 2020-12.

use indexmap::IndexMap;
use jsonschema::PatternCache;
use serde_json::{Map, Value};

use super::validation::Validators;

/// A key of the table.
pub type SchemaName = String;

pub(in crate::spec) const REF_PREFIX: &str = "#/$defs/";

/// Keywords whose schemas apply to the very value that their parent applies to.
pub(in crate::spec) const IN_PLACE: [&str; 8] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
];
pub(in crate::spec) const ON_PARTS: [&str; 9] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "prefixItems",
    "items",
    "unevaluatedItems",
    "contains",
];

/// The table. Every `$ref` in it leads to an entry, and no entry contains itself except through a
/// property or an item.
#[derive(Clone, Default)]
pub struct Definitions {
    pub(in crate::spec) schemas: IndexMap<SchemaName, Value>,
    pub(super) patterns: PatternCache,
    pub(super) validators: Validators,
}

impl Definitions {
    /// The schema called `name`.
    pub fn get(&self, name: &str) -> &Value {
        self.schemas.get(name).unwrap_or(&Value::Bool(true))
    }

    /// The name that the `$ref` of `schema` leads to.
    pub fn target(schema: &Value) -> Option<&str> {
        schema.get("$ref")?.as_str()?.strip_prefix(REF_PREFIX)
    }

    /// The first value of `keyword` in `schema` or in what it stands for, through `$ref` or a lone `allOf`.
    pub fn look_up<'a>(&'a self, schema: &'a Value, keyword: &str) -> Option<&'a Value> {
        let next = |schema: &&'a Value| match (
            Self::target(schema),
            schema["allOf"].as_array().map(Vec::as_slice),
        ) {
            (Some(name), _) => Some(self.get(name)),
            (None, Some([only])) => Some(only),
            _ => None,
        };
        std::iter::successors(Some(schema), next).find_map(|schema| schema.get(keyword))
    }

    /// Makes `schema` stand alone, with all that it refers to under `$defs`.
    pub fn bundle(&self, mut schema: Value) -> Value {
        let mut wanted = Vec::new();
        let mut found = Map::new();
        add_targets(&mut schema, &mut wanted);
        while let Some(name) = wanted.pop() {
            found.entry(&name).or_insert_with(|| {
                let mut definition = self.get(&name).clone();
                add_targets(&mut definition, &mut wanted);
                definition
            });
        }
        if let Some(root) = schema.as_object_mut().filter(|_| !found.is_empty()) {
            root.insert("$defs".into(), found.into());
        }
        schema
    }

    /// The place of the schema `name` in the table, or one past its end.
    pub(super) fn index_of(&self, name: &str) -> usize {
        let index = self.schemas.get_index_of(name);
        index.unwrap_or(self.schemas.len())
    }

    /// The schema at that place.
    pub(super) fn at(&self, index: usize) -> &Value {
        let entry = self.schemas.get_index(index);
        entry.map_or(&Value::Bool(true), |(_, schema)| schema)
    }
}

/// Adds the names that `schema` refers to, at any depth.
fn add_targets(schema: &mut Value, wanted: &mut Vec<SchemaName>) {
    wanted.extend(Definitions::target(schema).map(str::to_owned));
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        if IN_PLACE.contains(&keyword.as_str()) || ON_PARTS.contains(&keyword.as_str()) {
            for child in subschemas(keyword, value) {
                add_targets(child, wanted);
            }
        }
    }
}

/// The schemas in the value of `keyword`, which is one that holds schemas.
pub(in crate::spec) fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    match (keyword, value) {
        ("properties" | "patternProperties" | "dependentSchemas", Value::Object(map)) => {
            map.values_mut().collect()
        }
        (_, Value::Array(list)) => list.iter_mut().collect(),
        (_, one) => vec![one],
    }
}
