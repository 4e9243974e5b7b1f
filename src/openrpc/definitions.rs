//! A document's schemas in one table and one dialect, JSON Schema 2020-12.

use jsonschema::json::JsonText;
use jsonschema::{Draft, PatternCache};
use serde_json::{Map, Value, json};

/// A compiled schema that reads JSON text in place.
pub type Validator = jsonschema::Validator<JsonText>;

/// A key of the table.
pub type SchemaName = String;

pub(super) const REF_PREFIX: &str = "#/$defs/";

/// Keywords whose schemas apply to the very value that their parent applies to.
pub(super) const IN_PLACE: [&str; 8] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"];
const ON_PARTS: [&str; 9] = [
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
#[derive(Default)]
pub struct Definitions {
    pub(super) schemas: Map<String, Value>,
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
        self.bundle_with(schema, |_| {})
    }

    /// Compiles `schema`. Formats are not asserted, since real documents use them loosely.
    pub fn compile(&self, schema: Value) -> Result<Validator, String> {
        jsonschema::options_for::<JsonText>()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(false)
            .with_pattern_cache(self.patterns.clone())
            .offline()
            .build(&self.bundle_with(schema, accept_overlap))
            .map_err(|error| error.masked().to_string())
    }

    fn bundle_with(&self, mut root: Value, rewrite: fn(&mut Map<String, Value>)) -> Value {
        let mut wanted = Vec::new();
        let mut found = Map::new();
        visit(&mut root, rewrite, &mut wanted);
        while let Some(name) = wanted.pop() {
            if !found.contains_key(&name) {
                let mut schema = self.get(&name).clone();
                visit(&mut schema, rewrite, &mut wanted);
                found.insert(name, schema);
            }
        }
        if let Some(root) = root.as_object_mut().filter(|_| !found.is_empty()) {
            root.insert("$defs".into(), found.into());
        }
        root
    }
}

fn visit(schema: &mut Value, rewrite: fn(&mut Map<String, Value>), wanted: &mut Vec<SchemaName>) {
    wanted.extend(Definitions::target(schema).map(str::to_owned));
    let Some(keywords) = schema.as_object_mut() else { return };
    rewrite(keywords);
    for (keyword, value) in keywords {
        if IN_PLACE.contains(&keyword.as_str()) || ON_PARTS.contains(&keyword.as_str()) {
            subschemas(keyword, value).into_iter().for_each(|child| visit(child, rewrite, wanted));
        }
    }
}

/// The schemas in the value of `keyword`, which is one that holds schemas.
pub(super) fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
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
    let Some(branches) = keywords.remove("oneOf") else { return };
    if !keywords.contains_key("anyOf") {
        keywords.insert("anyOf".into(), branches);
    } else if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.push(json!({"anyOf": branches}));
    }
}
