//! `rpcgate check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::flags::{ServeFlags, with_environment_key};
use super::{Outcome, process, serve, tools};
use crate::backend::Backend;
use crate::catalog::{self, Catalog, Endpoint, Loaded};
use crate::config::{Name, Settings, SpecSource, ToolsetSettings, display_url};
use crate::identity::load_issuer_keys;
use crate::openrpc::{Diagnostic, Severity};

/// The highest cap that common clients have. Some stop at 40.
const MAX_TOOLS: usize = 128;
const BYTES_PER_TOKEN: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The settings file [default, without SPEC: ./rpcgate.toml if present, else the documents in ./specs]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// OpenRPC documents: files or URLs
    #[arg(value_name = "SPEC")]
    specs: Vec<String>,
}

pub async fn run(args: Args) -> Outcome {
    let mut report = Report::default();
    if args.config.is_some() || args.specs.is_empty() {
        match (ServeFlags { config: args.config, ..ServeFlags::default() })
            .settings()
            .and_then(with_environment_key)
        {
            Ok(settings) => report.check_settings(&settings).await?,
            Err(cause) => report.add(Severity::Error, &cause)?,
        }
    }
    for spec in &args.specs {
        let label =
            if let Ok(SpecSource::Url(url)) = spec.parse() { display_url(&url) } else { spec.clone() };
        report.add_service(&label, tools::load(spec).await)?;
    }
    process::print(format_args!("{}, {}", count(report.errors, "error"), count(report.warnings, "warning")))?;
    Ok(if report.errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Report {
    errors: usize,
    warnings: usize,
}

impl Report {
    async fn check_settings(&mut self, settings: &Settings) -> Result<(), String> {
        serve::check_listen(settings).or_else(|cause| self.add(Severity::Error, &cause))?;
        serve::access_warnings(settings)
            .iter()
            .try_for_each(|warning| self.add(Severity::Warning, warning))?;
        if let Some(jwt) = settings.auth.as_ref().and_then(|auth| auth.jwt.as_ref()) {
            let severity = if matches!(jwt.jwks, Some(SpecSource::File(_))) {
                Severity::Error
            } else {
                Severity::Warning
            };
            load_issuer_keys(jwt).await.map(drop).or_else(|cause| self.add(severity, &cause))?;
        }
        let (plans, diagnostics) = catalog::plan(settings);
        diagnostics.iter().try_for_each(|diagnostic| self.print(diagnostic))?;
        if plans.is_empty() {
            self.add(
                Severity::Warning,
                "there are no services; name a document or a settings file to check",
            )?;
        }
        let names = &settings.identity_headers;
        let mut services = Catalog::default();
        for plan in &plans {
            if !plan.settings.carries_identity() && plan.settings.bind.is_empty() {
                let message = "this kind of backend has no per-request headers, so it is not told who is calling except through bind";
                self.print(&plan.diagnostic(Severity::Note, message))?;
            }
            let loaded =
                catalog::load(plan, &Backend::new(&plan.name, &plan.settings, names).into(), names).await;
            if let Ok(Loaded { endpoint, .. }) = &loaded {
                services.insert(&plan.name, Ok(Arc::clone(endpoint)));
                let open = endpoint.routes.iter().filter(|route| route.access.is_open()).count();
                if settings.auth.is_some() && open > 0 {
                    let message =
                        format!("every caller may use {}; add require or contexts", count(open, "tool"));
                    self.print(&plan.diagnostic(Severity::Warning, &message))?;
                }
            }
            self.add_service(plan.name.as_str(), loaded)?;
        }
        settings.toolsets.iter().try_for_each(|(name, toolset)| self.check_toolset(name, toolset, &services))
    }

    /// What is wrong with its services has been reported already.
    fn check_toolset(
        &mut self,
        name: &Name,
        toolset: &ToolsetSettings,
        services: &Catalog,
    ) -> Result<(), String> {
        for (service, patterns) in &toolset.tools {
            let Ok(endpoint) = services.get(service.as_str()) else { continue };
            for pattern in patterns.unmatched(endpoint.routes.iter().map(|route| route.tool.method.as_str()))
            {
                let cause = format!("the pattern {pattern:?} matches no method that \"{service}\" serves");
                self.add(Severity::Warning, &format!("{}: toolset \"{name}\": {cause}", toolset.origin))?;
            }
        }
        services
            .toolset(name, toolset)
            .iter()
            .try_for_each(|endpoint| self.add_endpoint(name.as_str(), endpoint))
    }

    fn add_service(&mut self, label: &str, loaded: Result<Loaded, Diagnostic>) -> Result<(), String> {
        match loaded {
            Ok(Loaded { endpoint, diagnostics }) => {
                diagnostics.iter().try_for_each(|diagnostic| self.print(diagnostic))?;
                self.add_endpoint(label, &endpoint)
            }
            Err(cause) => self.print(&cause),
        }
    }

    fn add_endpoint(&mut self, label: &str, endpoint: &Endpoint) -> Result<(), String> {
        let (tools, tokens) =
            (endpoint.routes.len(), endpoint.tools_json(true).len().div_ceil(BYTES_PER_TOKEN));
        if tools == 0 {
            self.add(Severity::Warning, &format!("{label}: there are no tools"))?;
        } else if tools > MAX_TOOLS {
            let advice =
                "narrow it with the filters include and exclude, or split it into toolsets at /mcp/NAME";
            self.add(
                Severity::Warning,
                &format!("{label}: many clients take at most {MAX_TOOLS} tools; {advice}"),
            )?;
        }
        process::print(format_args!("{label}: {}, about {tokens} tokens", count(tools, "tool")))
    }

    fn add(&mut self, severity: Severity, text: &str) -> Result<(), String> {
        self.print(&Diagnostic::new(severity, text))
    }

    fn print(&mut self, diagnostic: &Diagnostic) -> Result<(), String> {
        self.errors += usize::from(diagnostic.severity == Severity::Error);
        self.warnings += usize::from(diagnostic.severity == Severity::Warning);
        process::print(diagnostic)
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
