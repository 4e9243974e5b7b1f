//! JSON-RPC over HTTP POST.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};

use super::{MAX_ID, Request, Shared};
use crate::budget::Lease;
use crate::config::IdentityHeaders;
use crate::jsonrpc::{ErrorObject, Incoming, Outcome};
use crate::net::{Delivery, Fault, FieldName, HttpClient, HttpRequest, Secrets, Tracker};

pub struct HttpBackend {
    client: HttpClient,
    secrets: Secrets,
    /// Context, claims, user and prefix, each with the value from the settings for a call that has none.
    identity_headers: [(FieldName, Option<HeaderValue>); 4],
    authorization: FieldName,
    requests: AtomicU32,
    shared: Arc<Shared>,
}

impl HttpBackend {
    /// A backend that gets `headers` with every request, through the client that `connect` makes.
    pub fn new(
        shared: &Arc<Shared>,
        headers: &HeaderMap,
        secrets: Secrets,
        names: &IdentityHeaders,
        connect: impl FnOnce(&HeaderMap) -> HttpClient,
    ) -> Self {
        let mut headers = headers.clone();
        Self {
            identity_headers: names.all().map(|name| (name.into(), headers.remove(name))),
            client: connect(&headers).with_idle_timeout(shared.limits.idle_timeout),
            secrets,
            authorization: (&AUTHORIZATION).into(),
            requests: AtomicU32::new(0),
            shared: Arc::clone(shared),
        }
    }

    pub async fn send(
        &self,
        request: &Request<'_>,
        tracker: &Tracker,
        lease: &mut Lease,
    ) -> Result<Outcome, Fault> {
        let token = self.shared.token().await?;
        let id =
            (!request.is_notification).then(|| 1 + self.requests.fetch_add(1, Ordering::Relaxed) % MAX_ID);
        let add_headers = |http: &mut HttpRequest| {
            let [context, claims, user] = request.caller.header_values();
            for ((name, fallback), value) in
                self.identity_headers.iter().zip([context, claims, user, request.prefix])
            {
                value.or(fallback.as_ref()).into_iter().for_each(|value| http.header(name, value));
            }
            token.iter().for_each(|token| http.header(&self.authorization, &token.header));
        };
        let mut response = self.client.post(&request.message.encode(id), add_headers, tracker).await?;
        let status = response.head.status;
        if status == StatusCode::UNAUTHORIZED {
            self.shared.discard(token.as_ref());
        }
        let body = response.bytes_within(self.shared.limits.reply, Some((&self.shared.budget, lease))).await;
        if status.is_success() && matches!(body, Err(Fault::TooLarge(_) | Fault::NoRoom(_))) {
            tracker.set(Delivery::Answered);
        }
        let body = body?;
        let secrets = || self.secrets.and(token.as_ref().and_then(|token| token.header.to_str().ok()));

        // Some servers send errors with a 4xx or 5xx status. But a proxy's error page may be JSON too, so
        // under such a status only the id, or a code of JSON-RPC's own, shows that the backend answered.
        let is_ours =
            |outcome: &Outcome| status.is_success() || outcome.as_ref().is_err_and(ErrorObject::is_standard);
        let cause = match Incoming::parse(&body) {
            Incoming::Reply(answered, outcome)
                if answered.map_or_else(|| is_ours(&outcome), |_| answered == id) =>
            {
                return Ok(outcome.map_err(|error| secrets().hide_in_error(error)));
            }
            // It may be another caller's, so none of it is shown.
            Incoming::Reply(Some(_), _) if status.is_success() && !request.is_notification => {
                return Err(Fault::Garbled("its id is not that of the request".into()));
            }
            _ if !status.is_success() => return Err(Fault::Status(status, secrets().excerpt(&body))),
            _ if request.is_notification => return Ok(Ok(Bytes::new())),
            Incoming::Reply(..) => "it has no id",
            Incoming::Garbled(_, cause) => cause,
            Incoming::Request(_) | Incoming::Notification => "it has neither a result nor an error",
        };
        Err(Fault::Garbled(format!("{cause}: {}", secrets().excerpt(&body))))
    }

    /// Gets the file `name` from the folder of the RPC path, or else from the root.
    pub async fn get_beside(&self, name: &str, limit: usize) -> Result<Bytes, Fault> {
        let headers = self.shared.with_token(&HeaderMap::new()).await?;
        let get = async |folder: &str| {
            let mut response = self.client.get(Some(&format!("{folder}/{name}")), &headers).await?;
            let (status, body) = (response.head.status, response.bytes(limit).await?);
            if status.is_success() {
                return Ok(body);
            }
            let token = headers.get(AUTHORIZATION).and_then(|token| token.to_str().ok());
            Err(Fault::Status(status, self.secrets.and(token).excerpt(&body)))
        };
        let folder = self.client.path().rsplit_once('/').unwrap_or_default().0;
        match get(folder).await {
            Err(_) if !folder.is_empty() => get("").await,
            result => result,
        }
    }
}
