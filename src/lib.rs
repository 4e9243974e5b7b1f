//! An MCP gateway that turns OpenRPC methods into tools and proxies them to JSON-RPC backends.
//!
//! The product is the `rpcgate` program. This library exposes only its entry point:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     rpcgate::run(["rpcgate", "serve", "--backend", "unix:/run/shop/rpc.sock"])
//! }
//! ```

// A module imports only modules that are listed below it. The blank lines keep rustfmt from sorting them.
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, not(fuzzing)))]
mod fuzz;

mod cli;

mod server;

mod mcp;

mod builtin;

mod model;
mod sandbox;
mod store;

mod call;

mod catalog;

mod backend;

mod identity;

mod telemetry;

mod net;

mod tool;

mod openrpc;

mod jsonrpc;

mod config;

mod budget;
mod inputs;
mod rewrite;
mod sync;
mod text;

pub use cli::run;
