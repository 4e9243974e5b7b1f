//! Progress notifications for a call that has asked for them.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::messages;

/// Past this many that are not sent yet, further reports are dropped.
const MAX_UNSENT: usize = 32;

/// A notification for each report, and for each `period` without one, which keeps clients from timing out.
/// They end with the guard, because in a batch the stream outlives its own call.
pub fn notifications(
    token: Box<RawValue>,
    period: Duration,
) -> (BoxStream<'static, Bytes>, (mpsc::Sender<String>, DropGuard)) {
    let done = CancellationToken::new();
    let (sender, reports) = mpsc::channel(MAX_UNSENT);
    let texts = stream::unfold(
        (reports, "Waiting for the backend".to_owned()),
        move |(mut reports, latest)| async move {
            let text = tokio::time::timeout(period, reports.recv())
                .await
                .unwrap_or(Some(latest))?;
            Some((text.clone(), (reports, text)))
        },
    );
    let all = texts
        .enumerate()
        .map(move |(index, text)| messages::progress(&token, index + 1, &text));
    (
        all.take_until(done.clone().cancelled_owned()).boxed(),
        (sender, done.drop_guard()),
    )
}
