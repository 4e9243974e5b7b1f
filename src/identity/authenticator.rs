//! From a request's headers and peer to its caller.

use std::collections::HashMap;
use std::net::IpAddr;

use aws_lc_rs::constant_time;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::caller::{ADMIN_CLAIM, claims_header, claims_in, header_of};
use super::jwt::Verifier;
use super::{Caller, ResumableIdentity};
use crate::config::{AuthSettings, HeaderText, IdentityHeaders, KeyDigest, Settings, TrustedProxy};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

/// Whether `route` leads to the `router` service.
pub fn is_management(route: &str) -> bool {
    matches!(route, "/rpc" | "/mcp/router") || route.starts_with("/router/")
}

/// What a request brings that says who sent it.
#[derive(Clone, Copy)]
pub struct Presented<'a> {
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// Where it came from.
    pub peer: PeerAddr,
    /// Its path.
    pub route: &'a str,
}

impl Presented<'_> {
    /// Whether it has a credential, good or bad.
    pub fn has_credential(&self) -> bool {
        self.headers.contains_key(AUTHORIZATION) || self.headers.contains_key(API_KEY)
    }
}

/// Where a request came from.
#[derive(Clone, Copy, PartialEq)]
pub enum PeerAddr {
    /// A TCP connection from this address.
    Tcp(IpAddr),
    /// A Unix listener.
    Unix,
    /// The process's own stdin.
    Stdio,
}

impl PeerAddr {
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
    admin_tokens: Vec<KeyDigest>,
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
    /// The rules of `settings`, in place of `previous`.
    pub fn new(settings: &Settings, previous: Option<&Self>) -> Self {
        let tokens = previous.and_then(|previous| previous.rules.as_ref()?.tokens.as_ref());
        let admin_tokens = settings.admin_token.iter().chain(&settings.passing_token);
        Self {
            names: settings.identity_headers.clone(),
            admin_tokens: admin_tokens.map(|token| KeyDigest::of(token.0.trim().as_bytes())).collect(),
            rules: settings.auth.as_ref().map(|auth| Rules::new(auth, settings.base_path(), tokens)),
        }
    }

    /// The caller behind a request. A presented credential always counts before the peer does.
    pub async fn identify(
        &self,
        Presented { headers, peer, route }: Presented<'_>,
    ) -> Result<Caller, Rejection> {
        let is_admin_token = |token: &KeyDigest| {
            credential(headers)
                .ok()
                .flatten()
                .is_some_and(|credential| is_same(token, &KeyDigest::of(credential)))
        };
        // The admin token is no identity for a backend.
        if (is_management(route) || route == "/metrics") && self.admin_tokens.iter().any(is_admin_token) {
            return Ok(Caller {
                is_admin: true,
                address: peer.address(),
                ..Caller::new(Caller::ADMIN_TOKEN, None, None, [], None)
            });
        }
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

    /// What can stand for `caller` later. There is nothing for one that came by a token or by assertion.
    pub fn resumable_identity(&self, caller: &Caller) -> Option<ResumableIdentity> {
        let Some(rules) = &self.rules else { return Some(ResumableIdentity::stated_by(caller)) };
        let key = rules.key_of(caller.source()?, false)?;
        Some(ResumableIdentity::Key {
            source: caller.source()?.into(),
            fingerprint: ResumableIdentity::fingerprint(&key.digest),
        })
    }

    /// The caller that `resumable_identity` stands for now, if it still holds.
    pub fn redeem(&self, resumable_identity: &ResumableIdentity) -> Option<Caller> {
        match (resumable_identity, &self.rules) {
            (ResumableIdentity::Stated(values), None) => Some(ResumableIdentity::stated_caller(values)),
            (ResumableIdentity::Key { source, fingerprint }, Some(rules)) => rules
                .key_of(source, false)
                .filter(|key| ResumableIdentity::fingerprint(&key.digest) == *fingerprint)
                .map(|key| key.caller.clone()),
            _ => None,
        }
    }

    /// What stands for the key, issuer or trust that has let `caller` in, as long as these rules have it.
    pub fn credential_fingerprint(&self, caller: &Caller) -> Option<String> {
        let rules = self.rules.as_ref()?;
        match caller.source()? {
            Caller::TOKEN => Some(rules.tokens.as_ref()?.issuer().into()),
            Caller::PROXY => {
                rules.trusts(caller.address.map_or(PeerAddr::Unix, PeerAddr::Tcp)).then(String::new)
            }
            source => Some(ResumableIdentity::fingerprint(&rules.key_of(source, true)?.digest)),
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
    fn new(auth: &AuthSettings, base_path: &str, tokens: Option<&Verifier>) -> Self {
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
                caller: Caller { is_sole: key.is_sole, ..caller },
                may_assert: key.may_assert,
            });
        }
        let anonymous = auth.anonymous.as_ref().map(|guest| {
            let claims = guest.claims.iter().chain(of_roles(&guest.roles));
            Caller::new(
                Caller::ANONYMOUS,
                None,
                or_default(&guest.context).as_ref(),
                claims,
                guest.rate.or(auth.rate),
            )
        });
        Self {
            keys,
            tokens: auth.jwt.as_ref().map(|jwt| Verifier::new(jwt, auth, base_path, tokens)),
            trusted_proxies: auth.trusted_proxies.clone(),
            proxy: Caller::new(Caller::PROXY, None, None, [], auth.rate),
            anonymous,
            default_context: auth.default_context.clone().map(|context| context.0),
            list_claims: header_of(&auth.list_claims),
        }
    }

    fn key(&self, digest: KeyDigest) -> Option<&Key> {
        self.keys.get(&start_of(digest))?.iter().find(|key| is_same(&key.digest, &digest))
    }

    fn key_of(&self, source: &str, may_assert: bool) -> Option<&Key> {
        self.keys
            .values()
            .flatten()
            .find(|key| key.may_assert == may_assert && key.caller.source() == Some(source))
    }

    fn trusts(&self, peer: PeerAddr) -> bool {
        self.trusted_proxies.iter().any(|proxy| match (proxy, peer) {
            (TrustedProxy::Network(network), PeerAddr::Tcp(address)) => {
                network.contains(&address.to_canonical())
            }
            (TrustedProxy::Unix, PeerAddr::Unix) => true,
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
        let claims = stated
            .claims
            .iter()
            .flat_map(claims_in)
            .filter(|claim| !claim.eq_ignore_ascii_case(ADMIN_CLAIM.as_bytes()));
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

fn is_same(known: &KeyDigest, presented: &KeyDigest) -> bool {
    constant_time::verify_slices_are_equal(&known.0, &presented.0).is_ok()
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
