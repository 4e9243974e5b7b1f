//! The tasks extension. A task is a play, and its methods are the play tools, so the same rules apply.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::exchange::{Exchange, Kind};
use super::{Answer, Params, Peer, ProtocolError, Server, messages};
use crate::backend::{Occasion, Tasks};
use crate::call::{Pipeline, Refusal};
use crate::catalog::Endpoint;
use crate::identity::Caller;
use crate::jsonrpc::raw::Str;

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const MISSING_CAPABILITY: i64 = -32021;

/// One request about one task.
struct Errand {
    pipeline: Arc<Pipeline>,
    agent: Arc<Endpoint>,
    endpoint: String,
    caller: Caller,
    can_elicit: bool,
    task_id: String,
}

impl Server {
    /// The answer to `tasks/get`, `tasks/update` or `tasks/cancel`.
    pub(super) fn task(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        method: &str,
        params: &Params<'_>,
    ) -> Result<Answer, ProtocolError> {
        let (takes_tasks, can_elicit) = params.abilities();
        if !takes_tasks {
            let data = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
            return Err(ProtocolError {
                code: MISSING_CAPABILITY,
                message: format!("The client must declare the extension {EXTENSION}"),
                data: Some(data.into()),
            });
        }
        let Str(task_id) =
            params.task_id.as_ref().ok_or_else(|| ProtocolError::invalid_params("it needs \"taskId\""))?;
        let errand = Errand {
            pipeline: Arc::clone(&self.pipeline),
            agent: self
                .catalog
                .catalog()
                .get("agent")
                .map_err(|cause| ProtocolError::unavailable(cause.to_string()))?,
            endpoint: peer.name.into(),
            caller: peer.caller.clone(),
            can_elicit,
            task_id: task_id.to_string(),
        };
        let responses =
            params.input_responses.and_then(|responses| serde_json::from_str(responses.get()).ok());
        let (id, method) = (id.to_owned(), method.to_owned());
        let reply = async move {
            let reply = errand.run(&id, &method, responses.unwrap_or_default()).await;
            Some(reply.unwrap_or_else(|error| error.reply(Some(&id))).into())
        };
        // An update that is cut short would cancel its play.
        Ok(Answer::Pending(Exchange {
            kind: Kind::LastingCall,
            reply: Some(reply.boxed()),
            notifications: None,
        }))
    }
}

impl Errand {
    async fn run(&self, id: &RawValue, method: &str, responses: Value) -> Result<Bytes, ProtocolError> {
        let (task, play) = self.call("play_status", json!({})).await?;
        let question = task["inputRequests"].as_object().and_then(|requests| requests.keys().next());
        match (method, question.and_then(|key| responses.get(key))) {
            ("tasks/get", _) => return Ok(messages::task(id, &task, &play)),
            ("tasks/update", Some(response)) if response["action"] == "accept" => {
                let answer = response["content"].get("answer").unwrap_or(&response["content"]);
                self.call("play_resume", json!({"question_id": question, "input": answer, "timeout_ms": 0}))
                    .await?;
            }
            // A script cannot go on without its answer.
            ("tasks/update", Some(_)) => drop(self.call("play_cancel", json!({})).await?),
            ("tasks/cancel", _) if task["status"] != "completed" => {
                drop(self.call("play_cancel", json!({})).await?)
            }
            _ => {}
        }
        Ok(messages::acknowledged(id))
    }

    /// The task and the play, after a call of `tool` on it.
    async fn call(&self, tool: &str, mut arguments: Value) -> Result<(Value, Box<RawValue>), ProtocolError> {
        arguments["play_sid"] = self.task_id.split('.').next().into();
        let arguments = to_raw_value(&arguments).map_err(ProtocolError::invalid_params)?;
        let (endpoint, can_elicit) = (self.endpoint.clone(), self.can_elicit);
        let occasion =
            Arc::new(Occasion { endpoint, tasks: Tasks::Asked, can_elicit, ..Occasion::default() });
        let call = self.pipeline.prepare_within(
            Some(Arc::clone(&occasion)),
            &self.agent,
            (tool, Some(&arguments)),
            &self.caller,
        );
        let call = call.map_err(|refusal| match refusal {
            Refusal::Limited { .. } | Refusal::Unrecorded => ProtocolError::unavailable(refusal.to_string()),
            _ => ProtocolError::invalid_params("the task is not found"),
        })?;
        let play =
            call.outcome().await.map_err(|error| ProtocolError::invalid_params(error.object().message))?;
        let mut task = occasion.task.get().cloned().unwrap_or_default();
        // The play has been resumed since this task ended.
        if let Some(members) = task
            .as_object_mut()
            .filter(|members| members.get("taskId").is_none_or(|own| *own != self.task_id))
        {
            members.extend([
                ("taskId".into(), self.task_id.as_str().into()),
                ("status".into(), "completed".into()),
            ]);
            members.remove("inputRequests");
        }
        Ok((task, play))
    }
}
