//! The latest calls, without their arguments. They are kept only while someone asks for them, so that
//! otherwise a call takes no lock.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Map, Value};

use crate::support::sync::lock;

const MAX_CALLS: usize = 500;
/// How long after the last question calls are still kept.
const INTEREST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Tail {
    is_followed: AtomicBool,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// The newest is last, and its number is `count`.
    calls: VecDeque<Map<String, Value>>,
    count: u64,
    asked_at: Option<Instant>,
}

impl Tail {
    /// Adds a call, if anyone follows them.
    pub(super) fn add(&self, describe: impl FnOnce() -> Map<String, Value>) {
        if !self.is_followed.load(Ordering::Relaxed) {
            return;
        }
        let mut call = describe();
        call.insert(
            "time".into(),
            humantime::format_rfc3339_millis(SystemTime::now())
                .to_string()
                .into(),
        );
        let mut kept = lock(&self.kept);
        if kept
            .asked_at
            .is_none_or(|asked_at| asked_at.elapsed() > INTEREST)
        {
            return self.is_followed.store(false, Ordering::Relaxed);
        }
        if kept.calls.len() == MAX_CALLS {
            kept.calls.pop_front();
        }
        kept.calls.push_back(call);
        kept.count += 1;
    }

    /// The calls since that with the number `after`, the oldest first, and the number of the last.
    pub fn since(&self, after: u64) -> (Vec<Map<String, Value>>, u64) {
        let mut kept = lock(&self.kept);
        kept.asked_at = Some(Instant::now());
        self.is_followed.store(true, Ordering::Relaxed);
        // A number that is too high is from before a restart.
        let new = kept.count.checked_sub(after).unwrap_or(kept.count) as usize;
        (
            kept.calls
                .iter()
                .skip(kept.calls.len().saturating_sub(new))
                .cloned()
                .collect(),
            kept.count,
        )
    }
}
