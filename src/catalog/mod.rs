//! The catalog: an immutable snapshot of all that the gateway serves, and how it comes to be.

mod endpoint;
mod live;
mod load;
mod plan;
mod toolset;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use endpoint::{Endpoint, Route, Service};
pub use live::Live;
#[cfg(any(test, fuzzing))]
pub use load::compile;
pub use load::{Loaded, load, read_document};
pub use plan::{Plan, endpoint_names, plan};

use crate::config::Name;
use crate::text;

/// Why there is nothing to serve under a name.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unavailable {
    /// Nothing has the name.
    #[error("{0}")]
    Unknown(String),
    /// Its document is being fetched for the first time.
    #[error("The service is still loading")]
    Loading,
    /// Its document could not be loaded.
    #[error("{0}")]
    Failed(String),
}

/// What is served under one name, or why nothing is.
pub type Entry = Result<Arc<Endpoint>, Unavailable>;

/// Every endpoint, by its name under `/mcp/`.
#[derive(Default, Clone)]
pub struct Catalog {
    entries: BTreeMap<Name, Entry>,
}

impl Catalog {
    /// The endpoint called `name`.
    pub fn get(&self, name: &str) -> Entry {
        self.entries.get(name).cloned().unwrap_or_else(|| {
            let hint = text::suggestion(name, self.entries.keys().map(Name::as_str));
            Err(Unavailable::Unknown(format!("Unknown service {}{hint}", text::excerpt(name))))
        })
    }

    /// Sets what is served under `name`.
    pub fn insert(&mut self, name: &Name, entry: Entry) {
        self.entries.insert(name.clone(), entry);
    }

    /// All entries, in order of name.
    pub fn entries(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.entries.iter()
    }
}
