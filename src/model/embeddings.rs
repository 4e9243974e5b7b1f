//! Asking an OpenAI-compatible endpoint for embeddings.

use std::time::Duration;

use hyper::HeaderMap;
use serde::Deserialize;
use serde_json::json;

use super::{ModelError, wire};
use crate::config::EmbeddingSettings;
use crate::net::{Fault, Secrets, Trust, WebClient};

const MAX_REPLY_BYTES: usize = 16 << 20;

/// One endpoint.
pub struct Embedder {
    name: String,
    client: WebClient,
    secrets: Secrets,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// The endpoint of `settings`.
    pub fn new(settings: &EmbeddingSettings) -> Result<Self, ModelError> {
        let (url, headers) = wire::embeddings_endpoint(settings)?;
        Ok(Self {
            name: settings.name.clone(),
            client: WebClient::new(
                &url,
                &headers,
                &Trust::new(settings.ca.as_ref()),
                MAX_REPLY_BYTES,
            ),
            secrets: Secrets::of(&headers, Some(&url)),
        })
    }

    /// The embedding of each of `texts`, in their order.
    pub async fn embed(
        &self,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vec<f32>>, ModelError> {
        let client = WebClient {
            timeout,
            ..self.client.clone()
        };
        let request = json!({"model": self.name, "input": texts}).to_string();
        let response = client.post(&HeaderMap::new(), request).await;
        let response = response.map_err(|failure| ModelError::Unanswered(failure.fault))?;
        let excerpt = || self.secrets.excerpt(&response.body);
        if !response.status.is_success() {
            return Err(ModelError::Unanswered(Fault::Status(
                response.status,
                excerpt(),
            )));
        }
        let reply = serde_json::from_slice::<Reply>(&response.body).ok();
        let is_whole = |reply: &Reply| {
            reply.data.len() == texts.len()
                && reply
                    .data
                    .iter()
                    .all(|item| item.embedding.iter().any(|part| *part != 0.0))
        };
        let mut items = reply
            .filter(is_whole)
            .ok_or_else(|| ModelError::OtherApi(excerpt()))?
            .data;
        items.sort_by_key(|item| item.index);
        Ok(items.into_iter().map(|item| item.embedding).collect())
    }
}
