//! Getting documents from a backend or a URL.

use std::time::Duration;

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;
use url::Url;

use super::http::HttpBackend;
use super::{Backend, Request, Wire};
use crate::config::BackendAddr;
use crate::identity::Caller;
use crate::jsonrpc::Outgoing;
use crate::net::{self, DOWNLOAD_TIMEOUT, Fault};
use crate::openrpc::MAX_DOCUMENT_BYTES;
use crate::support::budget::Reservation;
use crate::support::text;

const MAX_DOMAINS: usize = 256;
const MAX_DOMAIN_BYTES: usize = 64;

/// The text of a service's one document, or for each of its domains the name and the text or why there is none.
pub type Fetched = Vec<(Option<String>, Result<Bytes, String>)>;

pub(super) fn discovery(caller: &Caller, timeout: Duration) -> Request<'_> {
    Request {
        message: Outgoing { method: "rpc.discover", params: None },
        caller,
        prefix: None,
        path: None,
        trace: None,
        gate: None,
        is_notification: false,
        is_repeatable: true,
        is_probe: true,
        is_batched: false,
        timeout,
    }
}

impl Backend {
    /// The backend's own documents. One that `had_domains` loses them only by saying so, and not by a fault.
    pub async fn discover(&self, had_domains: bool) -> Result<Fetched, String> {
        let settings = &self.wiring.0;
        let may_have_domains = settings.path.is_none()
            && settings.replicas().iter().all(|replica| matches!(replica, BackendAddr::Unix(_)));
        let mut unreached = None;
        for http in self.http_replicas().filter(|_| may_have_domains) {
            match get(http, "/api/domains.json", MAX_DOCUMENT_BYTES).await.map(|list| domains_in(&list)) {
                Ok(domains) if !domains.is_empty() => return documents_of(http, domains).await,
                Err(fault @ (Fault::Unreachable { .. } | Fault::TimedOut(_))) => unreached = Some(fault),
                Err(fault)
                    if had_domains
                        && !matches!(&fault, Fault::Status(status, _) if status.as_u16() == 404) =>
                {
                    unreached = Some(fault)
                }
                _ => return Ok(vec![(None, Ok(self.discover_one().await?))]),
            }
        }
        match unreached {
            Some(fault) => Err(format!("the backend {fault}")),
            None => Ok(vec![(None, Ok(self.discover_one().await?))]),
        }
    }

    /// From `rpc.discover`, or else from `openrpc.json` in the folder of the RPC path or at the root.
    async fn discover_one(&self) -> Result<Bytes, String> {
        let answer =
            self.send(&discovery(&Caller::default(), DOWNLOAD_TIMEOUT), &mut Reservation::default()).await;
        let mut tried = match answer.map_err(|failure| failure.fault) {
            Ok(Ok(result)) if memchr::memmem::find(&result, b"methods").is_some() => {
                // Some servers return the document as a string.
                return Ok(serde_json::from_slice::<String>(&result).map_or(result, Bytes::from));
            }
            Ok(Ok(other)) => format!("rpc.discover returned {}", text::excerpt(other)),
            Ok(Err(error)) => format!("rpc.discover returned {}", text::excerpt(error.to_string())),
            Err(fault @ (Fault::Unreachable { .. } | Fault::TimedOut(_) | Fault::NoToken(_))) => {
                return Err(format!("the backend {fault}"));
            }
            Err(fault) => format!("to rpc.discover it {fault}"),
        };
        for http in self.http_replicas() {
            let folder = http.path().rsplit_once('/').unwrap_or_default().0;
            let mut document = get(http, &format!("{folder}/openrpc.json"), MAX_DOCUMENT_BYTES).await;
            if document.is_err() && !folder.is_empty() {
                document = get(http, "/openrpc.json", MAX_DOCUMENT_BYTES).await;
            }
            match document {
                Ok(document) => return Ok(document),
                Err(fault) => tried += &format!("; to GET openrpc.json it {fault}"),
            }
        }
        Err(format!("the backend offers no document, so give the service a spec: {tried}"))
    }

    /// Downloads a document. With `headers`, its server is the backend's own and gets the backend's token too.
    pub async fn download(&self, url: &Url, headers: Option<&HeaderMap>) -> Result<Fetched, String> {
        let headers = match headers {
            Some(headers) => {
                self.shared.with_token(headers).await.map_err(|fault| format!("the backend {fault}"))?
            }
            None => HeaderMap::new(),
        };
        let document = net::download(url, &headers, &self.shared.trust, MAX_DOCUMENT_BYTES).await;
        let document = document.map_err(|fault| format!("cannot download the spec: its server {fault}"))?;
        Ok(vec![(None, Ok(document))])
    }

    pub(super) fn http_replicas(&self) -> impl Iterator<Item = &HttpBackend> {
        self.replicas.iter().filter_map(|replica| match &replica.wire {
            Wire::Http(http) => Some(&**http),
            Wire::Stream(_) => None,
        })
    }
}

async fn get(http: &HttpBackend, path: &str, limit: usize) -> Result<Bytes, Fault> {
    net::within(DOWNLOAD_TIMEOUT, http.get(path, limit)).await
}

/// The body's form is not published, so this takes names or objects with a `name`, bare or under `domains`.
fn domains_in(list: &[u8]) -> Vec<String> {
    let list = text::decode(list.into()).ok().and_then(|list| serde_json::from_str(&list).ok());
    let list: Value = list.unwrap_or_default();
    let items = list.as_array().or_else(|| list["domains"].as_array()).into_iter().flatten();
    let mut names = Vec::from_iter(
        items.filter_map(|item| Some(item.as_str().or_else(|| item["name"].as_str())?.to_owned())),
    );
    names.sort();
    names.dedup();
    names
}

async fn documents_of(http: &HttpBackend, domains: Vec<String>) -> Result<Fetched, String> {
    if domains.len() > MAX_DOMAINS {
        return Err(format!("the backend has more than {MAX_DOMAINS} domains"));
    }
    let (mut documents, mut room) = (Vec::new(), MAX_DOCUMENT_BYTES);
    for domain in domains {
        // It becomes part of paths.
        let is_plain = domain.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let document =
            match is_plain && (1..=MAX_DOMAIN_BYTES).contains(&domain.len()) && !domain.starts_with('.') {
                true => match get(http, &format!("/api/{domain}/openrpc.json"), room).await {
                    // The other domains would each take as long.
                    Err(fault @ Fault::TimedOut(_)) => return Err(format!("the backend {fault}")),
                    document => document
                        .map_err(|fault| format!("for the domain {domain}, the backend {}", fault.for_log())),
                },
                false => Err(format!("the domain {} is not a plain name", text::excerpt(&domain))),
            };
        room -= document.as_ref().map_or(0, Bytes::len);
        documents.push((Some(domain), document));
    }
    Ok(documents)
}
