//! `rpcgate stdio`.

use std::process::ExitCode;

use super::flags::{HeaderFlags, ServeFlags};
use super::remote::Remote;
use super::{Outcome, bridge, process, serve};
use crate::catalog::{self, Plan};
use crate::config::{Name, Settings};
use crate::identity::{Authenticator, Peer, Rejection};
use crate::server::stdio;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The service or toolset [default: the only one]
    service: Option<String>,
    /// Bridge to the gateway that runs at this URL or unix:PATH
    #[arg(long, value_name = "URL", conflicts_with_all = ["config", "backend", "listen"])]
    connect: Option<String>,
    #[command(flatten)]
    flags: ServeFlags,
    #[command(flatten)]
    headers: HeaderFlags,
}

pub async fn run(mut args: Args) -> Outcome {
    let (headers, shutdown) = (args.headers.parse()?, process::shutdown_signal()?);
    let ended = if let Some(url) = &args.connect {
        bridge::run(Remote::new(url, args.service.as_deref(), &headers)?, shutdown).await
    } else {
        if args.flags.backend.is_some() && args.flags.name.is_none() {
            args.flags.name = args.service.as_deref().map(str::parse).transpose()?;
        }
        let settings = args.flags.settings()?;
        let mut plans = serve::plans(&settings);
        let name = choose(&settings, &plans, args.service.as_deref())?;
        let caller = Authenticator::new(&settings)
            .identify(&headers, Peer::Stdio, &format!("/mcp/{name}"))
            .await
            .map_err(|rejection| match rejection {
                Rejection::Missing => "the settings have [auth], so set RPCGATE_API_KEY".into(),
                other => other.to_string(),
            })?;
        let toolset = settings.toolsets.get(&name);
        plans.retain(|plan| {
            plan.name == name || toolset.is_some_and(|toolset| toolset.tools.contains_key(&plan.name))
        });
        let server = serve::start(&settings, plans, toolset.is_none()).await?;
        stdio::serve(server, name.as_str(), &caller, shutdown).await
    };
    ended.map(|()| ExitCode::SUCCESS).map_err(|error| format!("stdio failed: {error}"))
}

fn choose(settings: &Settings, plans: &[Plan], wanted: Option<&str>) -> Result<Name, String> {
    let names = catalog::endpoint_names(settings, plans);
    let hint = text::suggestion(wanted.unwrap_or_default(), names.iter().map(Name::as_str));
    match (wanted, names.as_slice()) {
        (Some(wanted), _) => {
            let name = names.iter().find(|name| name.as_str() == wanted);
            name.cloned().ok_or_else(|| format!("unknown service {wanted:?}{hint}"))
        }
        (None, [only]) => Ok(only.clone()),
        (None, []) => Err("there are no services; give --backend, --config or --connect".into()),
        (None, _) => Err(format!("name the service to serve{hint}")),
    }
}
