//! The stdio transport: one message a line.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::try_join;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, Stdin};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::body::too_large;
use crate::config::Limits;
use crate::gateway::Gateway;
use crate::identity::Presented;
use crate::jsonrpc::{self, Payload};
use crate::mcp::{self, Channel, SessionKey};

/// Past this many unwritten messages, whatever has more to send waits.
const MAX_UNWRITTEN: usize = 64;

/// Serves the endpoint `name` until the input has ended and every call has been answered. Each message is
/// held to the keys and rules of its time.
pub async fn serve(
    gateway: &Arc<Gateway>,
    name: &str,
    presented: Presented<'_>,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let handle = &gateway.catalog;
    run(&gateway.limits, shutdown, async |mut input, output| {
        let channel = Channel::new(
            mcp::Server::new(gateway).into(),
            name,
            SessionKey(0),
            output,
        );
        while let Some(message) = input.next().await? {
            let catalog = handle.current();
            let caller = catalog
                .authenticator
                .identify(presented)
                .await
                .map_err(io::Error::other)?;
            channel
                .receive(
                    &handle.entry_for(&catalog, name, &caller, true).await,
                    &caller,
                    presented,
                    message,
                )
                .await;
        }
        Ok(())
    })
    .await
}

/// Runs `session` on stdin, and writes what it sends to stdout until the last sender is gone.
/// `shutdown` ends the input, and leaves the calls in flight a limited time.
pub async fn run(
    limits: &Limits,
    shutdown: CancellationToken,
    session: impl AsyncFnOnce(Input, mpsc::Sender<Payload>) -> io::Result<()>,
) -> io::Result<()> {
    let (output, messages) = mpsc::channel(MAX_UNWRITTEN);
    let input = Input {
        reader: BufReader::new(tokio::io::stdin()),
        limit: limits.request.0,
        output: output.clone(),
        shutdown: shutdown.clone(),
    };
    tokio::select! {
        ended = try_join(session(input, output), write_lines(messages)) => match ended {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(()),
        },
        () = shutdown.cancelled().then(|()| tokio::time::sleep(limits.shutdown_timeout.0)) => Ok(()),
    }
}

async fn write_lines(mut messages: mpsc::Receiver<Payload>) -> io::Result<()> {
    let mut stdout = BufWriter::new(tokio::io::stdout());
    while let Some(message) = messages.recv().await {
        for part in message.into_parts() {
            stdout.write_all(&part).await?;
        }
        stdout.write_all(b"\n").await?;
        if messages.is_empty() {
            stdout.flush().await?;
        }
    }
    Ok(())
}

/// The client's messages.
pub struct Input {
    reader: BufReader<Stdin>,
    limit: usize,
    output: mpsc::Sender<Payload>,
    shutdown: CancellationToken,
}

impl Input {
    /// The next line that is not blank. One that is too long is answered with an error and skipped.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let mut is_skipping = false;
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.reader).take(self.limit as u64 + 1);
            if self
                .shutdown
                .run_until_cancelled(bounded.read_until(b'\n', &mut line))
                .await
                .unwrap_or(Ok(0))?
                == 0
            {
                return Ok(None);
            }
            let is_cut = line.len() > self.limit && !line.ends_with(b"\n");
            match (std::mem::replace(&mut is_skipping, is_cut), is_cut) {
                (false, true) => {
                    let error = jsonrpc::error_reply(
                        Some(RawValue::NULL),
                        jsonrpc::INVALID_REQUEST,
                        &too_large(self.limit),
                        None,
                    );
                    self.output
                        .send(error.into())
                        .await
                        .map_err(|_| io::ErrorKind::BrokenPipe)?;
                }
                (false, false) if !line.trim_ascii().is_empty() => return Ok(Some(line.into())),
                _ => {}
            }
        }
    }
}
