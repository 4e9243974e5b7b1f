//! Results that are too large for an agent's context. They are kept, and read in parts.

mod page;
mod preview;
pub mod read;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest;
use bytes::Bytes;
use serde_json::Value;

use super::MethodError;
use crate::config::Limits;
use crate::identity::Caller;
use crate::jsonrpc::IndexedJson;
use crate::store::{ResultQuota, ResultRow, Store};
use crate::support::budget::Reservation;
use crate::support::{text, work};
use crate::upstream::BUILTIN_BUDGET;
use preview::Preview;

/// About the size of what is sent in the place of a result, unless its budget is smaller still.
const PARTIAL_BYTES: usize = 4000;

/// All callers together may keep this many times what one may.
const QUOTAS_IN_ALL: usize = 8;

/// A result that takes longer to store is sent whole. Its call has had its time already.
const KEEP_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a read waits for room in memory.
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);

/// The results that are kept.
pub struct KeptResults {
    store: Arc<Store>,
    quota: usize,
    ttl: Duration,
}

/// A result or error that is larger than its budget.
pub struct Oversized<'a> {
    /// Its JSON.
    pub json: Bytes,
    /// The start of what it says, if it is an error.
    pub error: Option<&'a str>,
    /// The budget.
    pub budget: usize,
    /// The tool with which its caller can read it.
    pub reader: &'a str,
}

/// A kept result, in memory.
pub struct Loaded {
    /// Its JSON.
    pub json: String,
    budget: usize,
    _reservation: Reservation,
}

impl KeptResults {
    /// The results in `store`.
    pub fn new(store: &Arc<Store>, limits: &Limits) -> Self {
        Self {
            store: Arc::clone(store),
            quota: limits.result_quota.0,
            ttl: limits.result_ttl.0,
        }
    }

    /// Keeps `result` for `caller`, and gives the JSON to send in its place. `None` if it cannot be kept.
    pub async fn keep(&self, caller: &Caller, result: Oversized<'_>) -> Option<String> {
        let Oversized {
            json,
            error,
            budget,
            reader,
        } = result;
        let owner = caller.storage_owner();
        let bytes = json.len();
        let own = owner.clone();
        let look = move || {
            let body = String::from_utf8(json.into()).ok()?;
            let room = PARTIAL_BYTES.min(budget) / 2;
            let indexed = IndexedJson::unchecked(&body);
            let shape = shape::of(indexed.root(), room * 3 / 4);
            let preview = Preview::of(
                indexed.root(),
                (2 * room).saturating_sub(shape.len() + 700).min(room),
            );
            Some((id_of(&own, budget, &body), shape, preview, body))
        };
        let (sid, shape, preview, body) = work::on_thread(bytes, look).await?;
        let row = ResultRow {
            sid: &sid,
            owner: &owner,
            budget,
            ttl: self.ttl,
        };
        let quota = ResultQuota {
            own: self.quota,
            all: QUOTAS_IN_ALL * self.quota,
        };
        let cause = match tokio::time::timeout(
            KEEP_TIMEOUT,
            self.store.keep_result(&row, body, quota),
        )
        .await
        {
            Ok(Ok(true)) => {
                let note = Value::from(self.note(error, &preview, reader));
                let preview = preview.json;
                return Some(format!(
                    r#"{{"partial":true,"result_id":"{sid}","bytes":{bytes},"note":{note},"shape":{shape},"preview":{preview}}}"#
                ));
            }
            Ok(Ok(false)) => "limits.result_quota is used up".into(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the store did not answer in time".into(),
        };
        tracing::warn!("a result of {bytes} bytes is sent whole, since it cannot be kept: {cause}");
        None
    }

    fn note(&self, error: Option<&str>, preview: &Preview, reader: &str) -> String {
        let start = match error {
            Some(error) => format!("{}\nThe whole error", text::clip(error, 300)),
            None => "The call has been made. Its result".into(),
        };
        let ttl = humantime::format_duration(self.ttl);
        format!(
            "{start} is too large to send and is kept for {ttl}, so do not call again. The preview {}. Use {reader} \
             with a JSONPath and fields, such as {}, or stored(result_id) in a script.",
            preview.omissions(),
            preview.example_path(),
        )
    }

    /// The result `sid` of `caller`. To anyone else it does not exist.
    pub async fn load(&self, caller: &Caller, sid: &str) -> Result<Loaded, MethodError> {
        let not_found = || {
            let ttl = humantime::format_duration(self.ttl);
            format!(
                "The result {} is not found. One is kept for {ttl}, for its own caller",
                text::excerpt(sid)
            )
        };
        let size = self.store.result_size(&caller.storage_owner(), sid).await?;
        let (bytes, budget) = size.ok_or_else(not_found)?;
        let mut reservation = Reservation::default();
        if !BUILTIN_BUDGET
            .cover(&mut reservation, bytes, ROOM_TIMEOUT)
            .await
        {
            let message = "Too many large results are being read just now; try again";
            return Err(MethodError::Unavailable(message.into()));
        }
        Ok(Loaded {
            json: self.store.result_body(sid).await?.ok_or_else(not_found)?,
            budget,
            _reservation: reservation,
        })
    }
}

/// A result that is given again is kept once. No one who lacks its text can guess its id. The parts of a long string
/// depend on `budget`, and those of one id must never change.
fn id_of(owner: &str, budget: usize, body: &str) -> String {
    let mut digest = digest::Context::new(&digest::SHA256);
    digest.update(owner.as_bytes());
    digest.update(&(budget as u64).to_be_bytes());
    digest.update(body.as_bytes());
    format!("result_{}", hex::encode(&digest.finish().as_ref()[..12]))
}
