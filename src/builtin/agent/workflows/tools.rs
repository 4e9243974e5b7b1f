//! The methods that make, list and delete workflows.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::library::{pick, templates};
use super::workflow::Workflow;
use crate::builtin::MethodError;
use crate::builtin::agent::Agent;
use crate::builtin::agent::plays::play::{Job, SERVICE_AGENT, Status};
use crate::builtin::agent::plays::requests::within_bounds;
use crate::builtin::agent::random_id;
use crate::builtin::methods::{MethodCall, Nothing, Raw};
use crate::support::text;

const MAX_WORKFLOWS: usize = 100;

/// A workflow or template with its id.
#[derive(Serialize, JsonSchema)]
pub struct Kept {
    workflow_sid: String,
    #[serde(flatten)]
    workflow: Workflow,
}

impl Kept {
    fn without_code((workflow_sid, workflow): (String, Workflow)) -> Self {
        Self {
            workflow_sid,
            workflow: Workflow {
                code: None,
                ..workflow
            },
        }
    }
}

fn all_templates(agent: &Agent) -> Vec<(String, Workflow)> {
    let settings = Arc::clone(&agent.catalog.current().settings);
    [Workflow::service_agent()]
        .into_iter()
        .chain(templates(&settings).flatten())
        .map(|template| (template.name.clone(), template))
        .collect()
}

pub async fn template_list(call: MethodCall<Agent>, _: Nothing) -> Result<Vec<Kept>, MethodError> {
    Ok(all_templates(&call)
        .into_iter()
        .map(Kept::without_code)
        .collect())
}

#[derive(Deserialize, JsonSchema)]
pub struct Copy {
    /// The template's name.
    template: String,
    /// The copy's name. The default is that of the template.
    name: Option<String>,
    /// The inputs that a caller may then leave out.
    #[serde(default)]
    default_inputs: Map<String, Value>,
}

pub async fn workflow_from_template(
    call: MethodCall<Agent>,
    Copy {
        template,
        name,
        default_inputs,
    }: Copy,
) -> Result<Kept, MethodError> {
    let template = pick(all_templates(&call), &template)?.1;
    let name = name.unwrap_or_else(|| {
        if template.code.is_some() {
            template.name.clone()
        } else {
            format!("my_{SERVICE_AGENT}")
        }
    });
    let copy = Workflow {
        name,
        default_inputs,
        ..template
    };
    if copy.input_schema.contains_key("properties") {
        let mut lenient = copy.clone();
        lenient.input_schema.remove("required");
        let defaults = Raw::of(&copy.default_inputs).0;
        call.valid_inputs(&lenient, "default_inputs", Some(defaults))
            .await?;
    }
    keep(&call, copy).await
}

#[derive(Deserialize, JsonSchema)]
pub struct Save {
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

pub async fn workflow_save(call: MethodCall<Agent>, save: Save) -> Result<Kept, MethodError> {
    let (code, job) = match (save.play_sid, save.code) {
        (Some(sid), None) => match call.find(&sid).await? {
            (row, play) if Status::of(&row) == Status::Success => {
                (play.code().map(str::to_owned), play.job)
            }
            (row, _) => {
                return Err(MethodError::Declined(format!(
                    "Only a play that succeeded can be saved, and this one's status is {}",
                    row.status
                )));
            }
        },
        (None, code @ Some(_)) => (code, Job::default()),
        _ => return Err("Give either play_sid or code".into()),
    };
    let workflow = Workflow {
        name: save.name,
        description: save.description.or(job.task).unwrap_or_default(),
        code,
        input_schema: save.input_schema,
        read_only: save.read_only.unwrap_or(job.read_only),
        scope: job.scope,
        default_inputs: Map::new(),
    };
    keep(&call, workflow).await
}

async fn keep(call: &MethodCall<Agent>, workflow: Workflow) -> Result<Kept, MethodError> {
    workflow.check()?;
    let definition = serde_json::to_string(&workflow).map_err(|error| error.to_string())?;
    within_bounds(&definition)?;
    // What cannot be read back or compiled would take the owner's other workflows with it.
    serde_json::from_str::<Workflow>(&definition)
        .map_err(|error| format!("The workflow cannot be stored: {error}"))?;
    call.state.compile(&[&workflow])?;
    let saved = call.saved(&call.caller).await?;
    if saved
        .iter()
        .filter(|(_, other)| other.name != workflow.name)
        .count()
        >= MAX_WORKFLOWS
    {
        return Err(MethodError::Declined(format!(
            "You have {}, which is the limit; delete one first",
            text::count(MAX_WORKFLOWS, "workflow")
        )));
    }
    call.store
        .save_workflow(
            &call.caller.storage_owner(),
            &random_id("workflow_")?,
            &workflow.name,
            &definition,
        )
        .await?;
    call.catalog.announce(&call.caller);
    pick(call.saved(&call.caller).await?, &workflow.name).map(Kept::without_code)
}

pub async fn workflow_list(call: MethodCall<Agent>, _: Nothing) -> Result<Vec<Kept>, MethodError> {
    Ok(call
        .saved(&call.caller)
        .await?
        .into_iter()
        .map(Kept::without_code)
        .collect())
}

#[derive(Deserialize, JsonSchema)]
pub struct OneWorkflow {
    /// Its id or name.
    workflow_sid: String,
}

pub async fn workflow_get(
    call: MethodCall<Agent>,
    params: OneWorkflow,
) -> Result<Kept, MethodError> {
    pick(call.saved(&call.caller).await?, &params.workflow_sid).map(|(workflow_sid, workflow)| {
        Kept {
            workflow_sid,
            workflow,
        }
    })
}

pub async fn workflow_delete(
    call: MethodCall<Agent>,
    params: OneWorkflow,
) -> Result<Kept, MethodError> {
    let found = pick(call.saved(&call.caller).await?, &params.workflow_sid)?;
    call.store
        .delete_workflow(&call.caller.storage_owner(), &found.0)
        .await?;
    call.catalog.announce(&call.caller);
    Ok(Kept::without_code(found))
}
