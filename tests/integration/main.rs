//! The `rpcgate` binary as users meet it, through real processes and sockets on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod auth;
mod backends;
mod children;
mod cli;
mod conversion;
mod corpus;
mod demo;
mod dialects;
mod document_limits;
mod explanations;
mod http;
mod identity;
mod loading;
mod mcp_schema;
mod multiplexing;
mod policy;
mod property;
mod protocol;
mod references;
mod replay;
mod results;
mod selection;
mod stdio;
mod streams;
mod support;
