//! Streams that tell a client when its list of tools has changed.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde_json::value::RawValue;

use tokio::sync::OwnedSemaphorePermit;

use super::exchange::{Exchange, Kind};
use super::{Peer, ProtocolError, Server, messages};
use crate::catalog::Entry;

impl Server {
    /// One of the limited places for a stream that stays open.
    pub fn stream_place(&self) -> Result<OwnedSemaphorePermit, ProtocolError> {
        Arc::clone(&self.streams).try_acquire_owned().map_err(|_| {
            ProtocolError::unavailable(format!(
                "The limit of {} open streams is reached",
                self.limits.streams.0
            ))
        })
    }

    /// The one notification stream of a session with a handshake. A second takes the place of the first,
    /// since no message may go to both. On a channel it needs no `place` of its own.
    pub fn session_stream(&self, peer: &Peer<'_>, place: Option<OwnedSemaphorePermit>) -> Exchange {
        // No request has a null id, so the stream can run under it.
        self.running.cancel(peer, RawValue::NULL);
        let changes = self.list_changes(peer, messages::tools_changed(None));
        self.subscription(peer, RawValue::NULL, place, changes, None)
    }

    /// The answer to `subscriptions/listen`.
    pub(super) fn listen(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        to_tools: bool,
    ) -> Result<Exchange, ProtocolError> {
        let changes = to_tools.then(|| self.list_changes(peer, messages::tools_changed(Some(id))));
        let events =
            stream::iter([messages::subscribed(id, to_tools)]).chain(stream::iter(changes).flatten());
        Ok(self.subscription(
            peer,
            id,
            Some(self.stream_place()?),
            events,
            Some(messages::subscription_ended(id)),
        ))
    }

    fn subscription(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        place: Option<OwnedSemaphorePermit>,
        events: impl Stream<Item = Bytes> + Send + 'static,
        farewell: Option<Bytes>,
    ) -> Exchange {
        let closing = peer.closing.child_token();
        let reply = self.running.run(peer, id, async move {
            closing.cancelled().await;
            drop(place);
            farewell
        });
        Exchange { kind: Kind::Subscription, reply: Some(reply), notifications: Some(events.boxed()) }
    }

    fn list_changes(&self, peer: &Peer<'_>, message: Bytes) -> impl Stream<Item = Bytes> + Send + use<> {
        let caller = peer.caller.clone();
        let list_of =
            move |entry: &Entry| entry.as_ref().ok().map(|endpoint| endpoint.tools_for(&caller, true));
        let mut changes = self.catalog.changes();
        // The catalog may have been swapped since the peer's entry was read.
        changes.mark_changed();
        let state =
            (changes, list_of(peer.entry), list_of, Arc::clone(&self.catalog), peer.name.to_owned(), message);
        stream::unfold(state, |(mut changes, known, list_of, catalog, name, message)| async move {
            loop {
                changes.changed().await.ok()?;
                let current = list_of(&catalog.peek(&name));
                if current != known {
                    return Some((message.clone(), (changes, current, list_of, catalog, name, message)));
                }
            }
        })
    }
}
