//! `rpcgate connect`.

use std::path::Path;
use std::process::ExitCode;

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::CliError;
use super::flags::{ServeFlags, with_environment_key};
use super::{Exit, long_lists, process};
use crate::builtin::router::ClientEntry;
use crate::builtin::{gateway, spanning_endpoint};
use crate::catalog::Plans;
use crate::config::{
    BackendAddr, ListenAddr, Name, Settings, SpecSource, ValueError, check_listen,
};
use crate::support::inputs::Inputs;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// The client
    client: ClientApp,
    /// The service, or gateway for all of them through a few tools [default: an entry for each]
    #[arg(value_parser = endpoint_name)]
    service: Option<Name>,
    /// Let the client start rpcgate itself, as Claude Desktop always does
    #[arg(long)]
    stdio: bool,
    /// Give each service's own entry, however long its list of tools is
    #[arg(long)]
    direct: bool,
    #[command(flatten)]
    flags: ServeFlags,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum ClientApp {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    HeroAgent,
}

/// How a client reaches one service.
pub enum Link {
    Url(String),
    /// The arguments with which it starts this program.
    Command(Vec<String>),
}

impl Link {
    /// A link to `service` through a gateway that runs at `base`.
    pub fn to_running(client: ClientApp, base: &str, service: &str) -> Self {
        match client == ClientApp::ClaudeDesktop || base.starts_with("unix:") {
            true => Self::bridge(base, service),
            false => Self::Url(format!("{base}/mcp/{service}")),
        }
    }

    fn bridge(base: &str, service: &str) -> Self {
        Self::Command(
            ["stdio", service, "--connect", base]
                .map(str::to_owned)
                .into(),
        )
    }
}

fn endpoint_name(name: &str) -> Result<Name, ValueError> {
    spanning_endpoint(name).map_or_else(|| name.parse(), Ok)
}

pub async fn run(mut args: Args) -> Exit {
    if args.flags.backend.is_some() && args.flags.name.is_none() {
        args.flags.name = args
            .service
            .clone()
            .filter(|name| spanning_endpoint(name.as_str()).is_none());
    }
    let settings = args.flags.settings(&mut Inputs::default())?;
    let file_has_auth = settings.auth.is_some();
    let settings = with_environment_key(settings)?;
    let mut own_flags = absolute_flags(&args.flags, &settings)?;
    let starts_it = args.stdio || args.client == ClientApp::ClaudeDesktop;
    if args.flags.read_only {
        let flags = own_flags.as_mut().filter(|_| starts_it);
        flags
            .ok_or(
                "--read-only: this entry leads to a running gateway, so give it to `rpcgate serve`",
            )?
            .push("--read-only".into());
    }
    let plans = Plans::of(&settings);
    let known = plans.names(&settings);
    let services = match args.service {
        // Without settings of its own, the entry is for a gateway that runs with others.
        Some(name)
            if known.contains(&name)
                || spanning_endpoint(name.as_str()).is_some()
                || own_flags.is_none() =>
        {
            vec![name]
        }
        Some(name) => {
            let hint = text::suggestion(name.as_str(), known.iter().map(Name::as_str));
            return Err(format!("unknown service \"{name}\"{hint}").into());
        }
        None if known.is_empty() => {
            return Err(
                "there are no services here; name one, or give --config or --backend".into(),
            );
        }
        None => known,
    };

    check_listen(&settings)?;
    let base = base_url(&settings)?;
    let link = |service: &Name| match &own_flags {
        Some(flags) if starts_it => {
            let mut words = [&["stdio".into(), service.to_string()], flags.as_slice()].concat();
            // Otherwise the endpoint names the service of --backend.
            if let Some(name) = settings
                .services
                .keys()
                .find(|name| args.flags.backend.is_some() && *name != service)
            {
                words.extend(["--name".into(), name.to_string()]);
            }
            Link::Command(words)
        }
        None if starts_it => Link::bridge(&base, service.as_str()),
        _ => Link::to_running(args.client, &base, service.as_str()),
    };
    let long = if args.direct {
        Vec::new()
    } else {
        long_lists::among(&services, &plans, &settings).await
    };
    let short = services
        .iter()
        .filter(|service| long.iter().all(|(name, _)| name != *service));
    let mut links = Vec::from_iter(short.map(|service| (service.as_str(), link(service))));
    let all = Name::fixed(gateway::NAME);
    match &long[..] {
        [] => {}
        [(only, _)] => links.push((only.as_str(), link(&all))),
        _ => links.push((all.as_str(), link(&all))),
    }
    process::print(entry(args.client, links.into_iter())?)?;
    for (name, tokens) in &long {
        process::tell(format_args!(
            "The tools of \"{name}\" would take about {tokens} tokens of every conversation, so its entry is \
             \"gateway\", where an agent searches every service that it may use, and can run scripts. --direct gives \
             the entry that lists just these tools."
        ));
    }
    process::tell(format_args!("Add this to {}.", args.client.file()));
    let is_in_process = starts_it && own_flags.is_some();
    if settings.auth.is_some() && (!is_in_process || file_has_auth) {
        let how = if starts_it {
            "RPCGATE_API_KEY in the entry's env"
        } else {
            "the header `Authorization: Bearer KEY`"
        };
        process::tell(format_args!(
            "The gateway asks for an API key, so add {how}."
        ));
    }
    if !is_in_process {
        process::tell(format_args!("It needs the gateway running at {base}."));
    }
    Ok(ExitCode::SUCCESS)
}

/// Every client's entry for `service` of a gateway that listens at `address`.
pub fn entries(
    settings: &Settings,
    address: &ListenAddr,
    service: &str,
) -> Result<Vec<ClientEntry>, CliError> {
    let base = settings
        .public_url
        .as_ref()
        .map_or_else(|| url_under(settings, address), |url| Ok(url.base().into()))?;
    let of_client = |&client: &ClientApp| {
        let name = client
            .to_possible_value()
            .map(|name| name.get_name().to_owned())
            .unwrap_or_default();
        let entry = entry(
            client,
            [(service, Link::to_running(client, &base, service))].into_iter(),
        )?;
        Ok(ClientEntry {
            client: name,
            file: client.file(),
            entry,
        })
    };
    ClientApp::value_variants().iter().map(of_client).collect()
}

/// The text to put into `client`'s settings.
pub fn entry<'a>(
    client: ClientApp,
    links: impl Iterator<Item = (&'a str, Link)>,
) -> Result<String, CliError> {
    let program = std::env::current_exe()
        .map_err(|error| format!("cannot find this program's path: {error}"))?;
    let mut servers = Map::new();
    for (name, link) in links {
        let (kind, mut server) = match link {
            Link::Url(url) => ("http", json!({"url": url})),
            Link::Command(args) => (
                "stdio",
                json!({"command": absolute(&program)?, "args": args}),
            ),
        };
        if let (ClientApp::ClaudeCode | ClientApp::Vscode, Some(server)) =
            (client, server.as_object_mut())
        {
            server.shift_insert(0, "type".into(), kind.into());
        }
        servers.insert(name.into(), server);
    }
    Ok(match client {
        ClientApp::Codex => servers
            .iter()
            .map(|(name, server)| toml_table(name, server))
            .collect::<Vec<_>>()
            .join("\n\n"),
        ClientApp::Vscode => format!("{:#}", json!({"servers": servers})),
        _ => format!("{:#}", json!({"mcpServers": servers})),
    })
}

/// JSON's strings and lists of strings are valid TOML.
fn toml_table(name: &str, server: &Value) -> String {
    let lines = server
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("\n{key} = {value}"));
    format!("[mcp_servers.{name}]{}", lines.collect::<String>())
}

impl ClientApp {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => {
                "claude_desktop_config.json (Settings > Developer > Edit Config)"
            }
            Self::ClaudeCode => ".mcp.json in your project",
            Self::Cursor => "~/.cursor/mcp.json",
            Self::Vscode => ".vscode/mcp.json",
            Self::Codex => "~/.codex/config.toml",
            Self::HeroAgent => "the agent's MCP settings",
        }
    }
}

fn base_url(settings: &Settings) -> Result<String, CliError> {
    settings
        .public_url
        .as_ref()
        .map_or_else(|| local_url(settings), |url| Ok(url.base().into()))
}

/// Where a client on this machine finds the services.
pub fn local_url(settings: &Settings) -> Result<String, CliError> {
    url_under(settings, &preferred(settings.listen.0.iter()))
}

/// The one of `addresses` that most clients can use.
pub fn preferred<'a>(addresses: impl Iterator<Item = &'a ListenAddr>) -> ListenAddr {
    addresses
        .min_by_key(|address| matches!(address, ListenAddr::Unix(_)))
        .cloned()
        .unwrap_or_default()
}

/// A listener's address as a client can use it, with the scheme that `settings` give the listener.
pub fn url_under(settings: &Settings, address: &ListenAddr) -> Result<String, CliError> {
    let url = url_of(address)?;
    Ok(url
        .strip_prefix("http:")
        .filter(|_| settings.tls.is_some())
        .map_or_else(|| url.clone(), |rest| format!("https:{rest}")))
}

/// A listener's address, as a client in any folder can use it.
pub fn url_of(address: &ListenAddr) -> Result<String, CliError> {
    match address {
        ListenAddr::Tcp(address) if address.port() == 0 => {
            Err("a client needs a fixed port, not 0".into())
        }
        ListenAddr::Tcp(any) if any.ip().is_unspecified() => {
            Ok(format!("http://localhost:{}", any.port()))
        }
        ListenAddr::Tcp(_) => Ok(address.to_string()),
        ListenAddr::Unix(path) => Ok(format!("unix:{}", absolute(path)?)),
    }
}

/// The flags that give these settings in any folder, if there are such.
fn absolute_flags(
    flags: &ServeFlags,
    settings: &Settings,
) -> Result<Option<Vec<String>>, CliError> {
    if let Some(file) = flags.config_file() {
        return Ok(Some(vec!["--config".into(), absolute(file)?]));
    }
    let Some(service) = settings.services.values().next() else {
        return Ok(None);
    };
    let mut service = service.clone();
    service.anchor(
        &std::env::current_dir()
            .map_err(|error| format!("cannot find the current folder: {error}"))?,
    );
    let mut flags = Vec::from_iter(
        service
            .replicas()
            .iter()
            .map(BackendAddr::written)
            .flat_map(|url| ["--backend".into(), url]),
    );
    match &service.spec {
        Some(SpecSource::File(path)) if !path.exists() => {
            return Err(format!("--spec: there is no {}", path.display()).into());
        }
        Some(SpecSource::File(path)) => flags.extend(["--spec".into(), absolute(path)?]),
        Some(SpecSource::Url(url)) => flags.extend(["--spec".into(), url.to_string()]),
        None => {}
    }
    let params = service.params.and_then(|params| params.to_possible_value());
    let omitted = service
        .omitted
        .and_then(|omitted| omitted.to_possible_value());
    for (flag, value) in [("--params", params), ("--omitted", omitted)] {
        if let Some(value) = value {
            flags.extend([flag.into(), value.get_name().into()]);
        }
    }
    Ok(Some(flags))
}

fn absolute(path: &Path) -> Result<String, CliError> {
    let absolute = std::path::absolute(path)
        .ok()
        .and_then(|path| path.into_os_string().into_string().ok());
    Ok(absolute
        .ok_or_else(|| format!("{} cannot be written as an absolute path", path.display()))?)
}
