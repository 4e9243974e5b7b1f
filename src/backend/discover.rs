//! Getting a document from a backend or a URL.

use bytes::Bytes;
use hyper::HeaderMap;
use url::Url;

use super::{Backend, Request, Wire};
use crate::budget::Lease;
use crate::identity::Caller;
use crate::jsonrpc::Outgoing;
use crate::net::{self, DOWNLOAD_TIMEOUT, Fault};
use crate::openrpc::MAX_DOCUMENT_BYTES;
use crate::text;

impl Backend {
    /// The backend's own document, from `rpc.discover` or else from `GET /openrpc.json`.
    pub async fn discover(&self) -> Result<Bytes, String> {
        let request = Request {
            message: Outgoing { method: "rpc.discover", params: None },
            caller: &Caller::default(),
            prefix: None,
            is_notification: false,
            is_repeatable: true,
            is_probe: true,
            timeout: DOWNLOAD_TIMEOUT,
        };
        let mut tried =
            match self.send(&request, &mut Lease::default()).await.map_err(|failure| failure.fault) {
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
        for replica in &self.replicas {
            let Wire::Http(http) = &replica.wire else { continue };
            match net::within(DOWNLOAD_TIMEOUT, http.get_beside("openrpc.json", MAX_DOCUMENT_BYTES)).await {
                Ok(document) => return Ok(document),
                Err(fault) => tried += &format!("; to GET openrpc.json it {fault}"),
            }
        }
        Err(format!("the backend offers no document, so give the service a spec: {tried}"))
    }

    /// Downloads a document. With `headers`, its server is the backend's own and gets the backend's token too.
    pub async fn download(&self, url: &Url, headers: Option<&HeaderMap>) -> Result<Bytes, String> {
        let headers = match headers {
            Some(headers) => {
                self.shared.with_token(headers).await.map_err(|fault| format!("the backend {fault}"))?
            }
            None => HeaderMap::new(),
        };
        let document = net::download(url, &headers, &self.shared.trust, MAX_DOCUMENT_BYTES).await;
        document.map_err(|fault| format!("cannot download the spec: its server {fault}"))
    }
}
