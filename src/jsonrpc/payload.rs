//! The text of a message on its way to a client. A long one is made part by part as the client reads it, so that an
//! unread one takes no more memory than what it is made of.

use bytes::Bytes;

use crate::support::budget;

/// A part of this size stays in the processor's cache, and needs no new pages from the kernel.
pub const PART_BYTES: usize = 64 << 10;

/// A message, or a part of one.
pub enum Payload {
    /// It is one piece of text already.
    Whole(Bytes),
    /// Its parts are made when they are asked for.
    Parts {
        /// Their bytes in all.
        length: usize,
        /// The parts.
        parts: Box<dyn Iterator<Item = Bytes> + Send>,
    },
}

impl Payload {
    /// Parts that have `length` bytes in all.
    pub fn lazy(length: usize, parts: impl Iterator<Item = Bytes> + Send + 'static) -> Self {
        Self::Parts {
            length,
            parts: Box::new(parts),
        }
    }

    /// `pieces`, one after another.
    pub fn chain(pieces: Vec<Self>) -> Self {
        let length = pieces.iter().map(Self::length).sum();
        Self::lazy(length, pieces.into_iter().flat_map(Self::into_parts))
    }

    /// The same as one text, if it is short.
    pub fn gathered(self) -> Self {
        match self {
            Self::Parts {
                length: ..=PART_BYTES,
                ..
            } => Self::Whole(self.into()),
            _ => self,
        }
    }

    /// The replies to a batch as one message. Without any, there is none.
    pub fn batch(replies: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut pieces = Vec::new();
        for reply in replies {
            pieces.push(if pieces.is_empty() { "[" } else { "," }.into());
            pieces.push(reply);
        }
        if pieces.is_empty() {
            return None;
        }
        pieces.push("]".into());
        Some(Self::chain(pieces))
    }

    /// Its bytes in all.
    pub fn length(&self) -> usize {
        match self {
            Self::Whole(text) => text.len(),
            Self::Parts { length, .. } => *length,
        }
    }

    /// Its parts.
    pub fn into_parts(self) -> Box<dyn Iterator<Item = Bytes> + Send> {
        match self {
            Self::Whole(text) => Box::new(std::iter::once(text)),
            Self::Parts { parts, .. } => parts,
        }
    }
}

impl From<Bytes> for Payload {
    fn from(text: Bytes) -> Self {
        Self::Whole(text)
    }
}

impl From<String> for Payload {
    fn from(text: String) -> Self {
        Self::Whole(text.into())
    }
}

impl From<&'static str> for Payload {
    fn from(text: &'static str) -> Self {
        Self::Whole(text.into())
    }
}

impl From<Payload> for Bytes {
    fn from(payload: Payload) -> Self {
        match payload {
            Payload::Whole(text) => text,
            Payload::Parts { parts, .. } => {
                let parts = Vec::from_iter(parts);
                // The parts hold their shares of budgets, which must last until the whole is written.
                budget::holding(parts.concat().into(), parts)
            }
        }
    }
}
