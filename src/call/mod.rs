//! The one call path: authorize, limit, bind and validate, send, record. Nothing else calls a backend's methods.

mod audit;
mod error;
mod limiter;
mod record;
mod send;

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio_util::task::TaskTracker;

pub use error::{CallError, Refusal};
pub use send::Call;

use crate::catalog::Endpoint;
use crate::config::{Rate, Settings};
use crate::identity::Caller;
use audit::Audit;
use error::Cause;
use limiter::Limiter;
use record::{Ending, Record};

/// What all calls share.
pub struct Pipeline {
    limiter: Limiter,
    audit: Option<Audit>,
    /// Counts the refusals that are written to the audit log.
    refusals: Limiter,
    max_depth: usize,
    in_flight: TaskTracker,
}

impl Pipeline {
    const RECORDED_REFUSALS: Rate = Rate { calls: 1000, period: Duration::from_secs(100) };

    /// The path as `settings` have it. It opens the audit log.
    pub fn new(settings: &Settings) -> Result<Self, String> {
        Ok(Self {
            limiter: Limiter::default(),
            audit: settings.audit.as_ref().map(Audit::open).transpose()?,
            refusals: Limiter::default(),
            max_depth: settings.limits.depth.0,
            in_flight: TaskTracker::new(),
        })
    }

    /// Makes a call of the tool `name`, if `caller` may use it now and the arguments are valid. The call
    /// borrows nothing, so it can outlive its request.
    pub fn prepare(
        self: &Arc<Self>,
        endpoint: &Endpoint,
        name: &str,
        caller: &Caller,
        arguments: Option<&RawValue>,
    ) -> Result<Call, Refusal> {
        let Some(route) = endpoint.route(name) else {
            self.record_refusal(caller, endpoint.name.as_str(), name, Ending::UnknownTool);
            return Err(Refusal::Unknown(endpoint.unknown_tool(name, caller)));
        };
        let refuse = |ending, refusal| {
            self.record_refusal(caller, route.service.name.as_str(), &route.tool.name, ending);
            Err(refusal)
        };
        if !route.access.allows(caller) {
            let refusal = match route.access.claims_wanted_of(caller).filter(|_| caller.has_token()) {
                Some(claims) => Refusal::Scope(claims.to_vec()),
                None => Refusal::Unknown(endpoint.unknown_tool(name, caller)),
            };
            return refuse(Ending::Forbidden, refusal);
        }
        // Before validation, which is the costly part.
        if let Some(rate) = caller.rate
            && let Err(wait) = self.limiter.count(caller.owner(), rate)
        {
            let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
            return refuse(Ending::RateLimited, Refusal::Limited { rate, seconds });
        }
        if self.audit.as_ref().is_some_and(|audit| !audit.keeps_up()) {
            return refuse(Ending::NotSent, Refusal::Unrecorded);
        }
        let mut record = Record::begin(self, route, caller, arguments);
        match route.tool.bind(arguments, self.max_depth, |part| caller.part(part)) {
            Ok(arguments) => Ok(Call { record, arguments }),
            Err(problems) => Err(Refusal::Arguments(CallError::new(&mut record, Cause::Arguments(problems)))),
        }
    }

    /// Waits until no call is in flight.
    pub async fn drained(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
    }
}
