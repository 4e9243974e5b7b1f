//! One client's connection: TLS, the choice of HTTP version, and its end.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::sign::SingleCertAndKey;
use tokio_rustls::TlsAcceptor;

use super::body::Response;
use super::paced::{Paced, Turns};
use super::{HttpServer, Stream, http2, routes};
use crate::config::TlsSettings;
use crate::identity::Peer;

const HTTP_2: &[u8] = b"h2";
/// How long an idle connection stays open at shutdown, for a request that is already on its way.
const LAST_CALL: Duration = Duration::from_millis(250);

pub fn acceptor(settings: &TlsSettings) -> Result<TlsAcceptor, String> {
    let pair = settings.loaded.clone().ok_or("tls: the certificate is not loaded")?;
    let mut config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| format!("tls: {error}"))?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(pair)));
    config.alpn_protocols = vec![HTTP_2.into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub async fn serve(server: Arc<HttpServer>, stream: Box<dyn Stream>, peer: Peer) {
    let ended = match server.tls.clone().filter(|_| peer != Peer::Unix) {
        // Boxed, so that a plain connection does not pay for the size of these futures.
        Some(tls) => Box::pin(serve_tls(&server, &tls, stream, peer)).await,
        None => serve_http1(&server, stream, peer).await.map_err(|error| error.to_string()),
    };
    ended.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}"));
}

async fn serve_tls(
    server: &Arc<HttpServer>,
    tls: &TlsAcceptor,
    stream: Box<dyn Stream>,
    peer: Peer,
) -> Result<(), String> {
    let handshake = tokio::time::timeout(server.mcp.limits.header_timeout.0, tls.accept(stream));
    let stream = match until_shutdown(server, pin!(handshake)).await {
        Some(Ok(stream)) => stream.map_err(|error| format!("no TLS handshake: {error}"))?,
        _ => return Err("no TLS handshake in time".into()),
    };
    let served = match stream.get_ref().1.alpn_protocol() {
        Some(HTTP_2) => http2::serve(server, Box::new(stream), peer).await,
        _ => serve_http1(server, Box::new(stream), peer).await,
    };
    served.map_err(|error| error.to_string())
}

async fn serve_http1(server: &Arc<HttpServer>, stream: Box<dyn Stream>, peer: Peer) -> hyper::Result<()> {
    let (limits, turns) = (&server.mcp.limits, &Turns::default());
    let service = tower::service_fn(move |request| take_turn(server, turns, peer, request));
    // hyper's time for the headers includes the idle time before them, so `Paced` keeps the shorter one.
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.keep_alive.0)
        .serve_connection(
            TokioIo::new(Paced::new(stream, limits, Some(turns))),
            TowerToHyperService::new(service),
        );
    let mut connection = pin!(connection);
    if let Some(ended) = until_shutdown(server, connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}

async fn take_turn(
    server: &Arc<HttpServer>,
    turns: &Turns,
    peer: Peer,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    turns.next();
    let mut response = routes::respond(server, peer, request).await;
    turns.next();
    if server.is_leaving.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// Runs `work` until it ends, or until a moment after the gateway has begun to shut down.
pub async fn until_shutdown<F: Future>(server: &HttpServer, mut work: Pin<&mut F>) -> Option<F::Output> {
    // A token of its own, because polling one takes its lock.
    let shutdown = server.shutdown.child_token();
    tokio::select! {
        biased;
        ended = &mut work => Some(ended),
        () = shutdown.cancelled() => tokio::time::timeout(LAST_CALL, work).await.ok(),
    }
}
