//! Rate limits. Each caller has one number: the time up to which its calls so far are paid for.

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use tokio::time::Instant;

use crate::config::Rate;
use crate::support::sync::lock;

/// Only callers who have used part of their rate count towards this.
const MAX_CALLERS: usize = 100_000;
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

/// One table for all rates, so that a change of settings forgets nothing.
#[derive(Default)]
pub struct Limiter {
    paid_until: DashMap<Bytes, Instant>,
    last_sweep: Mutex<Option<Instant>>,
}

impl Limiter {
    /// Counts a call of `owner`. The error is how long it must wait.
    pub fn count(&self, owner: &Bytes, rate: Rate) -> Result<(), Duration> {
        let now = Instant::now();
        let mut paid_until = match self.paid_until.get_mut(owner) {
            Some(known) => known,
            None if self.has_room(now) => self.paid_until.entry(owner.clone()).or_insert(now),
            None => return Err(SWEEP_PAUSE),
        };
        // The upper bound is for a rate that was changed to a shorter period.
        *paid_until = (*paid_until).clamp(now, now + rate.period);
        let next = *paid_until + rate.period / rate.calls;
        if next > now + rate.period {
            return Err(next - (now + rate.period));
        }
        *paid_until = next;
        Ok(())
    }

    fn has_room(&self, now: Instant) -> bool {
        if self.paid_until.len() >= MAX_CALLERS {
            let mut last = lock(&self.last_sweep);
            if last.is_none_or(|last| now >= last + SWEEP_PAUSE) {
                self.paid_until.retain(|_, paid_until| *paid_until > now);
                *last = Some(now);
            }
        }
        self.paid_until.len() < MAX_CALLERS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_period_of_calls_may_come_at_once_and_then_they_come_evenly() {
        let limiter = Limiter::default();
        let owner = Bytes::from("a");
        let rate = "4/s".parse().unwrap();
        for (wait, allowed) in [(0, 4), (249, 0), (1, 1), (500, 2), (60_000, 4)] {
            tokio::time::advance(Duration::from_millis(wait)).await;
            assert_eq!(
                (0..9)
                    .filter(|_| limiter.count(&owner, rate).is_ok())
                    .count(),
                allowed
            );
        }
        assert_eq!(limiter.count(&owner, rate), Err(Duration::from_millis(250)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_table_refuses_new_callers_until_old_ones_are_paid_up() {
        let limiter = Limiter::default();
        let rate = "1/s".parse().unwrap();
        let count = |number: usize| limiter.count(&number.to_string().into(), rate).is_ok();
        assert!((0..MAX_CALLERS).all(count) && !count(MAX_CALLERS));
        tokio::time::advance(SWEEP_PAUSE).await;
        assert!(count(MAX_CALLERS));
        assert_eq!(limiter.paid_until.len(), 1);
    }
}
