//! Who has handed which task to a peer.

use std::time::Duration;

use super::database::sql;
use super::{Result, Store, now};

impl Store {
    /// Notes that `task` is one of `owner`'s.
    pub async fn add_delegation(&self, owner: &str, task: &str, body: &str) -> Result<()> {
        let insert = sql(
            "INSERT INTO delegations (owner, task, created_at, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (owner, task) DO UPDATE SET created_at = $3, body = $4",
        );
        self.changes(insert.bind(owner).bind(task).bind(now()).bind(body))
            .await
            .map(drop)
    }

    /// The body of `task`, if it is one of `owner`'s.
    pub async fn delegation(&self, owner: &str, task: &str) -> Result<Option<String>> {
        let select = sql("SELECT body FROM delegations WHERE owner = $1 AND task = $2")
            .bind(owner)
            .bind(task);
        Ok(self.column(select).await?.pop())
    }

    /// Deletes some of the delegations that are past `retention`.
    pub async fn purge_delegations(&self, retention: Duration) -> Result<()> {
        let purge = sql("DELETE FROM delegations WHERE (owner, task) IN
             (SELECT owner, task FROM delegations WHERE created_at < $1 LIMIT 100)");
        self.changes(purge.bind(now() - retention.as_millis() as i64))
            .await
            .map(drop)
    }
}
