//! From a plan to an endpoint: getting the document, then compiling it off the serving threads.

use std::sync::Arc;

use hyper::HeaderMap;
use hyper::header::HeaderValue;
use url::Url;

use super::{Endpoint, Plan, Route, Service};
use crate::backend::Backend;
use crate::config::{BackendAddr, IdentityHeaders, OneOrMany, ServiceSettings, SpecSource, display_url};
use crate::identity::Access;
use crate::openrpc::{Diagnostic, Document, ReadError, Severity};
use crate::{text, tool};

const MAX_INSTRUCTIONS_BYTES: usize = 2000;

/// A service's endpoint, and what there is to say about it.
pub struct Loaded {
    /// The endpoint.
    pub endpoint: Arc<Endpoint>,
    /// Warnings and notes.
    pub diagnostics: Vec<Diagnostic>,
}

/// Why there is no endpoint. A warning is a cause that may pass, or a file that is no service.
type Refusal = (Severity, String);

/// Loads a service. `backend` is the one that the plan's settings describe.
pub async fn load(
    plan: &Plan,
    backend: &Arc<Backend>,
    names: &IdentityHeaders,
) -> Result<Loaded, Diagnostic> {
    let (own, names) = (Arc::clone(backend), names.clone());
    let loaded =
        with_document(plan.clone(), backend, move |plan, document| match plan.settings.has_backend() {
            true => compile(plan, document, own),
            false => compile(
                plan,
                document,
                Backend::new(&plan.name, &with_server_of(plan, document)?, &names).into(),
            ),
        });
    loaded.await.map_err(|(severity, cause)| plan.diagnostic(severity, &cause))
}

/// Loads a document for a look at its tools, which lead to no backend.
pub async fn read_document(plan: Plan) -> Result<Loaded, String> {
    let backend = Arc::new(Backend::new(&plan.name, &plan.settings, &IdentityHeaders::default()));
    let own = Arc::clone(&backend);
    with_document(plan, &backend, |plan, document| compile(plan, document, own))
        .await
        .map_err(|(_, cause)| cause)
}

async fn with_document(
    plan: Plan,
    backend: &Backend,
    then: impl FnOnce(&Plan, &Document) -> Result<Loaded, Refusal> + Send + 'static,
) -> Result<Loaded, Refusal> {
    let passing = |cause| (Severity::Warning, cause);
    let (name, bytes) = match &plan.settings.spec {
        Some(SpecSource::File(_)) => Default::default(),
        Some(SpecSource::Url(url)) => (
            display_url(url),
            backend.download(url, headers_for(url, &plan.settings)).await.map_err(passing)?,
        ),
        None if plan.settings.has_backend() => {
            ("(discovered)".into(), backend.discover().await.map_err(passing)?)
        }
        None => {
            return Err((Severity::Error, "it has no backend, and specs_dir has no file of its name".into()));
        }
    };
    let work = tokio::task::spawn_blocking(move || {
        let document = match &plan.settings.spec {
            Some(SpecSource::File(path)) => Document::read(path),
            _ => Document::parse(&name, bytes.into()),
        };
        match document {
            Ok(document) => then(&plan, &document),
            // A folder of documents may also hold the schemas that they refer to.
            Err(ReadError::OtherKind(cause)) if !plan.settings.has_backend() => {
                Err((Severity::Warning, cause))
            }
            Err(error) => Err((Severity::Error, error.to_string())),
        }
    });
    work.await.unwrap_or_else(|error| Err((Severity::Error, error.to_string())))
}

/// The backend's headers hold its credentials, which no other server may see.
fn headers_for<'a>(spec: &Url, settings: &'a ServiceSettings) -> Option<&'a HeaderMap> {
    let is_same_server =
        |replica: &BackendAddr| matches!(replica, BackendAddr::Http(url) if url.origin() == spec.origin());
    settings.replicas().iter().any(is_same_server).then_some(&settings.headers)
}

/// The plan's settings, with the document's first server as the backend.
fn with_server_of(plan: &Plan, document: &Document) -> Result<ServiceSettings, Refusal> {
    let url = document.server_url.as_deref().ok_or_else(|| "there is none".to_owned());
    let mut address: BackendAddr = url.and_then(str::parse).map_err(|cause| {
        (Severity::Warning, format!("it needs a backend, or a usable servers[0].url: {cause}"))
    })?;
    if let Some(SpecSource::File(path)) = &plan.settings.spec {
        address.anchor(path.parent().unwrap_or(path));
    }
    Ok(ServiceSettings { backend: Some(OneOrMany(vec![address])), ..plan.settings.clone() })
}

/// The endpoint for `document`, whose calls go to `backend`.
pub fn compile(plan: &Plan, document: &Document, backend: Arc<Backend>) -> Result<Loaded, Refusal> {
    let (tools, findings) =
        tool::convert(document, &plan.settings).map_err(|cause| (Severity::Error, cause))?;
    // Remarks on the settings come first, since the log shows only a few and these may leave a method open.
    let unused = unused_settings(&plan.settings, document);
    let mut diagnostics: Vec<_> =
        unused.iter().map(|cause| plan.diagnostic(Severity::Warning, cause)).collect();
    diagnostics.extend(document.diagnostics(&findings));

    let prefix = HeaderValue::from_str(&format!("/mcp/{}", plan.name)).ok();
    let service = Arc::new(Service { name: plan.name.clone(), prefix, backend });
    let route = |tool: tool::Tool| Route {
        name: tool.name.clone(),
        access: Access::new(&plan.name, &plan.settings, &tool.method),
        tool: tool.into(),
        service: Arc::clone(&service),
    };
    let title = if document.title.is_empty() { plan.name.to_string() } else { document.title.clone() };
    let instructions = text::clip(&document.description, MAX_INSTRUCTIONS_BYTES).into();
    let endpoint = Endpoint::new(
        &plan.name,
        title,
        instructions,
        tools.into_iter().map(route).map(Arc::new).collect(),
        true,
    );
    Ok(Loaded { endpoint: endpoint.into(), diagnostics })
}

/// Settings that name no method. A mistyped `exclude` would otherwise expose one in silence.
fn unused_settings(settings: &ServiceSettings, document: &Document) -> Vec<String> {
    let methods = || document.methods.iter().map(|method| method.name.as_str());
    let filters = [("exclude", &settings.exclude), ("read_only", &settings.read_only)];
    let include = settings.include.iter().map(|patterns| ("include", patterns));
    let require = settings.require.iter().map(|(patterns, _)| ("require", patterns));
    let mut unused = Vec::new();
    for (key, patterns) in include.chain(filters).chain(require) {
        let unmatched = patterns.unmatched(methods());
        unused.extend(
            unmatched.iter().map(|pattern| format!("{key}: the pattern {pattern:?} matches no method")),
        );
    }
    let params =
        || document.methods.iter().flat_map(|method| &method.params).map(|param| param.name.as_str());
    for name in settings.bind.keys().filter(|name| !params().any(|param| param == *name)) {
        unused.push(format!("bind: no method has a param {name:?}"));
    }
    for name in settings
        .methods
        .keys()
        .filter(|name| !methods().any(|method| method == *name || method.trim() == *name))
    {
        unused.push(format!("methods: there is no method {name:?}{}", text::suggestion(name, methods())));
    }
    unused
}
