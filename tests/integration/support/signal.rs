//! A value that threads change and tests wait on.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Only a failing test waits this long. It is less than the default time-outs of calls, scripts, clients and shutdown,
/// so that none of them can stand in for what a test waits for.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Signal<T>(Arc<(Mutex<T>, Condvar)>);

impl<T> Clone for Signal<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Clone + std::fmt::Debug> Signal<T> {
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    pub fn get(&self) -> T {
        self.0.0.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait(&self, is_ready: impl Fn(&T) -> bool) -> T {
        let value = self
            .0
            .1
            .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |value| !is_ready(value))
            .unwrap()
            .0
            .clone();
        assert!(is_ready(&value), "gave up waiting, at {value:?}");
        value
    }
}

/// Asks until there is an answer, for a condition that nothing announces.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let started = std::time::Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(10));
    }
}
