//! Results that were too large to send, for their owners to read in parts.

use std::time::Duration;

use super::database::sql;
use super::{Result, Store, now};

/// Expired results are deleted so many at a time, since each may be large.
const PURGED_AT_ONCE: i64 = 10;
const PURGE_ROUNDS: usize = 100;

/// What is stored of a result besides its text.
pub struct ResultRow<'a> {
    /// Its id.
    pub sid: &'a str,
    /// Whose it is.
    pub owner: &'a str,
    /// The size of the parts in which it is read.
    pub budget: usize,
    /// How long it is kept.
    pub ttl: Duration,
}

/// The most bytes of results that may be kept.
pub struct ResultQuota {
    /// For one owner.
    pub own: usize,
    /// For all together.
    pub all: usize,
}

impl Store {
    /// Keeps `body`, or keeps it for longer if it is there already. False if that would pass `quota`.
    pub async fn keep_result(
        &self,
        row: &ResultRow<'_>,
        body: String,
        quota: ResultQuota,
    ) -> Result<bool> {
        let expires_at = now() + row.ttl.as_millis() as i64;
        let renew = sql("UPDATE results SET expires_at = $2 WHERE sid = $1");
        if self.changes(renew.bind(row.sid).bind(expires_at)).await? {
            return Ok(true);
        }
        // A call that is made twice at once gives two like results, and neither may fail for the other.
        let insert = sql(
            "INSERT INTO results (sid, owner, expires_at, budget, bytes) SELECT $1, $2, $3, $4, $5
             WHERE (SELECT COALESCE(SUM(bytes), 0) FROM results WHERE owner = $2 AND expires_at > $6) + $5 <= $7
             AND (SELECT COALESCE(SUM(bytes), 0) FROM results WHERE expires_at > $6) + $5 <= $8
             ON CONFLICT (sid) DO UPDATE SET expires_at = $3",
        );
        let insert = insert
            .bind(row.sid)
            .bind(row.owner)
            .bind(expires_at)
            .bind(row.budget as i64);
        let insert = insert
            .bind(body.len() as i64)
            .bind(now())
            .bind(quota.own as i64)
            .bind(quota.all as i64);
        let text =
            sql("INSERT INTO result_bodies (sid, body) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        self.changes_in_turn(
            Some(row.owner.into()),
            insert,
            [text.bind(row.sid).bind(body)],
        )
        .await
    }

    /// The bytes and the budget of the result `sid`, if it is `owner`'s and has not expired.
    pub async fn result_size(&self, owner: &str, sid: &str) -> Result<Option<(usize, usize)>> {
        if !self.exists() {
            return Ok(None);
        }
        let select = sql(
            "SELECT bytes, budget FROM results WHERE sid = $1 AND owner = $2 AND expires_at > $3",
        );
        let select = select
            .bind(sid.escape_debug().to_string())
            .bind(owner)
            .bind(now());
        let row = self.rows::<(i64, i64)>(select).await?.pop();
        Ok(row.map(|(bytes, budget)| (bytes as usize, budget as usize)))
    }

    /// The text of the result `sid`.
    pub async fn result_body(&self, sid: &str) -> Result<Option<String>> {
        let select = sql("SELECT body FROM result_bodies WHERE sid = $1").bind(sid);
        Ok(self.column(select).await?.pop())
    }

    /// Deletes results that have expired.
    pub async fn purge_results(&self) -> Result<()> {
        // Asking first spares SQLite a write lock when there is nothing to do.
        let any = sql("SELECT sid FROM results WHERE expires_at <= $1 LIMIT 1").bind(now());
        if self.column::<String>(any).await?.is_empty() {
            return Ok(());
        }
        for _ in 0..PURGE_ROUNDS {
            let delete = sql("DELETE FROM results WHERE expires_at <= $1 AND sid IN
                 (SELECT sid FROM results WHERE expires_at <= $1 LIMIT $2)");
            if !self
                .changes(delete.bind(now()).bind(PURGED_AT_ONCE))
                .await?
            {
                break;
            }
            tokio::time::sleep(super::PURGE_PAUSE).await;
        }
        Ok(())
    }
}
