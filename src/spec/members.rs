//! Finding a member inside a param's schema, and hiding it from callers.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::schema::definitions::REF_PREFIX;
use super::tool::{Hidden, HiddenMember};
use super::{Definitions, Descriptor, SchemaName, ServiceSpec};

impl ServiceSpec {
    /// Whether `key` is the name of `param`, or a dotted path to one of its members.
    pub fn reaches(&self, param: &Descriptor, key: &str) -> bool {
        param.name == key || self.definitions.member(param, key).is_some()
    }

    /// A copy whose params lack the members to which `keys` are dotted paths. `None` if there are no such.
    pub fn hiding(&self, keys: &[&str]) -> Option<Self> {
        let mut params = self.tools.iter().flat_map(|method| &method.params);
        params.find(|param| {
            keys.iter()
                .any(|key| self.definitions.member(param, key).is_some())
        })?;

        let mut table = Definitions::clone(&self.definitions);
        let mut methods = self.tools.clone();
        for param in methods.iter_mut().flat_map(|method| &mut method.params) {
            let original = param.clone();
            for (number, key) in keys.iter().enumerate() {
                let Some((path, schema)) = self.definitions.member(&original, key) else {
                    continue;
                };
                let name = format!("{}.member{number}", original.schema);
                table.schemas.insert(name.clone(), schema.clone());
                param.schema = table.define_without(&param.schema, &path, number);
                let whole = original.schema.clone();
                let hidden = param.hidden.get_or_insert_with(|| {
                    Hidden {
                        whole,
                        members: Vec::new(),
                    }
                    .into()
                });
                hidden.members.push(HiddenMember {
                    key: (*key).into(),
                    path,
                    schema: name,
                });
            }
        }
        Some(self.with_tools(methods, Arc::new(table)))
    }
}

/// What has been found under each definition, for each length of the path that is left.
type Searched<'a> = HashMap<(&'a str, usize), Option<&'a Value>>;

impl Definitions {
    fn member(&self, param: &Descriptor, key: &str) -> Option<(Vec<String>, &Value)> {
        let inside = key.strip_prefix(&param.name)?.strip_prefix('.')?;
        let path = Vec::from_iter(inside.split('.').map(str::to_owned));
        let schema = self.find(self.get(&param.schema), &path, &mut Searched::new())?;
        Some((path, schema))
    }

    /// The schema at `path`, if every object that `schema` takes has such a member.
    fn find<'a>(
        &'a self,
        schema: &'a Value,
        path: &[String],
        searched: &mut Searched<'a>,
    ) -> Option<&'a Value> {
        let Some((name, rest)) = path.split_first() else {
            return Some(schema);
        };
        if let Some(found) = schema["properties"]
            .get(name)
            .and_then(|inner| self.find(inner, rest, searched))
        {
            return Some(found);
        }
        if let Some(target) = Self::target(schema) {
            let found = match searched.get(&(target, path.len())) {
                Some(known) => *known,
                None => self.find(self.get(target), path, searched),
            };
            searched.insert((target, path.len()), found);
            if found.is_some() {
                return found;
            }
        }
        let branches = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
        if let Some(found) = branches("allOf").find_map(|part| self.find(part, path, searched)) {
            return Some(found);
        }
        ["anyOf", "oneOf"].into_iter().find_map(|keyword| {
            let is_object = |branch: &&Value| {
                self.look_up(branch, "type")
                    .and_then(Value::as_str)
                    .is_none_or(|kind| kind == "object")
            };
            let found = branches(keyword)
                .filter(is_object)
                .map(|branch| self.find(branch, path, searched));
            found.collect::<Option<Vec<_>>>()?.first().copied()
        })
    }

    /// Adds a copy of the schema `name` without the member at `path`. `number` tells that path from others.
    fn define_without(&mut self, name: &str, path: &[String], number: usize) -> SchemaName {
        let copy = format!("{name}.bound{number}.{}", path.len());
        if !self.schemas.contains_key(&copy) {
            let mut schema = self.get(name).clone();
            self.remove_member(&mut schema, path, number);
            self.schemas.insert(copy.clone(), schema);
        }
        copy
    }

    fn remove_member(&mut self, schema: &mut Value, path: &[String], number: usize) {
        let Some((name, rest)) = path.split_first() else {
            return;
        };
        if let Some(target) = Self::target(schema).map(str::to_owned) {
            schema["$ref"] =
                format!("{REF_PREFIX}{}", self.define_without(&target, path, number)).into();
        }
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                    for branch in branches {
                        self.remove_member(branch, path, number);
                    }
                }
                ("required", Value::Array(names)) if rest.is_empty() => {
                    names.retain(|other| other != name)
                }
                ("properties", Value::Object(members)) if rest.is_empty() => {
                    drop(members.shift_remove(name))
                }
                ("properties", Value::Object(members)) => {
                    if let Some(inner) = members.get_mut(name) {
                        self.remove_member(inner, rest, number);
                    }
                }
                _ => {}
            }
        }
    }
}
