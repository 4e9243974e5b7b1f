//! What one small call costs in figures that repeat, unlike times: instructions, allocations and system calls.
//!
//! Each is the difference between two runs under callgrind that differ only in their number of calls.

use std::collections::HashMap;

use crate::common::{Result, Server, table};
use crate::load::Call;
use crate::{Bench, Wire, credentials, peers};

const WARM_UP: usize = 100;
const CALLS: usize = 1000;

pub fn run(bench: Bench<'_>) -> Result<()> {
    table(&[
        "Request",
        "Backend",
        "Proxy",
        "Instructions",
        "Allocations",
        "System calls",
    ]);
    let key = credentials::key();
    for wire in [Wire::Unix, Wire::Tcp] {
        let bench = Bench {
            wire,
            is_counted: true,
            ..bench
        };
        let gateway = || bench.gateway("rpcgate", &format!("probe = false\n{}", key.settings));
        let stateless = |_: &Server| Ok(Call::stateless(&key.header));
        row(bench, &|| peers::nginx(bench), &stateless)?;
        row(bench, &gateway, &stateless)?;
        row(bench, &gateway, &|gateway| {
            Call::in_session(gateway, &key.header)
        })?;
    }
    Ok(())
}

fn row(
    bench: Bench<'_>,
    start: &dyn Fn() -> Result<Server>,
    call_for: &dyn Fn(&Server) -> Result<Call>,
) -> Result<()> {
    let mut names = ("", "");
    let mut totals = |calls| -> Result<[f64; 3]> {
        let proxy = start()?;
        let call = call_for(&proxy)?;
        names = (call.name, proxy.name);
        call.repeat(&proxy, calls)?;
        drop(proxy);
        read(&std::fs::read_to_string(
            bench.folder.join("callgrind.out"),
        )?)
    };
    let [few, many] = [totals(WARM_UP)?, totals(WARM_UP + CALLS)?];
    let [instructions, allocations, system_calls] =
        [0, 1, 2].map(|at| (many[at] - few[at]) / CALLS as f64);
    let (request, proxy) = names;
    let wire = bench.wire.name();
    println!(
        "| {request} | {wire} | {proxy} | {instructions:.0} | {allocations:.0} | {system_calls:.1} |"
    );
    Ok(())
}

/// The instructions, allocations and system calls in a profile whose names are not compressed.
fn read(profile: &str) -> Result<[f64; 3]> {
    let after = |label: &str| {
        let line = profile.lines().find_map(|line| line.strip_prefix(label));
        line.unwrap_or_default().split_whitespace()
    };
    let totals: HashMap<&str, &str> = after("events:").zip(after("totals:")).collect();
    let total = |event| -> Result<f64> {
        Ok(totals
            .get(event)
            .ok_or("no such event in the profile")?
            .parse()?)
    };
    let is_allocator = |name: &str| {
        ["malloc", "calloc", "realloc", "posix_memalign"].contains(&name)
            || (name.starts_with("mi_") && name.contains("alloc"))
    };
    // Only under valgrind does reading the clock enter the kernel.
    let is_clock = |name: &str| name.contains("clock_gettime") || name.contains("gettimeofday");
    let mut allocations = 0.0;
    let mut clock_reads = 0.0;
    let mut caller = "";
    let mut callee = "";
    for (key, value) in profile.lines().filter_map(|line| line.split_once('=')) {
        match key {
            "fn" => caller = value,
            "cfn" => callee = value,
            "calls" if is_allocator(callee) && !is_allocator(caller) && !caller.contains("mi_") => {
                allocations += value.split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
            "calls" if is_clock(callee) && !is_clock(caller) => {
                clock_reads += value.split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
            _ => {}
        }
    }
    Ok([total("Ir")?, allocations, total("sysCount")? - clock_reads])
}
