//! The first stage: whether this caller may use the tool now. It costs less than reading the arguments.

use super::record::Subject;
use super::{Pipeline, Refusal};
use crate::identity::{Access, Caller, Credential};
use crate::telemetry::Ending;

impl Pipeline {
    /// Checks access, rate and audit log, and records a refusal. A caller without `access` is told what `unknown`
    /// gives, so that it cannot tell a forbidden tool from a missing one.
    pub(super) fn admit(
        &self,
        subject: &impl Subject,
        access: &Access,
        caller: &Caller,
        unknown: impl FnOnce() -> String,
    ) -> Result<(), Refusal> {
        let refuse = |ending, refusal| {
            self.record_refusal(caller, subject, ending);
            Err(refusal)
        };
        if !access.allows(caller) {
            let refusal = match access.claims_wanted_of(caller) {
                Some(claims) if *caller.credential() == Credential::Token => {
                    Refusal::Scope(claims.to_vec())
                }
                // It counts as a missing tool does.
                _ => self
                    .meter(caller)
                    .err()
                    .unwrap_or_else(|| Refusal::Unknown(unknown())),
            };
            return refuse(Ending::Forbidden, refusal);
        }
        if access.is_metered()
            && let Err(limited) = self.meter(caller)
        {
            return refuse(Ending::RateLimited, limited);
        }

        if self.audit.as_ref().is_some_and(|audit| !audit.keeps_up()) {
            return refuse(Ending::NotSent, Refusal::Unrecorded);
        }
        Ok(())
    }

    /// Counts a call towards the rate of `caller`.
    pub(super) fn meter(&self, caller: &Caller) -> Result<(), Refusal> {
        let Some(rate) = caller.rate else {
            return Ok(());
        };
        self.limiter.count(caller.owner(), rate).map_err(|wait| {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            Refusal::Limited { rate, seconds }
        })
    }
}
