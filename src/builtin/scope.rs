//! The services that searches and scripts can reach, and how Python spells them. The only built-in one is `workspace`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use super::workspace;
use crate::builtin::MethodError;
use crate::catalog::{Catalog, CatalogHandle, Endpoint, Route, Unavailable};
use crate::identity::Caller;
use crate::jsonrpc::{JsonKind, JsonSlice};
use crate::support::text;

/// How long a look at all services waits for those that are still loading.
const LOADING_WAIT: Duration = Duration::from_secs(2);
/// Python's keywords.
const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except finally for from global \
    if import in is lambda nonlocal not or pass raise return try while with yield";

/// A tool with its endpoint.
pub type Found = (Arc<Endpoint>, Arc<Route>);

pub struct ServiceScope {
    pub catalog: Arc<Catalog>,
    /// The one endpoint in it, if it is confined.
    scope: Option<String>,
}

/// `name` as an identifier.
pub fn python_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match plain.starts_with(|c: char| !c.is_ascii_digit()) {
        true if KEYWORDS.split_whitespace().any(|word| word == plain) => plain + "_",
        true => plain,
        false => format!("_{plain}"),
    }
}

impl ServiceScope {
    pub fn now(handle: &CatalogHandle, scope: Option<String>) -> Self {
        Self {
            catalog: handle.current(),
            scope,
        }
    }

    /// The services in `scope`, after a moment for those that are still loading.
    pub async fn once_loaded(handle: &CatalogHandle, scope: Option<String>) -> Self {
        let mut services = Self::now(handle, scope);
        let names = Vec::from_iter(services.names().map(str::to_owned));
        let waiting = async {
            for name in &names {
                services.wait_for(handle, name).await;
            }
        };
        let _some_may_hang = tokio::time::timeout(LOADING_WAIT, waiting).await;
        services
    }

    /// Moves on to a catalog in which `service` is no longer loading.
    pub async fn wait_for(&mut self, handle: &CatalogHandle, service: &str) {
        if self.has(service) && matches!(self.catalog.get(service), Err(Unavailable::Loading)) {
            let _is_in_the_catalog = handle.entry(&self.catalog, service).await;
            self.catalog = handle.current();
        }
    }

    /// The services that are loaded.
    pub fn endpoints(&self) -> Vec<Arc<Endpoint>> {
        self.names()
            .filter_map(|name| self.catalog.get(name).ok())
            .collect()
    }

    /// The name of the global of each service that `caller` may know of, with the service's own.
    pub fn globals(&self, caller: &Caller) -> Vec<(String, String)> {
        let mut globals = Vec::from_iter(
            self.names_for(caller)
                .map(|name| (python_name(name), name.to_owned())),
        );
        // Of `a-b` and `a_b`, the one that is spelt so comes last and wins.
        globals.sort_by_key(|(global, name)| global == name);
        globals
    }

    /// The endpoint `service`, and its tool that is called or spelt `tool`.
    pub fn find(
        &self,
        service: &str,
        tool: &str,
        caller: &Caller,
    ) -> Result<(Arc<Endpoint>, Option<Arc<Route>>), MethodError> {
        if !self.has(service) {
            return Err(MethodError::Declined(format!(
                "Unknown service {}{}",
                text::excerpt(service),
                text::suggestion(service, self.names_for(caller))
            )));
        }
        let endpoint = self.catalog.get(service).map_err(|_| {
            format!("The service \"{service}\" is not loaded; list_services says why")
        })?;
        let mut spelt = endpoint
            .routes
            .iter()
            .filter(|route| python_name(&route.name) == tool);
        let route = endpoint
            .route(tool)
            .or_else(|| spelt.next().filter(|_| spelt.next().is_none()))
            .cloned();
        Ok((endpoint, route))
    }

    /// The tools among `tools` that are still there for `caller`.
    pub fn chosen(&self, tools: &[(String, String)], caller: &Caller) -> Vec<Found> {
        let found = tools
            .iter()
            .filter_map(|(service, tool)| self.find(service, tool, caller).ok());
        found
            .filter_map(|(endpoint, route)| {
                Some((endpoint, route.filter(|route| route.access.allows(caller))?))
            })
            .collect()
    }

    /// `arguments` with the tool's own keys where Python had to spell them otherwise.
    pub fn respell(route: &Route, arguments: &RawValue) -> Box<RawValue> {
        let keys = || route.tool.params().map(|(key, ..)| key);
        let given = JsonSlice::valid(arguments.get());
        // With many more members than the tool has params, the call fails anyway.
        let is_hopeless = || given.members().nth(keys().count() + 100).is_some();
        if given.kind() != JsonKind::Object
            || keys().all(|key| python_name(key) == key)
            || is_hopeless()
        {
            return arguments.to_owned();
        }
        let member = |(given, value): (JsonSlice<'_>, JsonSlice<'_>)| {
            let name = given.content();
            let own = keys()
                .find(|key| *key == name)
                .or_else(|| keys().find(|key| python_name(key) == name));
            let key = own.map_or_else(
                || given.text().to_owned(),
                |key| Value::from(key).to_string(),
            );
            format!("{key}:{}", value.text())
        };
        let members = Vec::from_iter(given.members().map(member)).join(",");
        RawValue::from_string(format!("{{{members}}}")).unwrap_or_else(|_| arguments.to_owned())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let all = self
            .catalog
            .listed()
            .map(|(name, _)| name.as_str())
            .chain([workspace::NAME])
            .filter(|_| self.scope.is_none());
        self.scope.as_deref().into_iter().chain(all)
    }

    fn names_for(&self, caller: &Caller) -> impl Iterator<Item = &str> {
        self.names()
            .filter(|name| self.scope.is_some() || self.catalog.is_visible_to(name, caller))
    }

    fn has(&self, service: &str) -> bool {
        (self.catalog.serves(service) || service == workspace::NAME)
            && self.scope.as_ref().is_none_or(|scope| scope == service)
    }
}
