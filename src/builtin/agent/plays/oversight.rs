//! Looking at plays and stopping them, whoever's they are.

use super::journal::Journal;
use super::name_of;
use super::play::{Play, Status};
use super::stored::Heading;
use super::view::{Listed, Overview};
use crate::builtin::agent::Agent;
use crate::builtin::agent::PlayError;
use crate::builtin::methods::Page;
use crate::identity::Caller;

impl Agent {
    /// The plays of `owner`, or of all.
    pub async fn list(
        &self,
        owner: Option<&Caller>,
        status: Option<Status>,
        page: Page,
    ) -> Result<Vec<Listed>, PlayError> {
        let owner = owner.map(|owner| owner.storage_owner());
        let status = status.map(name_of).unwrap_or_default();
        let rows = self
            .store
            .plays_of(
                owner.as_deref(),
                &status,
                page.offset(),
                page.limit(),
                Heading::LENGTH,
            )
            .await?;
        Ok(rows.iter().map(Listed::new).collect())
    }

    /// Anyone's play, for an administrator.
    pub async fn overview(&self, sid: &str) -> Result<Overview, PlayError> {
        let row = self
            .store
            .play(sid)
            .await?
            .ok_or_else(|| PlayError::NotFound(sid.into()))?;
        let calls = Journal::briefs(sid, &self.store.journal(sid, false).await?)?;
        Ok(Overview::new(&row, Play::read(&row)?, calls))
    }

    /// Cancels a play, whoever's it is.
    pub async fn stop(&self, sid: &str) -> Result<(), PlayError> {
        // First, since the store may be away.
        if let Some(run) = self.runs.get(sid) {
            run.cancel();
        }
        // Wherever it runs, it can make no further write once this is stored.
        self.store.cancel_play(sid).await?;
        Ok(())
    }
}
