//! The transports that clients use: HTTP on TCP and Unix listeners, and stdio.

mod body;
mod connection;
mod guard;
mod http2;
mod http_sse;
mod listener;
mod oauth;
mod paced;
mod routes;
pub mod stdio;
mod streamable;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use dashmap::DashMap;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::{Listener, Stream};
pub use streamable::headers;

use crate::budget::Budget;
use crate::config::Settings;
use crate::identity::Authenticator;
use crate::mcp::{self, Channel, Scope, Sessions};
use guard::Guard;
use oauth::Resource;

/// What all HTTP requests share.
pub struct HttpServer {
    mcp: Arc<mcp::Server>,
    sessions: Sessions,
    /// The open HTTP+SSE streams, each with its owner.
    channels: DashMap<Scope, (Bytes, Arc<Channel>)>,
    authenticator: Authenticator,
    guard: Guard,
    resource: Option<Resource>,
    tls: Option<TlsAcceptor>,
    uploads: Budget,
    /// The path of `public_url`, without a slash at its end.
    base_path: String,
    /// Set at the signal to stop, which may be some time before `shutdown`.
    is_leaving: AtomicBool,
    shutdown: CancellationToken,
}

impl HttpServer {
    /// A server that signs its session ids with `secret`.
    pub fn new(mcp: Arc<mcp::Server>, settings: &Settings, secret: &[u8]) -> Result<Self, String> {
        Ok(Self {
            uploads: Budget::new(mcp.limits.uploads.0),
            mcp,
            sessions: Sessions::new(secret),
            channels: DashMap::new(),
            authenticator: Authenticator::new(settings),
            guard: Guard::new(settings),
            resource: Resource::new(settings),
            tls: settings.tls.as_ref().map(connection::acceptor).transpose()?,
            base_path: settings.base_path().into(),
            is_leaving: AtomicBool::new(false),
            shutdown: CancellationToken::new(),
        })
    }

    /// Serves until `signal`, then lets the requests in flight finish.
    pub async fn run(self, listeners: Vec<Listener>, signal: CancellationToken) {
        let (server, tasks) = (Arc::new(self), TaskTracker::new());
        let limits = &server.mcp.limits;
        let slots = Arc::new(Semaphore::new(limits.connections.0));
        for listener in listeners {
            tasks.spawn(Arc::clone(&server).accept(listener, Arc::clone(&slots), tasks.clone()));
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
            tasks.wait().await;
            // Some calls run on after their clients have left.
            server.mcp.pipeline.drained().await;
        };
        if tokio::time::timeout(limits.shutdown_timeout.0, drained).await.is_err() {
            tracing::warn!("stopping with calls still in flight");
        }
    }

    async fn accept(self: Arc<Self>, listener: Listener, slots: Arc<Semaphore>, tasks: TaskTracker) {
        let serve = |(stream, peer), slot| {
            let serving = connection::serve(Arc::clone(&self), stream, peer);
            tasks.spawn(async move {
                serving.await;
                drop(slot);
            });
        };
        while let Some(accepted) = self.shutdown.run_until_cancelled(listener.accept()).await {
            // Meanwhile further connections wait in the listener's backlog.
            serve(accepted, self.shutdown.run_until_cancelled(Arc::clone(&slots).acquire_owned()).await);
        }
        listener.close().into_iter().for_each(|accepted| serve(accepted, None));
    }
}
