//! Getting and reading a service's documents.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use super::{Plan, Source};
use crate::backend::{Backend, Fetched};
use crate::config::{BackendAddr, SpecSource, display_url};
use crate::openrpc::{Diagnostic, Document, ReadError, Severity};
use crate::support::inputs::Inputs;

/// A service's one document, or one for each of its domains.
#[derive(Clone)]
pub struct Documents {
    /// Each with its domain.
    pub parts: Vec<(Option<String>, Arc<Document>)>,
    /// Why some domains are missing, or are as they were before.
    pub faults: Vec<String>,
    /// Stands for their text.
    pub digest: u64,
}

/// The documents, or why there are none. A warning is a cause that may pass, or a file that is no service.
pub type Reading = Result<Documents, Diagnostic>;

impl Documents {
    /// Just `document`.
    pub fn of(document: Document, digest: u64) -> Self {
        Self { parts: vec![(None, document.into())], faults: Vec::new(), digest }
    }

    /// Whether some method has the param `key`, or the member of a param to which that is a dotted path.
    pub(super) fn have_param(&self, key: &str) -> bool {
        self.parts.iter().any(|(_, document)| {
            document
                .methods
                .iter()
                .flat_map(|method| &method.params)
                .any(|param| document.reaches(param, key))
        })
    }

    /// The address in the first document's `servers[0].url`.
    pub(super) fn server(&self, plan: &Plan) -> Result<BackendAddr, Diagnostic> {
        let url = self.parts.first().and_then(|(_, document)| document.server_url.as_deref());
        let mut address: BackendAddr =
            url.ok_or_else(|| "there is none".into()).and_then(str::parse).map_err(|cause| {
                plan.diagnostic(
                    Severity::Warning,
                    &format!("it needs a backend, or a usable servers[0].url: {cause}"),
                )
            })?;
        if let Some(SpecSource::File(path)) = &plan.settings.spec {
            address.anchor(path.parent().unwrap_or(path));
        }
        Ok(address)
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
        let old = known.map(|known| known.parts.clone()).unwrap_or_default();
        let (name, fetched) = match &plan.settings.spec {
            Some(SpecSource::Url(url)) => {
                // The backend's headers hold its credentials, which no other server may see.
                let is_own = |replica: &BackendAddr| matches!(replica, BackendAddr::Http(own) if own.origin() == url.origin());
                let headers = plan.settings.replicas().iter().any(is_own).then_some(&plan.settings.headers);
                (display_url(url), backend.download(url, headers).await)
            }
            _ => (
                "(discovered)".into(),
                backend.discover(old.iter().any(|(domain, _)| domain.is_some())).await,
            ),
        };
        let fetched = fetched.map_err(|cause| plan.diagnostic(Severity::Warning, &cause))?;
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&fetched);
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let parsed = tokio::task::spawn_blocking(move || Self::parse(&name, fetched, &old, digest)).await;
        parsed
            .unwrap_or_else(|error| Err(error.to_string()))
            .map_err(|cause| plan.diagnostic(Severity::Error, &cause))
    }

    /// A domain whose document is broken keeps its `old` one, and does not hold back the others.
    fn parse(
        name: &str,
        fetched: Fetched,
        old: &[(Option<String>, Arc<Document>)],
        digest: u64,
    ) -> Result<Self, String> {
        let mut all = Self { parts: Vec::new(), faults: Vec::new(), digest };
        let count = fetched.len();
        for (domain, text) in fetched {
            let name = domain.as_ref().map_or_else(|| name.into(), |domain| format!("(domain {domain})"));
            match text.and_then(|text| Document::parse(&name, text.into()).map_err(|error| error.to_string()))
            {
                Ok(document) => all.parts.push((domain, document.into())),
                Err(cause) => {
                    all.faults.push(cause);
                    all.parts.extend(old.iter().find(|(known, _)| *known == domain).cloned());
                }
            }
        }
        if all.faults.len() == count { Err(all.faults.join("; ")) } else { Ok(all) }
    }
}
