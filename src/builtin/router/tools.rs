//! Listing, enabling and disabling a service's tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Draft, OneService, Router};
use crate::catalog::Hosted;
use crate::{text, tool};

/// One method of a service.
#[derive(Serialize, JsonSchema)]
pub struct ToolRow {
    /// The tool's name, in its domain if it has one.
    name: String,
    /// The name that the backend knows.
    method: String,
    domain: Option<String>,
    enabled: bool,
    read_only: bool,
    summary: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Configure {
    /// The service's name.
    service: String,
    /// Tools or methods to serve, whatever `include` and `exclude` say.
    #[serde(default)]
    enable: Vec<String>,
    /// Tools or methods not to serve.
    #[serde(default)]
    disable: Vec<String>,
}

pub async fn list(router: Context<Router>, params: OneService) -> Result<Vec<ToolRow>, String> {
    rows(&*router.hosted(&params.service)?)
}

pub async fn configure(router: Context<Router>, params: Configure) -> Result<Vec<ToolRow>, String> {
    let hosted = router.hosted(&params.service)?;
    let (name, known) = (hosted.plan.name.clone(), rows(&hosted)?);
    let mut changes: Vec<(String, bool)> = Vec::new();
    for (name, is_enabled) in
        params.enable.iter().map(|name| (name, true)).chain(params.disable.iter().map(|name| (name, false)))
    {
        let joined = |row: &ToolRow| row.domain.as_ref().map(|domain| format!("{domain}__{}", row.name));
        let row = known.iter().find(|row| row.name == *name || joined(row).as_ref() == Some(name));
        let row = row.or_else(|| known.iter().find(|row| row.method == *name)).ok_or_else(|| {
            format!(
                "Unknown tool {}{}",
                text::excerpt(name),
                text::suggestion(name, known.iter().map(|row| &*row.name))
            )
        })?;
        if changes.contains(&(row.method.clone(), !is_enabled)) {
            return Err(format!("{} is both enabled and disabled", text::excerpt(name)));
        }
        changes.push((row.method.clone(), is_enabled));
    }
    let work = move |mut draft: Draft| {
        let (service, settings) = (hosted.plan.name.as_str(), &hosted.plan.settings);
        for (method, is_enabled) in
            changes.iter().filter(|(method, is_enabled)| settings.serves(method) != *is_enabled)
        {
            let key = if settings.methods.contains_key(method) { method } else { method.trim() };
            draft.set(&["services", service, "methods", key], "enabled", *is_enabled)?;
        }
        draft.check(None)?;
        draft.save(|| Ok(()))
    };
    router.with_draft(work).await?;
    router.apply(&name, "its tools are configured", false).await?;
    rows(&*router.hosted(&params.service)?)
}

fn rows(hosted: &Hosted) -> Result<Vec<ToolRow>, String> {
    let (settings, mut rows) = (&hosted.plan.settings, Vec::new());
    hosted.entry().map_err(|cause| cause.to_string())?;
    for (domain, document) in hosted.current().iter().flat_map(|compiled| &compiled.documents.parts) {
        rows.extend(document.methods.iter().zip(tool::name_tools(document, settings)?).map(
            |(method, name)| {
                let prose = if method.summary.is_empty() { &method.description } else { &method.summary };
                ToolRow {
                    name,
                    method: method.name.clone(),
                    domain: domain.clone(),
                    enabled: settings.serves(&method.name),
                    read_only: method.is_read_only || settings.read_only.matches(&method.name),
                    summary: text::clip(prose.lines().next().unwrap_or_default(), 200).into(),
                }
            },
        ));
    }
    Ok(rows)
}
