//! The latest answer to a costly question, for a connection that mostly asks the same again.

use std::sync::Mutex;

use aws_lc_rs::constant_time;

use super::sync::lock;

/// One question and its answer.
pub struct Memo<T>(Mutex<Option<(Vec<Vec<u8>>, T)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Memo<T> {
    /// The answer to the question that has `parts`. The time that this takes says nothing about the last question's
    /// bytes, since a proxy's connection carries the secrets of many callers.
    pub fn get_or_make(&self, parts: &[&[u8]], answer: impl FnOnce() -> T) -> T {
        let mut latest = lock(&self.0);
        let is_same = |(known, part): (&Vec<u8>, &&[u8])| {
            constant_time::verify_slices_are_equal(known, part).is_ok()
        };
        match &*latest {
            Some((known, answer))
                if known.len() == parts.len() && known.iter().zip(parts).all(is_same) =>
            {
                answer.clone()
            }
            _ => {
                let question = parts.iter().map(|part| part.to_vec()).collect();
                latest.insert((question, answer())).1.clone()
            }
        }
    }
}
