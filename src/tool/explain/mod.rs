//! Saying why a schema refuses a value, in words from which a model can mend its call.
//!
//! jsonschema gives the verdict and judges each single keyword. Its own error reports double in size at
//! every level of a recursive union, so the walk through the schema is done here, once for each pair of
//! a definition and a value.

mod problem;

use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::json::JsonText;
use serde_json::{Map, Value, json};

use crate::spec::{Definitions, Validator};
use problem::Problem;

const MAX_PROBLEMS: usize = 8;
const MAX_STEPS: usize = 200_000;
const MAX_NESTING: usize = 600;

/// Keywords about one scalar, or about the size of a container.
const LEAF_KEYWORDS: [&str; 16] = [
    "type",
    "const",
    "enum",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
];
const NOT_WALKED: [&str; 2] = ["unevaluatedItems", "unevaluatedProperties"];

/// Walks values through a document's schemas.
pub struct Explainer<'a> {
    definitions: &'a Definitions,
    /// By the JSON of their keywords.
    leaves: HashMap<String, Option<Rc<Validator>>>,
    /// By the addresses of a definition and a value.
    memo: HashMap<(*const Value, *const Value), Vec<Problem>>,
    steps: usize,
    nesting: usize,
    /// What the walk passed over, which makes its result incomplete.
    skipped: Option<&'static str>,
}

impl<'a> Explainer<'a> {
    pub fn new(definitions: &'a Definitions) -> Self {
        Self {
            definitions,
            leaves: HashMap::new(),
            memo: HashMap::new(),
            steps: 0,
            nesting: 0,
            skipped: None,
        }
    }

    /// Whether `schema` accepts `value`, without compiling it. `None` if the walk cannot tell.
    pub fn accepts(&mut self, schema: &'a Value, value: &Value) -> Option<bool> {
        let problems = self.start(schema, value, "");
        self.skipped.is_none().then_some(problems.is_empty())
    }

    /// At least one sentence about a `value` at `path` that `schema` is known to refuse.
    pub fn explain(&mut self, schema: &'a Value, value: &Value, path: &str) -> Vec<String> {
        let mut problems = self.start(schema, value, path);
        if problems.is_empty() {
            let rule = self
                .skipped
                .map(|keyword| format!(" (see its {keyword})"))
                .unwrap_or_default();
            problems.push(Problem::other(
                path,
                format!("{} does not fit the schema{rule}", problem::show(value)),
            ));
        }
        problems.iter().map(Problem::to_string).collect()
    }

    fn start(&mut self, schema: &'a Value, value: &Value, path: &str) -> Vec<Problem> {
        self.memo.clear();
        self.steps = 0;
        self.skipped = None;
        self.walk(schema, value, path)
    }

    fn walk(&mut self, schema: &'a Value, value: &Value, path: &str) -> Vec<Problem> {
        let Some(keywords) = schema.as_object() else {
            return Vec::from_iter(
                (*schema == false).then(|| Problem::other(path, "no value is allowed here".into())),
            );
        };
        self.steps += 1;
        if self.steps > MAX_STEPS || self.nesting > MAX_NESTING {
            self.skipped = Some("deeper parts");
            return Vec::new();
        }
        self.skipped = self.skipped.or(NOT_WALKED
            .into_iter()
            .find(|keyword| keywords.contains_key(*keyword)));
        let mut problems = self.check_leaf(keywords, value, path);
        if !problems.iter().any(Problem::is_wrong_type) {
            self.nesting += 1;
            self.walk_in_place(schema, value, path, &mut problems);
            match value {
                Value::Object(members) => self.walk_members(schema, members, path, &mut problems),
                Value::Array(items) => self.walk_items(schema, items, path, &mut problems),
                _ => {}
            }
            self.nesting -= 1;
        }
        let mut distinct = Vec::new();
        for problem in problems {
            if distinct.len() < MAX_PROBLEMS && !distinct.contains(&problem) {
                distinct.push(problem);
            }
        }
        distinct
    }

    fn check_leaf(
        &mut self,
        keywords: &Map<String, Value>,
        value: &Value,
        path: &str,
    ) -> Vec<Problem> {
        let mut leaf: Map<_, _> = LEAF_KEYWORDS
            .iter()
            .filter_map(|&key| Some((key.to_owned(), keywords.get(key)?.clone())))
            .collect();
        // Writing out a container at every level would take quadratic time, and its type alone needs none of it.
        let json = match value {
            Value::Object(_) | Value::Array(_) if leaf.keys().all(|keyword| keyword == "type") => {
                if value.is_object() {
                    "{}".into()
                } else {
                    "[]".into()
                }
            }
            _ => value.to_string(),
        };
        self.steps += json.len() / 256;
        leaf.sort_keys();
        let validator = Some(leaf)
            .filter(|leaf| !leaf.is_empty())
            .and_then(|leaf| self.compile_leaf(leaf.into()));
        let (Some(validator), Ok(document)) = (validator, JsonText::parse(json.as_bytes())) else {
            return Vec::new();
        };
        let mut problems: Vec<_> = validator
            .iter_errors(document.root())
            .map(|error| Problem::from_error(&error, value, path))
            .collect();
        // A list of the allowed values says more than their type, and a wrong type makes the rest moot.
        problems.sort_by_key(|problem| (!problem.is_wrong_value(), !problem.is_wrong_type()));
        if problems
            .first()
            .is_some_and(|first| first.is_wrong_value() || first.is_wrong_type())
        {
            problems.truncate(1);
        }
        problems
    }

    fn compile_leaf(&mut self, leaf: Value) -> Option<Rc<Validator>> {
        let definitions = self.definitions;
        self.leaves
            .entry(leaf.to_string())
            .or_insert_with(|| definitions.compile(leaf).ok().map(Rc::new))
            .clone()
    }

    fn walk_in_place(
        &mut self,
        schema: &'a Value,
        value: &Value,
        path: &str,
        problems: &mut Vec<Problem>,
    ) {
        if let Some(target) = Definitions::target(schema).map(|name| self.definitions.get(name)) {
            let key = (std::ptr::from_ref(target), std::ptr::from_ref(value));
            let found = self
                .memo
                .get(&key)
                .cloned()
                .unwrap_or_else(|| self.walk(target, value, path));
            problems.extend_from_slice(self.memo.entry(key).or_insert(found));
        }
        for union in [&schema["anyOf"], &schema["oneOf"]]
            .into_iter()
            .filter_map(Value::as_array)
        {
            let mut failing = union
                .iter()
                .map(|branch| Some(self.walk(branch, value, path)).filter(|p| !p.is_empty()));
            if let Some(branches) = failing.by_ref().collect() {
                problems.extend(problem::of_union(branches, value, path));
            }
        }
        if let Some(forbidden) = schema
            .get("not")
            .filter(|not| self.walk(not, value, path).is_empty())
        {
            problems.push(Problem::other(
                path,
                format!("it must not match {}", problem::show(forbidden)),
            ));
        }
        let chosen = schema.get("if").map(|test| {
            if self.walk(test, value, path).is_empty() {
                "then"
            } else {
                "else"
            }
        });
        let dependent = schema["dependentSchemas"].as_object().into_iter().flatten();
        let dependent = dependent
            .filter(|(key, _)| value.get(key).is_some())
            .map(|(_, schema)| schema);
        let all = schema["allOf"].as_array().into_iter().flatten();
        for part in all
            .chain(chosen.and_then(|keyword| schema.get(keyword)))
            .chain(dependent)
        {
            problems.extend(self.walk(part, value, path));
        }
    }

    fn walk_members(
        &mut self,
        schema: &'a Value,
        members: &Map<String, Value>,
        path: &str,
        found: &mut Vec<Problem>,
    ) {
        let dependent = schema["dependentRequired"]
            .as_object()
            .into_iter()
            .flatten();
        let dependent = dependent
            .filter(|(key, _)| members.contains_key(*key))
            .map(|(_, names)| names);
        let required = std::iter::once(&schema["required"])
            .chain(dependent)
            .filter_map(Value::as_array)
            .flatten();
        for key in required
            .filter_map(Value::as_str)
            .filter(|key| !members.contains_key(*key))
            .take(MAX_PROBLEMS)
        {
            found.push(Problem::other(path, format!("the key {key:?} is required")));
        }
        let limit = found.len() + MAX_PROBLEMS;
        for (key, value) in members {
            if let Some(names) = schema.get("propertyNames") {
                // The key lives only for this walk, so its address must not stay in the memo.
                let memo = std::mem::take(&mut self.memo);
                found.extend(
                    self.walk(names, &key.as_str().into(), path)
                        .iter()
                        .map(Problem::about_key),
                );
                self.memo = memo;
            }
            let mut schemas = Vec::from_iter(schema["properties"].get(key));
            for (pattern, schema) in schema["patternProperties"]
                .as_object()
                .into_iter()
                .flatten()
            {
                schemas.extend(self.matches(pattern, key).then_some(schema));
            }
            match schema
                .get("additionalProperties")
                .filter(|_| schemas.is_empty())
            {
                _ if found.len() >= limit => break,
                Some(Value::Bool(false)) => found.push(Problem::unknown_key(path, key, schema)),
                other => schemas.extend(other),
            }
            for schema in schemas {
                found.extend(self.walk(
                    schema,
                    value,
                    &format!("{path}/{}", crate::support::text::clip(key, 64)),
                ));
            }
        }
    }

    fn walk_items(
        &mut self,
        schema: &'a Value,
        items: &[Value],
        path: &str,
        problems: &mut Vec<Problem>,
    ) {
        if let Some(wanted) = schema.get("contains") {
            // Only the count matters. The path is still each item's own, as the memo keeps it.
            let fits = |(index, item): &(usize, &Value)| {
                self.walk(wanted, item, &format!("{path}/{index}"))
                    .is_empty()
            };
            let count = items.iter().enumerate().filter(fits).count() as u64;
            let least = schema["minContains"].as_u64().unwrap_or(1);
            let most = schema["maxContains"].as_u64().unwrap_or(u64::MAX);
            if !(least..=most).contains(&count) {
                let rule = if count < least {
                    format!("at least {least} must")
                } else {
                    format!("at most {most} may")
                };
                problems.push(Problem::other(
                    path,
                    format!("{count} items match {}, but {rule}", problem::show(wanted)),
                ));
            }
        }
        for (index, item) in items.iter().enumerate() {
            match schema["prefixItems"]
                .get(index)
                .or_else(|| schema.get("items"))
            {
                Some(schema) if problems.len() < MAX_PROBLEMS => {
                    problems.extend(self.walk(schema, item, &format!("{path}/{index}")));
                }
                _ => break,
            }
        }
    }

    fn matches(&mut self, pattern: &str, key: &str) -> bool {
        let key = Value::from(key).to_string();
        let validator = self.compile_leaf(json!({"pattern": pattern}));
        validator
            .zip(JsonText::parse(key.as_bytes()).ok())
            .is_some_and(|(validator, key)| validator.is_valid(key.root()))
    }
}
