//! Taking over the plays of gateways that have died, and deleting old plays.

use std::sync::Arc;
use std::time::Duration;

use super::play::{Awaiting, Play, Status, name_of};
use super::run::Run;
use super::{Agent, access};
use crate::identity::Caller;
use crate::store::{Lease, PlayRow, Quota};

/// The play may be what kills its gateways.
const MAX_TAKEOVERS: u32 = 3;

impl Agent {
    /// Looks after the store until the gateway stops.
    pub(super) async fn tend(self: Arc<Self>) {
        let mut is_failing = false;
        while !self.leaving.is_cancelled() {
            let settings = Arc::clone(&self.live.catalog().settings);
            if self.store.exists() {
                let swept = self.sweep(settings.agent.retention.0).await;
                if let (Err(cause), false) = (&swept, is_failing) {
                    tracing::warn!("{cause}");
                }
                is_failing = swept.is_err();
            }
            self.leaving.run_until_cancelled(tokio::time::sleep(settings.agent.lease.0 / 4)).await;
        }
    }

    /// Whether `caller`, as today's settings have it, may go on with a play of `owner`.
    pub(super) fn lets_go_on(caller: &Caller, owner: &str) -> bool {
        caller.keeper() == owner && access().allows(caller)
    }

    async fn sweep(self: &Arc<Self>, retention: Duration) -> Result<(), String> {
        self.store.purge_plays(retention).await?;
        for row in self.store.orphans().await? {
            if let Some(play) =
                Play::read(&row).ok().filter(|play| self.serves(play) && !self.runs.contains_key(&row.sid))
            {
                self.adopt(row, play).await?;
            }
        }
        Ok(())
    }

    async fn adopt(self: &Arc<Self>, mut row: PlayRow, mut play: Play) -> Result<(), String> {
        self.can_run_one_more().await?;
        let lease = self.lease(row.sid.clone())?;
        play.takeovers += 1;
        row.state = play.json();
        if !self.store.claim_play(&row, &lease, Quota(i64::MAX)).await? {
            return Ok(());
        }
        let caller =
            play.voucher.as_ref().and_then(|voucher| self.live.catalog().authenticator.redeem(voucher));
        let reason = match caller.filter(|caller| Self::lets_go_on(caller, &row.owner)) {
            Some(_) if play.takeovers > MAX_TAKEOVERS => "Each gateway that ran the play has died".into(),
            Some(caller) => {
                tracing::info!("a play of a gateway that has stopped is taken over");
                self.launch(Run::new(self, play, lease, caller, None), false);
                return Ok(());
            }
            None => "The gateway stopped, and the play needs its owner's credential to go on".into(),
        };
        play.awaiting = Some(Awaiting::Nothing { reason });
        play.leave(Status::AwaitingResume);
        let given_up = Lease { term: Duration::ZERO, ..lease };
        Ok(self
            .store
            .save_play(&given_up, &name_of(Status::AwaitingResume), &play.json(), None)
            .await
            .map(drop)?)
    }
}
