//! A play: one run of a script, or of `service_agent`. This is its stored form, so a change needs a migration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::repair::ledger::{Choice, Decision, Point};
use crate::builtin::agent::PlayError;
use crate::builtin::methods::Raw;
use crate::config::KeyDigest;
use crate::identity::ResumableIdentity;
use crate::store::{self, PlayRow};

/// The workflow that has a model write its script.
pub const SERVICE_AGENT: &str = "service_agent";

#[derive(Default, Serialize, Deserialize)]
pub struct Play {
    /// The name of what it runs.
    pub workflow: String,
    /// The one endpoint that it may call, if it is confined.
    pub scope: Option<String>,
    /// What it is to do, if its script is yet to be written.
    pub task: Option<String>,
    pub hints: Vec<String>,
    /// The text of a JSON object.
    pub inputs: String,
    pub read_only: bool,
    /// What lets it go on without its owner.
    #[serde(rename = "voucher")]
    pub resumable_identity: Option<ResumableIdentity>,
    /// How many gateways in a row have died while they ran it.
    #[serde(default)]
    pub takeovers: u32,
    /// How often its task has been handed on.
    pub hops: usize,
    pub seed: String,
    pub nodes: Vec<Node>,
    /// The services and tools whose stubs are shown.
    pub tools: Vec<(String, String)>,
    /// The latest script.
    pub code: Option<String>,
    /// Whether that has failed, and the next is not written yet.
    pub needs_repair: bool,
    /// The repairs so far.
    pub attempt: u32,
    /// Where the latest script's clock starts.
    pub clock: i64,
    /// Whether an earlier script has made a write, so that a repair must see the times that it saw.
    pub has_written: bool,
    pub answers: Vec<Answer>,
    /// What its owner has decided about the latest script.
    #[serde(default)]
    pub choices: Vec<Choice>,
    /// Whether the latest script's reads get the answers from before the earlier writes.
    #[serde(default)]
    pub reuses_reads: bool,
    /// The series of random numbers that no earlier script has drawn from.
    #[serde(default)]
    pub series: u32,
    /// The point about which its owner is being asked to decide.
    #[serde(default)]
    pub doubt: Option<Point>,
    /// Counts the calls of `play_resume`, each of which is a task of its own.
    pub round: u32,
    pub awaiting: Option<Awaiting>,
    /// Stands for the message that last resumed it, if that had an id.
    pub last_message: Option<String>,
    /// The text of its JSON.
    pub result: Option<String>,
    pub summary: Option<String>,
    pub error: Option<String>,
    pub logs: String,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    AwaitingResume,
    Success,
    Failed,
    Cancelled,
    TimedOut,
    /// Only of a node.
    Skipped,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    ServiceSelection,
    CodeGeneration,
    ScriptExecution,
    ErrorDebug,
    ResultSummary,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: Stage,
    pub status: Status,
    /// When it last began, in milliseconds since 1970.
    pub started_at: Option<i64>,
    pub finished_at: Option<i64>,
}

/// What `play_resume` must bring.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "input", rename_all = "snake_case")]
pub enum Awaiting {
    /// A script, as the instructions say.
    Script { instructions: String, stubs: String },
    /// The answer to the script's question, or to the gateway's about a repair.
    Answer {
        question: String,
        /// The only answers, if the question is the gateway's.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        options: Vec<Decision>,
    },
    /// Nothing but its owner's credential.
    Nothing { reason: String },
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub question: String,
    pub answer: Raw,
    pub at: i64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// The name that a variant has in JSON.
pub fn name_of(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

impl Status {
    pub fn of(row: &PlayRow) -> Self {
        serde_json::from_value(row.status.as_str().into()).unwrap_or(Self::Failed)
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

impl Play {
    /// A play that runs `code`.
    pub fn of_script(workflow: &str, code: String, inputs: String) -> Self {
        Self { code: Some(code), inputs, ..Self::with_nodes(workflow, &[Stage::ScriptExecution]) }
    }

    /// A play that does `task`.
    pub fn of_task(workflow: &str, task: String, hints: Vec<String>) -> Self {
        use Stage::*;
        let stages = [ServiceSelection, CodeGeneration, ScriptExecution, ErrorDebug, ResultSummary];
        Self { task: Some(task), hints, inputs: "{}".into(), ..Self::with_nodes(workflow, &stages) }
    }

    fn with_nodes(workflow: &str, stages: &[Stage]) -> Self {
        let nodes = stages.iter().map(|&name| Node {
            name,
            status: Status::Pending,
            started_at: None,
            finished_at: None,
        });
        Self { workflow: workflow.into(), nodes: nodes.collect(), clock: store::now(), ..Self::default() }
    }

    pub fn read(row: &PlayRow) -> Result<Self, PlayError> {
        serde_json::from_str(&row.state).map_err(|_| PlayError::Unreadable(row.sid.clone()))
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// What tells the thing that it awaits from all that it has awaited before.
    pub fn question_id(&self) -> String {
        let state = serde_json::json!([
            self.seed,
            self.attempt,
            self.answers.len(),
            self.choices.len(),
            self.awaiting
        ]);
        format!("question_{}", &KeyDigest::hex_of(state.to_string())[..16])
    }

    /// Takes in that the latest script has failed for `cause`, and is to be repaired.
    pub fn reject_script(&mut self, cause: String) {
        self.error = Some(cause);
        self.needs_repair = true;
        self.leave(Status::Failed);
    }

    pub fn has_finished(&self, stage: Stage) -> bool {
        self.nodes.iter().any(|node| node.name == stage && node.status == Status::Success)
    }

    pub fn enter(&mut self, stage: Stage) {
        for node in self.nodes.iter_mut().filter(|node| node.name == stage) {
            (node.status, node.started_at, node.finished_at) = (Status::Running, Some(store::now()), None);
        }
    }

    /// Gives the node that is under way `status`.
    pub fn leave(&mut self, status: Status) {
        for node in self
            .nodes
            .iter_mut()
            .filter(|node| matches!(node.status, Status::Running | Status::AwaitingResume))
        {
            (node.status, node.finished_at) = (status, Some(store::now()));
        }
    }

    /// Takes in the next script.
    pub fn take_script(&mut self, code: String) {
        self.attempt += u32::from(self.needs_repair);
        (self.code, self.needs_repair, self.error) = (Some(code), false, None);
        self.choices.clear();
        self.reuses_reads = false;
        self.series = self.attempt;
        if !self.has_written {
            self.clock = store::now();
        }
        self.leave(Status::Success);
    }
}
