//! One HTTP/1.1 connection. The task that makes a request also drives it, which saves two task switches
//! a call, and it knows whether any byte of the request was written.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::backend::dial::{Socket, Target};
use crate::backend::{Delivery, Fault, Tracker};

type Driver = http1::Connection<TokioIo<Watched>, Full<Bytes>>;

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has ended.
    driver: Option<Driver>,
    written: Arc<Tracker>,
}

impl Connection {
    pub async fn open(target: &Target) -> Result<Box<Self>, Fault> {
        let written = Arc::new(Tracker::default());
        let socket =
            Watched { socket: target.connect().await?, written: Arc::clone(&written), is_used: false };
        // Some small servers match header names by their usual case.
        let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(socket));
        let (sender, driver) = handshake.await.map_err(|error| target.unreachable(error))?;
        Ok(Box::new(Self { sender, driver: Some(driver), written }))
    }

    pub async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Fault> {
        self.written.set(Delivery::NotSent);
        let Self { sender, driver, .. } = self;
        drive(driver, sender.ready()).await.map_err(fault)?;
        drive(driver, sender.send_request(request)).await.map_err(fault)
    }

    /// Runs `work`, which reads the body of this connection's response.
    pub async fn read<T>(&mut self, work: impl Future<Output = T>) -> T {
        drive(&mut self.driver, work).await
    }

    /// How far the latest request got.
    pub fn delivery(&self) -> Delivery {
        self.written.get()
    }

    pub fn is_open(&self) -> bool {
        self.driver.is_some()
    }
}

async fn drive<T>(driver: &mut Option<Driver>, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        if let Poll::Ready(output) = work.as_mut().poll(context) {
            return Poll::Ready(output);
        }
        if driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(context).is_ready()) {
            *driver = None;
        }
        work.as_mut().poll(context)
    })
    .await
}

pub fn fault(error: hyper::Error) -> Fault {
    if error.is_parse() {
        return Fault::Garbled(format!(
            "it is not HTTP ({error}); for a plain JSON stream use tcp:// or ipc:"
        ));
    }
    Fault::Disconnected(
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string),
    )
}

struct Watched {
    socket: Box<dyn Socket>,
    written: Arc<Tracker>,
    is_used: bool,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // Between requests, input can only be a close or stray bytes. Writing would make the outcome unknown.
        if self.is_used && self.written.get() == Delivery::NotSent && self.socket.has_input() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        let result = Pin::new(&mut self.socket).poll_write_vectored(cx, parts);
        if matches!(result, Poll::Ready(Ok(1..))) {
            self.written.set(Delivery::Unknown);
            self.is_used = true;
        }
        result
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
