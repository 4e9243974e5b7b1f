//! The members of an object's schema, with those of all that it extends.

use indexmap::IndexMap;
use serde_json::Value;

use crate::spec::Definitions;

/// Bounds the work on one tool, whatever its unions do.
pub const MAX_VISITS: usize = 2000;
const MAX_DEPTH: usize = 8;
const MAX_KEYS: usize = 1000;

pub struct Field<'a> {
    pub key: &'a str,
    /// It fits one of these.
    pub schemas: Vec<&'a Value>,
    pub is_required: bool,
}

type Fields<'a> = IndexMap<&'a str, Field<'a>>;

struct Walk<'a, 'v> {
    definitions: &'a Definitions,
    visits: &'v mut usize,
}

/// The fields of `schema`. A union with no members beside it has none, since each branch is a type of its own.
pub fn of<'a>(
    schema: &'a Value,
    definitions: &'a Definitions,
    visits: &mut usize,
) -> Vec<Field<'a>> {
    let mut walk = Walk {
        definitions,
        visits,
    };
    if walk.fields(schema, false, 0).is_empty() {
        return Vec::new();
    }
    walk.fields(schema, true, 0).into_values().collect()
}

impl<'a> Walk<'a, '_> {
    fn fields(&mut self, schema: &'a Value, with_unions: bool, depth: usize) -> Fields<'a> {
        *self.visits += usize::from(depth > 0);
        let own = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .take(MAX_KEYS);
        let field = |(key, schema): (&'a String, &'a Value)| {
            (
                key.as_str(),
                Field {
                    key,
                    schemas: vec![schema],
                    is_required: false,
                },
            )
        };
        let mut fields = Fields::from_iter(own.map(field));

        let mut inherited = Vec::new();
        if depth < MAX_DEPTH {
            let target = Definitions::target(schema).map(|target| self.definitions.get(target));
            for part in schema["allOf"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(target)
            {
                if *self.visits <= MAX_VISITS {
                    inherited.extend(self.fields(part, with_unions, depth + 1));
                }
            }
            for union in [&schema["oneOf"], &schema["anyOf"]] {
                if let Some(branches) = union.as_array().filter(|_| with_unions) {
                    inherited.extend(self.of_union(branches, depth));
                }
            }
        }
        for (key, field) in inherited {
            let is_required = field.is_required;
            fields.entry(key).or_insert(field).is_required |= is_required;
        }
        for key in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            if let Some(field) = fields.get_mut(key) {
                field.is_required = true;
            }
        }
        fields
    }

    /// The fields of any branch. One is required if every branch requires it.
    fn of_union(&mut self, branches: &'a [Value], depth: usize) -> Fields<'a> {
        let mut all = Fields::new();
        for (position, branch) in branches.iter().enumerate() {
            if *self.visits > MAX_VISITS {
                all.values_mut().for_each(|field| field.is_required = false);
                break;
            }
            let own = self.fields(branch, true, depth + 1);
            for field in all.values_mut() {
                field.is_required &= own.get(field.key).is_some_and(|own| own.is_required);
            }
            for (
                key,
                Field {
                    schemas,
                    is_required,
                    ..
                },
            ) in own
            {
                let fresh = Field {
                    key,
                    schemas: Vec::new(),
                    is_required: is_required && position == 0,
                };
                all.entry(key).or_insert(fresh).schemas.extend(schemas);
            }
        }
        all
    }
}
