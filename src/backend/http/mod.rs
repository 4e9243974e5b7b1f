//! JSON-RPC over HTTP POST.

mod client;
mod connection;
mod pool;

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use hyper::header::{HeaderMap, HeaderValue};

pub use client::{HttpClient, HttpResponse, with_credentials};

use super::secrets::Secrets;
use super::{Fault, MAX_ID, MAX_REPLY_BYTES, Request, Tracker};
use crate::config::IdentityHeaders;
use crate::jsonrpc::{ErrorObject, Incoming, Outcome};
use client::{FieldName, HttpRequest};

pub struct HttpBackend {
    client: HttpClient,
    secrets: Secrets,
    /// Context, claims, user and prefix, each with the value from the settings for a call that has none.
    identity_headers: [(FieldName, Option<HeaderValue>); 4],
    requests: AtomicU32,
}

impl HttpBackend {
    /// A backend that gets `headers` with every request, through the client that `connect` makes.
    pub fn new(
        headers: &HeaderMap,
        secrets: Secrets,
        names: &IdentityHeaders,
        connect: impl FnOnce(&HeaderMap) -> HttpClient,
    ) -> Self {
        let mut headers = headers.clone();
        let identity_headers = names.all().map(|name| (name.into(), headers.remove(name)));
        Self { client: connect(&headers), secrets, identity_headers, requests: AtomicU32::new(0) }
    }

    pub async fn send(&self, request: &Request<'_>, tracker: &Tracker) -> Result<Outcome, Fault> {
        let id =
            (!request.is_notification).then(|| 1 + self.requests.fetch_add(1, Ordering::Relaxed) % MAX_ID);
        let add_identity = |http: &mut HttpRequest| {
            let [context, claims, user] = request.caller.header_values();
            for ((name, fallback), value) in
                self.identity_headers.iter().zip([context, claims, user, request.prefix])
            {
                value.or(fallback.as_ref()).into_iter().for_each(|value| http.header(name, value));
            }
        };
        let mut response = self.client.post(&request.message.encode(id), add_identity, tracker).await?;
        let (status, body) = (response.head.status, response.bytes(MAX_REPLY_BYTES).await?);

        // Some servers send errors with a 4xx or 5xx status. But a proxy's error page may be JSON too, so
        // under such a status only the id, or a code of JSON-RPC's own, shows that the backend answered.
        let is_ours =
            |outcome: &Outcome| status.is_success() || outcome.as_ref().is_err_and(ErrorObject::is_standard);
        let cause = match Incoming::parse(&body) {
            Incoming::Reply(answered, outcome)
                if answered.map_or_else(|| is_ours(&outcome), |_| answered == id) =>
            {
                return Ok(outcome.map_err(|error| self.secrets.hide_in_error(error)));
            }
            _ if !status.is_success() => return Err(Fault::Status(status, self.secrets.excerpt(&body))),
            _ if request.is_notification => return Ok(Ok(Bytes::new())),
            Incoming::Reply(..) => "its id is not that of the request",
            Incoming::Garbled(_, cause) => cause,
            Incoming::Request(_) | Incoming::Notification => "it has neither a result nor an error",
        };
        Err(Fault::Garbled(format!("{cause}: {}", self.secrets.excerpt(&body))))
    }

    /// Gets the file `name` from the folder of the RPC path, or else from the root.
    pub async fn get_beside(&self, name: &str, limit: usize) -> Result<Bytes, Fault> {
        let get = async |folder: &str| {
            let mut response = self.client.get(Some(&format!("{folder}/{name}")), &HeaderMap::new()).await?;
            let (status, body) = (response.head.status, response.bytes(limit).await?);
            if status.is_success() {
                Ok(body)
            } else {
                Err(Fault::Status(status, self.secrets.excerpt(&body)))
            }
        };
        let folder = self.client.path().rsplit_once('/').unwrap_or_default().0;
        match get(folder).await {
            Err(_) if !folder.is_empty() => get("").await,
            result => result,
        }
    }
}
