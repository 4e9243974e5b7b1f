//! Backends: their transports, their bounds, and the rule for sending a request again.

mod breaker;
mod discover;
mod forms;
mod http;
mod oauth;
mod replica;
mod shared;
mod stream;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::HeaderValue;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub use forms::FormMemory;

use crate::budget::Lease;
use crate::config::{IdentityHeaders, Name, ServiceSettings};
use crate::identity::Caller;
use crate::jsonrpc::{Outcome, Outgoing};
use crate::net::{Delivery, Failure, Fault, Tracker};
use replica::{Replica, Wire};
use shared::Shared;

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
    /// Whether it is the gateway's own look at the backend, which neither queue nor breaker holds back.
    pub is_probe: bool,
    /// How long it may take, waiting and connecting included.
    pub timeout: Duration,
}

/// One service's replicas, with all the state that outlives a catalog. It connects when it is first used.
pub struct Backend {
    /// What its replies have shown about the form of params.
    pub forms: FormMemory,
    replicas: Vec<Replica>,
    shared: Arc<Shared>,
    turn: AtomicUsize,
    in_flight: Semaphore,
    waiting: Semaphore,
    /// The task that keeps its program running.
    supervisor: Option<AbortOnDropHandle<()>>,
}

impl Backend {
    /// The backend that the `settings` of the service `name` describe.
    pub fn new(name: &Name, settings: &ServiceSettings, names: &IdentityHeaders) -> Self {
        let shared = Arc::new(Shared::new(settings));
        Self {
            forms: FormMemory::default(),
            replicas: Replica::all(name, settings, names, &shared),
            supervisor: None,
            turn: AtomicUsize::new(0),
            in_flight: Semaphore::new(shared.limits.in_flight),
            waiting: Semaphore::new(shared.limits.queue),
            shared,
        }
    }

    /// The same, but a `command` starts at once and is kept running.
    pub fn supervised(name: &Name, settings: &ServiceSettings, names: &IdentityHeaders) -> Self {
        let mut backend = Self::new(name, settings, names);
        if let ([Replica { wire: Wire::Stream(program), .. }], [_, ..]) =
            (backend.replicas.as_slice(), settings.command.as_slice())
        {
            backend.supervisor = Some(AbortOnDropHandle::new(tokio::spawn(Arc::clone(program).keep_open())));
        }
        backend
    }

    /// Sends `request` and waits for its reply. `lease` is made to cover the larger of the two.
    pub async fn send(&self, request: &Request<'_>, lease: &mut Lease) -> Result<Outcome, Failure> {
        let (tracker, deadline) = (Tracker::default(), Instant::now() + request.timeout);
        let answer = match self.admit(request, lease).await {
            Ok(_permit) => self.try_replicas(request, deadline, &tracker, lease).await,
            Err(fault) => Err(fault),
        };
        answer.map_err(|fault| Failure { fault, delivery: tracker.get() })
    }

    async fn admit(
        &self,
        request: &Request<'_>,
        lease: &mut Lease,
    ) -> Result<Option<SemaphorePermit<'_>>, Fault> {
        if request.is_probe {
            return Ok(None);
        }
        let budget = &self.shared.budget;
        if !budget.try_cover(lease, request.message.params.map_or(0, <[u8]>::len)) {
            return Err(Fault::NoRoom(budget.size));
        }
        if let Ok(permit) = self.in_flight.try_acquire() {
            return Ok(Some(permit));
        }
        let _place = self.waiting.try_acquire().map_err(|_| Fault::Busy)?;
        // A write that is sent with no time left would have an unknown outcome for nothing.
        let patience = self.shared.limits.queue_timeout.min(request.timeout / 2);
        let permit = Box::pin(tokio::time::timeout(patience, self.in_flight.acquire())).await;
        permit.ok().and_then(Result::ok).map(Some).ok_or(Fault::Busy)
    }

    /// A request that never left goes to the next replica. One that may have arrived goes again, once, only
    /// if it is repeatable and its connection broke or its token was refused.
    async fn try_replicas(
        &self,
        request: &Request<'_>,
        deadline: Instant,
        tracker: &Tracker,
        lease: &mut Lease,
    ) -> Result<Outcome, Fault> {
        let count = self.replicas.len();
        let first = if count > 1 { self.turn.fetch_add(1, Ordering::Relaxed) % count } else { 0 };
        let (mut tries_left, mut may_repeat) = (count, request.is_repeatable);
        let is_passing = |fault: &Fault| match fault {
            Fault::Status(status, _) => *status == StatusCode::UNAUTHORIZED && self.shared.uses_tokens(),
            fault => matches!(fault, Fault::Disconnected(_)),
        };
        for replica in self.replicas.iter().cycle().skip(first) {
            let answer = replica.send(request, deadline, tracker, lease).await;
            match (&answer, tracker.get()) {
                (Err(Fault::TimedOut(_)), _) => return answer,
                (Err(_), Delivery::NotSent) if tries_left > 1 => tries_left -= 1,
                (Err(fault), Delivery::Unknown) if may_repeat && is_passing(fault) => may_repeat = false,
                _ => return answer,
            }
            tracker.set(Delivery::NotSent);
        }
        Err(Fault::Unreachable { address: "any address".into(), cause: "none is set".into() })
    }
}
