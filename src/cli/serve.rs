//! `rpcgate serve`.

use std::process::ExitCode;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::flags::{ServeFlags, with_environment_key};
use super::{Outcome, process, signing_key};
use crate::call::Pipeline;
use crate::catalog::{self, Live, Plan};
use crate::config::{KeySettings, ListenAddr, Settings};
use crate::mcp;
use crate::openrpc::Diagnostic;
use crate::server::{HttpServer, Listener};

pub async fn run(flags: &ServeFlags) -> Outcome {
    let settings = with_environment_key(flags.settings()?)?;
    let shutdown = process::shutdown_signal()?;
    let listeners = bind(&settings).await?;
    let plans = plans(&settings);
    if plans.is_empty() {
        tracing::warn!("there are no services; try `rpcgate serve --backend URL`, or write rpcgate.toml");
    }
    let server = start(&settings, plans, flags.backend.is_some()).await?;
    serve(server, &settings, listeners, shutdown).await
}

/// The services of `settings`, with any remarks logged.
pub fn plans(settings: &Settings) -> Vec<Plan> {
    let (plans, diagnostics) = catalog::plan(settings);
    diagnostics.iter().for_each(Diagnostic::log);
    plans
}

/// Loads `plans`. With `is_strict`, a file that cannot be loaded is an error.
pub async fn start(
    settings: &Settings,
    plans: Vec<Plan>,
    is_strict: bool,
) -> Result<Arc<mcp::Server>, String> {
    let pipeline = Pipeline::new(settings)?.into();
    Ok(mcp::Server::new(Live::start(settings, plans, is_strict).await?, pipeline, settings).into())
}

pub async fn bind(settings: &Settings) -> Result<Vec<Listener>, String> {
    check_listen(settings)?;
    let mut listeners = Vec::new();
    for address in &settings.listen.0 {
        listeners.push(Listener::bind(address, settings.socket_mode).await?);
    }
    Ok(listeners)
}

/// Backends believe the identity headers, which without `[auth]` any caller may set.
pub fn check_listen(settings: &Settings) -> Result<(), String> {
    let is_open =
        |address: &&ListenAddr| matches!(address, ListenAddr::Tcp(address) if !address.ip().is_loopback());
    match settings.listen.0.iter().find(is_open) {
        Some(address) if settings.auth.is_none() => Err(format!(
            "refusing to listen on {address}: without an API key under [auth], anyone on the network could call as \
             any user. Run `rpcgate key new NAME` and add its entry to the settings, or set RPCGATE_API_KEY"
        )),
        _ => Ok(()),
    }
}

/// Settings that let in more than their author may think.
pub fn access_warnings(settings: &Settings) -> Vec<String> {
    let Some(auth) = &settings.auth else {
        let is_published = settings.public_url.is_some() || !settings.allowed_hosts.is_empty();
        let warning =
            "there is no [auth], so whoever gets through to public_url or allowed_hosts can call as any user";
        return Vec::from_iter(is_published.then(|| warning.into()));
    };
    let has_own_identity =
        |key: &KeySettings| key.context.is_some() || !key.claims.is_empty() || !key.roles.is_empty();
    let unlimited = auth.keys.iter().filter(|(_, key)| key.may_assert && has_own_identity(key));
    unlimited
        .map(|(name, _)| {
            format!("the key {name} may assert any identity; its own context, claims and roles are not used")
        })
        .collect()
}

pub async fn serve(
    server: Arc<mcp::Server>,
    settings: &Settings,
    listeners: Vec<Listener>,
    shutdown: CancellationToken,
) -> Outcome {
    access_warnings(settings).iter().for_each(|warning| tracing::warn!("{warning}"));
    let secret = signing_key::load(settings.state_folder().as_deref())?;
    let server = HttpServer::new(server, settings, &secret)?;
    listeners
        .iter()
        .for_each(|listener| tracing::info!("listening on {}", settings.url_of(listener.address())));
    server.run(listeners, shutdown).await;
    Ok(ExitCode::SUCCESS)
}
