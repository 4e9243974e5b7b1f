//! The flags that several commands share, and the settings that they stand for.

use std::path::{Path, PathBuf};

use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use crate::config::{BackendAddr, ListenAddr, Name, OneOrMany, ServiceSettings, Settings, SpecSource};

const DEFAULT_CONFIG: &str = "rpcgate.toml";
const DEFAULT_SPECS_DIR: &str = "specs";
const DEFAULT_NAME: &str = "api";

// Addresses are taken as plain strings, because clap would repeat a bad one and it may hold a key.
#[derive(clap::Args, Default)]
pub struct ServeFlags {
    /// The settings file [default: ./rpcgate.toml if present, else the documents in ./specs]
    #[arg(long, value_name = "FILE", conflicts_with = "backend")]
    pub config: Option<PathBuf>,
    /// Where to listen, as HOST:PORT or unix:PATH; may be repeated [default: 127.0.0.1:9988]
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<ListenAddr>,
    /// Serve just this backend: http(s)://…, ws(s)://…, unix:PATH, tcp://HOST:PORT or ipc:PATH
    #[arg(long, value_name = "URL")]
    pub backend: Option<String>,
    /// The backend's OpenRPC document [default: ask the backend]
    #[arg(long, value_name = "FILE|URL", requires = "backend")]
    pub spec: Option<String>,
    /// The service's name [default: the name of the document's file, else api]
    #[arg(long, requires = "backend")]
    pub name: Option<Name>,
}

impl ServeFlags {
    /// The settings file in force, if there is one.
    pub fn config_file(&self) -> Option<&Path> {
        let default = Some(Path::new(DEFAULT_CONFIG)).filter(|path| self.backend.is_none() && path.exists());
        self.config.as_deref().or(default)
    }

    pub fn settings(&self) -> Result<Settings, String> {
        let mut settings = match (self.config_file(), &self.backend) {
            (Some(path), _) => Settings::load(path)?,
            (None, Some(backend)) => {
                Settings { services: [self.service(backend)?].into(), ..Settings::default() }
            }
            (None, None) => {
                let specs_dir = Some(PathBuf::from(DEFAULT_SPECS_DIR)).filter(|folder| folder.is_dir());
                Settings { specs_dir, ..Settings::default() }
            }
        };
        if !self.listen.is_empty() {
            settings.listen = OneOrMany(self.listen.clone());
        }
        Ok(settings)
    }

    fn service(&self, backend: &str) -> Result<(Name, ServiceSettings), String> {
        let backend: BackendAddr = backend.parse().map_err(|cause| format!("--backend: {cause}"))?;
        let spec =
            self.spec.as_deref().map(str::parse).transpose().map_err(|cause| format!("--spec: {cause}"))?;
        let name = self.name.clone().map_or_else(|| default_name(spec.as_ref()), Ok)?;
        let mut service =
            ServiceSettings { backend: Some(OneOrMany(vec![backend])), spec, ..ServiceSettings::default() };
        service.anchor(Path::new(""));
        Ok((name, service))
    }
}

/// The name of a service that has only its document to go by.
pub fn default_name(spec: Option<&SpecSource>) -> Result<Name, String> {
    match spec {
        Some(SpecSource::File(path)) => Name::of_file(path).or_else(|_| DEFAULT_NAME.parse()),
        _ => DEFAULT_NAME.parse(),
    }
}

#[derive(clap::Args)]
pub struct HeaderFlags {
    /// A header to call with, such as 'X-Hero-Context: 7'; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
}

impl HeaderFlags {
    pub fn parse(&self) -> Result<HeaderMap, String> {
        let parse = |line: &String| {
            let (name, value) = line.split_once(':')?;
            Some((
                name.trim().parse::<HeaderName>().ok()?,
                HeaderValue::from_bytes(value.trim().as_bytes()).ok()?,
            ))
        };
        self.headers
            .iter()
            .map(parse)
            .collect::<Option<_>>()
            .ok_or_else(|| "--header: expected 'Name: value'".into())
    }
}
