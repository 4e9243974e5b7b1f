//! The model's tokens that each context has used on each day.

use sqlx::{query, query_scalar};

use super::{Result, Store, now};

fn today() -> i64 {
    now() / (24 * 60 * 60 * 1000)
}

impl Store {
    /// Those of `context` since midnight UTC.
    pub async fn tokens_today(&self, context: &str) -> Result<u64> {
        let select = query_scalar::<_, i64>("SELECT tokens FROM token_use WHERE context = $1 AND day = $2")
            .bind(context)
            .bind(today());
        Ok(self.with(async |pool| select.fetch_optional(pool).await).await?.map_or(0, i64::unsigned_abs))
    }

    /// Adds to them, and forgets earlier days.
    pub async fn add_tokens(&self, context: &str, tokens: u64) -> Result<()> {
        let add = query(
            "INSERT INTO token_use (context, day, tokens) VALUES ($1, $2, $3)
             ON CONFLICT (context, day) DO UPDATE SET tokens = token_use.tokens + $3",
        );
        self.changes(add.bind(context).bind(today()).bind(tokens as i64)).await?;
        self.changes(query("DELETE FROM token_use WHERE day < $1").bind(today() - 1)).await.map(drop)
    }
}
