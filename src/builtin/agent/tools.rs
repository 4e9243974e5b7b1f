//! The methods of the `agent` service.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::library::{pick, templates};
use super::play::{Play, SERVICE_AGENT, Status};
use super::plays::within_bounds;
use super::view::{Listed, View};
use super::workflow::Workflow;
use super::{Agent, random_id};
use crate::builtin::methods::{Context, Methods, Nothing, Page, Raw};
use crate::jsonrpc::raw;
use crate::openrpc::Form;
use crate::text;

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
const MAX_WORKFLOWS: usize = 100;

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
}

async fn play_resume(call: Context<Agent>, params: Resume) -> Result<View, String> {
    call.resume(&params.play_sid, params.input, params.timeout_ms).await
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

/// A workflow or template with its id.
#[derive(Serialize, JsonSchema)]
struct Kept {
    workflow_sid: String,
    #[serde(flatten)]
    workflow: Workflow,
}

impl Kept {
    fn without_code((workflow_sid, workflow): (String, Workflow)) -> Self {
        Self { workflow_sid, workflow: Workflow { code: None, ..workflow } }
    }
}

fn all_templates(agent: &Agent) -> Vec<(String, Workflow)> {
    let settings = Arc::clone(&agent.live.catalog().settings);
    [Workflow::service_agent()]
        .into_iter()
        .chain(templates(&settings).flatten())
        .map(|template| (template.name.clone(), template))
        .collect()
}

async fn template_list(call: Context<Agent>, _: Nothing) -> Result<Vec<Kept>, String> {
    Ok(all_templates(&call).into_iter().map(Kept::without_code).collect())
}

#[derive(Deserialize, JsonSchema)]
struct Copy {
    /// The template's name.
    template: String,
    /// The copy's name. The default is that of the template.
    name: Option<String>,
    /// The inputs that a caller may then leave out.
    #[serde(default)]
    default_inputs: Map<String, Value>,
}

async fn workflow_from_template(
    call: Context<Agent>,
    Copy { template, name, default_inputs }: Copy,
) -> Result<Kept, String> {
    let template = pick(all_templates(&call), &template)?.1;
    let name = name.unwrap_or_else(|| {
        if template.code.is_some() { template.name.clone() } else { format!("my_{SERVICE_AGENT}") }
    });
    let copy = Workflow { name, default_inputs, ..template };
    if copy.input_schema.contains_key("properties") {
        let mut lenient = copy.clone();
        lenient.input_schema.remove("required");
        for route in &call.state.compile(&[&lenient])?.routes {
            let defaults = route.tool.bind(Some(&Raw::of(&copy.default_inputs).0), raw::MAX_DEPTH, |_| None);
            defaults.map_err(|problems| format!("default_inputs: {problems}"))?;
        }
    }
    keep(&call, copy).await
}

#[derive(Deserialize, JsonSchema)]
struct Save {
    /// Its name, which is also that of its tool.
    name: String,
    /// A play that succeeded, whose script is kept.
    play_sid: Option<String>,
    /// Or else the script.
    code: Option<String>,
    /// What it does, for lists and searches.
    description: Option<String>,
    /// A JSON Schema whose `properties` are the script's `inputs`.
    #[serde(default)]
    input_schema: Map<String, Value>,
    /// Refuse every call that may change something.
    read_only: Option<bool>,
}

async fn workflow_save(call: Context<Agent>, save: Save) -> Result<Kept, String> {
    let source = match (save.play_sid, save.code) {
        (Some(sid), None) => match call.find(&sid).await? {
            (row, play) if Status::of(&row) == Status::Success => play,
            (row, _) => {
                return Err(format!(
                    "Only a play that succeeded can be saved, and this one's status is {}",
                    row.status
                ));
            }
        },
        (None, code @ Some(_)) => Play { code, ..Play::default() },
        _ => return Err("Give either play_sid or code".into()),
    };
    let (description, read_only) =
        (save.description.or(source.task).unwrap_or_default(), save.read_only.unwrap_or(source.read_only));
    let Play { code, scope, .. } = source;
    keep(
        &call,
        Workflow {
            name: save.name,
            description,
            code,
            input_schema: save.input_schema,
            read_only,
            scope,
            default_inputs: Map::new(),
        },
    )
    .await
}

async fn keep(call: &Context<Agent>, workflow: Workflow) -> Result<Kept, String> {
    workflow.check()?;
    let definition = serde_json::to_string(&workflow).map_err(|error| error.to_string())?;
    within_bounds(&definition)?;
    // What cannot be read back or compiled would take the owner's other workflows with it.
    serde_json::from_str::<Workflow>(&definition)
        .map_err(|error| format!("The workflow cannot be stored: {error}"))?;
    call.state.compile(&[&workflow])?;
    let saved = call.saved(&call.caller).await?;
    if saved.iter().filter(|(_, other)| other.name != workflow.name).count() >= MAX_WORKFLOWS {
        return Err(format!(
            "You have {}, which is the limit; delete one first",
            text::count(MAX_WORKFLOWS, "workflow")
        ));
    }
    call.store
        .save_workflow(&call.caller.keeper(), &random_id("workflow_")?, &workflow.name, &definition)
        .await?;
    call.live.announce();
    pick(call.saved(&call.caller).await?, &workflow.name).map(Kept::without_code)
}

async fn workflow_list(call: Context<Agent>, _: Nothing) -> Result<Vec<Kept>, String> {
    Ok(call.saved(&call.caller).await?.into_iter().map(Kept::without_code).collect())
}

#[derive(Deserialize, JsonSchema)]
struct OneWorkflow {
    /// Its id or name.
    workflow_sid: String,
}

async fn workflow_get(call: Context<Agent>, params: OneWorkflow) -> Result<Kept, String> {
    pick(call.saved(&call.caller).await?, &params.workflow_sid)
        .map(|(workflow_sid, workflow)| Kept { workflow_sid, workflow })
}

async fn workflow_delete(call: Context<Agent>, params: OneWorkflow) -> Result<Kept, String> {
    let found = pick(call.saved(&call.caller).await?, &params.workflow_sid)?;
    call.store.delete_workflow(&call.caller.keeper(), &found.0).await?;
    call.live.announce();
    Ok(Kept::without_code(found))
}
