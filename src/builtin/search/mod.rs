//! Finding tools by their words and, with `[search.embeddings]`, by their meaning too.

mod meanings;
mod vector;

use std::collections::HashMap;
use std::sync::Arc;

use super::scope::Found;
use super::workspace;
use crate::catalog::{self, CatalogHandle, Endpoint};
use crate::identity::Caller;
use crate::store::Store;
use meanings::Meanings;

/// How much of each ranking is fused.
const FUSED_PLACES: usize = 100;

/// A place in a ranking is worth 1 / (this + the place). The higher it is, the more counts that both rankings agree.
const RANK_OFFSET: f32 = 10.0;

/// What a match in `workspace` is worth. Its tools are described in everyday words, which most queries have.
const WORKSPACE_WEIGHT: f32 = 0.6;

/// The search of one gateway.
pub struct ToolSearch {
    meanings: Arc<Meanings>,
}

impl ToolSearch {
    /// A search that has the tools of `handle` embedded as they change.
    pub fn start(handle: &Arc<CatalogHandle>, store: &Arc<Store>) -> Self {
        let meanings = Arc::new(Meanings::new(handle, store));
        tokio::spawn(Arc::clone(&meanings).tend());
        Self { meanings }
    }

    /// The best `limit` tools of `endpoints` for `query` that `caller` sees.
    pub async fn find(
        &self,
        endpoints: Vec<Arc<Endpoint>>,
        caller: &Caller,
        query: String,
        limit: usize,
    ) -> Vec<Found> {
        let meaning = self.meanings.of_query(&query).await;
        let caller = caller.clone();
        let rank = move || {
            let Some(meaning) = meaning else {
                return catalog::search(&endpoints, &caller, &query, weight, limit);
            };
            let by_words = catalog::search(&endpoints, &caller, &query, weight, FUSED_PLACES);
            let by_meaning = meaning.nearest(&endpoints, &caller, weight, FUSED_PLACES);
            fuse(by_words, by_meaning, |found| meaning.can_rank(found), limit)
        };
        tokio::task::spawn_blocking(rank).await.unwrap_or_default()
    }
}

fn weight(endpoint: &Endpoint) -> f32 {
    if endpoint.name == workspace::NAME {
        WORKSPACE_WEIGHT
    } else {
        1.0
    }
}

/// Reciprocal rank fusion. For a tool that has no vector yet, its place by words stands for both.
fn fuse(
    by_words: Vec<Found>,
    by_meaning: Vec<Found>,
    has_vector: impl Fn(&Found) -> bool,
    limit: usize,
) -> Vec<Found> {
    let mut fused: Vec<(f32, Found)> = Vec::new();
    let mut positions = HashMap::new();
    let places = |ranking: Vec<Found>| (1_u16..).zip(ranking);
    for (place, found) in places(by_words).chain(places(by_meaning)) {
        let votes = if has_vector(&found) { 1.0 } else { 2.0 };
        let position = *positions.entry(Arc::as_ptr(&found.1)).or_insert_with(|| {
            fused.push((0.0, found));
            fused.len() - 1
        });
        fused[position].0 += votes / (RANK_OFFSET + f32::from(place));
    }
    fused.sort_by(|a, b| b.0.total_cmp(&a.0));
    fused
        .into_iter()
        .take(limit)
        .map(|(_, found)| found)
        .collect()
}
