//! Giving freed memory back to the system. The allocator does that only in the course of further allocations, which
//! an idle gateway does not make.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Long enough for what was freed to be of no more use, and for the threads that have made it to end.
const DELAY: Duration = Duration::from_secs(2);

/// How long an idle thread for blocking work is kept. Its memory can be given back only after that.
pub const THREAD_KEEP_ALIVE: Duration = Duration::from_secs(1);

static IS_DUE: AtomicBool = AtomicBool::new(false);

/// Gives free memory back in a moment. It is for the end of work that has taken much.
pub fn release_soon() {
    if !IS_DUE.swap(true, Ordering::Relaxed) {
        tokio::spawn(async {
            tokio::time::sleep(DELAY).await;
            IS_DUE.store(false, Ordering::Relaxed);
            tokio::task::spawn_blocking(|| mimalloc::collect(true));
        });
    }
}
