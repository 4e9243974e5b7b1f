//! The Streamable HTTP transport.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hyper::StatusCode;
use hyper::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use serde::de::IgnoredAny;
use tokio::sync::OwnedSemaphorePermit;

use super::body::{self, Refusal, Response};
use super::routes::not_allowed;
use super::{HttpServer, Visit};
use crate::catalog::Entry;
use crate::identity::single_value;
use crate::jsonrpc::Request;
use crate::mcp::{Answer, Event, Mirrors, Peer};

/// The transport's header names.
pub mod headers {
    use hyper::header::HeaderName;

    /// The session.
    pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
    /// The revision.
    pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
    /// The message's method.
    pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
    /// The message's tool.
    pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
}

/// An endpoint with its name.
pub type Named<'a> = (&'a str, &'a Entry);

pub async fn post(visit: &Visit<'_>, endpoint: Named<'_>, message: Bytes) -> Result<Response, Refusal> {
    let (peer, session) = peer(visit, endpoint);
    let answer = match session {
        Ok(()) => visit.server.mcp.handle(&peer, &message),
        // A client that starts again may still send its old id.
        Err(_) if is_handshake(&message) => visit.server.mcp.handle(&peer, &message),
        Err(refusal) => return Err(refusal),
    };
    drop(message);
    Ok(match answer {
        Answer::Accepted => body::empty(StatusCode::ACCEPTED),
        Answer::Ready(status, reply) => visit.reply(status, reply),
        Answer::Initialized(revision, reply) => {
            let mut response = body::json(StatusCode::OK, reply);
            let id = visit
                .server
                .sessions
                .issue(revision, &visit.caller)
                .and_then(|id| HeaderValue::try_from(id).ok());
            response.headers_mut().extend(id.map(|id| (headers::SESSION, id)));
            response
        }
        // A stream is opened only if there is something to stream, since some clients limit an event's size.
        Answer::Pending(mut exchange) => match exchange.next().await {
            Some(Event::Reply(reply)) => body::reply(reply),
            Some(first) => events(stream::iter([first]).chain(exchange)),
            None => events(stream::empty()),
        },
    })
}

pub fn get(visit: &Visit<'_>, endpoint: Named<'_>) -> Result<Response, Refusal> {
    let (peer, session) = peer(visit, endpoint);
    session?;
    peer.check_version().map_err(|error| Refusal::with_reply(StatusCode::BAD_REQUEST, error.reply(None)))?;
    if peer.stated_revision().is_stateless() {
        return Err(not_allowed("POST"));
    }
    Ok(events(visit.server.mcp.session_stream(&peer, Some(stream_place(visit.server)?))))
}

pub fn stream_place(server: &HttpServer) -> Result<OwnedSemaphorePermit, Refusal> {
    server
        .mcp
        .stream_place()
        .map_err(|error| Refusal::with_reply(StatusCode::SERVICE_UNAVAILABLE, error.reply(None)))
}

pub fn delete(visit: &Visit<'_>, endpoint: Named<'_>) -> Result<Response, Refusal> {
    peer(visit, endpoint).1?;
    let id = visit.head.headers.get(headers::SESSION);
    let Some(scope) = id.and_then(|id| visit.server.sessions.end(id.as_bytes(), &visit.caller)) else {
        return Err(not_allowed("GET, POST"));
    };
    visit.server.mcp.cancel_all(scope);
    Ok(body::empty(StatusCode::OK))
}

/// The client, and whether the session that it names, if any, is known.
fn peer<'a>(visit: &'a Visit<'_>, (name, entry): Named<'a>) -> (Peer<'a>, Result<(), Refusal>) {
    let request = &visit.head.headers;
    let mut peer = Peer {
        name,
        entry,
        presented: visit.presented,
        is_batched: false,
        caller: &visit.caller,
        negotiated: None,
        scope: None,
        mirrors: Some(Mirrors {
            version: only_value(request, headers::VERSION),
            method: only_value(request, headers::METHOD),
            name: only_value(request, headers::NAME),
        }),
        can_stream: request
            .get_all(ACCEPT)
            .iter()
            .any(|accept| memchr::memmem::find(accept.as_bytes(), b"text/event-stream").is_some()),
        closing: &visit.server.shutdown,
    };
    let Some(id) =
        request.get(headers::SESSION).filter(|id| !id.is_empty() && !peer.stated_revision().is_stateless())
    else {
        return (peer, Ok(()));
    };
    (peer.negotiated, peer.scope) = visit.server.sessions.open(id.as_bytes(), &visit.caller).unzip();
    let unknown =
        || Refusal::new(StatusCode::NOT_FOUND, "The session is unknown or has ended; initialize again");
    let session = peer.scope.map(drop).ok_or_else(unknown);
    (peer, session)
}

/// A header with two different values matches no body, since a proxy may have routed by the other one.
fn only_value(request: &HeaderMap, name: HeaderName) -> Option<&[u8]> {
    single_value(request, &name).map_or(Some(b"(several values)"), |value| value.map(HeaderValue::as_bytes))
}

fn is_handshake(message: &[u8]) -> bool {
    let request =
        std::str::from_utf8(message).ok().and_then(|text| Request::<IgnoredAny>::parse(text).ok()?);
    request.is_some_and(|request| request.method == "initialize")
}

fn events(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    body::event_stream(events.flat_map(|event| body::event("message", event.into())))
}
