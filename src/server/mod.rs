//! The transports that clients use: HTTP on TCP and Unix listeners, and stdio.

mod body;
mod guard;
mod http_sse;
mod listener;
mod routes;
pub mod stdio;
mod streamable;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceBuilder;

pub use listener::{Listener, Stream};
pub use streamable::headers;

use crate::config::Settings;
use crate::identity::{Authenticator, Peer};
use crate::mcp::{self, Channel, Scope, Sessions};
use guard::{Guard, Guarded};

/// Further connections wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 32_768;
/// The time to send a request's headers, which is also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// How long calls in flight may take to finish at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// What all HTTP requests share.
pub struct HttpServer {
    mcp: Arc<mcp::Server>,
    sessions: Sessions,
    /// The open HTTP+SSE streams, each with its owner.
    channels: DashMap<Scope, (Bytes, Arc<Channel>)>,
    authenticator: Authenticator,
    guard: Guard,
    /// The path of `public_url`, without a slash at its end.
    base_path: String,
    shutdown: CancellationToken,
}

impl HttpServer {
    /// A server that signs its session ids with `secret` and stops at `shutdown`.
    pub fn new(
        mcp: Arc<mcp::Server>,
        settings: &Settings,
        secret: &[u8],
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            mcp,
            sessions: Sessions::new(secret),
            channels: DashMap::new(),
            authenticator: Authenticator::new(settings),
            guard: Guard::new(settings),
            base_path: settings
                .public_url
                .as_ref()
                .map_or("", |url| url.0.path().trim_end_matches('/'))
                .into(),
            shutdown,
        }
    }

    /// Serves until shutdown, then lets the requests in flight finish.
    pub async fn run(self, listeners: Vec<Listener>) {
        let (server, tasks) = (Arc::new(self), TaskTracker::new());
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        for listener in listeners {
            let accepting = Arc::clone(&server).accept(listener, Arc::clone(&slots), tasks.clone());
            tasks.spawn(server.shutdown.clone().run_until_cancelled_owned(accepting));
        }
        server.shutdown.cancelled().await;
        tasks.close();
        let drained = async {
            tasks.wait().await;
            // Some calls run on after their clients have left.
            server.mcp.catalog.catalog().drained().await;
        };
        if tokio::time::timeout(DRAIN_TIMEOUT, drained).await.is_err() {
            tracing::warn!("stopping with calls still in flight");
        }
    }

    async fn accept(self: Arc<Self>, listener: Listener, slots: Arc<Semaphore>, tasks: TaskTracker) {
        while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
            let (stream, peer) = listener.accept().await;
            let serving = Arc::clone(&self).serve_connection(stream, peer);
            tasks.spawn(async move {
                serving.await;
                drop(slot);
            });
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: Box<dyn Stream>, peer: Peer) {
        // A browser cannot reach a Unix socket, and other clients make up a Host for it.
        let checks_host = peer != Peer::Unix;
        // A token of its own, because polling one takes its lock.
        let shutdown = self.shutdown.child_token();
        let service = ServiceBuilder::new()
            .layer_fn(|inner| Guarded { inner, checks_host, server: Arc::clone(&self) })
            .service_fn(|request| routes::route(&self, peer, request));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
        let mut connection = std::pin::pin!(connection);
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = shutdown.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        ended.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}"));
    }
}
