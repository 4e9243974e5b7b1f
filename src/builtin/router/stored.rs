//! What all callers have stored: plays, messages and notes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Nothing, Router};
use crate::builtin::agent::{Listed, Overview};
use crate::builtin::methods::{Page, read_all};
use crate::builtin::workspace::memory::{self, Note, OneNote, Update};
use crate::builtin::workspace::messages::Message;
use crate::builtin::workspace::peer;
use crate::text;

#[derive(Deserialize, JsonSchema)]
pub struct OnePlay {
    play_sid: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Plain words. Without them, the newest come first.
    #[serde(default)]
    query: String,
    #[serde(flatten)]
    page: Page,
}

pub async fn plays(router: Context<Router>, page: Page) -> Result<Vec<Listed>, String> {
    router.agent.list(None, None, page).await
}

pub async fn play(router: Context<Router>, OnePlay { play_sid }: OnePlay) -> Result<Overview, String> {
    router.agent.overview(&play_sid).await
}

pub async fn cancel(router: Context<Router>, OnePlay { play_sid }: OnePlay) -> Result<Overview, String> {
    router.agent.overview(&play_sid).await?;
    router.agent.stop(&play_sid).await?;
    router.agent.overview(&play_sid).await
}

pub async fn peers(router: Context<Router>, _: Nothing) -> Result<Vec<peer::Listed>, String> {
    Ok(peer::list(&router.live.catalog().settings).await)
}

pub async fn messages(router: Context<Router>, page: Page) -> Result<Vec<Message>, String> {
    read_all(router.agent.store.messages(None, page.offset(), page.limit()).await?)
}

pub async fn notes(router: Context<Router>, Search { query, page }: Search) -> Result<Vec<Note>, String> {
    read_all(router.agent.store.recall(None, &text::clip(&query, 2000), page.offset(), page.limit()).await?)
}

pub async fn edit_note(router: Context<Router>, change: Update) -> Result<Note, String> {
    memory::edit(&router.agent.store, &router.live.catalog().settings, None, change).await
}

pub async fn delete_note(router: Context<Router>, OneNote { id }: OneNote) -> Result<Note, String> {
    memory::delete(&router.agent.store, None, &id).await
}
