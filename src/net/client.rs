//! A pooled HTTP client for one server.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use tokio::time::Instant;
use url::{Position, Url};

use super::connection::{Connection, Head};
use super::pool::Pool;
use super::{Delivery, Fault, Target, Tracker, Trust};
use crate::support::budget::{Budget, Reservation};

/// A longer body is written from where it is, and not copied behind its head.
const MAX_JOINED_BYTES: usize = 64 << 10;

/// For a client that is given no other.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A header's name as it is written. Some small servers match names only in their usual case.
pub struct FieldName(String);

impl From<&HeaderName> for FieldName {
    fn from(name: &HeaderName) -> Self {
        let capitalise = |word: &str| {
            word.get(..1).unwrap_or_default().to_ascii_uppercase()
                + word.get(1..).unwrap_or_default()
        };
        Self(
            name.as_str()
                .split('-')
                .map(capitalise)
                .collect::<Vec<_>>()
                .join("-")
                + ": ",
        )
    }
}

/// The head of a request while it is being written. The types of its parts keep line breaks out of it.
pub struct HttpRequest(Vec<u8>);

impl HttpRequest {
    /// Adds a header.
    pub fn header(&mut self, name: &FieldName, value: &HeaderValue) {
        self.push([name.0.as_bytes(), value.as_bytes(), b"\r\n"]);
    }

    /// Adds several headers.
    pub fn headers(&mut self, headers: &HeaderMap) {
        for (name, value) in headers {
            self.header(&name.into(), value);
        }
    }

    fn push<const N: usize>(&mut self, parts: [&[u8]; N]) {
        for part in parts {
            self.0.extend_from_slice(part);
        }
    }
}

/// Sends requests to one URL, or to other paths of its server.
pub struct HttpClient {
    pub(super) target: Target,
    /// `Host`, and the headers that it was made with.
    pub(super) own_headers: HeaderMap,
    /// The path and query, as `Url` or the settings' check let them through: with no space or line break.
    path: String,
    /// The lines that every request has.
    fixed: Vec<u8>,
    pool: Pool,
}

impl HttpClient {
    /// A client for `url`. A user and password in it become Basic authentication.
    pub fn for_url(url: &Url, headers: &HeaderMap, trust: &Trust) -> Self {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        Self::new(
            Target::Url(url.clone(), trust.clone()),
            host,
            path,
            &with_credentials(url, headers),
        )
    }

    /// A client for the HTTP `path` on a Unix socket.
    pub fn for_socket(socket: &Path, path: &str, headers: &HeaderMap) -> Self {
        Self::new(Target::Unix(socket.into()), "localhost", path, headers)
    }

    fn new(target: Target, host: &str, path: &str, extra: &HeaderMap) -> Self {
        let mut headers = HeaderMap::new();
        headers.extend(HeaderValue::from_str(host).map(|host| (header::HOST, host)));
        let mut own_headers = headers.clone();
        own_headers.extend(extra.clone());
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, */*"),
        );
        headers.insert(
            header::USER_AGENT,
            HeaderValue::from_static(concat!("rpcgate/", env!("CARGO_PKG_VERSION"))),
        );
        headers.extend(extra.clone());
        let mut fixed = HttpRequest(Vec::new());
        fixed.headers(&headers);
        Self {
            target,
            own_headers,
            path: path.into(),
            fixed: fixed.0,
            pool: Pool::new(IDLE_TIMEOUT),
        }
    }

    /// This client, keeping an idle connection for `timeout`.
    pub fn with_idle_timeout(self, timeout: Duration) -> Self {
        Self {
            pool: Pool::new(timeout),
            ..self
        }
    }

    /// The path of its URL, without the query.
    pub fn path(&self) -> &str {
        self.path.split('?').next().unwrap_or_default()
    }

    /// Posts the parts of `body` to its URL, or to another `path` of its server, with the headers that `add_headers` adds.
    pub async fn post(
        &self,
        path: Option<&str>,
        body: &[&[u8]],
        add_headers: impl FnOnce(&mut HttpRequest),
        tracker: &Tracker,
    ) -> Result<HttpResponse<'_>, Fault> {
        let length: usize = body.iter().map(|part| part.len()).sum();
        let (joined, apart) = if length <= MAX_JOINED_BYTES {
            (body, &[][..])
        } else {
            (&[][..], body)
        };
        let mut request = self.start(
            b"POST ",
            path.unwrap_or(&self.path),
            length.min(MAX_JOINED_BYTES),
        );
        add_headers(&mut request);
        request.push([
            b"Content-Length: ",
            itoa::Buffer::new().format(length).as_bytes(),
            b"\r\n\r\n",
        ]);
        for part in joined {
            request.push([part]);
        }
        self.send(&request.0, apart, tracker).await
    }

    /// The path and query of this server at which `head` asks for the same POST again, after one to `path`.
    pub fn repost_path(&self, path: Option<&str>, head: &Head) -> Option<String> {
        if !matches!(
            head.status,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) {
            return None;
        }
        let own = match &self.target {
            Target::Url(url, _) => url.clone(),
            Target::Unix(_) => Url::parse("http://localhost").ok()?,
        };
        let location = std::str::from_utf8(head.header(header::LOCATION)?).ok()?;
        let next = own
            .join(path.unwrap_or(&self.path))
            .ok()?
            .join(location)
            .ok()?;
        (next.origin() == own.origin())
            .then(|| next[Position::BeforePath..Position::AfterQuery].into())
    }

    /// Gets its URL, or another `path` of its server.
    pub async fn get(
        &self,
        path: Option<&str>,
        headers: &HeaderMap,
    ) -> Result<HttpResponse<'_>, Fault> {
        let mut request = self.start(b"GET ", path.unwrap_or(&self.path), 0);
        request.headers(headers);
        request.push([b"\r\n"]);
        self.send(&request.0, &[], &Tracker::default()).await
    }

    fn start(&self, method: &[u8], path: &str, body_length: usize) -> HttpRequest {
        let mut request = HttpRequest(Vec::with_capacity(
            256 + path.len() + self.fixed.len() + body_length,
        ));
        request.push([method, path.as_bytes(), b" HTTP/1.1\r\n", &self.fixed]);
        request
    }

    /// Moves on from a pooled connection that turns out to be closed, but only if nothing was written to it.
    async fn send(
        &self,
        request: &[u8],
        rest: &[&[u8]],
        tracker: &Tracker,
    ) -> Result<HttpResponse<'_>, Fault> {
        // Under load this bunches the writes of many calls, so that the backend is woken once for all of them.
        // It also lets the runtime notice connections that have just been closed.
        tokio::task::yield_now().await;
        loop {
            let (mut connection, is_pooled) = match self.pool.take() {
                Some(connection) if connection.is_stale() => continue,
                Some(connection) => (connection, true),
                // Boxed, so that the rare TLS handshake does not enlarge every call's future.
                None => (
                    Connection::new(Box::pin(self.target.connect()).await?),
                    false,
                ),
            };
            match connection.exchange(request, rest, tracker).await {
                Ok(head) => {
                    return Ok(HttpResponse {
                        head,
                        pool: &self.pool,
                        connection: Some(connection),
                    });
                }
                Err(_) if is_pooled && tracker.get() == Delivery::NotSent => {}
                Err(fault) => return Err(fault),
            }
        }
    }
}

/// Where a body's bytes are counted.
pub struct Room<'a> {
    /// The budget that they count towards.
    pub budget: &'a Budget,
    /// The share of it that is made to cover them.
    pub reservation: &'a mut Reservation,
    /// If set, room is waited for, for half the time until then.
    pub deadline: Option<Instant>,
}

/// A response whose connection returns to the pool once the body has been read.
pub struct HttpResponse<'a> {
    /// The status and headers.
    pub head: Head,
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl HttpResponse<'_> {
    /// The next part of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(connection) = &mut self.connection else {
            return Ok(None);
        };
        let part = connection.next_part().await?;
        if let Some(done) = self
            .connection
            .take_if(|connection| connection.is_done())
            .filter(Connection::is_reusable)
        {
            self.pool.put(done);
        }
        Ok(part)
    }

    /// The whole body, if it has at most `limit` bytes.
    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes, Fault> {
        self.bytes_within(limit, None).await
    }

    /// The whole body, if it has at most `limit` bytes and fits into `room`. Only a body that announces its size can
    /// wait for room, since two that each held a part might wait for each other.
    pub async fn bytes_within(
        &mut self,
        limit: usize,
        mut room: Option<Room<'_>>,
    ) -> Result<Bytes, Fault> {
        let announced = self.connection.as_ref().map_or(0, Connection::announced);
        let announced = usize::try_from(announced)
            .ok()
            .filter(|size| *size <= limit)
            .ok_or(Fault::TooLarge(limit))?;
        if let Some(Room {
            budget,
            reservation,
            deadline,
        }) = &mut room
            && !budget.try_cover(reservation, announced)
        {
            let timeout =
                deadline.map_or(Duration::ZERO, |deadline| (deadline - Instant::now()) / 2);
            if !Box::pin(budget.cover(reservation, announced, timeout)).await {
                return Err(Fault::NoRoom(budget.size));
            }
        }
        if let Some(connection) = &mut self.connection {
            connection.read_announced().await?;
        }
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Fault::TooLarge(limit));
            }
            if let Some(Room {
                budget,
                reservation,
                ..
            }) = &mut room
                && !budget.try_cover(reservation, body.len() + chunk.len())
            {
                return Err(Fault::NoRoom(budget.size));
            }
            if body.is_empty() && self.connection.is_none() {
                return Ok(chunk);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

/// `headers`, with the user and password in `url` as Basic authentication unless they have another kind.
pub fn with_credentials(url: &Url, headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
    if let Some(value) = HeaderValue::from_str(&format!("Basic {encoded}"))
        .ok()
        .filter(|_| pair != ":")
    {
        headers.entry(header::AUTHORIZATION).or_insert(value);
    }
    headers
}
