//! One small `tools/call`, over and over.

use crate::common::{Result, Server, many_services, median, table};
use crate::load::{self, Call, Round};
use crate::{Bench, credentials, peers, plot};

const ROUNDS: usize = 15;
const SECONDS: u32 = 1;
const CONNECTIONS: u32 = 32;
const POLICY: &str = "require = { '*' = 'shop.read', 'order_*' = 'shop.write' }";

pub fn run(bench: Bench<'_>, nginx: &Server) -> Result<()> {
    let (key, token) = (credentials::key(), credentials::token(bench.folder)?);
    let plain = bench.gateway("rpcgate", "")?;
    let with_key = bench.gateway("rpcgate with a key", &format!("{POLICY}\n{}", key.settings))?;
    let with_token = bench.gateway("rpcgate with a JWT", &format!("{POLICY}\n{}", token.settings))?;
    let crowded = bench.gateway("rpcgate with 10,000 more tools", &many_services(bench.folder)?)?;
    let fastmcp = peers::fastmcp(bench)?;

    // All get a credential, whether they look at it or not. nginx forwards any session id, while each gateway
    // knows only its own.
    let gateways = [
        (&plain, &key.header),
        (&with_key, &key.header),
        (&with_token, &token.header),
        (&crowded, &key.header),
    ];
    let mut in_session = vec![(nginx, Call::in_session(&plain, &key.header)?)];
    let mut stateless = vec![(nginx, Call::stateless(&key.header))];
    for (gateway, header) in gateways {
        in_session.push((gateway, Call::in_session(gateway, header)?));
        stateless.push((gateway, Call::stateless(header)));
    }
    stateless.extend(fastmcp.iter().map(|fastmcp| (fastmcp, Call::stateless(&key.header))));

    table(&["Request", "Proxy", "CPU per call", "Against nginx", "Calls a second", "p99", "Memory"]);
    let mut bars = Vec::new();
    for contest in [&in_session, &stateless] {
        let measured = take_turns(bench, contest, CONNECTIONS)?;
        for ((proxy, call), rounds) in contest.iter().zip(&measured) {
            let [cpu, rate, p99] = [
                |round: &Round| round.cpu_micros,
                |round: &Round| round.rate,
                |round: &Round| round.p99_micros,
            ]
            .map(|figure| median(rounds.iter().map(figure)));
            let ratio = against(rounds, &measured[0], |round| round.cpu_micros);
            let (request, name, memory) = (call.name, proxy.name, proxy.peak_megabytes()?);
            println!(
                "| {request} | {name} | {cpu:.1} µs | {ratio:.2} | {rate:.0} | {:.1} ms | {memory:.0} MB |",
                p99 / 1e3
            );
            bars.extend((name != "FastMCP").then_some((request, name, ratio)));
        }
    }
    table(&["Request, on one connection", "nginx's p50", "rpcgate's p50", "Against nginx"]);
    for contest in [&in_session[..2], &stateless[..2]] {
        let measured = take_turns(bench, contest, 1)?;
        let [theirs, ours] = [0, 1].map(|at| median(measured[at].iter().map(|round| round.p50_micros)));
        let ratio = against(&measured[1], &measured[0], |round| round.p50_micros);
        println!("| {} | {theirs:.0} µs | {ours:.0} µs | {ratio:.2} |", contest[0].1.name);
    }
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/proxy.svg");
    println!("\nThe plot is in {file}.");
    Ok(std::fs::write(file, plot::bars(&bars))?)
}

/// Each proxy's rounds, after one to warm up.
fn take_turns(bench: Bench<'_>, contest: &[(&Server, Call)], connections: u32) -> Result<Vec<Vec<Round>>> {
    let mut measured = Vec::from_iter(contest.iter().map(|_| Vec::new()));
    for round in 0..=ROUNDS {
        for ((proxy, call), rounds) in contest.iter().zip(&mut measured) {
            let figures = load::run(bench.folder, proxy, call, connections, SECONDS)?;
            rounds.extend((round > 0).then_some(figures));
        }
    }
    Ok(measured)
}

/// The median of the ratios within each round.
fn against(ours: &[Round], theirs: &[Round], figure: fn(&Round) -> f64) -> f64 {
    median(ours.iter().zip(theirs).map(|(ours, theirs)| figure(ours) / figure(theirs)))
}
