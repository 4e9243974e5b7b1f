//! Who is calling.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use crate::config::IdentityHeaders;

/// A caller's identity, as backends are told of it.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    context: Option<HeaderValue>,
    claims: Option<HeaderValue>,
    user: Option<HeaderValue>,
}

impl Caller {
    /// The identity that a trusted caller states in its own headers.
    pub fn asserted(headers: &HeaderMap, names: &IdentityHeaders) -> Result<Self, String> {
        Ok(Self {
            context: single(headers, &names.context)?,
            claims: joined(headers, &names.claims),
            user: single(headers, &names.user)?,
        })
    }

    /// The values of the context, claims and user headers.
    pub fn header_values(&self) -> [Option<&HeaderValue>; 3] {
        [&self.context, &self.claims, &self.user].map(Option::as_ref)
    }
}

/// Backends differ in which of two values they would read, so two are refused.
fn single(headers: &HeaderMap, name: &HeaderName) -> Result<Option<HeaderValue>, String> {
    let mut values = headers.get_all(name).iter();
    let first = values.next();
    if values.any(|value| Some(value) != first) {
        return Err(format!("The header {name} has two different values; send one"));
    }
    Ok(first.cloned())
}

fn joined(headers: &HeaderMap, name: &HeaderName) -> Option<HeaderValue> {
    let values = headers.get_all(name);
    if values.iter().nth(1).is_none() {
        return values.iter().next().cloned();
    }
    HeaderValue::from_bytes(&values.iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b',')).ok()
}
