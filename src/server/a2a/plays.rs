//! What each method does. A task is a play, and its methods are the play tools, so the same rules apply.

use std::sync::Arc;

use a2a::{
    A2AError, GetTaskRequest, SendMessageRequest, StreamResponse, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent, error_code, methods,
};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::task::{self, Ids, Play};
use crate::backend::Occasion;
use crate::builtin::agent::NOT_FOUND;
use crate::call::{self, Pipeline};
use crate::catalog::Endpoint;
use crate::config::KeyDigest;
use crate::identity::Caller;
use crate::{store, text};

/// As long as the play tools wait.
const WAIT_MILLIS: u64 = 3_600_000;

/// Calls the play tools as one caller.
#[derive(Clone)]
pub struct Plays {
    pub pipeline: Arc<Pipeline>,
    pub agent: Arc<Endpoint>,
    pub caller: Caller,
    pub occasion: Arc<Occasion>,
}

pub enum Failed {
    Refused(call::Refusal),
    Protocol(A2AError),
}

impl From<A2AError> for Failed {
    fn from(error: A2AError) -> Self {
        Self::Protocol(error)
    }
}

fn read<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, A2AError> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|error| A2AError::invalid_params(error.to_string()))
}

impl Plays {
    /// Does what `method` asks. Gives the play as it then is, and whether the reply waits for it to stop.
    pub async fn begin(&self, method: &str, params: Option<&RawValue>) -> Result<(Ids, Play, bool), Failed> {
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
            _ => Err(A2AError::method_not_found(&text::clip(method, 100)).into()),
        }
    }

    async fn send(&self, request: SendMessageRequest) -> Result<(Ids, Play, bool), Failed> {
        let (mut message, configuration) = (request.message, request.configuration);
        message.task_id.take_if(|id| id.is_empty());
        let waits = configuration.and_then(|configuration| configuration.return_immediately) != Some(true);
        let content = task::content(&message)?;
        if !message.message_id.is_empty() {
            let context = message.context_id.as_ref().filter(|_| message.task_id.is_none());
            let same = json!([message.message_id, context, content]);
            self.occasion.message.get_or_init(|| KeyDigest::hex_of(same.to_string()));
        }
        let Some(ids) = message.task_id.as_deref().map(Ids::of) else {
            let mut ids = Ids::new(message.context_id)?;
            let play = self.call("service_agent", json!({"task": content, "timeout_ms": 0})).await?;
            ids.play.clone_from(&play.play_sid);
            return Ok((ids, play, waits));
        };
        let waiting = self.call("play_status", json!({"play_sid": ids.play})).await?;
        if waiting.state() != TaskState::InputRequired {
            return Err(A2AError::unsupported_operation("The task requires no input").into());
        }
        if message.context_id.is_some_and(|context| !context.is_empty() && context != ids.context()) {
            return Err(A2AError::invalid_params("The contextId is not that of the task").into());
        }
        let play = self
            .call("play_resume", json!({"play_sid": ids.play, "question_id": waiting.question_id(), "input": content, "timeout_ms": 0}))
            .await?;
        Ok((ids, play, waits))
    }

    /// If `play` cannot be followed, it is given as it was, so that the client has its id.
    pub async fn stopped(&self, play: Play) -> Play {
        if !play.is_active() {
            return play;
        }
        self.call("play_status", json!({"play_sid": play.play_sid, "timeout_ms": WAIT_MILLIS}))
            .await
            .unwrap_or(play)
    }

    /// The task, then each of its nodes and reports, and then how it has stopped.
    pub fn follow(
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
        let call = self.pipeline.prepare_within(
            Some(Arc::clone(&self.occasion)),
            &self.agent,
            (tool, Some(&json)),
            &self.caller,
        );
        let call = call.map_err(Failed::Refused)?;
        let play = call.outcome().await.map_err(|error| match error.to_string() {
            cause if cause.ends_with(NOT_FOUND) => A2AError::new(error_code::TASK_NOT_FOUND, cause),
            // All else is refused before a play starts or goes on.
            cause if cause.contains(store::FAILURE) => A2AError::internal(cause),
            cause => A2AError::invalid_params(cause),
        })?;
        Ok(serde_json::from_str(play.get()).map_err(|error| A2AError::internal(error.to_string()))?)
    }
}
