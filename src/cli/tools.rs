//! `rpcgate tools`.

use std::process::ExitCode;

use super::CliError;
use super::{Exit, flags, process};
use crate::catalog::{Compiled, LoadedService, Plan, Purpose};
use crate::config::{ServiceSettings, SpecSource};
use crate::spec::Severity;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// An OpenRPC document: a file or URL
    spec: String,
    /// Print {"tools":[…]} as clients get it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Exit {
    let loaded = load(&args.spec).await?;
    let Compiled {
        endpoint,
        diagnostics,
        ..
    } = loaded.current().ok_or_else(|| cause(&loaded))?;
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity < Severity::Note)
        .for_each(process::tell);
    let list = bytes::Bytes::from(endpoint.tools_for(None, true));
    let list = String::from_utf8_lossy(&list);
    if args.json {
        process::print(format_args!(r#"{{"tools":{list}}}"#))?;
        return Ok(ExitCode::SUCCESS);
    }
    for route in &endpoint.routes {
        process::print(format_args!(
            "{}{}",
            route.name,
            text::printable(&route.tool.signature)
        ))?;
        process::print(format_args!(
            "    {}",
            text::printable(&text::clip(&route.tool.summary, 116))
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Loads the document at `spec` with default settings.
pub async fn load(spec: &str) -> Result<LoadedService, CliError> {
    let spec: SpecSource = spec.parse()?;
    let plan = Plan::new(
        flags::default_name(Some(&spec)),
        ServiceSettings {
            spec: Some(spec),
            ..ServiceSettings::default()
        },
    );
    Ok(LoadedService::load(plan, Purpose::Show).await)
}

/// Why a lone document has no tools. The name that it was loaded under means nothing to the user.
pub fn cause(loaded: &LoadedService) -> String {
    loaded
        .error()
        .map(|error| error.cause.clone())
        .unwrap_or_default()
}
