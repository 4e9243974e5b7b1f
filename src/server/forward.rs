//! Streaming a request to a backend's path, and its response back.

use std::io;
use std::sync::Arc;

use futures_util::{FutureExt, stream};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::Visit;
use super::body::{self, Refusal, Response, Upload};
use super::routes::not_allowed;
use crate::call;
use crate::catalog::Hosted;
use crate::jsonrpc;
use crate::mcp::Status;
use crate::net::{Delivery, Failure, Fault};

/// Only these pass, both ways. Any other might be a credential, an identity, or a way to change the path.
const HEADERS: [&str; 26] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "accept-ranges",
    "allow",
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-length",
    "content-range",
    "content-type",
    "etag",
    "idempotency-key",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "last-event-id",
    "last-modified",
    "location",
    "range",
    "retry-after",
    "user-agent",
    "vary",
    "x-request-id",
];

pub async fn pass(visit: &Visit<'_>, service: &Arc<Hosted>, body: Upload) -> Result<Response, Refusal> {
    let Visit { server, head, caller, .. } = visit;
    // TRACE would send the backend's credentials back.
    if !matches!(
        head.method,
        Method::GET | Method::HEAD | Method::POST | Method::PUT | Method::PATCH | Method::DELETE
    ) {
        return Err(not_allowed("GET, HEAD, POST, PUT, PATCH, DELETE"));
    }
    let path = head.uri.path().get(1 + service.plan.name.as_str().len()..).unwrap_or_default();
    let mut passage =
        match server.mcp.pipeline.prepare_passage(service, (&head.method, path), caller, visit.trace()) {
            Ok(passage) => passage,
            Err(refusal) => return Ok(refuse(visit, &refusal)),
        };
    let limit = server.mcp.limits.request.0;
    let body = body.into_inner_if(|body| body.size_hint().lower() <= limit as u64);
    let body = body.ok_or_else(|| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, body::too_large(limit)))?;
    let target = head.uri.query().map_or_else(|| path.into(), |query| format!("{path}?{query}"));
    let request = Request::builder().method(&head.method).uri(target).body(Limited::new(body, limit).boxed());
    let mut request = request.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "The path is not valid"))?;
    *request.headers_mut() = passing(&head.headers, &visit.catalog.settings.identity_headers.all());

    let (answer, body) =
        passage.send(request).await.map_err(|failure| unanswered(service, &failure))?.into_parts();
    let (silence, revoked) = (service.plan.settings.timeout(), visit.revoked().boxed());
    let frames = stream::try_unfold(
        (body, passage, revoked),
        move |(mut body, passage, mut revoked)| async move {
            let frame = tokio::select! {
                biased;
                () = &mut revoked => return Err(io::ErrorKind::PermissionDenied.into()),
                frame = tokio::time::timeout(silence, body.frame()) => frame?.transpose().map_err(io::Error::other)?,
            };
            Ok(frame.map(|frame| (frame, (body, passage, revoked))))
        },
    );
    let mut response = body::streamed(frames);
    *response.status_mut() = answer.status;
    let headers = response.headers_mut();
    headers.extend(passing(&answer.headers, &[]));
    // A backend's page must not run as the gateway's own.
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    Ok(response)
}

fn passing(headers: &HeaderMap, except: &[&header::HeaderName]) -> HeaderMap {
    // With both, the length is not that of the body.
    let is_false_length =
        |name| name == header::CONTENT_LENGTH && headers.contains_key(header::TRANSFER_ENCODING);
    let kept = headers.iter().filter(|(name, _)| {
        HEADERS.contains(&name.as_str()) && !except.contains(name) && !is_false_length(*name)
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn refuse(visit: &Visit<'_>, refusal: &call::Refusal) -> Response {
    let other =
        if matches!(refusal, call::Refusal::Unknown(_)) { Status::NotFound } else { Status::Unavailable };
    let reply = jsonrpc::error_reply(None, jsonrpc::INVALID_REQUEST, &refusal.to_string(), None);
    visit.reply(Status::of(refusal).unwrap_or(other), reply)
}

fn unanswered(service: &Hosted, Failure { fault, delivery }: &Failure) -> Refusal {
    let (status, advice) = match (fault, delivery) {
        (_, Delivery::NotSent) => (StatusCode::SERVICE_UNAVAILABLE, "The request was not sent"),
        (Fault::TimedOut(_), _) => (StatusCode::GATEWAY_TIMEOUT, "The outcome is unknown"),
        _ => (StatusCode::BAD_GATEWAY, "The outcome is unknown"),
    };
    Refusal::new(status, format!("The backend of \"{}\" {fault}. {advice}", service.plan.name))
}
