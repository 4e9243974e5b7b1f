//! Messages to users.

use std::time::Duration;

use super::database::sql;
use super::{Result, Store, now};

const MAX_PER_RECIPIENT: i64 = 1000;

impl Store {
    /// Adds one, and deletes some that are past `retention`, and those that have too many newer ones for `recipient`.
    pub async fn add_message(
        &self,
        sid: &str,
        recipient: &str,
        body: &str,
        retention: Duration,
    ) -> Result<()> {
        let purge = sql(
            "DELETE FROM messages WHERE sid IN (SELECT sid FROM messages WHERE created_at < $1 LIMIT 100) OR sid IN
             (SELECT sid FROM messages WHERE recipient = $2 ORDER BY created_at DESC, sid DESC LIMIT $3 OFFSET $3)",
        );
        self.changes(
            purge
                .bind(now() - retention.as_millis() as i64)
                .bind(recipient)
                .bind(MAX_PER_RECIPIENT - 1),
        )
        .await?;
        let insert =
            sql("INSERT INTO messages (sid, recipient, created_at, body) VALUES ($1, $2, $3, $4)");
        self.changes(insert.bind(sid).bind(recipient).bind(now()).bind(body))
            .await
            .map(drop)
    }

    /// The bodies of the newest for `recipient`, or with `None` for anyone, after the first `skipped`.
    pub async fn messages(
        &self,
        recipient: Option<&str>,
        skipped: usize,
        limit: usize,
    ) -> Result<Vec<String>> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let select = match recipient {
            Some(recipient) => sql(
                "SELECT body FROM messages WHERE recipient = $1 ORDER BY created_at DESC, sid DESC LIMIT $2 OFFSET $3",
            )
            .bind(recipient),
            None => sql("SELECT body FROM messages ORDER BY created_at DESC, sid DESC LIMIT $1 OFFSET $2"),
        };
        self.column(select.bind(limit as i64).bind(skipped as i64))
            .await
    }
}
