//! From a plan and its documents to endpoints. Nothing here does I/O.

use std::sync::Arc;

use hyper::header::HeaderValue;

use super::toolset::joined;
use super::{Documents, Endpoint, Extension, Plan, Route, Service};
use crate::backend::Backend;
use crate::config::ServiceSettings;
use crate::identity::Access;
use crate::openrpc::{Diagnostic, Method, Severity};
use crate::telemetry::CallStats;
use crate::{text, tool};

const MAX_INSTRUCTIONS_BYTES: usize = 2000;

/// What a service's documents have become.
pub struct Compiled {
    /// What it was made from.
    pub documents: Documents,
    /// All its tools.
    pub endpoint: Arc<Endpoint>,
    /// Those of each domain, if it has such.
    pub domains: Vec<Arc<Endpoint>>,
    /// Warnings and notes.
    pub diagnostics: Vec<Diagnostic>,
}

/// The tools of `documents`, whose calls go to `backend`, for callers whom `access` allows a method.
pub fn compile(
    plan: &Plan,
    documents: &Documents,
    (backend, stats): (&Arc<Backend>, &Arc<CallStats>),
    access: impl Fn(&str) -> Access,
) -> Result<Compiled, Diagnostic> {
    // Remarks on the settings come first, since the log shows only a few and these may leave a method open.
    let methods = Vec::from_iter(documents.parts.iter().flat_map(|(_, document)| &document.methods));
    let mut diagnostics = unused_rules(plan, &methods, documents.faults.is_empty())?;
    let unused = unused_settings(&plan.settings, &methods);
    diagnostics.extend(
        unused.iter().chain(&documents.faults).map(|cause| plan.diagnostic(Severity::Warning, cause)),
    );

    let finish = |endpoint: Endpoint| {
        Arc::new(endpoint.extended_by(Extension::agent_tools_if(plan.settings.agent_tools)))
    };
    let mut endpoints: Vec<Arc<Endpoint>> = Vec::new();
    for (domain, document) in &documents.parts {
        let (tools, findings) = tool::convert(document, &plan.settings)
            .map_err(|cause| plan.diagnostic(Severity::Error, &cause))?;
        diagnostics.extend(document.diagnostics(&findings));
        let service = Arc::new(Service {
            name: plan.name.clone(),
            prefixes: ["/mcp/", "/"].map(|start| HeaderValue::try_from(format!("{start}{}", plan.name)).ok()),
            path: domain.as_ref().map(|domain| format!("/api/{domain}/rpc")),
            domain: domain.clone(),
            document: Arc::clone(document),
            backend: Arc::clone(backend),
            stats: Arc::clone(stats),
        });
        let route = |tool: tool::Tool| Route {
            name: tool.name.clone(),
            access: access(&tool.method),
            tool: tool.into(),
            service: Arc::clone(&service),
        };
        let name =
            domain.as_ref().map_or_else(|| plan.name.to_string(), |domain| format!("{}/{domain}", plan.name));
        let title = if document.title.is_empty() { name.clone() } else { document.title.clone() };
        let instructions = text::clip(&document.description, MAX_INSTRUCTIONS_BYTES).into();
        let routes = tools.into_iter().map(route).map(Arc::new).collect();
        endpoints.push(finish(Endpoint::new(name, title, instructions, routes, true)));
    }
    let endpoint = match documents.parts.as_slice() {
        [(None, _)] => endpoints.remove(0),
        _ => {
            let routes = Vec::from_iter(endpoints.iter().flat_map(|endpoint| &endpoint.routes));
            let routes = joined(&routes, |route| route.service.domain.as_deref().unwrap_or_default());
            finish(Endpoint::new(plan.name.to_string(), plan.name.to_string(), String::new(), routes, true))
        }
    };
    Ok(Compiled { documents: documents.clone(), endpoint, domains: endpoints, diagnostics })
}

/// Rules of access that name nothing, and so restrict nothing. A mistyped `bind` would let callers state the value
/// themselves, so it keeps the service from loading, unless a part that may have the param is missing.
fn unused_rules(plan: &Plan, all: &[&Method], is_whole: bool) -> Result<Vec<Diagnostic>, Diagnostic> {
    let remark = |rule: &str, cause: String| match is_whole
        && !plan.general_rules.iter().any(|general| general == rule)
    {
        true => plan.diagnostic(Severity::Error, &format!("{cause}; correct it, or move it to [defaults]")),
        false => plan.diagnostic(Severity::Warning, &cause),
    };
    let params = || all.iter().flat_map(|method| &method.params).map(|param| param.name.as_str());
    let binds = plan.settings.bind.keys().filter(|name| !params().any(|param| param == *name)).map(|name| {
        let unused =
            remark(name, format!("bind: no method has a param {name:?}{}", text::suggestion(name, params())));
        if unused.severity == Severity::Error { Err(unused) } else { Ok(unused) }
    });
    let methods = || all.iter().map(|method| method.name.as_str());
    let patterns = plan.settings.require.iter().flat_map(|(patterns, _)| patterns.unmatched(methods()));
    let requires = patterns
        .filter(|pattern| *pattern != "*")
        .map(|pattern| Ok(remark(pattern, format!("require: the pattern {pattern:?} matches no method"))));
    binds.chain(requires).collect()
}

/// Settings that name no method. A mistyped `exclude` would otherwise expose one in silence.
fn unused_settings(settings: &ServiceSettings, all: &[&Method]) -> Vec<String> {
    let methods = || all.iter().map(|method| method.name.as_str());
    let filters = [("exclude", &settings.exclude), ("read_only", &settings.read_only)];
    let include = settings.include.iter().map(|patterns| ("include", patterns));
    let mut unused = Vec::new();
    for (key, patterns) in include.chain(filters) {
        let unmatched = patterns.unmatched(methods());
        unused.extend(
            unmatched.iter().map(|pattern| format!("{key}: the pattern {pattern:?} matches no method")),
        );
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
