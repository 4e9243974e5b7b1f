//! A failed call, in words that tell a model what to do next.

use std::fmt;
use std::sync::Arc;

use super::{Ending, Record};
use crate::catalog::Route;
use crate::config::{Claim, Rate};
use crate::jsonrpc::ErrorObject;
use crate::net::{Delivery, Failure, Fault};
use crate::openrpc::Form;

/// Why a call was not made.
#[derive(thiserror::Error, Debug)]
pub enum Refusal {
    /// There is no such tool, or none for this caller.
    #[error("{0}")]
    Unknown(String),
    /// The caller's token lacks some of these claims.
    #[error("The tool needs a token with the scopes: {}", Vec::from_iter(.0.iter().map(Claim::as_str)).join(" "))]
    Scope(Vec<Claim>),
    /// The caller has used up its rate.
    #[error("Too many calls: the limit is {rate}. The call was not sent; try again in {seconds} s")]
    Limited {
        /// Its rate.
        rate: Rate,
        /// How long it must wait.
        seconds: u64,
    },
    /// The audit log cannot take the call.
    #[error("The gateway cannot write its audit log. The call was not sent; try again later")]
    Unrecorded,
    /// The arguments are not valid.
    #[error("{0}")]
    Arguments(CallError),
}

/// Why a call has no result.
pub struct CallError {
    route: Arc<Route>,
    cause: Box<Cause>,
}

pub enum Cause {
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
    /// Records the failure, without arguments or a backend's message, which may hold a caller's secrets.
    pub(super) fn new(record: &mut Record, cause: Cause) -> Self {
        let route = Arc::clone(&record.route);
        record.ending = match &cause {
            Cause::Arguments(_) => Ending::Invalid,
            Cause::Backend(error, _) => Ending::Error(error.code),
            Cause::Transport(Failure { fault, delivery }) => {
                // These come as fast as callers send, so a line for each would flood the log.
                if !matches!(fault, Fault::Paused(_) | Fault::Busy) {
                    let service = route.service.name.as_str();
                    tracing::warn!(service, tool = route.name, "the backend {}", fault.for_log());
                }
                match delivery {
                    Delivery::NotSent => Ending::NotSent,
                    Delivery::Unknown => Ending::Unknown,
                    Delivery::Answered => Ending::ReplyLost,
                }
            }
        };
        Self { route, cause: cause.into() }
    }
}

impl fmt::Debug for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Route { name, tool, service, .. } = &*self.route;
        match &*self.cause {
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
                    (Fault::TooLarge(_), _) if tool.is_read_only => "The call ran. Ask for less at a time.",
                    (_, Delivery::Unknown | Delivery::Answered) if tool.is_read_only => {
                        "The method only reads, so it is safe to try again."
                    }
                    (_, Delivery::Answered) => "The call ran, but its reply is lost. Do not repeat it.",
                    (_, Delivery::Unknown) => {
                        "The outcome is unknown: the call may have run. Check before you repeat it."
                    }
                };
                write!(f, "{name}: the backend of \"{}\" {fault}. {next}", service.name)
            }
        }
    }
}
