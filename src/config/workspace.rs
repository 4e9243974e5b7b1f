//! The settings of notes, messages and peers.

use std::collections::BTreeMap;

use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Authorities, Count, Interval, Size, WebUrl, values};

/// The `workspace` service, and the gateway as a peer.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    /// The gateway's name for agents and peers. The default is `rpcgate`.
    pub name: String,
    /// What its agent card says that it can do.
    pub description: String,
    /// Where each message to a user is posted too.
    pub webhook: Option<Contact>,
    /// How often a task may be handed on. The default is 4.
    pub max_hops: Count<0, 100>,
    /// The size of a note or message. The default is `16KiB`.
    pub max_note: Size,
    /// The notes of one caller. The default is 10000.
    pub max_notes: Count<0, 10_000_000>,
    /// The scopes whose notes `service_agent`'s model may read. The default is `["LOCAL"]`.
    pub model_scopes: Vec<Scope>,
}

impl Default for WorkspaceSettings {
    fn default() -> Self {
        Self {
            name: "rpcgate".into(),
            description:
                "Does tasks that are given in plain words, by calling the services behind it."
                    .into(),
            webhook: None,
            max_hops: Count(4),
            max_note: Size(16 << 10),
            max_notes: Count(10_000),
            model_scopes: vec![Scope::Local],
        }
    }
}

/// A server outside the gateway that is no backend: a peer, or the webhook.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Contact {
    /// Its URL. A peer's is the one before `/.well-known/agent-card.json`, or that of its card.
    pub url: WebUrl,
    /// Headers for every request, such as its credential.
    #[serde(default, deserialize_with = "values::headers")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: HeaderMap,
    /// Whether it is sent the caller's identity headers.
    #[serde(default)]
    pub forward_identity: bool,
    /// How long one request may take. The default is `30s`.
    pub timeout: Option<Interval>,
    /// Certificate authorities to trust for it, besides the system's.
    pub ca: Option<Authorities>,
}

/// Who can read a note: LOCAL is this caller, TEAM its context, and GLOBAL everyone on this gateway.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[allow(
    missing_docs,
    reason = "with none, the schema is a plain list of names"
)]
pub enum Scope {
    #[default]
    Local,
    Team,
    Global,
}
