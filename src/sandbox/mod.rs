//! Running a Python script in a process that can do nothing but talk to the gateway.

mod confine;
mod error;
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

pub use confine::Bounds;
pub use error::{SandboxError, StartError};
pub use script::{Moment, Script, ScriptCall, ScriptError, ScriptEvent, Start};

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
        Self {
            permits: Semaphore::new(permits),
            python,
            proven: OnceCell::new(),
        }
    }

    /// Finds the interpreter and proves that it is confined, unless that has been done. The error has the
    /// cause and the fix.
    pub async fn prove(&self) -> Result<(), SandboxError> {
        self.interpreter().await.map(drop)
    }

    /// Starts a script. Its process ends when that is dropped.
    pub async fn start(&self, start: &Start<'_>, bounds: Bounds) -> Result<Script, SandboxError> {
        Ok(Script::start(self.interpreter().await?, start, bounds).await?)
    }

    async fn interpreter(&self) -> Result<&Interpreter, SandboxError> {
        let prove = async || {
            let interpreter = Interpreter::locate(&self.python).await?;
            let checked = tokio::time::timeout(SELF_CHECK_TIMEOUT, self_check(&interpreter)).await;
            checked.map_err(|_| unfit(&interpreter, "it took too long"))??;
            Ok(interpreter)
        };
        self.proven.get_or_try_init(prove).await
    }
}

fn unfit(interpreter: &Interpreter, cause: &str) -> SandboxError {
    SandboxError::UnfitInterpreter(
        interpreter.program.clone(),
        crate::support::text::printable(cause),
    )
}

async fn self_check(interpreter: &Interpreter) -> Result<(), SandboxError> {
    // With a read-only root there may be no temporary folder, so this is a file that every process may read.
    let file = "/etc/passwd";
    let bounds = Bounds {
        cpu: SELF_CHECK_TIMEOUT,
        memory: 256 << 20,
        message: 64 << 10,
    };
    let inputs = json!({"file": file, "memory": bounds.memory.to_string()}).to_string();
    let start = Start {
        code: SELF_CHECK,
        inputs: &inputs,
        services: Vec::new(),
        seed: "0",
        moment: Moment::default(),
    };
    let mut script = Script::start(interpreter, &start, bounds)
        .await
        .map_err(|error| SandboxError::Unconfined(error.to_string()))?;
    match script.next().await {
        Ok(ScriptEvent::Result(allowed)) if allowed.get() == "[]" => Ok(()),
        Ok(ScriptEvent::Result(allowed)) => Err(SandboxError::Unconfined(format!(
            "a script can {}",
            allowed.get()
        ))),
        Ok(ScriptEvent::Error(cause)) | Err(ScriptError { cause, .. }) => Err(unfit(
            interpreter,
            format!("{cause} {}", script.finish().await).trim(),
        )),
        Ok(_) => Err(unfit(interpreter, "it made a call")),
    }
}
