//! Sending a valid call.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::error::{Advice, Cause};
use super::{CallError, Ending, Record, Via};
use crate::backend::{Occasion, Request};
use crate::budget::Lease;
use crate::catalog::Route;
use crate::jsonrpc::{ErrorObject, Outgoing};
use crate::net::Fault;
use crate::openrpc::Form;
use crate::telemetry::TraceContext;
use crate::tool::{Arguments, FormRule};

/// A call whose arguments are valid. Only `Pipeline::prepare` makes one.
pub struct Call {
    /// What it offers a built-in service.
    pub occasion: Option<Arc<Occasion>>,
    pub(super) record: Record,
    pub(super) arguments: Arguments,
    pub(super) via: Via,
    pub(super) is_batched: bool,
}

impl Call {
    /// Its tool and service.
    pub fn route(&self) -> &Route {
        &self.record.subject
    }

    /// Sends the call. A result is the backend's JSON text. The lease is its share of the service's buffered
    /// bytes, to be kept as long as the reply that is made of it.
    pub async fn run(mut self) -> (Result<Bytes, CallError>, Lease) {
        let mut lease = Lease::default();
        let answer = self.send(&mut lease).await;
        self.record.ending = Ending::Ok;
        let outcome = match answer {
            Ok(_) if self.is_notification() && self.via == Via::Mcp => {
                Ok(r#""Sent. A notification has no reply.""#.into())
            }
            Ok(_) if self.is_notification() => Ok("null".into()),
            Ok(result) => Ok(result),
            Err(cause) => {
                let advice = self.advise(&cause);
                Err(CallError::new(&mut self.record, cause, advice))
            }
        };
        (outcome, lease)
    }

    /// The place in a trace under which its own calls belong.
    pub fn trace(&self) -> Option<Box<TraceContext>> {
        self.record.trace.clone()
    }

    /// Sends the call, for a caller inside the gateway.
    pub async fn outcome(self) -> Result<Box<RawValue>, CallError> {
        let (outcome, _lease) = self.run().await;
        outcome.map(|json| serde_json::from_slice(&json).unwrap_or_else(|_| RawValue::NULL.to_owned()))
    }

    fn is_notification(&self) -> bool {
        self.route().tool.is_notification || self.via == Via::Notification
    }

    /// Whether its reply says anything about a form of params that nothing has stated.
    fn tries_assumed_form(&self) -> bool {
        matches!(self.route().tool.form, FormRule::Assumed(_))
            && !self.arguments.is_empty()
            && !self.is_notification()
    }

    async fn send(&self, lease: &mut Lease) -> Result<Bytes, Cause> {
        let Route { tool, service, .. } = self.route();
        let params = tool.encode(&self.arguments, tool.form.form());
        let request = Request {
            message: Outgoing { method: &tool.method, params: params.as_deref() },
            caller: &self.record.caller,
            prefix: service.prefixes[usize::from(self.via != Via::Mcp)].as_ref(),
            path: service.path.as_deref(),
            trace: self.record.trace.as_deref(),
            occasion: self.occasion.as_ref(),
            is_notification: self.is_notification(),
            is_batched: self.is_batched,
            is_repeatable: tool.is_read_only,
            is_probe: false,
            timeout: tool.timeout,
        };
        let result = service.backend.send(&request, lease).await?.map_err(Cause::Backend)?;
        if self.tries_assumed_form() {
            service.backend.note_params_taken();
        }
        Ok(result)
    }

    /// What the caller or the operator could change. The gateway changes nothing by itself: a backend that has
    /// rejected a value may read the same params in another form as a different call.
    fn advise(&self, cause: &Cause) -> Advice {
        let Route { tool, service, .. } = self.route();
        let is_rejected = match cause {
            Cause::Backend(_) => true,
            Cause::Transport(failure) => {
                matches!(&failure.fault, Fault::Status(status, _) if matches!(status.as_u16(), 400 | 422 | 500))
            }
            Cause::Arguments(_) => false,
        };
        let is_malformed = matches!(cause, Cause::Backend(error) if ErrorObject::is_about_the_request(error));
        let form = tool.form.form();
        Advice {
            trimmed: tool
                .first_trimmed(&self.arguments)
                .filter(|_| is_malformed && form == Form::ByPosition)
                .map(str::to_owned),
            unproven_form: (is_rejected && self.tries_assumed_form() && !service.backend.has_taken_params())
                .then_some(form),
        }
    }
}
