//! Names for the patterns that several strings have, so that each is spelt out once.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::line;

#[derive(Default)]
pub struct Patterns<'a>(IndexMap<&'a str, Uses>);

struct Uses {
    count: usize,
    /// The key or definition under which all of them stand, if that is the same.
    name: Option<String>,
    alias: Option<String>,
}

impl<'a> Patterns<'a> {
    /// The name for the pattern of `schema`, which stands under `name`. A pattern that has none is counted.
    pub fn alias(&mut self, schema: &'a Value, name: &str) -> Option<String> {
        let fresh = || Uses {
            count: 0,
            name: Some(name.into()),
            alias: None,
        };
        let uses = self
            .0
            .entry(schema["pattern"].as_str()?)
            .or_insert_with(fresh);
        uses.count += 1;
        uses.name.take_if(|first| first != name);
        uses.alias.clone()
    }

    /// These patterns, with a name for each that has come more than once. None gets a `taken` name.
    pub fn with_aliases(mut self, mut taken: HashSet<String>) -> Self {
        for uses in self.0.values_mut().filter(|uses| uses.count > 1) {
            let own = uses.name.as_deref().map(super::class_name);
            let mut names = own
                .into_iter()
                .chain((1..).map(|number| format!("Str{number}")));
            uses.alias = names.find(|name| taken.insert(name.clone()));
        }
        self
    }

    pub fn has_alias(&self, pattern: &Value) -> bool {
        let uses = pattern.as_str().and_then(|pattern| self.0.get(pattern));
        uses.is_some_and(|uses| uses.alias.is_some())
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(|uses| uses.alias.as_deref())
    }

    /// The lines that define the names.
    pub fn text(&self) -> String {
        let define = |(pattern, uses): (&&str, &Uses)| {
            Some(format!(
                "{} = str  # matches {}\n",
                uses.alias.as_ref()?,
                line(pattern, 160)
            ))
        };
        let lines = String::from_iter(self.0.iter().filter_map(define));
        if lines.is_empty() {
            lines
        } else {
            lines + "\n"
        }
    }
}
