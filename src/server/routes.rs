//! Which handler serves which method and path.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};

use super::body::{self, Refusal, Response, Upload};
use super::guard::Guard;
use super::oauth::{self, Resource};
use super::{
    Arrival, HttpServer, Surface, Visit, a2a, dashboard, forward, headers, http_sse, metrics, rpc, streamable,
};
use crate::builtin::workspace::CARD_PATH;
use crate::catalog::Catalog;
use crate::config::Settings;
use crate::identity::{ADMIN_CLAIM, Presented, Rejection, is_management};
use crate::text;

pub async fn respond(server: &Arc<HttpServer>, arrival: Arrival, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let catalog = server.mcp.catalog.catalog();
    let mut response =
        route(server, &catalog, arrival, &head, Upload::new(body)).await.unwrap_or_else(Response::from);
    Guard(&catalog.settings).share(&head, &mut response);
    // hyper reads the next request into the response's map, and the request's has the room for that.
    let mut roomy = head.headers;
    roomy.clear();
    roomy.extend(std::mem::take(response.headers_mut()));
    *response.headers_mut() = roomy;
    response
}

async fn route(
    server: &Arc<HttpServer>,
    catalog: &Catalog,
    Arrival { peer, surface }: Arrival,
    head: &Parts,
    body: Upload,
) -> Result<Response, Refusal> {
    let (path, settings) = (head.uri.path().trim_end_matches('/'), &*catalog.settings);
    let (is_probe, is_management) = (matches!(path, "/health" | "/ready"), is_management(path));
    let is_page = dashboard::serves(path);
    match (surface, is_probe || is_page || is_management || path == "/metrics") {
        (Surface::Services, true) => return Err(nothing("; it is on the port of ops_listen")),
        (Surface::Operations, false) if !path.starts_with("/.well-known/") => {
            return Err(nothing("; this is the port of ops_listen"));
        }
        _ if is_page => {
            let file = dashboard::file(head.uri.path()).ok_or_else(|| nothing(""))?;
            return only_get(head, || file);
        }
        _ if is_probe => {
            return only_get(head, || probe(path == "/ready" && server.is_leaving.load(Ordering::Relaxed)));
        }
        _ => {}
    }
    let presented = Presented { headers: &head.headers, peer, route: path };
    let record = |reason: &str| server.mcp.pipeline.record_stranger(peer.address(), path, reason);
    let reject = |rejection: Rejection| {
        record(&rejection.to_string());
        oauth::reject(settings, head, &rejection)
    };
    if let Err(reason) = Guard(settings).check(head, presented, surface) {
        record(&reason);
        return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
    }
    if let Some(response) = Guard(settings).preflight(head) {
        return Ok(response);
    }
    if path.starts_with("/.well-known/") {
        return well_known(settings, head, path);
    }
    if path == "/metrics" && surface == Surface::Operations {
        return only_get(head, || metrics::page(&server.mcp, catalog, |_| true));
    }
    // The caller comes first, so that a stranger learns no service's name.
    let caller = catalog.authenticator.identify(presented).await.map_err(reject)?;
    let visit = Visit { server, catalog, head, presented, caller };
    if is_management && !visit.caller.is_admin() {
        record("it is not an administrator");
        return Err(not_admin(&visit));
    }
    if !visit.caller.is_authenticated()
        && let Err(reason) = Guard(settings).check_local(head, peer)
    {
        record(&reason);
        return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
    }
    match path.strip_prefix("/mcp/").or((path == "/mcp").then_some("gateway")) {
        Some(name) => mcp(&visit, name, body).await,
        None if path == "/metrics" && visit.caller.is_anonymous() => Err(reject(Rejection::Missing)),
        None if path == "/metrics" => only_get(head, || {
            metrics::page(&server.mcp, catalog, |name| catalog.is_visible_to(name, &visit.caller))
        }),
        // Boxed, so that MCP calls do not pay for the size of this future.
        None => Box::pin(plain(&visit, path, body)).await,
    }
}

/// These are public. A 401 here would send a client that looks for OAuth round in a circle.
fn well_known(settings: &Settings, head: &Parts, path: &str) -> Result<Response, Refusal> {
    if path == CARD_PATH {
        return only_get(head, || a2a::card(settings, head));
    }
    let route =
        path.strip_prefix(oauth::METADATA_PATH).filter(|route| route.is_empty() || route.starts_with('/'));
    let (resource, route) = Resource::of(settings).zip(route).ok_or_else(|| nothing(""))?;
    // RFC 9728 puts the whole path of the URL here, that of `public_url` included.
    let own = route.strip_prefix(settings.base_path()).filter(|own| own.starts_with("/mcp"));
    only_get(head, || resource.metadata(head, own.unwrap_or(route)))
}

async fn mcp(visit: &Visit<'_>, name: &str, body: Upload) -> Result<Response, Refusal> {
    let (Visit { server, head, .. }, entry) = (visit, &Ok(visit.endpoint(name, true).await?));
    let is_bare =
        || !head.headers.contains_key(headers::SESSION) && !head.headers.contains_key(headers::VERSION);
    match (&head.method, http_sse::channel_id(&head.uri)) {
        (&Method::POST, None) => streamable::post(visit, (name, entry), body.read(server).await?).await,
        (&Method::POST, Some(id)) => {
            Box::pin(http_sse::post(visit, (name, entry), id, body.read(server).await?)).await
        }
        (&Method::GET, _) if is_bare() => http_sse::open(visit, name),
        (&Method::GET, _) => streamable::get(visit, (name, entry)),
        (&Method::DELETE, _) => streamable::delete(visit, (name, entry)),
        _ => Err(not_allowed("GET, POST, DELETE")),
    }
}

/// A2A, JSON-RPC, documents, and the paths that are passed through.
async fn plain(visit: &Visit<'_>, path: &str, body: Upload) -> Result<Response, Refusal> {
    let path = if path == "/rpc" { "/router/rpc" } else { path };
    let below_root = path.strip_prefix('/').unwrap_or(path);
    match below_root.rsplit_once('/') {
        None if path == "/a2a" && visit.head.method == Method::POST => {
            a2a::post(visit, body.read(visit.server).await?).await
        }
        None if path == "/a2a" => Err(not_allowed("POST")),
        Some((name, "rpc")) if visit.head.method == Method::POST => {
            rpc::post(visit, &*visit.endpoint(name, false).await?, body.read(visit.server).await?).await
        }
        Some((_, "rpc")) => Err(not_allowed("POST")),
        Some((name, "openrpc.json")) => {
            let endpoint = visit.endpoint(name, false).await?;
            only_get(visit.head, || body::json(StatusCode::OK, rpc::document(visit, &endpoint).into()))
        }
        _ => match below_root.split('/').next().and_then(|name| visit.catalog.services().get(name)) {
            Some(service) if !service.plan.settings.forward.written().is_empty() => {
                forward::pass(visit, service, body).await
            }
            _ => Err(not_found(visit, path)),
        },
    }
}

fn not_admin(visit: &Visit<'_>) -> Refusal {
    let is_known = visit.caller.is_authenticated() && !visit.caller.is_anonymous();
    let (status, error) = match is_known {
        true => (StatusCode::FORBIDDEN, Some("insufficient_scope")),
        false => (StatusCode::UNAUTHORIZED, visit.presented.has_credential().then_some("invalid_token")),
    };
    let scopes = Vec::from_iter(ADMIN_CLAIM.parse());
    let message = format!("Management needs the admin token, or a key or token with the claim {ADMIN_CLAIM}");
    Refusal::new(status, message)
        .with(WWW_AUTHENTICATE, oauth::challenge(&visit.catalog.settings, visit.head, error, &scopes))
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

fn not_found(Visit { catalog, caller, .. }: &Visit<'_>, path: &str) -> Refusal {
    let visible = catalog.names().filter(|name| catalog.is_visible_to(name, caller));
    let paths: Vec<String> = visible.map(|name| format!("/mcp/{name}")).collect();
    let hint = text::suggestion(path.strip_prefix("/mcp").unwrap_or(path), paths.iter().map(String::as_str));
    nothing(&format!(". Each service is at /mcp/NAME{hint}"))
}

fn nothing(advice: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("Nothing is served at this path{advice}"))
}
