//! Backends: their transports, their connections, and the rule for sending a request again.

mod dial;
mod discover;
mod failure;
mod forms;
mod http;
mod secrets;
mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper::header::{HeaderMap, HeaderValue};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::AbortOnDropHandle;

pub use discover::download;
pub use failure::{Delivery, Failure, Fault, Tracker};
pub use forms::FormMemory;
pub use http::{HttpClient, HttpResponse};

use crate::config::{BackendAddr, IdentityHeaders, ServiceSettings};
use crate::identity::Caller;
use crate::jsonrpc::{Outcome, Outgoing};
use dial::Target;
use http::HttpBackend;
use secrets::Secrets;
use stream::{Connector, Program, StreamBackend};

/// The size limit of one reply.
pub const MAX_REPLY_BYTES: usize = 64 << 20;
const MAX_IN_FLIGHT: usize = 256;
const MAX_WAITING: usize = 1024;
/// Some servers keep ids in 32 signed bits.
const MAX_ID: u32 = i32::MAX as u32;

/// A request and how to send it.
pub struct Request<'a> {
    /// The method and params.
    pub message: Outgoing<'a>,
    /// On whose behalf it is sent.
    pub caller: &'a Caller,
    /// The route by which the call came.
    pub prefix: Option<&'a HeaderValue>,
    /// Whether it has no id. Its outcome is then an empty result.
    pub is_notification: bool,
    /// Whether running it twice does no harm.
    pub is_repeatable: bool,
    /// How long it may take, waiting and connecting included.
    pub timeout: Duration,
}

enum Replica {
    Http(Box<HttpBackend>),
    Stream(Arc<StreamBackend>),
}

/// One service's replicas, with all the state that outlives a catalog. It connects when it is first used.
pub struct Backend {
    /// What its replies have shown about the form of params.
    pub forms: FormMemory,
    replicas: Vec<Replica>,
    turn: AtomicUsize,
    in_flight: Semaphore,
    waiting: Semaphore,
    /// The task that keeps its program running.
    supervisor: Option<AbortOnDropHandle<()>>,
}

impl Backend {
    /// The backend that `settings` describe.
    pub fn new(settings: &ServiceSettings, names: &IdentityHeaders) -> Self {
        let http = |url, connect: &dyn Fn(&HeaderMap) -> HttpClient| {
            Replica::Http(
                HttpBackend::new(&settings.headers, Secrets::of(&settings.headers, url), names, connect)
                    .into(),
            )
        };
        let stream = |connector| Replica::Stream(StreamBackend::new(connector).into());
        let path = settings.path.as_deref().unwrap_or("/rpc");
        let replicas = settings.replicas().iter().map(|address| match address {
            BackendAddr::Http(url) => http(Some(url), &|headers| HttpClient::for_url(url, headers)),
            BackendAddr::Unix(socket) => http(None, &|headers| HttpClient::for_socket(socket, path, headers)),
            BackendAddr::Tcp(url) => {
                stream(Connector::Socket(Target::Url(url.clone()), settings.longest_timeout()))
            }
            BackendAddr::Ipc(socket) => {
                stream(Connector::Socket(Target::Unix(socket.clone()), settings.longest_timeout()))
            }
            BackendAddr::WebSocket(url) => stream(Connector::WebSocket(
                url.clone(),
                settings.headers.clone(),
                settings.longest_timeout(),
            )),
        });
        let program =
            (!settings.command.is_empty()).then(|| stream(Connector::Program(Program::new(settings).into())));
        Self {
            forms: FormMemory::default(),
            replicas: replicas.chain(program).collect(),
            supervisor: None,
            turn: AtomicUsize::new(0),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            waiting: Semaphore::new(MAX_WAITING),
        }
    }

    /// The same, but a `command` starts at once and is kept running.
    pub fn supervised(settings: &ServiceSettings, names: &IdentityHeaders) -> Self {
        let mut backend = Self::new(settings, names);
        if let ([Replica::Stream(program)], [_, ..]) =
            (backend.replicas.as_slice(), settings.command.as_slice())
        {
            backend.supervisor = Some(AbortOnDropHandle::new(tokio::spawn(Arc::clone(program).keep_open())));
        }
        backend
    }

    /// Sends `request` and waits for its reply.
    pub async fn send(&self, request: &Request<'_>) -> Result<Outcome, Failure> {
        let tracker = Tracker::default();
        let work = async {
            let _permit = self.admit().await?;
            self.try_replicas(request, &tracker).await
        };
        let answer = tokio::time::timeout(request.timeout, work)
            .await
            .unwrap_or(Err(Fault::TimedOut(request.timeout)));
        answer.map_err(|fault| Failure { fault, delivery: tracker.get() })
    }

    /// Waits until no call is in flight.
    pub async fn drained(&self) {
        let _all_permits = self.in_flight.acquire_many(MAX_IN_FLIGHT as u32).await;
    }

    async fn admit(&self) -> Result<SemaphorePermit<'_>, Fault> {
        if let Ok(permit) = self.in_flight.try_acquire() {
            return Ok(permit);
        }
        let _place = self.waiting.try_acquire().map_err(|_| Fault::Busy)?;
        self.in_flight.acquire().await.map_err(|_| Fault::Busy)
    }

    /// A request that never left goes to the next replica. One that may have arrived goes again, once, only
    /// if it is repeatable and its connection broke.
    async fn try_replicas(&self, request: &Request<'_>, tracker: &Tracker) -> Result<Outcome, Fault> {
        let count = self.replicas.len();
        let first = if count > 1 { self.turn.fetch_add(1, Ordering::Relaxed) % count } else { 0 };
        let (mut tries_left, mut may_repeat) = (count, request.is_repeatable);
        for replica in self.replicas.iter().cycle().skip(first) {
            let answer = match replica {
                Replica::Http(http) => http.send(request, tracker).await,
                Replica::Stream(stream) => Box::pin(stream.send(request, tracker)).await,
            };
            match (&answer, tracker.get()) {
                (Err(_), Delivery::NotSent) if tries_left > 1 => tries_left -= 1,
                (Err(Fault::Disconnected(_)), Delivery::Unknown) if may_repeat => may_repeat = false,
                _ => return answer,
            }
            tracker.set(Delivery::NotSent);
        }
        Err(Fault::Unreachable { address: "any address".into(), cause: "none is set".into() })
    }
}
