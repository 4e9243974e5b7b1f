//! Handing a task to a peer, and following it there.

use std::time::Duration;

use a2a::{Message, Part, PartContent, Role, SendMessageResponse, Task, TaskState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::peer::{self, Listed, Peer, PeerError};
use super::{MethodCall, Nothing, Workspace};
use crate::builtin::MethodError;
use crate::config::Name;
use crate::support::text;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MAX_ID_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Delegation {
    /// The peer, as list_peers gives it.
    workspace_id: String,
    /// What to do, in plain words, with every value that it needs.
    #[schemars(length(min = 1))]
    task: String,
    /// A task of yours whose status is input_required. `task` is then the answer to it.
    task_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OneTask {
    workspace_id: String,
    task_id: String,
}

/// A task at a peer.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report {
    task_id: String,
    /// submitted, working, input_required, auth_required, completed, failed, canceled or rejected.
    status: String,
    /// What the peer says of it, such as its question.
    message: Option<String>,
    /// What it has made: its one text or value, or a list of several.
    result: Value,
}

/// What is stored of it.
#[derive(Serialize, Deserialize)]
struct StoredTask {
    context_id: Option<String>,
    /// The answer of a peer that made no task, and so cannot be asked again.
    answer: Option<Value>,
}

impl Report {
    fn of(task: Task) -> Self {
        let state = serde_json::to_value(&task.status.state).unwrap_or_default();
        let said = task.status.message.map(|message| {
            Vec::from_iter(message.parts.iter().filter_map(Part::as_text)).join("\n")
        });
        Self {
            task_id: task.id,
            status: state
                .as_str()
                .unwrap_or_default()
                .trim_start_matches("TASK_STATE_")
                .to_lowercase(),
            message: said,
            result: contents(
                task.artifacts
                    .into_iter()
                    .flatten()
                    .flat_map(|artifact| artifact.parts),
            ),
        }
    }

    fn answered(task_id: String, result: Value) -> Self {
        Self {
            task_id,
            status: "completed".into(),
            message: None,
            result,
        }
    }
}

fn contents(parts: impl IntoIterator<Item = Part>) -> Value {
    let content = |part: Part| match part.content {
        PartContent::Text(text) => text.into(),
        PartContent::Data(data) => data,
        PartContent::Raw(_) | PartContent::Url(_) => json!(part),
    };
    let mut all = Vec::from_iter(parts.into_iter().map(content));
    if all.len() > 1 {
        all.into()
    } else {
        all.pop().unwrap_or_default()
    }
}

fn is_under_way(task: &Task) -> bool {
    matches!(
        task.status.state,
        TaskState::Unspecified | TaskState::Submitted | TaskState::Working
    )
}

pub async fn list(call: MethodCall<Workspace>, _: Nothing) -> Result<Vec<Listed>, MethodError> {
    Ok(peer::list(&call.settings()).await)
}

pub async fn send(call: MethodCall<Workspace>, params: Delegation) -> Result<Report, MethodError> {
    call.delegate(params, Duration::ZERO).await
}

pub async fn send_and_wait(
    call: MethodCall<Workspace>,
    params: Delegation,
) -> Result<Report, MethodError> {
    call.delegate(params, call.settings().agent.wait.0).await
}

pub async fn check(
    call: MethodCall<Workspace>,
    OneTask {
        workspace_id,
        task_id,
    }: OneTask,
) -> Result<Report, MethodError> {
    if let Some(answer) = call.record(&workspace_id, &task_id).await?.answer {
        return Ok(Report::answered(task_id, answer));
    }
    let task = call.reach(&workspace_id).await?.task(&task_id).await;
    task.map(Report::of)
        .map_err(|error| format!("The peer \"{workspace_id}\" {}", error.cause))
        .map_err(MethodError::Declined)
}

impl MethodCall<Workspace> {
    async fn delegate(&self, params: Delegation, wait: Duration) -> Result<Report, MethodError> {
        let deadline = Instant::now() + wait;
        let name = params.workspace_id.clone();
        let (peer, response) = self.hand_over(params).await?;
        let (id, context_id, answer) = match &response {
            SendMessageResponse::Task(task) => (
                task.id.clone(),
                Some(task.context_id.clone()).filter(|id| !id.is_empty()),
                None,
            ),
            SendMessageResponse::Message(message) => (
                a2a::new_task_id(),
                None,
                Some(contents(message.parts.clone())),
            ),
        };
        let lost = |cause: &str| {
            let id = Value::from(text::clip(&id, MAX_ID_BYTES));
            MethodError::OutcomeUnknown(format!(
                "The peer \"{name}\" has taken the task as {id}, so do not send it again. {cause}"
            ))
        };
        let record = StoredTask { context_id, answer };
        let stored = self
            .store
            .add_delegation(
                &self.caller.storage_owner(),
                &key(&name, &id),
                &json!(record).to_string(),
            )
            .await;
        stored.map_err(|error| lost(&error.to_string()))?;
        let SendMessageResponse::Task(mut task) = response else {
            return Ok(Report::answered(id, record.answer.unwrap_or_default()));
        };

        let mut pause = FIRST_PAUSE;
        let mut reported = String::new();
        while is_under_way(&task) && Instant::now() < deadline {
            let Report {
                status, message, ..
            } = Report::of(task.clone());
            let progress = format!("{name}: {}", text::clip(&message.unwrap_or(status), 200));
            if std::mem::replace(&mut reported, progress) != reported {
                self.context.report(reported.clone());
            }
            let next = async {
                tokio::time::sleep(pause).await;
                peer.task(&id).await
            };
            let Ok(next) = tokio::time::timeout_at(deadline, next).await else {
                break;
            };
            task = next.map_err(|error| {
                lost(&format!(
                    "It then {}. Try check_task_status later",
                    error.cause
                ))
            })?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(Report::of(task))
    }

    async fn hand_over(
        &self,
        params: Delegation,
    ) -> Result<(Peer, SendMessageResponse), MethodError> {
        let Delegation {
            workspace_id: name,
            task,
            task_id,
        } = params;
        let settings = self.settings();
        let hops = 1 + self.context.hops;
        let limit = settings.workspace.max_hops.0;
        if hops > limit {
            let cause = "as often as it may be (workspace.max_hops), which may be a loop. Do it yourself, or give up";
            return Err(MethodError::Declined(format!(
                "This task has been handed on {cause}"
            )));
        }
        let mut message = Message::new(Role::User, vec![Part::text(task)]);
        if let Some(id) = task_id {
            message.context_id = self.record(&name, &id).await?.context_id;
            message.task_id = Some(id);
        }
        let not_sent = |cause| format!("{cause}. The task was not sent");
        let peer = self.reach(&name).await.map_err(not_sent)?;
        // A task that could not be recorded could not be followed.
        self.store
            .purge_delegations(settings.agent.retention.0)
            .await
            .map_err(|error| not_sent(error.into()))?;
        match peer.send(message, hops).await {
            Ok(response) => Ok((peer, response)),
            Err(PeerError {
                cause,
                may_have_run: true,
            }) => Err(MethodError::OutcomeUnknown(format!(
                "The peer \"{name}\" {cause}. The outcome is unknown: it may have taken the task. Check before you repeat it"
            ))),
            Err(PeerError { cause, .. }) => Err(MethodError::Declined(format!(
                "The peer \"{name}\" {cause}. It has not taken the task"
            ))),
        }
    }

    async fn reach(&self, name: &str) -> Result<Peer, MethodError> {
        let settings = self.settings();
        let contact = settings.peers.get(name).ok_or_else(|| {
            format!(
                "Unknown peer {}{}",
                text::excerpt(name),
                text::suggestion(name, settings.peers.keys().map(Name::as_str))
            )
        })?;
        Peer::reach(contact, &settings, &self.caller)
            .await
            .map_err(|fault| format!("The peer \"{name}\" {fault}"))
            .map_err(MethodError::Declined)
    }

    /// A peer sees one credential for all callers, so whose task it is must be known here.
    async fn record(&self, peer: &str, id: &str) -> Result<StoredTask, MethodError> {
        let body = self
            .store
            .delegation(&self.caller.storage_owner(), &key(peer, id))
            .await?;
        body.and_then(|body| serde_json::from_str(&body).ok())
            .ok_or_else(|| {
                MethodError::Declined(format!(
                    "The task {} is not found at the peer {}",
                    text::excerpt(id),
                    text::excerpt(peer)
                ))
            })
    }
}

fn key(peer: &str, id: &str) -> String {
    crate::config::KeyDigest::hex_of(json!([peer, id]).to_string())
}
