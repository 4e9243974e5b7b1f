//! A document's schemas in one table and one dialect, JSON Schema 2020-12.

use jsonschema::json::JsonText;
use jsonschema::{Draft, PatternCache};
use serde_json::{Map, Value, json};

/// A compiled schema that reads JSON text in place.
pub type Validator = jsonschema::Validator<JsonText>;

/// Why jsonschema refuses a schema.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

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
    pub(in crate::spec) schemas: Map<String, Value>,
    patterns: PatternCache,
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
    pub fn bundle(&self, schema: Value) -> Value {
        self.bundle_with(schema, Overlap::AsWritten)
    }

    /// Compiles `schema`. Formats are not asserted, since real documents use them loosely.
    pub fn compile(&self, schema: Value) -> Result<Validator, SchemaError> {
        jsonschema::options_for::<JsonText>()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(false)
            .with_pattern_cache(self.patterns.clone())
            .offline()
            .build(&self.bundle_with(schema, Overlap::Accept))
            .map_err(|error| SchemaError(error.masked().to_string()))
    }

    fn bundle_with(&self, mut root: Value, overlap: Overlap) -> Value {
        let mut wanted = Vec::new();
        let mut found = Map::new();
        visit(&mut root, overlap, &mut wanted);
        while let Some((name, overlap)) = wanted.pop() {
            found.entry(overlap.key(&name)).or_insert_with(|| {
                let mut schema = self.get(&name).clone();
                visit(&mut schema, overlap, &mut wanted);
                schema
            });
        }
        if let Some(root) = root.as_object_mut().filter(|_| !found.is_empty()) {
            root.insert("$defs".into(), found.into());
        }
        root
    }
}

/// What becomes of a value that fits several branches of a `oneOf`.
#[derive(Clone, Copy, PartialEq)]
enum Overlap {
    AsWritten,
    Accept,
    /// As written, inside a `not` or an `if`, where accepting more could make the whole refuse more.
    InCondition,
}

impl Overlap {
    /// A definition that is used both ways is bundled twice.
    fn key(self, name: &str) -> String {
        if self == Self::InCondition {
            format!("{name}.condition")
        } else {
            name.into()
        }
    }
}

fn visit(schema: &mut Value, overlap: Overlap, wanted: &mut Vec<(SchemaName, Overlap)>) {
    if let Some(name) = Definitions::target(schema).map(str::to_owned) {
        schema["$ref"] = format!("{REF_PREFIX}{}", overlap.key(&name)).into();
        wanted.push((name, overlap));
    }
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if overlap == Overlap::Accept {
        accept_overlap(keywords);
    }
    for (keyword, value) in keywords {
        let is_condition = overlap == Overlap::Accept && matches!(keyword.as_str(), "not" | "if");
        let overlap = if is_condition {
            Overlap::InCondition
        } else {
            overlap
        };
        if IN_PLACE.contains(&keyword.as_str()) || ON_PARTS.contains(&keyword.as_str()) {
            for child in subschemas(keyword, value) {
                visit(child, overlap, wanted);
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

/// Authors write `oneOf` for "any of these" and its branches often overlap, so it is read as `anyOf`.
fn accept_overlap(keywords: &mut Map<String, Value>) {
    let Some(branches) = keywords.remove("oneOf") else {
        return;
    };
    if !keywords.contains_key("anyOf") {
        keywords.insert("anyOf".into(), branches);
    } else if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.push(json!({"anyOf": branches}));
    }
}
