//! The settings of the search for tools.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Authorities, Secret, WebUrl};

/// How tools are found.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    /// An endpoint that embeds texts, so that tools are found by their meaning too.
    pub embeddings: Option<EmbeddingSettings>,
}

/// An OpenAI-compatible endpoint for embeddings.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingSettings {
    /// The URL before `/embeddings`.
    pub base_url: WebUrl,
    /// The model's name.
    pub name: String,
    /// The key, if it needs one.
    pub api_key: Option<Secret>,
    /// Certificate authorities to trust for it, besides the system's.
    pub ca: Option<Authorities>,
}
