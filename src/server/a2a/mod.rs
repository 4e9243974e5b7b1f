//! The gateway as a peer of A2A 1.0. A task is a play, and its methods are the play tools, so the same rules apply.

mod card;
mod task;

use std::sync::Arc;

use a2a::{
    A2AError, GetTaskRequest, SendMessageRequest, SendMessageResponse, StreamResponse,
    TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent, error_code, methods,
};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use hyper::StatusCode;
use hyper::header::WWW_AUTHENTICATE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use card::card;

use super::body::{self, Refusal, Response};
use super::{Visit, oauth, streamable};
use crate::backend::Occasion;
use crate::builtin::agent::RUN;
use crate::builtin::workspace::{DELEGATE, VERSION_HEADER};
use crate::call::{self, Invocation, Pipeline, Via};
use crate::catalog::Endpoint;
use crate::config::KeyDigest;
use crate::identity::{Access, Caller, Rejection};
use crate::jsonrpc::{self, Invalid, Request};
use crate::mcp::Status;
use task::{Ids, Play};

/// As long as the play tools wait.
const WAIT_MILLIS: u64 = 3_600_000;
const MAX_UNSENT_REPORTS: usize = 32;

/// Calls the play tools as one caller.
#[derive(Clone)]
struct Plays {
    pipeline: Arc<Pipeline>,
    agent: Arc<Endpoint>,
    caller: Caller,
    occasion: Arc<Occasion>,
}

enum Failed {
    Refused(call::Refusal),
    Protocol(A2AError),
}

impl From<A2AError> for Failed {
    fn from(error: A2AError) -> Self {
        Self::Protocol(error)
    }
}

pub async fn post(visit: &Visit<'_>, message: Bytes) -> Result<Response, Refusal> {
    authorize(visit)?;
    let request = jsonrpc::message_text(&message).and_then(Request::<&RawValue>::parse);
    let (id, method, params) = match request {
        Ok(Some(Request { id: Some(id), method, params })) => (id, method, params),
        other => {
            let Invalid { id, code, message } =
                other.err().unwrap_or(Invalid::request("it needs an id and a method"));
            return Ok(visit
                .reply(Status::Ok, jsonrpc::error_reply(id.or(Some(RawValue::NULL)), code, &message, None)));
        }
    };
    let (reports, progress) = mpsc::channel(MAX_UNSENT_REPORTS);
    let occasion =
        Occasion { progress: Some(reports), ..Occasion::at("agent", &visit.head.headers, visit.trace()) };
    let plays = Plays {
        pipeline: Arc::clone(&visit.server.mcp.pipeline),
        agent: visit
            .catalog
            .get("agent")
            .map_err(|cause| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause.to_string()))?,
        caller: visit.caller.clone(),
        occasion: occasion.into(),
    };
    let place = methods::is_streaming(&method).then(|| streamable::stream_place(visit.server)).transpose()?;
    let answered = async {
        check_version(visit, &method)?;
        let (ids, mut play, waits) = plays.begin(&method, params).await?;
        if let Some(place) = place {
            let end = futures_util::future::select(
                visit.revoked().boxed(),
                visit.server.shutdown.clone().cancelled_owned().boxed(),
            );
            let id = id.to_owned();
            let events = plays.follow(ids, play, progress).take_until(end).flat_map(move |event| {
                let _place = &place;
                body::event("message", reply(&id, &event))
            });
            return Ok(body::event_stream(events));
        }
        if waits {
            play = plays.stopped(play).await;
        }
        let task = play.task(&ids);
        let reply = if method == methods::SEND_MESSAGE {
            reply(id, &SendMessageResponse::Task(task))
        } else {
            reply(id, &task)
        };
        Ok(visit.reply(Status::Ok, reply))
    };
    Ok(answered.await.unwrap_or_else(|failed| match failed {
        Failed::Refused(refusal) => {
            visit.reply(Status::of(&refusal).unwrap_or(Status::Ok), refusal.object().reply(id))
        }
        Failed::Protocol(error) => {
            let error = error.to_jsonrpc_error();
            visit.reply(
                Status::Ok,
                jsonrpc::error_reply(Some(id), error.code.into(), &error.message, error.data),
            )
        }
    }))
}

fn authorize(visit: &Visit<'_>) -> Result<(), Refusal> {
    if [DELEGATE, RUN].iter().all(|claim| Access::under_auth(claim).allows(&visit.caller)) {
        return Ok(());
    }
    let (settings, reason) = (&visit.catalog.settings, format!("/a2a needs the claims {DELEGATE} and {RUN}"));
    visit.server.mcp.pipeline.record_stranger(visit.caller.address, "/a2a", &reason);
    if visit.caller.is_anonymous() {
        return Err(oauth::reject(settings, visit.head, &Rejection::Missing));
    }
    let scopes = Vec::from_iter([DELEGATE, RUN].iter().flat_map(|claim| claim.parse()));
    let challenge = oauth::challenge(settings, visit.head, Some("insufficient_scope"), &scopes);
    Err(Refusal::new(StatusCode::FORBIDDEN, reason).with(WWW_AUTHENTICATE, challenge))
}

/// Without the header, a client is taken to speak 0.3 unless its method is one that only 1.0 has.
fn check_version(visit: &Visit<'_>, method: &str) -> Result<(), A2AError> {
    let stated =
        visit.head.headers.get(VERSION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()));
    match stated.filter(|version| !version.is_empty()) {
        None if method.contains('/') => Err(A2AError::version_not_supported("0.3")),
        Some(version) if version != "1.0" && !version.starts_with("1.0.") => {
            Err(A2AError::version_not_supported(&version))
        }
        _ => Ok(()),
    }
}

fn reply(id: &RawValue, result: &impl Serialize) -> Bytes {
    let json = serde_json::to_vec(result).unwrap_or_default();
    jsonrpc::result_reply(id, json.len(), |out| out.extend_from_slice(&json))
}

fn read<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, A2AError> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|error| A2AError::invalid_params(error.to_string()))
}

impl Plays {
    /// Does what `method` asks. Gives the play as it then is, and whether the reply waits for it to stop.
    async fn begin(&self, method: &str, params: Option<&RawValue>) -> Result<(Ids, Play, bool), Failed> {
        match method {
            methods::SEND_MESSAGE | methods::SEND_STREAMING_MESSAGE => self.send(read(params)?).await,
            methods::GET_TASK | methods::CANCEL_TASK | methods::SUBSCRIBE_TO_TASK => {
                let ids = Ids::of(&read::<GetTaskRequest>(params)?.id);
                let mut play = self.call("play_status", json!({"play_sid": ids.play})).await?;
                if method == methods::CANCEL_TASK && !play.state().is_terminal() {
                    play = self.call("play_cancel", json!({"play_sid": ids.play})).await?;
                }
                match (method, play.state()) {
                    (methods::CANCEL_TASK, state) if state != TaskState::Canceled => {
                        Err(A2AError::task_not_cancelable(&ids.task()).into())
                    }
                    (methods::SUBSCRIBE_TO_TASK, state) if state.is_terminal() => {
                        Err(A2AError::unsupported_operation("The task has ended").into())
                    }
                    _ => Ok((ids, play, false)),
                }
            }
            _ if method.contains("PushNotification") => {
                Err(A2AError::push_notification_not_supported().into())
            }
            _ if methods::is_valid(method) => {
                Err(A2AError::unsupported_operation(format!("{method} is not offered")).into())
            }
            _ => Err(A2AError::method_not_found(&crate::text::clip(method, 100)).into()),
        }
    }

    async fn send(&self, request: SendMessageRequest) -> Result<(Ids, Play, bool), Failed> {
        let (mut message, configuration) = (request.message, request.configuration);
        message.task_id.take_if(|id| id.is_empty());
        let waits = configuration.and_then(|configuration| configuration.return_immediately) != Some(true);
        let content = task::content(&message)?;
        let Some(ids) = message.task_id.as_deref().map(Ids::of) else {
            let mut ids = Ids::new(message.context_id)?;
            let play = self.call("service_agent", json!({"task": content, "timeout_ms": 0})).await?;
            ids.play.clone_from(&play.play_sid);
            return Ok((ids, play, waits));
        };
        if self.call("play_status", json!({"play_sid": ids.play})).await?.state() != TaskState::InputRequired
        {
            return Err(A2AError::unsupported_operation("The task requires no input").into());
        }
        let repeat = KeyDigest::of(json!([message.message_id, content]).to_string().as_bytes());
        self.occasion.message.get_or_init(|| hex::encode(repeat.0));
        if message.context_id.is_some_and(|context| !context.is_empty() && context != ids.context()) {
            return Err(A2AError::invalid_params("The contextId is not that of the task").into());
        }
        let play = self
            .call("play_resume", json!({"play_sid": ids.play, "input": content, "timeout_ms": 0}))
            .await?;
        Ok((ids, play, waits))
    }

    /// If `play` cannot be followed, it is given as it was, so that the client has its id.
    async fn stopped(&self, play: Play) -> Play {
        if !play.is_active() {
            return play;
        }
        self.call("play_status", json!({"play_sid": play.play_sid, "timeout_ms": WAIT_MILLIS}))
            .await
            .unwrap_or(play)
    }

    /// The task, then each of its nodes and reports, and then how it has stopped.
    fn follow(
        &self,
        ids: Ids,
        play: Play,
        mut progress: mpsc::Receiver<String>,
    ) -> impl Stream<Item = StreamResponse> + use<> {
        let (first, plays, own) = (StreamResponse::Task(play.task(&ids)), self.clone(), ids.clone());
        let last = async move { Arc::new(plays.stopped(play).await.task(&own)) }.boxed().shared();
        let reports = stream::poll_fn(move |context| progress.poll_recv(context)).take_until(last.clone());
        let (task_id, context_id) = (ids.task(), ids.context());
        let update = move |status: TaskStatus| {
            let (task_id, context_id) = (task_id.clone(), context_id.clone());
            StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                task_id,
                context_id,
                status,
                metadata: None,
            })
        };
        let report = update.clone();
        let end = stream::once(last).flat_map(move |task| {
            let artifacts = task.artifacts.iter().flatten().map(|artifact| {
                StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                    task_id: task.id.clone(),
                    context_id: task.context_id.clone(),
                    artifact: artifact.clone(),
                    append: None,
                    last_chunk: Some(true),
                    metadata: None,
                })
            });
            stream::iter(Vec::from_iter(artifacts.chain([update(task.status.clone())])))
        });
        stream::iter([first])
            .chain(reports.map(move |text| report(ids.status(TaskState::Working, Some(text)))))
            .chain(end)
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<Play, Failed> {
        let json = to_raw_value(&arguments).map_err(|error| A2AError::internal(error.to_string()))?;
        let (arguments, trace) = (Some(&*json), self.occasion.trace.clone());
        let invocation =
            Invocation { tool, arguments, caller: &self.caller, via: Via::Mcp, is_batched: false, trace };
        let mut call = self.pipeline.prepare(&self.agent, invocation).map_err(Failed::Refused)?;
        call.occasion = Some(Arc::clone(&self.occasion));
        let play = call.outcome().await.map_err(|error| match error.to_string() {
            cause if cause.ends_with(crate::builtin::agent::NOT_FOUND) => {
                A2AError::new(error_code::TASK_NOT_FOUND, cause)
            }
            // All else is refused before a play starts or goes on.
            cause if cause.contains(crate::store::FAILURE) => A2AError::internal(cause),
            cause => A2AError::invalid_params(cause),
        })?;
        Ok(serde_json::from_str(play.get()).map_err(|error| A2AError::internal(error.to_string()))?)
    }
}
