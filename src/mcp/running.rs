//! The requests in flight that their clients can cancel by id.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use serde_json::value::RawValue;

use super::{Peer, Scope};
use crate::jsonrpc::raw;

type Key = (Scope, Bytes, Box<[u8]>);
type Table = DashMap<Key, (u64, AbortHandle)>;

#[derive(Default)]
pub struct Running {
    table: Arc<Table>,
    serial: AtomicU64,
}

struct Registration {
    table: Arc<Table>,
    key: Key,
    serial: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A client may have used the id again in the meantime.
        self.table.remove_if(&self.key, |_, (serial, _)| *serial == self.serial);
    }
}

impl Running {
    /// Runs `work` until it ends or is cancelled. Without a scope nothing can cancel it, since request ids
    /// alone do not tell one client from another.
    pub fn run(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        work: impl Future<Output = Option<Bytes>> + Send + 'static,
    ) -> BoxFuture<'static, Option<Bytes>> {
        let work = Box::pin(work);
        let Some(key) = key(peer, id) else { return work };
        let (handle, abort) = AbortHandle::new_pair();
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        self.table.insert(key.clone(), (serial, handle));
        let registration = Registration { table: Arc::clone(&self.table), key, serial };
        Box::pin(async move {
            let _registration = registration;
            Abortable::new(work, abort).await.ok().flatten()
        })
    }

    pub fn cancel(&self, peer: &Peer<'_>, id: &RawValue) {
        key(peer, id)
            .and_then(|key| self.table.remove(&key))
            .into_iter()
            .for_each(|(_, (_, handle))| handle.abort());
    }

    pub fn cancel_all(&self, scope: Scope) {
        self.table.iter().filter(|entry| entry.key().0 == scope).for_each(|entry| entry.value().1.abort());
    }
}

/// The owner is part of it because an agent's users may share one session.
fn key(peer: &Peer<'_>, id: &RawValue) -> Option<Key> {
    let (scope, id) = (peer.scope?, id.get().as_bytes());
    // The same string may be escaped in different ways, but `"1"` is not `1`.
    let id = if id.starts_with(b"\"") { [b"\"", &*raw::unquote(id)].concat().into() } else { id.into() };
    Some((scope, peer.caller.owner().clone(), id))
}
