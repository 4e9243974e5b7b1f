//! A play as its owner sees it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::journal::Brief;
use super::play::{Awaiting, Node, Play, Status, Tokens};
use crate::builtin::methods::Raw;
use crate::identity::{Caller, Voucher};
use crate::store::{PlayRow, timestamp};

const MAX_SHOWN_CALLS: usize = 100;
const POLL_MILLIS: u64 = 500;

#[derive(Serialize, JsonSchema)]
pub struct View {
    pub play_sid: String,
    pub status: Status,
    pub result: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaiting: Option<Question>,
    logs: String,
    calls: Vec<Brief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls_omitted: Option<usize>,
    #[serde(flatten)]
    written: Option<Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nodes: Option<Vec<Node>>,
}

/// What a play awaits, with the id by which an answer can name it.
#[derive(Serialize, JsonSchema)]
struct Question {
    #[serde(flatten)]
    awaiting: Awaiting,
    question_id: String,
}

/// What only a play with a task has.
#[derive(Serialize, JsonSchema)]
struct Written {
    summary: Option<String>,
    python_code: Option<String>,
    tokens: Tokens,
}

/// A play in a list.
#[derive(Serialize, JsonSchema)]
pub struct Listed {
    play_sid: String,
    status: Status,
    workflow: String,
    task: Option<String>,
    created_at: String,
    updated_at: String,
    owner: Owner,
}

#[derive(Serialize, JsonSchema)]
struct Owner {
    credential: Option<String>,
    user: Option<String>,
    context: Option<String>,
}

/// A play as an administrator sees it.
#[derive(Serialize, JsonSchema)]
pub struct Overview {
    #[serde(flatten)]
    listed: Listed,
    code: Option<String>,
    /// Those that its owner has stated, without `[auth]`.
    claims: Option<String>,
    run: View,
}

impl Overview {
    pub fn new(row: &PlayRow, play: Play, calls: Vec<Brief>) -> Self {
        let claims = match &play.voucher {
            Some(Voucher::Stated([_, Some(claims), _])) => Some(String::from_utf8_lossy(claims).into()),
            _ => None,
        };
        Self {
            listed: Listed::new(row, &play),
            code: play.code.clone(),
            claims,
            run: View::new(row, play, calls, true),
        }
    }
}

impl View {
    pub fn new(row: &PlayRow, mut play: Play, mut calls: Vec<Brief>, with_nodes: bool) -> Self {
        let status = Status::of(row);
        for node in play.nodes.iter_mut().filter(|_| !status.is_active() && status != Status::AwaitingResume)
        {
            // Whoever cancels a play changes only its status.
            node.status = match node.status {
                Status::Pending => Status::Skipped,
                Status::Running | Status::AwaitingResume => status,
                own => own,
            };
        }
        let omitted = calls.len().saturating_sub(MAX_SHOWN_CALLS);
        // Reads go first, from the start.
        let mut to_drop = omitted;
        calls.retain(|call| call.write || to_drop.checked_sub(1).map(|left| to_drop = left).is_none());
        calls.drain(..to_drop);
        let awaiting = play.awaiting.clone().filter(|_| status == Status::AwaitingResume);
        let awaiting = awaiting.map(|awaiting| Question { awaiting, question_id: play.question_id() });
        Self {
            play_sid: row.sid.clone(),
            status,
            result: play.result.and_then(Raw::parse),
            error: play.error,
            awaiting,
            logs: play.logs,
            calls,
            calls_omitted: Some(omitted).filter(|count| *count > 0),
            written: play.task.map(|_| Written {
                summary: play.summary,
                python_code: play.code,
                tokens: play.tokens,
            }),
            nodes: with_nodes.then_some(play.nodes),
        }
    }
}

impl Listed {
    pub fn new(row: &PlayRow, play: &Play) -> Self {
        let [credential, user, context] = Caller::parts_of(&row.owner);
        Self {
            play_sid: row.sid.clone(),
            status: Status::of(row),
            workflow: play.workflow.clone(),
            task: play.task.as_ref().map(|task| crate::text::clip(task, 200).into()),
            created_at: timestamp(row.created_at),
            updated_at: timestamp(row.updated_at),
            owner: Owner { credential, user, context },
        }
    }
}

/// The play as a task of MCP's extension. A stop at which the client cannot be asked completes the task.
pub fn task(row: &PlayRow, play: &Play, can_elicit: bool, retention: Duration) -> Value {
    let mut task = json!({
        "taskId": format!("{}.{}", row.sid, play.round),
        "status": "completed",
        "createdAt": timestamp(row.created_at),
        "lastUpdatedAt": timestamp(row.updated_at),
        "ttlMs": row.updated_at - row.created_at + retention.as_millis() as i64,
        "pollIntervalMs": POLL_MILLIS,
    });
    match (Status::of(row), &play.awaiting) {
        (Status::Pending | Status::Running, _) => task["status"] = "working".into(),
        (Status::Cancelled, _) => task["status"] = "cancelled".into(),
        (Status::AwaitingResume, Some(Awaiting::Answer { question, options })) if can_elicit => {
            let mut answer = json!({"type": "string"});
            if !options.is_empty() {
                answer["enum"] = json!(options);
            }
            let form = json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]});
            let request = json!({"method": "elicitation/create", "params": {"mode": "form", "message": question, "requestedSchema": form}});
            task["status"] = "input_required".into();
            task["inputRequests"] = json!({play.question_id(): request});
        }
        _ => {}
    }
    task
}
