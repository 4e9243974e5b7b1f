//! The `rpcgate` binary as users meet it, through real processes and sockets on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod backends;
mod cli;
mod demo;
mod http;
mod identity;
mod loading;
mod mcp_schema;
mod protocol;
mod results;
mod stdio;
mod streams;
mod support;
