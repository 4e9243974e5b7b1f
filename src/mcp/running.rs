//! The requests in flight that their clients can cancel by id.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dashmap::DashMap;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use serde_json::value::RawValue;

use super::{Client, Reply, SessionKey};
use crate::jsonrpc::raw;

/// A hash of a request's scope, owner and id, which saves copying them. Its key is secret, so no client can
/// aim at another's.
type Fingerprint = u64;
type Table = DashMap<Fingerprint, Entry>;

#[derive(Default)]
pub struct Running {
    table: Arc<Table>,
    hasher: RandomState,
    serial: AtomicU64,
}

struct Entry {
    scope: SessionKey,
    serial: u64,
    handle: AbortHandle,
}

struct Registration {
    table: Arc<Table>,
    fingerprint: Fingerprint,
    serial: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A client may have used the id again in the meantime.
        self.table
            .remove_if(&self.fingerprint, |_, entry| entry.serial == self.serial);
    }
}

impl Running {
    /// Runs `work` until it ends or is cancelled. Without a scope nothing can cancel it, since request ids
    /// alone do not tell one client from another.
    pub fn run(
        &self,
        client: &Client<'_>,
        id: &RawValue,
        work: impl Future<Output = Option<Reply>> + Send + 'static,
    ) -> BoxFuture<'static, Option<Reply>> {
        let Some((scope, fingerprint)) = client.scope.zip(self.fingerprint(client, id)) else {
            return Box::pin(work);
        };
        let (handle, abort) = AbortHandle::new_pair();
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        self.table.insert(
            fingerprint,
            Entry {
                scope,
                serial,
                handle,
            },
        );
        let registration = Registration {
            table: Arc::clone(&self.table),
            fingerprint,
            serial,
        };
        Box::pin(Abortable::new(work, abort).map(move |reply| {
            drop(registration);
            reply.ok().flatten()
        }))
    }

    pub fn cancel(&self, client: &Client<'_>, id: &RawValue) {
        let removed = self
            .fingerprint(client, id)
            .and_then(|fingerprint| self.table.remove(&fingerprint));
        if let Some((_, entry)) = removed {
            entry.handle.abort();
        }
    }

    pub fn cancel_all(&self, scope: SessionKey) {
        for entry in self.table.iter().filter(|entry| entry.scope == scope) {
            entry.handle.abort();
        }
    }

    /// The owner is part of it because an agent's users may share one session.
    fn fingerprint(&self, client: &Client<'_>, id: &RawValue) -> Option<Fingerprint> {
        let scope = client.scope?;
        let id = id.get().as_bytes();
        // The same string may be escaped in different ways, but `"1"` is not `1`.
        let is_string = id.starts_with(b"\"");
        let id = if is_string {
            raw::unquote(id)
        } else {
            Cow::Borrowed(id)
        };
        Some(
            self.hasher
                .hash_one((scope, client.caller.owner(), is_string, id)),
        )
    }
}
