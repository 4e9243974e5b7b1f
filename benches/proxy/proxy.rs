//! The two proxies as processes, and what they use.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::Result;

pub struct Proxy {
    pub name: &'static str,
    pub address: SocketAddr,
    process: Child,
}

impl Proxy {
    /// One nginx process that forwards bytes over kept-alive connections and logs nothing.
    pub fn nginx(folder: &Path, backend: &Path, core: usize) -> Result<Self> {
        let (address, backend) = (free_address()?, backend.display());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .join(" ");
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; keepalive_requests 1000000000; {temporary}
                upstream backend {{ server unix:{backend}; keepalive 256; keepalive_requests 1000000000; }}
                server {{
                    listen {address};
                    location / {{ proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection \"\"; }}
                }}
            }}"
        );
        fs::write(folder.join("nginx.conf"), config)?;
        // Debian keeps it outside an ordinary user's PATH.
        let program = if Path::new("/usr/sbin/nginx").exists() { "/usr/sbin/nginx" } else { "nginx" };
        Self::start(
            "nginx",
            address,
            pinned(core, program).args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder),
        )
    }

    /// The release binary, with default settings but for `more` in the service's table.
    pub fn rpcgate(
        name: &'static str,
        folder: &Path,
        backend: &Path,
        core: usize,
        more: &str,
    ) -> Result<Self> {
        let (address, spec) = (free_address()?, concat!(env!("CARGO_MANIFEST_DIR"), "/specs/shop.json"));
        let service = format!("backend = 'unix:{}'\nspec = '{spec}'\n{more}", backend.display());
        let settings = folder.join(format!("{name}.toml"));
        fs::write(&settings, format!("listen = '{address}'\nstate_dir = '.'\n[services.shop]\n{service}"))?;
        let mut command = pinned(core, env!("CARGO_BIN_EXE_rpcgate"));
        command
            .args(["serve", "--config"])
            .arg(settings)
            .env("RPCGATE_LOG", "warn")
            .env_remove("RPCGATE_API_KEY");
        Self::start(name, address, &mut command)
    }

    fn start(name: &'static str, address: SocketAddr, command: &mut Command) -> Result<Self> {
        let mut proxy = Self { name, address, process: command.spawn()? };
        let deadline = Instant::now() + Duration::from_secs(10);
        while TcpStream::connect(address).is_err() {
            if proxy.process.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(format!("{name} did not start; is it installed?").into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(proxy)
    }

    /// The time that its threads have run, in the kernel and outside it.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            // A thread may end between the listing and the read. Such a thread was idle.
            let Ok(stat) = fs::read_to_string(thread?.path().join("schedstat")) else { continue };
            total += Duration::from_nanos(stat.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }

    /// The peak of its resident memory.
    pub fn memory_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        Ok(peak.ok_or("no VmHWM in /proc")?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _has_ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn pinned(core: usize, program: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &core.to_string(), program]);
    command
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
