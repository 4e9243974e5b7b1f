//! Getting and reading a service's documents.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::{Plan, Source};
use crate::backend::Backend;
use crate::config::{BackendAddr, SpecSource, display_url};
use crate::inputs::Inputs;
use crate::openrpc::{Diagnostic, Document, ReadError, Severity};

/// A service's one document, or one for each of its domains.
#[derive(Clone)]
pub struct Documents {
    /// Each with its domain.
    pub parts: Vec<(Option<String>, Arc<Document>)>,
    /// Stands for their text.
    pub digest: u64,
}

/// The documents, or why there are none. A warning is a cause that may pass, or a file that is no service.
pub type Reading = Result<Documents, Diagnostic>;

impl Documents {
    /// Just `document`.
    pub fn of(document: Document, digest: u64) -> Self {
        Self { parts: vec![(None, document.into())], digest }
    }

    /// Reads the document of a plan that is not remote. This blocks.
    pub fn read(plan: &Plan, inputs: &mut Inputs) -> Reading {
        let Some(SpecSource::File(path)) = &plan.settings.spec else {
            return Err(plan.diagnostic(
                Severity::Warning,
                "it has no backend, and no file in specs_dir or socket in socket_dir has its name",
            ));
        };
        match Document::read(path, inputs) {
            Ok(document) => Ok(Self::of(document, inputs.digest())),
            // A folder of documents may also hold the schemas that they refer to.
            Err(ReadError::OtherKind(cause)) if matches!(plan.source, Source::Spec(_)) => {
                Err(plan.diagnostic(Severity::Warning, &cause))
            }
            Err(error) => Err(plan.diagnostic(Severity::Error, &error.to_string())),
        }
    }

    /// Gets the documents of a remote plan. They are parsed only if they differ from `known`.
    pub async fn fetch(plan: &Plan, backend: &Backend, known: Option<&Self>) -> Reading {
        let (name, fetched) = match &plan.settings.spec {
            Some(SpecSource::Url(url)) => {
                // The backend's headers hold its credentials, which no other server may see.
                let is_own = |replica: &BackendAddr| matches!(replica, BackendAddr::Http(own) if own.origin() == url.origin());
                let headers = plan.settings.replicas().iter().any(is_own).then_some(&plan.settings.headers);
                (display_url(url), backend.download(url, headers).await)
            }
            _ => ("(discovered)".into(), backend.discover().await),
        };
        let fetched = fetched.map_err(|cause| plan.diagnostic(Severity::Warning, &cause))?;
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&fetched);
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let parse = move |(domain, text): (Option<String>, bytes::Bytes)| {
            let name = domain.as_ref().map_or_else(|| name.clone(), |domain| format!("(domain {domain})"));
            Ok((domain, Document::parse(&name, text.into()).map_err(|error| error.to_string())?.into()))
        };
        let parsed = tokio::task::spawn_blocking(move || fetched.into_iter().map(parse).collect()).await;
        let parts = parsed.unwrap_or_else(|error| Err(error.to_string()));
        Ok(Self { parts: parts.map_err(|cause| plan.diagnostic(Severity::Error, &cause))?, digest })
    }
}
