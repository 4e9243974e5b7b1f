//! From a request's headers and peer to its caller.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use aws_lc_rs::constant_time;
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::Caller;
use super::caller::{claims_header, claims_in};
use crate::config::{AuthSettings, Claim, HeaderText, IdentityHeaders, KeyDigest, Settings, TrustedProxy};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// Only a credential can hold it.
const ADMIN_CLAIM: &[u8] = b"rpcgate.admin";

/// Where a request came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// A TCP connection from this address.
    Tcp(IpAddr),
    /// A Unix listener.
    Unix,
    /// The process's own stdin.
    Stdio,
}

/// Why a request has no caller.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    /// There is no credential.
    #[error("An API key is needed, as `Authorization: Bearer KEY` or `X-Api-Key: KEY`")]
    Missing,
    /// The credential is not known.
    #[error("The API key is not valid")]
    Invalid,
    /// Backends differ in which of two values they would read.
    #[error("The header {0} has two different values; send one")]
    Ambiguous(HeaderName),
}

/// Applies the settings' rules of identity.
pub struct Authenticator {
    names: IdentityHeaders,
    /// `None` without `[auth]`.
    rules: Option<Rules>,
}

struct Rules {
    /// By the start of the digest. How long that look-up takes says nothing about a key.
    keys: HashMap<[u8; 8], Vec<Key>>,
    trusted_proxies: Vec<TrustedProxy>,
    anonymous: Option<Caller>,
    list_claims: HeaderValue,
}

struct Key {
    digest: KeyDigest,
    caller: Caller,
    may_assert: bool,
}

impl Authenticator {
    /// The rules of `settings`.
    pub fn new(settings: &Settings) -> Self {
        Self { names: settings.identity_headers.clone(), rules: settings.auth.as_ref().map(Rules::new) }
    }

    /// The caller behind `headers`. A presented credential always counts before the peer does.
    pub fn identify(&self, headers: &HeaderMap, peer: Peer) -> Result<Caller, Rejection> {
        let Some(rules) = &self.rules else { return self.stated(headers) };
        match credential(headers)? {
            Some(credential) => match rules.key(credential).ok_or(Rejection::Invalid)? {
                key if key.may_assert => Ok(rules.asserted(&key.caller.owner, self.stated(headers)?)),
                key => Ok(key.caller.clone()),
            },
            None if rules.trusts(peer) => Ok(rules.asserted(b"proxy\n", self.stated(headers)?)),
            None => rules.anonymous.clone().ok_or(Rejection::Missing),
        }
    }

    /// The identity that the headers state, unchanged.
    fn stated(&self, headers: &HeaderMap) -> Result<Caller, Rejection> {
        let claims = headers.get_all(&self.names.claims);
        let claims = match claims.iter().nth(1) {
            Some(_) => Some(claims_header(claims.iter().map(HeaderValue::as_bytes))),
            None => claims.iter().next().cloned(),
        };
        let (context, user) =
            (single_value(headers, &self.names.context)?, single_value(headers, &self.names.user)?);
        Ok(Caller { context: context.cloned(), claims, user: user.cloned(), ..Caller::default() })
    }
}

impl Rules {
    fn new(auth: &AuthSettings) -> Self {
        let fixed = |source: String,
                     user: Option<&HeaderText>,
                     context: &Option<HeaderText>,
                     claims: &[Claim],
                     roles: &[String]| {
            let of_roles = roles.iter().filter_map(|role| auth.roles.get(role)).flatten();
            Caller {
                context: context.as_ref().map(|context| context.0.clone()),
                claims: Some(header_of(claims.iter().chain(of_roles))),
                user: user.map(|user| user.0.clone()),
                source_length: source.len(),
                owner: source.into(),
                list_claims: None,
            }
        };
        let mut keys: HashMap<_, Vec<Key>> = HashMap::new();
        for (name, key, digest) in auth.keys.iter().filter_map(|(name, key)| Some((name, key, key.digest()?)))
        {
            let user = key.user.as_ref().unwrap_or(name);
            let caller = fixed(format!("key {name}\n"), Some(user), &key.context, &key.claims, &key.roles);
            keys.entry(start_of(digest)).or_default().push(Key {
                digest,
                caller,
                may_assert: key.may_assert,
            });
        }
        let anonymous = auth.anonymous.as_ref();
        Self {
            keys,
            trusted_proxies: auth.trusted_proxies.clone(),
            anonymous: anonymous
                .map(|guest| fixed("anonymous\n".into(), None, &guest.context, &guest.claims, &guest.roles)),
            list_claims: header_of(&auth.list_claims),
        }
    }

    fn key(&self, credential: &[u8]) -> Option<&Key> {
        let digest = KeyDigest::of(credential);
        let is_same = |key: &&Key| constant_time::verify_slices_are_equal(&key.digest.0, &digest.0).is_ok();
        self.keys.get(&start_of(digest))?.iter().find(is_same)
    }

    fn trusts(&self, peer: Peer) -> bool {
        self.trusted_proxies.iter().any(|proxy| match (proxy, peer) {
            (TrustedProxy::Network(network), Peer::Tcp(address)) => network.contains(&address.to_canonical()),
            (TrustedProxy::Unix, Peer::Unix) => true,
            _ => false,
        })
    }

    /// The caller whom the trusted `source` says it speaks for.
    fn asserted(&self, source: &[u8], mut stated: Caller) -> Caller {
        // An empty context would get past the default in a service's `headers`.
        for value in [&mut stated.context, &mut stated.claims, &mut stated.user] {
            value.take_if(|value| value.is_empty());
        }
        let has_user = stated.header_values().iter().any(Option::is_some);
        let mut owner = source.to_vec();
        // No header holds a line break, so no two callers join to the same bytes.
        for part in [&stated.user, &stated.context].into_iter().filter(|_| has_user) {
            owner.extend(part.iter().flat_map(HeaderValue::as_bytes).chain(b"\n"));
        }
        let claims =
            stated.claims.iter().flat_map(claims_in).filter(|claim| !claim.eq_ignore_ascii_case(ADMIN_CLAIM));
        Caller {
            claims: Some(claims_header(claims)),
            owner: Bytes::from(owner),
            source_length: source.len(),
            list_claims: (!has_user).then(|| self.list_claims.clone()),
            ..stated
        }
    }
}

fn start_of(digest: KeyDigest) -> [u8; 8] {
    digest.0.first_chunk().copied().unwrap_or_default()
}

fn header_of<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> HeaderValue {
    claims_header(BTreeSet::from_iter(claims).into_iter().map(|claim| claim.as_str().as_bytes()))
}

/// The one key that the headers present. Two different ones, or another kind of credential, are not valid.
fn credential(headers: &HeaderMap) -> Result<Option<&[u8]>, Rejection> {
    let bearers = headers.get_all(AUTHORIZATION).into_iter().map(|value| {
        let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
    });
    let mut presented =
        bearers.chain(headers.get_all(API_KEY).into_iter().map(|value| Some(value.as_bytes())));
    match presented.next() {
        None => Ok(None),
        Some(Some(first)) if presented.all(|other| other == Some(first)) => Ok(Some(first)),
        Some(_) => Err(Rejection::Invalid),
    }
}

/// The value of a header that may be repeated only with the same value.
pub fn single_value<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Option<&'a HeaderValue>, Rejection> {
    let mut values = headers.get_all(name).iter();
    let first = values.next();
    if values.all(|value| Some(value) == first) { Ok(first) } else { Err(Rejection::Ambiguous(name.clone())) }
}
