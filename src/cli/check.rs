//! `rpcgate check`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::ServeFlags;
use super::{Outcome, process, serve, tools};
use crate::backend::Backend;
use crate::catalog::{self, Endpoint, Loaded};
use crate::config::{ServiceSettings, Settings, SpecSource, display_url};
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
        match (ServeFlags { config: args.config, ..ServeFlags::default() }).settings() {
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
        let (plans, diagnostics) = catalog::plan(settings);
        diagnostics.iter().try_for_each(|diagnostic| self.print(diagnostic))?;
        if plans.is_empty() {
            self.add(
                Severity::Warning,
                "there are no services; name a document or a settings file to check",
            )?;
        }
        let names = &settings.identity_headers;
        for plan in &plans {
            if lacks_headers(&plan.settings) {
                let message =
                    "this kind of backend has no per-request headers, so it is not told who is calling";
                self.print(&plan.diagnostic(Severity::Note, message))?;
            }
            let loaded = catalog::load(plan, &Backend::new(&plan.settings, names).into(), names).await;
            self.add_service(plan.name.as_str(), loaded)?;
        }
        Ok(())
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
            let advice = "narrow it with include or exclude";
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

fn lacks_headers(settings: &ServiceSettings) -> bool {
    settings.replicas().iter().any(|replica| !replica.carries_headers())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
