//! Finding the real interpreter behind `python3`, which may be a shell shim.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use tokio::process::Command;

use super::SandboxError;
use crate::support::text;

const LOCATE: &str = include_str!("python/locate.py");
const TIMEOUT: Duration = Duration::from_secs(20);

/// Every path is a real one, with no link in it.
#[derive(Deserialize)]
pub struct Interpreter {
    pub program: PathBuf,
    /// The program and its loader.
    pub runnable: Vec<PathBuf>,
    /// Its libraries.
    pub readable: Vec<PathBuf>,
}

impl Interpreter {
    pub async fn locate(python: &Path) -> Result<Self, SandboxError> {
        let mut command = Command::new(python);
        command
            .args(["-I", "-S", "-B", "-c", LOCATE])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let cause = match tokio::time::timeout(TIMEOUT, command.output()).await {
            Ok(Ok(output)) => match serde_json::from_slice(&output.stdout) {
                Ok(interpreter) => return Ok(interpreter),
                Err(_) => {
                    let said = String::from_utf8_lossy(&output.stderr);
                    format!(
                        "it said {}",
                        text::excerpt(said.lines().next_back().unwrap_or_default())
                    )
                }
            },
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it did not answer".into(),
        };
        Err(SandboxError::NoInterpreter(python.into(), cause))
    }
}
