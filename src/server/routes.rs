//! Which handler serves which method and path.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};

use super::body::{self, Refusal, Response};
use super::{HttpServer, headers, http_sse, streamable};
use crate::catalog::{Entry, Unavailable};
use crate::identity::{Caller, Peer, Rejection};
use crate::text;

/// A request to an endpoint that exists.
pub struct Visit<'a> {
    pub server: &'a Arc<HttpServer>,
    pub head: &'a Parts,
    pub name: &'a str,
    pub entry: Entry,
    pub caller: Caller,
}

pub fn is_probe(path: &str) -> bool {
    matches!(path.trim_end_matches('/'), "/health" | "/ready")
}

pub async fn route(
    server: &Arc<HttpServer>,
    peer: Peer,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (head, body) = request.into_parts();
    let path = head.uri.path().trim_end_matches('/');
    if is_probe(path) {
        return Ok(probe(&head.method));
    }
    // The caller comes first, so that a stranger learns no service's name.
    let response = match (server.authenticator.identify(&head.headers, peer), path.strip_prefix("/mcp/")) {
        (Ok(caller), Some(name)) => mcp(server, caller, name, &head, body).await,
        (Ok(_), None) => Err(not_found(server, path)),
        (Err(rejection), _) => Ok(reject(&rejection)),
    };
    Ok(response.unwrap_or_else(Response::from))
}

fn reject(rejection: &Rejection) -> Response {
    let (status, challenge) = match rejection {
        Rejection::Missing => (StatusCode::UNAUTHORIZED, Some("Bearer realm=\"rpcgate\"")),
        Rejection::Invalid => {
            (StatusCode::UNAUTHORIZED, Some("Bearer realm=\"rpcgate\", error=\"invalid_token\""))
        }
        Rejection::Ambiguous(_) => (StatusCode::BAD_REQUEST, None),
    };
    let mut response = Response::from(Refusal::new(status, rejection.to_string()));
    response.headers_mut().extend(challenge.map(|text| (WWW_AUTHENTICATE, HeaderValue::from_static(text))));
    response
}

async fn mcp(
    server: &Arc<HttpServer>,
    caller: Caller,
    name: &str,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Refusal> {
    let entry = server.mcp.catalog.entry(name).await;
    if let Err(cause) = &entry {
        let is_unknown = matches!(cause, Unavailable::Unknown(_));
        let status = if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::SERVICE_UNAVAILABLE };
        // The cause names files and addresses, which are the operator's business once there are other callers.
        let is_told = is_unknown || !caller.is_authenticated();
        let message = if is_told {
            cause.to_string()
        } else {
            "The service is not loaded; the gateway's log says why".into()
        };
        return Err(Refusal::new(status, message));
    }
    let visit = Visit { server, head, name, entry, caller };
    let is_bare =
        || !head.headers.contains_key(headers::SESSION) && !head.headers.contains_key(headers::VERSION);
    match (&head.method, http_sse::channel_id(&head.uri)) {
        (&Method::POST, None) => streamable::post(&visit, body::read(body).await?).await,
        (&Method::POST, Some(id)) => Box::pin(http_sse::post(&visit, id, body::read(body).await?)).await,
        (&Method::GET, _) if is_bare() => http_sse::open(&visit),
        (&Method::GET, _) => streamable::get(&visit),
        (&Method::DELETE, _) => streamable::delete(&visit),
        _ => Ok(not_allowed("GET, POST, DELETE")),
    }
}

/// Requests are accepted only once the first catalog serves, so an answer at all means ready.
fn probe(method: &Method) -> Response {
    match *method {
        Method::GET | Method::HEAD => body::json(StatusCode::OK, Bytes::from_static(br#"{"status":"ok"}"#)),
        _ => not_allowed("GET, HEAD"),
    }
}

pub fn not_allowed(allowed: &'static str) -> Response {
    let mut response =
        Response::from(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("Use {allowed} here")));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

fn not_found(server: &HttpServer, path: &str) -> Refusal {
    let catalog = server.mcp.catalog.catalog();
    let paths: Vec<String> = catalog.entries().map(|(name, _)| format!("/mcp/{name}")).collect();
    let hint = text::suggestion(path.strip_prefix("/mcp").unwrap_or(path), paths.iter().map(String::as_str));
    Refusal::new(
        StatusCode::NOT_FOUND,
        format!("Nothing is served at this path. Each service is at /mcp/NAME{hint}"),
    )
}
