//! The settings of one service and of its methods.

use std::collections::BTreeMap;
use std::path::Path;

use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::address::{self, BackendAddr, SpecSource};
use super::values::{self, Interval, OneOrMany, Patterns};

/// One JSON-RPC service.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSettings {
    /// The backend's address, or a list of replicas. Without it, these settings apply to the service of
    /// this name in `specs_dir`.
    pub backend: Option<OneOrMany<BackendAddr>>,
    /// The HTTP path of a `unix:` backend. The default is `/rpc`.
    pub path: Option<String>,
    /// The OpenRPC document: a file or URL. Without it, the backend is asked.
    pub spec: Option<SpecSource>,
    /// How params are sent. The default is `auto`.
    pub params: Option<ParamsMode>,
    /// What becomes of absent params at the end of a positional list. The default is `trim`.
    pub omitted: Option<Omitted>,
    /// How long a call may take. The default is `55s`.
    pub timeout: Option<Interval>,
    /// Only methods that match become tools. The default is all.
    pub include: Option<Patterns>,
    /// Methods that match do not become tools.
    pub exclude: Patterns,
    /// Methods that match change nothing, so they are safe to send again.
    pub read_only: Patterns,
    /// Which schemas clients see. The default is `portable`.
    pub schemas: Option<SchemaMode>,
    /// Whether tools advertise an `outputSchema`.
    pub output_schema: bool,
    /// Headers for every request to the backend.
    #[serde(deserialize_with = "values::headers")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: HeaderMap,
    /// Settings for single methods, by their names in the document.
    pub methods: BTreeMap<String, MethodSettings>,
    /// Where these settings stand, such as `rpcgate.toml:14`, for errors.
    #[serde(skip)]
    pub origin: Option<String>,
}

impl ServiceSettings {
    /// The longest that a call may take, just under the 60 seconds after which the SDKs give up.
    pub const DEFAULT_TIMEOUT: Interval = Interval::seconds(55);

    /// Whether these settings say where calls go.
    pub fn has_backend(&self) -> bool {
        self.backend.is_some()
    }

    /// The backend's replicas.
    pub fn replicas(&self) -> &[BackendAddr] {
        self.backend.as_ref().map_or(&[], |replicas| &replicas.0)
    }

    /// Makes every path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.backend
            .iter_mut()
            .flat_map(|replicas| &mut replicas.0)
            .for_each(|replica| replica.anchor(folder));
        if let Some(SpecSource::File(path)) = &mut self.spec {
            address::anchor(path, folder);
        }
    }

    /// A key that contradicts the others, with the reason.
    pub(super) fn conflict(&self) -> Option<(&'static str, &'static str)> {
        let is_path =
            |path: &String| path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic());
        let replicas = self.replicas();
        if self.spec.is_some() && !self.has_backend() {
            Some(("spec", "a service with a spec needs a backend"))
        } else if !self.path.as_ref().is_none_or(is_path) {
            Some(("path", "expected an HTTP path such as \"/rpc\""))
        } else if self.path.is_some()
            && replicas.iter().any(|replica| !matches!(replica, BackendAddr::Unix(_)))
        {
            Some(("path", "only a unix: backend takes a path; put it in the URL"))
        } else if !self.headers.is_empty() && replicas.iter().any(|replica| !replica.carries_headers()) {
            Some(("headers", "this kind of backend has no headers"))
        } else {
            None
        }
    }
}

/// One method of a service.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MethodSettings {
    /// The tool's name.
    pub name: Option<String>,
    /// Text that replaces the method's summary and description.
    pub description: Option<String>,
    /// How params are sent. The default is the service's.
    pub params: Option<ParamsMode>,
    /// What becomes of absent params at the end of a positional list. The default is the service's.
    pub omitted: Option<Omitted>,
    /// How long a call may take. The default is the service's.
    pub timeout: Option<Interval>,
    /// Whether to send the method as a notification, which has no reply.
    pub notification: bool,
}

/// How params are sent.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ParamsMode {
    /// As the method's `paramStructure` says. Without one, the gateway finds out.
    Auto,
    /// As an object.
    ByName,
    /// As a list.
    ByPosition,
}

/// What becomes of absent params at the end of a positional list.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Omitted {
    /// They are left off.
    Trim,
    /// They are sent as null.
    Null,
}

/// Which schemas clients see.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SchemaMode {
    /// Rewritten into the subset of JSON Schema that every client takes.
    Portable,
    /// The document's own, with references under `$defs`.
    Exact,
}
