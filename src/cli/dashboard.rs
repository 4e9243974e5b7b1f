//! `rpcgate dashboard`.

use std::process::ExitCode;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::running::GatewayFlags;
use super::{Exit, process};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub async fn run(gateway: GatewayFlags) -> Exit {
    let (url, token) = gateway.sign_in().await?;
    if url.starts_with("unix:") {
        return Err(
            "a browser cannot reach a Unix socket; add a TCP address to listen or ops_listen"
                .into(),
        );
    }
    process::print(link(&url, &token)).map(|()| ExitCode::SUCCESS)
}

/// A link that signs in. The token is in the fragment, which no server or proxy is sent.
pub fn link(url: &str, token: &str) -> String {
    format!(
        "{}/admin/#token={}",
        url.trim_end_matches('/'),
        utf8_percent_encode(token.trim(), ESCAPED)
    )
}
