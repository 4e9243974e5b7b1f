//! Saved workflows.

use super::database::sql;
use super::{Result, Store};

impl Store {
    /// The id and definition of each of `owner`'s, in order of name.
    pub async fn workflows(&self, owner: &str) -> Result<Vec<(String, String)>> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        let select =
            sql("SELECT sid, definition FROM workflows WHERE owner = $1 ORDER BY name").bind(owner);
        self.rows(select).await
    }

    /// Stores one under `sid`. If `owner` has one of that name, that gets the definition and keeps its id.
    pub async fn save_workflow(
        &self,
        owner: &str,
        sid: &str,
        name: &str,
        definition: &str,
    ) -> Result<()> {
        let insert = sql(
            "INSERT INTO workflows (sid, owner, name, definition) VALUES ($1, $2, $3, $4)
             ON CONFLICT (owner, name) DO UPDATE SET definition = $4",
        );
        self.changes(insert.bind(sid).bind(owner).bind(name).bind(definition))
            .await
            .map(drop)
    }

    /// Deletes one of `owner`'s.
    pub async fn delete_workflow(&self, owner: &str, sid: &str) -> Result<()> {
        self.changes(
            sql("DELETE FROM workflows WHERE owner = $1 AND sid = $2")
                .bind(owner)
                .bind(sid),
        )
        .await
        .map(drop)
    }
}
