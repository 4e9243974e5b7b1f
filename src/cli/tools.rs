//! `rpcgate tools`.

use std::process::ExitCode;

use serde_json::Value;

use super::{Outcome, flags, process};
use crate::catalog::{Compiled, Hosted, Plan, Purpose};
use crate::config::{ServiceSettings, SpecSource};
use crate::openrpc::Severity;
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
    let hosted = load(&args.spec).await?;
    let Compiled { endpoint, diagnostics, .. } = hosted.current().ok_or_else(|| cause(&hosted))?;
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
pub async fn load(spec: &str) -> Result<Hosted, String> {
    let spec: SpecSource = spec.parse()?;
    let plan = Plan::new(
        flags::default_name(Some(&spec))?,
        ServiceSettings { spec: Some(spec), ..ServiceSettings::default() },
    );
    Ok(Hosted::load(plan, Purpose::Show).await)
}

/// Why a lone document has no tools. The name that it was loaded under means nothing to the user.
pub fn cause(hosted: &Hosted) -> String {
    let (text, start) =
        (hosted.error().map_or("", |error| &error.text), hosted.plan.diagnostic(Severity::Error, "").text);
    text.strip_prefix(&start).unwrap_or(text).into()
}
