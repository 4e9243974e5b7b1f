//! Putting a gateway together, for any transport.

use std::sync::Arc;

use crate::builtin::agent::{self, Agent};
use crate::builtin::{gateway, workspace};
use crate::call::Pipeline;
use crate::catalog::{Live, Reloader, Reloads, SettingsSource};
use crate::config::{Name, Settings};
use crate::inputs::Inputs;
use crate::store::{SqliteFile, Store};
use crate::telemetry::Exporter;
use crate::{mcp, text};

/// Settings that have been read, and the way to read them again.
pub struct Setup {
    pub settings: Arc<Settings>,
    source: SettingsSource,
    inputs: Inputs,
}

impl Setup {
    pub fn read(
        source: impl Fn(&mut Inputs) -> Result<Settings, String> + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let mut inputs = Inputs::default();
        Ok(Self { settings: source(&mut inputs)?.with_all_keys()?.into(), source: Arc::new(source), inputs })
    }

    /// Loads the services, or `only` those of one endpoint, and follows their changes.
    pub async fn start(self, sqlite_file: Option<SqliteFile>, only: Option<Name>) -> Result<Parts, String> {
        let exporter =
            Exporter::from_environment().map_err(|cause| format!("OTEL_EXPORTER_OTLP_*: {cause}"))?;
        let pipeline = Pipeline::new(&self.settings, exporter)?.into();
        let (live, reloads) =
            Reloader::start(self.source, (Arc::clone(&self.settings), self.inputs), only.clone()).await;
        let store = Store::new(&self.settings, sqlite_file).into();
        live.add_builtin(workspace::endpoint(&live, &store)?).await;
        let (agent, endpoint) = Agent::start(&live, &pipeline, &store, only)?;
        live.add_builtin(gateway::endpoint(&live, &pipeline, &endpoint)?.into()).await;
        live.add_builtin(endpoint.into()).await;
        tokio::spawn(log_template_errors(Arc::clone(&live)));
        Ok(Parts { server: mcp::Server::new(live, pipeline, &self.settings).into(), reloads, agent, store })
    }
}

/// What a transport serves, and must stop.
pub struct Parts {
    pub server: Arc<mcp::Server>,
    pub reloads: Reloads,
    pub agent: Arc<Agent>,
    pub store: Arc<Store>,
}

async fn log_template_errors(live: Arc<Live>) {
    let (mut changes, mut logged) = (live.changes(), Vec::new());
    loop {
        let errors = Vec::from_iter(agent::template_errors(&live.catalog().settings));
        errors
            .iter()
            .filter(|error| !logged.contains(*error))
            .for_each(|error| tracing::error!("{}", text::printable(error)));
        logged = errors;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// For a gateway with one service: a file that cannot be loaded leaves it nothing to do.
pub fn require_files(live: &Live) -> Result<(), String> {
    let catalog = live.catalog();
    let failed =
        catalog.services().values().find(|hosted| hosted.current().is_none() && !hosted.plan.is_remote());
    failed.map_or(Ok(()), |hosted| Err(format!("the service \"{}\" cannot be loaded", hosted.plan.name)))
}
