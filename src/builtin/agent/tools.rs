//! The table of the `agent` service, and its methods for plays.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Agent;
use super::library::pick;
use super::play::{Play, SERVICE_AGENT, Status};
use super::view::{Listed, View};
use super::workflow::Workflow;
use super::workflow_tools::{
    template_list, workflow_delete, workflow_from_template, workflow_get, workflow_list, workflow_save,
};
use crate::builtin::methods::{Context, Methods, Page, Raw};
use crate::jsonrpc::raw;
use crate::openrpc::Form;

/// The names of the methods below, which no workflow can have.
pub const NAMES: [&str; 13] = [
    "service_agent",
    "run_script",
    "play_start",
    "play_status",
    "play_resume",
    "play_cancel",
    "play_list",
    "template_list",
    "workflow_from_template",
    "workflow_save",
    "workflow_list",
    "workflow_get",
    "workflow_delete",
];

const ABOUT_SERVICE_AGENT: &str = "Do a task that takes several calls, and get just the answer. A Python script is written for it and run \
    as you. If the status is awaiting_resume, give play_resume what `awaiting` asks for, which may be the script. If it is running, use play_status.";
const ABOUT_RUN_SCRIPT: &str = "Run Python 3 in a sandbox that can only call services, as you. Each service is a global with keyword methods: \
    shop.order_get(id=7). Put the answer into `result`. There are also inputs, call(service, tool, arguments), \
    parallel([(shop.order_get, {\"id\": 7}), ...]), ask(question), progress(text), and RpcError with code, message and data.";

pub fn methods(agent: &Arc<Agent>) -> Methods<Agent> {
    Methods::new(Arc::clone(agent))
        .write("service_agent", ABOUT_SERVICE_AGENT, service_agent)
        .write("run_script", ABOUT_RUN_SCRIPT, run_script)
        .write("play_start", "Start a workflow or template, and return without waiting for its end.", play_start)
        .read("play_status", "Get a play's status and result.", play_status)
        .write("play_resume", "Give a play the script or answer that it awaits.", play_resume)
        .write("play_cancel", "Stop a play. What it has done stays done.", play_cancel)
        .read("play_list", "List your plays, the newest first.", play_list)
        .read("template_list", "List the templates from which workflows can be made.", template_list)
        .write("workflow_from_template", "Make your own copy of a template, with default inputs.", workflow_from_template)
        .write("workflow_save", "Keep a script that worked, as a tool of your own that needs no model. It replaces one with its name.", workflow_save)
        .read("workflow_list", "List your workflows.", workflow_list)
        .read("workflow_get", "Get one of your workflows, with its script.", workflow_get)
        .write("workflow_delete", "Delete one of your workflows.", workflow_delete)
}

#[derive(Deserialize, JsonSchema)]
pub struct Task {
    /// What to do, in plain words, with every value that it needs.
    #[schemars(length(min = 1))]
    task: String,
    /// The services to use.
    #[serde(default)]
    service_hints: Vec<String>,
    /// Refuse every call that may change something.
    #[serde(default)]
    read_only: bool,
    /// How long to wait. The play goes on after that.
    timeout_ms: Option<u64>,
}

impl Task {
    pub fn play(self, workflow: &str) -> (Play, Option<u64>) {
        (
            Play { read_only: self.read_only, ..Play::of_task(workflow, self.task, self.service_hints) },
            self.timeout_ms,
        )
    }
}

async fn service_agent(call: Context<Agent>, task: Task) -> Result<View, String> {
    let (play, wait) = task.play(SERVICE_AGENT);
    call.start(play, wait).await
}

#[derive(Deserialize, JsonSchema)]
struct Script {
    code: String,
    /// The script's `inputs`.
    #[schemars(with = "Option<Map<String, Value>>")]
    inputs: Option<Raw>,
    /// Refuse every call that may change something.
    #[serde(default)]
    read_only: bool,
    /// How long to wait. The play goes on after that.
    timeout_ms: Option<u64>,
}

async fn run_script(
    call: Context<Agent>,
    Script { code, inputs, read_only, timeout_ms }: Script,
) -> Result<View, String> {
    let inputs = inputs.map_or("{}".into(), |inputs| inputs.0.get().into());
    call.start(Play { read_only, ..Play::of_script("run_script", code, inputs) }, timeout_ms).await
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// The id or name of a workflow or template, such as `service_agent`.
    workflow_sid: String,
    /// Its inputs, as an object or the JSON text of one.
    input_data: Option<Raw>,
    /// How long to wait. The default is not at all.
    #[serde(default)]
    timeout_ms: u64,
}

async fn play_start(call: Context<Agent>, params: Start) -> Result<View, String> {
    let mut all = call.runnable(&call.caller).await?;
    all.push((SERVICE_AGENT.into(), Workflow::service_agent()));
    let workflow = pick(all, &params.workflow_sid)?.1;
    let given = params.input_data.as_ref().map(|inputs| &*inputs.0);
    let endpoint = call.state.compile(&[&workflow])?;
    let inputs = match endpoint.routes.first().filter(|_| workflow.input_schema.contains_key("properties")) {
        Some(route) => {
            let valid = route
                .tool
                .bind(given, raw::MAX_DEPTH, |_| None)
                .map_err(|problems| format!("input_data: {problems}. Expected: {}", route.tool.signature))?;
            route.tool.encode(&valid, Form::ByName)
        }
        None => given.map(|inputs| raw::as_str(inputs).unwrap_or(inputs.get().into()).as_bytes().to_vec()),
    };
    let (play, wait) = workflow.play(inputs.as_deref().unwrap_or(b"{}"))?;
    call.start(play, wait.or(Some(params.timeout_ms))).await
}

#[derive(Deserialize, JsonSchema)]
struct Watch {
    play_sid: String,
    /// How long to wait for it to stop. The default is not at all.
    #[serde(default)]
    timeout_ms: u64,
}

async fn play_status(call: Context<Agent>, params: Watch) -> Result<View, String> {
    call.status(&params.play_sid, params.timeout_ms).await
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    play_sid: String,
    /// The script's text, or the answer.
    input: Option<Raw>,
    /// How long to wait. The play goes on after that.
    timeout_ms: Option<u64>,
    /// The one in `awaiting`, so that the input cannot land on a later question.
    question_id: Option<String>,
}

async fn play_resume(call: Context<Agent>, params: Resume) -> Result<View, String> {
    call.resume(&params.play_sid, params.question_id.as_deref(), params.input, params.timeout_ms).await
}

#[derive(Deserialize, JsonSchema)]
struct OnePlay {
    play_sid: String,
}

async fn play_cancel(call: Context<Agent>, params: OnePlay) -> Result<View, String> {
    call.cancel(&params.play_sid).await
}

#[derive(Deserialize, JsonSchema)]
struct Listing {
    /// Only plays with this status.
    status: Option<Status>,
    #[serde(flatten)]
    page: Page,
}

async fn play_list(call: Context<Agent>, Listing { status, page }: Listing) -> Result<Vec<Listed>, String> {
    call.list(Some(&call.caller), status, page).await
}
