//! Waiting for a play to stop, wherever it runs. All who wait for one play share one look at the store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use super::play::Status;
use crate::builtin::agent::Agent;
use crate::support::sync::lock;

const POLL: Duration = Duration::from_millis(100);

/// A wait that others can join for as long as someone holds it.
pub type Watch = WeakShared<BoxFuture<'static, ()>>;

impl Agent {
    /// Waits until the play `sid` is no longer active, or the store fails.
    pub(super) fn stopped(self: &Arc<Self>, sid: &str) -> Shared<BoxFuture<'static, ()>> {
        let mut watches = lock(&self.watches);
        if let Some(watch) = watches.get(sid).and_then(Watch::upgrade)
            && watch.peek().is_none()
        {
            return watch;
        }
        watches.retain(|_, watch| watch.upgrade().is_some());
        let store = Arc::clone(&self.store);
        let own = sid.to_owned();
        let polling = async move {
            while let Ok(Some(status)) = store.status_of_play(&own).await
                && Status::named(&status).is_active()
            {
                tokio::time::sleep(POLL).await;
            }
        };
        let watch = polling.boxed().shared();
        watches.extend(watch.downgrade().map(|weak| (sid.to_owned(), weak)));
        watch
    }
}
