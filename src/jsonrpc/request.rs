//! Requests: those that clients send, and those that the gateway sends on.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::raw::{self, Str};
use super::{INVALID_PARAMS, INVALID_REQUEST, JsonSlice, PARSE_ERROR, present};
use crate::support::work;

/// A request, or without an id a notification, borrowed from its text.
pub struct Request<'a, P> {
    /// A string or a number.
    pub id: Option<&'a RawValue>,
    /// The method's name.
    pub method: Cow<'a, str>,
    /// `None` if absent or null.
    pub params: Option<P>,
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

impl<'a, P: Deserialize<'a>> Request<'a, P> {
    /// Reads one message, params included, in one pass. `None` is a message that needs no answer: a reply,
    /// or a notification whose params are not a `P`.
    pub fn parse(text: &'a str) -> Result<Option<Self>, Invalid<'a>> {
        #[derive(Deserialize)]
        struct Typed<'a, P> {
            #[serde(borrow)]
            jsonrpc: Str<'a>,
            #[serde(default, deserialize_with = "present")]
            id: Option<&'a RawValue>,
            method: Str<'a>,
            params: Option<P>,
        }

        match raw::from_object(text) {
            Ok(Typed {
                jsonrpc,
                id,
                method,
                params,
            }) if jsonrpc.0 == "2.0" && id.is_none_or(is_id) => Ok(Some(Self {
                id,
                method: method.0,
                params,
            })),
            other => diagnose(
                text,
                &other.err().as_ref().map(describe).unwrap_or_default(),
            )
            .map(|()| None),
        }
    }
}

/// The text of a client's message, from its first character that counts.
pub fn message_text(message: &[u8]) -> Result<&str, Invalid<'static>> {
    Ok(std::str::from_utf8(message)
        .map_err(Invalid::json)?
        .trim_start_matches('\u{feff}')
        .trim_ascii_start())
}

/// Whether a serving thread may read `message` itself: it is small, and no batch.
pub fn is_tiny(message: &[u8]) -> bool {
    let text = message
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(message);
    message.len() <= work::TINY_BYTES && text.trim_ascii_start().starts_with(b"{")
}

/// The messages of a batch that may hold `limit` of them.
pub fn batch_members(text: &str, limit: usize) -> Result<Vec<&str>, Invalid<'static>> {
    let batch: &RawValue = serde_json::from_str(text).map_err(Invalid::json)?;
    let messages = JsonSlice::valid(batch.get()).items().map(JsonSlice::text);
    let messages = Vec::from_iter(messages.take(limit + 1));
    match (1..=limit).contains(&messages.len()) {
        true => Ok(messages),
        false => Err(Invalid::request(&format!(
            "a batch holds 1 to {limit} messages"
        ))),
    }
}

/// Whether `value` can be a request's id.
pub fn is_id(value: &RawValue) -> bool {
    matches!(value.get().as_bytes(), [b'"' | b'-' | b'0'..=b'9', ..])
}

/// The start of `error`, which may quote a whole value.
fn describe(error: &serde_json::Error) -> String {
    crate::support::text::clip(&error.to_string(), 200).into_owned()
}

/// Reads a message again, loosely, to find its id and what is wrong with it.
fn diagnose<'a>(text: &'a str, type_error: &str) -> Result<(), Invalid<'a>> {
    #[derive(Deserialize)]
    struct Loose<'a> {
        #[serde(borrow)]
        jsonrpc: Option<&'a RawValue>,
        #[serde(default, deserialize_with = "present")]
        id: Option<&'a RawValue>,
        method: Option<&'a RawValue>,
        #[serde(default, deserialize_with = "present")]
        result: Option<&'a RawValue>,
        error: Option<&'a RawValue>,
    }

    let message: Loose<'a> =
        raw::from_object(text).map_err(|error| Invalid::unreadable(text, &describe(&error)))?;
    let id = message.id.filter(|id| is_id(id));
    let invalid = |cause: &str| {
        Err(Invalid {
            id,
            ..Invalid::request(cause)
        })
    };
    if message.method.is_none() && (message.result.is_some() || message.error.is_some()) {
        Ok(())
    } else if message.id.is_some() && id.is_none() {
        invalid("\"id\" must be a string or a number")
    } else if message
        .jsonrpc
        .and_then(raw::as_str)
        .is_none_or(|version| version != "2.0")
    {
        invalid("\"jsonrpc\" must be \"2.0\"")
    } else if message.method.and_then(raw::as_str).is_none() {
        invalid("\"method\" must be a string")
    } else if id.is_some() {
        Err(Invalid {
            id,
            code: INVALID_PARAMS,
            message: format!("Invalid params: {type_error}"),
        })
    } else {
        Ok(())
    }
}

impl Invalid<'_> {
    /// Text that is not JSON.
    pub fn json(cause: impl std::fmt::Display) -> Self {
        Self {
            id: None,
            code: PARSE_ERROR,
            message: format!("Not valid JSON: {cause}"),
        }
    }

    /// JSON that is not a request.
    pub fn request(cause: &str) -> Self {
        Self {
            id: None,
            code: INVALID_REQUEST,
            message: format!("Not a valid JSON-RPC request: {cause}"),
        }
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
        let params = self.params.unwrap_or_default();
        [&self.opening(id), params, Self::CLOSING].concat()
    }

    /// What follows the params.
    pub const CLOSING: &'static [u8] = b"}";

    /// The request's text up to its params.
    pub fn opening(&self, id: Option<u32>) -> SmallVec<[u8; 128]> {
        let mut out = SmallVec::from_slice(br#"{"jsonrpc":"2.0","#);
        if let Some(id) = id {
            out.extend_from_slice(br#""id":"#);
            out.extend_from_slice(itoa::Buffer::new().format(id).as_bytes());
            out.push(b',');
        }
        out.extend_from_slice(br#""method":"#);
        let _cannot_fail = serde_json::to_writer(&mut out, self.method);
        if self.params.is_some() {
            out.extend_from_slice(br#","params":"#);
        }
        out
    }
}
