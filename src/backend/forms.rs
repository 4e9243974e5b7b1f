//! Learning from a backend's replies whether it takes params by name or by position.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::openrpc::Form;

const BY_NAME: u8 = 1;
const BY_POSITION: u8 = 2;
const CONFIRMED: u8 = 4;

/// What is known so far. It starts empty, and a confirmed form never changes.
#[derive(Default)]
pub struct FormMemory(AtomicU8);

impl FormMemory {
    /// The form to use next.
    pub fn current(&self, guess: Form) -> Form {
        match self.0.load(Ordering::Relaxed) & !CONFIRMED {
            BY_NAME => Form::ByName,
            BY_POSITION => Form::ByPosition,
            _ => guess,
        }
    }

    /// Makes `form` the one to try next. False if a form is confirmed already.
    pub fn switch_to(&self, form: Form) -> bool {
        self.store(form, 0)
    }

    /// Records that `form` worked. True the first time.
    pub fn confirm(&self, form: Form) -> bool {
        self.store(form, CONFIRMED)
    }

    fn store(&self, form: Form, flag: u8) -> bool {
        let new = flag | if form == Form::ByName { BY_NAME } else { BY_POSITION };
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| (old & CONFIRMED == 0).then_some(new))
            .is_ok()
    }
}
