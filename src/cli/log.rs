//! The log. A thread of its own writes it, so that a stderr which nobody reads holds up nothing else.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::CliError;
use crate::support::sync::lock;
use crate::support::text;

/// Lines that would pass this are dropped and counted.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;

/// How long the end of the process waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
    lines: Vec::new(),
    dropped: 0,
    is_being_written: false,
});

static CHANGED: Condvar = Condvar::new();

struct Backlog {
    lines: Vec<u8>,
    dropped: usize,
    is_being_written: bool,
}

/// Adds to the backlog. Each write is one whole line.
struct Sink;

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut backlog = lock(&BACKLOG);
        if backlog.lines.len() < MAX_UNWRITTEN_BYTES {
            backlog.lines.extend_from_slice(line);
        } else {
            backlog.dropped += 1;
        }
        CHANGED.notify_all();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the log, as the environment has it.
pub fn start() -> Result<(), CliError> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let level = match variable("RPCGATE_LOG").as_str() {
        "" => LevelFilter::INFO,
        level => level
            .parse()
            .map_err(|_| "RPCGATE_LOG must be off, error, warn, info, debug or trace")?,
    };
    let log = tracing_subscriber::fmt()
        .with_writer(|| Sink)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    let _embedder_has_its_own = match variable("RPCGATE_LOG_FORMAT").as_str() {
        "" | "text" => log.try_init(),
        "json" => log.json().flatten_event(true).try_init(),
        _ => return Err("RPCGATE_LOG_FORMAT must be text or json".into()),
    };
    static WRITER: Once = Once::new();
    let mut started = Ok(());
    WRITER.call_once(|| started = std::thread::Builder::new().spawn(write_out).map(drop));
    Ok(started.map_err(|error| format!("cannot start: {error}"))?)
}

/// Waits a moment for all lines to be written. False if stderr does not take them.
pub fn flush() -> bool {
    let is_behind = |backlog: &mut Backlog| backlog.is_being_written || !backlog.lines.is_empty();
    let waited = CHANGED.wait_timeout_while(lock(&BACKLOG), FLUSH_TIMEOUT, is_behind);
    !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
}

fn write_out() {
    loop {
        let mut backlog = next_lines();
        let lines = std::mem::take(&mut backlog.lines);
        let dropped = std::mem::take(&mut backlog.dropped);
        backlog.is_being_written = true;
        drop(backlog);
        if dropped > 0 {
            let lines = text::count(dropped, "line");
            tracing::warn!("the log lacks {lines}, since stderr was not read in time");
        }
        // Line by line, since a pipe keeps a short write apart from those of other processes.
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let _nowhere_left_to_report = io::stderr().write_all(line);
        }
    }
}

fn next_lines() -> MutexGuard<'static, Backlog> {
    let mut backlog = lock(&BACKLOG);
    backlog.is_being_written = false;
    CHANGED.notify_all();
    let waited = CHANGED.wait_while(backlog, |backlog| backlog.lines.is_empty());
    waited.unwrap_or_else(PoisonError::into_inner)
}
