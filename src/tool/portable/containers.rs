//! The keywords of a portable schema that describe the insides of arrays and objects.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::shape::Shape;
use super::{Parts, Renderer};
use crate::support::text;

/// More than fit into any note.
const MAX_KEY_NAMES: usize = 1000;

impl<'a> Renderer<'a> {
    pub(super) fn add_items(&mut self, shape: &mut Shape, parts: &Parts<'a>, depth: usize) {
        let Some(tuple) = parts
            .0
            .iter()
            .copied()
            .find(|part| part["prefixItems"].is_array())
        else {
            let schemas: Vec<&Value> = parts.all("items").collect();
            match self.render(&schemas, depth) {
                Some(items) if !schemas.is_empty() => shape.set("items", items),
                Some(_) => {}
                None => shape.set("maxItems", 0),
            }
            return;
        };
        self.losses.insert("tuple");
        let positions = tuple["prefixItems"].as_array().into_iter().flatten();
        let mut items: Vec<Shape> = positions
            .map(|item| self.render(&[item], depth).unwrap_or_default())
            .collect();
        if self.detail.has_notes {
            let label = |item: &Shape| match Shape::label(&item.clone().into(), 1) {
                label if item.prose.is_empty() => label,
                label => format!("{label} ({})", text::clip(&item.prose, 60)),
            };
            shape.notes.push(format!(
                "Items in order: {}.",
                items.iter().map(label).collect::<Vec<_>>().join(", ")
            ));
        }
        let ends_with_tuple = parts
            .all("maxItems")
            .any(|max| max.as_u64().is_some_and(|max| max <= items.len() as u64));
        if !ends_with_tuple {
            match self.render(&Vec::from_iter(tuple.get("items")), depth) {
                Some(rest) => items.push(rest),
                None => shape.set("maxItems", items.len()),
            }
        }
        let items = Shape::any_of(items).filter(|items| !items.accepts_anything());
        shape.set("items", items.unwrap_or_default());
    }

    pub(super) fn add_members(&mut self, shape: &mut Shape, parts: &Parts<'a>, depth: usize) {
        let mut order: Vec<&str> = Vec::new();
        let mut schemas: HashMap<&str, Vec<&Value>> = HashMap::new();
        let mut required: Vec<&str> = Vec::new();
        let declared = parts
            .all("properties")
            .filter_map(Value::as_object)
            .flatten();
        let demanded = parts
            .all("required")
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str);
        let declared = declared.map(|(key, schema)| (key.as_str(), Some(schema)));
        for (key, schema) in declared.chain(demanded.map(|key| (key, None))) {
            if !self.spend(key.len()) {
                return;
            }
            order.extend((!schemas.contains_key(key)).then_some(key));
            schemas.entry(key).or_default().extend(schema);
            required.extend((schema.is_none() && !required.contains(&key)).then_some(key));
        }

        let mut properties = Map::new();
        for key in order {
            let property = self
                .render(&schemas[key], depth)
                .unwrap_or_else(|| self.impossible());
            properties.insert(key.into(), property.under_key(key).into());
        }
        if !properties.is_empty() {
            shape.set("properties", properties);
        }
        if !required.is_empty() {
            shape.set("required", required);
        }
        self.add_other_members(shape, parts, depth);
    }

    /// For an object whose members are not shown.
    pub(super) fn add_key_names(&mut self, shape: &mut Shape, parts: &Parts<'a>) {
        let keys = parts
            .all("properties")
            .filter_map(Value::as_object)
            .flat_map(Map::keys)
            .take(MAX_KEY_NAMES);
        let keys = keys
            .map(|key| text::clip(key, 64))
            .collect::<Vec<_>>()
            .join(", ");
        if !keys.is_empty() {
            let note = format!("Keys: {}.", text::clip(&keys, self.detail.enum_bytes));
            self.spend(note.len());
            shape.notes.push(note);
        }
    }

    /// A key outside all the parts' `properties` is outside each part's, so any one part's rule is safe.
    fn add_other_members(&mut self, shape: &mut Shape, parts: &Parts<'a>, depth: usize) {
        let has_rule = |part: &&Value| {
            part["patternProperties"].is_object()
                || part
                    .get("additionalProperties")
                    .is_some_and(|rest| *rest != true)
        };
        let Some(part) = parts.0.iter().copied().find(has_rule) else {
            return;
        };
        let mut others = Vec::new();
        for (pattern, schema) in part["patternProperties"].as_object().into_iter().flatten() {
            self.losses.insert("patternProperties");
            let Some(value) = self.render(&[schema], depth) else {
                continue;
            };
            if self.detail.has_notes {
                let label = Shape::label(&value.clone().into(), 1);
                shape.notes.push(format!(
                    "Keys that match {} hold {label}.",
                    text::clip(pattern, 160)
                ));
            }
            others.push(value);
        }
        others.extend(self.render(&Vec::from_iter(part.get("additionalProperties")), depth));
        match Shape::any_of(others) {
            Some(others) if others.accepts_anything() => {}
            Some(others) => shape.set("additionalProperties", others),
            None => {
                self.losses.insert("additionalProperties");
                shape
                    .notes
                    .extend(self.detail.has_notes.then(|| "No other keys.".into()));
            }
        }
    }
}
