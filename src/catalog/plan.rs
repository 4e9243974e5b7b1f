//! Which services there are: those in the settings, and those in `specs_dir`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::config::{Name, ServiceSettings, Settings, SpecSource};
use crate::openrpc::{Diagnostic, Severity, is_document_file};
use crate::text;

/// A service that is yet to be loaded.
#[derive(Clone)]
pub struct Plan {
    /// Its name.
    pub name: Name,
    /// Its settings. For a file in `specs_dir` they have a spec and no backend.
    pub settings: ServiceSettings,
}

impl Plan {
    /// A service with default settings and the document `spec`.
    pub fn for_spec(name: Name, spec: SpecSource) -> Self {
        Self { name, settings: ServiceSettings { spec: Some(spec), ..ServiceSettings::default() } }
    }

    /// Whether its document comes over a connection, and so may come late.
    pub fn is_remote(&self) -> bool {
        match self.settings.spec {
            Some(SpecSource::File(_)) => false,
            Some(SpecSource::Url(_)) => true,
            None => self.settings.has_backend(),
        }
    }

    /// `message`, with the service's name and where its settings stand.
    pub fn diagnostic(&self, severity: Severity, message: &str) -> Diagnostic {
        let origin = self.settings.origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default();
        Diagnostic::new(severity, &format!("{origin}service \"{}\": {message}", self.name))
    }
}

/// Lists the services, with remarks on the files that do not become one.
pub fn plan(settings: &Settings) -> (Vec<Plan>, Vec<Diagnostic>) {
    let mut services: BTreeMap<Name, ServiceSettings> = settings.services.clone();
    let mut diagnostics = Vec::new();
    // A second service from the same file would not have the first one's filters.
    let in_use: Vec<PathBuf> = (services.values())
        .filter_map(|service| match &service.spec {
            Some(SpecSource::File(path)) => path.canonicalize().ok(),
            _ => None,
        })
        .collect();

    let files = settings.specs_dir.as_deref().map_or(Ok(Vec::new()), documents_in).unwrap_or_else(|error| {
        diagnostics.push(Diagnostic::new(Severity::Error, &error));
        Vec::new()
    });
    for path in files.into_iter().filter(|path| !path.canonicalize().is_ok_and(|path| in_use.contains(&path)))
    {
        let name = Name::of_file(&path).and_then(|name| match settings.toolsets.contains_key(&name) {
            true => Err(format!("the name \"{name}\" is taken by a toolset")),
            false => Ok(name),
        });
        let claimed = name.and_then(|name| {
            match services.entry(name.clone()).or_insert_with(|| settings.defaults.clone()) {
                service if service.has_backend() || service.spec.is_some() => {
                    Err(format!("the name \"{name}\" is taken"))
                }
                service => {
                    service.spec = Some(SpecSource::File(path.clone()));
                    Ok(())
                }
            }
        });
        if let Err(cause) = claimed {
            diagnostics.push(Diagnostic::new(
                Severity::Warning,
                &format!("{} is not served: {cause}", path.display()),
            ));
        }
    }
    for (name, toolset) in &settings.toolsets {
        for missing in toolset.tools.keys().filter(|service| !services.contains_key(*service)) {
            let hint = text::suggestion(missing.as_str(), services.keys().map(Name::as_str));
            let message =
                format!("{}: toolset \"{name}\": unknown service \"{missing}\"{hint}", toolset.origin);
            diagnostics.push(Diagnostic::new(Severity::Error, &message));
        }
    }
    (services.into_iter().map(|(name, settings)| Plan { name, settings }).collect(), diagnostics)
}

/// The names of the services in `plans` and of the toolsets.
pub fn endpoint_names(settings: &Settings, plans: &[Plan]) -> Vec<Name> {
    plans.iter().map(|plan| &plan.name).chain(settings.toolsets.keys()).cloned().collect()
}

fn documents_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot read specs_dir {}: {error}", folder.display()))?;
    let visible = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> =
        visible.map(|entry| entry.path()).filter(|path| is_document_file(path) && path.is_file()).collect();
    paths.sort();
    Ok(paths)
}
