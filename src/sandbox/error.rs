//! Why no script can be run.

use std::io;
use std::path::PathBuf;

use super::platform;

/// A script has not been started. The text has the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// The program in the settings gives no interpreter.
    #[error(
        "scripts are off, since {} cannot be run: {}. Install Python 3.9 or later, or set agent.python to its path",
        .0.display(), .1
    )]
    NoInterpreter(PathBuf, String),
    /// The system cannot confine a script.
    #[error("scripts are off, since the sandbox failed its self-check: {}. {}", .0, platform::NEEDS)]
    Unconfined(String),
    /// This interpreter did not get to the end of the self-check.
    #[error(
        "scripts are off, since {} failed the sandbox's self-check: {}. Set agent.python to another Python, 3.9 or later",
        .0.display(), .1
    )]
    UnfitInterpreter(PathBuf, String),
    /// The sandbox has worked before, but not now.
    #[error(transparent)]
    Start(#[from] StartError),
}

/// Why one process cannot be started.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The system does not take the rules that confine it.
    #[cfg(target_os = "linux")]
    #[error("{0}")]
    Rules(String),
    /// The system does not run it.
    #[error("the interpreter cannot be started: {0}")]
    Spawn(io::Error),
}
