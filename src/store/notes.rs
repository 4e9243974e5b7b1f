//! Notes, and their search by the database's full-text index.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use sqlx::{AssertSqlSafe, query, query_as, query_scalar};

use super::{Place, Result, Store, terms};
use crate::config::KeyDigest;

/// A term counts only in its newest matches, so a common one costs no more than a rare one.
const MAX_MATCHES: usize = 2000;
const CONCURRENT_LOOKUPS: usize = 4;

/// Those who can read a note. It is a term of the note too.
#[derive(Clone)]
pub struct Audience(String);

impl Audience {
    /// The one that `name` stands for.
    pub fn of(name: &str) -> Self {
        Self(format!("a{}", &KeyDigest::hex_of(name)[..32]))
    }
}

/// A note to store.
pub struct NoteRow<'a> {
    /// Its id.
    pub sid: &'a str,
    /// Who can read it.
    pub audience: Audience,
    /// What it is found by.
    pub text: &'a str,
    /// All of it, as JSON.
    pub body: String,
}

impl NoteRow<'_> {
    fn terms(&self) -> String {
        Vec::from_iter(terms::of_text(self.text).into_iter().chain([self.audience.0.clone()])).join(" ")
    }
}

impl Store {
    /// Durably adds a note of `owner`. False if that has `quota` of them.
    pub async fn add_note(&self, owner: &str, note: &NoteRow<'_>, quota: usize) -> Result<bool> {
        let insert = query(
            "INSERT INTO notes (sid, owner, audience, terms, body) SELECT $1, $2, $3, $4, $5
             WHERE (SELECT COUNT(*) FROM notes WHERE owner = $2) < $6",
        );
        let insert = insert.bind(note.sid).bind(owner).bind(&note.audience.0).bind(note.terms());
        self.changes(insert.bind(&note.body).bind(quota as i64)).await
    }

    /// The owner and body of the note `sid`.
    pub async fn note(&self, sid: &str) -> Result<Option<(String, String)>> {
        let select =
            query_as("SELECT owner, body FROM notes WHERE sid = $1").bind(sid.escape_debug().to_string());
        self.with(async |pool| select.fetch_optional(pool).await).await
    }

    /// Replaces a note. False if it has gone.
    pub async fn replace_note(&self, note: &NoteRow<'_>) -> Result<bool> {
        let update = query("UPDATE notes SET audience = $2, terms = $3, body = $4 WHERE sid = $1");
        self.changes(update.bind(note.sid).bind(&note.audience.0).bind(note.terms()).bind(&note.body)).await
    }

    /// Deletes a note.
    pub async fn delete_note(&self, sid: &str) -> Result<bool> {
        self.changes(query("DELETE FROM notes WHERE sid = $1").bind(sid)).await
    }

    /// The bodies of the best `limit` notes for `text` after the first `skipped`, or without text of the newest.
    /// They are those of `audiences`, or with `None` of all.
    pub async fn recall(
        &self,
        audiences: Option<&[Audience]>,
        text: &str,
        skipped: usize,
        limit: usize,
    ) -> Result<Vec<String>> {
        if !self.exists() || audiences.is_some_and(<[_]>::is_empty) {
            return Ok(Vec::new());
        }
        let ids = match text.trim() {
            "" => self.newest(audiences, skipped + limit).await?,
            text => self.ranked(audiences, terms::of_query(text)).await?,
        };
        let ids = Vec::from_iter(ids.into_iter().skip(skipped).take(limit));
        let listed = String::from_iter(ids.iter().map(|id| format!(",{id}")));
        // A note may have been given another audience since it was found.
        let sql = format!("SELECT id, audience, body FROM notes WHERE id IN (0{listed})");
        let select = query_as::<_, (i64, String, String)>(AssertSqlSafe(sql)).persistent(false);
        let mut rows = self.with(async |pool| select.fetch_all(pool).await).await?;
        rows.retain(|(_, audience, _)| audiences.is_none_or(|all| all.iter().any(|own| own.0 == *audience)));
        rows.sort_by_key(|(id, ..)| ids.iter().position(|other| other == id));
        Ok(rows.into_iter().map(|(.., body)| body).collect())
    }

    async fn newest(&self, audiences: Option<&[Audience]>, count: usize) -> Result<Vec<i64>> {
        let of_audience = |audience: &Audience| {
            query_scalar::<_, i64>("SELECT id FROM notes WHERE audience = $1 ORDER BY id DESC LIMIT $2")
                .bind(audience.0.clone())
        };
        let of_all = || vec![query_scalar("SELECT id FROM notes ORDER BY id DESC LIMIT $1")];
        let mut ids: Vec<i64> = Vec::new();
        for select in audiences.map_or_else(of_all, |all| all.iter().map(of_audience).collect()) {
            ids.extend(self.with(async |pool| select.bind(count as i64).fetch_all(pool).await).await?);
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// Notes with all the terms come first, then those with the rarer ones, and among equals the newer.
    async fn ranked(&self, audiences: Option<&[Audience]>, terms: Vec<String>) -> Result<Vec<i64>> {
        let all = (terms.len() > 1).then(|| (terms.clone(), 1000.0));
        let lookups = Vec::from_iter(all.into_iter().chain(terms.into_iter().map(|term| (vec![term], 1.0))));
        let look_up = async |(terms, weight): (Vec<String>, f64)| {
            let ids = self.matches(audiences, &terms).await?;
            Result::Ok((weight * (1.0 + MAX_MATCHES as f64 / ids.len() as f64).ln(), ids))
        };
        let lookups = Vec::from_iter(lookups.into_iter().map(look_up));
        let mut scores: HashMap<i64, f64> = HashMap::new();
        for (weight, ids) in
            stream::iter(lookups).buffered(CONCURRENT_LOOKUPS).try_collect::<Vec<_>>().await?
        {
            ids.into_iter().for_each(|id| *scores.entry(id).or_default() += weight);
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        Ok(ranked.into_iter().map(|(id, _)| id).collect())
    }

    /// The newest notes that have all of `terms`.
    async fn matches(&self, audiences: Option<&[Audience]>, terms: &[String]) -> Result<Vec<i64>> {
        let (sql, and, or) = match self.place {
            Place::Sqlite(_) => (
                "SELECT group_concat(rowid) FROM
                 (SELECT rowid FROM note_terms WHERE note_terms MATCH $1 ORDER BY rowid DESC LIMIT $2)",
                " AND ",
                " OR ",
            ),
            Place::Postgres(_) => (
                "SELECT string_agg(id::text, ',') FROM
                 (SELECT id FROM notes WHERE vector @@ $1::tsquery ORDER BY id DESC LIMIT $2) AS newest",
                " & ",
                " | ",
            ),
        };
        let readers =
            audiences.map(|all| format!("({})", Vec::from_iter(all.iter().map(|own| &*own.0)).join(or)));
        let condition = Vec::from_iter(terms.iter().cloned().chain(readers)).join(and);
        // PostgreSQL's best plan depends on how common the terms are, so none is kept.
        let select =
            query_scalar::<_, Option<String>>(sql).bind(condition).bind(MAX_MATCHES as i64).persistent(false);
        let ids = self.with(async |pool| select.fetch_one(pool).await).await?.unwrap_or_default();
        Ok(ids.split(',').filter_map(|id| id.parse().ok()).collect())
    }
}
