//! The catalog that is being served, and the tasks that bring in documents from backends and URLs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::{Catalog, Entry, Loaded, Plan, Unavailable, load};
use crate::backend::Backend;
use crate::config::{IdentityHeaders, Name, Settings, ToolsetSettings};
use crate::openrpc::{Diagnostic, Severity};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(5);
const MAX_LOGGED_WARNINGS: usize = 5;

/// Holds the current catalog. Readers never wait for a writer.
#[derive(Default)]
pub struct Live {
    current: ArcSwap<Catalog>,
    changes: watch::Sender<()>,
    toolsets: BTreeMap<Name, ToolsetSettings>,
}

impl Live {
    /// Loads the `plans` whose documents are files. The others join when their documents arrive. With
    /// `is_strict`, a file that cannot be loaded is an error.
    pub async fn start(settings: &Settings, plans: Vec<Plan>, is_strict: bool) -> Result<Arc<Self>, String> {
        let live = Arc::new(Self { toolsets: settings.toolsets.clone(), ..Self::default() });
        let names = &settings.identity_headers;
        let (remote, local): (Vec<_>, Vec<_>) = plans.into_iter().partition(Plan::is_remote);
        for plan in remote {
            live.set(&plan, Err(Unavailable::Loading));
            tokio::spawn(load_until_it_works(Arc::downgrade(&live), plan, names.clone()));
        }
        for plan in local {
            match load(&plan, &Backend::supervised(&plan.name, &plan.settings, names).into(), names).await {
                Err(cause) if is_strict => return Err(cause.text),
                loaded => live.publish(&plan, loaded),
            }
        }
        Ok(live)
    }

    /// The current snapshot.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.current.load_full()
    }

    /// The entry for `name`, as it is now.
    pub fn peek(&self, name: &str) -> Entry {
        self.current.load().get(name)
    }

    /// The entry for `name`, after the first attempt to load it, which has a time limit of its own.
    pub async fn entry(&self, name: &str) -> Entry {
        let mut changes: Option<watch::Receiver<()>> = None;
        loop {
            match (self.peek(name), &mut changes) {
                (Err(Unavailable::Loading), None) => changes = Some(self.changes()),
                (Err(Unavailable::Loading), Some(changes)) => {
                    changes.changed().await.map_err(|_| Unavailable::Loading)?
                }
                (entry, _) => return entry,
            }
        }
    }

    /// Wakes after each swap of the catalog.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn publish(&self, plan: &Plan, loaded: Result<Loaded, Diagnostic>) {
        let entry = match loaded {
            Ok(Loaded { endpoint, diagnostics }) => {
                let mut warnings =
                    diagnostics.iter().filter(|diagnostic| diagnostic.severity < Severity::Note);
                warnings.by_ref().take(MAX_LOGGED_WARNINGS).for_each(Diagnostic::log);
                if let more @ 1.. = warnings.count() {
                    tracing::warn!(
                        "service \"{}\": {more} more warnings; `rpcgate check` lists them",
                        plan.name
                    );
                }
                tracing::info!("service \"{0}\": {1} tools at /mcp/{0}", plan.name, endpoint.routes.len());
                Ok(endpoint)
            }
            Err(cause) if matches!(self.peek(plan.name.as_str()), Err(Unavailable::Failed(old)) if old == cause.text) =>
            {
                return;
            }
            Err(cause) => {
                cause.log();
                Err(Unavailable::Failed(cause.text))
            }
        };
        self.set(plan, entry);
    }

    fn set(&self, plan: &Plan, entry: Entry) {
        self.current.rcu(|old| {
            let mut new = Catalog::clone(old);
            new.insert(&plan.name, entry.clone());
            for (name, toolset) in
                self.toolsets.iter().filter(|(_, toolset)| toolset.tools.contains_key(&plan.name))
            {
                new.insert(name, new.toolset(name, toolset));
            }
            new
        });
        self.changes.send_replace(());
    }
}

async fn load_until_it_works(live: Weak<Live>, plan: Plan, names: IdentityHeaders) {
    let backend = Arc::new(Backend::supervised(&plan.name, &plan.settings, &names));
    let mut pause = FIRST_RETRY;
    loop {
        let loaded = load(&plan, &backend, &names).await;
        let is_done = loaded.is_ok();
        if live.upgrade().map(|live| live.publish(&plan, loaded)).is_none() || is_done {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = LAST_RETRY.min(pause * 2);
    }
}
