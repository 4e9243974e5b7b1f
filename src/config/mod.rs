//! Typed settings. The doc comments on the fields become the settings' JSON Schema.

mod address;
mod auth;
mod defaults;
mod expand;
mod limits;
mod load;
mod oauth;
mod service;
mod tls;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

pub use address::{
    BackendAddr, ListenAddr, SocketMode, SpecSource, WebOrigin, WebUrl, display_url, is_confidential,
    is_loopback,
};
pub use auth::{AuthSettings, Claim, HeaderText, IdentityPart, KeyDigest, KeySettings, TrustedProxy};
pub use limits::{BreakerSettings, Count, Limits, Rate, Size};
pub use oauth::{ClientAuth, JwtSettings, OauthSettings};
pub use service::{Framing, MethodSettings, Omitted, ParamsMode, SchemaMode, ServiceLimits, ServiceSettings};
pub use tls::{Authorities, TlsSettings};
pub use values::{Interval, Name, OneOrMany, Patterns};

/// Settings for rpcgate. Every key is optional.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where to listen: `HOST:PORT` or `unix:PATH`. The default is `127.0.0.1:9988`.
    pub listen: OneOrMany<ListenAddr>,
    /// The permissions of Unix listeners, such as `"660"`. The default follows the umask.
    pub socket_mode: Option<SocketMode>,
    /// A certificate and key. With them, TCP listeners speak only TLS, with HTTP/2 or HTTP/1.1.
    pub tls: Option<TlsSettings>,
    /// The URL at which clients reach the gateway. Its host is accepted, and advertised URLs start with it.
    pub public_url: Option<WebUrl>,
    /// Host names to accept in the `Host` header, besides loopback and the host of `public_url`.
    pub allowed_hosts: Vec<String>,
    /// Origins whose web pages may call the gateway, such as `https://app.example.com`.
    pub allowed_origins: Vec<WebOrigin>,
    /// The folder for the signing key. The default is the user's state folder.
    pub state_dir: Option<PathBuf>,
    /// A folder of OpenRPC documents. Each with a usable `servers[0].url` is a service, named after its file.
    pub specs_dir: Option<PathBuf>,
    /// How often a slow call reports progress to a client that asked for it. The default is `2s`.
    pub heartbeat: Interval,
    /// The names of the headers that carry a caller's identity.
    pub identity_headers: IdentityHeaders,
    /// Who may call. Without it, the gateway listens only on loopback and Unix sockets.
    pub auth: Option<AuthSettings>,
    /// A log of every call and refusal.
    pub audit: Option<AuditSettings>,
    /// Bounds on what clients send, and on how long they take.
    pub limits: Limits,
    /// Settings for every service, those in `specs_dir` included. Keys about the backend are not allowed.
    pub defaults: ServiceSettings,
    /// The services, each served at `/mcp/NAME`.
    pub services: BTreeMap<Name, ServiceSettings>,
    /// Chosen tools of several services, each set served at `/mcp/NAME`.
    pub toolsets: BTreeMap<Name, ToolsetSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: OneOrMany(vec![ListenAddr::default()]),
            socket_mode: None,
            tls: None,
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            state_dir: None,
            specs_dir: None,
            heartbeat: Interval::seconds(2),
            identity_headers: IdentityHeaders::default(),
            auth: None,
            audit: None,
            limits: Limits::default(),
            defaults: ServiceSettings::default(),
            services: BTreeMap::new(),
            toolsets: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// The path of `public_url`, without a slash at its end.
    pub fn base_path(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.0.path().trim_end_matches('/'))
    }

    /// A listener's address, with the scheme that it speaks.
    pub fn url_of(&self, listener: &ListenAddr) -> String {
        match listener {
            ListenAddr::Tcp(address) if self.tls.is_some() => format!("https://{address}"),
            plain => plain.to_string(),
        }
    }

    /// `state_dir`, or the platform's place for a user's state.
    pub fn state_folder(&self) -> Option<PathBuf> {
        let under_home =
            if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
        self.state_dir.clone().or_else(|| {
            let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            Some(xdg.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("rpcgate"))
        })
    }
}

/// A log of every call and refusal, in JSON Lines.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditSettings {
    /// The file to append to.
    pub file: PathBuf,
    /// Whether to record each call's arguments, which may hold secrets.
    #[serde(default)]
    pub arguments: bool,
}

/// Chosen tools of several services on one endpoint, each named `SERVICE__TOOL`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsetSettings {
    /// For each service, patterns of the methods to take from it.
    pub tools: BTreeMap<Name, Patterns>,
    /// What a model should know about the set.
    pub description: Option<String>,
    /// Where these settings stand, for errors.
    #[serde(skip)]
    pub origin: String,
}

/// The names of the identity headers, the same towards clients and backends.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IdentityHeaders {
    /// The tenant. The default is `X-Hero-Context`.
    #[serde(deserialize_with = "values::header_name")]
    #[schemars(with = "String")]
    pub context: HeaderName,
    /// The comma-separated claims. The default is `X-Hero-Claims`.
    #[serde(deserialize_with = "values::header_name")]
    #[schemars(with = "String")]
    pub claims: HeaderName,
    /// The user. The default is `X-Hero-User`.
    #[serde(deserialize_with = "values::header_name")]
    #[schemars(with = "String")]
    pub user: HeaderName,
    /// The route by which the call came. The default is `X-Forwarded-Prefix`.
    #[serde(deserialize_with = "values::header_name")]
    #[schemars(with = "String")]
    pub prefix: HeaderName,
}

impl IdentityHeaders {
    /// Context, claims, user and prefix.
    pub fn all(&self) -> [&HeaderName; 4] {
        [&self.context, &self.claims, &self.user, &self.prefix]
    }
}

impl Default for IdentityHeaders {
    fn default() -> Self {
        Self {
            context: HeaderName::from_static("x-hero-context"),
            claims: HeaderName::from_static("x-hero-claims"),
            user: HeaderName::from_static("x-hero-user"),
            prefix: HeaderName::from_static("x-forwarded-prefix"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/config/rpcgate.schema.json");
        let schema = serde_json::to_string_pretty(&schemars::schema_for!(Settings)).unwrap() + "\n";
        if std::env::var_os("RPCGATE_UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &schema).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == schema,
            "run RPCGATE_UPDATE_SCHEMA=1 cargo test --lib"
        );
    }
}
