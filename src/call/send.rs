//! Sending a valid call.

use std::sync::Arc;
use std::time::Duration;

use super::error::Cause;
use super::{CallError, Ending, Record};
use crate::catalog::Route;
use crate::jsonrpc::ErrorObject;
use crate::support::budget::Reservation;
use crate::telemetry::TraceContext;
use crate::tool::Arguments;
use crate::upstream::{CallContext, Output, UpstreamCall, Via};

/// A call whose arguments are valid. Only `Pipeline::prepare` leads to one.
pub struct Call<A = Arguments> {
    pub(super) context: Option<Arc<CallContext>>,
    pub(super) record: Record,
    pub(super) arguments: A,
    pub(super) via: Via,
    pub(super) reservation: Reservation,
    /// What validation has taken of its time.
    pub(super) time_spent: Duration,
}

impl<A> Call<A> {
    /// Its tool and service.
    pub fn route(&self) -> &Route {
        &self.record.subject
    }

    /// Gives it the context that `make` builds from its place in a trace, if its upstream wants one.
    pub fn offer_context(&mut self, make: impl FnOnce(Option<Box<TraceContext>>) -> CallContext) {
        if self.route().service.upstream.wants_context() {
            self.context = Some(make(self.record.trace.clone()).into());
        }
    }
}

impl Call {
    /// Sends the call to its upstream, and records how it ended.
    pub async fn run(mut self) -> Result<Output, CallError> {
        let Route { tool, service, .. } = &*self.record.subject;
        let call = UpstreamCall {
            tool,
            arguments: self.arguments,
            caller: &self.record.caller,
            via: self.via,
            reservation: self.reservation,
            time_spent: self.time_spent,
            trace: self.record.trace.as_deref(),
            context: self.context.as_ref(),
        };
        let mut answer = service.upstream.call(call).await;
        if let Ok(output) = &mut answer {
            output.result_budget = output.result_budget.or(service.result_budget);
        }
        self.record.ending = Ending::Ok;
        answer.map_err(|error| CallError::new(&mut self.record, Cause::Upstream(error)))
    }

    /// Records `work` as this call. It is for a typed API that does what the tool would, under the same admission.
    pub async fn run_as<T, E>(mut self, work: impl Future<Output = Result<T, E>>) -> Result<T, E>
    where
        for<'a> &'a E: Into<ErrorObject>,
    {
        let done = work.await;
        self.record.ending = Ending::Ok;
        if let Err(error) = &done {
            self.record.end_with(&error.into());
        }
        done
    }
}
