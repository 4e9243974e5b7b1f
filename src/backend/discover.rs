//! Getting a document from a backend or a URL.

use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, header};
use url::Url;

use super::http::HttpClient;
use super::{Backend, Fault, Replica, Request};
use crate::identity::Caller;
use crate::jsonrpc::Outgoing;
use crate::openrpc::MAX_DOCUMENT_BYTES;
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

impl Backend {
    /// The backend's own document, from `rpc.discover` or else from `GET /openrpc.json`.
    pub async fn discover(&self) -> Result<Bytes, String> {
        let request = Request {
            message: Outgoing { method: "rpc.discover", params: None },
            caller: &Caller::default(),
            prefix: None,
            is_notification: false,
            is_repeatable: true,
            timeout: TIMEOUT,
        };
        let mut tried = match self.send(&request).await.map_err(|failure| failure.fault) {
            Ok(Ok(result)) if memchr::memmem::find(&result, b"methods").is_some() => {
                // Some servers return the document as a string.
                return Ok(serde_json::from_slice::<String>(&result).map_or(result, Bytes::from));
            }
            Ok(Ok(other)) => format!("rpc.discover returned {}", text::excerpt(other)),
            Ok(Err(error)) => format!("rpc.discover returned {}", text::excerpt(error.to_string())),
            Err(fault @ (Fault::Unreachable { .. } | Fault::TimedOut(_))) => {
                return Err(format!("the backend {fault}"));
            }
            Err(fault) => format!("to rpc.discover it {fault}"),
        };
        for replica in &self.replicas {
            let Replica::Http(http) = replica else { continue };
            match within_time(http.get_beside("openrpc.json", MAX_DOCUMENT_BYTES)).await {
                Ok(document) => return Ok(document),
                Err(fault) => tried += &format!("; to GET openrpc.json it {fault}"),
            }
        }
        Err(format!("the backend offers no document, so give the service a spec: {tried}"))
    }
}

/// Downloads a document. `headers` go only to the origin of `url`, not to where it redirects.
pub async fn download(url: &Url, headers: &HeaderMap) -> Result<Bytes, String> {
    let follow = async {
        let mut current = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let headers = if current.origin() == url.origin() { headers.clone() } else { HeaderMap::new() };
            let client = HttpClient::for_url(&current, &headers);
            let mut response = client.get(None, &HeaderMap::new()).await?;
            if response.head.status.is_success() {
                return response.bytes(MAX_DOCUMENT_BYTES).await;
            }
            let location =
                response.head.header(header::LOCATION).filter(|_| response.head.status.is_redirection());
            current = location
                .and_then(|location| current.join(std::str::from_utf8(location).ok()?).ok())
                .filter(|next| next.scheme() == "https" || next.scheme() == current.scheme())
                .ok_or_else(|| Fault::Status(response.head.status, "no document".into()))?;
        }
        Err(Fault::Garbled(format!("more than {MAX_REDIRECTS} redirects")))
    };
    within_time(follow).await.map_err(|fault| format!("cannot download the spec: its server {fault}"))
}

async fn within_time(work: impl Future<Output = Result<Bytes, Fault>>) -> Result<Bytes, Fault> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or(Err(Fault::TimedOut(TIMEOUT)))
}
