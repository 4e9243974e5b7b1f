//! Where a request may come from: the checks of `Host`, `Origin` and proxies' headers, and CORS.

use hyper::header::{self, HOST, HeaderName, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use url::Url;

use super::Surface;
use super::body::{self, Response};
use crate::builtin::router;
use crate::config::{HOW_TO_ADD_AUTH, Settings, is_loopback};
use crate::identity::{PeerAddr, Presented};
use crate::support::text;

/// The headers that a proxy adds.
static PROXY_HEADERS: [HeaderName; 8] = [
    header::VIA,
    HeaderName::from_static("x-forwarded-host"),
    HeaderName::from_static("x-forwarded-proto"),
    header::FORWARDED,
    HeaderName::from_static("x-forwarded-for"),
    HeaderName::from_static("x-real-ip"),
    HeaderName::from_static("cf-connecting-ip"),
    HeaderName::from_static("true-client-ip"),
];

/// Why a request is turned away for where it comes from.
#[derive(Debug, thiserror::Error)]
pub enum Barred {
    #[error("The Host {0} is not allowed; set public_url or add it to allowed_hosts")]
    Host(String),
    #[error("The Origin {0} is not allowed; add it to allowed_origins")]
    Origin(String),
    #[error(
        "The request {0}, and without [auth] its sender could call as any user. {HOW_TO_ADD_AUTH}"
    )]
    Proxied(String),
}

/// Whether `path` leads to management.
pub fn is_management(path: &str) -> bool {
    let is_below = |rest: &str| {
        rest.strip_prefix(router::NAME)
            .is_some_and(|rest| rest.starts_with('/'))
    };
    path == "/rpc"
        || path.strip_prefix("/mcp/") == Some(router::NAME)
        || path.strip_prefix('/').is_some_and(is_below)
}

/// The settings' rules on hosts and origins.
pub struct Guard<'a>(pub &'a Settings);

impl Guard<'_> {
    /// Keeps a page from using a gateway on its visitor's machine or network.
    pub fn check(
        &self,
        head: &Parts,
        presented: Presented<'_>,
        surface: Surface,
    ) -> Result<(), Barred> {
        let Settings {
            auth,
            public_url,
            allowed_hosts,
            ..
        } = self.0;
        let takes_any_host = || {
            // A browser cannot reach a Unix socket, and other clients make up a Host for it. Scrapers use addresses.
            presented.peer == PeerAddr::Unix
                || surface == Surface::Operations
                // A page has no credential, so a gateway with just a key works under any name.
                || (auth.is_some() && public_url.is_none() && allowed_hosts.is_empty() && presented.has_credential())
        };
        if let Some(host) = hosts(head).find(|host| !self.allows_host(host) && !takes_any_host()) {
            return Err(Barred::Host(text::excerpt(host)));
        }
        // The dashboard works under any name that the gateway does. Management needs a credential anyway.
        let is_own_page = |origin: &HeaderValue| {
            let authority = origin
                .to_str()
                .ok()
                .and_then(|origin| Some(origin.split_once("://")?.1.as_bytes()));
            is_management(presented.route) && hosts(head).any(|host| Some(host) == authority)
        };
        match head
            .headers
            .get_all(ORIGIN)
            .iter()
            .find(|origin| !self.allows_origin(origin) && !is_own_page(origin))
        {
            Some(origin) => Err(Barred::Origin(text::excerpt(origin))),
            None => Ok(()),
        }
    }

    /// Without `[auth]` a caller is whoever it says, so it must be on this machine.
    pub fn check_local(&self, head: &Parts, peer: PeerAddr) -> Result<(), Barred> {
        let names = &self.0.identity_headers;
        let is_remote = |host: &[u8]| {
            !std::str::from_utf8(host)
                .map(without_port)
                .is_ok_and(is_loopback)
        };
        let states_identity = || {
            [&names.context, &names.claims, &names.user]
                .iter()
                .any(|name| head.headers.contains_key(*name))
        };
        let sign = if let Some(name) = head
            .headers
            .keys()
            .find(|name| PROXY_HEADERS.contains(name))
        {
            format!("came through a proxy ({name})")
        } else if !self.0.allowed_hosts.is_empty()
            && peer != PeerAddr::Unix
            && hosts(head).any(is_remote)
            && states_identity()
        {
            "states an identity under a Host beyond loopback".into()
        } else if head.version == hyper::Version::HTTP_10 && states_identity() {
            // A bare `proxy_pass` of nginx gives no other sign.
            "states an identity over HTTP/1.0, as from behind a proxy".into()
        } else {
            return Ok(());
        };
        Err(Barred::Proxied(sign))
    }

    /// The answer to a listed origin's question whether it may send a request. It needs no credential.
    pub fn preflight(&self, head: &Parts) -> Option<Response> {
        (head.method == Method::OPTIONS)
            .then(|| self.listed_origin(head))
            .flatten()?;
        let mut response = body::empty(StatusCode::NO_CONTENT);
        let headers = response.headers_mut();
        headers.insert(
            header::ACCESS_CONTROL_ALLOW_METHODS,
            head.headers
                .get(header::ACCESS_CONTROL_REQUEST_METHOD)?
                .clone(),
        );
        let wanted = head.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
        headers.extend(wanted.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
        headers.insert(header::ACCESS_CONTROL_MAX_AGE, 600.into());
        Some(response)
    }

    /// Lets a listed origin's page read `response`.
    pub fn share(&self, head: &Parts, response: &mut Response) {
        if self.0.allowed_origins.is_empty() {
            return;
        }
        let headers = response.headers_mut();
        headers.append(header::VARY, ORIGIN.into());
        if let Some(origin) = self.listed_origin(head) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after");
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
    }

    fn listed_origin<'a>(&self, head: &'a Parts) -> Option<&'a HeaderValue> {
        head.headers
            .get(ORIGIN)
            .filter(|origin| self.is_listed(origin))
    }

    fn is_listed(&self, origin: &HeaderValue) -> bool {
        self.0
            .allowed_origins
            .iter()
            .any(|listed| origin == &listed.0)
    }

    fn allows_host(&self, host: &[u8]) -> bool {
        let own = self.0.public_url.as_ref().and_then(|url| url.0.host_str());
        let mut known = self
            .0
            .allowed_hosts
            .iter()
            .map(|host| without_port(host))
            .chain(own);
        std::str::from_utf8(host)
            .map(without_port)
            .is_ok_and(|host| {
                is_loopback(host) || known.any(|known| known.eq_ignore_ascii_case(host))
            })
    }

    fn allows_origin(&self, origin: &HeaderValue) -> bool {
        let url = origin
            .to_str()
            .ok()
            .and_then(|origin| Url::parse(origin).ok());
        self.is_listed(origin)
            || url.is_some_and(|url| {
                url.host_str().is_some_and(is_loopback)
                    || self
                        .0
                        .public_url
                        .as_ref()
                        .is_some_and(|own| own.0.origin() == url.origin())
            })
    }
}

/// The URL under which the client knows the gateway.
pub fn base_url(settings: &Settings, head: &Parts) -> String {
    settings
        .public_url
        .as_ref()
        .map(|url| url.base().into())
        .unwrap_or_else(|| {
            let host = hosts(head)
                .next()
                .map(String::from_utf8_lossy)
                .unwrap_or_default();
            let scheme = if settings.tls.is_some() {
                "https"
            } else {
                "http"
            };
            let url = Url::parse(&format!("{scheme}://{host}"));
            url.map_or_else(
                |_| "http://localhost".into(),
                |url| url.origin().ascii_serialization(),
            )
        })
}

/// Each host that a request names. HTTP/2 has it in the target.
pub fn hosts(head: &Parts) -> impl Iterator<Item = &[u8]> {
    let in_target = head
        .uri
        .authority()
        .map(|authority| authority.as_str().as_bytes());
    in_target.into_iter().chain(
        head.headers
            .get_all(HOST)
            .into_iter()
            .map(HeaderValue::as_bytes),
    )
}

fn without_port(host: &str) -> &str {
    host.rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
        .map_or(host, |(host, _)| host)
}
