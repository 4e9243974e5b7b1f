//! One address of a backend, behind its breaker.

use std::sync::Arc;

use hyper::HeaderMap;
use tokio::time::Instant;
use url::Url;

use super::breaker::{Breaker, Change};
use super::http::HttpBackend;
use super::stream::{Connector, Program, StreamBackend};
use super::{Request, Shared};
use crate::budget::Lease;
use crate::config::{BackendAddr, IdentityHeaders, Name, ServiceSettings};
use crate::jsonrpc::Outcome;
use crate::net::{Fault, HttpClient, Secrets, Target, Tracker};

pub enum Wire {
    Http(Box<HttpBackend>),
    Stream(Arc<StreamBackend>),
}

pub struct Replica {
    pub wire: Wire,
    breaker: Breaker,
    /// What the log calls it.
    label: String,
}

impl Replica {
    /// The replicas that the `settings` of the service `name` describe.
    pub fn all(
        name: &Name,
        settings: &ServiceSettings,
        names: &IdentityHeaders,
        shared: &Arc<Shared>,
    ) -> Vec<Self> {
        let (headers, path) = (&settings.headers, settings.path.as_deref().unwrap_or("/rpc"));
        let http = |url: Option<&Url>, connect: &dyn Fn(&HeaderMap) -> HttpClient| {
            Wire::Http(HttpBackend::new(shared, headers, Secrets::of(headers, url), names, connect).into())
        };
        let stream = |connector| Wire::Stream(StreamBackend::new(connector, shared).into());
        let wire_to = |address: &BackendAddr| match address {
            BackendAddr::Http(url) => {
                http(Some(url), &|headers| HttpClient::for_url(url, headers, &shared.trust))
            }
            BackendAddr::Unix(socket) => http(None, &|headers| HttpClient::for_socket(socket, path, headers)),
            BackendAddr::Tcp(url) => {
                stream(Connector::Socket(Target::Url(url.clone(), shared.trust.clone())))
            }
            BackendAddr::Ipc(socket) => stream(Connector::Socket(Target::Unix(socket.clone()))),
            BackendAddr::WebSocket(url) => stream(Connector::WebSocket(url.clone(), headers.clone())),
        };
        let addresses = settings.replicas().iter().map(|address| (address.to_string(), wire_to(address)));
        let program = (!settings.command.is_empty())
            .then(|| ("its program".into(), stream(Connector::Program(Program::new(settings).into()))));
        let replica = |(place, wire): (String, Wire)| Self {
            wire,
            breaker: Breaker::new(settings.breaker),
            label: format!("service \"{name}\": {place}"),
        };
        addresses.chain(program).map(replica).collect()
    }

    pub async fn send(
        &self,
        request: &Request<'_>,
        deadline: Instant,
        tracker: &Tracker,
        lease: &mut Lease,
    ) -> Result<Outcome, Fault> {
        if !request.is_probe {
            self.breaker.admit()?;
        }
        let sending = async {
            match &self.wire {
                Wire::Http(http) => http.send(request, tracker, lease).await,
                Wire::Stream(stream) => Box::pin(stream.send(request, tracker, lease)).await,
            }
        };
        let answer =
            tokio::time::timeout_at(deadline, sending).await.unwrap_or(Err(Fault::TimedOut(request.timeout)));
        // A probe can close the breaker but not open it, since some backends hang up on a method they lack.
        if answer.is_ok() || !request.is_probe {
            match self.breaker.record(answer.as_ref().err()) {
                Some(Change::Opened) => {
                    tracing::warn!("{} keeps failing, so calls to it are paused", self.label)
                }
                Some(Change::Closed) => tracing::info!("{} answers again", self.label),
                None => {}
            }
        }
        answer
    }
}
