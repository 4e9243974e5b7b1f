//! Reading request bodies and building responses.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited, StreamBody};
use hyper::StatusCode;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{self, HeaderValue};

use crate::mcp::MAX_REQUEST_BYTES;
use crate::{jsonrpc, text};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the rest of an oversized body is read and thrown away.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the idle limits of common proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

type Events = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;
pub type Response = hyper::Response<Either<Full<Bytes>, Events>>;

/// A request that is turned away before its message is read.
pub struct Refusal {
    status: StatusCode,
    reply: Bytes,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        let code = if status.is_server_error() { jsonrpc::INTERNAL_ERROR } else { jsonrpc::INVALID_REQUEST };
        Self::with_reply(status, jsonrpc::error_reply(None, code, message.as_ref(), None))
    }

    pub fn with_reply(status: StatusCode, reply: Bytes) -> Self {
        Self { status, reply }
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        json(refusal.status, refusal.reply)
    }
}

/// A whole request body, within the limits of size and time.
pub async fn read(mut body: Incoming) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() <= MAX_REQUEST_BYTES as u64 {
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, MAX_REQUEST_BYTES).collect()).await {
            Ok(Ok(collected)) => return Ok(collected.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(error)) => {
                return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("The body is broken: {error}")));
            }
            Err(_) => {
                let message =
                    format!("The body did not arrive within {}", humantime::format_duration(BODY_TIMEOUT));
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, message));
            }
        }
    }
    // Many clients read no answer until they have written everything.
    tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_large()))
}

pub fn too_large() -> String {
    format!("The message is larger than the limit of {}", text::size(MAX_REQUEST_BYTES))
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub fn json(status: StatusCode, body: Bytes) -> Response {
    let mut response = empty(status);
    *response.body_mut() = Either::Left(Full::new(body));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A server-sent event whose `data` is one line.
pub fn event(name: &str, data: &[u8]) -> Bytes {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"].concat().into()
}

/// A stream of server-sent `events`, with a comment whenever it has been quiet.
pub fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let frames = stream::unfold(events.boxed(), |mut events| async move {
        let next = tokio::time::timeout(KEEP_ALIVE, events.next())
            .await
            .unwrap_or(Some(Bytes::from_static(b":\n\n")))?;
        Some((Ok(Frame::data(next)), events))
    });
    let mut response = Response::new(Either::Right(StreamBody::new(frames.boxed())));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
