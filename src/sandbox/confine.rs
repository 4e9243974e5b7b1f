//! The bounds on a script's process that every platform has.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

use super::{Interpreter, StartError, platform};

const MAX_OPEN_FILES: u64 = 64;
/// A script that loops yields to the gateway.
const NICENESS: i32 = 10;

/// What a script may use.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// CPU time.
    pub cpu: Duration,
    /// Bytes of address space.
    pub memory: usize,
    /// Bytes in one message to the gateway.
    pub message: usize,
}

/// A command that runs the interpreter confined, with no environment and no descriptor beyond the first three.
pub fn command(interpreter: &Interpreter, bounds: Bounds) -> Result<Command, StartError> {
    let (mut command, mut lock_in) = platform::command(interpreter)?;
    let seconds = bounds.cpu.as_secs_f64().ceil() as u64;
    let limits = [
        // The first brings a signal that names the cause, and the second ends a script that ignores it.
        (Resource::Cpu, seconds, seconds + 1),
        (Resource::Nofile, MAX_OPEN_FILES, MAX_OPEN_FILES),
        (Resource::Fsize, 0, 0),
        (Resource::Core, 0, 0),
        // macOS refuses this one.
        #[cfg(target_os = "linux")]
        (Resource::As, bounds.memory as u64, bounds.memory as u64),
    ];
    let prepare = move || -> io::Result<()> {
        rustix::process::setsid()?;
        rustix::process::nice(NICENESS)?;
        for (resource, current, maximum) in limits {
            setrlimit(
                resource,
                Rlimit {
                    current: Some(current),
                    maximum: Some(maximum),
                },
            )?;
        }
        lock_in()
    };
    command.env_clear().current_dir("/");
    // SAFETY: the confinement must begin between fork and exec, where only system calls are safe. `prepare`
    // makes nothing else, and neither allocates nor takes a lock.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(prepare);
    }
    Ok(command)
}
