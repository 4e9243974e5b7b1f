//! One client's connection: TLS, the choice of HTTP version, and its end.

use std::convert::Infallible;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{FutureExt, StreamExt};
use http_body_util::{Either, StreamBody};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::body::Response;
use super::paced::{MAX_HEAD_BYTES, Paced, TurnGuard, Turns};
use super::{Arrival, HttpServer, Stream, http2, routes};
use crate::catalog::CatalogHandle;
use crate::identity::PeerAddr;

const HTTP_2: &[u8] = b"h2";

#[derive(Debug, thiserror::Error)]
enum ConnectionError {
    #[error("no TLS handshake: {0}")]
    Handshake(std::io::Error),
    #[error("no TLS handshake in time")]
    Late,
    #[error(transparent)]
    Http(hyper::Error),
}

/// Gives each handshake the certificate of the latest settings.
struct Certificates {
    catalog: Arc<CatalogHandle>,
    at_start: Arc<CertifiedKey>,
}

fn certificate_in(handle: &CatalogHandle) -> Option<Arc<CertifiedKey>> {
    handle.current().settings.tls.as_ref()?.loaded.clone()
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        certificate_in(&self.catalog).or_else(|| Some(Arc::clone(&self.at_start)))
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Certificates")
    }
}

/// `None` if the settings ask for no TLS.
pub fn acceptor(handle: &Arc<CatalogHandle>) -> Result<Option<TlsAcceptor>, rustls::Error> {
    let Some(at_start) = certificate_in(handle) else {
        return Ok(None);
    };
    let mut config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Certificates {
                catalog: Arc::clone(handle),
                at_start,
            }));
    config.alpn_protocols = vec![HTTP_2.into(), b"http/1.1".into()];
    Ok(Some(Arc::new(config).into()))
}

pub async fn serve(server: Arc<HttpServer>, stream: Box<dyn Stream>, arrival: Arrival) {
    let ended = match server
        .tls
        .clone()
        .filter(|_| arrival.peer != PeerAddr::Unix)
    {
        // Boxed, so that a plain connection does not pay for the size of these futures.
        Some(tls) => Box::pin(serve_tls(&server, &tls, stream, arrival)).await,
        None => serve_http1(&server, stream, arrival)
            .await
            .map_err(ConnectionError::Http),
    };
    ended.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}"));
}

async fn serve_tls(
    server: &Arc<HttpServer>,
    tls: &TlsAcceptor,
    stream: Box<dyn Stream>,
    arrival: Arrival,
) -> Result<(), ConnectionError> {
    let handshake =
        tokio::time::timeout(server.gateway.limits.header_timeout.0, tls.accept(stream));
    let stream = match server.until_shutdown(pin!(handshake)).await {
        Some(Ok(stream)) => stream.map_err(ConnectionError::Handshake)?,
        _ => return Err(ConnectionError::Late),
    };
    let served = match stream.get_ref().1.alpn_protocol() {
        Some(HTTP_2) => http2::serve(server, Box::new(stream), arrival).await,
        _ => serve_http1(server, Box::new(stream), arrival).await,
    };
    served.map_err(ConnectionError::Http)
}

async fn serve_http1(
    server: &Arc<HttpServer>,
    stream: Box<dyn Stream>,
    arrival: Arrival,
) -> hyper::Result<()> {
    let limits = &server.gateway.limits;
    let turns = &Arc::new(Turns::default());
    let arrival = &arrival;
    // The turn begins at once, or hyper's next read would start a timer for a head that has arrived.
    let service = service_fn(move |request| {
        turns.next();
        take_turn(server, turns, arrival, request)
    });
    // `Paced` keeps the times. hyper has one for idling and headers together, and sets a new timer for each request.
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(MAX_HEAD_BYTES)
        .serve_connection(
            TokioIo::new(Paced::new(stream, limits, Some(turns))),
            service,
        );
    let mut connection = pin!(connection);
    if let Some(ended) = server.until_shutdown(connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}

/// Not an `async fn`, which would hold the request and the future that it has moved into side by side.
fn take_turn(
    server: &Arc<HttpServer>,
    turns: &Arc<Turns>,
    arrival: &Arrival,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response, Infallible>> {
    routes::respond(server, arrival, request).map(|response| {
        let mut response = response.map(|body| match body {
            Either::Left(whole) => {
                turns.next();
                Either::Left(whole)
            }
            Either::Right(frames) => {
                let turn = TurnGuard(Arc::clone(turns));
                let frames = frames.inspect(move |_| {
                    let _lasts_as_long = &turn;
                });
                Either::Right(StreamBody::new(frames.boxed()))
            }
        });
        if server.is_leaving.load(Ordering::Relaxed) {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    })
}
