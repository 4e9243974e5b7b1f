//! Writing validated arguments as JSON-RPC params.

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Arguments, Tool};
use crate::config::{IdentityPart, Omitted};
use crate::jsonrpc::raw;
use crate::spec::Form;

impl Tool {
    /// The params' JSON on one line, or `None` if the request is to have none.
    pub fn encode(&self, arguments: &Arguments, form: Form) -> Option<Vec<u8>> {
        let last_given = arguments.0.iter().rposition(Option::is_some);
        let count = match (form, self.omitted) {
            (Form::ByPosition, Omitted::Null) => self.params.len(),
            _ => last_given.map_or(0, |last| last + 1),
        };
        if count == 0 {
            return None;
        }
        let size: usize = arguments
            .0
            .iter()
            .flatten()
            .map(|json| json.len() + 24)
            .sum();
        let mut out = Vec::with_capacity(size);
        out.push(if form == Form::ByName { b'{' } else { b'[' });
        for (at, (param, value)) in self.params.iter().zip(&arguments.0).enumerate().take(count) {
            let json = match (form, value) {
                (Form::ByName, None) => continue,
                (Form::ByName, Some(json)) => {
                    raw::push_string(&mut out, param.name.as_bytes());
                    out.push(b':');
                    json
                }
                (Form::ByPosition, Some(json)) => json,
                (Form::ByPosition, None) => param
                    .default
                    .as_deref()
                    .filter(|_| Some(at) < last_given)
                    .unwrap_or("null"),
            };
            raw::push_one_line(&mut out, json.as_bytes());
            out.push(b',');
        }
        out.pop();
        out.push(if form == Form::ByName { b'}' } else { b']' });
        Some(out)
    }

    /// The params that `arguments` give, in a form that is the same however they are written. `None` if they are
    /// not valid.
    pub fn canonical_params(
        &self,
        arguments: &RawValue,
        identity: impl Fn(IdentityPart) -> Option<Value>,
    ) -> Option<String> {
        let params = self
            .encode(
                &self.bind(Some(arguments), raw::MAX_DEPTH, identity).ok()?,
                Form::ByName,
            )
            .unwrap_or_default();
        let sorted = serde_json::from_slice(&params).map(|mut value: Value| {
            value.sort_all_objects();
            respell_numbers(&mut value);
            value.to_string()
        });
        Some(sorted.unwrap_or_else(|_| String::from_utf8_lossy(&params).into()))
    }

    /// The first argument that a positional list of `arguments` leaves off its end.
    pub fn first_trimmed(&self, arguments: &Arguments) -> Option<&str> {
        let given = arguments
            .0
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |last| last + 1);
        self.params
            .get(given)
            .filter(|_| self.omitted == Omitted::Trim)
            .map(|param| param.key.as_str())
    }
}

/// Writes equal numbers alike.
fn respell_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(members) => members.values_mut().for_each(respell_numbers),
        Value::Number(number) => {
            if let Some(plain) =
                raw::canonical_number(number.as_str()).and_then(|plain| plain.parse().ok())
            {
                *number = plain;
            }
        }
        _ => {}
    }
}
