//! A WebSocket that is pinged, so that proxies keep it open and a dead one is noticed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::backend::Shared;

const PERIOD: Duration = Duration::from_secs(15);

pub struct Pinged<S> {
    socket: S,
    shared: Arc<Shared>,
    ticks: Interval,
    /// Whether the server answers pings at all. Not every one does.
    has_ponged: bool,
    /// When the first ping was due after which nothing has come.
    silent_since: Option<Instant>,
    is_unflushed: bool,
}

impl<S> Pinged<S> {
    pub fn new(socket: S, shared: &Arc<Shared>) -> Self {
        let mut ticks = tokio::time::interval_at(Instant::now() + PERIOD, PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            socket,
            shared: Arc::clone(shared),
            ticks,
            has_ponged: false,
            silent_since: None,
            is_unflushed: false,
        }
    }
}

impl<S: Sink<Message, Error = Error> + Unpin> Pinged<S> {
    fn ping_if_due(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        while let Poll::Ready(now) = self.ticks.poll_tick(context) {
            // A server that is busy with a call may answer nothing for as long as that may take.
            let silence = now - *self.silent_since.get_or_insert(now);
            if self.has_ponged && silence > self.shared.message_timeout() {
                return Err(io::Error::other("it no longer answers pings").into());
            }
            if self.socket.poll_ready_unpin(context)?.is_ready() {
                self.socket.start_send_unpin(Message::Ping(Bytes::new()))?;
                self.is_unflushed = true;
            }
        }
        if self.is_unflushed {
            self.is_unflushed = self.socket.poll_flush_unpin(context)?.is_pending();
        }
        Ok(())
    }
}

impl<S> Stream for Pinged<S>
where
    S: Stream<Item = Result<Message, Error>> + Sink<Message, Error = Error> + Unpin,
{
    type Item = S::Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        let next = self.socket.poll_next_unpin(context);
        match &next {
            Poll::Ready(message) => {
                self.has_ponged |= matches!(message, Some(Ok(Message::Pong(_))));
                self.silent_since = None;
            }
            Poll::Pending => self.ping_if_due(context)?,
        }
        next
    }
}

impl<S: Sink<Message, Error = Error> + Unpin> Sink<Message> for Pinged<S> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket.poll_ready_unpin(context)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        self.socket.start_send_unpin(message)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket.poll_flush_unpin(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket.poll_close_unpin(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::WebSocketStream;
    use tokio_tungstenite::tungstenite::protocol::Role;

    use super::*;
    use crate::config::{IdentityHeaders, ServiceSettings};

    #[tokio::test(start_paused = true)]
    async fn only_a_server_that_has_answered_pings_and_stops_is_given_up() {
        for (pongs, ends_after) in [(0, None), (3, Some(120))] {
            let shared = Shared::new(&ServiceSettings::default(), &IdentityHeaders::default());
            let (near, far) = tokio::io::duplex(1 << 16);
            let near = WebSocketStream::from_raw_socket(near, Role::Client, None).await;
            let mut far = WebSocketStream::from_raw_socket(far, Role::Server, None).await;
            let mut pinged = Pinged::new(near, &shared.into());
            let started = Instant::now();
            let client = tokio::spawn(async move {
                while pinged.next().await.unwrap().is_ok() {}
                started.elapsed().as_secs()
            });
            for _ in 0..pongs {
                assert!(far.next().await.unwrap().unwrap().is_ping());
                far.flush().await.unwrap();
            }
            let ended = tokio::time::timeout(Duration::from_mins(10), client).await;
            assert_eq!(ended.ok().map(Result::unwrap), ends_after);
        }
    }
}
