//! A play while this gateway runs it: its lease, what can stop it, and how it ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Agent;
use super::journal::Journal;
use super::play::{Awaiting, Play, Stage, Status, name_of};
use crate::backend::Occasion;
use crate::config::Settings;
use crate::identity::Caller;
use crate::store::{self, Lease};

/// Why a play stops short of a result.
pub enum Halt {
    Await(Awaiting),
    Failed(String),
    TimedOut(String),
    Cancelled,
    /// The gateway is stopping, and another may take over.
    Leave,
    /// The lease is gone, or the store with it. Nothing more may be done.
    Lost,
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Self {
        tracing::warn!("a play is set aside: {error}");
        Self::Lost
    }
}

/// What can stop a play between two of its writes.
#[derive(Clone)]
pub struct Interrupts {
    pub cancelled: CancellationToken,
    lost: CancellationToken,
    leaving: CancellationToken,
    deadline: Instant,
    timeout: Duration,
}

impl Interrupts {
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            () = self.cancelled.cancelled() => Err(Halt::Cancelled),
            () = self.lost.cancelled() => Err(Halt::Lost),
            () = self.leaving.cancelled() => Err(Halt::Leave),
            () = tokio::time::sleep_until(self.deadline) => {
                Err(Halt::TimedOut(format!("The play ran for more than {}", humantime::format_duration(self.timeout))))
            }
            done = work => Ok(done),
        }
    }
}

pub struct Run {
    pub agent: Arc<Agent>,
    /// As they were when it began.
    pub settings: Arc<Settings>,
    pub play: Play,
    pub journal: Journal,
    pub lease: Lease,
    pub caller: Caller,
    /// What has let in a caller that has no voucher.
    pub warrant: Option<String>,
    pub occasion: Option<Arc<Occasion>>,
    pub interrupts: Interrupts,
}

impl Run {
    pub fn new(
        agent: &Arc<Agent>,
        play: Play,
        lease: Lease,
        caller: Caller,
        occasion: Option<Arc<Occasion>>,
    ) -> Self {
        let settings = Arc::clone(&agent.live.catalog().settings);
        let (timeout, leaving) = (settings.agent.timeout.0, agent.leaving.child_token());
        let [cancelled, lost] = Default::default();
        let interrupts = Interrupts { cancelled, lost, leaving, deadline: Instant::now() + timeout, timeout };
        Self {
            agent: Arc::clone(agent),
            settings,
            play,
            journal: Journal::default(),
            lease,
            warrant: agent.live.catalog().authenticator.warrant(&caller),
            caller,
            occasion,
            interrupts,
        }
    }

    /// Runs the play until it ends or stops, and stores how.
    pub async fn complete(mut self, is_new: bool) {
        let renewing = keep_lease(Arc::clone(&self.agent), self.lease.clone(), self.interrupts.lost.clone());
        let _renewing = AbortOnDropHandle::new(tokio::spawn(renewing));
        let ended = async {
            if !is_new {
                self.journal = Journal::read(&self.agent.store.journal(&self.lease.sid, true).await?)
                    .map_err(Halt::Failed)?;
            }
            self.journal.doubt().map_or(Ok(()), |doubt| Err(Halt::Failed(doubt)))?;
            self.go_through_nodes().await
        };
        let status = match ended.await {
            Ok(()) => Status::Success,
            Err(Halt::Await(awaiting)) => {
                self.play.awaiting = Some(awaiting);
                Status::AwaitingResume
            }
            Err(Halt::Failed(cause)) => self.fail(cause, Status::Failed),
            Err(Halt::TimedOut(cause)) => self.fail(cause, Status::TimedOut),
            Err(Halt::Cancelled) => Status::Cancelled,
            Err(Halt::Leave) => {
                self.play.takeovers = 0;
                Status::Running
            }
            Err(Halt::Lost) if matches!(self.agent.store.is_cancelled(&self.lease).await, Ok(true)) => {
                Status::Cancelled
            }
            Err(Halt::Lost) => return,
        };
        self.play.leave(status);
        if !matches!(status, Status::AwaitingResume | Status::Running) {
            self.journal.shorten_reads();
        }
        // Giving it up spares whoever comes next the wait for its end.
        self.lease.term = Duration::ZERO;
        let _is_lost = self.save(status).await;
    }

    /// Stores the play, with the steps that are not stored yet.
    pub async fn save(&mut self, status: Status) -> Result<(), Halt> {
        let entry = self.journal.take_entry();
        let is_held = self
            .agent
            .store
            .save_play(&self.lease, &name_of(status), &self.play.json(), entry.as_ref())
            .await?;
        is_held.then_some(()).ok_or(Halt::Lost)
    }

    pub async fn enter(&mut self, stage: Stage) -> Result<(), Halt> {
        self.play.enter(stage);
        self.report(name_of(stage));
        self.save(Status::Running).await
    }

    /// Tells the caller who waits, if there is one.
    pub fn report(&self, progress: String) {
        self.occasion.iter().for_each(|occasion| occasion.report(progress.clone()));
    }

    fn fail(&mut self, cause: String, status: Status) -> Status {
        self.play.error = Some(cause);
        status
    }
}

async fn keep_lease(agent: Arc<Agent>, lease: Lease, lost: CancellationToken) {
    loop {
        tokio::time::sleep(lease.term / 3).await;
        // While the store is out of reach, the play can make no write either.
        if let Ok(false) = agent.store.renew(&lease).await {
            return lost.cancel();
        }
    }
}
