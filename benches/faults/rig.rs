//! The gateway and its backends as processes, and the harm that is done to those.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::common::{Result, Server, free_address};
use crate::{CALL_TIMEOUT, CALLERS, SERVICES};

pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _has_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Backend {
    address: String,
    process: Process,
}

impl Backend {
    /// Two replicas for each service.
    pub fn start_all(folder: &Path) -> Result<Vec<Self>> {
        let mut backends = Vec::new();
        for (replica, service) in SERVICES.iter().flat_map(|service| [service; 2]).enumerate() {
            let address = match *service {
                "http" => format!("http://{}", free_address()?),
                scheme => format!("{scheme}:{}/{replica}.sock", folder.display()),
            };
            backends.push(Self {
                process: Self::spawn(&address, folder)?,
                address,
            });
        }
        Ok(backends)
    }

    fn spawn(address: &str, folder: &Path) -> Result<Process> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Process(
            command
                .args(["backend", address])
                .arg(folder.join("ledger"))
                .spawn()?,
        ))
    }

    pub fn kill_and_restart(&mut self, folder: &Path) -> Result<()> {
        self.process.0.kill().and_then(|()| self.process.0.wait())?;
        self.process = Self::spawn(&self.address, folder)?;
        Ok(())
    }

    /// Stops it for longer than a call may take.
    pub fn stall(&self) -> Result<()> {
        let pid = Pid::from_child(&self.process.0);
        kill_process(pid, Signal::STOP)?;
        std::thread::sleep(CALL_TIMEOUT * 3 / 2);
        Ok(kill_process(pid, Signal::CONT)?)
    }
}

/// The gateway, with a service for each pair of `backends`.
pub fn gateway(folder: &Path, backends: &[Backend]) -> Result<Server> {
    let params = ["number", "user", "claims"].map(|name| json!({"name": name, "schema": {}}));
    let methods = json!([{"name": "write", "paramStructure": "by-name", "params": params}]);
    fs::write(
        folder.join("spec.json"),
        json!({"openrpc": "1.3.2", "info": {}, "methods": methods}).to_string(),
    )?;

    let mut settings = format!(
        "[defaults]\nprobe = false\ntimeout = '{}ms'\nmax_reply = '100KiB'\nbreaker.pause = '20ms'\n",
        CALL_TIMEOUT.as_millis()
    );
    for (service, replicas) in SERVICES.iter().zip(backends.chunks(2)) {
        let replicas = Vec::from_iter(replicas.iter().map(|replica| &replica.address));
        let bind = if *service == "ipc" {
            "bind = { user = 'user', claims = 'claims' }"
        } else {
            ""
        };
        settings +=
            &format!("[services.{service}]\nspec = 'spec.json'\nbackend = {replicas:?}\n{bind}\n");
    }
    for caller in 0..CALLERS {
        settings += &format!(
            "[auth.keys.user-{caller}]\nkey = 'key-{caller}'\nclaims = ['claim-{caller}']\n"
        );
    }
    Server::rpcgate("rpcgate", folder, &[], &settings)
}
