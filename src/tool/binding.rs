//! Filling params, and members of params, from the caller's identity.

use std::sync::Arc;

use serde_json::Value;

use super::{ArgumentError, Param, ParamSchema};
use crate::config::IdentityPart;
use crate::jsonrpc::raw::{self, Members};
use crate::support::text;

/// The members of a param that the caller's identity fills.
pub struct BoundMembers {
    /// The param's schema with those members.
    pub whole: Arc<ParamSchema>,
    pub members: Vec<BoundMember>,
}

pub struct BoundMember {
    pub path: Vec<String>,
    pub part: IdentityPart,
    pub schema: Arc<ParamSchema>,
}

impl Param {
    /// The parts of an identity that it is given.
    pub(super) fn bound_parts(&self) -> impl Iterator<Item = IdentityPart> {
        let members = self.bound_members.iter().flat_map(|bound| &bound.members);
        members.map(|member| member.part).chain(self.bound_to)
    }
}

impl BoundMembers {
    /// The JSON of the param `key`: the object that was `given`, or an empty one, with the members filled in.
    pub fn fill(
        &self,
        key: &str,
        given: Option<&str>,
        identity: impl Fn(IdentityPart) -> Option<Value>,
    ) -> Result<String, ArgumentError> {
        let mut json = given.unwrap_or("null").to_owned();
        for BoundMember { path, part, schema } in &self.members {
            let value = identity_json(schema, *part, identity(*part))?;
            json = with_member(&json, &format!("/{key}"), path, &value)?;
        }
        Ok(json)
    }

    /// Takes the members out of an example, which a caller is meant to copy.
    pub fn remove_from(&self, example: &mut Value) {
        for (name, outer) in self
            .members
            .iter()
            .filter_map(|member| member.path.split_last())
        {
            let object = outer
                .iter()
                .try_fold(&mut *example, |value, name| value.get_mut(name));
            if let Some(Value::Object(members)) = object {
                members.shift_remove(name);
            }
        }
    }
}

/// The JSON of one part of an identity. A context of digits becomes a number where the schema wants one.
pub fn identity_json(
    schema: &ParamSchema,
    part: IdentityPart,
    value: Option<Value>,
) -> Result<String, ArgumentError> {
    let value = value.ok_or(ArgumentError::NoIdentity(part))?;
    let digits = value
        .as_str()
        .filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
        .map(str::to_owned);
    let fitting = [value.to_string()]
        .into_iter()
        .chain(digits)
        .find(|json| schema.surely_accepts(json));
    fitting.ok_or(ArgumentError::WrongIdentity(part))
}

/// The object `json`, which errors call `pointer`, with `value` at `path`.
fn with_member(
    json: &str,
    pointer: &str,
    path: &[String],
    value: &str,
) -> Result<String, ArgumentError> {
    let Some((name, rest)) = path.split_first() else {
        return Ok(value.into());
    };
    let Members(given) = raw::from_object(if json == "null" { "{}" } else { json })
        .map_err(|_| ArgumentError::NoObjectToBindIn(pointer.into()))?;
    let mut written = Vec::new();
    let mut inner = "null";
    for (key, member) in &given {
        if key == name && !rest.is_empty() {
            inner = member.get();
        } else if loosely(key) == loosely(name) {
            return Err(ArgumentError::StatesBoundMember {
                pointer: pointer.into(),
                key: text::excerpt(&**key),
            });
        } else {
            written.push(format!("{}:{member}", Value::from(&**key)));
        }
    }
    let inner = with_member(inner, &format!("{pointer}/{name}"), rest, value)?;
    written.push(format!("{}:{inner}", Value::from(name.as_str())));
    Ok(format!("{{{}}}", written.join(",")))
}

/// Some backends match keys whatever their case, and take `tenantId` for `tenant_id`.
pub fn loosely(key: &str) -> String {
    key.replace(['_', '-'], "").to_uppercase().to_lowercase()
}
