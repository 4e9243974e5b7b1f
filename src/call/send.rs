//! Sending a valid call, in the form that its backend takes.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::error::{Advice, Cause};
use super::{CallError, Ending, Record, Via};
use crate::backend::{Occasion, Request};
use crate::budget::Lease;
use crate::catalog::Route;
use crate::jsonrpc::{self, ErrorObject, Outgoing};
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

    /// Sends the call. A result is the backend's JSON text, untouched. The lease is its share of the service's
    /// buffered bytes, to be kept as long as the reply that is made of it.
    pub async fn run(mut self) -> (Result<Bytes, CallError>, Lease) {
        let mut lease = Lease::default();
        let answer = self.send_in_a_form_that_works(&mut lease).await;
        self.record.ending = Ending::Ok;
        let outcome = match answer {
            Ok(_) if self.is_notification() && self.via == Via::Mcp => {
                Ok(r#""Sent. A notification has no reply.""#.into())
            }
            Ok(_) if self.is_notification() => Ok("null".into()),
            answer => answer.map_err(|cause| CallError::new(&mut self.record, cause)),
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

    async fn send_in_a_form_that_works(&self, lease: &mut Lease) -> Result<Bytes, Cause> {
        let (tool, forms) = (&self.route().tool, &self.route().service.backend.forms);
        let (form, is_guess) = match tool.form {
            FormRule::Fixed(form) => (form, false),
            // Only a request that has params and a reply says anything about their form.
            FormRule::Guessed(guess) => {
                (forms.current(guess), !self.arguments.is_empty() && !self.is_notification())
            }
        };
        let first = self.send(form, is_guess, lease).await;
        let is_rejected = matches!(&first, Err(Cause::Backend(error, _)) if is_rejection(error));
        // A form that the gateway switched to is on trial, and some backends crash on the wrong one.
        let fails_trial = tool.form != FormRule::Guessed(form) && first.as_ref().is_err_and(is_crash);
        let has_switched = is_guess && (is_rejected || fails_trial) && forms.switch_to(form.other());

        if has_switched && tool.is_read_only {
            match Box::pin(self.send(form.other(), true, lease)).await {
                // The form was not the trouble, and the first error says what is.
                Err(Cause::Backend(error, _)) if is_rejection(&error) => drop(forms.switch_to(form)),
                Err(cause) if is_crash(&cause) => drop(forms.switch_to(form)),
                second => return second,
            }
        }
        first.map_err(|mut cause| {
            if let Cause::Backend(_, advice) = &mut cause {
                let trimmed =
                    tool.first_trimmed(&self.arguments).filter(|_| is_rejected && form == Form::ByPosition);
                advice.trimmed = trimmed.map(str::to_owned);
                advice.next_form = (has_switched && is_rejected && !tool.is_read_only).then(|| form.other());
            }
            cause
        })
    }

    async fn send(&self, form: Form, is_guess: bool, lease: &mut Lease) -> Result<Bytes, Cause> {
        let Route { tool, service, .. } = self.route();
        let params = tool.encode(&self.arguments, form);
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
        let outcome = service.backend.send(&request, lease).await?;
        if is_guess && outcome.is_ok() && service.backend.forms.confirm(form) {
            tracing::info!("service \"{}\": the backend takes params {form}", service.name);
        }
        outcome.map_err(|error| Cause::Backend(error, Advice::default()))
    }
}

/// Whether the backend refused the request as it was written.
fn is_rejection(error: &ErrorObject) -> bool {
    matches!(error.code, Some(jsonrpc::PARSE_ERROR | jsonrpc::INVALID_REQUEST | jsonrpc::INVALID_PARAMS))
}

/// Whether the backend broke down over the request, as opposed to answering it.
fn is_crash(cause: &Cause) -> bool {
    match cause {
        Cause::Backend(error, _) => error.code == Some(jsonrpc::INTERNAL_ERROR),
        Cause::Transport(failure) => matches!(failure.fault, Fault::Status(..) | Fault::Garbled(_)),
        Cause::Arguments(_) => false,
    }
}
