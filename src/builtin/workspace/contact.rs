//! Requests to a peer or the webhook. They go to its configured origin and follow no redirect.

use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};

use crate::config::{Contact, Settings};
use crate::identity::Caller;
use crate::net::{self, Failure, HttpClient, Secrets, Tracker, Trust};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 4 << 20;

pub struct Line {
    pub secrets: Secrets,
    pub timeout: Duration,
    client: HttpClient,
    identity: HeaderMap,
}

impl Line {
    /// One on which `contact` is told of `caller`, if it is marked for that.
    pub fn new(contact: &Contact, settings: &Settings, caller: &Caller) -> Self {
        let values = settings.identity_headers.all().into_iter().zip(caller.header_values());
        let identity = values.filter_map(|(name, value)| Some((name.clone(), value?.clone())));
        let identity = HeaderMap::from_iter(identity.filter(|_| contact.forward_identity));
        let mut headers = contact.headers.clone();
        identity.keys().for_each(|name| drop(headers.remove(name)));
        Self {
            secrets: Secrets::of(&headers, Some(&contact.url.0)),
            timeout: contact.timeout.map_or(TIMEOUT, |timeout| timeout.0),
            client: HttpClient::for_url(&contact.url.0, &headers, &Trust::new(contact.ca.as_ref())),
            identity,
        }
    }

    /// Gets `path`, as no one in particular.
    pub async fn get(&self, path: &str, headers: &HeaderMap) -> Result<(StatusCode, Bytes), net::Fault> {
        let exchange = async {
            let mut response = self.client.get(Some(path), headers).await?;
            Ok((response.head.status, response.bytes(MAX_REPLY_BYTES).await?))
        };
        net::within(self.timeout, exchange).await
    }

    /// Posts `body` once.
    pub async fn post(
        &self,
        path: Option<&str>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<(StatusCode, Bytes), Failure> {
        let tracker = Tracker::default();
        let add = |request: &mut net::HttpRequest| {
            [&self.identity, headers].iter().for_each(|all| request.headers(all))
        };
        let exchange = async {
            let mut response = self.client.post(path, body, add, &tracker).await?;
            Ok((response.head.status, response.bytes(MAX_REPLY_BYTES).await?))
        };
        net::within(self.timeout, exchange).await.map_err(|fault| Failure { fault, delivery: tracker.get() })
    }
}
