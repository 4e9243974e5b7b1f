//! Running a Python script in a process that can do nothing but talk to the gateway.

mod confine;
mod interpreter;
#[cfg(target_os = "linux")]
mod linux;
mod logs;
#[cfg(not(target_os = "linux"))]
mod macos;
mod script;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{OnceCell, Semaphore};

pub use script::{Bounds, Event, Failure, Moment, Request, Script, Start};

use interpreter::Interpreter;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(not(target_os = "linux"))]
use macos as platform;

const SELF_CHECK: &str = include_str!("python/self_check.py");
const SELF_CHECK_TIMEOUT: Duration = Duration::from_secs(20);

/// The way to run scripts. It does nothing until it is first used.
pub struct Sandbox {
    /// One for each script that may run at once.
    pub permits: Semaphore,
    python: PathBuf,
    proven: OnceCell<Interpreter>,
}

impl Sandbox {
    /// A sandbox for `permits` scripts at once, which `python` runs.
    pub fn new(python: PathBuf, permits: usize) -> Self {
        Self { permits: Semaphore::new(permits), python, proven: OnceCell::new() }
    }

    /// Finds the interpreter and proves that it is confined, unless that has been done. The error has the
    /// cause and the fix.
    pub async fn prove(&self) -> Result<(), String> {
        self.interpreter().await.map(drop)
    }

    /// Starts a script. Its process ends when that is dropped.
    pub async fn start(&self, start: &Start<'_>, bounds: Bounds) -> Result<Script, String> {
        Script::start(self.interpreter().await?, start, bounds).await
    }

    async fn interpreter(&self) -> Result<&Interpreter, String> {
        let prove = async || {
            let interpreter = Interpreter::locate(&self.python).await?;
            let checked = tokio::time::timeout(SELF_CHECK_TIMEOUT, self_check(&interpreter)).await;
            match checked.unwrap_or_else(|_| Err(Unproven::Interpreter("it took too long".into()))) {
                Ok(()) => Ok(interpreter),
                Err(Unproven::Confinement(cause)) => Err(format!(
                    "scripts are off, since the sandbox failed its self-check: {cause}. {}",
                    platform::NEEDS
                )),
                Err(Unproven::Interpreter(cause)) => Err(format!(
                    "scripts are off, since {} failed the sandbox's self-check: {cause}. Set agent.python to another \
                     Python, 3.9 or later",
                    interpreter.program.display()
                )),
            }
        };
        self.proven.get_or_try_init(prove).await
    }
}

/// Why the self-check has failed.
enum Unproven {
    /// The system cannot confine a script.
    Confinement(String),
    /// The interpreter did not get to the end of it.
    Interpreter(String),
}

async fn self_check(interpreter: &Interpreter) -> Result<(), Unproven> {
    // With a read-only root there may be no temporary folder, so this is a file that every process may read.
    let file = "/etc/passwd";
    let bounds = Bounds { cpu: SELF_CHECK_TIMEOUT, memory: 256 << 20, message: 64 << 10 };
    let inputs = json!({"file": file, "memory": bounds.memory.to_string()}).to_string();
    let start = Start {
        code: SELF_CHECK,
        inputs: &inputs,
        services: Vec::new(),
        seed: "0",
        moment: Moment::default(),
    };
    let mut script = Script::start(interpreter, &start, bounds).await.map_err(Unproven::Confinement)?;
    match script.next().await {
        Ok(Event::Result(allowed)) if allowed.get() == "[]" => Ok(()),
        Ok(Event::Result(allowed)) => Err(Unproven::Confinement(format!("a script can {}", allowed.get()))),
        Ok(Event::Error(cause)) | Err(Failure { cause, .. }) => Err(Unproven::Interpreter(
            crate::support::text::printable(format!("{cause} {}", script.finish().await).trim()),
        )),
        Ok(_) => Err(Unproven::Interpreter("it made a call".into())),
    }
}
