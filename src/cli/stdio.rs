//! `rpcgate stdio`.

use std::process::ExitCode;

use super::flags::{HeaderFlags, ServeFlags};
use super::remote::Remote;
use super::{Outcome, bridge, process, serve};
use crate::catalog::Plan;
use crate::identity::Caller;
use crate::server::stdio;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The service [default: the only one]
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
        shutdown.run_until_cancelled(bridge::run(Remote::new(url, args.service.as_deref(), &headers)?)).await
    } else {
        if args.flags.backend.is_some() && args.flags.name.is_none() {
            args.flags.name = args.service.as_deref().map(str::parse).transpose()?;
        }
        let settings = args.flags.settings()?;
        let caller = Caller::asserted(&headers, &settings.identity_headers)?;
        let plan = choose(serve::plans(&settings), args.service.as_deref())?;
        let name = plan.name.clone();
        let server = serve::start(&settings, vec![plan], true).await?;
        shutdown.run_until_cancelled(stdio::serve(server, name.as_str(), &caller)).await
    };
    ended.unwrap_or(Ok(())).map(|()| ExitCode::SUCCESS).map_err(|error| format!("stdio failed: {error}"))
}

fn choose(mut plans: Vec<Plan>, wanted: Option<&str>) -> Result<Plan, String> {
    let hint = text::suggestion(wanted.unwrap_or_default(), plans.iter().map(|plan| plan.name.as_str()));
    plans.retain(|plan| wanted.is_none_or(|wanted| plan.name.as_str() == wanted));
    match (<[Plan; 1]>::try_from(plans), wanted) {
        (Ok([plan]), _) => Ok(plan),
        (Err(_), Some(wanted)) => Err(format!("unknown service {wanted:?}{hint}")),
        (Err(plans), None) if plans.is_empty() => {
            Err("there are no services; give --backend, --config or --connect".into())
        }
        (Err(_), None) => Err(format!("name the service to serve{hint}")),
    }
}
