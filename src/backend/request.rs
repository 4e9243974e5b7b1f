//! A request to a backend, and how to send it.

use std::time::Duration;

use hyper::header::HeaderValue;

use super::Gate;
use crate::identity::Caller;
use crate::jsonrpc::Outgoing;
use crate::telemetry::TraceContext;

/// One request to a backend.
pub struct BackendRequest<'a> {
    /// The method and params.
    pub message: Outgoing<'a>,
    /// What goes with it over HTTP. A stream carries none of that.
    pub http: HttpParts<'a>,
    /// Whether it may be sent twice.
    pub kind: RequestKind,
    /// How its reply is waited for.
    pub reply: Awaited,
    /// How long it may take, waiting and connecting included.
    pub timeout: Duration,
    /// What can call it off before it is sent.
    pub gate: Option<&'a Gate>,
}

/// The path and headers of a request.
pub struct HttpParts<'a> {
    /// The path to post it to, in place of the backend's own.
    pub path: Option<&'a str>,
    /// On whose behalf it is sent.
    pub caller: &'a Caller,
    /// The route by which the call came.
    pub prefix: Option<&'a HeaderValue>,
    /// Its place in a trace.
    pub trace: Option<&'a TraceContext>,
}

/// What running a request does.
#[derive(Clone, Copy, PartialEq)]
pub enum RequestKind {
    /// It may change something, so it goes at most once.
    Write,
    /// Running it twice does no harm.
    Read,
    /// It is the gateway's own look at the backend, which neither queue nor breaker holds back.
    Probe,
}

/// How a request's reply is waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    /// By itself.
    Alone,
    /// With others that are held until all have come, so it must not wait for their room.
    InBatch,
    /// Not at all. The request is a notification, and its outcome an empty result.
    Never,
}

impl<'a> BackendRequest<'a> {
    /// The gateway's own `rpc.discover`.
    pub(super) fn discovery(caller: &'a Caller, timeout: Duration) -> Self {
        Self {
            message: Outgoing {
                method: "rpc.discover",
                params: None,
            },
            http: HttpParts {
                path: None,
                caller,
                prefix: None,
                trace: None,
            },
            kind: RequestKind::Probe,
            reply: Awaited::Alone,
            timeout,
            gate: None,
        }
    }

    /// Whether it is sent without an id.
    pub fn is_notification(&self) -> bool {
        self.reply == Awaited::Never
    }

    pub(super) fn is_probe(&self) -> bool {
        self.kind == RequestKind::Probe
    }
}
