//! The model's tokens that each context has used on each day.

use super::database::sql;
use super::{Result, Store, now};

fn today() -> i64 {
    now() / (24 * 60 * 60 * 1000)
}

impl Store {
    /// The tokens that `context` has used since midnight UTC.
    pub async fn tokens_today(&self, context: &str) -> Result<u64> {
        let select = sql("SELECT tokens FROM token_use WHERE context = $1 AND day = $2")
            .bind(context)
            .bind(today());
        Ok(self
            .column(select)
            .await?
            .pop()
            .map_or(0, i64::unsigned_abs))
    }

    /// Adds to today's tokens of `context`, and forgets earlier days.
    pub async fn add_tokens(&self, context: &str, tokens: u64) -> Result<()> {
        let add = sql(
            "INSERT INTO token_use (context, day, tokens) VALUES ($1, $2, $3)
             ON CONFLICT (context, day) DO UPDATE SET tokens = token_use.tokens + $3",
        );
        self.changes(add.bind(context).bind(today()).bind(tokens as i64))
            .await?;
        self.changes(sql("DELETE FROM token_use WHERE day < $1").bind(today() - 1))
            .await
            .map(drop)
    }
}
