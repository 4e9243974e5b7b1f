//! `agent`: scripts, and `service_agent`, which writes them. Each run is a play that outlives a crash.

mod calls;
mod doubts;
mod execution;
mod journal;
mod ledger;
mod library;
mod nodes;
mod oversight;
mod play;
mod plays;
mod prompts;
mod recovery;
mod rereads;
mod run;
mod selection;
pub(super) mod stubs;
mod tools;
mod view;
mod workflow;
mod workflow_tools;

use std::sync::{Arc, Weak};

use dashmap::DashMap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) use view::{Listed, Overview};

use crate::call::Pipeline;
use crate::catalog::{Endpoint, Extension, Live};
use crate::config::{Name, Settings};
use crate::identity::Access;
use crate::sandbox::Sandbox;
use crate::store::{Lease, Store, random_id};
use play::Play;
use run::Run;

/// The claim for scripts and plays.
pub const RUN: &str = "agent.run";
/// How the error for a play that is not the caller's ends.
pub const NOT_FOUND: &str = "is not found";
/// The plays that one gateway runs, or has waiting for a place in the sandbox.
const MAX_RUNS: usize = 256;

/// What all plays of this gateway share.
pub struct Agent {
    live: Arc<Live>,
    /// The catalog holds this service for good, while the pipeline must end to finish its audit log.
    pipeline: Weak<Pipeline>,
    pub(super) store: Arc<Store>,
    sandbox: Sandbox,
    /// The one endpoint whose services are loaded, if not all are.
    only: Option<Name>,
    /// What cancels each play that runs here.
    runs: DashMap<String, CancellationToken>,
    tracker: TaskTracker,
    leaving: CancellationToken,
    /// Its endpoint with each set of workflows.
    compiled: DashMap<Vec<String>, Arc<Endpoint>>,
}

fn access() -> Access {
    Access::under_auth(RUN)
}

/// What is wrong with the scripts in `workflows_dir`.
pub fn template_errors(settings: &Settings) -> impl Iterator<Item = String> {
    library::templates(settings).filter_map(Result::err)
}

impl Agent {
    /// The service and its endpoint. It begins to take over plays that have lost their gateway.
    pub fn start(
        live: &Arc<Live>,
        pipeline: &Arc<Pipeline>,
        store: &Arc<Store>,
        only: Option<Name>,
    ) -> Result<(Arc<Self>, Endpoint), String> {
        let settings = Arc::clone(&live.catalog().settings);
        let agent = Arc::new(Self {
            live: Arc::clone(live),
            pipeline: Arc::downgrade(pipeline),
            store: Arc::clone(store),
            sandbox: Sandbox::new(settings.agent.python.clone(), settings.agent.max_scripts.0),
            only,
            runs: DashMap::new(),
            tracker: TaskTracker::new(),
            leaving: CancellationToken::new(),
            compiled: DashMap::new(),
        });
        let about = "Run tasks and scripts against this gateway's services, follow them as plays, and keep what works as workflows.";
        let endpoint = tools::methods(&agent).serve("agent", about, |_| access())?;
        let endpoint =
            endpoint.with(&[]).extended_by(Extension::Personal(Box::new(library::Tools(Arc::clone(&agent)))));
        tokio::spawn(Arc::clone(&agent).tend());
        Ok((agent, endpoint))
    }

    /// Stops each play after its write in flight, and leaves it to the next gateway.
    pub async fn hand_over(&self) {
        self.leaving.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    fn launch(self: &Arc<Self>, run: Run, is_new: bool) -> tokio::task::JoinHandle<()> {
        let (agent, sid, cancelled) =
            (Arc::clone(self), run.lease.sid.clone(), run.interrupts.cancelled.clone());
        self.runs.insert(sid.clone(), cancelled.clone());
        self.tracker.spawn(async move {
            run.complete(is_new).await;
            // The play may have been resumed already.
            agent.runs.remove_if(&sid, |_, own| *own == cancelled);
        })
    }

    fn serves(&self, play: &Play) -> bool {
        self.only.as_ref().is_none_or(|only| play.scope.as_deref() == Some(only.as_str()))
    }

    async fn can_run_one_more(&self) -> Result<(), String> {
        self.sandbox.prove().await.map_err(|cause| format!("Nothing was run: {cause}"))?;
        match self.runs.len() {
            _ if self.leaving.is_cancelled() => Err("The gateway is stopping, and nothing was run".into()),
            MAX_RUNS.. => Err(format!(
                "The gateway has {MAX_RUNS} plays under way, and nothing was run; try again later"
            )),
            _ => Ok(()),
        }
    }

    fn lease(&self, sid: String) -> Result<Lease, String> {
        Ok(Lease { sid, token: random_id("")?, term: self.live.catalog().settings.agent.lease.0 })
    }
}
