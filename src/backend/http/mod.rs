//! JSON-RPC over HTTP POST.

mod client;
mod connection;
mod pool;

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use hyper::Method;

pub use client::{HttpClient, HttpResponse};

use super::secrets::Secrets;
use super::{Fault, MAX_ID, MAX_REPLY_BYTES, Request, Tracker};
use crate::config::IdentityHeaders;
use crate::jsonrpc::{Incoming, Outcome};

pub struct HttpBackend {
    pub client: HttpClient,
    pub secrets: Secrets,
    identity_headers: IdentityHeaders,
    requests: AtomicU32,
}

impl HttpBackend {
    pub fn new(client: HttpClient, url: Option<&url::Url>, identity_headers: &IdentityHeaders) -> Self {
        let secrets = Secrets::of(client.headers(), url);
        Self { client, secrets, identity_headers: identity_headers.clone(), requests: AtomicU32::new(0) }
    }

    pub async fn send(&self, request: &Request<'_>, tracker: &Tracker) -> Result<Outcome, Fault> {
        let id =
            (!request.is_notification).then(|| 1 + self.requests.fetch_add(1, Ordering::Relaxed) % MAX_ID);
        let make = || {
            let mut http = self.client.request(Method::POST, request.message.encode(id).into());
            request.caller.write_headers(http.headers_mut(), &self.identity_headers);
            if let Some(prefix) = request.prefix {
                http.headers_mut().insert(&self.identity_headers.prefix, prefix.clone());
            }
            http
        };
        let mut response = self.client.send(make, tracker).await?;
        let body = response.bytes(MAX_REPLY_BYTES).await?;

        // Some servers send errors with a 4xx or 5xx status, so a sound body counts whatever the status.
        let cause = match Incoming::parse(&body) {
            Incoming::Reply(answered, outcome) if answered.is_none() || answered == id => return Ok(outcome),
            _ if !response.status.is_success() => {
                return Err(Fault::Status(response.status, self.secrets.excerpt(&body)));
            }
            _ if request.is_notification => return Ok(Ok(Bytes::new())),
            Incoming::Reply(..) => "its id is not that of the request",
            Incoming::Garbled(_, cause) => cause,
            Incoming::Request(_) | Incoming::Notification => "it is a request, not a reply",
        };
        Err(Fault::Garbled(format!("{cause}: {}", self.secrets.excerpt(&body))))
    }
}
