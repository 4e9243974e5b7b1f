//! What a service inside the gateway implements.

use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Gate, Request};
use crate::jsonrpc::Outcome;
use crate::telemetry::TraceContext;

/// The header that counts how often a task has been handed on.
pub const HOPS: HeaderName = HeaderName::from_static("x-delegation-hops");

/// What a call offers a built-in service.
#[derive(Default)]
pub struct Occasion {
    /// The name of the endpoint that it came to.
    pub endpoint: String,
    /// Where reports of progress go, if they are wanted.
    pub progress: Option<mpsc::Sender<String>>,
    /// Its place in a trace.
    pub trace: Option<Box<TraceContext>>,
    /// How often the work that it is part of has been handed from agent to agent.
    pub hops: usize,
    /// What is the same in a repeat of the message that has brought it, if the protocol has such.
    pub message: OnceLock<String>,
    /// What can call it off before it is sent.
    pub gate: Option<Gate>,
    /// Whether its result may be shown to `service_agent`'s model.
    pub is_for_model: bool,
    /// What the client makes of tasks.
    pub tasks: Tasks,
    /// Whether the client can put a question to its user.
    pub can_elicit: bool,
    /// The task that stands for the call's work, if the service sets one.
    pub task: OnceLock<Value>,
}

/// What a client makes of MCP's tasks.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tasks {
    /// It does not know them.
    #[default]
    Unknown,
    /// It takes one for work that goes on.
    Taken,
    /// It is asking about one.
    Asked,
}

impl Occasion {
    /// That of a request with `headers` to `endpoint`.
    pub fn at(endpoint: &str, headers: &HeaderMap, trace: Option<Box<TraceContext>>) -> Self {
        // A count that cannot be read must not start a loop afresh.
        let count =
            |value: &HeaderValue| value.to_str().ok().and_then(|text| text.parse().ok()).unwrap_or(u8::MAX);
        let hops = headers.get_all(HOPS).iter().map(count).max().unwrap_or(0).into();
        Self { endpoint: endpoint.into(), trace, hops, ..Self::default() }
    }

    /// Reports progress, unless the client is behind or has left.
    pub fn report(&self, text: String) {
        let _is_dropped = self.progress.as_ref().map(|progress| progress.try_send(text));
    }
}

/// A service that runs in this process. It takes no place and has no deadline, so the calls that it makes
/// itself cannot starve. Dropping a call's future cancels it.
pub trait Builtin: Send + Sync {
    /// Runs a request whose params are valid and by name.
    fn call(&self, request: &Request<'_>) -> BoxFuture<'static, Outcome>;
}
