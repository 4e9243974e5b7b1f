//! The keys, types and lengths of a value, in JSON that mirrors it.
//!
//! An object is its keys with their shapes, a list is `["150 items", SHAPE]`, and anything else the name of its type.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::jsonrpc::{JsonKind, JsonSlice};
use crate::support::text;

const MAX_DEPTH: usize = 6;
const MAX_KEYS: usize = 60;

/// Bounds the memory for objects whose keys are data, at every level.
const MAX_PLACES: usize = 10_000;

/// A string of fewer characters is shown without its length.
const LONG_STRING: usize = 200;

/// What some values in like places have in common.
#[derive(Default)]
struct Shape<'a> {
    count: usize,
    /// How many of them are objects.
    objects: usize,
    scalars: Vec<&'static str>,
    longest_string: usize,
    /// The fewest and the most items of those that are lists, and the shape of their items.
    list: Option<([usize; 2], Box<Shape<'a>>)>,
    /// The most keys of those that are objects, and the first of their members.
    object: Option<(usize, IndexMap<Cow<'a, str>, Shape<'a>>)>,
}

/// The JSON of the shape of `value`, with as much detail as fits into `room` bytes.
pub fn of(value: JsonSlice<'_>, room: usize) -> String {
    let mut shape = Shape::default();
    shape.add(value, MAX_DEPTH, &mut 0);
    // A few keys say more than many that have no type.
    let deep = (2..=MAX_DEPTH).rev().map(|depth| (depth, MAX_KEYS));
    let details = deep.chain([(2, 30), (2, 10), (1, MAX_KEYS), (1, 30), (1, 10), (1, 3)]);
    let mut texts = details.map(|(depth, keys)| shape.json(depth, keys).to_string());
    texts
        .find(|text| text.len() <= room)
        .unwrap_or_else(|| shape.json(0, 0).to_string())
}

impl<'a> Shape<'a> {
    fn add(&mut self, value: JsonSlice<'a>, depth: usize, places: &mut usize) {
        self.count += 1;
        let length = value.length().unwrap_or(0);
        // Every item is looked at, since the one that differs is the one that matters.
        let room = if depth > 0 { usize::MAX } else { 0 };
        let name = match value.kind() {
            JsonKind::Array => {
                let ([fewest, most], items) = self
                    .list
                    .get_or_insert_with(|| ([length; 2], Box::default()));
                *fewest = length.min(*fewest);
                *most = length.max(*most);
                for item in value.items().take(room) {
                    items.add(item, depth - 1, places);
                }
                return;
            }
            JsonKind::Object => {
                self.objects += 1;
                let (most, members) = self.object.get_or_insert_default();
                *most = length.max(*most);
                for (key, member) in value.members().take(room) {
                    let key = key.content();
                    if let Some(known) = members.get_mut(&key) {
                        known.add(member, depth - 1, places);
                    } else if members.len() < MAX_KEYS && *places < MAX_PLACES {
                        *places += 1;
                        members
                            .entry(key)
                            .or_default()
                            .add(member, depth - 1, places);
                    } else {
                        *most = (*most).max(members.len() + 1);
                    }
                }
                return;
            }
            JsonKind::String => {
                self.longest_string = self.longest_string.max(length);
                "string"
            }
            JsonKind::Number => "number",
            JsonKind::Boolean => "boolean",
            JsonKind::Null => "null",
        };
        if !self.scalars.contains(&name) {
            self.scalars.push(name);
        }
    }

    fn json(&self, depth: usize, max_keys: usize) -> Value {
        let name = |&name: &&str| match name {
            "string" if self.longest_string >= LONG_STRING => {
                format!("string of up to {} characters", self.longest_string)
            }
            name => name.into(),
        };
        let mut forms = Vec::new();
        if !self.scalars.is_empty() {
            forms.push(
                Vec::from_iter(self.scalars.iter().map(name))
                    .join(" or ")
                    .into(),
            );
        }
        if let Some(([fewest, most], items)) = &self.list {
            let most_items = text::count(*most, "item");
            let length = if fewest == most {
                most_items
            } else {
                format!("{fewest} to {most_items}")
            };
            forms.push(match depth.checked_sub(1).filter(|_| *most > 0) {
                Some(inner) => json!([length, items.json(inner, max_keys)]),
                None => json!([length]),
            });
        }
        if let Some((most, members)) = &self.object {
            forms.push(self.object_json(*most, members, depth, max_keys));
        }
        match forms.len() {
            0 => "any".into(),
            1 => forms.remove(0),
            _ => json!({"one of": forms}),
        }
    }

    fn object_json(
        &self,
        most: usize,
        members: &IndexMap<Cow<'a, str>, Self>,
        depth: usize,
        max_keys: usize,
    ) -> Value {
        let count = most.max(members.len());
        let Some(inner) = depth.checked_sub(1) else {
            return format!("object with {}", text::count(count, "key")).into();
        };
        let member = |(key, shape): (&Cow<'a, str>, &Self)| {
            let key = text::clip(key, 100);
            let key = if shape.count < self.objects {
                format!("{key} (in {} of {})", shape.count, self.objects)
            } else {
                key.into()
            };
            (key, shape.json(inner, max_keys))
        };
        let mut shown = Map::from_iter(members.iter().take(max_keys).map(member));
        if let more @ 1.. = count - shown.len() {
            shown.insert("…".into(), text::count(more, "more key").into());
        }
        shown.into()
    }
}
