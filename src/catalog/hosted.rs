//! One service as it is served: the last version that worked, and what is wrong with the latest.

use std::sync::Arc;
use std::time::SystemTime;

use super::compile::{Compiled, compile};
use super::{Documents, Entry, Plan, Reading, Source, Unavailable};
use crate::backend::Backend;
use crate::config::{BackendAddr, OneOrMany, ServiceSettings, Settings, SpecSource};
use crate::inputs::Inputs;
use crate::openrpc::{Diagnostic, Severity};
use crate::telemetry::CallStats;
use crate::text;

const MAX_LOGGED_WARNINGS: usize = 5;

/// What a service is loaded for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To take calls, so its program is kept running.
    Serve,
    /// To be checked.
    Check,
    /// To show its tools, which need no backend.
    Show,
}

/// A service in a catalog.
#[derive(Clone)]
pub struct Hosted {
    /// What the settings ask for.
    pub plan: Plan,
    /// Its connections, which a reload keeps if it can.
    pub backend: Arc<Backend>,
    /// The counts of its calls.
    pub stats: Arc<CallStats>,
    /// The last version that worked, with the time at which it was made.
    pub compiled: Option<(Arc<Compiled>, SystemTime)>,
    purpose: Purpose,
    read_error: Option<Diagnostic>,
    compile_error: Option<Diagnostic>,
}

impl Hosted {
    /// A service that has no document yet.
    pub fn new(plan: Plan, purpose: Purpose) -> Self {
        let backend = connect(&plan, &plan.settings, purpose);
        Self {
            plan,
            backend,
            stats: Arc::default(),
            compiled: None,
            purpose,
            read_error: None,
            compile_error: None,
        }
    }

    /// A service with its documents, for a look at it.
    pub async fn load(plan: Plan, purpose: Purpose) -> Self {
        let empty = Self::new(plan, purpose);
        let fetched = match empty.plan.is_remote() {
            true => Some(Documents::fetch(&empty.plan, &empty.backend, None).await),
            false => None,
        };
        let own = empty.clone();
        let work = move || {
            let reading = fetched.unwrap_or_else(|| Documents::read(&own.plan, &mut Inputs::default()));
            own.revised(own.plan.clone(), Some(reading))
        };
        tokio::task::spawn_blocking(work).await.ok().flatten().unwrap_or(empty)
    }

    /// The last version that worked.
    pub fn current(&self) -> Option<&Compiled> {
        self.compiled.as_ref().map(|(compiled, _)| &**compiled)
    }

    /// Whether it is a file in `specs_dir` that is no OpenRPC document, such as one with shared schemas.
    pub fn is_stray(&self) -> bool {
        let is_other_kind = self.read_error.as_ref().is_some_and(|error| error.severity == Severity::Warning);
        matches!(self.plan.source, Source::Spec(_)) && self.compiled.is_none() && is_other_kind
    }

    /// How many tools it serves.
    pub fn tool_count(&self) -> usize {
        self.current().map_or(0, |compiled| compiled.endpoint.routes.len())
    }

    /// Warnings about what `[auth]` leaves open to every caller.
    pub fn open_doors(&self, settings: &Settings) -> Vec<String> {
        let routes = self.current().into_iter().flat_map(|compiled| &compiled.endpoint.routes);
        let tools = routes.filter(|route| !route.access.is_restricted()).count();
        let has_open_paths =
            !self.plan.settings.forward.written().is_empty() && !self.plan.forward_access().is_restricted();
        let warnings = [
            (tools > 0).then(|| {
                format!("every caller may use {}; add require or contexts", text::count(tools, "tool"))
            }),
            has_open_paths.then(|| {
                r#"every caller may use the paths in forward; add a rule for "*" to require"#.into()
            }),
        ];
        warnings.into_iter().flatten().filter(|_| settings.auth.is_some()).collect()
    }

    /// Why the latest version is not the one that is served.
    pub fn error(&self) -> Option<&Diagnostic> {
        self.read_error.as_ref().or(self.compile_error.as_ref())
    }

    /// What is served under its name.
    pub fn entry(&self) -> Entry {
        let unavailable =
            || self.error().map_or(Unavailable::Loading, |error| Unavailable::Failed(error.text.clone()));
        self.current().map(|compiled| Arc::clone(&compiled.endpoint)).ok_or_else(unavailable)
    }

    /// The service under `plan`, after any new `reading` of its documents, or `None` if nothing is different.
    /// This compiles, so it blocks.
    pub fn revised(&self, plan: Plan, reading: Option<Reading>) -> Option<Self> {
        // Such a service takes its address from its document, so one from another source must not stand in.
        if !plan.settings.has_backend() && plan.source != self.plan.source {
            let fresh = Self { stats: Arc::clone(&self.stats), ..Self::new(plan.clone(), self.purpose) };
            return fresh.revised(plan, reading).or(Some(fresh));
        }
        let is_replanned = plan != self.plan;
        let mut next = Self { plan, compile_error: None, ..self.clone() };
        let known = self.current().map(|compiled| &compiled.documents);
        if let Some(reading) = &reading {
            next.read_error = reading.as_ref().err().cloned();
        }
        let fresh = reading
            .and_then(Result::ok)
            .filter(|fresh| known.is_none_or(|known| known.digest != fresh.digest));
        if !fresh.is_some_and(|fresh| next.take(&fresh)) {
            match known {
                // New rules must apply even while the document is broken.
                Some(known) if is_replanned => next.retake(known),
                Some(known) if self.compile_error.is_some() => drop(next.take(known)),
                None if is_replanned => next.backend = next.backend_for(&next.plan.settings),
                _ => {}
            }
        }
        let text = |hosted: &Self| hosted.error().map(|error| error.text.clone());
        (is_replanned || !next.has_tools_of(self) || text(&next) != text(self)).then_some(next)
    }

    /// Whether it serves the very version that `other` does.
    pub fn has_tools_of(&self, other: &Self) -> bool {
        self.current().map(std::ptr::from_ref) == other.current().map(std::ptr::from_ref)
    }

    /// Logs what is new since `before`.
    pub fn announce(&self, before: Option<&Self>) {
        let name = &self.plan.name;
        if let Some(compiled) =
            self.current().filter(|_| before.is_none_or(|before| !self.has_tools_of(before)))
        {
            let mut warnings =
                compiled.diagnostics.iter().filter(|diagnostic| diagnostic.severity < Severity::Note);
            warnings.by_ref().take(MAX_LOGGED_WARNINGS).for_each(Diagnostic::log);
            if let more @ 1.. = warnings.count() {
                tracing::warn!("service \"{name}\": {more} more warnings; `rpcgate check` lists them");
            }
            tracing::info!("service \"{name}\": {} tools at /mcp/{name}", compiled.endpoint.routes.len());
        }
        let old_error = before.and_then(Self::error).map(|error| &error.text);
        match self.error() {
            Some(error) if Some(&error.text) == old_error => {}
            Some(error) if self.compiled.is_some() => {
                Diagnostic::new(error.severity, &format!("{}; the last good version stays", error.text))
                    .log();
            }
            Some(error) => error.log(),
            None if old_error.is_some() && before.is_some_and(|before| self.has_tools_of(before)) => {
                tracing::info!("service \"{name}\": its document is sound again");
            }
            None => {}
        }
    }

    /// Puts `known` under the plan's rules. Names that do not work stay as they were, and failing that nothing
    /// is served, since the old rules must not outlive the old keys.
    fn retake(&mut self, known: &Documents) {
        if self.take(known) {
            return;
        }
        let asked = self.plan.clone();
        let routes =
            self.compiled.take().map(|(compiled, _)| compiled.endpoint.routes.clone()).unwrap_or_default();
        for (method, own) in &mut self.plan.settings.methods {
            own.name = routes
                .iter()
                .find(|route| route.tool.method.trim() == method.trim())
                .map(|route| route.tool.name.clone());
        }
        self.take(known);
        self.plan = asked;
    }

    /// Makes `documents` the version that is served, if they compile.
    fn take(&mut self, documents: &Documents) -> bool {
        let access = |method: &str| self.plan.access(|pattern| pattern.matches(method));
        let made = self.wiring(documents).and_then(|wiring| {
            let backend = self.backend_for(&wiring);
            Ok((compile(&self.plan, documents, (&backend, &self.stats), access)?, backend))
        });
        match made {
            Ok((compiled, backend)) => {
                (self.compiled, self.backend) = (Some((compiled.into(), SystemTime::now())), backend);
                true
            }
            Err(error) => {
                self.compile_error.get_or_insert(error);
                false
            }
        }
    }

    fn backend_for(&self, wiring: &ServiceSettings) -> Arc<Backend> {
        match self.backend.is_for(wiring, &self.plan.names) {
            true => Arc::clone(&self.backend),
            false => connect(&self.plan, wiring, self.purpose),
        }
    }

    /// The plan's settings, with the document's first server as the backend if they have none.
    fn wiring(&self, documents: &Documents) -> Result<ServiceSettings, Diagnostic> {
        let mut settings = self.plan.settings.clone();
        if !settings.has_backend() && self.purpose != Purpose::Show {
            let url = documents.parts.first().and_then(|(_, document)| document.server_url.as_deref());
            let mut address: BackendAddr =
                url.ok_or_else(|| "there is none".into()).and_then(str::parse).map_err(|cause| {
                    self.plan.diagnostic(
                        Severity::Warning,
                        &format!("it needs a backend, or a usable servers[0].url: {cause}"),
                    )
                })?;
            if let Some(SpecSource::File(path)) = &settings.spec {
                address.anchor(path.parent().unwrap_or(path));
            }
            settings.backend = Some(OneOrMany(vec![address]));
        }
        Ok(settings)
    }
}

fn connect(plan: &Plan, wiring: &ServiceSettings, purpose: Purpose) -> Arc<Backend> {
    let make = if purpose == Purpose::Serve { Backend::supervised } else { Backend::new };
    make(&plan.name, wiring, &plan.names).into()
}
