//! rpcgate beside nginx, before one near-free backend on a Unix socket.
//!
//! The proxy has one core to itself. The load and the backend share another. The proxies take turns, so
//! that a change in the machine's speed falls on all. The arguments `small`, `large` and `list` choose parts.

#[path = "../common/mod.rs"]
mod common;
mod credentials;
mod large;
mod load;
mod peers;
mod plot;
mod small;

use std::path::Path;

use common::{Result, SHOP, Server, backend, is_wanted};
use rustix::thread::CpuSet;

/// Where the proxies run.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    folder: &'a Path,
    core: Option<usize>,
}

impl Bench<'_> {
    /// rpcgate with default settings, but for `more` in and after the table of `shop`.
    fn gateway(self, name: &'static str, more: &str) -> Result<Server> {
        let settings =
            format!("[services.shop]\nbackend = 'unix:backend.sock'\nspec = '{SHOP}'\n{more}");
        Server::rpcgate(name, self.folder, self.core, &settings)
    }
}

fn main() -> Result<()> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let [proxy_core, .., load_core] =
        Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)))[..]
    else {
        return Err("the benchmark needs two cores".into());
    };
    let mut own = CpuSet::new();
    own.set(load_core);
    rustix::thread::sched_setaffinity(None, &own)?;

    let folder = tempfile::tempdir()?;
    backend::start(folder.path())?;
    let bench = Bench {
        folder: folder.path(),
        core: Some(proxy_core),
    };
    let nginx = peers::nginx(bench)?;
    let parts = [
        ("small", small::run as fn(_, _) -> _),
        ("large", large::results),
        ("list", large::list),
    ];
    parts
        .into_iter()
        .filter(|(name, _)| is_wanted(name))
        .try_for_each(|(_, run)| run(bench, &nginx))
}
