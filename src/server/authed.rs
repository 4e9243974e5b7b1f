//! A request whose caller is known.

use std::sync::Arc;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::http::request::Parts;

use super::body::{HttpError, Response};
use super::{HttpServer, oauth};
use crate::catalog::{Catalog, Endpoint, Unavailable};
use crate::identity::{Caller, Presented};
use crate::mcp::Status;
use crate::telemetry::TraceContext;

pub struct AuthedRequest<'a> {
    pub server: &'a Arc<HttpServer>,
    /// The one that let the caller in.
    pub catalog: &'a Catalog,
    pub head: &'a Parts,
    pub presented: Presented<'a>,
    pub caller: Caller,
}

impl AuthedRequest<'_> {
    /// The endpoint called `name`.
    pub async fn endpoint(&self, name: &str, is_mcp: bool) -> Result<Arc<Endpoint>, HttpError> {
        self.server.gateway.catalog.entry_for(self.catalog, name, &self.caller, is_mcp).await.map_err(
            |cause| {
                let message = match cause {
                    Unavailable::Unknown(message) => return HttpError::new(StatusCode::NOT_FOUND, message),
                    // The cause names files and addresses, which are the operator's business once there are other callers.
                    _ if self.caller.is_authenticated() => {
                        "The service is not loaded; the gateway's log says why".into()
                    }
                    cause => cause.to_string(),
                };
                HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, 1.into())
            },
        )
    }

    /// Waits until a reload has taken away what let the caller in.
    pub fn revoked(&self) -> impl Future<Output = ()> + Send + use<> {
        self.server.gateway.catalog.revoked(self.presented, &self.caller)
    }

    pub fn trace(&self) -> Option<Box<TraceContext>> {
        TraceContext::in_headers(&self.head.headers).map(Box::new)
    }

    /// A JSON-RPC reply under `status`, with the header that goes with that.
    pub fn reply(&self, status: Status, reply: Bytes) -> Response {
        let under = |status| HttpError::with_reply(status, reply);
        Response::from(match status {
            Status::Ok => under(StatusCode::OK),
            Status::BadRequest => under(StatusCode::BAD_REQUEST),
            Status::NotFound => under(StatusCode::NOT_FOUND),
            Status::Forbidden(scopes) => {
                let challenge =
                    oauth::challenge(&self.catalog.settings, self.head, Some("insufficient_scope"), &scopes);
                under(StatusCode::FORBIDDEN).with(WWW_AUTHENTICATE, challenge)
            }
            Status::TooMany(seconds) => {
                under(StatusCode::TOO_MANY_REQUESTS).with(RETRY_AFTER, seconds.into())
            }
            Status::Unavailable => under(StatusCode::SERVICE_UNAVAILABLE),
        })
    }
}
