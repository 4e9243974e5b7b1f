//! Matching a call's arguments to a tool's params, and validating them.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;

use super::binding::identity_json;
use super::explain::Explainer;
use super::{ArgumentError, Param, ParamSchema, Tool};
use crate::config::IdentityPart;
use crate::jsonrpc::raw::{self, Duplicates, Members};
use crate::support::text;

const MAX_PROBLEMS: usize = 8;

/// The validated JSON text of each param that was given, in the order of the params.
pub struct Arguments(pub(super) Vec<Option<Box<str>>>);

impl Arguments {
    /// Whether none was given.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }
}

impl Tool {
    /// Validates `arguments`. Bound params come from `identity`. The error lists what a caller must change.
    pub fn bind(
        &self,
        arguments: Option<&RawValue>,
        max_depth: usize,
        identity: impl Fn(IdentityPart) -> Option<Value>,
    ) -> Result<Arguments, ArgumentError> {
        // Some clients send the whole object as a string.
        let unquoted = arguments
            .filter(|json| json.get().starts_with('"'))
            .and_then(raw::as_str);
        let json = unquoted
            .as_deref()
            .or(arguments.map(RawValue::get))
            .unwrap_or_default();
        let json = if matches!(json, "" | "[]") {
            "{}"
        } else {
            json
        };
        raw::check(json.as_bytes(), Duplicates::Refuse, max_depth).map_err(|(_, cause)| cause)?;
        let Members(members) = raw::from_object(json).map_err(|_| ArgumentError::NotAnObject)?;

        let mut problems = Vec::new();
        let mut values: Vec<Option<Box<str>>> = vec![None; self.params.len()];
        let mut refused = Vec::new();
        for (key, value) in members {
            match self.find_param(&key) {
                _ if problems.len() >= MAX_PROBLEMS => break,
                Some(at) if values[at].is_some() => {
                    problems.push(format!("{} is given twice", self.params[at].key))
                }
                Some(at) => match self.params[at].read(
                    value,
                    self.is_validated,
                    max_depth.saturating_sub(1),
                ) {
                    Ok(json) => values[at] = json.map(Into::into),
                    Err(found) => {
                        problems.extend(found);
                        refused.push(at);
                    }
                },
                None => {
                    let hint = text::suggestion(
                        &key,
                        self.open_params().map(|(_, param)| param.key.as_str()),
                    );
                    problems.push(format!("unknown argument {}{hint}", text::excerpt(&*key)));
                }
            }
        }
        for (at, param) in self.params.iter().enumerate() {
            if let Some(part) = param.bound_to {
                values[at] = Some(identity_json(&param.schema, part, identity(part))?.into());
            } else if param.is_required
                && values[at].is_none()
                && !refused.contains(&at)
                && problems.len() < MAX_PROBLEMS
            {
                problems.push(format!("the argument {} is required", param.key));
            } else if let Some(bound) = param.bound_members.as_ref().filter(|_| problems.is_empty())
            {
                // Even a param that is left out gets its members, or the backend would see no restriction.
                let json = bound.fill(&param.key, values[at].as_deref(), &identity)?;
                if self.is_validated && !bound.whole.surely_accepts(&json) {
                    problems.extend(param.explain_under(&bound.whole, &json));
                }
                values[at] = Some(json.into());
            }
        }
        problems.truncate(MAX_PROBLEMS);
        if problems.is_empty() {
            Ok(Arguments(values))
        } else {
            Err(ArgumentError::Invalid(problems))
        }
    }

    /// JSON-RPC params by position, as the object that `bind` takes. Bound params have no position.
    pub fn name_positional(&self, list: &RawValue) -> Result<Box<RawValue>, ArgumentError> {
        let values: Vec<&RawValue> =
            serde_json::from_str(list.get()).map_err(ArgumentError::Json)?;
        let count = self.open_params().count();
        if values.len() > count {
            return Err(ArgumentError::TooMany {
                given: values.len(),
                most: count,
            });
        }
        let members = self
            .open_params()
            .zip(values)
            .map(|((_, param), value)| format!("{}:{value}", Value::from(&*param.key)));
        RawValue::from_string(format!("{{{}}}", Vec::from_iter(members).join(",")))
            .map_err(ArgumentError::Json)
    }

    /// Whether the param `name` is filled from the caller's identity.
    pub fn is_bound(&self, name: &str) -> bool {
        self.params
            .iter()
            .any(|param| param.name == name && param.bound_to.is_some())
    }

    /// The params that a caller can give, each with its position.
    fn open_params(&self) -> impl Iterator<Item = (usize, &Param)> {
        self.params
            .iter()
            .enumerate()
            .filter(|(_, param)| param.bound_to.is_none())
    }

    fn find_param(&self, key: &str) -> Option<usize> {
        let by_key = self.open_params().find(|(_, param)| param.key == key);
        by_key
            .or_else(|| self.open_params().find(|(_, param)| param.name == key))
            .map(|(at, _)| at)
    }
}

impl Param {
    /// The JSON to send, or `None` if the argument counts as absent. A value that the schema accepts is
    /// never changed; one that it refuses gets the repairs for what models commonly do.
    fn read<'a>(
        &self,
        value: &'a RawValue,
        is_validated: bool,
        max_depth: usize,
    ) -> Result<Option<Cow<'a, str>>, Vec<String>> {
        let accepts = |json: &str| {
            self.schema
                .accepts(json)
                .map_err(|cause| vec![format!("the schema of {} is not usable: {cause}", self.key)])
        };
        if accepts(value.get())? {
            return Ok(Some(value.get().into()));
        }
        if !self.is_required && matches!(value.get(), "null" | "\"\"") {
            return Ok(None);
        }
        let embedded = raw::as_str(value)
            .map(|text| text.trim().to_owned())
            .filter(|text| is_embedded_json(text, max_depth));
        match embedded {
            Some(json) if accepts(&json)? => Ok(Some(json.into())),
            _ if !is_validated => Ok(Some(value.get().into())),
            // What is wrong inside a stringified object says more than "a string is not an object".
            Some(json) if json.starts_with(['{', '[']) => Err(self.explain(&json)),
            _ => Err(self.explain(value.get())),
        }
    }

    fn explain(&self, json: &str) -> Vec<String> {
        self.explain_under(&self.schema, json)
    }

    fn explain_under(&self, schema: &ParamSchema, json: &str) -> Vec<String> {
        let table = &*schema.definitions;
        let path = format!("/{}", self.key);
        match serde_json::from_str::<Value>(json) {
            Ok(value) => Explainer::new(table).explain(table.get(&schema.name), &value, &path),
            Err(error) => vec![format!("{path}: {error}")],
        }
    }
}

fn is_embedded_json(text: &str, max_depth: usize) -> bool {
    !text.starts_with(['"', 'n'])
        && serde_json::from_str::<&RawValue>(text).is_ok()
        && raw::check(text.as_bytes(), Duplicates::Refuse, max_depth).is_ok()
}
