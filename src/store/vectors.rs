//! The embeddings of tools' texts, so that a restart or another replica need not ask for them again.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::AssertSqlSafe;

use super::database::sql;
use super::{Result, Store, now};

/// Nothing tells when a text is no longer served, so each vector is made anew after this time.
const LIFETIME: Duration = Duration::from_hours(90 * 24);

impl Store {
    /// The vectors that are stored for any of `digests`.
    pub async fn vectors(&self, digests: &[&str]) -> Result<HashMap<String, String>> {
        if !self.exists() || digests.is_empty() {
            return Ok(HashMap::new());
        }
        let places =
            Vec::from_iter((1..=digests.len()).map(|place| format!("${place}"))).join(", ");
        let select = sql(AssertSqlSafe(format!(
            "SELECT digest, vector FROM embeddings WHERE digest IN ({places})"
        )));
        let select = digests
            .iter()
            .fold(select, |select, digest| select.bind(*digest));
        Ok(self
            .rows::<(String, String)>(select)
            .await?
            .into_iter()
            .collect())
    }

    /// Stores each vector under its digest, and deletes some that are old.
    pub async fn keep_vectors(&self, mut vectors: Vec<(String, String)>) -> Result<()> {
        // Replicas that store the same rows lock them in the same order.
        vectors.sort();
        let rows = (1..=vectors.len()).map(|row| format!("(${}, $1, ${})", 2 * row, 2 * row + 1));
        let mut insert = sql(AssertSqlSafe(format!(
            "INSERT INTO embeddings (digest, created_at, vector) VALUES {}
             ON CONFLICT (digest) DO UPDATE SET created_at = excluded.created_at, vector = excluded.vector",
            Vec::from_iter(rows).join(", ")
        ))).bind(now());
        for (digest, vector) in vectors {
            insert = insert.bind(digest).bind(vector);
        }
        self.changes(insert).await?;
        let purge = sql(
            "DELETE FROM embeddings WHERE digest IN (SELECT digest FROM embeddings WHERE created_at < $1 LIMIT 100)",
        );
        self.changes(purge.bind(now() - LIFETIME.as_millis() as i64))
            .await?;
        Ok(())
    }
}
