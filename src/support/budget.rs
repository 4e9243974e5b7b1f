//! A bound on the bytes that many tasks hold at once.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;

/// A message of up to this size is not counted, so small calls never contend for a budget.
pub const FREE_BYTES: usize = 64 << 10;

/// A number of bytes to share. Whatever fits gets room at once, even while something larger waits.
pub struct Budget {
    balance: Arc<Balance>,
    /// The bytes in all.
    pub size: usize,
}

struct Balance {
    free: AtomicUsize,
    grown: Notify,
}

/// A share of a budget, which returns to it when this is dropped.
#[derive(Default)]
pub struct Reservation(Option<(Arc<Balance>, usize)>);

impl Budget {
    /// A budget of `size` bytes.
    pub fn new(size: usize) -> Self {
        Self {
            balance: Balance {
                free: size.into(),
                grown: Notify::new(),
            }
            .into(),
            size,
        }
    }

    /// Makes `reservation` cover `bytes`, if there is room now. What is larger than the budget takes all of it.
    #[must_use]
    pub fn try_cover(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let held = reservation.0.as_ref().map_or(0, |(_, held)| *held);
        let missing = bytes.min(self.size).saturating_sub(held);
        if bytes <= FREE_BYTES || missing == 0 {
            return true;
        }
        let taken = self
            .balance
            .free
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |free| {
                free.checked_sub(missing)
            });
        taken
            .map(|_| {
                reservation
                    .0
                    .get_or_insert_with(|| (Arc::clone(&self.balance), 0))
                    .1 += missing
            })
            .is_ok()
    }

    /// Makes `reservation` cover `bytes`, if there is room within `timeout`. It holds nothing meanwhile, so waiters cannot block
    /// each other.
    pub async fn cover(
        &self,
        reservation: &mut Reservation,
        bytes: usize,
        timeout: Duration,
    ) -> bool {
        *reservation = Reservation::default();
        let waiting = async {
            loop {
                let mut grown = pin!(self.balance.grown.notified());
                grown.as_mut().enable();
                if self.try_cover(reservation, bytes) {
                    return;
                }
                grown.await;
            }
        };
        tokio::time::timeout(timeout, waiting).await.is_ok()
    }
}

impl Reservation {
    /// `bytes`, which keep this reservation until the last part of them is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        if self.0.is_some() {
            holding(bytes, self)
        } else {
            bytes
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((balance, held)) = &self.0 {
            balance.free.fetch_add(*held, Ordering::AcqRel);
            balance.grown.notify_waiters();
        }
    }
}

/// `bytes`, which keep `companion` until the last part of them is dropped.
pub fn holding<T: Send + 'static>(bytes: Bytes, companion: T) -> Bytes {
    struct Pair<T>(Bytes, T);

    impl<T> AsRef<[u8]> for Pair<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Pair(bytes, companion))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_fits_passes_a_larger_waiter_whose_wait_is_bounded() {
        let budget = Budget::new(1_000_000);
        let second = Duration::from_secs(1);
        let [mut held, mut small, mut large] = <[Reservation; 3]>::default();
        assert!(budget.try_cover(&mut held, 500_000));
        assert!(!budget.cover(&mut large, 900_000, second).await);
        let mut waiting = pin!(budget.cover(&mut large, 900_000, second));
        assert!(waiting.as_mut().now_or_never().is_none() && budget.try_cover(&mut small, 100_000));
        drop(held);
        assert!(waiting.await);
    }
}
