//! Servers as processes, and what they use.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{Client, Result};

/// The demo's document.
pub const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/specs/shop.json");

pub struct Server {
    pub name: &'static str,
    pub address: SocketAddr,
    process: Child,
}

impl Server {
    /// Starts the `command` that `make` gives for a free address, on `core` if one is given.
    pub fn start(
        name: &'static str,
        folder: &Path,
        core: Option<usize>,
        make: impl FnOnce(SocketAddr) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let address = free_address()?;
        let pin = core
            .into_iter()
            .flat_map(|core| ["taskset".into(), "--cpu-list".into(), core.to_string()]);
        let words = Vec::from_iter(pin.chain(make(address)?));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(folder)
            .env("XDG_STATE_HOME", folder)
            .stdout(Stdio::null());
        let process = command
            .env("RPCGATE_LOG", "error")
            .env_remove("RPCGATE_API_KEY")
            .spawn()?;
        let mut server = Self {
            name,
            address,
            process,
        };
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(address).is_err() {
            if server.process.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(format!("{name} did not start; is it installed?").into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(server)
    }

    /// The release binary with `settings`, once it is ready.
    pub fn rpcgate(
        name: &'static str,
        folder: &Path,
        core: Option<usize>,
        settings: &str,
    ) -> Result<Self> {
        let file = format!("{name}.toml");
        fs::write(folder.join(&file), settings)?;
        Self::running(name, folder, core, &["serve", "--config", &file])
    }

    /// The same with `arguments`.
    pub fn running(
        name: &'static str,
        folder: &Path,
        core: Option<usize>,
        arguments: &[&str],
    ) -> Result<Self> {
        let server = Self::start(name, folder, core, |address| {
            let words = [&[env!("CARGO_BIN_EXE_rpcgate")], arguments, &["--listen"]].concat();
            Ok(words
                .into_iter()
                .map(str::to_owned)
                .chain([address.to_string()])
                .collect())
        })?;
        server.client()?.request("GET", "/ready", "")?;
        Ok(server)
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address)
    }

    /// The time that its threads have run, in the kernel and outside it.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            // A thread may end between the listing and the read. Such a thread was idle.
            let Ok(stat) = fs::read_to_string(thread?.path().join("schedstat")) else {
                continue;
            };
            total += Duration::from_nanos(stat.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }

    /// The peak of its resident memory.
    pub fn peak_megabytes(&self) -> Result<f64> {
        megabytes(self.process.id(), "VmHWM:")
    }

    /// Its resident memory less the pages of its program, which come in as code is first used.
    pub fn resident_megabytes(&self) -> Result<f64> {
        megabytes(self.process.id(), "RssAnon:")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.process);
        let _has_ended = rustix::process::kill_process(pid, rustix::process::Signal::TERM)
            .map(|()| self.process.wait());
    }
}

/// A `figure` of the process `id`'s memory.
pub fn megabytes(id: u32, figure: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status"))?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(figure)?.trim().strip_suffix(" kB"));
    Ok(kibibytes.ok_or("no such figure in /proc")?.parse::<f64>()? * 1024.0 / 1e6)
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
