//! A pooled HTTP client for one server.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::connection::{Connection, fault};
use super::pool::Pool;
use crate::backend::dial::Target;
use crate::backend::{Delivery, Fault, Tracker};

/// Sends requests to one URL, or to other paths of its server.
pub struct HttpClient {
    target: Target,
    uri: Uri,
    headers: HeaderMap,
    pool: Pool,
}

impl HttpClient {
    /// A client for `url`. A user and password in it become Basic authentication.
    pub fn for_url(url: &Url, headers: &HeaderMap) -> Self {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let mut client = Self::new(
            Target::Url(url.clone()),
            host,
            &url[Position::BeforePath..Position::AfterQuery],
            headers,
        );
        if let Some(credentials) = basic_credentials(url) {
            client.headers.entry(header::AUTHORIZATION).or_insert(credentials);
        }
        client
    }

    /// A client for the HTTP `path` on a Unix socket.
    pub fn for_socket(socket: &Path, path: &str, headers: &HeaderMap) -> Self {
        Self::new(Target::Unix(socket.into()), "localhost", path, headers)
    }

    fn new(target: Target, host: &str, path: &str, extra: &HeaderMap) -> Self {
        let mut headers = HeaderMap::new();
        headers.extend(HeaderValue::from_str(host).map(|host| (header::HOST, host)));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, */*"));
        headers.insert(
            header::USER_AGENT,
            HeaderValue::from_static(concat!("rpcgate/", env!("CARGO_PKG_VERSION"))),
        );
        headers.extend(extra.clone());
        Self { target, uri: request_target(path), headers, pool: Pool::default() }
    }

    /// The path of its URL.
    pub fn path(&self) -> &str {
        self.uri.path()
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// A request to its URL, with its headers.
    pub fn request(&self, method: Method, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// Gets `path` from its server.
    pub async fn get(&self, path: &str) -> Result<HttpResponse<'_>, Fault> {
        let request = || {
            let mut request = self.request(Method::GET, Bytes::new());
            *request.uri_mut() = request_target(path);
            request.headers_mut().remove(header::CONTENT_TYPE);
            request
        };
        self.send(request, &Tracker::default()).await
    }

    /// Sends the request that `make` builds. It moves on from a pooled connection that turns out to be
    /// closed only if nothing was written to it.
    pub async fn send(
        &self,
        make: impl Fn() -> Request<Full<Bytes>>,
        tracker: &Tracker,
    ) -> Result<HttpResponse<'_>, Fault> {
        loop {
            let (mut connection, is_pooled) = match self.pool.take() {
                Some(connection) => (connection, true),
                // Boxed, so that the rare TLS handshake does not enlarge every call's future.
                None => (Box::pin(Connection::open(&self.target)).await?, false),
            };
            tracker.set(Delivery::Unknown);
            match connection.send(make()).await {
                Ok(response) => {
                    let (head, body) = response.into_parts();
                    let (pool, connection) = (&self.pool, Some(connection));
                    return Ok(HttpResponse {
                        status: head.status,
                        headers: head.headers,
                        body,
                        pool,
                        connection,
                    });
                }
                Err(fault) => {
                    tracker.set(connection.delivery());
                    if !is_pooled || connection.delivery() == Delivery::Unknown {
                        return Err(fault);
                    }
                }
            }
        }
    }
}

/// A response whose connection returns to the pool once the body has been read.
pub struct HttpResponse<'a> {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    body: Incoming,
    pool: &'a Pool,
    connection: Option<Box<Connection>>,
}

impl HttpResponse<'_> {
    /// The next part of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let frame = connection.read(self.body.frame()).await.transpose().map_err(fault)?;
        if frame.is_none() || self.body.is_end_stream() {
            self.connection
                .take()
                .into_iter()
                .filter(|done| done.is_open())
                .for_each(|done| self.pool.put(done));
        }
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The whole body, if it has at most `limit` bytes.
    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes, Fault> {
        let announced = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(Fault::TooLarge(limit));
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Fault::TooLarge(limit));
            }
            if body.is_empty() && self.connection.is_none() {
                return Ok(chunk);
            }
            body.reserve(announced.saturating_sub(body.len()));
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

/// The `Authorization` value for the user and password in `url`.
pub fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
    let mut value = HeaderValue::from_str(&format!("Basic {encoded}")).ok().filter(|_| pair != ":")?;
    value.set_sensitive(true);
    Some(value)
}

/// `Url` leaves a few characters as they are that `Uri` refuses.
fn request_target(path: &str) -> Uri {
    const REFUSED: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
    percent_encoding::utf8_percent_encode(path, REFUSED).to_string().parse().unwrap_or_default()
}
