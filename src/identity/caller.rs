//! A caller's identity.

use std::collections::BTreeSet;
use std::net::IpAddr;

use bytes::Bytes;
use hyper::header::HeaderValue;
use serde_json::Value;

use crate::config::{Claim, HeaderText, IdentityPart, Rate};

/// The claim for management. Only a credential can hold it.
pub const ADMIN_CLAIM: &str = "rpcgate.admin";

/// A caller's identity, as backends are told of it and as policy sees it.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    pub(super) context: Option<HeaderValue>,
    pub(super) claims: Option<HeaderValue>,
    pub(super) user: Option<HeaderValue>,
    /// The credential's source, then the user and context. Empty without `[auth]`, where anyone can be anyone.
    pub(super) owner: Bytes,
    /// The start of `owner` that stands for the credential alone.
    pub(super) source_length: usize,
    /// For an agent that has no user yet: the claims by which it lists tools.
    pub(super) list_claims: Option<HeaderValue>,
    /// Whether a credential of its own lets it manage the gateway.
    pub(super) is_admin: bool,
    /// Whether it has the one key of a gateway without `[auth]`.
    pub(super) is_sole: bool,
    /// How often it may call.
    pub rate: Option<Rate>,
    /// The other end of its TCP connection.
    pub address: Option<IpAddr>,
}

impl Caller {
    /// The source of every caller with a JWT.
    pub(super) const TOKEN: &str = "jwt";

    /// The source of every caller for whom a trusted proxy speaks.
    pub(super) const PROXY: &str = "proxy";

    /// The source of whoever has the admin token.
    pub(super) const ADMIN_TOKEN: &str = "admin token";

    /// The source of every caller without a credential.
    pub(super) const ANONYMOUS: &str = "anonymous";

    /// The one caller whom the credential `source` stands for.
    pub(super) fn new<'a>(
        source: &str,
        user: Option<&HeaderText>,
        context: Option<&HeaderText>,
        claims: impl IntoIterator<Item = &'a Claim>,
        rate: Option<Rate>,
    ) -> Self {
        let claims = header_of(claims);
        Self {
            is_admin: source != Self::ANONYMOUS
                && claims_in(&claims).any(|claim| claim == ADMIN_CLAIM.as_bytes()),
            context: context.map(|context| context.0.clone()),
            claims: Some(claims),
            user: user.map(|user| user.0.clone()),
            owner: format!("{source}\n").into(),
            source_length: source.len() + 1,
            rate,
            ..Self::default()
        }
    }

    /// The same, where its source stands for many callers who differ in user and context.
    pub(super) fn one_of_many(self) -> Self {
        let mut owner = self.owner.to_vec();
        // No header holds a line break, so no two callers join to the same bytes.
        for part in [&self.user, &self.context] {
            owner.extend(part.iter().flat_map(HeaderValue::as_bytes).chain(b"\n"));
        }
        Self { owner: owner.into(), ..self }
    }

    /// What let it in: `key NAME`, `jwt`, `proxy` or `anonymous`. Nothing did without `[auth]`.
    pub fn source(&self) -> Option<&str> {
        std::str::from_utf8(self.owner.get(..self.source_length.checked_sub(1)?)?).ok()
    }

    /// Whether it may manage the gateway.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// Whether it came with the admin token, and so is no one to a backend.
    pub fn is_admin_token(&self) -> bool {
        self.source() == Some(Self::ADMIN_TOKEN)
    }

    /// Whether `[auth]` let it in with nothing to show.
    pub fn is_anonymous(&self) -> bool {
        self.source() == Some(Self::ANONYMOUS)
    }

    /// Whether it came with a JWT, and so can go and get one with more scopes.
    pub fn has_token(&self) -> bool {
        self.source() == Some(Self::TOKEN)
    }

    /// The values of the context, claims and user headers.
    pub fn header_values(&self) -> [Option<&HeaderValue>; 3] {
        [&self.context, &self.claims, &self.user].map(Option::as_ref)
    }

    /// Whether `[auth]` let it in, so that what it is shown is not for everyone.
    pub fn is_authenticated(&self) -> bool {
        !self.owner.is_empty()
    }

    /// What tells this caller's sessions, streams and calls from everyone else's.
    pub fn owner(&self) -> &Bytes {
        &self.owner
    }

    /// What tells what it stores from what anyone else does: its credential's source, its user and its context.
    pub fn storage_owner(&self) -> String {
        let [user, context] = [&self.user, &self.context].map(|part| part.as_ref().map(lossless));
        serde_json::json!([self.source(), user, context]).to_string()
    }

    /// The source, user and context that `storage_owner` was made of.
    pub fn parts_of(storage_owner: &str) -> [Option<String>; 3] {
        serde_json::from_str(storage_owner).unwrap_or_default()
    }

    /// Its context, as text that is empty without one.
    pub fn tenant(&self) -> String {
        self.context.as_ref().map(lossless).unwrap_or_default()
    }

    /// The owners whose sessions it may use: itself, and its agent, which opens one before it has a user.
    pub fn session_owners(&self) -> impl Iterator<Item = &[u8]> {
        let agent = self.owner.get(..self.source_length).filter(|agent| agent.len() < self.owner.len());
        [Some(&self.owner[..]), agent].into_iter().flatten()
    }

    /// The JSON of one part, if the caller has it.
    pub fn part(&self, part: IdentityPart) -> Option<Value> {
        fn text(bytes: &[u8]) -> Option<&str> {
            std::str::from_utf8(bytes).ok().filter(|text| !text.is_empty())
        }
        match part {
            IdentityPart::Context => text(self.context.as_ref()?.as_bytes()).map(Value::from),
            IdentityPart::User => text(self.user.as_ref()?.as_bytes()).map(Value::from),
            IdentityPart::Claims => Some(claims_in(self.claims.as_ref()?).filter_map(text).collect()),
        }
    }
}

/// A header's text. Other bytes are escaped after a line break, which no header holds.
fn lossless(value: &HeaderValue) -> String {
    let bytes = value.as_bytes();
    std::str::from_utf8(bytes).map_or_else(|_| format!("\n{}", bytes.escape_ascii()), str::to_owned)
}

/// The claims in the value of a claims header.
pub fn claims_in(header: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    let words = header.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    words.filter(|claim| !claim.is_empty() && *claim != Claim::NONE.as_bytes())
}

/// The value of a claims header with each of `claims` once, in order.
pub fn header_of<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> HeaderValue {
    claims_header(BTreeSet::from_iter(claims).into_iter().map(|claim| claim.as_str().as_bytes()))
}

/// The value of a claims header that is never empty.
pub fn claims_header<'a>(claims: impl IntoIterator<Item = &'a [u8]>) -> HeaderValue {
    let value = HeaderValue::from_bytes(&Vec::from_iter(claims).join(&b','));
    value.ok().filter(|value| !value.is_empty()).unwrap_or(HeaderValue::from_static(Claim::NONE))
}
