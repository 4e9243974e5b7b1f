//! A failed call, in words that tell a model what to do next.

use std::fmt;
use std::sync::Arc;

use crate::backend::{Delivery, Failure, Fault};
use crate::catalog::Route;
use crate::jsonrpc::ErrorObject;
use crate::openrpc::Form;

/// Why a call has no result.
pub struct CallError {
    route: Arc<Route>,
    cause: Box<Cause>,
}

pub enum Cause {
    /// The caller may not use the tool.
    Forbidden,
    /// The gateway refused the arguments.
    Arguments(String),
    /// The backend answered with an error.
    Backend(ErrorObject, Advice),
    /// The backend did not answer.
    Transport(Failure),
}

/// What the gateway knows about a backend's rejection.
#[derive(Default)]
pub struct Advice {
    /// The first optional argument that was left off the list.
    pub trimmed: Option<String>,
    /// The form that the gateway has switched to.
    pub next_form: Option<Form>,
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self::Transport(failure)
    }
}

impl CallError {
    /// Logs the failure, without arguments or a backend's message, which may hold a caller's secrets.
    pub(super) fn record(route: Arc<Route>, cause: Cause) -> Self {
        let (service, tool) = (route.service.name.as_str(), route.name.as_str());
        match &cause {
            Cause::Forbidden => tracing::debug!(service, tool, "call refused for its caller"),
            Cause::Arguments(_) => tracing::debug!(service, tool, "call refused for its arguments"),
            Cause::Backend(error, _) => {
                tracing::debug!(service, tool, code = error.code, "call returned an error")
            }
            Cause::Transport(Failure { fault, .. }) => {
                tracing::warn!(service, tool, "the backend {}", fault.for_log());
            }
        }
        Self { route, cause: cause.into() }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Route { name, tool, service, .. } = &*self.route;
        match &*self.cause {
            Cause::Forbidden => write!(f, "{name}: this caller may not use the tool"),
            Cause::Arguments(problems) => write!(f, "{name}: {problems}. Expected: {name}{}", tool.signature),
            Cause::Backend(error, advice) => {
                write!(f, "{name}: the service returned {error}")?;
                if let Some(key) = &advice.trimmed {
                    write!(f, "\nSome backends need their optional params too: try giving {key}.")?;
                }
                if let Some(form) = advice.next_form {
                    write!(
                        f,
                        "\nThe backend may want its params in the other form. The next call will send them {form}, so try again."
                    )?;
                }
                Ok(())
            }
            Cause::Transport(Failure { fault, delivery }) => {
                let next = match (fault, delivery) {
                    (_, Delivery::NotSent) => "The call was not sent, so it is safe to try again later.",
                    (Fault::TooLarge(_), _) if tool.is_read_only => "Ask for less at a time.",
                    (_, Delivery::Unknown) if tool.is_read_only => {
                        "The method only reads, so it is safe to try again."
                    }
                    (_, Delivery::Unknown) => {
                        "The outcome is unknown: the call may have run. Check before you repeat it."
                    }
                };
                write!(f, "{name}: the backend of \"{}\" {fault}. {next}", service.name)
            }
        }
    }
}
