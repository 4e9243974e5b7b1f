//! HTTP/2, where a client can stall one response, or send no request, while its connection looks alive.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use hyper::body::{Body, Frame, SizeHint};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::Instant;

use super::body::ResponseBody;
use super::connection::until_shutdown;
use super::paced::Paced;
use super::{HttpServer, Stream, routes};
use crate::config::Limits;
use crate::identity::Peer;
use crate::sync::lock;

const MAX_STREAMS: u32 = 256;
/// hyper asks for the next part only once the client has room for it, which shows whether it reads.
const PART_BYTES: usize = 64 << 10;

/// The requests of one connection.
struct Activity {
    /// For each, since when its client has been owed a part, if it is. A free place is `None`.
    requests: Vec<Option<Option<Instant>>>,
    /// When the connection ends if it has no request by then.
    idle_deadline: Instant,
}

/// One request's place in the activity, from its head to the end of its response.
struct Ticket {
    activity: Arc<Mutex<Activity>>,
    place: usize,
    keep_alive: Duration,
}

impl Ticket {
    fn new(activity: &Arc<Mutex<Activity>>, keep_alive: Duration) -> Self {
        let requests = &mut lock(activity).requests;
        let place = requests.iter().position(Option::is_none).unwrap_or(requests.len());
        requests.resize(requests.len().max(place + 1), None);
        requests[place] = Some(None);
        Self { activity: Arc::clone(activity), place, keep_alive }
    }

    fn owe(&self, since: Option<Instant>) {
        lock(&self.activity).requests[self.place] = Some(since);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut activity = lock(&self.activity);
        activity.requests[self.place] = None;
        activity.idle_deadline = Instant::now() + self.keep_alive;
    }
}

struct Watched {
    body: ResponseBody,
    rest: Bytes,
    ticket: Ticket,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = <ResponseBody as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.ticket.owe(None);
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) => self.rest = frame.into_data().unwrap_or_default(),
                end => return Poll::Ready(end),
            }
        }
        self.ticket.owe(Some(Instant::now()));
        let length = self.rest.len().min(PART_BYTES);
        // A copy, since a slice that waits in hyper's buffers would keep the whole response alive.
        Poll::Ready(Some(Ok(Frame::data(Bytes::copy_from_slice(&self.rest.split_to(length))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.len() as u64;
        self.body.size_hint().exact().map(|size| SizeHint::with_exact(size + rest)).unwrap_or_default()
    }
}

pub async fn serve(server: &Arc<HttpServer>, stream: Box<dyn Stream>, peer: Peer) -> hyper::Result<()> {
    let limits = &server.mcp.limits;
    let idle_deadline = Instant::now() + limits.header_timeout.0;
    let activity = Arc::new(Mutex::new(Activity { requests: Vec::new(), idle_deadline }));
    let (own_server, own_activity) = (Arc::clone(server), Arc::clone(&activity));
    let service = service_fn(move |request| {
        let server = Arc::clone(&own_server);
        let ticket = Ticket::new(&own_activity, server.mcp.limits.keep_alive.0);
        async move {
            let response = routes::respond(&server, peer, request).await;
            ticket.owe(Some(Instant::now()));
            Ok::<_, Infallible>(response.map(|body| Watched { body, rest: Bytes::new(), ticket }))
        }
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .serve_connection(TokioIo::new(Paced::new(stream, limits, None)), service);
    let mut connection = pin!(connection);
    match until_shutdown(server, pin!(select(connection.as_mut(), pin!(trouble(&activity, limits))))).await {
        Some(Either::Left((ended, _))) => return ended,
        Some(Either::Right((Trouble::Stalled, _))) => return Ok(()),
        Some(Either::Right((Trouble::Idle, _))) | None => connection.as_mut().graceful_shutdown(),
    }
    // A request may cross the notice. It is still answered, but a client that ignores the notice is not waited for.
    lock(&activity).idle_deadline = Instant::now() + limits.write_timeout.0;
    tokio::select! {
        ended = connection => ended,
        _ = trouble(&activity, limits) => Ok(()),
    }
}

enum Trouble {
    Idle,
    Stalled,
}

async fn trouble(activity: &Mutex<Activity>, limits: &Limits) -> Trouble {
    let patience = limits.write_timeout.0;
    let period = patience.min(limits.keep_alive.0).min(limits.header_timeout.0) / 4;
    loop {
        tokio::time::sleep(period).await;
        let Activity { requests, idle_deadline } = &*lock(activity);
        if requests.iter().flatten().flatten().any(|since| since.elapsed() >= patience) {
            return Trouble::Stalled;
        }
        if requests.iter().all(Option::is_none) && Instant::now() >= *idle_deadline {
            return Trouble::Idle;
        }
    }
}
