//! `rpcgate key`.

use std::process::ExitCode;

use serde_json::Value;

use super::{Exit, process, secrets};
use crate::config::{HeaderText, KeyDigest};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key, and the settings entry that holds only its hash
    New {
        /// The key's name, which is also its user
        name: HeaderText,
    },
}

pub fn run(Command::New { name }: Command) -> Exit {
    let key = secrets::fresh()?.0;
    let name = name.to_string();
    let is_bare = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    let name = if is_bare {
        name
    } else {
        Value::from(name).to_string()
    };
    let digest = KeyDigest::hex_of(&key);
    process::print(format_args!(
        "{key}\n\n[auth.keys.{name}]\nsha256 = \"{digest}\"\nclaims = []"
    ))?;
    process::tell(
        "\nGive the first line to the client; it is not stored anywhere. Put the rest into rpcgate.toml.",
    );
    Ok(ExitCode::SUCCESS)
}
