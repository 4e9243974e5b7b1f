//! What is recorded of each call and refusal.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::header::HeaderValue;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Pipeline;
use crate::catalog::Route;
use crate::identity::Caller;
use crate::text;

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Ok,
    /// The backend answered with an error, which may have a code.
    Error(Option<i64>),
    Invalid,
    Forbidden,
    UnknownTool,
    RateLimited,
    NotSent,
    Unknown,
    ReplyLost,
    Cancelled,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error(_) => "error",
            Self::Invalid => "invalid",
            Self::Forbidden => "forbidden",
            Self::UnknownTool => "unknown_tool",
            Self::RateLimited => "rate_limited",
            Self::NotSent => "not_sent",
            Self::Unknown => "unknown",
            Self::ReplyLost => "reply_lost",
            Self::Cancelled => "cancelled",
        }
    }
}

/// A call that was let through. It is recorded when this is dropped, so a cancelled one is too.
pub struct Record {
    pub route: Arc<Route>,
    pub caller: Caller,
    pub ending: Ending,
    pipeline: Arc<Pipeline>,
    started: Instant,
    /// Kept only for an audit log that wants them.
    arguments: Option<Box<RawValue>>,
    _in_flight: TaskTrackerToken,
}

impl Record {
    pub fn begin(
        pipeline: &Arc<Pipeline>,
        route: &Arc<Route>,
        caller: &Caller,
        arguments: Option<&RawValue>,
    ) -> Self {
        let is_kept = pipeline.audit.as_ref().is_some_and(|audit| audit.has_arguments);
        Self {
            route: Arc::clone(route),
            caller: caller.clone(),
            ending: Ending::Cancelled,
            pipeline: Arc::clone(pipeline),
            started: Instant::now(),
            arguments: arguments.filter(|_| is_kept).map(RawValue::to_owned),
            _in_flight: pipeline.in_flight.token(),
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let (Route { service, tool, .. }, outcome) = (&*self.route, self.ending.name());
        tracing::debug!(service = service.name.as_str(), tool = tool.name, outcome, "call");
        let Some(audit) = &self.pipeline.audit else { return };
        let code = if let Ending::Error(code) = self.ending { code } else { None };
        let milliseconds = self.started.elapsed().as_micros() as f64 / 1000.0;
        let what = json!({
            "service": service.name.as_str(),
            "tool": tool.name,
            "method": tool.method,
            "outcome": outcome,
            "code": code,
            "duration_ms": milliseconds,
        });
        audit.write(fields(Some(&self.caller), self.caller.address, what), self.arguments.as_deref());
    }
}

impl Pipeline {
    /// Records a call that was turned away before its arguments were read.
    pub(super) fn record_refusal(&self, caller: &Caller, service: &str, tool: &str, ending: Ending) {
        let (tool, outcome) = (text::clip(tool, 200), ending.name());
        tracing::debug!(service, ?tool, outcome, "call");
        self.audit_refusal(
            Some(caller),
            caller.address,
            || json!({"service": service, "tool": tool, "outcome": outcome}),
        );
    }

    /// Records a request that was turned away for its credential or its origin.
    pub fn record_stranger(&self, address: Option<IpAddr>, path: &str, reason: &str) {
        tracing::debug!(?address, reason, "a request was refused");
        let what = || json!({"path": text::clip(path, 200), "outcome": "unauthenticated", "reason": reason});
        self.audit_refusal(None, address, what);
    }

    /// Refusals cost their senders nothing, so only so many get a line each, lest they fill the disk.
    fn audit_refusal(&self, caller: Option<&Caller>, address: Option<IpAddr>, what: impl FnOnce() -> Value) {
        let Some(audit) = &self.audit else { return };
        let owner = caller.map(|caller| caller.owner().clone()).unwrap_or_default();
        match audit.keeps_up() && self.refusals.count(&owner, Self::RECORDED_REFUSALS).is_ok() {
            true => audit.write(fields(caller, address, what()), None),
            false => audit.skip(),
        }
    }
}

/// Who, and then the members of `what`. Those without a value are left out.
fn fields(caller: Option<&Caller>, address: Option<IpAddr>, what: Value) -> Map<String, Value> {
    fn text(value: Option<&HeaderValue>) -> Option<Cow<'_, str>> {
        value.map(|value| String::from_utf8_lossy(value.as_bytes()))
    }
    let [context, _, user] = caller.map(Caller::header_values).unwrap_or_default().map(text);
    let who = json!({"credential": caller.and_then(Caller::source), "user": user, "context": context, "address": address});
    let members = [who, what].into_iter().flat_map(|object| match object {
        Value::Object(members) => members,
        _ => Map::new(),
    });
    members.filter(|(_, value)| !value.is_null()).collect()
}
