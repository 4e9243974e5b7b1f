//! The workflows that one caller can run, and the tools that they are.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::play::Status;
use super::view::View;
use super::workflow::Workflow;
use super::{Agent, access};
use crate::backend::{Builtin, Request};
use crate::builtin::methods::{self, Context};
use crate::catalog::{Endpoint, Personal};
use crate::config::Settings;
use crate::identity::Caller;
use crate::jsonrpc::{ErrorObject, Outcome};
use crate::text;

/// The sets of tools that are kept compiled. When it is full, it starts over.
const MAX_REMEMBERED: usize = 256;

/// The operator's scripts, or what is wrong with each.
pub fn templates(settings: &Settings) -> impl Iterator<Item = Result<Workflow, String>> {
    settings.workflows.iter().map(Workflow::of_file)
}

impl Agent {
    /// The workflows of `caller`, with their ids.
    pub(super) async fn saved(&self, caller: &Caller) -> Result<Vec<(String, Workflow)>, String> {
        let read = |(sid, definition): (String, String)| match serde_json::from_str(&definition) {
            Ok(workflow) => Ok((sid, workflow)),
            Err(_) => Err(format!("The workflow {sid} cannot be read by this version")),
        };
        self.store.workflows(&caller.keeper()).await?.into_iter().map(read).collect()
    }

    /// Those, and then the templates whose names they leave free. A template's id is its name.
    pub(super) async fn runnable(&self, caller: &Caller) -> Result<Vec<(String, Workflow)>, String> {
        let mut all = self.saved(caller).await?;
        let own = Vec::from_iter(all.iter().map(|(_, workflow)| workflow.name.clone()));
        let settings = Arc::clone(&self.live.catalog().settings);
        all.extend(
            templates(&settings)
                .flatten()
                .filter(|template| !own.contains(&template.name))
                .map(|template| (template.name.clone(), template)),
        );
        Ok(all)
    }

    /// An endpoint with a tool for each of `workflows`.
    pub(super) fn compile(self: &Arc<Self>, workflows: &[&Workflow]) -> Result<Arc<Endpoint>, String> {
        let schemas =
            Map::from_iter(workflows.iter().map(|workflow| (workflow.name.clone(), workflow.schema())));
        let methods = Value::from_iter(workflows.iter().map(|workflow| workflow.method()));
        methods::endpoint(
            "agent",
            json!({"methods": methods, "components": {"schemas": schemas}}),
            Tools(Arc::clone(self)),
            |_| access(),
        )
    }
}

/// The one among `workflows` whose id or name is `wanted`.
pub fn pick(workflows: Vec<(String, Workflow)>, wanted: &str) -> Result<(String, Workflow), String> {
    let hint = text::suggestion(wanted, workflows.iter().map(|(_, workflow)| workflow.name.as_str()));
    let found = workflows.into_iter().find(|(sid, workflow)| sid == wanted || workflow.name == wanted);
    found.ok_or_else(|| format!("The workflow {} is not found{hint}", text::excerpt(wanted)))
}

pub struct Tools(pub Arc<Agent>);

impl Personal for Tools {
    fn extend<'a>(
        &'a self,
        endpoint: &'a Arc<Endpoint>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Endpoint>, String>> {
        let agent = &self.0;
        async move {
            let workflows = if access().allows(caller) { agent.runnable(caller).await? } else { Vec::new() };
            let workflows = Vec::from_iter(workflows.iter().map(|(_, workflow)| workflow));
            if workflows.is_empty() {
                return Ok(Arc::clone(endpoint));
            }
            // The tools hold no script and no owner, so callers with the same methods can share them.
            let described = Vec::from_iter(
                workflows
                    .iter()
                    .map(|workflow| [workflow.method(), workflow.schema()].map(|json| json.to_string())),
            );
            if let Some(known) = agent.compiled.get(&described.concat()) {
                return Ok(Arc::clone(&known));
            }
            let extended = Arc::new(endpoint.with(&agent.compile(&workflows)?.routes));
            if agent.compiled.len() >= MAX_REMEMBERED {
                agent.compiled.clear();
            }
            agent.compiled.insert(described.concat(), Arc::clone(&extended));
            Ok(extended)
        }
        .boxed()
    }
}

impl Builtin for Tools {
    fn call(&self, request: &Request<'_>) -> BoxFuture<'static, Outcome> {
        let (call, name) = (Context::of(&self.0, request), request.message.method.to_owned());
        let inputs = request.message.params.unwrap_or(b"{}").to_vec();
        async move {
            let run = async {
                let (play, wait) = pick(call.runnable(&call.caller).await?, &name)?.1.play(&inputs)?;
                match call.start(play, wait).await? {
                    View { status: Status::Failed | Status::TimedOut, play_sid, error, .. } => Err(format!(
                        "The play {play_sid} failed, and play_status has its calls: {}",
                        error.unwrap_or_default()
                    )),
                    view => serde_json::to_vec(&view).map_err(|error| error.to_string()),
                }
            };
            run.await.map(Into::into).map_err(ErrorObject::from)
        }
        .boxed()
    }
}
