//! The transports that clients use: HTTP on TCP and Unix listeners, and stdio.

mod a2a;
mod authed;
mod body;
mod connection;
mod dashboard;
mod disguised;
mod forward;
mod guard;
mod http2;
mod http_sse;
mod listener;
mod metrics;
mod oauth;
mod paced;
mod routes;
mod rpc;
pub mod stdio;
mod streamable;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::{Listener, Stream};
pub use streamable::headers;

use crate::gateway::Gateway;
use crate::identity::PeerAddr;
use crate::mcp::{self, Channel, SessionKey, Sessions};
use crate::support::budget::Budget;
use authed::AuthedRequest;

/// How long an idle connection stays open at shutdown, for a request that is already on its way.
const LAST_CALL: Duration = Duration::from_millis(250);

/// Which routes a listener serves.
#[derive(Clone, Copy, PartialEq)]
pub enum Surface {
    /// Every route.
    Everything,
    /// All routes but probes, metrics and management.
    Services,
    /// Probes, metrics and management.
    Operations,
}

/// Where a connection came from, and where it came in.
#[derive(Clone, Copy)]
struct Arrival {
    peer: PeerAddr,
    surface: Surface,
}

/// What all HTTP requests share.
pub struct HttpServer {
    gateway: Arc<Gateway>,
    mcp: Arc<mcp::Server>,
    sessions: Sessions,
    /// The open HTTP+SSE streams, each with its owner.
    channels: DashMap<SessionKey, (Bytes, Arc<Channel>)>,
    tls: Option<TlsAcceptor>,
    uploads: Budget,
    /// Set at the signal to stop, which may be some time before `shutdown`.
    is_leaving: AtomicBool,
    shutdown: CancellationToken,
}

impl HttpServer {
    /// A server that signs its session ids with `secret`.
    pub fn new(gateway: &Arc<Gateway>, secret: &[u8]) -> Result<Self, rustls::Error> {
        Ok(Self {
            uploads: Budget::new(gateway.limits.uploads.0),
            tls: connection::acceptor(&gateway.catalog)?,
            gateway: Arc::clone(gateway),
            mcp: mcp::Server::new(gateway).into(),
            sessions: Sessions::new(secret),
            channels: DashMap::new(),
            is_leaving: AtomicBool::new(false),
            shutdown: CancellationToken::new(),
        })
    }

    /// Serves until `signal`, then lets the requests in flight finish. Once they have, or after half the time
    /// for that, `wind_down` runs.
    pub async fn run(
        self,
        listeners: Vec<(Listener, Surface)>,
        signal: CancellationToken,
        wind_down: impl Future<Output = ()>,
    ) {
        let server = Arc::new(self);
        let tasks = TaskTracker::new();
        let limits = &server.gateway.limits;
        let slots = Arc::new(Semaphore::new(limits.connections.0));
        for (listener, surface) in listeners {
            // Clients that use up the connections must not make the probes fail.
            let slots = if surface == Surface::Operations {
                Semaphore::new(limits.connections.0).into()
            } else {
                Arc::clone(&slots)
            };
            tasks.spawn(Arc::clone(&server).accept(listener, surface, slots, tasks.clone()));
        }
        signal.cancelled().await;
        server.is_leaving.store(true, Ordering::Relaxed);
        tracing::info!("stopping");
        if let Some(delay) = limits.shutdown_delay {
            tokio::time::sleep(delay.0).await;
        }
        server.shutdown.cancel();
        tasks.close();
        let drained = async {
            let _some_may_wait_for_it =
                tokio::time::timeout(limits.shutdown_timeout.0 / 2, tasks.wait()).await;
            wind_down.await;
            tasks.wait().await;
            // Some calls run on after their clients have left.
            server.gateway.pipeline.drained().await;
        };
        if tokio::time::timeout(limits.shutdown_timeout.0, drained)
            .await
            .is_err()
        {
            tracing::warn!("stopping with calls still in flight");
        }
    }

    /// Runs `work` until it ends, or until a moment after the gateway has begun to shut down.
    async fn until_shutdown<F: Future>(&self, mut work: Pin<&mut F>) -> Option<F::Output> {
        // A token of its own, because polling one takes its lock.
        let shutdown = self.shutdown.child_token();
        tokio::select! {
            biased;
            ended = &mut work => Some(ended),
            () = shutdown.cancelled() => tokio::time::timeout(LAST_CALL, work).await.ok(),
        }
    }

    async fn accept(
        self: Arc<Self>,
        listener: Listener,
        surface: Surface,
        slots: Arc<Semaphore>,
        tasks: TaskTracker,
    ) {
        let serve = |(stream, peer), slot| {
            let serving = connection::serve(Arc::clone(&self), stream, Arrival { peer, surface });
            tasks.spawn(async move {
                serving.await;
                drop(slot);
            });
        };
        while let Some(accepted) = self.shutdown.run_until_cancelled(listener.accept()).await {
            // Meanwhile further connections wait in the listener's backlog.
            serve(
                accepted,
                self.shutdown
                    .run_until_cancelled(Arc::clone(&slots).acquire_owned())
                    .await,
            );
        }
        for accepted in listener.close() {
            serve(accepted, None);
        }
    }
}
