//! The Python types of schemas. Each class is written once, however many schemas have its form.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::fields::{self, Field};
use super::line;
use super::patterns::Patterns;
use crate::builtin::scope::python_name;
use crate::spec::Definitions;
use crate::support::text;

/// Past this size, further types are just `dict`.
const MAX_TYPES_BYTES: usize = 24 << 10;
const MAX_DEPTH: usize = 8;
const MAX_CHOICES: usize = 12;
const MAX_FIELDS: usize = 60;
/// A longer remark is made once.
const SHORT_REMARK: usize = 60;

#[derive(Default)]
pub struct Types<'a> {
    /// The classes so far.
    pub text: String,
    pub patterns: Patterns<'a>,
    /// The class of each schema, by its address.
    classes: HashMap<*const Value, String>,
    /// The class with each list of keys and types.
    forms: HashMap<Vec<(&'a str, String)>, String>,
    names: HashSet<String>,
    /// The long remarks that have been made, each with what it was made about.
    remarks: HashSet<(String, String)>,
    visits: usize,
    definitions: Option<&'a Definitions>,
}

impl<'a> Types<'a> {
    /// Types that take none of the `taken` names.
    pub fn new(taken: impl Iterator<Item = String>, patterns: Patterns<'a>) -> Self {
        Self {
            names: taken.collect(),
            patterns,
            ..Self::default()
        }
    }

    /// Begins a tool whose schemas refer to `definitions`.
    pub fn begin(&mut self, definitions: &'a Definitions) {
        self.definitions = Some(definitions);
        self.visits = 0;
    }

    /// What its type cannot say about the value under `key`, unless that has been said of the same key.
    pub fn remark(&mut self, key: &str, description: &str, schema: &'a Value) -> String {
        let look_up = |keyword| self.definitions?.look_up(schema, keyword);
        let prose = Some(description)
            .filter(|own| !own.is_empty())
            .or_else(|| look_up("description")?.as_str());
        let fact = |keyword| {
            let value = look_up(keyword)
                .filter(|value| keyword != "pattern" || !self.patterns.has_alias(value))?;
            Some(format!("({keyword} {value})"))
        };
        let facts = ["format", "pattern", "minimum", "maximum", "default"]
            .into_iter()
            .filter_map(fact);
        let parts = prose.map(str::to_owned).into_iter().chain(facts);
        let remark = Vec::from_iter(parts.map(|part| line(&part, 160))).join(" ");
        if remark.len() > SHORT_REMARK && !self.remarks.insert((key.into(), remark.clone())) {
            return String::new();
        }
        remark
    }

    /// The type of `schema`. A class that it needs is called after `name`.
    pub fn of(&mut self, schema: &'a Value, name: &str, depth: usize) -> String {
        union(self.branches(schema, name, depth))
    }

    /// The types of which a value of `schema` has one.
    fn branches(&mut self, schema: &'a Value, name: &str, depth: usize) -> Vec<String> {
        self.visits += 1;
        let Some(definitions) = self
            .definitions
            .filter(|_| self.visits <= fields::MAX_VISITS)
        else {
            return vec!["Any".into()];
        };
        if let Some(class) = self.classes.get(&std::ptr::from_ref(schema)) {
            return vec![class.clone()];
        }
        let list = |keyword: &str| schema[keyword].as_array().map(Vec::as_slice);
        let choices = schema
            .get("const")
            .map(std::slice::from_ref)
            .or(list("enum"));
        if let Some(choices) = choices.filter(|choices| (1..=MAX_CHOICES).contains(&choices.len()))
            && let Some(literals) = choices.iter().map(literal).collect::<Option<Vec<_>>>()
        {
            return vec![format!("Literal[{}]", literals.join(", "))];
        }
        let fields = fields::of(schema, definitions, &mut self.visits);
        if let Some(target) =
            Definitions::target(schema).filter(|_| schema.get("properties").is_none())
        {
            return self.branches(definitions.get(target), target, depth);
        }
        let kinds = Vec::from_iter(
            schema["type"]
                .as_str()
                .into_iter()
                .chain(list("type").into_iter().flatten().filter_map(Value::as_str)),
        );
        let mut branches = match (list("anyOf").or(list("oneOf")), list("allOf")) {
            (_, Some([only])) if schema.get("properties").is_none() => {
                self.branches(only, name, depth)
            }
            _ if !fields.is_empty() => vec![self.class(schema, name, &fields, depth)],
            (Some(branches), _) => branches
                .iter()
                .take(MAX_CHOICES)
                .flat_map(|branch| self.branches(branch, name, depth))
                .collect(),
            (_, Some([first, ..])) if kinds.is_empty() => self.branches(first, name, depth),
            _ if kinds.contains(&"string")
                && let Some(alias) = self.patterns.alias(schema, name) =>
            {
                let others = kinds.iter().filter(|kind| **kind != "string");
                let others = others.map(|kind| self.plain(schema, kind, name, depth));
                std::iter::once(alias).chain(others).collect()
            }
            _ => kinds
                .iter()
                .map(|kind| self.plain(schema, kind, name, depth))
                .collect(),
        };
        branches.extend(kinds.contains(&"null").then(|| "None".into()));
        if branches.is_empty() {
            branches.push("Any".into());
        }
        branches
    }

    fn plain(&mut self, schema: &'a Value, kind: &str, name: &str, depth: usize) -> String {
        match kind {
            "string" => "str".into(),
            "integer" => "int".into(),
            "number" => "float".into(),
            "boolean" => "bool".into(),
            "null" => "None".into(),
            "array" | "object" if depth >= MAX_DEPTH => "Any".into(),
            "array" => format!("list[{}]", self.of(&schema["items"], name, depth + 1)),
            _ => format!(
                "dict[str, {}]",
                self.of(&schema["additionalProperties"], name, depth + 1)
            ),
        }
    }

    fn class(
        &mut self,
        schema: &'a Value,
        name: &str,
        fields: &[Field<'a>],
        depth: usize,
    ) -> String {
        if depth >= MAX_DEPTH || self.text.len() > MAX_TYPES_BYTES {
            return "dict".into();
        }
        let stem = super::class_name(name);
        let mut numbered =
            std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}{number}")));
        let class = numbered
            .find(|class| self.names.insert(class.clone()))
            .unwrap_or_default();
        self.classes
            .insert(std::ptr::from_ref(schema), class.clone());

        let (shown, omitted) = fields.split_at(fields.len().min(MAX_FIELDS));
        let written_before = self.text.len();
        let form = Vec::from_iter(
            shown
                .iter()
                .map(|field| (field.key, self.of_field(field, depth))),
        );
        // A class that one of its parts refers to must be there under its own name.
        let is_referred_to = self.text[written_before..].contains(&class);
        if let Some(same) = self
            .forms
            .get(&form)
            .filter(|_| !is_referred_to && omitted.is_empty())
            .cloned()
        {
            self.names.remove(&class);
            self.classes
                .insert(std::ptr::from_ref(schema), same.clone());
            return same;
        }

        let has_plain_keys = shown
            .iter()
            .all(|field| python_name(field.key) == field.key);
        let mut body = String::new();
        for (field, (key, kind)) in shown.iter().zip(&form) {
            let remark = match field.schemas[..] {
                [first, ref others @ ..] if others.iter().all(|other| *other == first) => {
                    self.remark(key, "", first)
                }
                _ => String::new(),
            };
            let mark = if remark.is_empty() { "" } else { "  # " };
            body += &if has_plain_keys {
                format!("    {key}: {kind}{mark}{remark}\n")
            } else {
                format!(
                    "    {}: {kind},{mark}{remark}\n",
                    Value::from(text::clip(key, 200))
                )
            };
        }
        if !omitted.is_empty() {
            body += &format!("    # and {}\n", text::count(omitted.len(), "more key"));
        }
        self.text += &if has_plain_keys {
            format!("class {class}(TypedDict):\n{body}\n")
        } else {
            format!("{class} = TypedDict(\"{class}\", {{\n{body}}})\n\n")
        };
        self.forms.insert(form, class.clone());
        class
    }

    fn of_field(&mut self, field: &Field<'a>, depth: usize) -> String {
        let schemas = field.schemas.iter();
        let kind = union(
            schemas
                .flat_map(|schema| self.branches(schema, field.key, depth + 1))
                .collect(),
        );
        if field.is_required {
            kind
        } else {
            format!("NotRequired[{kind}]")
        }
    }
}

fn union(mut branches: Vec<String>) -> String {
    let mut seen = HashSet::new();
    branches.retain(|branch| seen.insert(branch.clone()));
    if seen.contains("Any") {
        "Any".into()
    } else {
        branches.join(" | ")
    }
}

fn literal(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some("None".into()),
        Value::Bool(is_true) => Some(if *is_true { "True" } else { "False" }.into()),
        Value::Number(_) | Value::String(_) => {
            Some(value.to_string()).filter(|text| text.len() <= 100)
        }
        _ => None,
    }
}
