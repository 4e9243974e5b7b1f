//! A client's connection that fails when the client is too slow, in sending a request's head or in reading, and
//! ends when it has been idle for too long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

use super::Stream;
use crate::config::Limits;

/// What a connection may make the gateway hold before its caller is known.
pub const MAX_HEAD_BYTES: usize = 64 << 10;
/// Up to this size, joining a response's parts costs less than the kernel's longer way for `writev`.
const MAX_JOINED_BYTES: usize = 2 << 10;

/// Counts the starts and ends of a connection's requests, so it is even between two of them.
#[derive(Default)]
pub struct Turns(AtomicU32);

impl Turns {
    pub fn next(&self) {
        self.0.store(self.get().wrapping_add(1), Ordering::Relaxed);
    }

    fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Ends a turn when it is dropped.
pub struct TurnGuard(pub Arc<Turns>);

impl Drop for TurnGuard {
    fn drop(&mut self) {
        self.0.next();
    }
}

/// A time limit that starts at the first wait, so a client that keeps up costs no timer.
struct LazyTimeout {
    time: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

impl LazyTimeout {
    /// Starts it anew. Putting a timer off costs far less than setting one.
    fn restart(&mut self, context: &mut Context<'_>) {
        if let Some(timer) = &mut self.timer {
            timer.as_mut().reset(Instant::now() + self.time);
        }
        let _wakes_the_task = self.wait::<()>(context);
    }

    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let timer = self
            .timer
            .get_or_insert_with(|| Box::pin(tokio::time::sleep(self.time)));
        timer.as_mut().poll(context).map(|()| {
            Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the client is too slow",
            ))
        })
    }
}

pub struct Paced<'a> {
    stream: Box<dyn Stream>,
    /// `None` in HTTP/2, whose requests do not take turns.
    turns: Option<&'a Turns>,
    /// The turn whose request has begun to arrive.
    begun: Option<u32>,
    head: LazyTimeout,
    write: LazyTimeout,
    /// It runs from the latest write.
    idle: LazyTimeout,
}

impl<'a> Paced<'a> {
    pub fn new(stream: Box<dyn Stream>, limits: &Limits, turns: Option<&'a Turns>) -> Self {
        let times = [
            limits.header_timeout,
            limits.write_timeout,
            limits.keep_alive,
        ];
        let [head, write, idle] = times.map(|time| LazyTimeout {
            time: time.0,
            timer: None,
        });
        Self {
            stream,
            turns,
            begun: Some(0),
            idle,
            head,
            write,
        }
    }

    fn pace<T>(
        &mut self,
        context: &mut Context<'_>,
        polled: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if polled.is_pending() {
            return self.write.wait(context);
        }
        polled
    }

    fn pace_write(
        &mut self,
        context: &mut Context<'_>,
        polled: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if polled.is_ready() {
            // What was read before a response was the rest of its request, not the start of the next.
            self.begun = None;
            self.write.timer = None;
            if self.turns.is_some() {
                self.idle.restart(context);
            }
        }
        self.pace(context, polled)
    }
}

impl AsyncRead for Paced<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        match self
            .turns
            .map(Turns::get)
            .filter(|turn| turn.is_multiple_of(2))
        {
            Some(turn) if self.begun == Some(turn) && polled.is_pending() => {
                return self.head.wait(context);
            }
            Some(turn) if self.begun != Some(turn) && polled.is_ready() => {
                self.begun = Some(turn);
                self.head.timer = None;
            }
            // The end of the input lets hyper close the connection in good order.
            Some(_) if polled.is_pending() && self.write.timer.is_none() => {
                return self.idle.wait::<()>(context).map(|_| Ok(()));
            }
            _ => {}
        }
        polled
    }
}

impl AsyncWrite for Paced<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.pace_write(context, polled)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if parts.iter().map(|part| part.len()).sum::<usize>() <= MAX_JOINED_BYTES {
            let mut joined = [0; MAX_JOINED_BYTES];
            let length = io::Write::write_vectored(&mut &mut joined[..], parts)?;
            return self.poll_write(context, &joined[..length]);
        }
        let polled = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.pace_write(context, polled)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(context);
        self.pace(context, polled)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_shutdown(context);
        self.pace(context, polled)
    }
}
