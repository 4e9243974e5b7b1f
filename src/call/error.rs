//! A failed call, in words that tell a model what to do next.

use std::fmt;
use std::sync::Arc;

use serde_json::json;
use serde_json::value::to_raw_value;

use super::{Ending, Record};
use crate::catalog::Route;
use crate::config::{Claim, Rate};
use crate::jsonrpc::{self, ErrorObject};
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

impl Refusal {
    /// The error for a program.
    pub fn object(&self) -> ErrorObject {
        let (code, data) = match self {
            Self::Unknown(_) => (jsonrpc::METHOD_NOT_FOUND, None),
            Self::Scope(_) => (jsonrpc::FORBIDDEN, None),
            Self::Limited { seconds, .. } => (jsonrpc::TOO_MANY_CALLS, Some(json!({"retry_after": seconds}))),
            Self::Unrecorded => (jsonrpc::INTERNAL_ERROR, Some(json!({"outcome": Ending::NotSent.name()}))),
            Self::Arguments(error) => return error.object(),
        };
        ErrorObject {
            data: data.and_then(|data| to_raw_value(&data).ok()),
            ..ErrorObject::new(code, self.to_string())
        }
    }
}

/// Why a call has no result.
pub struct CallError {
    route: Arc<Route>,
    ending: Ending,
    cause: Box<Cause>,
    advice: Advice,
}

pub enum Cause {
    /// The gateway refused the arguments.
    Arguments(String),
    /// The backend answered with an error.
    Backend(ErrorObject),
    /// The backend did not answer.
    Transport(Failure),
}

/// What the gateway knows about a backend's rejection.
#[derive(Default)]
pub struct Advice {
    /// The first optional argument that was left off the list.
    pub trimmed: Option<String>,
    /// The form in which the params went, if nothing says or has shown that the backend takes it.
    pub unproven_form: Option<Form>,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = &self.trimmed {
            write!(
                f,
                "\nSome backends need their optional params too: try giving {key}. The operator can have them sent as \
                 null, with the setting omitted = \"null\" or the flag --omitted null."
            )?;
        }
        if let Some(form) = self.unproven_form {
            let other = if form == Form::ByName { "by-position" } else { "by-name" };
            write!(
                f,
                "\nThe params were sent {form}, which the document does not state. If the values are right and every \
                 call fails, the operator needs the setting params = \"{other}\" or the flag --params {other}."
            )?;
        }
        Ok(())
    }
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self::Transport(failure)
    }
}

impl CallError {
    /// Records the failure, without arguments or a backend's message, which may hold a caller's secrets.
    pub(super) fn new(record: &mut Record, cause: Cause, advice: Advice) -> Self {
        match &cause {
            Cause::Arguments(_) => record.ending = Ending::Invalid,
            Cause::Backend(error) => (record.ending, record.code) = (Ending::Error, error.code),
            Cause::Transport(failure) => record.fail(failure),
        }
        Self { route: Arc::clone(&record.subject), ending: record.ending, cause: cause.into(), advice }
    }

    /// Whether the backend may have run the call without saying how it went.
    pub fn may_have_run(&self) -> bool {
        matches!(self.ending, Ending::Unknown | Ending::ReplyLost)
            || matches!(&*self.cause, Cause::Backend(error) if error.has_unknown_outcome())
    }

    /// Whether the backend gave no answer.
    pub fn is_unanswered(&self) -> bool {
        matches!(*self.cause, Cause::Transport(_))
    }

    /// The error for a script. One that no script would handle has the advice too, since a model will read it.
    pub fn object_with_advice(&self) -> ErrorObject {
        let mut error = self.object();
        if matches!(&*self.cause, Cause::Backend(own) if own.is_about_the_request()) {
            error.message += &self.advice.to_string();
        }
        error
    }

    /// The error for a program. A backend's own is unchanged, and the gateway's says how far the call got.
    pub fn object(&self) -> ErrorObject {
        match &*self.cause {
            Cause::Backend(error) => error.clone(),
            Cause::Arguments(_) => ErrorObject::new(jsonrpc::INVALID_PARAMS, self.to_string()),
            Cause::Transport(_) => ErrorObject {
                data: to_raw_value(&json!({"outcome": self.ending.name()})).ok(),
                ..ErrorObject::new(jsonrpc::INTERNAL_ERROR, self.to_string())
            },
        }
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
            Cause::Backend(error) if service.backend.is_builtin() => f.write_str(&error.message),
            Cause::Backend(error) => write!(f, "{name}: the service returned {error}{}", self.advice),
            Cause::Transport(Failure { fault, delivery }) => {
                let next = match (fault, delivery) {
                    (_, Delivery::NotSent) => "The call was not sent, so it is safe to try again later.",
                    (_, Delivery::Refused) => "The call was not run.",
                    (Fault::TooLarge(_), _) if tool.is_read_only => "The call ran. Ask for less at a time.",
                    (_, Delivery::Unknown | Delivery::Answered) if tool.is_read_only => {
                        "The method only reads, so it is safe to try again."
                    }
                    (_, Delivery::Answered) => "The call ran, but its reply is lost. Do not repeat it.",
                    (_, Delivery::Unknown) => {
                        "The outcome is unknown: the call may have run. Check before you repeat it."
                    }
                };
                let state = if matches!(fault, Fault::Unreachable { .. }) { "is down: it " } else { "" };
                write!(f, "{name}: the backend of \"{}\" {state}{fault}. {next}{}", service.name, self.advice)
            }
        }
    }
}
