//! Requests to servers that are no JSON-RPC backends, on reqwest.

use std::error::Error;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::dial::CONNECT_TIMEOUT;
use super::failure::{Delivery, Failure, Fault, within};
use super::trust::Trust;
use crate::config::{display_url, is_confidential};

/// The time that one download may take.
pub const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// What `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` say. reqwest reads them alike.
static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// The way to one server. It follows no redirect, and sends nothing twice.
#[derive(Clone)]
pub struct WebClient {
    /// Where requests go. A user and password in it become Basic authentication.
    pub url: Url,
    /// The headers of every request.
    pub headers: HeaderMap,
    /// Which certificates the server may show.
    pub trust: Trust,
    /// How long one request may take.
    pub timeout: Duration,
    /// The size limit of a response's body.
    pub max_reply: usize,
    /// Whether the environment's proxy may be used.
    pub proxy: ProxyUse,
}

/// Whether requests go through a proxy.
#[derive(Clone, Copy, PartialEq)]
pub enum ProxyUse {
    /// As the environment says, unless they are for this machine.
    Environment,
    /// They go straight to their server.
    Never,
}

/// A whole response.
pub struct WebResponse {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body. Under a status other than a success, it is empty if it could not be read.
    pub body: Bytes,
}

impl WebClient {
    /// A client for `url`, with the time-out of a download.
    pub fn new(url: &Url, headers: &HeaderMap, trust: &Trust, max_reply: usize) -> Self {
        Self {
            url: url.clone(),
            headers: headers.clone(),
            trust: trust.clone(),
            timeout: DOWNLOAD_TIMEOUT,
            max_reply,
            proxy: ProxyUse::Environment,
        }
    }

    /// Gets its URL, with `more` headers.
    pub async fn get(&self, more: &HeaderMap) -> Result<WebResponse, Failure> {
        self.send(Method::GET, more, None).await
    }

    /// Posts `body`, with `more` headers. It is JSON unless a header says otherwise.
    pub async fn post(
        &self,
        more: &HeaderMap,
        body: impl Into<Bytes>,
    ) -> Result<WebResponse, Failure> {
        self.send(Method::POST, more, Some(body.into())).await
    }

    /// The file at its URL, or where that redirects. Its headers go only to its own origin.
    pub async fn download(&self) -> Result<Bytes, Fault> {
        let follow = async {
            let mut hop = self.clone();
            for _ in 0..=MAX_REDIRECTS {
                let response = hop
                    .get(&HeaderMap::new())
                    .await
                    .map_err(|failure| failure.fault)?;
                if response.status.is_success() {
                    return Ok(response.body);
                }
                let url = redirect(&hop.url, &response)
                    .ok_or_else(|| Fault::Status(response.status, "no document".into()))?;
                hop = if url.origin() == self.url.origin() {
                    Self {
                        url,
                        ..self.clone()
                    }
                } else {
                    Self::new(&url, &HeaderMap::new(), &self.trust, self.max_reply)
                };
            }
            Err(Fault::Garbled(format!(
                "more than {MAX_REDIRECTS} redirects"
            )))
        };
        within(self.timeout, follow).await
    }

    async fn send(
        &self,
        method: Method,
        more: &HeaderMap,
        body: Option<Bytes>,
    ) -> Result<WebResponse, Failure> {
        let mut headers = HeaderMap::new();
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, */*"),
        );
        if body.is_some() {
            headers.insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("application/json"),
            );
        }
        headers.extend(self.headers.clone());
        headers.extend(more.clone());

        let mut request = self
            .client()?
            .request(method, self.url.clone())
            .headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        let mut response = request.send().await.map_err(|error| self.failure(&error))?;
        let status = response.status();
        let body = match self.read_body(&mut response).await {
            Err(failure) if status.is_success() => return Err(failure),
            body => body.unwrap_or_default(),
        };
        Ok(WebResponse {
            status,
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    async fn read_body(&self, response: &mut reqwest::Response) -> Result<Bytes, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.failure(&error))?
        {
            if body.len() + chunk.len() > self.max_reply {
                return Err(Failure {
                    fault: Fault::TooLarge(self.max_reply),
                    delivery: Delivery::Answered,
                });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    /// A client for one request. A pooled connection could close under a write, whose outcome would then be unknown.
    fn client(&self) -> Result<reqwest::Client, Failure> {
        let is_proxied = self.is_proxied();
        // Loading the system's roots takes time that plain HTTP does not need.
        let tls = if is_proxied || self.url.scheme() == "https" {
            self.trust.config()
        } else {
            Trust::nobody()
        };
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(rustls::ClientConfig::clone(
                &*tls.map_err(|error| self.unreachable(&error))?,
            ))
            .user_agent(concat!("rpcgate/", env!("CARGO_PKG_VERSION")))
            .http1_title_case_headers()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // A request that never connects must be known not to have been sent.
            .connect_timeout(CONNECT_TIMEOUT.min(self.timeout * 9 / 10))
            .timeout(self.timeout);
        if !is_proxied {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| self.failure(&error))
    }

    fn is_proxied(&self) -> bool {
        let has_proxy = || {
            display_url(&self.url)
                .parse()
                .is_ok_and(|uri| PROXIES.intercept(&uri).is_some())
        };
        self.proxy == ProxyUse::Environment && !is_this_machine(&self.url) && has_proxy()
    }

    fn failure(&self, error: &reqwest::Error) -> Failure {
        // The error's own text has the whole URL, which may hold a key.
        let causes = || std::iter::successors(error.source(), |&cause| cause.source());
        let cause = causes()
            .last()
            .map_or_else(|| "the request is not valid".into(), ToString::to_string);
        if error.is_connect() || error.is_builder() {
            return self.unreachable(&cause);
        }
        let fault = if error.is_timeout() {
            Fault::TimedOut(self.timeout)
        } else if causes().any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse)) {
            Fault::Garbled("it is not HTTP".into())
        } else {
            Fault::Disconnected(cause)
        };
        Failure {
            fault,
            delivery: Delivery::Unknown,
        }
    }

    fn unreachable(&self, cause: &impl ToString) -> Failure {
        let way = if self.is_proxied() {
            " through the proxy"
        } else {
            ""
        };
        let fault = Fault::Unreachable {
            address: display_url(&self.url) + way,
            cause: cause.to_string(),
        };
        Failure {
            fault,
            delivery: Delivery::NotSent,
        }
    }
}

/// Where `response` redirects from `url`, unless that is less safe.
fn redirect(url: &Url, response: &WebResponse) -> Option<Url> {
    let location = response
        .headers
        .get(header::LOCATION)
        .filter(|_| response.status.is_redirection())?;
    let next = url
        .join(std::str::from_utf8(location.as_bytes()).ok()?)
        .ok()?;
    let is_web = next.scheme() == "https" || next.scheme() == url.scheme();
    (is_web && (is_confidential(&next) || !is_confidential(url))).then_some(next)
}

/// Whether a proxy would take `url` to mean the proxy's own machine.
fn is_this_machine(url: &Url) -> bool {
    let host = url
        .host_str()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_loopback_is_this_machine() {
        let is_local = |host: &str| is_this_machine(&format!("http://{host}:1/").parse().unwrap());
        let local = [
            "LocalHost",
            "localhost.",
            "a.localhost",
            "127.9.0.1",
            "2130706433",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "0.0.0.0",
        ];
        assert!(local.into_iter().all(is_local));
        assert!(
            !["localhost.example", "notlocalhost", "192.0.2.1"]
                .into_iter()
                .any(is_local)
        );
    }
}
