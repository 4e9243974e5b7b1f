//! Bounds on references that lead to further references without entering the value. Past this point,
//! code may follow them recursively.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use super::definitions::{Definitions, IN_PLACE, SchemaName, subschemas};
use crate::jsonrpc::raw::MAX_DEPTH;

/// Removes each `$ref` that closes a loop or passes the depth limit. Returns the schemas that lost one.
pub fn cut(schemas: &mut IndexMap<SchemaName, Value>) -> Vec<(SchemaName, String)> {
    let names: Vec<SchemaName> = schemas.keys().cloned().collect();
    let mut chains = Chains {
        schemas,
        heights: HashMap::new(),
        cuts: Vec::new(),
    };
    for name in names {
        chains.height_of(&name, 0);
    }
    chains.cuts
}

struct Chains<'a> {
    schemas: &'a mut IndexMap<SchemaName, Value>,
    /// `None` while a schema is being measured.
    heights: HashMap<SchemaName, Option<usize>>,
    cuts: Vec<(SchemaName, String)>,
}

impl Chains<'_> {
    fn height_of(&mut self, name: &str, depth: usize) -> Option<usize> {
        if let Some(known) = self.heights.get(name) {
            return *known;
        }
        self.heights.insert(name.into(), None);
        let mut schema = self.schemas.get_mut(name)?.take();
        let height = self.measure(&mut schema, name, depth);
        self.schemas.insert(name.into(), schema);
        self.heights.insert(name.into(), Some(height));
        Some(height)
    }

    fn measure(&mut self, schema: &mut Value, owner: &str, depth: usize) -> usize {
        let target = Definitions::target(schema).map(str::to_owned);
        let Some(keywords) = schema.as_object_mut() else {
            return 0;
        };
        let mut height = 0;
        if let Some(target) = target {
            match if depth < MAX_DEPTH {
                self.height_of(&target, depth + 1)
            } else {
                Some(0)
            } {
                Some(below) if depth + below < MAX_DEPTH => height = below + 1,
                past_limit => {
                    keywords.shift_remove("$ref");
                    let cause = match past_limit {
                        Some(_) => {
                            format!("references chain deeper than the limit of {MAX_DEPTH} levels")
                        }
                        None => "a reference leads back to the schema that holds it".into(),
                    };
                    self.cuts.push((owner.into(), cause));
                }
            }
        }
        for (keyword, value) in keywords
            .iter_mut()
            .filter(|(keyword, _)| IN_PLACE.contains(&keyword.as_str()))
        {
            for child in subschemas(keyword, value) {
                height = height.max(1 + self.measure(child, owner, depth + 1));
            }
        }
        height
    }
}
