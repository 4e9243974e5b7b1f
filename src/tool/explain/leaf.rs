//! What is wrong with a value by itself: its type, its size, or how it compares with another.

use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::problem::{Problem, show};
use crate::jsonrpc::{Decimal, JsonKind, JsonSlice};
use crate::spec::{ExactRules, Rule, has_equal_items};

/// One schema's keywords about a value by itself, but for `pattern`.
pub struct Leaf<'a> {
    keywords: &'a Map<String, Value>,
    rules: ExactRules,
    /// Its `enum` as it is shown. Each wrong value's problem shares this.
    choices: OnceCell<Rc<[String]>>,
}

impl<'a> Leaf<'a> {
    pub fn new(keywords: &'a Map<String, Value>) -> Self {
        Self {
            keywords,
            rules: ExactRules::of(keywords),
            choices: OnceCell::new(),
        }
    }

    /// A list of the allowed values says more than their type, and a wrong type makes the rest moot.
    pub fn problems(&self, value: JsonSlice<'_>, path: &str) -> Vec<Problem> {
        let mut faults = Vec::new();
        for rule in self.rules.broken_by(value) {
            faults.push(match rule {
                Rule::OneOf(choices) => {
                    let allowed = self.shown(choices.keyword);
                    return vec![Problem::wrong_value(path, value, allowed)];
                }
                Rule::AtLeast(bound) => format!("is less than the minimum of {bound}"),
                Rule::AtMost(bound) => format!("is greater than the maximum of {bound}"),
                Rule::Above(bound) => format!("is less than or equal to the minimum of {bound}"),
                Rule::Below(bound) => format!("is greater than or equal to the maximum of {bound}"),
                Rule::MultipleOf(step) => format!("is not a multiple of {step}"),
            });
        }
        if let Some(written) = self.keywords.get("type") {
            let names = written
                .as_array()
                .map_or(std::slice::from_ref(written), Vec::as_slice);
            let names = names.iter().filter_map(Value::as_str);
            if !names.clone().any(|name| is_of_type(value, name)) {
                let allowed = names.map(str::to_owned).collect();
                return vec![Problem::wrong_type(path, value, allowed)];
            }
        }
        faults.extend(self.size_fault(value));
        let must_be_unique = self.keywords.get("uniqueItems") == Some(&Value::Bool(true));
        if must_be_unique && has_equal_items(value, value.items()) {
            faults.push("has non-unique elements".into());
        }
        let tell = |fault| Problem::other(path, format!("{} {fault}", value.excerpt()));
        faults.into_iter().map(tell).collect()
    }

    fn shown(&self, keyword: &str) -> Rc<[String]> {
        match &self.keywords[keyword] {
            Value::Array(all) if keyword == "enum" => {
                Rc::clone(self.choices.get_or_init(|| all.iter().map(show).collect()))
            }
            only => [show(only)].into(),
        }
    }

    fn size_fault(&self, value: JsonSlice<'_>) -> Option<String> {
        let (bounds, nouns) = match value.kind() {
            JsonKind::String => (["minLength", "maxLength"], ["character", "characters"]),
            JsonKind::Array => (["minItems", "maxItems"], ["item", "items"]),
            JsonKind::Object => (
                ["minProperties", "maxProperties"],
                ["property", "properties"],
            ),
            JsonKind::Null | JsonKind::Boolean | JsonKind::Number => return None,
        };
        let [least, most] = bounds.map(|keyword| self.keywords.get(keyword)?.as_u64());
        least.or(most)?;
        let (size, [under, over]) = match value.as_str() {
            Some(text) => (text.chars().count(), ["is shorter", "is longer"]),
            None => (
                value.items().count() + value.members().count(),
                ["has less", "has more"],
            ),
        };
        let (verb, bound) = match (least, most) {
            (Some(least), _) if (size as u64) < least => (under, least),
            (_, Some(most)) if size as u64 > most => (over, most),
            _ => return None,
        };
        let noun = nouns[usize::from(bound != 1)];
        Some(format!("{verb} than {bound} {noun}"))
    }
}

fn is_of_type(value: JsonSlice<'_>, name: &str) -> bool {
    match value.kind() {
        JsonKind::Null => name == "null",
        JsonKind::Boolean => name == "boolean",
        JsonKind::Number if name == "integer" => value.as_number().is_some_and(Decimal::is_integer),
        JsonKind::Number => name == "number",
        JsonKind::String => name == "string",
        JsonKind::Array => name == "array",
        JsonKind::Object => name == "object",
    }
}
