//! Answering a script's calls: from the journal as far as that goes, and then for real.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::value::RawValue;

use super::Agent;
use super::journal::{Outcome, Step};
use super::ledger::{Ledger, Point, Ruling, Write};
use super::play::Awaiting;
use super::rereads::Rereads;
use super::run::{Halt, Run, patiently};
use crate::backend::Occasion;
use crate::builtin::methods::Raw;
use crate::builtin::world::World;
use crate::call::Call;
use crate::catalog::Route;
use crate::config::KeyDigest;
use crate::jsonrpc::{self, ErrorObject};
use crate::sandbox::Request;
use crate::{store, text};

/// What one script's calls and their results may add up to.
pub const MAX_JOURNAL_BYTES: usize = 64 << 20;

/// How far one script has got.
pub struct Place {
    pub first: usize,
    /// The position of its next call in the journal.
    pub next: usize,
    pub bytes: usize,
    /// The answers that it has been given.
    pub answered: Vec<usize>,
    pub ledger: Ledger,
    pub rereads: Rereads,
    /// The series of random numbers that it draws from.
    pub series: u32,
}

impl Run {
    pub fn expect_no_step(&self, place: &Place, instead: &str) -> Result<(), Halt> {
        self.journal.steps.get(place.next).map_or(Ok(()), |step| Err(diverged(step, instead)))
    }

    /// Leaves a settled step in the journal for each of `requests`.
    pub async fn make_calls(&mut self, requests: &[Request], place: &mut Place) -> Result<(), Halt> {
        self.interrupts.unless(async {}).await?;
        let mut world = World::now(&self.agent.live, self.play.scope.clone());
        self.renew_caller(&world)?;
        // Before any step is begun, since a stop would leave that unsettled.
        for request in requests {
            self.interrupts.unless(world.wait_for(&self.agent.live, &request.service)).await?;
        }
        let (start, fresh, mut calls) = (place.next, self.journal.steps.len(), Vec::new());
        // All are ruled on before any is begun, so that a doubt leaves no trace of the others.
        let mut repeats = Vec::new();
        for (position, request) in (start..).zip(requests) {
            let repeat = match self.as_write(request, &world, &place.ledger) {
                Some((route, write)) => {
                    let must_rewind = self.must_reuse_reads(place);
                    let repeat =
                        self.repeat_of(request, position, &route, write, &world, &mut place.ledger)?;
                    if must_rewind {
                        return Err(self.reuse_reads(place));
                    }
                    repeat
                }
                None => self.reread(request, position, place),
            };
            repeats.push(repeat);
        }
        for ((position, request), repeat) in (start..).zip(requests).zip(repeats) {
            match self.journal.steps.get(position) {
                Some(step) => self.check_replay(step, request, &world)?,
                None => calls
                    .extend(self.begin(request, repeat, place.series, &world)?.map(|call| (position, call))),
            }
        }
        place.next += requests.len();
        let has_writes = calls.iter().any(|(position, _)| self.journal.steps[*position].write.is_some());
        let received = AtomicUsize::new(place.bytes);
        let sending =
            join_all(calls.into_iter().map(async |(position, call)| (position, send(call, &received).await)));
        let outcomes = if has_writes {
            let Some(intent) = self.journal.take_entry() else { return Err(Halt::Lost) };
            let is_held = patiently(|| self.agent.store.record_intent(&self.lease, &intent)).await?;
            is_held.then_some(()).ok_or(Halt::Lost)?;
            // Only its gate stops a write, and only before it leaves, since its outcome would else be unknown.
            sending.await
        } else {
            self.interrupts.unless(sending).await.inspect_err(|_| self.journal.steps.truncate(fresh))?
        };
        for (position, outcome) in outcomes {
            let step = &mut self.journal.steps[position];
            (step.outcome, step.at) = (outcome, store::now());
        }
        place.rereads.compare(&self.journal.steps);
        if self.play.has_written {
            self.journal.borrow_times(place.first, fresh);
        }
        place.bytes += self.journal.steps[start..place.next].iter().map(Step::size).sum::<usize>();
        place.bytes = place.bytes.max(received.into_inner());
        if has_writes {
            let outcomes = self.journal.entry_from(fresh);
            patiently(|| self.agent.store.record_outcome(&self.lease.sid, &outcomes)).await?;
            self.journal.doubt().map_or(Ok(()), |doubt| Err(Halt::Failed(doubt)))?;
        }
        Ok(())
    }

    /// Tells the ledger which writes the script makes in one `parallel`.
    pub fn note_together(&self, requests: &[Request], ledger: &mut Ledger) {
        ledger.together.clear();
        if requests.len() > 1 && ledger.is_open() {
            let world = World::now(&self.agent.live, self.play.scope.clone());
            let writes = requests.iter().filter_map(|request| self.as_write(request, &world, ledger));
            ledger.together = writes.map(|(_, write)| write.digest).collect();
        }
    }

    /// The position of the earlier step whose answer `request` is to get, if it is not to be sent.
    fn repeat_of(
        &mut self,
        request: &Request,
        position: usize,
        route: &Route,
        write: Write,
        world: &World,
        ledger: &mut Ledger,
    ) -> Result<Option<usize>, Halt> {
        let mut known = HashMap::new();
        let has_same_method = |earlier: usize| {
            let Step { service, tool, .. } = &self.journal.steps[earlier];
            *known.entry((service, tool)).or_insert_with(|| {
                let other = world.find(service, tool, &self.caller).ok().and_then(|(_, route)| route);
                other.is_some_and(|other| method_of(&other) == method_of(route))
            })
        };
        match ledger.rule(position, &write, has_same_method) {
            Ruling::Repeat(earlier) => Ok(Some(earlier)),
            Ruling::Doubt(doubt) if position >= self.journal.steps.len() => {
                let point = Point { position, write: Some(write.digest) };
                Err(self.ask_about_call(point, &new_step(request, self.play.attempt), doubt))
            }
            // What a replay has in its journal is settled.
            Ruling::Send | Ruling::Doubt(_) => Ok(None),
        }
    }

    /// `request` as a write, if it is one that could be sent, and that `ledger` might have to stop.
    fn as_write(&self, request: &Request, world: &World, ledger: &Ledger) -> Option<(Arc<Route>, Write)> {
        if !ledger.is_open() {
            return None;
        }
        let route = world.find(&request.service, &request.tool, &self.caller).ok()?.1?;
        if route.tool.is_read_only || !route.access.allows(&self.caller) {
            return None;
        }
        let params = self.params_of(&route, &World::respell(&route, &request.arguments))?;
        let write = Write {
            service: route.service.name.to_string(),
            digest: digest_of(&route, Some(params)),
            slept: request.slept,
        };
        Some((route, write))
    }

    fn params_of(&self, route: &Route, arguments: &RawValue) -> Option<String> {
        route.tool.canonical_params(arguments, |part| self.caller.part(part))
    }

    /// Holds the caller to today's keys.
    fn renew_caller(&mut self, world: &World) -> Result<(), Halt> {
        let authenticator = &world.catalog.authenticator;
        let revoked = || {
            let reason = "The credential that started the play no longer holds".into();
            Halt::Await(Awaiting::Nothing { reason })
        };
        let Some(voucher) = &self.play.voucher else {
            let holds = self.warrant.is_some() && authenticator.warrant(&self.caller) == self.warrant;
            return holds.then_some(()).ok_or_else(revoked);
        };
        let renewed =
            authenticator.redeem(voucher).filter(|renewed| Agent::lets_go_on(renewed, &self.caller.keeper()));
        let address = self.caller.address;
        self.caller = renewed.ok_or_else(revoked)?;
        self.caller.address = address;
        Ok(())
    }

    fn check_replay(&self, step: &Step, request: &Request, world: &World) -> Result<(), Halt> {
        if !step.is_for(request) {
            return Err(diverged(step, &format!("called {}", new_step(request, 0).name())));
        }
        let is_allowed = world
            .find(&request.service, &request.tool, &self.caller)
            .is_ok_and(|(_, route)| route.is_some_and(|route| route.access.allows(&self.caller)));
        match is_allowed || step.answer().is_err() {
            true => Ok(()),
            false => Err(Halt::Failed(format!(
                "The play has stopped, since its caller may no longer make its earlier call {}",
                step.name()
            ))),
        }
    }

    /// Adds the step for `request`, and gives its call unless it is settled without one, as by the step `repeat`.
    fn begin(
        &mut self,
        request: &Request,
        repeat: Option<usize>,
        series: u32,
        world: &World,
    ) -> Result<Option<Call>, Halt> {
        let pipeline = self.agent.pipeline.upgrade().ok_or(Halt::Leave)?;
        let mut step = Step { series, ..new_step(request, self.play.attempt) };
        let mut prepare = || {
            let unknown = |cause| Outcome::Error(ErrorObject::new(jsonrpc::METHOD_NOT_FOUND, cause));
            let (endpoint, route) =
                world.find(&request.service, &request.tool, &self.caller).map_err(unknown)?;
            let arguments = route
                .as_ref()
                .map_or_else(|| request.arguments.clone(), |route| World::respell(route, &request.arguments));
            if let Some(route) =
                route.as_ref().filter(|route| !route.tool.is_read_only && route.access.allows(&self.caller))
            {
                if self.play.read_only {
                    return Err(Outcome::Error(not_read_only(&route.name, route.service.name.as_str())));
                }
                step.write = Some(digest_of(route, self.params_of(route, &arguments)));
            }
            if let Some(earlier) = repeat
                && route.as_ref().is_some_and(|route| route.access.allows(&self.caller))
            {
                return Err(self.journal.steps[earlier].repeated());
            }
            let tool = route.as_ref().map_or(&request.tool, |route| &route.name);
            let trace = self.occasion.as_ref().and_then(|occasion| occasion.trace.clone());
            let (hops, is_for_model) = (self.play.hops, self.play.task.is_some());
            let occasion =
                Occasion { trace, hops, is_for_model, gate: Some(self.gate()), ..Occasion::default() };
            let call = pipeline.prepare_within(
                Some(occasion.into()),
                &endpoint,
                (tool, Some(&arguments)),
                &self.caller,
            );
            call.map_err(|refusal| Outcome::Error(refusal.object()))
        };
        let call = prepare().map_err(|outcome| step.outcome = outcome).ok();
        self.journal.steps.push(step);
        Ok(call)
    }
}

fn method_of(route: &Route) -> (&str, Option<&str>, &str) {
    (route.service.name.as_str(), route.service.domain.as_deref(), &route.tool.method)
}

/// What stands for a write. It is stored, so a change needs a migration.
fn digest_of(route: &Route, params: Option<String>) -> String {
    let (service, domain, method) = method_of(route);
    KeyDigest::hex_of(serde_json::json!([service, domain, method, params]).to_string())
}

fn new_step(Request { service, tool, arguments, slept }: &Request, attempt: u32) -> Step {
    let (service, tool, arguments) = (service.clone(), tool.clone(), Raw(arguments.clone()));
    Step {
        attempt,
        at: store::now(),
        service,
        tool,
        arguments,
        write: None,
        outcome: Outcome::Pending,
        slept: *slept,
        series: 0,
    }
}

/// `received` counts each result as it comes, so that calls in parallel cannot together pass the journal's bound.
async fn send(call: Call, received: &AtomicUsize) -> Outcome {
    let is_write = !call.route().tool.is_read_only;
    let fits = |size| received.fetch_add(size, Ordering::Relaxed) + size <= MAX_JOURNAL_BYTES;
    match call.outcome().await {
        Ok(result) if fits(result.get().len()) => Outcome::Ok(Raw(result)),
        Ok(_) if is_write => Outcome::Unknown(format!("it ran, but {}", journal_is_full())),
        Ok(_) => Outcome::Error(journal_is_full().into()),
        Err(error) if is_write && error.may_have_run() => Outcome::Unknown(error.to_string()),
        Err(error) => Outcome::Error(error.object_with_advice()),
    }
}

pub fn journal_is_full() -> String {
    format!("the script's calls and results passed {}", text::size(MAX_JOURNAL_BYTES))
}

fn not_read_only(tool: &str, service: &str) -> ErrorObject {
    let advice = format!(
        "If it changes nothing, the operator can add it to the setting read_only of the service \"{service}\""
    );
    ErrorObject::new(
        jsonrpc::FORBIDDEN,
        format!("{tool} is not declared read-only, and this script may only read. {advice}"),
    )
}

fn diverged(expected: &Step, instead: &str) -> Halt {
    Halt::Failed(format!(
        "The play has stopped, since its replay diverged: where it had called {}, the script {instead}",
        expected.name()
    ))
}
