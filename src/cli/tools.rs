//! `rpcgate tools`.

use std::process::ExitCode;

use serde_json::Value;

use super::{Outcome, flags, process};
use crate::catalog::{self, Loaded, Plan};
use crate::config::SpecSource;
use crate::openrpc::{Diagnostic, Severity};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// An OpenRPC document: a file or URL
    spec: String,
    /// Print {"tools":[…]} as clients get it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Outcome {
    let Loaded { endpoint, diagnostics } = load(&args.spec).await.map_err(|error| error.text)?;
    diagnostics.iter().filter(|diagnostic| diagnostic.severity < Severity::Note).for_each(process::tell);
    let list = String::from_utf8_lossy(endpoint.tools_json(true));
    if args.json {
        process::print(format_args!(r#"{{"tools":{list}}}"#))?;
        return Ok(ExitCode::SUCCESS);
    }
    let listed: Vec<Value> = serde_json::from_str(&list).map_err(|error| error.to_string())?;
    for (route, listed) in endpoint.routes.iter().zip(&listed) {
        let summary = listed["description"].as_str().unwrap_or_default().lines().next().unwrap_or_default();
        process::print(format_args!("{}{}", route.name, text::printable(&route.tool.signature)))?;
        process::print(format_args!("    {}", text::printable(&text::clip(summary, 116))))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Loads the document at `spec` with default settings.
pub async fn load(spec: &str) -> Result<Loaded, Diagnostic> {
    let error = |cause: String| Diagnostic::new(Severity::Error, &cause);
    let spec: SpecSource = spec.parse().map_err(error)?;
    catalog::read_document(Plan::for_spec(flags::default_name(Some(&spec)).map_err(error)?, spec))
        .await
        .map_err(error)
}
