//! A bound on the bytes that many tasks hold at once.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A message of up to this size is not counted, so small calls never contend for a budget.
pub const FREE_BYTES: usize = 64 << 10;

/// A number of bytes to share.
pub struct Budget {
    room: Arc<Semaphore>,
    /// How many.
    pub size: usize,
}

/// A share of a budget, which returns to it when this is dropped.
#[derive(Default)]
pub struct Lease(Option<OwnedSemaphorePermit>);

impl Budget {
    /// A budget of `size` bytes.
    pub fn new(size: usize) -> Self {
        Self { room: Semaphore::new(size).into(), size }
    }

    /// Makes `lease` cover `bytes`, if there is room now.
    #[must_use]
    pub fn try_cover(&self, lease: &mut Lease, bytes: usize) -> bool {
        let held = lease.0.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let missing = self.charge(bytes).saturating_sub(held as u32);
        if missing == 0 {
            return true;
        }
        match (Arc::clone(&self.room).try_acquire_many_owned(missing), &mut lease.0) {
            (Ok(more), Some(held)) => held.merge(more),
            (Ok(more), none) => *none = Some(more),
            (Err(_), _) => return false,
        }
        true
    }

    /// Makes `lease` cover `bytes`, once there is room. It holds nothing meanwhile, so waiters cannot block
    /// each other.
    pub async fn cover(&self, lease: &mut Lease, bytes: usize) {
        if !self.try_cover(lease, bytes) {
            lease.0 = None;
            lease.0 = Box::pin(Arc::clone(&self.room).acquire_many_owned(self.charge(bytes))).await.ok();
        }
    }

    /// A message that is larger than the budget takes all of it.
    fn charge(&self, bytes: usize) -> u32 {
        if bytes <= FREE_BYTES { 0 } else { u32::try_from(bytes.min(self.size)).unwrap_or(u32::MAX) }
    }
}

impl Lease {
    /// `bytes`, which keep this lease until the last part of them is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Leased {
            bytes: Bytes,
            _lease: Lease,
        }

        impl AsRef<[u8]> for Leased {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }

        if self.0.is_some() { Bytes::from_owner(Leased { bytes, _lease: self }) } else { bytes }
    }
}
