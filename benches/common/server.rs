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
    /// Starts the command that `make` gives for a free address, under the command `wrapper` if that is not empty.
    pub fn start(
        name: &'static str,
        folder: &Path,
        wrapper: &[String],
        make: impl FnOnce(SocketAddr) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let address = free_address()?;
        let words = [wrapper, &make(address)?].concat();
        Self::spawn(name, address, &mut command(folder, &words))
    }

    /// The release binary with `settings`, and a log at `level` that goes into a pipe which nobody reads.
    pub fn with_unread_log(
        name: &'static str,
        folder: &Path,
        settings: &str,
        level: &str,
    ) -> Result<Self> {
        fs::write(folder.join("rpcgate.toml"), settings)?;
        let address = free_address()?;
        let words = [&binary(), "serve", "--listen", &address.to_string()].map(str::to_owned);
        let mut command = command(folder, &words);
        let server = Self::spawn(
            name,
            address,
            command.env("RPCGATE_LOG", level).stderr(Stdio::piped()),
        )?;
        server.client()?.request("GET", "/ready", "")?;
        Ok(server)
    }

    fn spawn(name: &'static str, address: SocketAddr, command: &mut Command) -> Result<Self> {
        let process = command.spawn()?;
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
        wrapper: &[String],
        settings: &str,
    ) -> Result<Self> {
        let file = format!("{name}.toml");
        fs::write(folder.join(&file), settings)?;
        Self::running(name, folder, wrapper, &["serve", "--config", &file])
    }

    /// The same with `arguments`.
    pub fn running(
        name: &'static str,
        folder: &Path,
        wrapper: &[String],
        arguments: &[&str],
    ) -> Result<Self> {
        let server = Self::start(name, folder, wrapper, |address| {
            let binary = binary();
            let words = [&[binary.as_str()], arguments, &["--listen"]].concat();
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

    /// Makes its resident memory the peak, once it has given back what it no longer needs, and returns that.
    pub fn reset_peak(&self) -> Result<f64> {
        std::thread::sleep(Duration::from_secs(3));
        fs::write(format!("/proc/{}/clear_refs", self.process.id()), "5")?;
        self.peak_megabytes()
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

/// The build that is measured: this one, or the one that `RPCGATE_BIN` names.
pub fn binary() -> String {
    std::env::var("RPCGATE_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_rpcgate").into())
}

fn command(folder: &Path, words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .stdout(Stdio::null());
    command
        .env("XDG_STATE_HOME", folder)
        .env("RPCGATE_LOG", "error")
        .env_remove("RPCGATE_API_KEY");
    command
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
