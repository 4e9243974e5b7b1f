//! The idle connections to one server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::connection::Connection;
use crate::support::sync::lock;

/// It holds no more connections than were in use at once.
pub struct Pool {
    idle: Arc<Mutex<Idle>>,
    timeout: Duration,
}

#[derive(Default)]
struct Idle {
    /// Each with the time at which it expires, the newest last.
    connections: VecDeque<(Connection, Instant)>,
    is_swept: bool,
}

impl Pool {
    /// A pool that closes a connection once it has been idle for `timeout`.
    pub fn new(timeout: Duration) -> Self {
        Self {
            idle: Arc::default(),
            timeout,
        }
    }

    pub fn take(&self) -> Option<Connection> {
        lock(&self.idle)
            .connections
            .pop_back()
            .map(|(connection, _)| connection)
    }

    pub fn put(&self, connection: Connection) {
        let expiry = Instant::now() + self.timeout;
        let mut idle = lock(&self.idle);
        idle.connections.push_back((connection, expiry));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.idle)));
        }
    }
}

/// Closes connections as they expire, and ends when none is left.
async fn sweep(pool: Weak<Mutex<Idle>>) {
    while let Some(next) = pool.upgrade().and_then(|idle| lock(&idle).close_expired()) {
        tokio::time::sleep_until(next).await;
    }
}

impl Idle {
    fn close_expired(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while self
            .connections
            .pop_front_if(|(_, expiry)| *expiry <= now)
            .is_some()
        {}
        self.is_swept = !self.connections.is_empty();
        self.connections.front().map(|(_, expiry)| *expiry)
    }
}
