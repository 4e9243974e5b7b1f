//! Which handler serves which method and path.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};

use super::body::{self, Refusal, Response, Upload};
use super::{HttpServer, headers, http_sse, oauth, streamable};
use crate::catalog::{Entry, Unavailable};
use crate::identity::{Caller, Peer};
use crate::text;

/// A request to an endpoint that exists.
pub struct Visit<'a> {
    pub server: &'a Arc<HttpServer>,
    pub head: &'a Parts,
    pub name: &'a str,
    pub entry: Entry,
    pub caller: Caller,
}

pub async fn respond(server: &Arc<HttpServer>, peer: Peer, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let mut response = route(server, peer, &head, Upload::new(body)).await.unwrap_or_else(Response::from);
    server.guard.share(&head, &mut response);
    response
}

async fn route(
    server: &Arc<HttpServer>,
    peer: Peer,
    head: &Parts,
    body: Upload,
) -> Result<Response, Refusal> {
    let path = head.uri.path().trim_end_matches('/');
    if matches!(path, "/health" | "/ready") {
        return only_get(head, || probe(path == "/ready" && server.is_leaving.load(Ordering::Relaxed)));
    }
    let record = |reason: &str| server.mcp.pipeline.record_stranger(peer.address(), path, reason);
    if let Err(reason) = server.guard.check(head, peer) {
        record(&reason);
        return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
    }
    if let Some(response) = server.guard.preflight(head) {
        return Ok(response);
    }
    if path.starts_with("/.well-known/") {
        return well_known(server, head, path);
    }
    // The caller comes first, so that a stranger learns no service's name.
    let caller = server.authenticator.identify(&head.headers, peer, path).await.map_err(|rejection| {
        record(&rejection.to_string());
        server.reject(head, &rejection)
    })?;
    match path.strip_prefix("/mcp/") {
        Some(name) => mcp(server, caller, name, head, body).await,
        None => Err(not_found(server, path)),
    }
}

/// These are public. A 401 here would send a client that looks for OAuth round in a circle.
fn well_known(server: &HttpServer, head: &Parts, path: &str) -> Result<Response, Refusal> {
    let route =
        path.strip_prefix(oauth::METADATA_PATH).filter(|route| route.is_empty() || route.starts_with('/'));
    match server.resource.as_ref().zip(route) {
        Some((resource, route)) => {
            // RFC 9728 puts the whole path of the URL here, that of `public_url` included.
            let own = route.strip_prefix(&server.base_path).filter(|own| own.starts_with("/mcp"));
            only_get(head, || resource.metadata(head, own.unwrap_or(route)))
        }
        None => Err(Refusal::new(StatusCode::NOT_FOUND, "Nothing is served at this path")),
    }
}

async fn mcp(
    server: &Arc<HttpServer>,
    caller: Caller,
    name: &str,
    head: &Parts,
    body: Upload,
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
        (&Method::POST, None) => streamable::post(&visit, body.read(server).await?).await,
        (&Method::POST, Some(id)) => Box::pin(http_sse::post(&visit, id, body.read(server).await?)).await,
        (&Method::GET, _) if is_bare() => http_sse::open(&visit),
        (&Method::GET, _) => streamable::get(&visit),
        (&Method::DELETE, _) => streamable::delete(&visit),
        _ => Err(not_allowed("GET, POST, DELETE")),
    }
}

/// Requests are accepted only once the first catalog serves, so an answer at all means ready.
fn probe(is_failing: bool) -> Response {
    match is_failing {
        true => body::json(StatusCode::SERVICE_UNAVAILABLE, Bytes::from_static(br#"{"status":"stopping"}"#)),
        false => body::json(StatusCode::OK, Bytes::from_static(br#"{"status":"ok"}"#)),
    }
}

fn only_get(head: &Parts, respond: impl FnOnce() -> Response) -> Result<Response, Refusal> {
    matches!(head.method, Method::GET | Method::HEAD).then(respond).ok_or_else(|| not_allowed("GET, HEAD"))
}

pub fn not_allowed(allowed: &'static str) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("Use {allowed} here"))
        .with(ALLOW, HeaderValue::from_static(allowed))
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
