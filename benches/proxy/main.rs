//! The same `tools/call` through rpcgate and through nginx, to one near-free backend on a Unix socket.
//!
//! The proxy has one core to itself. The load and the backend share another. The proxies take turns, so
//! that a change in the machine's speed falls on both.

mod backend;
mod credentials;
mod load;
mod proxy;

use std::error::Error;

use load::{Call, Round};
use proxy::Proxy;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 11;
const SECONDS: u32 = 2;
const CONNECTIONS: u32 = 32;
const POLICY: &str = "require = { '*' = 'shop.read', 'order_*' = 'shop.write' }";

fn main() -> Result<()> {
    let (proxy_core, load_core) = two_cores()?;
    rustix::thread::sched_setaffinity(None, &only(load_core))?;
    let folder = tempfile::tempdir()?;
    let socket = backend::start(folder.path())?;
    let (key, token) = (credentials::key(), credentials::token(folder.path())?);
    let gateway = |name, settings: &str| Proxy::rpcgate(name, folder.path(), &socket, proxy_core, settings);
    let proxies = [
        Proxy::nginx(folder.path(), &socket, proxy_core)?,
        gateway("rpcgate", "")?,
        gateway("rpcgate with a key", &format!("{POLICY}\n{}", key.settings))?,
        gateway("rpcgate with a JWT", &format!("{POLICY}\n{}", token.settings))?,
    ];
    // All get a credential, whether they look at it or not. nginx forwards any session id, while each gateway
    // knows only its own.
    let targets = [(1, &key.header), (1, &key.header), (2, &key.header), (3, &token.header)];
    let in_session = targets.iter().map(|(at, header)| Call::in_session(&proxies[*at], header));
    let in_session = in_session.collect::<Result<Vec<_>>>()?;

    println!("{ROUNDS} alternating rounds of {SECONDS} s on {CONNECTIONS} connections; medians\n");
    println!("| Request | Proxy | CPU per call | Against nginx | Calls a second | p50 | p99 | Memory |");
    println!("|---|---|---|---|---|---|---|---|");
    for calls in [in_session, targets.map(|(_, header)| Call::stateless(header)).into()] {
        let mut measured: [Vec<Round>; 4] = Default::default();
        for round in 0..=ROUNDS {
            for ((proxy, call), rounds) in proxies.iter().zip(&calls).zip(&mut measured) {
                let is_warm_up = round == 0;
                let figures =
                    load::run(folder.path(), proxy, call, CONNECTIONS, if is_warm_up { 1 } else { SECONDS })?;
                rounds.extend((!is_warm_up).then_some(figures));
            }
        }
        let baseline = median(&measured[0], |round| round.cpu_micros);
        for (proxy, rounds) in proxies.iter().zip(&measured) {
            let cpu = median(rounds, |round| round.cpu_micros);
            println!(
                "| {} | {} | {cpu:.1} µs | {:.2} | {:.0} | {:.0} µs | {:.0} µs | {:.1} MB |",
                calls[0].name,
                proxy.name,
                cpu / baseline,
                median(rounds, |round| round.rate),
                median(rounds, |round| round.p50_micros),
                median(rounds, |round| round.p99_micros),
                proxy.memory_megabytes()?,
            );
        }
    }
    println!("\nEvery reply was checked and was a success.");
    Ok(())
}

fn two_cores() -> Result<(usize, usize)> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let cores: Vec<usize> =
        (0..rustix::thread::CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    match cores.as_slice() {
        [first, .., last] => Ok((*first, *last)),
        _ => Err("the benchmark needs two cores".into()),
    }
}

fn only(core: usize) -> rustix::thread::CpuSet {
    let mut set = rustix::thread::CpuSet::new();
    set.set(core);
    set
}

fn median(rounds: &[Round], figure: fn(&Round) -> f64) -> f64 {
    let mut figures: Vec<f64> = rounds.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
