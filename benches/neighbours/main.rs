//! One caller sends costly inputs, one kind after another, while a second makes small calls. It fails if the second's
//! p99 or the gateway's memory passes its bound. Arguments choose the inputs whose names hold them.

#[path = "../common/mod.rs"]
mod common;
mod inputs;
mod streams;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use common::{Client, Result, SHOP, Server, backend, table};
use inputs::{INPUTS, Input};

const MAX_P99_MILLIS: f64 = 50.0;

/// Memory may grow by this many times the bytes in flight.
const MAX_MEMORY_FACTOR: f64 = 4.0;

/// What threads, buffers and the store's cache take, however small an input is.
const FIXED_MEGABYTES: f64 = 24.0;

/// What a connection takes while a built-in tool works for it.
const MEGABYTES_PER_CONNECTION: f64 = 0.1;

/// Each input is sent again and again for at least this long.
const TIME: Duration = Duration::from_secs(2);

/// The pause between two small calls.
const PACE: Duration = Duration::from_millis(2);

/// They take turns on so many connections. On one, calls that took 3 ms would pile up as if the gateway had stalled.
const CONNECTIONS: u32 = 10;

/// What the first caller has made the gateway do.
pub struct Noise {
    /// How long the gateway took over it, the last time.
    pub time: Duration,
    /// The bytes that the caller or the backend had sent, and that were not answered or read yet.
    pub bytes_in_flight: usize,
}

fn main() -> Result<()> {
    let wanted = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|word| !word.starts_with('-')),
    );
    let is_wanted =
        |input: &&Input| wanted.is_empty() || wanted.iter().any(|word| input.name.contains(word));
    table(&[
        "Input",
        "Size",
        "It takes",
        "The other's p99",
        "In flight",
        "Memory added",
    ]);
    let mut misses = Vec::new();
    for input in INPUTS.iter().filter(is_wanted) {
        for size in [input.usual_size, 10 * input.usual_size] {
            let folder = tempfile::tempdir()?;
            if !measure(input, size, folder.path())? {
                misses.push(format!("{} at {size}", input.name));
            }
        }
    }
    match misses.is_empty() {
        true => Ok(()),
        false => Err(format!("past a bound: {}", misses.join("; ")).into()),
    }
}

/// Prints one row, and says whether it is within the bounds.
fn measure(input: &Input, size: usize, folder: &Path) -> Result<bool> {
    backend::start(folder)?;
    let own = (input.settings)(folder, size)?;
    let shop = format!("[services.shop]\nbackend = 'unix:backend.sock'\nspec = '{SHOP}'");
    let settings = format!("state_dir = 'state'\n{own}\n{shop}");
    let gateway = Server::with_unread_log("rpcgate", folder, &settings, input.log_level)?;
    let mut quiet = gateway.client()?;
    small_call(&mut quiet)?;
    (input.prepare)(&gateway, folder, size)?;
    let before = gateway.reset_peak()?;

    let is_over = AtomicBool::new(false);
    let (noise, joined) = std::thread::scope(|scope| {
        let (address, is_over) = (gateway.address, &is_over);
        let callers =
            (0..CONNECTIONS).map(|turn| scope.spawn(move || small_calls(address, turn, is_over)));
        let callers = Vec::from_iter(callers);
        let started = Instant::now();
        let mut noise = (input.send)(&gateway, size);
        while noise.is_ok() && started.elapsed() < TIME {
            noise = (input.send)(&gateway, size);
        }
        is_over.store(true, Ordering::Relaxed);
        (
            noise,
            Vec::from_iter(callers.into_iter().map(|caller| caller.join())),
        )
    });
    let noise = noise.map_err(|error| format!("{}: {error}", input.name))?;
    let mut waits = Vec::new();
    for own in joined {
        waits.extend(own.map_err(|_| "the second caller has panicked")??);
    }
    waits.sort_unstable();
    let p99 = waits[waits.len() * 99 / 100].as_secs_f64() * 1e3;
    let in_flight = noise.bytes_in_flight as f64 / 1e6;
    let added = (gateway.peak_megabytes()? - before).max(0.0);
    println!(
        "| {} | {size} | {:.0} ms | {p99:.1} ms | {in_flight:.1} MB | {added:.0} MB |",
        input.name,
        noise.time.as_secs_f64() * 1e3,
    );
    let connections = if input.counts_connections { size } else { 0 };
    let allowed = FIXED_MEGABYTES + MEGABYTES_PER_CONNECTION * connections as f64;
    Ok(p99 < MAX_P99_MILLIS && added < allowed + MAX_MEMORY_FACTOR * in_flight)
}

fn small_call(client: &mut Client) -> Result<()> {
    let arguments = json!({"sku": "MUG-1", "quantity": 2});
    client
        .call("/mcp/shop", "order_create", &arguments)
        .map(drop)
}

/// How long each call took from the time at which it was due, so that a stall counts for all that it holds up.
fn small_calls(address: SocketAddr, turn: u32, is_over: &AtomicBool) -> Result<Vec<Duration>> {
    let mut client = Client::connect(address)?;
    let mut waits = Vec::new();
    let mut due = Instant::now() + turn * PACE;
    while waits.is_empty() || !is_over.load(Ordering::Relaxed) || due < Instant::now() {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        small_call(&mut client)?;
        waits.push(due.elapsed());
        due += CONNECTIONS * PACE;
    }
    Ok(waits)
}
