//! The gateway and its backends as processes, and the harm that is done to those.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{CALL_TIMEOUT, CALLERS, Result, SERVICES};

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
            backends.push(Self { process: Self::spawn(&address, folder)?, address });
        }
        Ok(backends)
    }

    fn spawn(address: &str, folder: &Path) -> Result<Process> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(Process(command.args(["backend", address]).arg(folder.join("ledger")).spawn()?))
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

pub struct Gateway {
    pub address: SocketAddr,
    process: Process,
}

impl Gateway {
    pub fn start(folder: &Path, backends: &[Backend]) -> Result<Self> {
        let params = ["number", "user", "claims"].map(|name| json!({"name": name, "schema": {}}));
        let methods = json!([{"name": "write", "paramStructure": "by-name", "params": params}]);
        fs::write(
            folder.join("spec.json"),
            json!({"openrpc": "1.3.2", "info": {}, "methods": methods}).to_string(),
        )?;

        let address = free_address()?;
        let mut settings = format!(
            "listen = '{address}'\nstate_dir = '.'\n[defaults]\nprobe = false\ntimeout = '{}ms'\nmax_reply = '100KiB'\nbreaker.pause = '20ms'\n",
            CALL_TIMEOUT.as_millis()
        );
        for (service, replicas) in SERVICES.iter().zip(backends.chunks(2)) {
            let replicas = Vec::from_iter(replicas.iter().map(|replica| &replica.address));
            let bind = if *service == "ipc" { "bind = { user = 'user', claims = 'claims' }" } else { "" };
            settings +=
                &format!("[services.{service}]\nspec = 'spec.json'\nbackend = {replicas:?}\n{bind}\n");
        }
        for caller in 0..CALLERS {
            settings +=
                &format!("[auth.keys.user-{caller}]\nkey = 'key-{caller}'\nclaims = ['claim-{caller}']\n");
        }
        fs::write(folder.join("rpcgate.toml"), settings)?;

        let mut command = Command::new(env!("CARGO_BIN_EXE_rpcgate"));
        let process = Process(command.arg("serve").current_dir(folder).env("RPCGATE_LOG", "error").spawn()?);
        let deadline = Instant::now() + Duration::from_secs(30);
        while TcpStream::connect(address).is_err() {
            if Instant::now() > deadline {
                return Err("the gateway did not start".into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { address, process })
    }

    /// Its resident memory less the pages of its program, which come in as code is first used.
    pub fn megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        Ok(size.ok_or("no RssAnon in /proc")?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
