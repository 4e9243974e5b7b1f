//! Calling a request off while it still waits inside the gateway.

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::net::{Delivery, Fault, Tracker};

/// Stands between a request and its backend. A request that has begun to leave is never cut short, since its outcome
/// would then be unknown.
pub struct Gate {
    /// Closes the gate.
    pub closed: CancellationToken,
    /// Closes the gate if there is cause. It runs after a wait in the queue, since the request may have been called
    /// off elsewhere in that time.
    pub recheck: Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
}

impl Gate {
    /// Runs `sending`, unless the gate closes while `tracker` says that nothing has left.
    pub(super) async fn guard<T>(
        &self,
        tracker: &Tracker,
        sending: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let mut sending = std::pin::pin!(sending);
        tokio::select! {
            biased;
            () = self.closed.cancelled() => {}
            answer = &mut sending => return answer,
        }
        if tracker.get() == Delivery::NotSent {
            Err(Fault::Withdrawn)
        } else {
            sending.await
        }
    }
}
