//! A reply that leaves a large result out of its text, so that the result is quoted and copied only as it is sent.

use bytes::Bytes;

use super::ReplyStatus;
use crate::jsonrpc::raw;
use crate::support::budget::{self, Reservation};

/// A part of this much of a result stays in the processor's cache, and needs no new pages from the kernel.
pub const PART_BYTES: usize = 64 << 10;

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

    fn length(self, json: &[u8]) -> usize {
        match self {
            Self::Json => json.len(),
            Self::Escaped => raw::escaped_length(json),
        }
    }
}

/// The last message of an exchange.
pub struct Reply {
    text: Bytes,
    result: Bytes,
    /// The offsets in `text` at which `result` belongs, in order.
    gaps: Vec<(usize, Quoting)>,
    /// How it is marked, if it is all of its exchange and tells of a refusal.
    pub status: Option<Box<ReplyStatus>>,
}

impl Reply {
    pub(super) fn with_gaps(text: Bytes, result: Bytes, gaps: Vec<(usize, Quoting)>) -> Self {
        Self {
            text,
            result,
            gaps,
            status: None,
        }
    }

    /// This reply, which keeps `reservation` until its last part is dropped.
    pub(super) fn under(self, reservation: Reservation) -> Self {
        Self {
            text: reservation.attach(self.text),
            ..self
        }
    }

    /// Whether it is one piece of text already.
    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Its bytes in all.
    pub fn length(&self) -> usize {
        self.text.len()
            + self
                .gaps
                .iter()
                .map(|(_, quoting)| quoting.length(&self.result))
                .sum::<usize>()
    }

    /// Its parts, each made when it is asked for.
    pub fn into_parts(self) -> impl Iterator<Item = Bytes> + Send {
        let Self {
            text, result, gaps, ..
        } = self;
        let mut done = 0;
        let end = text.slice(gaps.last().map_or(0, |(offset, _)| *offset)..);
        let up_to_the_end = gaps.into_iter().flat_map(move |(offset, quoting)| {
            let before = text.slice(std::mem::replace(&mut done, offset)..offset);
            let mut rest = result.clone();
            [before].into_iter().chain(std::iter::from_fn(move || {
                let json = Some(rest.split_to(rest.len().min(PART_BYTES)))
                    .filter(|json| !json.is_empty())?;
                let mut part = Vec::with_capacity(json.len() + json.len() / 4);
                quoting.push(&mut part, &json);
                Some(part.into())
            }))
        });
        up_to_the_end.chain([end])
    }
}

impl From<Bytes> for Reply {
    fn from(text: Bytes) -> Self {
        Self::with_gaps(text, Bytes::new(), Vec::new())
    }
}

impl From<Reply> for Bytes {
    fn from(reply: Reply) -> Self {
        if reply.is_whole() {
            return reply.text;
        }
        let mut whole = Vec::with_capacity(reply.length());
        let with_reservation = reply.text.clone();
        for part in reply.into_parts() {
            whole.extend_from_slice(&part);
        }
        budget::holding(whole.into(), with_reservation)
    }
}
