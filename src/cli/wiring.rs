//! Putting a gateway together, for any transport.

use std::sync::Arc;

use crate::call::Pipeline;
use crate::catalog::{Live, Reloader, Reloads, SettingsSource};
use crate::config::{Name, Settings};
use crate::inputs::Inputs;
use crate::mcp;
use crate::telemetry::Exporter;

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
        Ok(Self { settings: source(&mut inputs)?.into(), source: Arc::new(source), inputs })
    }

    /// Loads the services, or `only` those of one endpoint, and follows their changes.
    pub async fn start(self, only: Option<Name>) -> Result<(Arc<mcp::Server>, Reloads), String> {
        let exporter =
            Exporter::from_environment().map_err(|cause| format!("OTEL_EXPORTER_OTLP_*: {cause}"))?;
        let pipeline = Pipeline::new(&self.settings, exporter)?.into();
        let (live, reloads) =
            Reloader::start(self.source, (Arc::clone(&self.settings), self.inputs), only).await;
        Ok((mcp::Server::new(live, pipeline, &self.settings).into(), reloads))
    }
}

/// For a gateway with one service: a file that cannot be loaded leaves it nothing to do.
pub fn require_files(live: &Live) -> Result<(), String> {
    let catalog = live.catalog();
    let failed =
        catalog.services().values().find(|hosted| hosted.compiled.is_none() && !hosted.plan.is_remote());
    failed.map_or(Ok(()), |hosted| Err(format!("the service \"{}\" cannot be loaded", hosted.plan.name)))
}
