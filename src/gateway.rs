//! One running gateway, as every protocol and transport is given it.

use std::sync::Arc;

use crate::builtin::agent::Agent;
use crate::builtin::{BuiltinService, KeptResults};
use crate::call::Pipeline;
use crate::catalog::CatalogHandle;
use crate::config::Limits;

/// What is served, and the one way to call it.
pub struct Gateway {
    /// The services, the settings and who may call.
    pub catalog: Arc<CatalogHandle>,
    /// The call path.
    pub pipeline: Arc<Pipeline>,
    /// The bounds on clients, which are read only at the start.
    pub limits: Limits,
    /// The plays and workflows.
    pub agent: Arc<Agent>,
    /// The results that were over their budgets.
    pub results: Arc<KeptResults>,
    /// The catalog only points to these, so they end with the gateway.
    pub builtins: Vec<BuiltinService>,
}

impl Gateway {
    /// Serves `service` from now on.
    pub async fn install(&mut self, service: BuiltinService) {
        self.catalog
            .add_builtin(Arc::clone(&service.endpoint), &service.helpers)
            .await;
        self.builtins.push(service);
    }
}
