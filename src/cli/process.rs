//! The process itself: its runtime, signals and output.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{CliError, Exit, log};
use crate::support::memory;

/// Validation recurses through up to 128 levels of a value, and at each through up to 128 references.
/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;
/// A read of stdin cannot be interrupted, so it is not waited for.
const EXIT_WAIT: Duration = Duration::from_millis(50);

/// Runs `work` on a new runtime.
pub fn block_on(work: impl AsyncFnOnce() -> Exit + Send + 'static) -> Exit {
    log::start()?;
    // Each call in flight takes two sockets, and the usual soft limit is 256 or 1024.
    let files = rustix::process::getrlimit(Resource::Nofile);
    let _stays_as_it_was = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    );

    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(|| {
            let has_one_core =
                std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
            let mut builder = if has_one_core {
                Builder::new_current_thread()
            } else {
                Builder::new_multi_thread()
            };
            let runtime = builder
                .enable_all()
                .thread_stack_size(STACK_BYTES)
                .thread_keep_alive(memory::THREAD_KEEP_ALIVE)
                .build()
                .map_err(cannot_start)?;
            let outcome = runtime.block_on(work());
            runtime.shutdown_timeout(EXIT_WAIT);
            outcome
        });
    thread
        .map_err(cannot_start)?
        .join()
        .map_err(|_| "stopped by an internal error")?
}

fn cannot_start(error: io::Error) -> String {
    format!("cannot start: {error}")
}

/// A token that the first SIGINT or SIGTERM cancels. A second one ends the process at once.
pub fn shutdown_signal() -> Result<CancellationToken, CliError> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let token = CancellationToken::new();
    let shutdown = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if shutdown.is_cancelled() {
                std::process::exit(1);
            }
            shutdown.cancel();
        }
    });
    Ok(token)
}

/// Bytes that no one can guess.
pub fn random_secret() -> Result<[u8; 32], CliError> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)
        .map(|()| secret)
        .map_err(|_| "the system gives no random numbers".into())
}

/// Writes a line to stdout. A reader that has left, as `head` does, is no error.
pub fn print(line: impl Display) -> Result<(), CliError> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Writes a line to stderr, after those of the log.
pub fn tell(line: impl Display) {
    if log::flush() {
        let _nowhere_left_to_report = writeln!(io::stderr(), "{line}");
    }
}
