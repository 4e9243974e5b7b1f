//! From a request's headers and peer to its caller.

use std::collections::HashMap;
use std::net::IpAddr;

use aws_lc_rs::constant_time;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::Caller;
use super::caller::{claims_header, claims_in, header_of};
use super::jwt::Verifier;
use crate::config::{AuthSettings, HeaderText, IdentityHeaders, KeyDigest, Settings, TrustedProxy};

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

impl Peer {
    /// The address of a TCP peer.
    pub fn address(self) -> Option<IpAddr> {
        if let Self::Tcp(address) = self { Some(address.to_canonical()) } else { None }
    }
}

/// Why a request has no caller.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    /// There is no credential.
    #[error("An API key or token is needed, as `Authorization: Bearer KEY` or `X-Api-Key: KEY`")]
    Missing,
    /// The credential is not known.
    #[error("The API key or token is not valid")]
    Invalid,
    /// What is wrong with a JWT.
    #[error("The token {0}")]
    Token(&'static str),
    /// The issuer has not been reached yet.
    #[error("The token cannot be checked, since the gateway has not got the issuer's keys; its log says why")]
    NoKeys,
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
    tokens: Option<Verifier>,
    trusted_proxies: Vec<TrustedProxy>,
    /// What a trusted proxy is before it says whom it speaks for.
    proxy: Caller,
    anonymous: Option<Caller>,
    default_context: Option<HeaderValue>,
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
        Self {
            names: settings.identity_headers.clone(),
            rules: settings.auth.as_ref().map(|auth| Rules::new(auth, settings.base_path())),
        }
    }

    /// The caller behind `headers`, on the path `route`. A presented credential always counts before the peer does.
    pub async fn identify(&self, headers: &HeaderMap, peer: Peer, route: &str) -> Result<Caller, Rejection> {
        let Some(rules) = &self.rules else {
            return Ok(Caller { address: peer.address(), ..self.stated(headers)? });
        };
        let caller = match credential(headers)?.map(|credential| (credential, KeyDigest::of(credential))) {
            Some((credential, digest)) => match (rules.key(digest), &rules.tokens) {
                (Some(key), _) if key.may_assert => rules.asserted(&key.caller, self.stated(headers)?),
                (Some(key), _) => key.caller.clone(),
                (None, Some(tokens)) => match tokens.recall(&digest, route) {
                    Some(caller) => caller,
                    None => Box::pin(tokens.verify(credential, digest, route)).await?,
                },
                (None, None) => return Err(Rejection::Invalid),
            },
            None if rules.trusts(peer) => rules.asserted(&rules.proxy, self.stated(headers)?),
            None => rules.anonymous.clone().ok_or(Rejection::Missing)?,
        };
        Ok(Caller { address: peer.address(), ..caller })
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
    fn new(auth: &AuthSettings, base_path: &str) -> Self {
        let of_roles =
            |roles: &[String]| Vec::from_iter(roles.iter().filter_map(|role| auth.roles.get(role)).flatten());
        let or_default =
            |context: &Option<HeaderText>| context.clone().or_else(|| auth.default_context.clone());
        let mut keys: HashMap<_, Vec<Key>> = HashMap::new();
        for (name, key, digest) in auth.keys.iter().filter_map(|(name, key)| Some((name, key, key.digest()?)))
        {
            let caller = Caller::new(
                &format!("key {name}"),
                Some(key.user.as_ref().unwrap_or(name)),
                or_default(&key.context).as_ref(),
                key.claims.iter().chain(of_roles(&key.roles)),
                key.rate.or(auth.rate),
            );
            keys.entry(start_of(digest)).or_default().push(Key {
                digest,
                caller,
                may_assert: key.may_assert,
            });
        }
        let anonymous = auth.anonymous.as_ref().map(|guest| {
            let claims = guest.claims.iter().chain(of_roles(&guest.roles));
            Caller::new(
                "anonymous",
                None,
                or_default(&guest.context).as_ref(),
                claims,
                guest.rate.or(auth.rate),
            )
        });
        Self {
            keys,
            tokens: auth.jwt.as_ref().map(|jwt| Verifier::new(jwt, auth, base_path)),
            trusted_proxies: auth.trusted_proxies.clone(),
            proxy: Caller::new("proxy", None, None, [], auth.rate),
            anonymous,
            default_context: auth.default_context.clone().map(|context| context.0),
            list_claims: header_of(&auth.list_claims),
        }
    }

    fn key(&self, digest: KeyDigest) -> Option<&Key> {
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

    /// The caller whom the trusted `agent` says it speaks for.
    fn asserted(&self, agent: &Caller, mut stated: Caller) -> Caller {
        // An empty context would get past the default in a service's `headers`.
        for value in [&mut stated.context, &mut stated.claims, &mut stated.user] {
            value.take_if(|value| value.is_empty());
        }
        let has_user = stated.header_values().iter().any(Option::is_some);
        let claims =
            stated.claims.iter().flat_map(claims_in).filter(|claim| !claim.eq_ignore_ascii_case(ADMIN_CLAIM));
        let caller = Caller {
            claims: Some(claims_header(claims)),
            context: stated.context.or_else(|| self.default_context.clone()),
            owner: agent.owner.clone(),
            source_length: agent.source_length,
            list_claims: (!has_user).then(|| self.list_claims.clone()),
            rate: agent.rate,
            ..stated
        };
        if has_user { caller.one_of_many() } else { caller }
    }
}

fn start_of(digest: KeyDigest) -> [u8; 8] {
    digest.0.first_chunk().copied().unwrap_or_default()
}

/// The one key or token that the headers present. Two different ones, or another kind of credential, are not valid.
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
