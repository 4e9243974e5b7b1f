//! The one call path: bind and validate, limit, send, record. Nothing else calls a backend's methods.

mod error;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

pub use error::CallError;
use error::{Advice, Cause};

use crate::backend::{Failure, Request};
use crate::catalog::Route;
use crate::identity::Caller;
use crate::jsonrpc::{self, ErrorObject, Outcome, Outgoing};
use crate::openrpc::Form;
use crate::tool::{Arguments, FormRule};

/// A call whose arguments are valid. Only `prepare` makes one.
pub struct Call {
    route: Arc<Route>,
    caller: Caller,
    arguments: Arguments,
}

impl Call {
    /// Binds and validates. After this the call borrows nothing, so it can outlive its request.
    pub fn prepare(
        route: &Arc<Route>,
        caller: &Caller,
        arguments: Option<&RawValue>,
    ) -> Result<Self, CallError> {
        let route = Arc::clone(route);
        match route.tool.bind(arguments) {
            Ok(arguments) => Ok(Self { route, caller: caller.clone(), arguments }),
            Err(problems) => Err(CallError::record(route, Cause::Arguments(problems))),
        }
    }

    /// Sends the call. The result is the backend's JSON text, untouched.
    pub async fn run(self) -> Result<Bytes, CallError> {
        match self.send_in_a_form_that_works().await {
            Ok(_) if self.route.tool.is_notification => {
                Ok(Bytes::from_static(br#""Sent. A notification has no reply.""#))
            }
            Ok(result) => {
                tracing::debug!(service = %self.route.service.name, tool = self.route.name, "call succeeded");
                Ok(result)
            }
            Err(cause) => Err(CallError::record(self.route, cause)),
        }
    }

    async fn send_in_a_form_that_works(&self) -> Result<Bytes, Cause> {
        let (tool, forms) = (&self.route.tool, &self.route.service.backend.forms);
        let (form, is_guess) = match tool.form {
            FormRule::Fixed(form) => (form, false),
            // Only a request that has params and a reply says anything about their form.
            FormRule::Guessed(guess) => {
                (forms.current(guess), !self.arguments.is_empty() && !tool.is_notification)
            }
        };
        let error = match self.send(form, is_guess).await? {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };

        let mut advice = Advice::default();
        if is_rejection(&error) && form == Form::ByPosition {
            advice.trimmed = tool.first_trimmed(&self.arguments).map(str::to_owned);
        }
        if is_guess && is_rejection(&error) && forms.switch_to(form.other()) {
            if !tool.is_read_only {
                advice.next_form = Some(form.other());
            } else {
                match Box::pin(self.send(form.other(), true)).await? {
                    // The form was not the trouble, and the first error says what is.
                    Err(second) if is_rejection(&second) => drop(forms.switch_to(form)),
                    outcome => return outcome.map_err(|error| Cause::Backend(error, Advice::default())),
                }
            }
        }
        Err(Cause::Backend(error, advice))
    }

    async fn send(&self, form: Form, is_guess: bool) -> Result<Outcome, Failure> {
        let Route { tool, service, .. } = &*self.route;
        let params = tool.encode(&self.arguments, form);
        let request = Request {
            message: Outgoing { method: &tool.method, params: params.as_deref() },
            caller: &self.caller,
            prefix: service.prefix.as_ref(),
            is_notification: tool.is_notification,
            is_repeatable: tool.is_read_only,
            timeout: tool.timeout,
        };
        let outcome = service.backend.send(&request).await?;
        if is_guess && outcome.is_ok() && service.backend.forms.confirm(form) {
            tracing::info!("service \"{}\": the backend takes params {form}", service.name);
        }
        Ok(outcome)
    }
}

/// Whether the backend refused the request as it was written.
fn is_rejection(error: &ErrorObject) -> bool {
    matches!(error.code, Some(jsonrpc::PARSE_ERROR | jsonrpc::INVALID_REQUEST | jsonrpc::INVALID_PARAMS))
}
