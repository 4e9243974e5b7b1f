//! Which parts of a service's settings are its credentials.
//!
//! An error can lose any word that might be one. A result must stay exact, so it loses only these: a tenant's name
//! in a header, or a network's in the URL, may well be in an honest answer.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, COOKIE, HeaderMap, PROXY_AUTHORIZATION};
use url::Url;

use crate::config::{BackendAddr, IdentityHeaders, ServiceSettings};
use crate::net::{Secrets, with_credentials};

/// A header, variable or query field whose name has one of these holds a credential.
const MARKS: [&str; 8] = ["key", "token", "secret", "auth", "pass", "credential", "signature", "session"];
/// One whose name ends so names something, however random it looks.
const LABELS: [&str; 12] =
    ["id", "version", "tenant", "account", "project", "agent", "host", "user", "url", "dir", "path", "file"];
const MIN_RANDOM_LENGTH: usize = 20;

/// The credentials in `settings`.
pub fn of(settings: &ServiceSettings, names: &IdentityHeaders) -> Secrets {
    let mut found = in_headers(&settings.headers, names);
    for replica in settings.replicas() {
        if let BackendAddr::Http(url) | BackendAddr::WebSocket(url) = replica {
            found.extend(in_headers(&with_credentials(url, &HeaderMap::new()), names));
            found.extend(in_url(url));
        }
    }
    let variables = settings.env.iter().filter(|(name, value)| is_credential(name, value));
    found.extend(variables.map(|(_, value)| value.clone()));
    found.extend(settings.oauth.as_ref().map(|oauth| oauth.client_secret.0.clone()));
    Secrets::whole(found)
}

fn in_headers(headers: &HeaderMap, names: &IdentityHeaders) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in headers.iter().filter(|(name, _)| !names.all().contains(name)) {
        let Ok(value) = value.to_str() else { continue };
        let (scheme, rest) = value.split_once(' ').unwrap_or(("", value));
        if name == COOKIE {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            found.extend(cookies.map(|(_, value)| value.trim().to_owned()));
        } else if name == AUTHORIZATION || name == PROXY_AUTHORIZATION || is_credential(name.as_str(), rest) {
            found.push(rest.trim().into());
        }
        if scheme.eq_ignore_ascii_case("basic") {
            let pair = BASE64_STANDARD.decode(rest.trim()).ok().and_then(|pair| String::from_utf8(pair).ok());
            found.extend(pair.and_then(|pair| Some(pair.split_once(':')?.1.to_owned())));
        }
    }
    found
}

fn in_url(url: &Url) -> Vec<String> {
    let fields = url.query_pairs().filter(|(name, value)| is_credential(name, value));
    let segments = url.path().split('/').filter(|segment| looks_random(segment));
    fields.map(|(_, value)| value.into_owned()).chain(segments.map(str::to_owned)).collect()
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let is_label = LABELS.iter().any(|label| name.ends_with(label));
    !is_label && (MARKS.iter().any(|mark| name.contains(mark)) || looks_random(value))
}

/// An address on a chain, or a path, looks random too but is no secret.
fn looks_random(value: &str) -> bool {
    value.len() >= MIN_RANDOM_LENGTH
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && !value.starts_with("0x")
        && !value.starts_with('/')
}
