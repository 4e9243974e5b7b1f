//! Values that are made once for all who ask for the same, and are kept only while someone holds them.

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::sync::lock;

/// The values that are in use, by what each was made from.
pub struct SharedValues<K, V>(Mutex<Vec<Weak<Slot<K, V>>>>);

struct Slot<K, V> {
    key: K,
    value: OnceLock<V>,
}

/// Keeps a value known to those who ask for it later.
pub struct SharedValue<K, V>(Arc<Slot<K, V>>);

impl<K: PartialEq, V> SharedValues<K, V> {
    /// No values yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The value for `key`. If another thread is making it, this blocks until that is done.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> SharedValue<K, V> {
        let slot = {
            let mut slots = lock(&self.0);
            slots.retain(|slot| slot.strong_count() > 0);
            let mut held = slots.iter().filter_map(Weak::upgrade);
            held.find(|slot| slot.key == key).unwrap_or_else(|| {
                let value = OnceLock::new();
                let slot = Arc::new(Slot { key, value });
                slots.push(Arc::downgrade(&slot));
                slot
            })
        };
        slot.value.get_or_init(make);
        SharedValue(slot)
    }
}

impl<K, V> Clone for SharedValue<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, V> Deref for SharedValue<K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.0.value.wait()
    }
}
