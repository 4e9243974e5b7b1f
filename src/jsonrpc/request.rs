//! Requests: those that clients send, and those that the gateway sends on.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{INVALID_REQUEST, PARSE_ERROR, present, raw};

/// A request, or without an id a notification, borrowed from its text.
pub struct Request<'a> {
    /// A string or a number.
    pub id: Option<&'a RawValue>,
    /// The method's name.
    pub method: Cow<'a, str>,
    /// `None` if absent or null.
    pub params: Option<&'a RawValue>,
}

/// Why some text is not a request.
pub struct Invalid<'a> {
    /// The id, if it could be read.
    pub id: Option<&'a RawValue>,
    /// The JSON-RPC error code.
    pub code: i64,
    /// The cause.
    pub message: String,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// Reads one message. `None` is a reply, which the peer may send and which needs no answer.
    pub fn parse(text: &'a str) -> Result<Option<Self>, Invalid<'a>> {
        let envelope: Envelope<'a> =
            raw::from_object(text).map_err(|cause| Invalid::unreadable(text, &cause))?;
        let id = envelope.id.filter(|id| matches!(id.get().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..]));
        let invalid = |cause: &str| Invalid { id, ..Invalid::request(cause) };
        if envelope.method.is_none() && (envelope.result.is_some() || envelope.error.is_some()) {
            return Ok(None);
        }
        if envelope.id.is_some() && id.is_none() {
            return Err(invalid("\"id\" must be a string or a number"));
        }
        if envelope.jsonrpc.is_none_or(|version| version.get() != "\"2.0\"") {
            return Err(invalid("\"jsonrpc\" must be \"2.0\""));
        }
        let method =
            envelope.method.and_then(raw::as_str).ok_or_else(|| invalid("\"method\" must be a string"))?;
        Ok(Some(Self { id, method, params: envelope.params }))
    }
}

impl Invalid<'_> {
    /// Text that is not JSON.
    pub fn json(cause: impl std::fmt::Display) -> Self {
        Self { id: None, code: PARSE_ERROR, message: format!("Not valid JSON: {cause}") }
    }

    /// JSON that is not a request.
    pub fn request(cause: &str) -> Self {
        Self { id: None, code: INVALID_REQUEST, message: format!("Not a valid JSON-RPC request: {cause}") }
    }

    fn unreadable(text: &str, cause: &str) -> Self {
        serde_json::from_str::<IgnoredAny>(text).map_or_else(Self::json, |_| Self::request(cause))
    }
}

/// A request to a backend, before it has an id.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// The method's name in the document.
    pub method: &'a str,
    /// A JSON object or list, on one line.
    pub params: Option<&'a [u8]>,
}

impl Outgoing<'_> {
    /// The request's text. Without an id it is a notification.
    pub fn encode(&self, id: Option<u32>) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + self.method.len() + self.params.map_or(0, <[u8]>::len));
        out.extend_from_slice(br#"{"jsonrpc":"2.0","#);
        if let Some(id) = id {
            out.extend_from_slice(br#""id":"#);
            out.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
            out.push(b',');
        }
        out.extend_from_slice(br#""method":"#);
        raw::push_string(&mut out, self.method.as_bytes());
        if let Some(params) = self.params {
            out.extend_from_slice(br#","params":"#);
            out.extend_from_slice(params);
        }
        out.push(b'}');
        out
    }
}
