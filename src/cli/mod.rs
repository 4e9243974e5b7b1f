//! The command line, which wires everything together.

mod bridge;
mod call;
mod check;
mod connect;
mod demo;
mod flags;
mod key;
mod process;
mod remote;
mod serve;
mod signing_key;
mod stdio;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The error is a message for the user, who then gets exit status 1.
type Outcome = Result<ExitCode, String>;

/// Puts JSON-RPC services in front of AI agents: each OpenRPC method becomes an MCP tool.
#[derive(Parser)]
#[command(name = "rpcgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve two example services and print how to connect
    Demo(demo::Args),
    /// Run the gateway
    Serve(flags::ServeFlags),
    /// Serve one service on stdin and stdout
    Stdio(stdio::Args),
    /// Report errors and warnings in settings and documents
    Check(check::Args),
    /// Show the tools that a document gives
    Tools(tools::Args),
    /// Call a tool on the running gateway
    Call(call::Args),
    /// Print the settings entry for an MCP client
    Connect(connect::Args),
    /// Make API keys
    #[command(subcommand)]
    Key(key::Command),
}

/// Runs the `rpcgate` command line. The first of `args` is the program's name.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let command = match Cli::try_parse_from(args) {
        Ok(cli) => cli.command,
        Err(usage) => {
            let _is_closed = usage.print();
            return ExitCode::from(u8::try_from(usage.exit_code()).unwrap_or(2));
        }
    };
    let outcome = process::block_on(async move || match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Serve(flags) => serve::run(&flags).await,
        Command::Stdio(args) => stdio::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Tools(args) => tools::run(args).await,
        Command::Call(args) => call::run(args).await,
        Command::Connect(args) => connect::run(args),
        Command::Key(command) => key::run(command),
    });
    outcome.unwrap_or_else(|message| {
        process::tell(format_args!("error: {message}"));
        ExitCode::FAILURE
    })
}
