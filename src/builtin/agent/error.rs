//! Why a play cannot be started, found or changed.

use crate::call::Refusal;
use crate::jsonrpc::{self, ErrorObject};
use crate::store;
use crate::support::text;

/// A request about a play has failed. A play that fails is no such error, but a play with that status.
#[derive(Debug, thiserror::Error)]
pub enum PlayError {
    /// The caller has no play with this id.
    #[error("The play {} is not found", text::excerpt(.0))]
    NotFound(String),
    /// The request does not fit the play as it is. Nothing has changed.
    #[error("{0}")]
    Invalid(String),
    /// The caller's context has this many plays running. Nothing was run.
    #[error("This context has {} running, which is its limit (agent.max_plays); try again later", text::count(*.0, "play"))]
    AtQuota(usize),
    /// The gateway cannot run a play now. Nothing was run.
    #[error("{0}")]
    Unavailable(String),
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// The play with this id, or its journal, was written by a later version.
    #[error("The play {0} cannot be read by this version")]
    Unreadable(String),
    /// The play runs, but cannot be shown.
    #[error("{cause}. The play {sid} has begun, so do not start it again")]
    Begun {
        /// The play's id.
        sid: String,
        /// Why it cannot be shown.
        cause: Box<PlayError>,
    },
    /// The call path has turned the request away.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<&PlayError> for ErrorObject {
    fn from(error: &PlayError) -> Self {
        Self::new(jsonrpc::SERVER_ERROR, error.to_string())
    }
}
