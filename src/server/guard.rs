//! The checks of `Host` and `Origin`, which keep web pages from using a gateway on their visitor's machine.

use std::future::{Ready, ready};
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::Either;
use hyper::header::{HOST, HeaderValue, ORIGIN};
use hyper::{Request, StatusCode};
use tower::Service;
use url::{Origin, Url};

use super::HttpServer;
use super::body::{Refusal, Response};
use super::routes::is_probe;
use crate::config::Settings;
use crate::text;

/// The hosts and the origin to accept besides loopback.
pub struct Guard {
    hosts: Vec<String>,
    origin: Option<Origin>,
}

impl Guard {
    pub fn new(settings: &Settings) -> Self {
        let public_url = settings.public_url.as_ref().map(|url| &url.0);
        let hosts =
            settings.allowed_hosts.iter().map(String::as_str).chain(public_url.and_then(Url::host_str));
        Self {
            hosts: hosts.map(|host| without_port(host).into()).collect(),
            origin: public_url.map(Url::origin),
        }
    }

    fn check<B>(&self, request: &Request<B>, checks_host: bool) -> Result<(), Refusal> {
        let refuse = |what: &str, value: &HeaderValue, remedy: &str| {
            Err(Refusal::new(
                StatusCode::FORBIDDEN,
                format!("The {what} {} is not allowed{remedy}", text::excerpt(value)),
            ))
        };
        let headers = request.headers();
        if let Some(host) = headers.get_all(HOST).iter().find(|host| checks_host && !self.allows_host(host)) {
            return refuse("Host", host, "; set public_url or add it to allowed_hosts");
        }
        match headers.get_all(ORIGIN).iter().find(|origin| !self.allows_origin(origin)) {
            Some(origin) => refuse("Origin", origin, "; only loopback and public_url are"),
            None => Ok(()),
        }
    }

    fn allows_host(&self, host: &HeaderValue) -> bool {
        let host = host.to_str().map(without_port);
        host.is_ok_and(|host| {
            is_loopback(host) || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
        })
    }

    fn allows_origin(&self, origin: &HeaderValue) -> bool {
        let url = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
        url.is_some_and(|url| url.host_str().is_some_and(is_loopback) || Some(url.origin()) == self.origin)
    }
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(host, |(host, _)| host)
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// A service behind the guard.
#[derive(Clone)]
pub struct Guarded<S> {
    pub inner: S,
    pub checks_host: bool,
    pub server: Arc<HttpServer>,
}

impl<B, S: Service<Request<B>, Response = Response>> Service<Request<B>> for Guarded<S> {
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        match self.server.guard.check(&request, self.checks_host) {
            Err(refusal) if !is_probe(request.uri().path()) => Either::Right(ready(Ok(refusal.into()))),
            _ => Either::Left(self.inner.call(request)),
        }
    }
}
