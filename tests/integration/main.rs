//! The `rpcgate` binary as users meet it, through real processes and sockets on loopback.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod a2a;
mod arguments;
mod audit;
mod auth;
mod backend_oauth;
mod backends;
mod children;
mod cli;
mod client_limits;
mod conversion;
mod corpus;
mod dashboard;
mod delegation;
mod demo;
mod dialects;
mod discovery;
mod document_limits;
mod explanations;
mod forward;
mod gateway_tools;
mod http;
mod identity;
mod jwt;
mod loading;
mod manage;
mod mcp_schema;
mod multiplexing;
mod plain_rpc;
mod plays;
mod policy;
mod property;
mod protocol;
mod rates;
mod recovery;
mod references;
mod reload;
mod reload_clients;
mod replay;
mod results;
mod router;
mod router_edits;
#[cfg(target_os = "linux")]
mod sandbox;
mod scripts;
mod selection;
mod service_agent;
mod service_limits;
mod stdio;
mod stored;
mod streams;
mod support;
mod telemetry;
mod tls;
mod workspace;
