//! A portable schema while it is being built.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::support::text;

/// A longer description is given once in a param.
const LONG_PROSE: usize = 120;

/// Keywords that every client takes, and sentences for what they cannot say.
#[derive(Default, Clone, PartialEq)]
pub struct Shape {
    pub keywords: Map<String, Value>,
    /// The branches of its `anyOf`.
    pub branches: Vec<Shape>,
    pub prose: String,
    pub notes: Vec<String>,
}

impl Shape {
    /// A shape that accepts what any of `branches` does. `None` if there are none.
    pub fn any_of(branches: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut flat: Vec<Self> = Vec::new();
        for mut branch in branches {
            let inner = match branch.keywords.is_empty() && !branch.branches.is_empty() {
                true => std::mem::take(&mut branch.branches)
                    .into_iter()
                    .map(|one| one.under(&branch))
                    .collect(),
                false => vec![branch],
            };
            for one in inner {
                if !flat.contains(&one) {
                    flat.push(one);
                }
            }
        }
        match flat.iter().position(Self::accepts_anything) {
            Some(at) => Some(flat.swap_remove(at)),
            None if flat.len() <= 1 => flat.pop(),
            None => Some(Self {
                branches: flat,
                ..Self::default()
            }),
        }
    }

    /// This branch, with the words of the union that held it.
    fn under(mut self, union: &Self) -> Self {
        if self.prose.is_empty() && self.keywords.get("type").is_none_or(|name| name != "null") {
            self.prose.clone_from(&union.prose);
        }
        self.notes.extend_from_slice(&union.notes);
        self
    }

    pub fn accepts_anything(&self) -> bool {
        self.branches.is_empty() && self.keywords.keys().all(|keyword| keyword == "default")
    }

    /// Drops prose that only repeats the `key` that it stands under, or its type.
    pub fn under_key(mut self, key: &str) -> Self {
        let letters = |text: &str| {
            text.chars()
                .filter(|c| c.is_alphanumeric())
                .collect::<String>()
                .to_lowercase()
        };
        let names = [Some(key), self.keywords.get("type").and_then(Value::as_str)];
        if names
            .into_iter()
            .flatten()
            .any(|name| letters(name) == letters(&self.prose))
        {
            self.prose.clear();
        }
        self
    }

    pub fn set(&mut self, keyword: &str, value: impl Into<Value>) {
        self.keywords.insert(keyword.into(), value.into());
    }

    /// A short name for the type, such as `string[]` or `{id, name?}`, showing members `levels` deep.
    pub fn label(schema: &Value, levels: usize) -> String {
        let members = schema["properties"]
            .as_object()
            .filter(|members| !members.is_empty() && levels > 0);
        if let Some(members) = members {
            let is_required = |key: &str| {
                schema["required"]
                    .as_array()
                    .is_some_and(|keys| keys.contains(&key.into()))
            };
            let mut all = IndexSet::from_iter(members.keys());
            add_keys_of_parts(schema, &mut all);
            let keys = all
                .iter()
                .map(|key| format!("{key}{}", if is_required(key) { "" } else { "?" }));
            return format!("{{{}}}", keys.collect::<Vec<_>>().join(", "));
        }
        let join = |mut labels: Vec<String>| {
            let mut seen = HashSet::new();
            labels.retain(|label| seen.insert(label.clone()));
            labels.join(" | ")
        };
        match (
            schema["type"].as_str(),
            schema["enum"].as_array(),
            schema["anyOf"].as_array(),
        ) {
            (_, Some(values), _) if values.len() <= 6 => {
                join(values.iter().map(Value::to_string).collect())
            }
            (Some("array"), ..) => match Self::label(&schema["items"], levels) {
                union if union.contains(" | ") => format!("({union})[]"),
                item => format!("{item}[]"),
            },
            (Some(name), ..) => name.into(),
            (None, _, Some(branches)) => join(
                branches
                    .iter()
                    .map(|branch| Self::label(branch, levels))
                    .collect(),
            ),
            _ if schema["properties"].is_object() => "object".into(),
            _ => "any".into(),
        }
    }
}

/// Adds the keys that the branches beside an object's own members have.
fn add_keys_of_parts<'a>(schema: &'a Value, keys: &mut IndexSet<&'a String>) {
    let lists = [&schema["anyOf"], &schema["allOf"]]
        .into_iter()
        .filter_map(Value::as_array);
    for part in lists.flatten() {
        keys.extend(
            part["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys),
        );
        add_keys_of_parts(part, keys);
    }
}

impl Shape {
    /// Shortens each long description in `schema` that is in `said`, and adds the others to that.
    pub fn say_once(schema: &mut Value, said: &mut HashSet<String>) {
        if let Some(Value::String(prose)) = schema.get_mut("description")
            && prose.len() > LONG_PROSE
            && !said.insert(prose.clone())
        {
            *prose = format!("{} (as above)", text::clip(prose, 40));
        }
        for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), inner) {
                ("properties", Value::Object(members)) => members
                    .values_mut()
                    .for_each(|member| Self::say_once(member, said)),
                ("anyOf" | "allOf", Value::Array(parts)) => {
                    parts.iter_mut().for_each(|part| Self::say_once(part, said))
                }
                ("items" | "additionalProperties", inner) => Self::say_once(inner, said),
                _ => {}
            }
        }
    }
}

impl From<Shape> for Value {
    fn from(
        Shape {
            mut keywords,
            branches,
            prose,
            notes,
        }: Shape,
    ) -> Self {
        let mut description = prose;
        for note in notes {
            if !description.is_empty() {
                description += if description.ends_with(['.', '!', '?', '…', ':']) {
                    " "
                } else {
                    ". "
                };
            }
            description += &note;
        }
        if !description.is_empty() {
            let after_type = usize::from(keywords.contains_key("type"));
            keywords.shift_insert(after_type, "description".into(), description.into());
        }
        if !branches.is_empty() {
            keywords.insert("anyOf".into(), branches.into());
        }
        keywords.into()
    }
}
