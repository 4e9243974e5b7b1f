//! The last message of an exchange, and quoting a result into it.

use bytes::Bytes;

use super::ReplyStatus;
use crate::jsonrpc::{PART_BYTES, Payload, raw};

/// How a result's JSON is written into a reply.
#[derive(Clone, Copy)]
pub enum Quoting {
    /// As itself, on one line.
    Json,
    /// As the inside of a string.
    Escaped,
}

impl Quoting {
    /// Appends `json`, which may be cut anywhere.
    pub fn push(self, out: &mut Vec<u8>, json: &[u8]) {
        match self {
            Self::Json => raw::push_one_line(out, json),
            Self::Escaped => raw::push_escaped(out, json),
        }
    }

    /// `json`, of which each part is quoted only as it is sent.
    fn lazily(self, json: &Bytes) -> Payload {
        let length = match self {
            Self::Json => json.len(),
            Self::Escaped => raw::escaped_length(json),
        };
        let mut rest = json.clone();
        let parts = std::iter::from_fn(move || {
            let json = rest.split_to(rest.len().min(PART_BYTES));
            let mut part = Vec::with_capacity(json.len() + json.len() / 4);
            self.push(&mut part, &json);
            (!part.is_empty()).then(|| part.into())
        });
        Payload::lazy(length, parts)
    }
}

/// `text` with `json` at each of the offsets in `gaps`, which are in order. Any reservation of `json` lasts until
/// the last part has been made.
pub fn with_gaps(text: &Bytes, json: &Bytes, gaps: &[(usize, Quoting)]) -> Payload {
    let mut pieces = Vec::new();
    let mut done = 0;
    for &(offset, quoting) in gaps {
        pieces.push(text.slice(done..offset).into());
        pieces.push(quoting.lazily(json));
        done = offset;
    }
    pieces.push(text.slice(done..).into());
    Payload::chain(pieces)
}

/// The last message of an exchange.
pub struct Reply {
    /// Its text.
    pub payload: Payload,
    /// How it is marked, if it is all of its exchange and tells of a refusal.
    pub status: Option<Box<ReplyStatus>>,
}

impl<T: Into<Payload>> From<T> for Reply {
    fn from(payload: T) -> Self {
        Self {
            payload: payload.into(),
            status: None,
        }
    }
}
