//! Running a play's script, and answering its calls: from the journal as far as that goes, and then for real.

use std::sync::Arc;

use futures_util::future::join_all;

use super::Agent;
use super::journal::{Outcome, Step};
use super::play::{Awaiting, Stage, Status, name_of};
use super::run::{Halt, Run};
use crate::backend::Occasion;
use crate::builtin::methods::Raw;
use crate::builtin::world::World;
use crate::call::{Call, Invocation, Via};
use crate::config::KeyDigest;
use crate::jsonrpc::{self, ErrorObject};
use crate::sandbox::{Bounds, Event, Failure, Request, Script, Start};
use crate::{store, text};

/// The calls of one `parallel` that are in flight at once.
const WIDTH: usize = 16;
const MAX_QUESTIONS: usize = 20;
/// What one script's calls and their results may add up to.
const MAX_JOURNAL_BYTES: usize = 64 << 20;
const MAX_TEXT_BYTES: usize = 4000;

/// A script has failed, in a way that another may not.
pub type ScriptError = Failure;

impl From<ScriptError> for Halt {
    fn from(error: ScriptError) -> Self {
        if error.is_out_of_time { Self::TimedOut(error.cause) } else { Self::Failed(error.cause) }
    }
}

/// How far one script has got.
struct Place {
    first: usize,
    /// The position of its next call in the journal.
    next: usize,
    bytes: usize,
    /// The answers that it has been given.
    answered: Vec<usize>,
}

impl Run {
    /// Runs the play's script, and gives the play its result or says why there is none.
    pub async fn execute(&mut self) -> Result<Result<(), ScriptError>, Halt> {
        let agent = Arc::clone(&self.agent);
        let _place = match agent.sandbox.places.try_acquire() {
            Ok(place) => place,
            Err(_) => {
                self.save(Status::Pending).await?;
                let place =
                    self.interrupts.unless(agent.sandbox.places.acquire()).await?.map_err(|_| Halt::Leave)?;
                self.save(Status::Running).await.map(|()| place)?
            }
        };
        self.play.enter(Stage::ScriptExecution);
        self.report(name_of(Stage::ScriptExecution));
        // A given script is stored already, but a model's must be before it can make a write.
        if self.play.task.is_some() {
            self.save(Status::Running).await?;
        }
        let first = self.journal.steps.partition_point(|step| step.attempt < self.play.attempt);
        let mut place = Place { first, next: first, bytes: 0, answered: Vec::new() };
        let limits = &self.settings.agent;
        let bounds =
            Bounds { cpu: limits.cpu.0, memory: limits.memory.0, message: self.settings.limits.request.0 };
        let start = Start {
            code: self.play.code.as_deref().unwrap_or_default(),
            inputs: &self.play.inputs,
            services: World::now(&agent.live, self.play.scope.clone()).globals(),
            seed: &self.play.seed,
            now: self.play.clock,
            is_replaying: self.is_replaying(&place),
        };
        let mut script =
            self.interrupts.unless(agent.sandbox.start(&start, bounds)).await?.map_err(Halt::Failed)?;
        let ended = self.converse(&mut script, &mut place).await;
        self.play.logs = script.finish().await;
        let ended = ended?;
        self.expect_no_step(&place, "ended")?;
        self.journal.shorten_reads();
        self.play.leave(if ended.is_ok() { Status::Success } else { Status::Failed });
        Ok(ended.map(|result| self.play.result = Some(result)))
    }

    async fn converse(
        &mut self,
        script: &mut Script,
        place: &mut Place,
    ) -> Result<Result<String, ScriptError>, Halt> {
        let (max_calls, max_result) = (self.settings.agent.max_calls.0, self.settings.agent.max_result.0);
        let cause = loop {
            let event = match self.interrupts.unless(script.next()).await? {
                Ok(event) => event,
                Err(failure) => return Ok(Err(failure)),
            };
            match event {
                Event::Calls(calls) if place.next - place.first + calls.len() > max_calls => {
                    break format!("the script passed its limit of {max_calls} calls (agent.max_calls)");
                }
                Event::Calls(calls) => {
                    let start = place.next;
                    for calls in calls.chunks(WIDTH) {
                        self.make_calls(calls, place).await?;
                        if place.bytes > MAX_JOURNAL_BYTES {
                            return Ok(Err(format!(
                                "the script's calls and results passed {}",
                                text::size(MAX_JOURNAL_BYTES)
                            )
                            .into()));
                        }
                    }
                    let steps = &self.journal.steps[start..place.next];
                    let now = steps.iter().map(|step| step.at).max().unwrap_or(0);
                    self.interrupts
                        .unless(script.answer(steps.iter().map(Step::answer), now, self.is_replaying(place)))
                        .await?;
                }
                Event::Ask(question) => {
                    let question = text::clip(&question, MAX_TEXT_BYTES).into_owned();
                    let mut answers = self.play.answers.iter().enumerate();
                    let Some((at, answer)) = answers
                        .find(|(at, answer)| answer.question == question && !place.answered.contains(at))
                    else {
                        self.expect_no_step(place, "asked a new question")?;
                        if self.play.answers.len() >= MAX_QUESTIONS {
                            break format!("the play passed its limit of {MAX_QUESTIONS} questions");
                        }
                        return Err(Halt::Await(Awaiting::Answer { question }));
                    };
                    place.answered.push(at);
                    self.interrupts
                        .unless(script.answer(
                            [Ok(&*answer.answer.0)].into_iter(),
                            answer.at,
                            self.is_replaying(place),
                        ))
                        .await?;
                }
                Event::Progress(_) if self.is_replaying(place) => {}
                Event::Progress(progress) => self.report(text::clip(&progress, 200).into()),
                Event::Result(result) if result.get().len() > max_result => {
                    break format!(
                        "the result is larger than the limit of {} (agent.max_result)",
                        text::size(max_result)
                    );
                }
                Event::Result(result) => return Ok(Ok(result.get().into())),
                // The end of a traceback has the error.
                Event::Error(trace) => {
                    break trace[trace.ceil_char_boundary(trace.len().saturating_sub(MAX_TEXT_BYTES))..]
                        .into();
                }
            }
        };
        Ok(Err(cause.into()))
    }

    fn is_replaying(&self, place: &Place) -> bool {
        let has_answers_left = self.play.attempt == 0 && place.answered.len() < self.play.answers.len();
        place.next < self.journal.steps.len() || has_answers_left
    }

    fn expect_no_step(&self, place: &Place, instead: &str) -> Result<(), Halt> {
        self.journal.steps.get(place.next).map_or(Ok(()), |step| Err(diverged(step, instead)))
    }

    /// Leaves a settled step in the journal for each of `requests`.
    async fn make_calls(&mut self, requests: &[Request], place: &mut Place) -> Result<(), Halt> {
        self.interrupts.unless(async {}).await?;
        let mut world = World::now(&self.agent.live, self.play.scope.clone());
        self.renew_caller(&world)?;
        // Before any step is begun, since a stop would leave that unsettled.
        for request in requests {
            self.interrupts.unless(world.wait_for(&self.agent.live, &request.service)).await?;
        }
        let (start, fresh, mut calls) = (place.next, self.journal.steps.len(), Vec::new());
        for (position, request) in (start..).zip(requests) {
            match self.journal.steps.get(position) {
                Some(step) => self.check_replay(step, request, &world)?,
                None => calls.extend(self.begin(request, &world)?.map(|call| (position, call))),
            }
        }
        place.next += requests.len();
        let has_writes = calls.iter().any(|(position, _)| self.journal.steps[*position].write.is_some());
        let sending = join_all(calls.into_iter().map(async |(position, call)| (position, send(call).await)));
        let outcomes = if has_writes {
            let Some(intent) = self.journal.take_entry() else { return Err(Halt::Lost) };
            self.agent.store.record_intent(&self.lease, &intent).await?.then_some(()).ok_or(Halt::Lost)?;
            // Nothing interrupts a write, since its outcome would then be unknown.
            sending.await
        } else {
            self.interrupts.unless(sending).await.inspect_err(|_| self.journal.steps.truncate(fresh))?
        };
        for (position, outcome) in outcomes {
            let step = &mut self.journal.steps[position];
            (step.outcome, step.at) = (outcome, store::now());
        }
        if self.play.has_written {
            self.journal.borrow_times(place.first, fresh);
        }
        place.bytes += self.journal.steps[start..place.next].iter().map(Step::size).sum::<usize>();
        if has_writes {
            self.agent.store.record_outcome(&self.lease.sid, &self.journal.entry_from(fresh)).await?;
            self.journal.doubt().map_or(Ok(()), |doubt| Err(Halt::Failed(doubt)))?;
        }
        Ok(())
    }

    /// Holds the caller to today's keys.
    fn renew_caller(&mut self, world: &World) -> Result<(), Halt> {
        let Some(voucher) = &self.play.voucher else { return Ok(()) };
        let renewed = world
            .catalog
            .authenticator
            .redeem(voucher)
            .filter(|renewed| Agent::lets_go_on(renewed, &self.caller.keeper()));
        let revoked = || {
            Halt::Await(Awaiting::Nothing { reason: "The key that started the play no longer holds".into() })
        };
        let address = self.caller.address;
        self.caller = renewed.ok_or_else(revoked)?;
        self.caller.address = address;
        Ok(())
    }

    fn check_replay(&self, step: &Step, request: &Request, world: &World) -> Result<(), Halt> {
        if (&step.service, &step.tool, step.arguments.0.get())
            != (&request.service, &request.tool, request.arguments.get())
        {
            return Err(diverged(step, &format!("called {}", new_step(request, 0).name())));
        }
        let is_allowed = world
            .find(&request.service, &request.tool)
            .is_ok_and(|(_, route)| route.is_some_and(|route| route.access.allows(&self.caller)));
        match is_allowed || step.answer().is_err() {
            true => Ok(()),
            false => Err(Halt::Failed(format!(
                "The play has stopped, since its caller may no longer make its earlier call {}",
                step.name()
            ))),
        }
    }

    /// Adds the step for `request`, and gives its call unless it is settled without one.
    fn begin(&mut self, request: &Request, world: &World) -> Result<Option<Call>, Halt> {
        let pipeline = self.agent.pipeline.upgrade().ok_or(Halt::Leave)?;
        let mut step = new_step(request, self.play.attempt);
        let mut prepare = || {
            let unknown = |cause| Outcome::Error(ErrorObject::new(jsonrpc::METHOD_NOT_FOUND, cause));
            let (endpoint, route) = world.find(&request.service, &request.tool).map_err(unknown)?;
            let arguments = route
                .as_ref()
                .map_or_else(|| request.arguments.clone(), |route| World::respell(route, &request.arguments));
            if let Some(route) =
                route.as_ref().filter(|route| !route.tool.is_read_only && route.access.allows(&self.caller))
            {
                if self.play.read_only {
                    return Err(Outcome::Error(not_read_only(&route.name, route.service.name.as_str())));
                }
                let params = route.tool.canonical_params(&arguments, |part| self.caller.part(part));
                let identity = serde_json::json!([
                    route.service.name.as_str(),
                    route.service.domain,
                    route.tool.method,
                    params
                ]);
                let write = step.write.insert(hex::encode(KeyDigest::of(identity.to_string().as_bytes()).0));
                if let Some(result) = self.journal.reusable(write, step.attempt).filter(|_| params.is_some())
                {
                    return Err(Outcome::Reused(result.clone()));
                }
            }
            let (tool, trace) = (
                route.as_ref().map_or(&request.tool, |route| &route.name),
                self.occasion.as_ref().and_then(|occasion| occasion.trace.clone()),
            );
            let invocation = Invocation {
                tool,
                arguments: Some(&arguments),
                caller: &self.caller,
                via: Via::Mcp,
                is_batched: false,
                trace,
            };
            let mut call = pipeline
                .prepare(&endpoint, invocation)
                .map_err(|refusal| Outcome::Error(refusal.object()))?;
            let (hops, is_for_model) = (self.play.hops, self.play.task.is_some());
            call.occasion = Some(Occasion { hops, is_for_model, ..Occasion::default() }.into());
            Ok(call)
        };
        let call = prepare().map_err(|outcome| step.outcome = outcome).ok();
        self.journal.steps.push(step);
        Ok(call)
    }
}

fn new_step(Request { service, tool, arguments }: &Request, attempt: u32) -> Step {
    let (service, tool, arguments) = (service.clone(), tool.clone(), Raw(arguments.clone()));
    Step { attempt, at: store::now(), service, tool, arguments, write: None, outcome: Outcome::Pending }
}

async fn send(call: Call) -> Outcome {
    let is_write = !call.route().tool.is_read_only;
    match call.outcome().await {
        Ok(result) => Outcome::Ok(Raw(result)),
        Err(error) if is_write && error.may_have_run() => Outcome::Unknown(error.to_string()),
        Err(error) => Outcome::Error(error.object()),
    }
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
