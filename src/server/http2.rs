//! HTTP/2, where a client can stall one response, or send no request, while its connection looks alive.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::time::Instant;

use super::body::ResponseBody;
use super::paced::{MAX_HEAD_BYTES, Paced};
use super::{Arrival, HttpServer, Stream, routes};
use crate::config::Limits;
use crate::support::sync::lock;

const MAX_STREAMS: u32 = 256;
/// hyper asks for the next part only once the client has room for it, which shows whether it reads.
const PART_BYTES: usize = 64 << 10;

/// The requests of one connection.
struct Activity {
    requests: Vec<Arc<Mutex<Option<Unsent>>>>,
    /// When the connection ends if it has no request by then.
    idle_deadline: Instant,
}

/// What is left of a response. It is taken away from a client that stalls.
struct Unsent {
    body: ResponseBody,
    rest: Bytes,
    /// Since when the client has been owed a part, if it is.
    owed_since: Option<Instant>,
}

/// One request's place in the activity, from its head to the end of its response, whose body it is.
struct Watched {
    activity: Arc<Mutex<Activity>>,
    unsent: Arc<Mutex<Option<Unsent>>>,
    keep_alive: Duration,
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut activity = lock(&self.activity);
        activity
            .requests
            .retain(|other| !Arc::ptr_eq(other, &self.unsent));
        activity.idle_deadline = Instant::now() + self.keep_alive;
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = <ResponseBody as Body>::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let mut unsent = lock(&self.unsent);
        let Some(Unsent {
            body,
            rest,
            owed_since,
        }) = &mut *unsent
        else {
            return Poll::Ready(Some(Err("the client is too slow".into())));
        };
        *owed_since = None;
        if rest.is_empty() {
            match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) => *rest = frame.into_data().unwrap_or_default(),
                end => return Poll::Ready(end),
            }
        }
        *owed_since = Some(Instant::now());
        // A copy, since a slice that waits in hyper's buffers would keep the whole response alive.
        Poll::Ready(Some(Ok(Frame::data(Bytes::copy_from_slice(
            &rest.split_to(rest.len().min(PART_BYTES)),
        )))))
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.unsent)
            .as_ref()
            .is_some_and(|unsent| unsent.rest.is_empty() && unsent.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let size =
            |unsent: &Unsent| Some(unsent.body.size_hint().exact()? + unsent.rest.len() as u64);
        lock(&self.unsent)
            .as_ref()
            .and_then(size)
            .map(SizeHint::with_exact)
            .unwrap_or_default()
    }
}

pub async fn serve(
    server: &Arc<HttpServer>,
    stream: Box<dyn Stream>,
    arrival: Arrival,
) -> hyper::Result<()> {
    let limits = &server.gateway.limits;
    let idle_deadline = Instant::now() + limits.header_timeout.0;
    let activity = Arc::new(Mutex::new(Activity {
        requests: Vec::new(),
        idle_deadline,
    }));
    let own_server = Arc::clone(server);
    let arrival = Arc::new(arrival);
    let own_activity = Arc::clone(&activity);
    let service = tower::service_fn(move |request| {
        let server = Arc::clone(&own_server);
        let arrival = Arc::clone(&arrival);
        let activity = Arc::clone(&own_activity);
        let watched = Watched {
            activity,
            unsent: Arc::default(),
            keep_alive: server.gateway.limits.keep_alive.0,
        };
        lock(&watched.activity)
            .requests
            .push(Arc::clone(&watched.unsent));
        async move {
            let (head, body) = routes::respond(&server, &arrival, request)
                .await
                .into_parts();
            *lock(&watched.unsent) = Some(Unsent {
                body,
                rest: Bytes::new(),
                owed_since: Some(Instant::now()),
            });
            Ok::<_, Infallible>(hyper::Response::from_parts(head, watched))
        }
    });
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .serve_connection(
            TokioIo::new(Paced::new(stream, limits, None)),
            TowerToHyperService::new(service),
        );
    let mut connection = pin!(connection);
    let serving = async {
        tokio::select! {
            ended = connection.as_mut() => Some(ended),
            () = idle(&activity, limits) => None,
        }
    };
    if let Some(ended) = server.until_shutdown(pin!(serving)).await.flatten() {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    // A request may cross the notice. It is still answered, but a client that ignores the notice is not waited for.
    lock(&activity).idle_deadline = Instant::now() + limits.write_timeout.0;
    tokio::select! {
        ended = connection => ended,
        () = idle(&activity, limits) => Ok(()),
    }
}

/// Waits until the connection has been idle too long, and meanwhile drops the responses that have stalled.
async fn idle(activity: &Mutex<Activity>, limits: &Limits) {
    let timeout = limits.write_timeout.0;
    let period = timeout
        .min(limits.keep_alive.0)
        .min(limits.header_timeout.0)
        / 4;
    let is_stalled = |unsent: &mut Unsent| {
        unsent
            .owed_since
            .is_some_and(|since| since.elapsed() >= timeout)
    };
    loop {
        tokio::time::sleep(period).await;
        let Activity {
            requests,
            idle_deadline,
        } = &mut *lock(activity);
        requests.retain(|unsent| lock(unsent).take_if(is_stalled).is_none());
        if requests.is_empty() && Instant::now() >= *idle_deadline {
            return;
        }
    }
}
