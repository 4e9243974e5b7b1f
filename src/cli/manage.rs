//! `rpcgate list`, `scan`, `reload` and `spec`, which show what the `router` service says.

use std::process::ExitCode;

use serde_json::Value;

use super::running::GatewayFlags;
use super::{Exit, process};
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// Print the gateway's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gateway: GatewayFlags,
}

#[derive(clap::Args)]
pub struct SpecArgs {
    /// The service or toolset
    service: String,
    /// Print it on one line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gateway: GatewayFlags,
}

pub async fn list(args: Args) -> Exit {
    let rows = args.gateway.manage("router.services", "{}").await?;
    process::print(if args.json {
        rows.to_string()
    } else {
        table(&rows)
    })?;
    let health = args.gateway.manage("router.health", "{}").await?;
    if health["settings_error"].is_string() {
        process::tell(format_args!(
            "warning: the last good settings are in force: {}",
            cell(&health["settings_error"])
        ));
    }
    for cause in texts(&health["refused_keys"]) {
        process::tell(format_args!("warning: {cause}; that key is refused"));
    }
    for key in &texts(&health["needs_restart"]) {
        process::tell(format_args!("warning: a change of {key} needs a restart"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs `method`, which reloads. The status is 1 if a file has an error.
pub async fn reload(args: Args, method: &str) -> Exit {
    let report = args.gateway.manage(method, "{}").await?;
    let lines = report
        .get("services")
        .map(|rows| table(rows) + "\n")
        .into_iter()
        .chain(changes(&report));
    process::print(if args.json {
        report.to_string()
    } else {
        Vec::from_iter(lines).join("\n")
    })?;
    Ok(if texts(&report["errors"]).is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub async fn spec(args: SpecArgs) -> Exit {
    let document = args.gateway.document(&args.service).await?;
    process::print(if args.json {
        document.to_string()
    } else {
        format!("{document:#}")
    })
    .map(|()| ExitCode::SUCCESS)
}

fn cell(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), text::printable)
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(cell).collect()
}

fn changes(report: &Value) -> Vec<String> {
    let mut lines = Vec::from_iter(
        (report["settings_changed"] == true).then(|| "changed: the settings".to_owned()),
    );
    for (key, label) in [
        ("added", "added"),
        ("changed", "changed"),
        ("removed", "removed"),
        ("needs_restart", "needs a restart"),
    ] {
        lines.extend(
            Some(texts(&report[key]))
                .filter(|names| !names.is_empty())
                .map(|names| format!("{label}: {}", names.join(", "))),
        );
    }
    lines.extend(
        texts(&report["errors"])
            .iter()
            .map(|error| format!("error: {error}")),
    );
    lines.push(format!(
        "revision {}{}",
        cell(&report["revision"]),
        if lines.is_empty() {
            ", which is up to date"
        } else {
            ""
        }
    ));
    lines
}

fn table(services: &Value) -> String {
    let services = services.as_array().map_or(&[][..], Vec::as_slice);
    if services.is_empty() {
        return "There are no services.".into();
    }
    let heading = ["SERVICE", "STATUS", "TOOLS", "FROM", "SOURCE"].map(str::to_owned);
    let rows = services.iter().map(|service| {
        ["id", "status", "methods_count", "source_kind", "source"].map(|key| cell(&service[key]))
    });
    let rows = Vec::from_iter([heading].into_iter().chain(rows));
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            + 2
    };
    let widths = [width(0), width(1), width(2), width(3), 0];
    let lines = rows.iter().map(|row| {
        String::from_iter(
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}")),
        )
    });
    let errors = services
        .iter()
        .filter(|service| service["last_error"].is_string());
    let errors = errors.map(|service| {
        format!(
            "\n{}: {}",
            cell(&service["id"]),
            cell(&service["last_error"])
        )
    });
    Vec::from_iter(lines.chain(errors)).join("\n")
}
