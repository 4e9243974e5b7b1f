//! What the benchmarks share: a backend, servers as processes, a client, and documents.

#![allow(dead_code, reason = "each benchmark uses only a part")]

pub mod backend;
mod client;
mod documents;
mod server;

use std::time::Instant;

#[allow(unused_imports, reason = "each benchmark uses only a part")]
pub use {
    client::{Client, tool_call},
    documents::{document, many_services},
    server::{SHOP, Server, binary, free_address, megabytes},
};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// The median milliseconds of `runs` of `work`.
pub fn millis<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let run = |_| {
        let started = Instant::now();
        work().map(|_| started.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..runs).map(run).collect::<Result<Vec<_>>>()?))
}

/// Whether the command line names `part`, or names none.
pub fn is_wanted(part: &str) -> bool {
    let named = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|argument| !argument.starts_with('-')),
    );
    named.is_empty() || named.iter().any(|name| name == part)
}

/// Prints the head of a table.
pub fn table(columns: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}
