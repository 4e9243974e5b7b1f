//! Why a request got no reply, and how far it got.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::text;

/// What went wrong. Each text follows the words "the backend".
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// There is no connection.
    #[error("cannot be reached at {address}: {cause}")]
    Unreachable {
        /// Where it should be.
        address: String,
        /// What the system said.
        cause: String,
    },
    /// Its calls in flight and their queue are at their bounds.
    #[error("has too many calls waiting")]
    Busy,
    /// The deadline passed.
    #[error("did not answer within {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    /// The connection ended.
    #[error("closed the connection before it answered ({0})")]
    Disconnected(String),
    /// The reply is not JSON-RPC.
    #[error("sent a garbled reply: {0}")]
    Garbled(String),
    /// An HTTP error with no JSON-RPC reply in it.
    #[error("answered HTTP {0}: {1}")]
    Status(hyper::StatusCode, String),
    /// The reply passed the size limit.
    #[error("sent a reply larger than the limit of {}", text::size(*.0))]
    TooLarge(usize),
}

impl Fault {
    /// The text without what the backend sent, which may repeat a caller's arguments.
    pub fn for_log(&self) -> String {
        match self {
            Self::Garbled(_) => "sent a garbled reply".into(),
            Self::Status(status, _) => format!("answered HTTP {status}"),
            other => text::printable(&other.to_string()),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Disconnected(error.to_string()))
    }
}

/// How far a failed request got, which decides whether it may be sent again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Delivery {
    /// No byte left the gateway.
    NotSent,
    /// The backend may have run it.
    Unknown,
}

/// A request that got no reply.
#[derive(Debug)]
pub struct Failure {
    /// What went wrong.
    pub fault: Fault,
    /// How far it got.
    pub delivery: Delivery,
}

/// Where a transport keeps a request's `Delivery` up to date, so that it is known after a time-out too.
#[derive(Default)]
pub struct Tracker(AtomicBool);

impl Tracker {
    /// The latest state.
    pub fn get(&self) -> Delivery {
        if self.0.load(Ordering::Relaxed) { Delivery::Unknown } else { Delivery::NotSent }
    }

    pub(super) fn set(&self, delivery: Delivery) {
        self.0.store(delivery == Delivery::Unknown, Ordering::Relaxed);
    }
}
